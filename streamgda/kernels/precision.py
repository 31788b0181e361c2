"""The inverse of each regularised covariance: updated by rank one, and rebuilt now and then."""

from __future__ import annotations

import math

import numpy as np

from streamgda.kernels.compile import kernel
from streamgda.kernels.covariance import (
    LEAST_STRENGTH,
    NO_SPREAD,
    gather,
    group_freedom,
    scatter,
    smoothed,
    strength,
)
from streamgda.kernels.linalg import add_outer, dot, invert, multiply, multiply_in_logs, new_block
from streamgda.kernels.state import DIAGONAL, IDLE, POOLED, Floats, Member

# A feature that the others explain to within this share of its variance makes a matrix singular.
LEAST_PIVOT = 2.0**-36
# An update that changes the determinant by a factor f loses log10(f) digits. Past this, rebuild.
LARGEST_CHANGE = 1e4
# A singular matrix is rebuilt sooner, since the sample may be the one that gives it full rank.
LARGEST_CHANGE_IF_SINGULAR = 16.0


@kernel
def rebuild(member: Member, g: int) -> None:
    if member.shape == DIAGONAL:
        _rebuild_diagonal(member, g)
        return
    memory, precision = member.memory, member.precision
    features, width, scale = memory.sample.features, memory.sample.width, memory.scale
    active, size = np.empty(features, np.int64), 0
    singular = group_freedom(member, g) == 0
    for j in range(features):
        if scale[j] > 0:
            active[size] = j
            size += 1
            singular |= scatter(member, g, j, j) + member.fill[g, j] < NO_SPREAD * scale[j]
    member.singular[g] = singular and member.regularization < LEAST_STRENGTH
    block, inflation = new_block(size), 0.0
    while True:
        for j in range(features):
            member.ridge[g, j] = _wanted_ridge(member, g, j)
        gather(member, g, active, size, block)
        for a in range(size):
            block[0, a, a] *= 1 + inflation
        member.log_det[g], least = invert(block, size)
        if least > LEAST_PIVOT or inflation > 1:
            break
        if member.singular[g] or member.regularization >= LEAST_STRENGTH:
            inflation = max(256 * inflation, 4 * LEAST_PIVOT)
        member.singular[g] = True
    for j in range(width):
        for i in range(width):
            precision[g, j, i] = 0.0
    for a in range(size):
        for b in range(size):
            precision[g, active[a], active[b]] = block[0, a, b]
    member.budget[g] = max(4096, 32 * size)
    set_divisor(member, g)
    if member.shape == POOLED:
        _project_all(member)


@kernel
def _rebuild_diagonal(member: Member, k: int) -> None:
    memory, inverse, regularization = member.memory, member.inverse_variance, member.regularization
    count, squares, scale = memory.recent.count, memory.recent.squares, memory.scale
    pooled_squares, pooled_freedom = memory.pooled_squares, memory.pooled_freedom
    features, lost = memory.sample.features, memory.ddof * memory.lost[k]
    for j in range(features):
        seen = count[k, j] > 0
        spread = squares[k, j] if seen else pooled_squares[j]
        degrees = max(count[k, j] - lost, 0.0) if seen else pooled_freedom[j]
        variance = smoothed(spread, degrees, scale[j], regularization)
        inverse[k, j] = 1 / variance if scale[j] > 0 else 0.0
    log, product = 0.0, 1.0
    for j in range(features):
        if scale[j] > 0:
            log, product = multiply_in_logs(log, product, inverse[k, j])
    member.log_det[k] = -log - math.log(product)
    member.budget[k] = 1


@kernel
def set_divisor(member: Member, g: int) -> None:
    member.divisor[g] = group_freedom(member, g) + strength(member, g)
    if member.shape != POOLED:
        member.log_divisor[g] = math.log(member.divisor[g])
    if member.divisor[g] == 0:
        member.budget[g] = 0


@kernel
def _wanted_ridge(member: Member, g: int, j: int) -> float:
    scale: float = member.memory.scale[j]
    return strength(member, g) * scale + member.fill[g, j] if scale > 0 else IDLE


@kernel
def _project_all(member: Member) -> None:
    """Take the heaviest class's mean as the centre, which keeps differences from it small."""
    recent, classes = member.memory.recent, member.memory.status[0].classes
    heaviest = 0
    for k in range(classes):
        heaviest = k if recent.weight[k] > recent.weight[heaviest] else heaviest
    for j in range(member.memory.sample.width):
        member.centre[j] = recent.mean[heaviest, j]
    for k in range(classes):
        project(member, k)


@kernel
def project(member: Member, k: int) -> None:
    mean, centre, offset = member.memory.recent.mean, member.centre, member.scratch
    width = member.memory.sample.width
    for j in range(width):
        offset[j] = mean[k, j] - centre[j]
    multiply(member.precision, 0, offset, width, member.projected[k])


@kernel
def add_to_matrix(member: Member, g: int, vector: Floats, share: float) -> None:
    """Follow `scatter += share * outer(vector, vector)`, by Sherman and Morrison's formula."""
    width, product = member.memory.sample.width, member.product
    multiply(member.precision, g, vector, width, product)
    change = 1 + share * dot(product, vector, width)
    _add_to_inverse(member, g, -share / change, change, change)


@kernel
def _add_to_inverse(member: Member, g: int, factor: float, change: float, risk: float) -> None:
    """precision += factor * outer(product, product), as the determinant grows by `change`."""
    largest = LARGEST_CHANGE_IF_SINGULAR if member.singular[g] else LARGEST_CHANGE
    if not 1 / largest < risk < largest:
        member.budget[g] = 0
        return
    memory, product = member.memory, member.product
    width, root, sign = memory.sample.width, math.sqrt(abs(factor)), math.copysign(1.0, factor)
    for j in range(width):
        product[j] *= root
    add_outer(member.precision, g, product, sign, width)
    member.budget[g] -= 1
    if member.shape != POOLED:  # a determinant that all classes share decides nothing
        member.log_det[g] += math.log(change)
        return
    mean, centre, projected = memory.recent.mean, member.centre, member.projected
    for k in range(memory.status[0].classes):
        along = 0.0
        for j in range(width):
            along += product[j] * (mean[k, j] - centre[j])
        along *= sign
        for j in range(width):
            projected[k, j] += along * product[j]


@kernel
def follow_ridge(member: Member, g: int) -> None:
    """Bring the inverse in line with changed scales and fills, one feature at a time."""
    sample, ridge, product = member.memory.sample, member.ridge, member.product
    changes = 0
    for j in range(sample.features):
        changes += _wanted_ridge(member, g, j) != ridge[g, j]
    if changes > 4 + sample.features // 8:
        member.budget[g] = 0
    for j in range(sample.features):
        had, wanted = ridge[g, j], _wanted_ridge(member, g, j)
        if wanted == had or member.budget[g] == 0:
            continue
        ridge[g, j] = wanted
        if wanted == IDLE:
            member.budget[g] = 0
        elif had == IDLE:
            _admit(member, g, j)
        else:
            for i in range(sample.width):
                product[i] = member.precision[g, j, i]
            change = 1 + (wanted - had) * product[j]
            _add_to_inverse(member, g, (had - wanted) / change, change, change)


@kernel
def _admit(member: Member, g: int, j: int) -> None:
    """Border the inverse with a feature that has begun to vary."""
    width, column, product = member.memory.sample.width, member.scratch, member.product
    for i in range(width):
        column[i] = scatter(member, g, j, i)
    multiply(member.precision, g, column, width, product)
    diagonal = column[j] + member.ridge[g, j]
    unexplained = diagonal - dot(column, product, width)
    product[j] = -1.0
    member.centre[j] = member.memory.recent.mean[0, j]
    _add_to_inverse(member, g, 1 / unexplained, unexplained, unexplained / diagonal)
