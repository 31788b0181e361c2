"""What a member's regularised covariance is, in terms of the statistics."""

from __future__ import annotations

from streamgda.kernels.compile import kernel
from streamgda.kernels.moments import freedom
from streamgda.kernels.state import POOLED, Floats, Integers, Member

# The pseudo-samples that a singular covariance gets when the user asked for fewer.
LEAST_STRENGTH = 2.0**-20
# Relative to the scale, a sum of squares below this is no spread at all.
NO_SPREAD = 1e-30


@kernel
def groups(member: Member) -> int:
    classes: int = member.memory.status[0].classes
    return min(classes, 1) if member.shape == POOLED else classes


@kernel
def strength(member: Member, g: int) -> float:
    return max(member.regularization, LEAST_STRENGTH if member.singular[g] else 0.0)


@kernel
def blend(member: Member, own: float, pooled: float) -> float:
    """Friedman's (1989) mix of a class's own statistic with the sum over all classes."""
    return (1 - member.shrinkage) * own + member.shrinkage * pooled


@kernel
def group_freedom(member: Member, g: int) -> float:
    memory, pooled = member.memory, 0.0
    weight = memory.recent.weight
    if member.shrinkage > 0:
        for k in range(memory.status[0].classes):
            pooled += freedom(memory, k, weight[k])
    return blend(member, freedom(memory, g, weight[g]), pooled)


@kernel
def scatter(member: Member, g: int, i: int, j: int) -> float:
    own = member.own[g, i, j] if member.shrinkage < 1 else 0.0
    return blend(member, own, member.pooled[0, i, j]) if member.shrinkage > 0 else own


@kernel
def gather(member: Member, g: int, chosen: Integers, size: int, block: Floats) -> None:
    """Copy the chosen rows and columns of group g's scatter plus ridge into a block."""
    for a in range(size):
        for b in range(size):
            block[0, a, b] = scatter(member, g, chosen[a], chosen[b])
        block[0, a, a] += member.ridge[g, chosen[a]]


@kernel
def smoothed(squares: float, degrees: float, scale: float, regularization: float) -> float:
    """A variance with `regularization` pseudo-samples at the feature's scale."""
    singular = (squares < NO_SPREAD * scale) | (degrees == 0)
    pseudo = max(regularization, LEAST_STRENGTH if singular else 0.0)
    return (squares + pseudo * scale) / (degrees + pseudo)


@kernel
def refill(member: Member, g: int, exact: bool) -> bool:
    """Top up the diagonal to each feature's variance over the samples that had it.

    A gap adds too little to the scatter, and a feature that came late has added nothing for the
    samples before it. Unless `exact`, a fill moves only when it is off by more than half the
    sampling error, since each move costs an update of the inverse. Returns whether any moved.
    """
    memory, fill, regularization = member.memory, member.fill, member.regularization
    count, squares, scale = memory.recent.count, memory.recent.squares, memory.scale
    pooled_squares, pooled_freedom = memory.pooled_squares, memory.pooled_freedom
    divisor = group_freedom(member, g) + max(regularization, LEAST_STRENGTH)
    unit, moved = memory.status[0].unit, False
    for j in range(memory.sample.features):
        if scale[j] == 0:
            continue
        if count[g, j] == 0 and member.shrinkage == 0:
            spread, degrees = pooled_squares[j], pooled_freedom[j]
            samples = max(degrees / unit, 1024.0)  # the class must not be fined for a lag
        else:
            spread = blend(member, squares[g, j], pooled_squares[j])
            degrees = blend(member, freedom(memory, g, count[g, j]), pooled_freedom[j])
            samples = degrees / unit + 1
        prior = max(regularization, LEAST_STRENGTH) * scale[j]
        target = (spread + prior) / (degrees + max(regularization, LEAST_STRENGTH)) * divisor
        wanted = target - prior - scatter(member, g, j, j)
        wanted = wanted if wanted > 1e-9 * target else 0.0
        error = (wanted - fill[g, j]) / target
        if error * error * samples > (0.0 if exact else 0.25):
            fill[g, j], moved = wanted, True
    return moved
