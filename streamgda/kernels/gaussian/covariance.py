"""What a member's regularised covariance is, in terms of the statistics."""

from __future__ import annotations

import math

from streamgda.kernels.elementary import ROUNDER, nearest_power_of_two
from streamgda.kernels.linalg import add_products, at_least, cell
from streamgda.kernels.moments import freedom
from streamgda.kernels.runtime.language import (
    LANES,
    Floats,
    Lanes,
    Values,
    below,
    choose,
    equal,
    float_bits,
    from_bits,
    kernel,
    load,
    spread,
    store,
)
from streamgda.kernels.scale import ROUNDING_OFFSET
from streamgda.kernels.state import AUTOMATIC, IDLE, POOLED, Gaussian

# The pseudo-samples that a singular covariance gets when the user asked for fewer.
LEAST_STRENGTH = 2.0**-20
# Relative to the scale, a sum of squares below this is no spread at all.
NO_SPREAD = 1e-30
# A shared variance gives no class an edge, so it needs only enough floor to bound the evidence.
POOLED_FLOOR = 0.125
# A class whose variance is this many times its mean's squared distance from a value rests there.
RESTING = 8.1


@kernel
def groups(member: Gaussian) -> int:
    return min(member.memory.classes, 1) if member.shape == POOLED else member.memory.classes


@kernel
def wanted_prior(member: Gaussian, degrees: float) -> float:
    """The pseudo-samples. By default as many as features while samples are few, later one."""
    if member.regularization != AUTOMATIC:
        return member.regularization
    size = member.memory.active
    return max(nearest_power_of_two(size * size / (degrees + size + 1)), 1.0)


@kernel
def rounded_divisor(member: Gaussian, divisor: float) -> float:
    """Classes need finer steps: unequal floors would favour one of them, once for each flag."""
    step = nearest_power_of_two(divisor)
    if member.shape == POOLED or not step:
        return step
    return step / 16 * math.floor(16 * divisor / step + ROUNDING_OFFSET)


@kernel
def strength(member: Gaussian, g: int) -> float:
    prior: float = member.prior[g]
    return max(prior, LEAST_STRENGTH) if member.singular[g] else prior


@kernel
def blend(member: Gaussian, own: Values, pooled: Values) -> Values:
    """Friedman's (1989) mix of a class's own statistic with the sum over all classes."""
    return (1 - member.shrinkage) * own + member.shrinkage * pooled


@kernel
def group_freedom(member: Gaussian, g: int) -> float:
    memory, pooled = member.memory, 0.0
    weight = memory.recent.weight
    if member.shrinkage > 0:
        for k in range(memory.classes):
            pooled += freedom(memory, k, weight[k])
    return blend(member, freedom(memory, g, weight[g]), pooled)


@kernel
def complete_scatter(member: Gaussian) -> None:
    if member.deferred:
        rows, size = member.residuals, member.memory.sample.features
        add_products(member.pooled[0], rows, rows, member.deferred, size)
        member.deferred = 0


@kernel
def scatter(member: Gaussian, g: int, i: int, j: int) -> float:
    """Call `complete_scatter` first. Learning does so once the memory is uneven."""
    own = cell(member.own[g], i, j) if member.shrinkage < 1 else 0.0
    return blend(member, own, cell(member.pooled[0], i, j)) if member.shrinkage > 0 else own


@kernel
def class_floor(member: Gaussian, k: int, j: int) -> Lanes:
    """What keeps a class in which a feature hardly varies from an unbounded density."""
    memory, recent = member.memory, member.memory.recent
    squares, count = load(recent.squares[k], j), load(recent.count[k], j)
    still = below(squares, 1e-20 * load(memory.scale, j) * count)
    resting = 0
    for place in range(len(memory.rests)):
        away = load(recent.mean[k], j) - load(memory.rests[place], j)
        resting |= below(RESTING * away * away * count, squares)
    floor = load(memory.floor, j) + choose(still | resting, load(memory.borrowed, j), 0.0)
    return floor if member.regularization else spread(0.0)


@kernel
def want_ridge(member: Gaussian, g: int, out: Floats) -> None:
    """What the prior, the fills and the floors add to the diagonal."""
    memory, prior, weight = member.memory, strength(member, g), member.floor_weight[g]
    pooled_floor = POOLED_FLOOR if member.regularization else 0.0
    for j in range(0, memory.sample.width, LANES):
        scale = load(memory.scale, j)
        floor = blend(member, class_floor(member, g, j), pooled_floor * load(memory.floor, j))
        ridge = prior * scale + load(member.fill[g], j) + weight * floor
        store(out, j, choose(below(0.0, scale), ridge, IDLE))


@kernel
def refill(member: Gaussian, g: int) -> bool:
    """Top up the diagonal to each feature's variance over the samples that had it.

    A gap adds too little to the scatter, and a feature that came late has added nothing for the
    samples before it. Each move of a fill costs an update of the inverse, so it is rounded to a
    step near its sampling error. Returns whether any moved.
    """
    memory, fill = member.memory, member.fill[g]
    count, squares, scale = memory.recent.count[g], memory.recent.squares[g], memory.scale
    whole = group_freedom(member, g)
    pseudo = max(wanted_prior(member, whole), LEAST_STRENGTH)
    lost, unit, moved = memory.ddof * memory.lost[g], memory.unit, 0
    wanted, targets, counts = member.scratch, member.product, member.delta
    for j in range(memory.sample.width):
        wanted[j] = scatter(member, g, j, j)
    for j in range(0, memory.sample.width, LANES):
        had, prior = load(count, j), pseudo * load(scale, j)
        lacks = equal(had, 0.0) if member.shrinkage == 0 else 0
        pooled_squares = load(memory.pooled_squares, j)
        pooled_freedom = load(memory.pooled_freedom, j)
        own = choose(lacks, pooled_squares, blend(member, load(squares, j), pooled_squares))
        degrees = blend(member, at_least(had - lost, 0.0), pooled_freedom)
        degrees = choose(lacks, pooled_freedom, degrees)
        # A class that lacks the feature must not be fined for a lag.
        samples = at_least(degrees + unit, choose(lacks, 1024 * unit, 0.0))
        target = (own + prior) / (degrees + pseudo) * (whole + pseudo)
        store(wanted, j, choose(below(0.0, prior), target - prior - load(wanted, j), 0.0))
        store(targets, j, target)
        store(counts, j, samples * (1 / unit))
    for j in range(memory.sample.width):
        rounded = _rounded_fill(wanted[j], targets[j], counts[j])
        moved += rounded != fill[j]
        fill[j] = rounded
    return moved > 0


@kernel
def _rounded_fill(wanted: float, target: float, samples: float) -> float:
    """To a power of two near target / √samples. A float's bits stand in for its logarithm."""
    one, root = float_bits(1.0), float_bits(samples) - float_bits(1.0) >> 1
    step = nearest_power_of_two(from_bits(float_bits(target) - root))
    steps = wanted * from_bits(2 * one - float_bits(step)) + (ROUNDING_OFFSET - 0.5)
    return step * ((steps + ROUNDER) - ROUNDER) if wanted > 0 and steps > 0 else 0.0
