"""The range of each numeric feature: its extreme values, and how far past them is still plausible.

This is Dixon's (1950) test: a gap is measured against the range of the values on its near side.
"""

from __future__ import annotations

import math

from streamgda.kernels.factors import column
from streamgda.kernels.runtime.language import Floats, Lanes, below, equal, kernel, load
from streamgda.kernels.scale import set_floor
from streamgda.kernels.state import LEVELS, Ranges, Statistics

HALF = LEVELS // 2
# A value is wild this many ranges out, which for a long Gaussian stream is some 30 deviations.
REACH = 4.0
SKEWED_REACH = 16.0  # above a quantity that piles up near zero, such as an amount
FEW_VALUED_REACH = 100.0  # from codes such as 0, 1 and 10, whose spacing means nothing
# A short stream has not shown its tails yet, so at first both reaches are longer.
RIPE, EARLY_FACTOR = 256, 4.0
# After n values a gap of r ranges has a chance of about r^-n, which must be below this.
CHANCE = 1e-7
MATURE = 16  # changes, after which chance no longer sets the reach
RETURN = 1 / 16
LEAST_CODE = 999.0
CLAMP = 2.0  # ranges, past which a feature with few values gives no further evidence
SAME = 2.0**-40  # values that are relatively this close differ by rounding only


# The low, the high, the distinct values, the changes, and the samples of the whole stream.
Range = tuple[float, float, float, float, int]


@kernel
def range_of(ranges: Ranges, j: int) -> Range:
    distinct, samples = ranges.distinct[j], ranges.samples
    changes = float(MATURE) if distinct == 1 and samples >= MATURE else ranges.changes[j]
    return ranges.levels[0, j], ranges.levels[LEVELS - 1, j], distinct, changes, samples


@kernel
def fences(known: Range) -> tuple[float, float]:
    """The least and most that is plausible."""
    low, high, distinct, changes, samples = known
    if distinct < 2 or changes < 1:
        return -math.inf, math.inf
    factor = EARLY_FACTOR if samples < RIPE or changes < MATURE else 1.0
    span, reach = high - low, factor * REACH if distinct > HALF + 1 else FEW_VALUED_REACH
    if changes < MATURE:
        reach = max(reach, math.pow(CHANCE, -1 / changes))
    above = max(reach, factor * SKEWED_REACH) if 0 <= low < span / 8 else reach
    return low - reach * span, high + above * span


@kernel
def code_fences(known: Range) -> tuple[float, float]:
    """Past these, a usual code is wild: one range out, or below a feature with no negatives."""
    low, high, distinct, changes, _ = known
    reach = high - low if changes >= MATURE else math.inf
    return 0.0 if low >= 0 and distinct > 0 else low - reach, high + reach


@kernel
def is_code(value: float) -> bool:
    """A row of nines or the end of an integer type, which stand for a gap in many a system."""
    if value in (2.0**15 - 1, -(2.0**15), 2.0**16 - 1, 2.0**31 - 1, -(2.0**31), 2.0**32 - 1):
        return True
    size, power = abs(value), LEAST_CODE + 1
    while power < min(size, 1e15):
        power *= 10
    return size == power - 1 or size == (10 * power - 1) / 10


@kernel
def is_wild(known: Range, value: float) -> bool:
    if known[0] <= value <= known[1]:
        return False
    least, most = code_fences(known)
    if (value < least or value > most) and is_code(value):
        return True
    least, most = fences(known)
    return value < least or value > most


@kernel
def outside(values: Lanes, low: Floats, high: Floats, start: int) -> int:
    return below(values, load(low, start)) | below(load(high, start), values)


@kernel
def news_among(ranges: Ranges, values: Lanes, start: int) -> int:
    """A bit for each value, of the features from `start` on, that could change its range."""
    news = outside(values, ranges.quiet_low, ranges.quiet_high, start)
    if not news:
        return 0
    known, young = 0, below(load(ranges.changes, start), MATURE)
    for level in range(LEVELS):
        known |= equal(values, load(ranges.levels[level], start))
    known &= ~young | equal(values, load(ranges.last, start))
    known &= equal(load(ranges.alert, start), 0) & below(0, load(ranges.distinct, start))
    return news & ~known


@kernel
def add_level(ranges: Ranges, j: int, value: float) -> None:
    levels, count, lower = ranges.levels, int(ranges.distinct[j]), 0
    for level in range(count):
        if abs(levels[level, j] - value) <= SAME * abs(value):
            return
        lower += levels[level, j] < value
    if count < LEVELS or lower < HALF:  # those above move up, as far as there is room
        top = count if count < LEVELS else HALF - 1
        for level in range(top, lower, -1):
            levels[level, j] = levels[level - 1, j]
        levels[lower, j] = value
    elif lower > HALF:
        for level in range(HALF, lower - 1):
            levels[level, j] = levels[level + 1, j]
        levels[lower - 1, j] = value
    keep_levels(ranges, j, 0, min(count + 1, LEVELS))


@kernel
def keep_levels(ranges: Ranges, j: int, start: int, stop: int) -> None:
    for level in range(LEVELS):
        ranges.levels[level, j] = ranges.levels[min(start + level, stop - 1), j]
    ranges.distinct[j] = stop - start


@kernel
def add_value(ranges: Ranges, j: int, value: float) -> bool:
    """Returns whether the values so far should be looked at again, in the light of this one."""
    young = ranges.changes[j] < MATURE
    if young and ranges.distinct[j] and abs(value - ranges.last[j]) > SAME * abs(value):
        # A rare measurement's return to rest says next to nothing of how far it may go.
        rests = value == 0 or value == ranges.levels[0, j]
        ranges.changes[j] += RETURN if rests and ranges.last[j] % 1 else 1.0
    ranges.last[j], few = value, ranges.distinct[j] < LEVELS
    add_level(ranges, j, value)
    return bool(young or few)


@kernel
def isolated(ranges: Ranges, j: int) -> tuple[int, int]:
    """The first level and the one after the last that are not wild, seen from the others."""
    levels, count = ranges.levels, int(ranges.distinct[j])
    span = levels[LEVELS - 1, j] - levels[0, j]
    changes, coded = ranges.changes[j], is_code(levels[0, j]) or is_code(levels[LEVELS - 1, j])
    for start in range(min(HALF, count)):
        for stop in range(count, max(count - HALF, start), -1):
            low, high, cut = levels[start, j], levels[stop - 1, j], count - (stop - start)
            if cut and (coded or span > REACH * (high - low)):
                distinct = float(count) if count < LEVELS else max(changes + 1, float(count))
                kept = changes - cut if changes < MATURE else changes  # they are counted no further
                rest = low, high, distinct - cut, kept, ranges.samples
                wild = 0
                for level in range(count):
                    wild += is_wild(rest, levels[level, j])
                if wild == cut:
                    return start, stop
    return 0, count


@kernel
def clamp_bounds(known: Range) -> tuple[float, float]:
    low, high, distinct, _, _ = known
    reach = CLAMP * (high - low) if 1 < distinct < LEVELS else math.inf
    return low - reach, high + reach


@kernel
def set_quiet_bounds(ranges: Ranges, j: int) -> None:
    quiet = ranges.distinct[j] == LEVELS and ranges.changes[j] >= MATURE and not ranges.alert[j]
    ranges.quiet_low[j] = ranges.levels[HALF - 1, j] if quiet else math.inf
    ranges.quiet_high[j] = ranges.levels[HALF, j]


@kernel
def follow_range(statistics: Statistics, j: int) -> None:
    """Derive all that depends on feature j's levels."""
    ranges, levels = statistics.ranges, statistics.ranges.levels
    low, high, count = levels[0, j], levels[LEVELS - 1, j], int(ranges.distinct[j])
    set_quiet_bounds(ranges, j)
    if ranges.guarding:
        known = range_of(ranges, j)
        (least, most), (lowest, highest) = fences(known), clamp_bounds(known)
        floor, ceiling = code_fences(known)
        ranges.safe_low[j] = max(max(least, lowest), min(floor, 1 - LEAST_CODE))
        ranges.safe_high[j] = min(min(most, highest), max(ceiling, LEAST_CODE - 1))
    step, gap, stepped, has_zero = math.inf if 1 < count < LEVELS else 0.0, 0.0, count < 3, False
    for level in range(1, count):
        before, gap = gap, levels[level, j] - levels[level - 1, j]
        step = min(step, gap)
        stepped |= abs(gap - before) < 1e-6 * gap
        has_zero |= levels[level, j] == 0
    grain = (
        min(levels[HALF - 1, j] - low, high - levels[HALF, j]) if count == LEVELS else high - low
    )
    span = 0.0 if ranges.estimated else high - low
    for index in range(len(statistics.memories)):
        memory = statistics.memories[index]
        # Sheppard's variance of a value that was rounded to this step.
        c = column(statistics, memory, j)
        for place, rest in enumerate((low, high, 0.0 if has_zero and not stepped else low)):
            memory.rescaled |= memory.borrowed[c] > 0 and memory.rests[place, c] != rest
            memory.rests[place, c] = rest
        memory.stepped[c] = stepped
        set_floor(memory, c, span, grain, step * step / 12)
