"""A Gaussian member's part in learning one sample, and in forgetting."""

from __future__ import annotations

import math

from streamgda.kernels.gaussian.covariance import (
    complete_scatter,
    group_freedom,
    groups,
    refill,
    rounded_divisor,
    wanted_prior,
)
from streamgda.kernels.gaussian.gaps import impute
from streamgda.kernels.gaussian.precision import (
    apply_queue,
    project,
    read_row,
    rebuild,
    set_divisor,
)
from streamgda.kernels.gaussian.updates import add_to_matrix, follow_ridge
from streamgda.kernels.linalg import add_multiple, add_outer, padded
from streamgda.kernels.runtime.language import Floats, kernel
from streamgda.kernels.state import DIAGONAL, PER_CLASS, POOLED, Gaussian

# While a squared mean is below this many variances, rounding it takes nothing from its step.
FINE_MEAN = 2.0**20
# From this width on, a shared matrix takes its updates a full queue at a time.
WIDE = 64


@kernel
def prepare(member: Gaussian, k: int) -> None:
    """Imputing needs the inverse as it was before this sample."""
    g = 0 if member.shape == POOLED else k
    needed = member.memory.sample.gaps and member.shape != DIAGONAL
    if needed and g < groups(member) and (member.budget[g] == 0 or member.memory.rescaled):
        rebuild(member, g)


@kernel
def absorb(member: Gaussian, k: int) -> None:
    """Add the sample's residual to the scatter matrices, and to the inverses that are fresh."""
    memory, budget = member.memory, member.budget
    defers = len(member.residuals) > 0 and not memory.uneven
    if not defers or member.deferred == len(member.residuals):
        complete_scatter(member)
    residual = member.residuals[member.deferred] if defers else member.delta
    member.deferred += defers
    own, size = 0 if member.shape == POOLED else k, memory.sample.features
    for j in range(memory.sample.width):
        residual[j] = memory.residual[j]
    if memory.sample.gaps and budget[own]:
        impute(member, own, residual)
    if member.shape == PER_CLASS:
        add_outer(member.own[k], residual, size)
    if member.shrinkage > 0 and not defers:
        add_outer(member.pooled[0], residual, size)
    if member.shape == POOLED:
        if budget[0]:
            _update_shared_inverse(member, k, residual)
        return
    first, stop = (0, groups(member)) if member.shrinkage > 0 else (k, k + 1)
    for g in range(first, stop):
        if budget[g]:
            add_to_matrix(member, g, residual, 1.0 if g == k else member.shrinkage)
            apply_queue(member, g)


@kernel
def _update_shared_inverse(member: Gaussian, k: int, residual: Floats) -> None:
    """And with it each class's projected mean."""
    memory = member.memory
    _follow_lent_means(member)
    fine = _is_fine_step(member, k)
    if not fine:
        project(member, k)
    add_to_matrix(member, 0, residual, 1.0)
    if fine:  # the mean moved along the residual, whose product is at hand
        stride = math.sqrt(memory.share / (1 - memory.share) / memory.recent.weight[k])
        add_multiple(member.projected[k], stride, member.product, memory.sample.width)


@kernel
def _follow_lent_means(member: Gaussian) -> None:
    memory = member.memory
    if not memory.lacking:
        return
    for j in range(memory.sample.features):
        if memory.overall_shift[j]:
            read_row(member, 0, j, member.product)
            for k in range(memory.classes):
                if memory.recent.count[k, j] == 0:
                    shift, width = memory.overall_shift[j], memory.sample.width
                    add_multiple(member.projected[k], shift, member.product, width)


@kernel
def _is_fine_step(member: Gaussian, k: int) -> bool:
    memory, coarse = member.memory, 0
    mean, scale = memory.recent.mean[k], memory.scale
    for j in range(memory.sample.width):
        coarse += (mean[j] * mean[j] > FINE_MEAN * scale[j]) & (scale[j] > 0)
    return memory.share < 0.5 and not (coarse or memory.uneven)


@kernel
def settle(member: Gaussian, k: int) -> None:
    """Follow the scales, fills and divisors that the sample moved."""
    memory, budget = member.memory, member.budget
    every = member.shrinkage > 0 or memory.rescaled or memory.lacking
    first, stop = (0, groups(member)) if every else (k, k + 1)
    for g in range(first, stop):
        if member.shape == DIAGONAL:
            budget[g] = 0
            continue
        refilled = memory.uneven and refill(member, g)
        if refilled and member.singular[g]:  # the fill may have given it full rank
            budget[g] = 0
        if not budget[g]:
            continue
        degrees = group_freedom(member, g)
        prior = wanted_prior(member, degrees)
        floor_weight = rounded_divisor(member, degrees + prior)
        moved = prior != member.prior[g] or floor_weight != member.floor_weight[g]
        if moved or refilled or memory.rescaled or (memory.lending and member.shrinkage < 1):
            member.prior[g], member.floor_weight[g] = prior, floor_weight
            follow_ridge(member, g)
        if member.shape != POOLED or memory.sample.width < WIDE:
            apply_queue(member, g)
        set_divisor(member, g, degrees)


@kernel
def fade(member: Gaussian, factor: float) -> None:
    complete_scatter(member)
    for matrices in (member.own, member.pooled):
        for g in range(min(len(matrices), member.memory.classes)):
            for j in range(member.memory.sample.features):
                for i in range(padded(j + 1)):
                    matrices[g, j, i] *= factor
    invalidate(member)
    for g in range(groups(member)):
        if len(member.fill):
            for j in range(member.memory.sample.width):
                member.fill[g, j] *= factor


@kernel
def invalidate(member: Gaussian) -> None:
    for g in range(len(member.budget)):
        member.budget[g] = 0
