"""Welford's update of counts, means and sums of squares, and their fading."""

from __future__ import annotations

import math

from streamgda.kernels.compile import entry, kernel
from streamgda.kernels.scale import follow_variances, note_variances
from streamgda.kernels.state import LEAST_WEIGHT, Floats, Integers, Memory, Moments

# The lasting moments take no value further than this many standard deviations from the mean,
# or one spike would swell the regulariser long after the recent moments have forgotten it.
SPIKE = 64.0
# A spike among a class's first values cannot be told from the rest. It shows later, as a lasting
# variance this many times that of a feature which still varies.
SWOLLEN = 16 * SPIKE**2


@kernel
def freedom(memory: Memory, k: int, count: float) -> float:
    """The degrees of freedom in that much of class k's weight."""
    return max(count - memory.ddof * memory.lost[k], 0.0)


@kernel
def observe(memory: Memory, k: int, weight: float) -> None:
    """Add the sample to class k, leaving its weighted residual in `memory.residual`."""
    status, sample, recent, lasting = memory.status[0], memory.sample, memory.recent, memory.lasting
    features = sample.features
    status.classes = max(status.classes, k + 1)
    status.uneven |= sample.gaps[0] > 0
    note_variances(memory, k)
    if memory.half_life < math.inf:
        _drop_old_spikes(memory, k, weight * status.unit)
        _clip_spikes(memory, k)
        lasting_weight = weight * 2.0 ** (status.elapsed / memory.lasting_half_life)
        _welford(lasting, k, memory.residual, lasting_weight, features, memory.residual)
    _welford(recent, k, sample.values, weight * status.unit, features, memory.residual)
    status.share = weight * status.unit / recent.weight[k]
    memory.lost[k] += (status.unit - memory.lost[k]) * status.share
    follow_variances(memory, k)
    if status.uneven:
        pool(memory)


@kernel
def _welford(
    moments: Moments, k: int, values: Floats, weight: float, features: int, residual: Floats
) -> None:
    count, mean, squares = moments.count, moments.mean, moments.squares
    moments.weight[k] += weight
    for j in range(features):
        value, had, centre = values[j], count[k, j], mean[k, j]
        present = value == value
        moved, scaled = _join(had, centre, weight, value if present else centre)
        residual[j] = scaled
        squares[k, j] += scaled * scaled
        mean[k, j] = moved
        count[k, j] = had + weight * present


@kernel
def _join(had: float, mean: float, weight: float, value: float) -> tuple[float, float]:
    """The mean of both, and the root of what the gap between them adds to the sum of squares."""
    delta, share, rest = value - mean, weight / (had + weight), had / (had + weight)
    # Step from the heavier side, so that a faded mean leaves no rounding error behind.
    moved = mean + share * delta if share < 0.5 else value - rest * delta
    return moved, delta * math.sqrt(weight * rest)


@entry
def join_rows(
    ours: tuple[Floats, ...], classes: Integers, theirs: tuple[Floats, ...], owed: Floats
) -> None:
    """Add their counts, means and sums of squares to ours, a row for each of `classes`."""
    (count, mean, squares), (their_count, their_mean, their_squares) = ours, theirs
    for row in range(len(classes)):
        k = classes[row]
        for j in range(owed.shape[1]):
            weight = their_count[row, j]
            moved, scaled = _join(count[k, j], mean[k, j], weight, their_mean[row, j])
            owed[row, j] = scaled = scaled if weight > 0 else 0.0
            squares[k, j] += their_squares[row, j] + scaled * scaled
            mean[k, j] = moved if weight > 0 else mean[k, j]
            count[k, j] += weight


@kernel
def _drop_old_spikes(memory: Memory, k: int, weight: float) -> None:
    recent, lasting = memory.recent, memory.lasting
    for j in range(memory.sample.features):
        count, squares = recent.count[k, j], recent.squares[k, j]
        swollen = lasting.squares[k, j] / SWOLLEN * count > squares * lasting.count[k, j]
        if swollen and count > 4 * weight:
            variance, gap = squares / count, memory.sample.values[j] - recent.mean[k, j]
            # A rare feature's recent variance dwindles too, but no sample is typical of it.
            if variance / 4 < gap * gap < 4 * variance:
                lasting.mean[k, j] = recent.mean[k, j]
                lasting.squares[k, j] = variance * lasting.count[k, j]


@kernel
def _clip_spikes(memory: Memory, k: int) -> None:
    """Copy the sample into `memory.residual`, pulling in values that lie absurdly far out."""
    values, clipped, mean = memory.sample.values, memory.residual, memory.lasting.mean
    scale, own = memory.scale, memory.scratch
    for j in range(memory.sample.features):
        reach = SPIKE * math.sqrt(max(scale[j], own[j]))
        delta = values[j] - mean[k, j]
        far = (own[j] > 0) & (abs(delta) > reach)
        clipped[j] = mean[k, j] + math.copysign(reach, delta) if far else values[j]


@kernel
def pool(memory: Memory) -> None:
    """Sum over the classes, and lend the overall mean to classes that lack a feature."""
    status, features = memory.status[0], memory.sample.features
    count, mean, squares = memory.recent.count, memory.recent.mean, memory.recent.squares
    pooled_squares, pooled_freedom = memory.pooled_squares, memory.pooled_freedom
    lackers, overall, shift = memory.lackers, memory.overall_mean, memory.overall_shift
    for j in range(features):
        pooled_squares[j] = pooled_freedom[j] = lackers[j] = shift[j] = 0.0
    for k in range(status.classes):
        lost = memory.ddof * memory.lost[k]
        for j in range(features):
            pooled_squares[j] += squares[k, j]
            pooled_freedom[j] += max(count[k, j] - lost, 0.0)
            lackers[j] += 1.0 if count[k, j] == 0 else 0.0
    status.lacking = False
    for j in range(features):
        if 0 < lackers[j] < status.classes:
            status.lacking = True
            total = weighted = 0.0
            for k in range(status.classes):
                total += count[k, j]
                weighted += count[k, j] * mean[k, j]
            shift[j] = weighted / total - overall[j]
            overall[j] = weighted / total
            for k in range(status.classes):
                if count[k, j] == 0:
                    mean[k, j] = overall[j]


@kernel
def advance(memory: Memory, samples: float) -> None:
    """Let samples go by. Now and then the moments are faded, which also tops up the regulariser."""
    status, half_life = memory.status[0], memory.half_life
    status.elapsed += samples
    status.faded = 1.0
    status.priors_fresh = False
    # A fade rebuilds the inverses at O(d³), so it waits for d samples if the prior can last.
    if status.elapsed >= min(max(half_life / 2, status.active), 4 * half_life):
        status.faded = 2.0 ** (-status.elapsed / half_life)
        _fade(memory, memory.recent, status.faded)
        _fade(memory, memory.lasting, 2.0 ** (-status.elapsed / memory.lasting_half_life))
        for k in range(status.classes):
            memory.lost[k] *= status.faded
        for j in range(memory.sample.features):
            memory.pooled_squares[j] *= status.faded
            memory.pooled_freedom[j] *= status.faded
            memory.drift[j] = math.nan
        status.elapsed = 0.0
    status.unit = 2.0 ** (status.elapsed / half_life)


@kernel
def faded(weight: float, factor: float) -> float:
    return max(weight * factor, LEAST_WEIGHT) if weight > 0 else 0.0


@kernel
def _fade(memory: Memory, moments: Moments, factor: float) -> None:
    count, squares = moments.count, moments.squares
    for k in range(memory.status[0].classes):
        moments.weight[k] = faded(moments.weight[k], factor)
        for j in range(memory.sample.features):
            count[k, j] = faded(count[k, j], factor)
            squares[k, j] *= factor
