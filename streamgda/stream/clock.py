"""Time by the records' timestamps, in such a way that a few wrong ones change nothing."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

LOOKAHEAD = 10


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
