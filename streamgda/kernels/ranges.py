"""The range of each numeric feature: its extreme values, and how far past them is still plausible.

This is Dixon's (1950) test: a gap is measured against the range of the values on its near side.
"""

from __future__ import annotations

import math

from streamgda.kernels.factors import column
from streamgda.kernels.runtime.language import Floats, kernel
from streamgda.kernels.scale import set_floor
from streamgda.kernels.state import LEVELS, Ranges, Statistics

HALF = LEVELS // 2
# A value is wild this many ranges out, which for a long Gaussian stream is some 30 deviations.
REACH = 4.0
SKEWED_REACH = 16.0  # above a quantity that piles up near zero, such as an amount
FEW_VALUED_REACH = 100.0  # from codes such as 0, 1 and 10, whose spacing means nothing
# After n values a gap of r ranges has a chance of about r^-n, which must be below this.
CHANCE = 1e-7
MATURE = 16  # changes, after which chance no longer sets the reach
LEAST_CODE = 999.0
CLAMP = 2.0  # ranges, past which a feature with few values gives no further evidence
SAME = 2.0**-40  # values that are relatively this close differ by rounding only


Range = tuple[float, float, float, float]  # the low, the high, the distinct values and the changes


@kernel
def range_of(ranges: Ranges, j: int) -> Range:
    distinct = ranges.distinct[j]
    changes = float(MATURE) if distinct == 1 and ranges.settled else ranges.changes[j]
    return ranges.levels[0, j], ranges.levels[LEVELS - 1, j], distinct, changes


@kernel
def fences(known: Range) -> tuple[float, float]:
    """The least and most that is plausible."""
    low, high, distinct, changes = known
    if distinct < 2 or changes < 1:
        return -math.inf, math.inf
    span, reach = high - low, REACH if distinct > HALF + 1 else FEW_VALUED_REACH
    if changes < MATURE:
        reach = max(reach, math.pow(CHANCE, -1 / changes))
    above = max(reach, SKEWED_REACH) if 0 <= low < span / 8 else reach
    return low - reach * span, high + above * span


@kernel
def code_fences(known: Range) -> tuple[float, float]:
    """Past these, a row of nines is a code: one range out, or below a feature with no negatives."""
    low, high, distinct, changes = known
    reach = high - low if changes >= MATURE else math.inf
    return 0.0 if low >= 0 and distinct > 0 else low - reach, high + reach


@kernel
def is_nines(value: float) -> bool:
    """Such as -999 and 9999.9, which stand for a gap in many a system."""
    size, power = abs(value), LEAST_CODE + 1
    while power < min(size, 1e15):
        power *= 10
    return size == power - 1 or size == (10 * power - 1) / 10


@kernel
def is_wild(known: Range, value: float) -> bool:
    least, most = code_fences(known)
    if (value < least or value > most) and is_nines(value):
        return True
    least, most = fences(known)
    return value < least or value > most


@kernel
def is_news(ranges: Ranges, j: int, value: float) -> bool:
    """Whether learning this value could change the feature's range."""
    at = ranges.levels  # written out, so that a loop over the features vectorises
    known = (value == at[0, j]) | (value == at[1, j]) | (value == at[2, j]) | (value == at[3, j])
    known |= (value == at[4, j]) | (value == at[5, j]) | (value == at[6, j]) | (value == at[7, j])
    known &= (ranges.changes[j] >= MATURE) | (value == ranges.last[j])
    known &= (ranges.alert[j] == 0) & (ranges.distinct[j] > 0)
    known |= (ranges.quiet_low[j] <= value) & (value <= ranges.quiet_high[j])
    return (value == value) & (not known)


@kernel
def count_outside(values: Floats, low: Floats, high: Floats, size: int) -> int:
    outside = 0
    for j in range(size):
        outside += (values[j] < low[j]) | (values[j] > high[j])
    return outside


@kernel
def has_news(ranges: Ranges, values: Floats, size: int) -> bool:
    if not count_outside(values, ranges.quiet_low, ranges.quiet_high, size):
        return False
    news = 0
    for j in range(size):
        news += is_news(ranges, j, values[j])
    return news > 0


@kernel
def add_level(ranges: Ranges, j: int, value: float) -> None:
    levels, count, below = ranges.levels, int(ranges.distinct[j]), 0
    for level in range(count):
        if abs(levels[level, j] - value) <= SAME * abs(value):
            return
        below += levels[level, j] < value
    if count < LEVELS or below < HALF:  # those above move up, as far as there is room
        top = count if count < LEVELS else HALF - 1
        for level in range(top, below, -1):
            levels[level, j] = levels[level - 1, j]
        levels[below, j] = value
    elif below > HALF:
        for level in range(HALF, below - 1):
            levels[level, j] = levels[level + 1, j]
        levels[below - 1, j] = value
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
        ranges.changes[j] += 1
    ranges.last[j], few = value, ranges.distinct[j] < LEVELS
    add_level(ranges, j, value)
    return bool(young or few)


@kernel
def isolated(ranges: Ranges, j: int) -> tuple[int, int]:
    """The first level and the one after the last that are not wild, seen from the others."""
    levels, count = ranges.levels, int(ranges.distinct[j])
    span = levels[LEVELS - 1, j] - levels[0, j]
    changes, coded = ranges.changes[j], is_nines(levels[0, j]) or is_nines(levels[LEVELS - 1, j])
    for start in range(min(HALF, count)):
        for stop in range(count, max(count - HALF, start), -1):
            low, high, cut = levels[start, j], levels[stop - 1, j], count - (stop - start)
            if cut and (coded or span > REACH * (high - low)):
                distinct = count if count < LEVELS else max(changes + 1, float(count))
                rest = low, high, float(distinct - cut), changes - cut
                below = start == 0 or is_wild(rest, levels[start - 1, j])
                if below and (stop == count or is_wild(rest, levels[stop, j])):
                    return start, stop
    return 0, count


@kernel
def clamp_bounds(known: Range) -> tuple[float, float]:
    low, high, distinct, _ = known
    reach = CLAMP * (high - low) if 1 < distinct < LEVELS else math.inf
    return low - reach, high + reach


@kernel
def follow_range(statistics: Statistics, j: int) -> None:
    """Derive all that depends on feature j's levels."""
    ranges, levels = statistics.ranges, statistics.ranges.levels
    low, high, count = levels[0, j], levels[LEVELS - 1, j], int(ranges.distinct[j])
    quiet = count == LEVELS and ranges.changes[j] >= MATURE and not ranges.alert[j]
    ranges.quiet_low[j] = levels[HALF - 1, j] if quiet else math.inf
    ranges.quiet_high[j] = levels[HALF, j]
    if ranges.guarding:
        known = range_of(ranges, j)
        (least, most), (lowest, highest) = fences(known), clamp_bounds(known)
        below, above = code_fences(known)
        ranges.safe_low[j] = max(max(least, lowest), min(below, 1 - LEAST_CODE))
        ranges.safe_high[j] = min(min(most, highest), max(above, LEAST_CODE - 1))
    step = math.inf if 1 < count < LEVELS else 0.0
    for level in range(1, count):
        step = min(step, levels[level, j] - levels[level - 1, j])
    grain = (
        min(levels[HALF - 1, j] - low, high - levels[HALF, j]) if count == LEVELS else high - low
    )
    span = 0.0 if ranges.estimated else high - low
    for index in range(len(statistics.memories)):
        memory = statistics.memories[index]
        # Sheppard's variance of a value that was rounded to this step.
        set_floor(memory, column(statistics, memory, j), span, grain, step * step / 12)
