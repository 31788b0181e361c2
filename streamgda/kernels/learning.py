"""Learning one sample: the order in which statistics and caches change."""

from __future__ import annotations

import math

from streamgda.kernels.compile import inlined, kernel
from streamgda.kernels.counts import advance_tally, count_sample
from streamgda.kernels.covariance import groups, refill
from streamgda.kernels.gaps import impute
from streamgda.kernels.linalg import add_outer
from streamgda.kernels.moments import advance, observe
from streamgda.kernels.precision import project, rebuild, set_divisor
from streamgda.kernels.scale import rescale_drifted
from streamgda.kernels.state import DIAGONAL, PER_CLASS, POOLED, Core, Floats, Member
from streamgda.kernels.updates import add_to_matrix, apply_queue, follow_ridge

# While a squared mean is below this many variances, rounding it takes nothing from its step.
FINE_MEAN = 2.0**20


@inlined
def learn(core: Core, k: int, weight: float) -> None:
    age(core, 1.0)
    if core.sample.gaps[0]:
        # Imputing needs the inverse as it was before this sample.
        for member in core.members:
            g = 0 if member.shape == POOLED else k
            if member.shape != DIAGONAL and g < groups(member) and member.budget[g] == 0:
                rebuild(member, g)
    for memory in core.memories:
        observe(memory, k, weight)
        count_sample(memory, k, weight)
    for member in core.members:
        if member.shape != DIAGONAL:
            _absorb(member, k)
    for memory in core.memories:
        rescale_drifted(memory)
    for member in core.members:
        _settle(member, k)
    for memory in core.memories:
        memory.status[0].rescaled = False
    core.samples[0] += 1


@kernel
def age(core: Core, samples: float) -> None:
    """Let samples go by, for every memory that forgets."""
    for memory in core.memories:
        if memory.half_life < math.inf:
            advance(memory, samples)
            advance_tally(memory, samples)
            if memory.status[0].faded < 1:
                rescale_drifted(memory)
    for member in core.members:
        memory = member.memory
        if memory.half_life < math.inf and memory.status[0].faded < 1:
            for matrices in (member.own, member.pooled):
                _fade(matrices.reshape(matrices.size), memory.status[0].faded)
            _fade(member.fill.reshape(member.fill.size), memory.status[0].faded)
            for g in range(groups(member)):
                member.budget[g] = 0


@kernel
def _fade(cells: Floats, factor: float) -> None:
    for i in range(len(cells)):
        cells[i] *= factor


@inlined
def _absorb(member: Member, k: int) -> None:
    """Add the sample's residual to the scatter matrices, and to the inverses that are fresh."""
    memory, residual, budget = member.memory, member.delta, member.budget
    width, own = memory.sample.width, 0 if member.shape == POOLED else k
    for j in range(width):
        residual[j] = memory.residual[j]
    if memory.sample.gaps[0] and budget[own]:
        impute(member, own, residual)
    if member.shape == PER_CLASS:
        add_outer(member.own, k, residual, 1.0, width)
    if member.shrinkage > 0:
        add_outer(member.pooled, 0, residual, 1.0, width)
    for g in _touched(member, k, member.shrinkage > 0):
        if budget[g]:
            add_to_matrix(member, g, residual, 1.0 if g == own else member.shrinkage)
            if member.shape == POOLED:  # its one matrix can wait for what `_settle` adds
                _follow_means(member, k)
            else:
                apply_queue(member, g)


@kernel
def _touched(member: Member, k: int, every: bool) -> range:
    return range(groups(member)) if every else range(k, k + 1)


@kernel
def _follow_means(member: Member, learnt: int) -> None:
    memory, projected, precision = member.memory, member.projected, member.precision
    if memory.status[0].lacking:
        for j in range(memory.sample.features):
            shift = memory.overall_shift[j]
            for k in range(memory.status[0].classes if shift else 0):
                if memory.recent.count[k, j] == 0:
                    for i in range(memory.sample.width):
                        projected[k, i] += shift * precision[0, j, i]
    mean, scale, share, coarse = memory.recent.mean, memory.scale, memory.status[0].share, 0
    for j in range(memory.sample.width):
        coarse += (mean[learnt, j] ** 2 > FINE_MEAN * scale[j]) & (scale[j] > 0)
    if share < 0.5 and not (coarse or memory.status[0].uneven):
        # The mean moved along the residual, whose product with the precision is at hand.
        stride = math.sqrt(share / (1 - share) / memory.recent.weight[learnt])
        for j in range(memory.sample.width):
            projected[learnt, j] += stride * member.product[j]
    else:
        project(member, learnt)


@inlined
def _settle(member: Member, k: int) -> None:
    """Follow the scales, fills and divisors that the sample moved."""
    status, budget = member.memory.status[0], member.budget
    for g in _touched(member, k, member.shrinkage > 0 or status.rescaled or status.lacking):
        if member.shape == DIAGONAL:
            budget[g] = 0
            continue
        refilled = status.uneven and refill(member, g, False)
        if budget[g] and (refilled or status.rescaled):
            follow_ridge(member, g)
        if member.queued[0]:
            apply_queue(member, g)
        if budget[g]:
            set_divisor(member, g)
