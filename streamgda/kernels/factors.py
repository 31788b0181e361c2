"""Categories with few values as columns of LDA's covariance, so that related ones count once."""

from __future__ import annotations

import math

from streamgda.data.limits import MAX_LEVELS
from streamgda.kernels.runtime.language import LANES, kernel, spread, store
from streamgda.kernels.scale import rescale, set_floor
from streamgda.kernels.state import Factors, Memory, Statistics

WORDS = -2  # the last column of free text, which is never a factor


@kernel
def _is_tracked(factors: Factors, f: int) -> bool:
    return factors.last_column[f] >= 0 and not (factors.closed or factors.crowded[f])


@kernel
def is_factor(factors: Factors, f: int) -> bool:
    return factors.used != 0 and _is_tracked(factors, f)


@kernel
def column(statistics: Statistics, memory: Memory, j: int) -> int:
    """Where a memory keeps numeric feature j."""
    return int(statistics.factors.feature_column[j]) if memory.has_factors else j


@kernel
def index_column(statistics: Statistics, c: int) -> None:
    """Let a new column be found from its feature or value."""
    factors, source = statistics.factors, statistics.factors.source[c]
    if source >= 0:
        factors.feature_column[source], factors.previous_column[c] = c, -1
    else:
        f = statistics.categories.feature_of[-1 - source]
        factors.value_column[-1 - source] = c
        factors.previous_column[c], factors.last_column[f] = factors.last_column[f], c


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
    for c in range(0, sample.width, LANES):
        store(values, c, spread(0.0))
    for j in range(numbers.features):
        values[factors.feature_column[j]] = numbers.values[j]
    for f in range(categories.features):
        code, c = categories.codes[f], factors.last_column[f]
        if not _is_tracked(factors, f):
            continue
        if code >= 0 and categories.seen[code]:
            values[factors.value_column[code]] = 1.0
            continue
        while c >= 0:
            values[c], c = math.nan, factors.previous_column[c]
            sample.gaps += 1


@kernel
def count_level(statistics: Statistics, code: int) -> bool:
    """Take note of a value that was learnt. Returns whether a factor goes back to counts."""
    factors, f = statistics.factors, statistics.categories.feature_of[code]
    tracked = _is_tracked(factors, f)
    factors.crowded[f] = statistics.categories.values_seen[f] > MAX_LEVELS
    if factors.value_column[code] < 0 and not factors.crowded[f] and not factors.closed:
        factors.closed = factors.last_column[f] != WORDS
        return bool(factors.closed)
    return bool(tracked and factors.crowded[f] != 0)


@kernel
def mask_columns(statistics: Statistics, memory: Memory) -> None:
    factors = statistics.factors
    if not memory.has_factors:
        return
    for c in range(memory.sample.features):
        if factors.source[c] < 0:
            f = statistics.categories.feature_of[-1 - factors.source[c]]
            memory.masked[c] = not is_factor(factors, f)
            memory.stepped[c] = True
            set_floor(memory, c, 1.0, 1.0, 1 / 12)
            rescale(memory, c)
