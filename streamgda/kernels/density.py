"""Each class's log posterior for the sample, up to a constant that all classes share."""

from __future__ import annotations

import math

from streamgda.kernels.compile import inlined, kernel, summing
from streamgda.kernels.covariance import groups
from streamgda.kernels.gaps import invert_smaller_block, quadratic, split_features
from streamgda.kernels.linalg import dot, multiply, multiply_in_logs, new_block, quadratic_form
from streamgda.kernels.precision import rebuild
from streamgda.kernels.state import DIAGONAL, POOLED, Floats, Member

FARTHEST = 1e300  # a squared distance that overflowed


@inlined
def score(member: Member) -> None:
    """Set `member.score` and `member.distance`."""
    memory, budget = member.memory, member.budget
    for g in range(groups(member)):
        if budget[g] == 0:
            rebuild(member, g)
    # Each of these leaves the log determinant in `member.score`.
    if member.shape == DIAGONAL:
        counted = _measure_diagonal(member)
    elif memory.sample.gaps[0]:
        counted = _measure_with_gaps(member)
    else:
        counted = _measure_complete(member)
    distance, scores, evidence, tails = member.distance, member.score, memory.evidence, member.tails
    for k in range(memory.status[0].classes):
        distance[k] = far = max(distance[k], 0.0) if abs(distance[k]) < FARTHEST else FARTHEST
        if tails < math.inf:
            far = (tails + counted) * math.log1p(far / tails)
        scores[k] = evidence[k] - 0.5 * (scores[k] + far)
    member.counted[0] = counted


@summing
def _measure_diagonal(member: Member) -> int:
    memory, sample = member.memory, member.memory.sample
    values, mean, inverse = sample.values, memory.recent.mean, member.inverse_variance
    distance, log_det, scores = member.distance, member.log_det, member.score
    classes, width = memory.status[0].classes, sample.width
    for k in range(classes):
        total = 0.0
        for j in range(width):
            delta = values[j] - mean[k, j] if values[j] == values[j] else 0.0
            total += delta * inverse[k, j] * delta
        distance[k], scores[k] = total, log_det[k]
    if not sample.gaps[0]:
        return int(memory.status[0].active)
    missing, present = split_features(member)
    for k in range(classes):
        log, product = 0.0, 1.0
        for j in missing:
            log, product = multiply_in_logs(log, product, inverse[k, j])
        scores[k] += log + math.log(product)
    return len(present)


@kernel
def _subtract(values: Floats, centres: Floats, k: int, width: int, out: Floats) -> None:
    for j in range(width):
        out[j] = values[j] - centres[k, j] if values[j] == values[j] else 0.0


@kernel
def _multiply_about_centre(member: Member) -> None:
    """scratch = precision @ (sample - centre), which serves every class of a pooled member."""
    sample, centre, delta = member.memory.sample, member.centre, member.delta
    values = sample.values
    for j in range(sample.width):
        delta[j] = values[j] - centre[j] if values[j] == values[j] else 0.0
    multiply(member.precision, 0, delta, sample.width, member.scratch)


@summing
def _measure_complete(member: Member) -> int:
    memory, sample, status = member.memory, member.memory.sample, member.memory.status[0]
    values, mean, width = sample.values, memory.recent.mean, sample.width
    distance, scores, divisor = member.distance, member.score, member.divisor
    if member.shape == POOLED:
        _multiply_about_centre(member)
        shared, projected = member.scratch, member.projected
        for k in range(status.classes):
            # Subtracting before multiplying keeps near classes apart when another lies far away.
            total = 0.0
            for j in range(width):
                total += (values[j] - mean[k, j]) * (shared[j] - projected[k, j])
            distance[k], scores[k] = divisor[0] * total, 0.0
    else:
        delta, precision = member.delta, member.precision
        log_det, log_divisor = member.log_det, member.log_divisor
        for k in range(status.classes):
            _subtract(values, mean, k, width, delta)
            distance[k] = divisor[k] * quadratic_form(precision, k, delta, width)
            scores[k] = log_det[k] - status.active * log_divisor[k]
    return int(status.active)


@kernel
def _measure_with_gaps(member: Member) -> int:
    memory, sample, pooled = member.memory, member.memory.sample, member.shape == POOLED
    mean, width, precision = memory.recent.mean, sample.width, member.precision
    delta, product, shared, projected = (
        member.delta,
        member.product,
        member.scratch,
        member.projected,
    )
    missing, present = split_features(member)
    block = new_block(min(len(missing), len(present)))
    if pooled:
        _multiply_about_centre(member)
    log_det = 0.0
    for k in range(memory.status[0].classes):
        g = 0 if pooled else k
        if g == k:
            log_det = invert_smaller_block(member, g, missing, present, block)
        _subtract(sample.values, mean, k, width, delta)
        if len(missing) > len(present):
            total = quadratic(block, delta, present)
        else:
            if pooled:
                for i in range(width):
                    product[i] = shared[i] - projected[k, i]
                for j in missing:
                    offset = mean[k, j] - member.centre[j]
                    for i in range(width):
                        product[i] += offset * precision[0, j, i]
            else:
                multiply(precision, g, delta, width, product)
            total = dot(delta, product, width) - quadratic(block, product, missing)
        member.distance[k] = member.divisor[g] * total
        member.score[k] = 0.0 if pooled else log_det - len(present) * member.log_divisor[g]
    return len(present)
