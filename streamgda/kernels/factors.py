"""Categories with few values as columns of LDA's covariance, so that related ones count once."""

from __future__ import annotations

import math

from streamgda.data.limits import MAX_LEVELS
from streamgda.kernels.runtime.language import kernel
from streamgda.kernels.scale import rescale, set_floor
from streamgda.kernels.state import Factors, Memory, Statistics

WORDS = -2  # the first column of free text, which is never a factor


@kernel
def _is_tracked(factors: Factors, f: int) -> bool:
    return factors.first_column[f] >= 0 and not (factors.closed or factors.crowded[f])


@kernel
def is_factor(factors: Factors, f: int) -> bool:
    return factors.used != 0 and _is_tracked(factors, f)


@kernel
def column(statistics: Statistics, memory: Memory, j: int) -> int:
    """Where a memory keeps numeric feature j."""
    return int(statistics.factors.feature_column[j]) if memory.has_factors else j


@kernel
def expand(statistics: Statistics) -> None:
    """Lay the sample out in columns. A value that is yet to be learnt counts as missing."""
    factors, categories, numbers = statistics.factors, statistics.categories, statistics.sample
    sample, values = factors.sample, factors.sample.values
    sample.gaps = numbers.gaps
    if not factors.levels:
        for j in range(sample.width):
            values[j] = numbers.values[j]
        return
    for c in range(sample.features):
        source = factors.source[c]
        if source >= 0:
            values[c] = numbers.values[source]
            continue
        f = categories.feature_of[-1 - source]
        code = categories.codes[f]
        if not _is_tracked(factors, f):
            values[c] = 0.0
        elif code >= 0 and categories.seen[code]:
            values[c] = 1.0 if code == -1 - source else 0.0
        else:
            values[c] = math.nan
            sample.gaps += 1


@kernel
def count_level(statistics: Statistics, code: int) -> bool:
    """Take note of a value that was learnt. Returns whether a factor goes back to counts."""
    factors, f = statistics.factors, statistics.categories.feature_of[code]
    tracked = _is_tracked(factors, f)
    factors.crowded[f] = statistics.categories.values_seen[f] > MAX_LEVELS
    if factors.value_column[code] < 0 and not factors.crowded[f] and not factors.closed:
        factors.closed = factors.first_column[f] != WORDS
        return bool(factors.closed)
    return bool(tracked and factors.crowded[f] != 0)


@kernel
def mask_columns(statistics: Statistics, memory: Memory) -> None:
    factors = statistics.factors
    for c in range(memory.sample.features if memory.has_factors else 0):
        if factors.source[c] < 0:
            f = statistics.categories.feature_of[-1 - factors.source[c]]
            memory.masked[c] = not is_factor(factors, f)
            set_floor(memory, c, 1.0, 1.0, 1 / 12)
            rescale(memory, c)
