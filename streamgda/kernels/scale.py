"""The regulariser's scale for each feature: a power of two near its variance within a class.

It is a function of the statistics alone, so order, batching and merging cannot change it, and it
changes rarely, so the inverse covariances can be updated rather than rebuilt.
"""

from __future__ import annotations

import math

from streamgda.kernels.elementary import multiply_in_logs, nearest_power_of_two
from streamgda.kernels.runtime.language import kernel
from streamgda.kernels.state import Memory, Moments

# Small integers have variances that lie exactly on a boundary at 0 or at 0.5.
ROUNDING_OFFSET = 0.47
# A feature that spans more deviations than this is nearly constant, or has long tails.
SPIKY = 12.0
VERY_SPIKY = 24.0  # its variances rest on a handful of values, and differ by chance
UNSEEN = -1.0  # the variance of a feature in a class that has never had it


@kernel
def variance(count: float, mean: float, squares: float) -> float:
    """The plain variance, or zero where it is no more than the rounding error of the mean."""
    noise = mean * 2.0**-48
    return squares / count if squares > count * (noise * noise + 1e-280) else 0.0


@kernel
def _class_variance(moments: Moments, k: int, j: int) -> float:
    count = moments.count[k, j]
    within = variance(count, moments.mean[k, j], moments.squares[k, j])
    return within if count > 0 else UNSEEN


@kernel
def note_variances(memory: Memory, k: int) -> None:
    """Keep class k's variances in `memory.scratch`, before a sample changes them."""
    for j in range(memory.sample.width):
        memory.scratch[j] = _class_variance(memory.lasting, k, j)


@kernel
def follow_variances(memory: Memory, k: int) -> None:
    """Multiply `drift` by the change in class k's variances, without a look at other classes."""
    before, drift, firsts = memory.scratch, memory.drift, 0
    for j in range(memory.sample.width):
        now = _class_variance(memory.lasting, k, j)
        drift[j] *= now / before[j] if before[j] > 0 else 1.0
        firsts += (before[j] <= 0) & (now != before[j])
    if not firsts:
        return
    for j in range(memory.sample.features):
        now = _class_variance(memory.lasting, k, j)
        if before[j] <= 0 and now != before[j]:
            if memory.scale[j] == 0:
                drift[j] = math.nan
            elif now > 0:  # one more factor, against the least and most that round to the scale
                drift[j] *= now / (memory.scale[j] * 2.0**-ROUNDING_OFFSET)
                memory.drift_high[j] *= 2


@kernel
def rescale(memory: Memory, j: int) -> None:
    """Set feature j's scale from the geometric mean of the classes' non-zero variances."""
    varying, log, product = 0, 0.0, 1.0
    if not memory.masked[j]:
        for k in range(memory.classes):
            within = _class_variance(memory.lasting, k, j)
            if within > 0:
                varying += 1
                log, product = multiply_in_logs(log, product, within)
    low, high, scale = 0.5, 2.0, 0.0
    if varying:
        position = (log + math.log(product)) / math.log(2.0) / varying + ROUNDING_OFFSET
        scale = 2.0 ** float(math.floor(position))
        # How far the product of the variances can move before the rounding falls another way.
        slack = position - math.floor(position)
        low = 2.0 ** -min(varying * (slack - 1e-9), 500.0)
        high = 2.0 ** min(varying * (1 - slack - 1e-9), 500.0)
    elif memory.masked[j]:
        low, high = 0.0, math.inf
    else:
        between = _variance_between_classes(memory, j)
        if between > 0:
            scale = 2.0 ** float(math.floor(math.log(between) / math.log(2.0) + ROUNDING_OFFSET))
            low = math.inf  # every sample moves this variance
    memory.drift[j], memory.drift_low[j], memory.drift_high[j] = 1.0, low, high
    if scale != memory.scale[j]:
        memory.active += int(scale > 0) - int(memory.scale[j] > 0)
        memory.rescaled = True
        memory.scale[j] = scale
        set_floor(memory, j, memory.span[j], memory.grain[j], memory.floor[j])


@kernel
def set_floor(memory: Memory, j: int, span: float, grain: float, floor: float) -> None:
    """A long tail is spiky too, but values crowd at its near end, and so it lends little."""
    scale = memory.scale[j]
    # Rounded, since every class must follow a change.
    borrowed = nearest_power_of_two(min(16 * grain * grain, span * span / 12))
    if span * span <= SPIKY**2 * scale:
        borrowed = 0.0
    elif memory.stepped[j] or span * span <= VERY_SPIKY**2 * scale:
        borrowed = min(borrowed, 4 * scale)
    memory.rescaled |= floor != memory.floor[j] or borrowed != memory.borrowed[j]
    memory.lending += int(borrowed > 0) - int(memory.borrowed[j] > 0)
    memory.span[j], memory.grain[j] = span, grain
    memory.floor[j], memory.borrowed[j] = floor, borrowed


@kernel
def _variance_between_classes(memory: Memory, j: int) -> float:
    count, mean = memory.lasting.count, memory.lasting.mean
    total = centre = squares = 0.0
    for k in range(memory.classes):
        if count[k, j] > 0:
            delta, share = mean[k, j] - centre, count[k, j] / (total + count[k, j])
            squares += delta * delta * total * share
            centre = centre + share * delta if total else mean[k, j]
            total += count[k, j]
    return variance(total, centre, squares)


@kernel
def rescale_drifted(memory: Memory) -> None:
    drift, low, high = memory.drift, memory.drift_low, memory.drift_high
    width, steady = memory.sample.width, 0
    for j in range(width):
        steady += (low[j] <= drift[j]) & (drift[j] < high[j])
    if steady < width:
        for j in range(width):
            if not low[j] <= drift[j] < high[j]:
                rescale(memory, j)
