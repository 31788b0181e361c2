"""Each class's log posterior for the sample, up to a constant that all classes share."""

from __future__ import annotations

import math

from streamgda.kernels.elementary import add_logs, multiply_in_logs
from streamgda.kernels.gaussian.covariance import groups
from streamgda.kernels.gaussian.gaps import (
    factorise_smaller_block,
    marginal_distance,
    solve_block,
    split_features,
)
from streamgda.kernels.gaussian.precision import multiply_precision, read_row, rebuild, rounding
from streamgda.kernels.linalg import dot, quadratic_form, solve_lower, solve_upper
from streamgda.kernels.runtime.language import (
    LANES,
    Floats,
    kernel,
    load,
    spread,
    store,
    summing,
    total,
)
from streamgda.kernels.state import DIAGONAL, POOLED, Gaussian

FARTHEST = 1e300  # a squared distance that overflowed
# A difference of distances from a class this much further than the nearest has lost digits.
LARGEST_LEAD = 1e5


@kernel
def score(member: Gaussian, with_distances: bool) -> None:
    """Set `member.score`, and `member.distance` if it is asked for."""
    memory, budget, tails = member.memory, member.budget, member.tails
    for g in range(groups(member)):
        if budget[g] == 0:
            rebuild(member, g)
    missing, present = split_features(member) if memory.sample.gaps else (0, memory.active)
    # Each of these leaves the log determinant in `member.score`.
    if member.shape == DIAGONAL:
        _measure_diagonal(member, missing)
    elif member.shape != POOLED or missing > present:
        _measure_each(member, missing, present)
    else:
        _measure_pooled(member, missing, present, with_distances or tails < math.inf)
    distance, scores, evidence = member.distance, member.score, memory.evidence
    for k in range(memory.classes):
        distance[k] = far = max(distance[k], 0.0) if abs(distance[k]) < FARTHEST else FARTHEST
        if tails < math.inf:
            far = (tails + present) * math.log1p(far / tails)
        scores[k] = evidence[k] - 0.5 * (scores[k] + far)
    member.counted = present


@kernel
def _subtract(values: Floats, centre: Floats, width: int, out: Floats) -> None:
    for j in range(width):
        delta = values[j] - centre[j]
        out[j] = delta if delta == delta else 0.0


@summing
def _measure_diagonal(member: Gaussian, missing: int) -> None:
    memory, values, width = member.memory, member.memory.sample.values, member.memory.sample.width
    for k in range(memory.classes):
        mean, inverse, squares = memory.recent.mean[k], member.inverse_variance[k], 0.0
        for j in range(width):
            delta = values[j] - mean[j]
            delta = delta if delta == delta else 0.0
            squares += delta * inverse[j] * delta
        member.distance[k], member.score[k] = squares, member.log_det[k]
    if missing:
        for k in range(memory.classes):
            log, product, inverse = member.score[k], 1.0, member.inverse_variance[k]
            for a in range(missing):
                j = member.missing[a]
                log -= memory.floor[j] * inverse[j] if member.regularization else 0.0
                log, product = multiply_in_logs(log, product, inverse[j])
            member.score[k], memory.likelihood[k] = log, product
        add_logs(member.score, memory.likelihood, memory.classes)


@kernel
def _measure_each(member: Gaussian, missing: int, present: int) -> None:
    memory, sample, delta, log_det = member.memory, member.memory.sample, member.delta, 0.0
    for k in range(memory.classes):
        g = 0 if member.shape == POOLED else k
        _subtract(sample.values, memory.recent.mean[k], sample.width, delta)
        if missing:
            log_det = factorise_smaller_block(member, g, missing, present) if g == k else log_det
            squares = marginal_distance(member, g, delta, missing, present)
        else:
            log_det = member.log_det[g]
            squares = quadratic_form(member.precision[g], delta, sample.features)
        member.distance[k] = member.divisor[g] * squares
        member.score[k] = 0.0
        if member.shape != POOLED:
            member.score[k] = log_det - present * member.log_divisor[k] + member.rounding[k]
            if member.rounding[k]:
                for a in range(missing):
                    member.score[k] -= rounding(member, k, member.missing[a])


@kernel
def _measure_pooled(member: Gaussian, missing: int, present: int, absolute: bool) -> None:
    """Distances relative to one class are linear in the sample: no pass over the matrix."""
    memory, sample, distance = member.memory, member.memory.sample, member.distance
    if missing:
        factorise_smaller_block(member, 0, missing, present)
    nearest = 0
    for _ in range(3):
        nearest = _compare_with(member, nearest, missing)
        if not distance[nearest] < -LARGEST_LEAD:
            break
    least = distance[nearest]
    if absolute:
        _subtract(sample.values, memory.recent.mean[nearest], sample.width, member.delta)
        multiply_precision(member, 0, member.delta, member.product)
        squares = dot(member.delta, member.product, sample.width)
        squares -= solve_block(member, member.product, member.missing, missing)
        least -= member.divisor[0] * squares
    for k in range(memory.classes):
        distance[k] -= least
        member.score[k] = 0.0


@kernel
def _compare_with(member: Gaussian, base: int, missing: int) -> int:
    """Set each class's distance less that of class `base`, and return the nearest class."""
    memory, delta, width = member.memory, member.delta, member.memory.sample.width
    mean, projected, nearest = memory.recent.mean, member.projected, base
    _subtract(memory.sample.values, mean[base], width, delta)
    origin, own = mean[base], projected[base]
    if missing:
        _expect_gaps(member, missing)
    for k in range(memory.classes):
        sums, centre, theirs = spread(0.0), mean[k], projected[k]
        for j in range(0, width, LANES):
            apart = load(centre, j) - load(origin, j)
            sums += (load(theirs, j) - load(own, j)) * (apart - 2.0 * load(delta, j))
        member.distance[k] = member.divisor[0] * total(sums)
    if missing:
        for start in range(0, memory.classes, LANES):
            _leave_out_gaps(member, own, missing, start)
    least = 0.0  # the base's own
    for k in range(memory.classes):
        if member.distance[k] < least:
            nearest, least = k, member.distance[k]
    return nearest


@kernel
def _leave_out_gaps(member: Gaussian, own: Floats, missing: int, start: int) -> None:
    """Take from a lane of classes the part of their distance that the gaps explain."""
    block, solved, squares = member.block, member.by_class, spread(0.0)
    count = min(member.memory.classes - start, LANES)
    for a in range(missing):
        j = member.missing[a]
        store(solved[a], 0, spread(own[j]))
        for k in range(count):
            solved[a, k] = member.projected[start + k, j]
    for a in range(missing):
        rest = load(solved[a], 0) - own[member.missing[a]]
        for b in range(a):
            rest -= block[a, b] * load(solved[b], 0)
        rest *= block[a, a]
        store(solved[a], 0, rest)
        squares += rest * rest
    store(solved[0], 0, squares)
    for k in range(count):
        member.distance[start + k] -= member.divisor[0] * solved[0, k]


@kernel
def _expect_gaps(member: Gaussian, missing: int) -> None:
    """Fill the gaps of `delta` with their regression on the rest."""
    for a in range(missing):
        read_row(member, 0, member.missing[a], member.product)
        member.solved[a] = dot(member.product, member.delta, member.memory.sample.width)
    solve_lower(member.block, missing, member.solved)
    solve_upper(member.block, missing, member.solved)
    for a in range(missing):
        member.delta[member.missing[a]] = -member.solved[a]
