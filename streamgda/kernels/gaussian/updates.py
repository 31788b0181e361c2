"""Following a change of a scatter matrix or its ridge in the inverse, by Sherman and Morrison."""

from __future__ import annotations

import math

from streamgda.kernels.gaussian.covariance import complete_scatter, scatter, want_ridge
from streamgda.kernels.gaussian.precision import enqueue, multiply_precision, read_row
from streamgda.kernels.linalg import add_multiple, dot
from streamgda.kernels.runtime.language import LANES, Floats, kernel, load, spread, total
from streamgda.kernels.state import IDLE, POOLED, Gaussian

# An update that changes the determinant by a factor f loses log10(f) digits. Past this, rebuild.
LARGEST_CHANGE = 1e4
# Early in a stream, an ordinary sample changes it by several times the number of features.
LARGEST_CHANGE_A_FEATURE = 64.0
# A singular matrix is rebuilt sooner, since the sample may be the one that gives it full rank.
LARGEST_CHANGE_IF_SINGULAR = 16.0


@kernel
def add_to_matrix(member: Gaussian, g: int, vector: Floats, share: float) -> None:
    """Follow `scatter += share * outer(vector, vector)`.

    Leaves the old precision @ vector in `product`.
    """
    multiply_precision(member, g, vector, member.product)
    change = 1 + share * dot(member.product, vector, member.memory.sample.width)
    _update(member, g, -share / change, change, change)


@kernel
def _update(member: Gaussian, g: int, factor: float, change: float, risk: float) -> None:
    """precision += factor * outer(product, product), as the determinant grows by `change`."""
    memory, product, width = member.memory, member.product, member.memory.sample.width
    largest = max(LARGEST_CHANGE, LARGEST_CHANGE_A_FEATURE * memory.sample.features)
    largest = LARGEST_CHANGE_IF_SINGULAR if member.singular[g] else largest
    if not (risk < largest and risk * largest > 1):
        member.budget[g] = 0
        return
    enqueue(member, g, product, factor)
    member.budget[g] -= 1
    if member.shape != POOLED:  # a determinant that all classes share decides nothing
        member.log_det[g] += math.log(change)
        return
    for k in range(memory.classes):
        along, mean = spread(0.0), memory.recent.mean[k]
        for j in range(0, width, LANES):
            along += load(product, j) * (load(mean, j) - load(member.centre, j))
        add_multiple(member.projected[k], factor * total(along), product, width)


@kernel
def follow_ridge(member: Gaussian, g: int) -> None:
    """Bring the inverse in line with changed scales, floors and fills, one feature at a time."""
    sample, ridge, wanted, changes = member.memory.sample, member.ridge[g], member.delta, 0
    want_ridge(member, g, wanted)
    for j in range(sample.width):
        changes += wanted[j] != ridge[j]
    if changes > 4 + sample.features // 2:
        member.budget[g] = 0
    if not changes:
        return
    for j in range(sample.features):
        had, now = ridge[j], wanted[j]
        if now == IDLE != had:
            member.budget[g] = 0
        if now == had or member.budget[g] == 0:
            continue
        ridge[j] = now
        if had == IDLE:
            factor, change, risk = _border(member, g, j)
        else:
            read_row(member, g, j, member.product)
            risk = change = 1 + (now - had) * member.product[j]
            factor = (had - now) / change
        _update(member, g, factor, change, risk)


@kernel
def _border(member: Gaussian, g: int, j: int) -> tuple[float, float, float]:
    """The update that borders the inverse with a feature that has begun to vary."""
    width, column, product = member.memory.sample.width, member.scratch, member.product
    complete_scatter(member)
    for i in range(width):
        column[i] = scatter(member, g, j, i)
    multiply_precision(member, g, column, product)
    diagonal = column[j] + member.ridge[g, j]
    unexplained = diagonal - dot(column, product, width)
    product[j] = -1.0
    member.centre[j] = member.memory.recent.mean[0, j]
    return 1 / unexplained, unexplained, unexplained / diagonal
