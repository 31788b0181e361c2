"""Samples with missing values: the Gaussian of the features that are there.

With few gaps, the inverse over the present features follows from the full inverse and its block
over the missing ones. With many, it is cheaper to factorise the present features' own block.
"""

from __future__ import annotations

from streamgda.kernels.gaussian.covariance import complete_scatter, scatter
from streamgda.kernels.gaussian.precision import apply_queue
from streamgda.kernels.linalg import dot, factorise, multiply, solve_lower, solve_upper
from streamgda.kernels.runtime.language import Floats, Integers, kernel
from streamgda.kernels.state import Gaussian

# A regression's error grows with the sample's leverage. Past this it is guesswork, which would
# feed on itself once in the scatter, so it is shrunk toward the mean.
MOST_LEVERAGE = 4.0


@kernel
def split_features(member: Gaussian) -> tuple[int, int]:
    """List the active features that the sample lacks and those that it has, and count both."""
    values, scale, missing, present = member.memory.sample.values, member.memory.scale, 0, 0
    for j in range(member.memory.sample.features):
        member.missing[missing] = member.present[present] = j
        active, there = scale[j] > 0, values[j] == values[j]
        present += active & there
        missing += active & (not there)
    return missing, present


@kernel
def factorise_smaller_block(member: Gaussian, g: int, missing: int, present: int) -> float:
    """Returns the log determinant of the present features' matrix."""
    block, precision, lacks, has = member.block, member.precision[g], member.missing, member.present
    if missing > present:
        complete_scatter(member)
        for a in range(present):
            for b in range(a + 1):
                block[a, b] = scatter(member, g, has[a], has[b])
            block[a, a] += member.ridge[g, has[a]]
        return factorise(block, present)
    apply_queue(member, g)
    for a in range(missing):
        for b in range(a + 1):
            block[a, b] = precision[lacks[a], lacks[b]]
    log_det: float = member.log_det[g] + factorise(block, missing)
    return log_det


@kernel
def solve_block(member: Gaussian, vector: Floats, chosen: Integers, size: int) -> float:
    """The chosen items' quadratic form in the block's inverse. Leaves half the solution."""
    for a in range(size):
        member.solved[a] = vector[chosen[a]]
    return solve_lower(member.block, size, member.solved)


@kernel
def marginal_distance(member: Gaussian, g: int, delta: Floats, missing: int, present: int) -> float:
    """The quadratic form of the present features, given a `delta` that is zero at the gaps."""
    if missing > present:
        return solve_block(member, delta, member.present, present)
    width, product = member.memory.sample.width, member.product
    multiply(member.precision[g], delta, width, product)
    return dot(delta, product, width) - solve_block(member, product, member.missing, missing)


@kernel
def impute(member: Gaussian, g: int, residual: Floats) -> None:
    """Put the expected residual, given the rest, in place of the zero at each gap.

    Leaving zeros would wear away the correlations of features that are often missing.
    """
    missing, present = split_features(member)
    if not missing:
        return
    factorise_smaller_block(member, g, missing, present)
    leverage = abs(marginal_distance(member, g, residual, missing, present))
    solve_upper(member.block, min(missing, present), member.solved)
    damping = MOST_LEVERAGE / leverage if leverage > MOST_LEVERAGE else 1.0
    for a in range(missing):
        j = member.missing[a]
        if missing > present:
            expected = 0.0
            for b in range(present):
                expected += member.solved[b] * scatter(member, g, member.present[b], j)
        else:
            expected = -member.solved[a]
        residual[j] = damping * expected
