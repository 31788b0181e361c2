"""Time by the records' timestamps, in such a way that a few wrong ones change nothing."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

LOOKAHEAD = 10  # wrong timestamps that change nothing, even in a row
WINDOW = 2 * LOOKAHEAD + 1
_JITTER_MS = 60_000  # by which honest records may be out of order
_KEPT = 2 * WINDOW - 2
_BEFORE_THE_START = [-(2**63), 2**63 - 1] * (_KEPT // 2)  # these leave a median where it is


class Correction(NamedTuple):
    """A timestamp can be judged only by those that follow it."""

    shown_by: int  # which of the new records settles it
    serial: int  # the number of the record that is judged
    time: int
    was_ahead: bool  # then its time falls; otherwise it may only rise


@dataclass
class Clock:
    """The median of the last `WINDOW` timestamps, or -1 until most of those have come."""

    recent: list[int] = field(default_factory=_BEFORE_THE_START.copy)
    count: int = 0
    behind: list[int] = field(default_factory=list)  # the serial numbers that await judgement

    @property
    def is_stopped(self) -> bool:
        """Whether the latest records have no timestamps."""
        return max(self.recent[-min(self.count, WINDOW) :]) < 0

    def skip(self, stamps: NDArray[np.int64]) -> None:
        """Advance past records whose times nobody needs."""
        self.recent = (self.recent + stamps[-_KEPT:].tolist())[-_KEPT:]
        self.count += len(stamps)
        self.behind = [serial for serial in self.behind if serial + LOOKAHEAD >= self.count]

    def advance(
        self, stamps: NDArray[np.int64], tolerance: float
    ) -> tuple[NDArray[np.int64], NDArray[np.bool_], list[Correction]]:
        """The time before these records and after each, which of them are behind one of their
        predecessors and so will be judged, and the corrections that they bring.

        >>> clock = Clock()
        >>> clock.skip(np.full(50, 100))
        >>> times, _, corrections = clock.advance(np.array([9000, 101] + [500] * 20), 5)
        >>> int(times.max()), [one for one in corrections if one.was_ahead]
        (500, [Correction(shown_by=20, serial=50, time=101, was_ahead=True)])
        """
        first, both, suspects = self.count, np.concatenate([self.recent, stamps]), self.behind
        if (both[1:] >= both[:-1]).all():
            self.skip(stamps)
            return both[_KEPT - LOOKAHEAD - 1 : -LOOKAHEAD], np.zeros(len(stamps), bool), []
        times = np.partition(sliding_window_view(both[_KEPT - WINDOW :], WINDOW), LOOKAHEAD)
        times = times[:, LOOKAHEAD]
        times[: max(0, 1 + LOOKAHEAD - first)] = -1
        unborn = max(0, _KEPT - first)
        both[:unborn] = -1
        latest = sliding_window_view(both[_KEPT - LOOKAHEAD :], LOOKAHEAD).max(axis=1)[:-1]
        behind = stamps < latest - tolerance
        self.behind = suspects = suspects + (first + np.flatnonzero(behind)).tolist()
        self.skip(stamps)
        # One that is ahead may have begun a gap, so it takes twice as many records to judge it.
        far = 2 * LOOKAHEAD
        ahead = first - far + np.flatnonzero(both[far:-far] > times[1:] + tolerance)
        corrections = []
        if 0 <= (n := LOOKAHEAD - first) < len(stamps):  # the first have no others to be behind
            early = np.flatnonzero(both[unborn:][:LOOKAHEAD] < times[n + 1] - tolerance).tolist()
            corrections += [Correction(n, serial, times.item(n + 1), False) for serial in early]
        for serials, lag in ((suspects, LOOKAHEAD), (ahead.tolist(), far)):
            for serial in serials:
                if serial >= 0 and (n := serial + lag - first) < len(stamps):
                    window = both[max(unborn, _KEPT + n - 2 * lag) : _KEPT + n + 1].tolist()
                    time = _true_time(window, len(window) - 1 - lag)
                    corrections.append(Correction(n, serial, time, lag == far))
        return times, behind, corrections


def _true_time(stamps: list[int], judged: int) -> int:
    """The longest rising subsequence is taken to be right. A record outside it gets the next time
    in it, which ends no wait early.

    >>> [_true_time(stamps, 2) for stamps in ([1, 90, 3, 5, 6], [1, 2, 0, 5, 6], [1, 2, 90, 4, 5])]
    [3, 5, 4]
    """
    # By length: the latest time (negated) that begins such a subsequence, and the answer it gives.
    starts, answers = list[int](), list[int]()
    for n in reversed(range(len(stamps))):
        length = bisect_right(starts, -stamps[n])
        answer = stamps[n] if n >= judged else answers[length - 1] if length else stamps[judged]
        starts[length : length + 1], answers[length : length + 1] = [-stamps[n]], [answer]
    return answers[-1]


def sorting_times(stamps: Sequence[int], floor: int = -1) -> list[int]:
    """Rising times by which to merge one partition's records with another's.

    A record that is ahead of most of those after it takes its predecessor's time, and so does a
    whole burst of them. So results may still change when more records come.

    >>> sorting_times([10, 9000, 30, 5, 50, 60])
    [10, 10, 30, 30, 50, 60]
    >>> sorting_times([10] + [10**9] * 100 + [20] * 30)[-31:-29]
    [10, 20]
    """
    times = np.array(stamps, np.int64)
    if (times[1:] < times[:-1]).any():
        padded = np.concatenate([times, np.full(LOOKAHEAD, np.nan)])
        later = np.sort(sliding_window_view(padded[1:], LOOKAHEAD))[:-1]
        middle = np.minimum(np.arange(len(later), 0, -1), LOOKAHEAD) // 2
        ahead = np.append(times[:-1] > later[np.arange(len(later)), middle], False)
        times[ahead] = floor
        kept = np.flatnonzero(~ahead)
        for burst in _bursts(times[kept], floor):
            times[kept[burst]] = floor
    ordered: list[int] = np.maximum.accumulate(np.maximum(times, floor)).tolist()
    return ordered


def _bursts(stamps: NDArray[np.int64], floor: int) -> Iterator[slice]:
    """Runs that leap ahead, after which time goes on from before the leap.

    The records after the run could as well be the wrong ones. So they must fit in after a known
    time, with a leap that is longer than the run lasts; or else outnumber and outlast the run.
    """
    stamps = stamps.copy()
    peaks = np.maximum.accumulate(stamps)
    for fall in (np.flatnonzero(stamps[1:] < stamps[:-1] - _JITTER_MS) + 1).tolist():
        resumed = stamps.item(fall)
        start = int(peaks.searchsorted(resumed + _JITTER_MS, "right"))
        leapt = peaks.item(start)
        if resumed < floor - _JITTER_MS or leapt - resumed <= 2 * _JITTER_MS:
            continue
        lasts = peaks.item(fall - 1) - leapt
        fits = (start > 0 or floor >= 0) and leapt - resumed > lasts
        doubt = min(LOOKAHEAD, (len(stamps) - fall) // 2) if fits else max(LOOKAHEAD, fall - start)
        after = stamps[fall : fall + 2 * doubt + 1]
        after = after[after < leapt]
        if len(after) > doubt and (fits or np.median(after) - resumed > lasts / 2):
            yield slice(start, fall)
            stamps[start:fall] = floor
            peaks = np.maximum.accumulate(stamps)
