"""Welford's update of counts, means and sums of squares, and their fading."""

from __future__ import annotations

import math

from streamgda.kernels.runtime.language import Floats, Values, kernel
from streamgda.kernels.scale import follow_variances, note_variances
from streamgda.kernels.state import LEAST_WEIGHT, Memory, Moments


@kernel
def freedom(memory: Memory, k: int, count: float) -> float:
    """The degrees of freedom in that much of class k's weight."""
    left: float = count - memory.ddof * memory.lost[k]
    return left if left > 0 else 0.0


@kernel
def observe(memory: Memory, k: int, weight: float) -> None:
    """Add the sample to class k, leaving its weighted residual in `memory.residual`."""
    sample, recent, residual = memory.sample, memory.recent, memory.residual
    stale = k >= memory.classes or memory.lacking or not memory.uneven
    memory.classes = max(memory.classes, k + 1)
    memory.uneven |= sample.gaps > 0
    if not stale:
        stale = _pool_class(memory, k, -1.0)
    note_variances(memory, k)
    if memory.half_life < math.inf:
        lasting_weight = weight * 2.0 ** (memory.elapsed / memory.lasting_half_life)
        welford(memory.lasting, k, sample.values, lasting_weight, sample.width, residual)
    welford(recent, k, sample.values, weight * memory.unit, sample.width, residual)
    memory.share = weight * memory.unit / recent.weight[k]
    memory.lost[k] += (memory.unit - memory.lost[k]) * memory.share
    follow_variances(memory, k)
    if not stale:
        _pool_class(memory, k, 1.0)
        for j in range(sample.width):
            memory.pooled_squares[j] += residual[j] * residual[j]
    elif memory.uneven:
        pool(memory)


@kernel
def welford(
    moments: Moments, k: int, values: Floats, weight: float, width: int, residual: Floats
) -> None:
    count, mean, squares = moments.count[k], moments.mean[k], moments.squares[k]
    moments.weight[k] += weight
    for j in range(width):
        value, had, centre = values[j], count[j], mean[j]
        present = value == value
        moved, scaled = join(had, centre, weight, value if present else centre)
        residual[j] = scaled
        squares[j] += scaled * scaled
        mean[j] = moved
        count[j] = had + weight if present else had


@kernel
def join(had: float, mean: Values, weight: float, value: Values) -> tuple[Values, Values]:
    """The mean of both, and the root of what the gap between them adds to the sum of squares."""
    delta, share, rest = value - mean, weight / (had + weight), had / (had + weight)
    # Step from the heavier side, so that a faded mean leaves no rounding error behind.
    moved = mean + share * delta if share < 0.5 else value - rest * delta
    return moved, delta * math.sqrt(weight * rest)


@kernel
def _pool_class(memory: Memory, k: int, sign: float) -> bool:
    """Add class k's freedom to the pool, or take it out. Returns whether it lacks a feature."""
    count, pooled, lacks = memory.recent.count[k], memory.pooled_freedom, 0
    lost, features = memory.ddof * memory.lost[k], memory.sample.features
    for j in range(memory.sample.width):
        pooled[j] += sign * (count[j] - lost) if count[j] > lost else 0.0
        lacks += (count[j] == 0) & (j < features)
    return lacks > 0


@kernel
def pool(memory: Memory) -> None:
    """Sum over the classes, and lend the overall mean to classes that lack a feature."""
    count, mean, squares = memory.recent.count, memory.recent.mean, memory.recent.squares
    lackers, overall, shift = memory.lackers, memory.overall_mean, memory.overall_shift
    pooled_squares, width = memory.pooled_squares, memory.sample.width
    for j in range(width):
        pooled_squares[j] = memory.pooled_freedom[j] = lackers[j] = shift[j] = 0.0
    for k in range(memory.classes):
        _pool_class(memory, k, 1.0)
        for j in range(width):
            pooled_squares[j] += squares[k, j]
            lackers[j] += 1.0 if count[k, j] == 0 else 0.0
    memory.lacking = False
    for j in range(memory.sample.features):
        if 0 < lackers[j] < memory.classes:
            memory.lacking = True
            whole = weighted = 0.0
            for k in range(memory.classes):
                whole += count[k, j]
                weighted += count[k, j] * mean[k, j]
            shift[j] = weighted / whole - overall[j]
            overall[j] = weighted / whole
            for k in range(memory.classes):
                if count[k, j] == 0:
                    mean[k, j] = overall[j]


@kernel
def advance(memory: Memory, samples: float) -> None:
    """Let samples go by. Now and then the moments are faded, which also tops up the regulariser."""
    half_life = memory.half_life
    memory.elapsed += samples
    memory.faded = 1.0
    memory.priors_fresh = False
    # A fade rebuilds the inverses at O(d³), so it waits for d samples if the prior can last.
    if memory.elapsed >= min(max(half_life / 2, float(memory.active)), 4 * half_life):
        memory.faded = 2.0 ** (-memory.elapsed / half_life)
        _fade(memory, memory.recent, memory.faded)
        _fade(memory, memory.lasting, 2.0 ** (-memory.elapsed / memory.lasting_half_life))
        for k in range(memory.classes):
            memory.lost[k] *= memory.faded
        for j in range(memory.sample.features):
            memory.pooled_squares[j] *= memory.faded
            memory.pooled_freedom[j] *= memory.faded
            memory.drift[j] = math.nan
        memory.elapsed = 0.0
    memory.unit = 2.0 ** (memory.elapsed / half_life)


@kernel
def faded(weight: float, factor: float) -> float:
    return max(weight * factor, LEAST_WEIGHT) if weight > 0 else 0.0


@kernel
def _fade(memory: Memory, moments: Moments, factor: float) -> None:
    count, squares = moments.count, moments.squares
    for k in range(memory.classes):
        moments.weight[k] = faded(moments.weight[k], factor)
        for j in range(memory.sample.width):
            count[k, j] = faded(count[k, j], factor)
            squares[k, j] *= factor
