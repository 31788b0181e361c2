"""The inverse of each regularised covariance: rebuilt from the statistics."""

from __future__ import annotations

import math

import numba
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
from streamgda.kernels.linalg import LAPACK_SIZE, invert, multiply, multiply_in_logs, new_block
from streamgda.kernels.state import DIAGONAL, IDLE, POOLED, Floats, Member

# A feature that the others explain to within this share of its variance makes a matrix singular.
LEAST_PIVOT = 2.0**-36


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
            member.ridge[g, j] = wanted_ridge(member, g, j)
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
def wanted_ridge(member: Member, g: int, j: int) -> float:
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
    if member.memory.sample.width < LAPACK_SIZE:
        for k in range(classes):
            project(member, k)
    else:
        mean, centre = recent.mean[:classes], member.centre
        precision, projected = member.precision[0], member.projected[:classes]
        with numba.objmode():
            _project_with_blas(mean, centre, precision, projected)


def _project_with_blas(mean: Floats, centre: Floats, precision: Floats, out: Floats) -> None:
    from scipy.linalg import blas  # the library whose threads the inversion has just woken

    out[:] = blas.dgemm(1.0, precision.T, (mean - centre).T).T


@kernel
def project(member: Member, k: int) -> None:
    mean, centre, offset = member.memory.recent.mean, member.centre, member.scratch
    width = member.memory.sample.width
    for j in range(width):
        offset[j] = mean[k, j] - centre[j]
    multiply(member.precision, 0, offset, width, member.projected[k])
