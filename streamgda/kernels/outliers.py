"""Wild values, such as a sensor's -999: learnt and predicted as gaps that are counted."""

from __future__ import annotations

import math

from streamgda.kernels.factors import column
from streamgda.kernels.gaussian.covariance import complete_scatter
from streamgda.kernels.gaussian.learning import invalidate
from streamgda.kernels.mixture.learning import forget_feature
from streamgda.kernels.moments import pool
from streamgda.kernels.ranges import (
    RIPE,
    add_value,
    clamp_bounds,
    follow_range,
    is_code,
    is_wild,
    isolated,
    keep_levels,
    news_among,
    outside,
    range_of,
)
from streamgda.kernels.runtime.language import LANES, below, kernel, load, lowest_bit
from streamgda.kernels.scale import rescale, variance
from streamgda.kernels.state import DIAGONAL, LEVELS, Memory, Moments, Statistics

LASTING = 100  # differing wild values in a row, which make a new level
# Imagined wild values for each class, spread evenly, so that a few real ones prove nothing.
DOUBT = 2.0
ABSURD = 1000.0  # ranges


@kernel
def screen_query(statistics: Statistics) -> None:
    """Hide the sample's wild values until `restore_query`, and weigh which classes have them."""
    ranges, sample, memory = statistics.ranges, statistics.sample, statistics.memories[0]
    values, weights, whole, unsafe = sample.values, memory.recent.weight, 0.0, 0
    for start in range(0, sample.width, LANES):
        unsafe |= outside(load(values, start), ranges.safe_low, ranges.safe_high, start)
    if not unsafe:
        return
    ranges.screened = 1 + sample.gaps
    for k in range(memory.classes):
        ranges.evidence[k] = 0.0
        whole += weights[k]
    for j in range(sample.features):
        ranges.given[j] = value = values[j]
        if not (value < ranges.safe_low[j] or value > ranges.safe_high[j]):
            continue
        if not is_wild(range_of(ranges, j), value):
            least, most = clamp_bounds(range_of(ranges, j))
            values[j] = min(max(value, least), most)
        else:
            values[j] = _weigh_wild(statistics, j, value, whole)
            sample.gaps += math.isnan(values[j])


@kernel
def _weigh_wild(statistics: Statistics, j: int, value: float, whole: float) -> float:
    """Add the evidence of having a wild value, and return what stands in for it."""
    ranges, memory, having = statistics.ranges, statistics.memories[0], 0
    low, high = ranges.levels[0, j], ranges.levels[LEVELS - 1, j]
    for k in range(memory.classes):
        having += ranges.wild[k, j] > 0
    if not having and ranges.alert[j] and _has_class_beyond(statistics, j, value - low):
        return value
    for k in range(memory.classes):
        share = ranges.wild[k, j] / memory.recent.weight[k]
        if ranges.alert[j] and _is_beyond(statistics, j, k, value - low):
            share = 1.0
        ranges.evidence[k] += math.log1p(share * whole / (DOUBT * memory.classes))
    # It may be real, such as the largest fraud yet, unless it looks like junk.
    end, repeats = min(max(value, low), high), ranges.wild_count[j] and value == ranges.last_wild[j]
    is_junk = having > 1 or repeats or is_code(value) or abs(value - end) > ABSURD * (high - low)
    return math.nan if is_junk else end


@kernel
def restore_query(statistics: Statistics) -> None:
    ranges, sample = statistics.ranges, statistics.sample
    if ranges.screened:
        for j in range(sample.features):
            sample.values[j] = ranges.given[j]
        sample.gaps, ranges.screened = ranges.screened - 1, 0


@kernel
def _is_beyond(statistics: Statistics, j: int, k: int, side: float) -> bool:
    """Whether class k's mean is wild: above for a positive `side`, below for a negative, or any."""
    memory, known = statistics.memories[0], range_of(statistics.ranges, j)
    c = column(statistics, memory, j)
    count, mean = memory.lasting.count[k, c], memory.lasting.mean[k, c]
    return bool(count > 0 and (mean - known[0]) * side >= 0 and is_wild(known, mean))


@kernel
def _has_class_beyond(statistics: Statistics, j: int, side: float) -> bool:
    found = False
    for k in range(statistics.memories[0].classes):
        found |= _is_beyond(statistics, j, k, side)
    return found


@kernel
def screen_sample(statistics: Statistics, k: int, weight: float) -> None:
    """Before the sample is learnt as class k: blank its wild values, and note the others."""
    ranges, sample = statistics.ranges, statistics.sample
    ranges.samples = statistics.samples
    if ranges.samples == RIPE and ranges.guarding:
        for j in range(sample.features):
            review(statistics, j)
            follow_range(statistics, j)
    for start in range(0, sample.width, LANES):
        _watch_for_return(statistics, start)
        news = news_among(ranges, load(sample.values, start), start)
        while news:
            j, news = start + lowest_bit(news), news & news - 1
            value = sample.values[j]
            if not ranges.guarding:
                add_value(ranges, j, value)
            elif not _admit_value(statistics, j, k, value, weight):
                sample.values[j] = math.nan
                sample.gaps += 1
                _count_wild(statistics, j, k, weight)
            follow_range(statistics, j)


@kernel
def _admit_value(statistics: Statistics, j: int, k: int, value: float, weight: float) -> bool:
    ranges, memory = statistics.ranges, statistics.memories[0]
    known, c = range_of(ranges, j), column(statistics, memory, j)
    drop_refuted(statistics, j, k, value)
    if not is_wild(known, value):
        ranges.streak[j] = 0
        if add_value(ranges, j, value):
            review(statistics, j)
        elif ranges.alert[j]:
            set_alert(statistics, j)
        return True
    count, mean = memory.lasting.count[k, c], memory.lasting.mean[k, c]
    differs = value != ranges.last_wild[j] and not is_code(value)
    ranges.last_wild[j], ranges.alert[j] = value, 1
    if count == 0 or value == mean:
        return True  # it moves only the mean of a new class, which is easily undone
    # A streak that other classes share is a new level, and no sign that this one is far or wide.
    alone = ranges.wild[k, j] > (ranges.streak[j] - 1.5) * weight
    if not (differs and alone and (is_wild(known, mean) or ranges.wild[k, j] > count)):
        ranges.streak[j] += differs
        if ranges.streak[j] < LASTING:
            return False
        low, high = known[0], known[1]
        _start_anew(statistics, j, low - (high - low), high + (high - low))
    ranges.streak[j] = 0
    add_value(ranges, j, value)
    return True


@kernel
def _watch_for_return(statistics: Statistics, start: int) -> None:
    """A burst of junk passes for a new level, in whose wide range the old one is not wild."""
    ranges = statistics.ranges
    if not below(0.0, load(ranges.shifts, start)):
        return
    for j in range(start, min(start + LANES, statistics.sample.features)):
        value = statistics.sample.values[j]
        if value != ranges.last[j] and not math.isnan(value):
            is_back = ranges.former_levels[0, j] < value < ranges.former_levels[1, j]
            ranges.returns[j] = ranges.returns[j] + 1 if is_back else 0.0
            if ranges.returns[j] >= LASTING:
                _start_anew(statistics, j, 0.0, 0.0)
                follow_range(statistics, j)


@kernel
def _start_anew(statistics: Statistics, j: int, former_low: float, former_high: float) -> None:
    ranges, classes = statistics.ranges, statistics.memories[0].classes
    _forget(statistics, j, 0, classes, 0.0)
    ranges.former_levels[0, j], ranges.former_levels[1, j] = former_low, former_high
    ranges.distinct[j] = ranges.changes[j] = ranges.streak[j] = ranges.returns[j] = 0
    ranges.shifts[j] += 1
    ranges.unreported = True
    for k in range(classes):
        ranges.wild[k, j] = 0.0


@kernel
def drop_refuted(statistics: Statistics, j: int, k: int, value: float) -> None:
    """A class that began with a wild value loses it, if this value shows that it was wild."""
    memory, known = statistics.memories[0], range_of(statistics.ranges, j)
    c = column(statistics, memory, j)
    count, mean = memory.lasting.count[k, c], memory.lasting.mean[k, c]
    if (
        _is_beyond(statistics, j, k, 0.0)
        and value != mean
        and (is_code(mean) or not is_wild(known, value))
    ):
        _forget(statistics, j, k, k + 1, 0.0)
        _count_wild(statistics, j, k, count)


@kernel
def fade_wild(statistics: Statistics) -> None:
    """In step with the counts that they are weighed against."""
    memory = statistics.memories[0]
    factor = memory.faded ** (memory.half_life / memory.lasting_half_life)
    for k in range(memory.classes):
        for j in range(statistics.sample.features):
            statistics.ranges.wild[k, j] *= factor


@kernel
def set_alert(statistics: Statistics, j: int) -> None:
    beyond = _has_class_beyond(statistics, j, 0.0)
    statistics.ranges.alert[j] = beyond or statistics.ranges.streak[j] > 0


@kernel
def _count_wild(statistics: Statistics, j: int, k: int, weight: float) -> None:
    ranges = statistics.ranges
    ranges.unreported |= ranges.wild_count[j] == 0
    ranges.wild[k, j] += weight
    ranges.wild_count[j] += 1


@kernel
def review(statistics: Statistics, j: int) -> None:
    """A wild value among a feature's first shows only later. Classes that took it start anew."""
    ranges, memory = statistics.ranges, statistics.memories[0]
    start, stop = isolated(ranges, j)
    if stop - start < ranges.distinct[j]:
        low = ranges.levels[start, j]
        high = ranges.levels[stop - 1, j]
        c = column(statistics, memory, j)
        # Within one deviation of a class's mean lies at least half of it, and within three a tenth.
        # Zeros are so often real that they must be the fewer.
        cuts_zero = 0 in (ranges.levels[0, j], ranges.levels[LEVELS - 1, j]) and low * high > 0
        deviations = 1.0 if cuts_zero else 3.0
        # A feature that was stuck at one value, and never went back to it, has come alive.
        stuck = stop - start + 1 == ranges.distinct[j] and ranges.changes[j] <= stop - start
        if not stuck:
            for k in range(memory.classes):
                mean, deviation = memory.recent.mean[k, c], _deviation(memory.recent, k, c)
                if deviation > 0 and max(low - mean, mean - high) > deviations * deviation:
                    return  # they are that class's usual values
        for k in range(memory.classes):
            if _deviation(memory.recent, k, c) > 0.51 * (high - low):
                _count_wild(statistics, j, k, 0.0)
        _forget(statistics, j, 0, memory.classes, 0.51 * (high - low))
        keep_levels(ranges, j, start, stop)
    set_alert(statistics, j)


@kernel
def _deviation(moments: Moments, k: int, c: int) -> float:
    return math.sqrt(variance(moments.count[k, c], moments.mean[k, c], moments.squares[k, c]))


@kernel
def _forget(statistics: Statistics, j: int, start: int, stop: int, deviation: float) -> None:
    """Make these classes lack feature j, if their deviation in it is at least this."""
    for index in range(len(statistics.memories)):
        memory = statistics.memories[index]
        c = column(statistics, memory, j)
        for k in range(start, min(stop, memory.classes)):
            if max(_deviation(memory.recent, k, c), _deviation(memory.lasting, k, c)) >= deviation:
                _forget_in_matrices(statistics, memory, index, k, c)
                for position in range(len(statistics.mixtures)):
                    forget_feature(statistics.mixtures[position], j, k, k + 1)
                for moments in (memory.recent, memory.lasting):
                    moments.count[k, c] = moments.squares[k, c] = 0.0
                    moments.mean[k, c] = statistics.ranges.last[j]
                memory.uneven = True
        if memory.uneven:
            pool(memory)
        rescale(memory, c)


@kernel
def _forget_in_matrices(statistics: Statistics, memory: Memory, index: int, k: int, c: int) -> None:
    for position in range(len(statistics.gaussians)):
        member = statistics.gaussians[position]
        if member.memory_index != index:
            continue
        invalidate(member)
        complete_scatter(member)
        if member.shape != DIAGONAL and memory.recent.squares[k, c] > 0:
            for matrices, g in ((member.own, k), (member.pooled, 0)):
                if len(matrices):
                    for i in range(memory.sample.width):
                        matrices[g, c, i] = matrices[g, i, c] = 0.0
