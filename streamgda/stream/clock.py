"""Time by the records' timestamps, in such a way that a few wrong ones change nothing."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

LOOKAHEAD = 10  # wrong timestamps that change nothing, even in a row
WINDOW = 2 * LOOKAHEAD + 1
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

    @property
    def is_stopped(self) -> bool:
        """Whether the latest records have no timestamps."""
        return max(self.recent[-min(self.count, WINDOW) :]) < 0

    def skip(self, stamps: NDArray[np.int64]) -> None:
        """Advance past records whose times nobody needs."""
        self.recent = (self.recent + stamps[-_KEPT:].tolist())[-_KEPT:]
        self.count += len(stamps)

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
        first, both, lag = self.count, np.concatenate([self.recent, stamps]), WINDOW - 1
        self.skip(stamps)
        if (both[1:] >= both[:-1]).all():
            return both[_KEPT - LOOKAHEAD - 1 : -LOOKAHEAD], np.zeros(len(stamps), bool), []
        medians = np.partition(sliding_window_view(both, WINDOW), LOOKAHEAD)[lag - 1 :, LOOKAHEAD]
        medians[: max(0, 1 + LOOKAHEAD - first)] = -1
        unborn = max(0, _KEPT - first)
        both[:unborn] = -1
        latest = sliding_window_view(both[lag:], LOOKAHEAD + 1).max(axis=1)
        behind = both[_KEPT - LOOKAHEAD :] < latest - tolerance
        # A stream's first records have no predecessors to show them up, so all are judged.
        early = behind[: len(stamps)] | (np.arange(first, self.count) < lag)
        ahead = both[lag:-lag] > medians[1:] + tolerance
        corrections = []
        for suspects, back in ((early, LOOKAHEAD), (ahead, lag)):
            for n in np.flatnonzero(suspects).tolist():
                if (serial := first + n - back) >= 0:
                    window = both[max(unborn, _KEPT + n - 2 * back) : _KEPT + n + 1].tolist()
                    window[:0] = [medians.item(n + 1)] * (2 * back + 1 - len(window))
                    own, time = window[back], _true_time(window)
                    time = own if abs(time - own) <= tolerance else time
                    corrections.append(Correction(n, serial, time, back == lag))
        return medians, behind[LOOKAHEAD:], corrections


def _true_time(stamps: list[int]) -> int:
    """For the middle record. The longest rising subsequence is taken to be right, and a record
    outside it gets the next time in it, which ends no wait early.

    >>> _true_time([1, 90, 3, 50, 60]), _true_time([1, 2, 0, 50, 60]), _true_time([1, 2, 90, 4, 5])
    (3, 50, 4)
    """
    middle = len(stamps) // 2
    # For each length, the least negated time that begins a subsequence so long, and its answer.
    starts, answers = list[int](), list[int]()
    for n in reversed(range(len(stamps))):
        length = bisect_right(starts, -stamps[n])
        answer = stamps[n] if n >= middle else answers[length - 1] if length else stamps[middle]
        starts[length : length + 1], answers[length : length + 1] = [-stamps[n]], [answer]
    return answers[-1]


def sorting_times(stamps: Sequence[int], floor: int = -1) -> list[int]:
    """Rising times by which to merge one partition's records with another's.

    A record that is ahead of most of those after it takes its predecessor's time. So the last
    `LOOKAHEAD` results may still change when more records come.

    >>> sorting_times([10, 9000, 30, 5, 50, 60])
    [10, 10, 30, 30, 50, 60]
    """
    times = np.array(stamps, np.int64)
    if (times[1:] < times[:-1]).any():
        padded = np.concatenate([times, np.full(LOOKAHEAD, np.nan)])
        later = np.sort(sliding_window_view(padded[1:], LOOKAHEAD))[:-1]
        middle = np.minimum(np.arange(len(later), 0, -1), LOOKAHEAD) // 2
        times[:-1][times[:-1] > later[np.arange(len(later)), middle]] = floor
    ordered: list[int] = np.maximum.accumulate(np.maximum(times, floor)).tolist()
    return ordered
