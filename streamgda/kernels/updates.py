"""Following a change of a scatter matrix or its ridge in the inverse, by Sherman and Morrison.

A wide matrix is slow to pass through, and early in a stream a step changes many scales. So a
step's updates are queued, and applied together.
"""

from __future__ import annotations

import math

from streamgda.kernels.compile import kernel, summing
from streamgda.kernels.covariance import scatter
from streamgda.kernels.linalg import add_products, dot, multiply
from streamgda.kernels.precision import wanted_ridge
from streamgda.kernels.state import IDLE, POOLED, Floats, Member

# An update that changes the determinant by a factor f loses log10(f) digits. Past this, rebuild.
LARGEST_CHANGE = 1e4
# Early in a stream, an ordinary sample changes it by several times the number of features.
LARGEST_CHANGE_A_FEATURE = 64.0
# A singular matrix is rebuilt sooner, since the sample may be the one that gives it full rank.
LARGEST_CHANGE_IF_SINGULAR = 16.0


@kernel
def add_to_matrix(member: Member, g: int, vector: Floats, share: float) -> None:
    """Follow `scatter += share * outer(vector, vector)`. Leaves precision @ vector in `product`."""
    width, product = member.memory.sample.width, member.product
    multiply(member.precision, g, vector, width, product)
    change = 1 + share * dot(product, vector, width)
    _enqueue(member, g, -share / change, change, change)


@kernel
def _enqueue(member: Member, g: int, factor: float, change: float, risk: float) -> None:
    """precision += factor * outer(product, product), as the determinant grows by `change`."""
    largest = max(LARGEST_CHANGE, LARGEST_CHANGE_A_FEATURE * member.memory.sample.features)
    largest = LARGEST_CHANGE_IF_SINGULAR if member.singular[g] else largest
    if not 1 / largest < risk < largest:
        member.budget[g] = 0
        return
    queue, signed, product, a = member.queue, member.signed, member.product, member.queued[0]
    root, sign = math.sqrt(abs(factor)), math.copysign(1.0, factor)
    for j in range(member.memory.sample.width):
        queue[a, j] = scaled = root * product[j]
        signed[a, j] = sign * scaled
    member.queued[0] += 1
    member.budget[g] -= 1
    if member.shape != POOLED:  # a determinant that all classes share decides nothing
        member.log_det[g] += math.log(change)


@summing
def apply_queue(member: Member, g: int) -> None:
    memory, queue, signed, count = member.memory, member.queue, member.signed, member.queued[0]
    width, classes = memory.sample.width, memory.status[0].classes
    member.queued[0] = 0
    add_products(member.precision[g], width, signed, queue, count, width)
    if member.shape == POOLED:
        mean, centre, along = memory.recent.mean, member.centre, member.along
        for k in range(classes):
            for a in range(count):
                total = 0.0
                for j in range(width):
                    total += signed[a, j] * (mean[k, j] - centre[j])
                along[a, k] = total
        add_products(member.projected, classes, along, queue, count, width)


@kernel
def follow_ridge(member: Member, g: int) -> None:
    """Bring the inverse in line with changed scales and fills, one feature at a time."""
    sample, ridge, product = member.memory.sample, member.ridge, member.product
    changes = 0
    for j in range(sample.features):
        changes += wanted_ridge(member, g, j) != ridge[g, j]
    if changes > 4 + sample.features // 2:
        member.budget[g] = 0
    for j in range(sample.features):
        had, wanted = ridge[g, j], wanted_ridge(member, g, j)
        if wanted == IDLE != had:
            member.budget[g] = 0
        if wanted == had or member.budget[g] == 0:
            continue
        ridge[g, j] = wanted
        if had == IDLE or member.queued[0] == len(member.queue):
            apply_queue(member, g)
        if had == IDLE:
            factor, change, risk = _admit(member, g, j)
        else:
            for i in range(sample.width):
                product[i] = member.precision[g, j, i]
            for a in range(member.queued[0]):
                owed = member.signed[a, j]
                for i in range(sample.width):
                    product[i] += owed * member.queue[a, i]
            risk = change = 1 + (wanted - had) * product[j]
            factor = (had - wanted) / change
        _enqueue(member, g, factor, change, risk)


@kernel
def _admit(member: Member, g: int, j: int) -> tuple[float, float, float]:
    """The update that borders the inverse with a feature that has begun to vary."""
    width, column, product = member.memory.sample.width, member.scratch, member.product
    for i in range(width):
        column[i] = scatter(member, g, j, i)
    multiply(member.precision, g, column, width, product)
    diagonal = column[j] + member.ridge[g, j]
    unexplained = diagonal - dot(column, product, width)
    product[j] = -1.0
    member.centre[j] = member.memory.recent.mean[0, j]
    return 1 / unexplained, unexplained, unexplained / diagonal
