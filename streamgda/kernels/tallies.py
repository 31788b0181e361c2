"""The counting behind the metrics and the drift monitor, which see every row of a stream."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from streamgda.kernels.runtime.language import Floats, Integers, float_bits, kernel
from streamgda.kernels.runtime.library import Entry
from streamgda.kernels.runtime.structs import Struct, array, constant

BLOCK = 32  # values whose answers are counted together
SHIFT = 46  # bits of a probability that do not choose its bin


class Histograms(Struct):
    probabilities: Floats = array("rk", keep="constant")
    labels: Integers = array("r", np.int64, "constant")
    lower_bins: NDArray[np.int16] = array("t", np.int16, "constant")  # by leading bits, below 1/2
    sums: Integers = array("k2b", np.int64)  # of all rows, and of those of the class


@Entry
def add_to_histograms(job: Histograms) -> None:
    """From a half up, a bin mirrors that of the other classes' sum."""
    bins, top, sums = job.lower_bins, job.sums.shape[2] - 1, job.sums
    for row in range(len(job.labels)):
        chances, label = job.probabilities[row], job.labels[row]
        for k in range(len(chances)):
            rest = 1 - chances[k]
            if rest < 1e-12:  # where the others still differ, though this has rounded to 1
                rest = 0.0
                for other in range(len(chances)):
                    rest += chances[other] if other != k else 0.0
            at = _bin(bins, chances[k]) if rest > 0.5 else top - _bin(bins, rest)
            sums[k, 0, at] += 1
            if k == label:
                sums[k, 1, at] += 1


@kernel
def _bin(bins: NDArray[np.int16], chance: float) -> int:
    found: int = bins[max(0, min(float_bits(chance) >> SHIFT, len(bins) - 1))]
    return found


class Leaders(Struct):
    labels: Integers = array("r", np.int64, "constant")
    counts: Integers = array("k", np.int64)
    leaders: Integers = array("r", np.int64)


@Entry
def follow_majority(job: Leaders, leader: int) -> None:
    """Count the labels, and note the commonest class after each. A tie leaves the `leader`."""
    for row in range(len(job.labels)):
        label = job.labels[row]
        job.counts[label] += 1
        if leader < 0 or job.counts[label] > job.counts[leader]:
            leader = label
        job.leaders[row] = leader


class Questions(Struct):
    values: Floats = array("cn", keep="constant")
    marks: Floats = array("c6", keep="constant")
    textual: Integers = array("c", np.int64, "constant")
    columns: Integers = array("a", np.int64, "constant")  # those that are asked
    start: int = constant(int)  # 1 or more, since a value is compared with the one before
    counts: Integers = array("ba", np.int64)  # for each block, a byte for each question


@Entry
def count_answers(job: Questions) -> None:
    for n in range(len(job.columns)):
        column = job.columns[n]
        values, marks = job.values[column], job.marks[column]
        for block in range(len(job.counts)):
            first, counts = job.start + block * BLOCK, 0
            if job.textual[column]:
                for at in range(first, first + BLOCK):
                    counts += _about_category(values[at], marks)
            else:
                for at in range(first, first + BLOCK):
                    counts += _about_number(values[at], values[at - 1], marks)
            job.counts[block, n] = counts


@kernel
def _about_number(x: float, previous: float, marks: Floats) -> int:
    """Is it low, lower, upper, high, in either tail, far out, a repeat, or missing?"""
    low, high, far = x < marks[1], x > marks[4], (x < marks[0]) | (x > marks[5])
    places = low | (x < marks[2]) << 8 | (x > marks[3]) << 16 | high << 24 | (low | high) << 32
    return int(places | far << 40 | (x == previous) << 48 | (x != x) << 56)


@kernel
def _about_category(code: float, marks: Floats) -> int:
    """Is it one of five common ones, another, another in a chance half of them, or missing?"""
    common = 0
    for n in range(5):
        common |= (code == marks[n]) << 8 * n
    return common or (1 << 56 if code != code else 1 << 40 | (code < 2**31) << 48)


class Windows(Struct):
    """Window w is 2 ** (w + 1) blocks long."""

    counts: NDArray[np.uint8] = array("bc", np.uint8, "constant")  # a longest window of old ones
    lows: NDArray[np.int16] = array("wc", np.int16, "constant")
    highs: NDArray[np.int16] = array("wc", np.int16, "constant")
    sums: NDArray[np.int16] = array("wc", np.int16)  # start as zeros
    totals: Floats = array("c")  # of the blocks that are `lag` behind
    squares: Floats = array("c")


@Entry
def slide_windows(job: Windows, lag: int) -> int:
    """Move on to the first new block at which a sum is outside its limits, and return its number.

    With none, return the number of new blocks.
    """
    old, totals, squares = 1 << len(job.sums), job.totals, job.squares
    for block in range(len(job.counts)):
        new, outside = job.counts[block], False
        for w in range(len(job.sums)):
            stays, sums, lows, highs = block < 2 << w, job.sums[w], job.lows[w], job.highs[w]
            leaving, share = job.counts[0 if stays else block - (2 << w)], np.int16(not stays)
            for c in range(len(new)):
                sums[c] = total = np.int16(sums[c] + new[c] - share * leaving[c])
                outside |= (total < lows[c]) | (total > highs[c])
        if block >= old:
            trailing = job.counts[block - lag]
            for c in range(len(new)):
                count = np.float64(trailing[c])
                totals[c] += count
                squares[c] += count * count
            if outside:
                return block - old
    return len(job.counts) - old
