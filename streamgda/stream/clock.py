"""Time by the records' timestamps, in such a way that a few wrong ones change nothing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

LOOKAHEAD = 10  # wrong timestamps that change nothing, even in a row
WINDOW = 2 * LOOKAHEAD + 1
_KEPT = 2 * WINDOW - 2
_BEFORE_THE_START = [-(2**63), 2**63 - 1] * (_KEPT // 2)  # these leave a median where it is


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
    ) -> tuple[NDArray[np.int64], list[tuple[int, int, int]]]:
        """The time before these records and after each, and the timestamps that prove wrong.

        A timestamp can be judged only by those that follow it. So a correction is the serial
        number of the record that shows it, that of the wrong one, and a better time.

        >>> times, corrections = Clock().advance(np.array([100] * 15 + [9000] + [101] * 20), 5)
        >>> int(times.max()), corrections
        (101, [(35, 15, 101)])
        """
        first, both, lag = self.count, np.concatenate([self.recent, stamps]), WINDOW - 1
        self.skip(stamps)
        if (both[1:] >= both[:-1]).all():
            return both[_KEPT - LOOKAHEAD - 1 : -LOOKAHEAD], []
        medians = np.partition(sliding_window_view(both, WINDOW), LOOKAHEAD)[:, LOOKAHEAD]
        medians[: max(0, lag + LOOKAHEAD - first)] = -1
        now, corrections = medians[lag:], []
        # One that is too early shows among its neighbours. One that is too late may have begun a
        # gap, so it must be ahead of both those that came before it and those that follow.
        latest = np.maximum(now, medians[:-lag])
        too_early = both[_KEPT - LOOKAHEAD : -LOOKAHEAD] < now - tolerance
        too_late = both[lag:-lag] > latest + tolerance
        for wrong, back, better in ((too_early, LOOKAHEAD, now), (too_late, lag, latest)):
            for serial in (first + np.flatnonzero(wrong)).tolist():
                if serial >= back:
                    corrections.append((serial, serial - back, better.item(serial - first)))
        return medians[lag - 1 :], corrections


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
