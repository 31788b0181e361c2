"""Samples with missing values: the Gaussian of the features that are there.

With few gaps, the inverse over the present features follows from the full inverse and its block
over the missing ones. With many, it is cheaper to invert the present features' own block.
"""

from __future__ import annotations

from streamgda.kernels.compile import kernel
from streamgda.kernels.covariance import gather, scatter
from streamgda.kernels.linalg import dot, invert, multiply, new_block
from streamgda.kernels.state import Floats, Integers, Member

# A regression's error grows with the sample's leverage. Past this it is guesswork, which would
# feed on itself once in the scatter, so it is shrunk toward the mean.
MOST_LEVERAGE = 4.0


@kernel
def split_features(member: Member) -> tuple[Integers, Integers]:
    """The active features that the sample lacks, and those that it has."""
    memory, order = member.memory, member.order
    values, scale, active = memory.sample.values, memory.scale, memory.status[0].active
    missing, last = 0, active
    for j in range(memory.sample.features):
        if scale[j] > 0:
            if values[j] == values[j]:
                last -= 1
                order[last] = j
            else:
                order[missing] = j
                missing += 1
    return order[:missing], order[missing:active]


@kernel
def invert_smaller_block(
    member: Member, g: int, missing: Integers, present: Integers, block: Floats
) -> float:
    """Fill the block, and return the log determinant of the present features' matrix."""
    if len(missing) > len(present):
        gather(member, g, present, len(present), block)
        return invert(block, len(present))[0]
    precision = member.precision
    for a in range(len(missing)):
        for b in range(len(missing)):
            block[0, a, b] = precision[g, missing[a], missing[b]]
    log_det: float = member.log_det[g] + invert(block, len(missing))[0]
    return log_det


@kernel
def row_times(block: Floats, a: int, vector: Floats, chosen: Integers) -> float:
    total = 0.0
    for b in range(len(chosen)):
        total += block[0, a, b] * vector[chosen[b]]
    return total


@kernel
def quadratic(block: Floats, vector: Floats, chosen: Integers) -> float:
    total = 0.0
    for a in range(len(chosen)):
        total += vector[chosen[a]] * row_times(block, a, vector, chosen)
    return total


@kernel
def impute(member: Member, g: int, residual: Floats) -> None:
    """Put the expected residual, given the rest, in place of the zero at each gap.

    Leaving zeros would wear away the correlations of features that are often missing.
    """
    missing, present = split_features(member)
    block = new_block(min(len(missing), len(present)))
    invert_smaller_block(member, g, missing, present, block)
    if len(missing) > len(present):
        leverage = quadratic(block, residual, present)
        for a in range(len(present)):
            slope = row_times(block, a, residual, present)
            for j in missing:
                residual[j] += slope * scatter(member, g, present[a], j)
    else:
        width, product = member.memory.sample.width, member.product
        multiply(member.precision, g, residual, width, product)
        leverage = dot(residual, product, width) - quadratic(block, product, missing)
        for a in range(len(missing)):
            residual[missing[a]] = -row_times(block, a, product, missing)
    if abs(leverage) > MOST_LEVERAGE:
        for j in missing:
            residual[j] *= MOST_LEVERAGE / abs(leverage)
