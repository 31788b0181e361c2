"""The inverse of each regularised covariance: read, and rebuilt from the statistics.

A wide matrix is slow to pass through, so changes of rank one are queued and applied together.
"""

from __future__ import annotations

import math

from streamgda.kernels.elementary import log_of_product, multiply_in_logs
from streamgda.kernels.gaussian.covariance import (
    LEAST_STRENGTH,
    NO_SPREAD,
    class_floor,
    complete_scatter,
    group_freedom,
    rounded_divisor,
    scatter,
    strength,
    want_ridge,
    wanted_prior,
)
from streamgda.kernels.linalg import (
    add_multiple,
    add_products,
    at_least,
    dot,
    largest,
    multiply,
    padded,
)
from streamgda.kernels.runtime.language import (
    LANES,
    Floats,
    below,
    choose,
    equal,
    kernel,
    load,
    store,
)
from streamgda.kernels.state import AUTOMATIC, DIAGONAL, POOLED, Gaussian

# A feature that the others explain to within this share of its variance makes a matrix singular.
LEAST_PIVOT = 2.0**-36


@kernel
def enqueue(member: Gaussian, g: int, vector: Floats, factor: float) -> None:
    """precision[g] += factor * outer(vector, vector), once the queue is applied."""
    root, sign = math.sqrt(abs(factor)), math.copysign(1.0, factor)
    queue, signed = member.queue[member.queued], member.signed[member.queued]
    for j in range(member.memory.sample.width):
        queue[j] = scaled = root * vector[j]
        signed[j] = sign * scaled
    member.queued += 1
    if member.queued == len(member.queue):
        apply_queue(member, g)


@kernel
def apply_queue(member: Gaussian, g: int) -> None:
    if member.queued:
        size = member.memory.sample.features
        add_products(member.precision[g], member.signed, member.queue, member.queued, size)
        member.queued = 0


@kernel
def multiply_precision(member: Gaussian, g: int, vector: Floats, out: Floats) -> None:
    width = member.memory.sample.width
    multiply(member.precision[g], vector, width, out)
    for a in range(member.queued):
        add_multiple(out, dot(member.signed[a], vector, width), member.queue[a], width)


@kernel
def read_row(member: Gaussian, g: int, j: int, out: Floats) -> None:
    matrix, width, edge = member.precision[g], member.memory.sample.width, padded(j + 1)
    for i in range(edge):
        out[i] = matrix[j, i]
    for i in range(edge, width):
        out[i] = matrix[i, j]
    for a in range(member.queued):
        add_multiple(out, member.signed[a, j], member.queue[a], width)


@kernel
def rebuild(member: Gaussian, g: int) -> None:
    if member.shape == DIAGONAL:
        _rebuild_diagonal(member, g)
        return
    complete_scatter(member)
    memory, degrees = member.memory, group_freedom(member, g)
    member.prior[g] = prior = wanted_prior(member, degrees)
    member.floor_weight[g] = rounded_divisor(member, degrees + prior)
    singular, inflation = degrees == 0, 0.0
    for j in range(memory.sample.features):
        singular |= scatter(member, g, j, j) + member.fill[g, j] < NO_SPREAD * memory.scale[j]
    member.singular[g] = singular and prior < LEAST_STRENGTH
    while not _invert(member, g, inflation) > LEAST_PIVOT and inflation <= 1:
        if member.singular[g] or prior >= LEAST_STRENGTH:
            inflation = max(256 * inflation, 4 * LEAST_PIVOT)
        member.singular[g] = True
    member.budget[g] = max(4096, 32 * memory.active)
    set_divisor(member, g, degrees)
    if member.shape == POOLED:
        # The heaviest class's mean as the centre keeps differences from it small.
        heaviest = memory.recent.mean[largest(memory.recent.weight, memory.classes)]
        for j in range(memory.sample.width):
            member.centre[j] = heaviest[j]
        for k in range(memory.classes):
            project(member, k)


@kernel
def _invert(member: Gaussian, g: int, inflation: float) -> float:
    """Beaton's sweep of the correlations: a change of rank one for each feature.

    Returns the least share of a feature's variance that those before it leave unexplained. Near
    zero, the matrix is singular and its inverse meaningless.
    """
    matrix, roots, row = member.precision[g], member.scratch, member.product
    width, log, product, least = member.memory.sample.width, 0.0, 1.0, 1.0
    member.queued = 0
    want_ridge(member, g, member.ridge[g])
    for j in range(width):
        ridge, roots[j] = member.ridge[g, j], 0.0
        if ridge >= 0:
            diagonal = (scatter(member, g, j, j) + ridge) * (1 + inflation)
            roots[j] = 1 / math.sqrt(diagonal)
            log, product = multiply_in_logs(log, product, diagonal)
    for j in range(width):
        for i in range(padded(j + 1)):
            matrix[j, i] = scatter(member, g, j, i) * roots[j] * roots[i]
        matrix[j, j] = 1.0 if roots[j] else 0.0
    for j in range(width):
        if roots[j]:
            read_row(member, g, j, row)
            pivot = row[j] if row[j] > 2.0**-52 else 2.0**-52
            least = min(least, pivot)
            log, product = multiply_in_logs(log, product, pivot)
            row[j] = pivot - 1
            matrix[j, j] -= 2
            enqueue(member, g, row, -1 / pivot)
    apply_queue(member, g)
    for j in range(width):
        for i in range(padded(j + 1)):
            matrix[j, i] = -matrix[j, i] * roots[j] * roots[i]
    member.log_det[g] = log + math.log(product)
    return least


@kernel
def _rebuild_diagonal(member: Gaussian, k: int) -> None:
    memory, inverse = member.memory, member.inverse_variance[k]
    count, squares, scale = memory.recent.count[k], memory.recent.squares[k], memory.scale
    prior = 1.0 if member.regularization == AUTOMATIC else member.regularization
    lost, least = memory.ddof * memory.lost[k], max(prior, LEAST_STRENGTH)
    for j in range(0, memory.sample.width, LANES):
        unit, seen = load(scale, j), below(0.0, load(count, j))
        spread = choose(seen, load(squares, j), load(memory.pooled_squares, j))
        degrees = choose(seen, at_least(load(count, j) - lost, 0.0), load(memory.pooled_freedom, j))
        pseudo = choose(below(spread, NO_SPREAD * unit) | equal(degrees, 0.0), least, prior)
        whole = degrees + pseudo
        topped = spread + pseudo * unit + class_floor(member, k, j) * whole
        store(inverse, j, choose(below(0.0, unit), whole / topped, 0.0))
    member.log_det[k] = -log_of_product(inverse, memory.sample.width)
    if member.regularization:  # see `rounding`
        member.log_det[k] += dot(memory.floor, inverse, memory.sample.width)
    member.budget[k] = 1


@kernel
def set_divisor(member: Gaussian, g: int, degrees: float) -> None:
    member.divisor[g] = degrees + strength(member, g)
    if member.shape != POOLED:
        member.log_divisor[g], member.rounding[g] = math.log(member.divisor[g]), 0.0
        for start in range(0, member.memory.sample.width, LANES):
            if below(0.0, load(member.memory.floor, start)):
                member.rounding[g] += _rounding_among(member, g, start)
    if member.divisor[g] == 0:
        member.budget[g] = 0


@kernel
def _rounding_among(member: Gaussian, g: int, start: int) -> float:
    whole = 0.0
    for j in range(start, start + LANES):
        whole += rounding(member, g, j)
    return whole


@kernel
def rounding(member: Gaussian, g: int, j: int) -> float:
    """A sample is rounded too. Without that, many rare flags would favour the class with fewest."""
    added: float = member.memory.floor[j] * member.divisor[g] * member.precision[g, j, j]
    return added if member.regularization else 0.0


@kernel
def project(member: Gaussian, k: int) -> None:
    mean, centre, offset = member.memory.recent.mean[k], member.centre, member.scratch
    for j in range(member.memory.sample.width):
        offset[j] = mean[j] - centre[j]
    multiply_precision(member, 0, offset, member.projected[k])
