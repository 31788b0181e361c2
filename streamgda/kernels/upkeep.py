"""Taking on new classes and features, and deriving the caches after Python changed a model."""

from __future__ import annotations

import math

from streamgda.kernels.factors import index_column, mask_columns
from streamgda.kernels.gaussian.covariance import complete_scatter, groups, refill
from streamgda.kernels.gaussian.learning import invalidate
from streamgda.kernels.gaussian.precision import apply_queue, rebuild
from streamgda.kernels.linalg import padded
from streamgda.kernels.mixing import age_mix, solve
from streamgda.kernels.mixture.learning import (
    adapt_metric,
    derive,
    rescale_mixture,
    take_in,
)
from streamgda.kernels.mixture.search import search
from streamgda.kernels.mixture.state import Components
from streamgda.kernels.moments import join, pool
from streamgda.kernels.outliers import drop_refuted, review, set_alert
from streamgda.kernels.ranges import add_level, add_value, follow_range
from streamgda.kernels.runtime.language import Floats, Integers, kernel
from streamgda.kernels.runtime.library import Entry
from streamgda.kernels.runtime.structs import Struct, array
from streamgda.kernels.sample import age, see_value
from streamgda.kernels.scale import rescale
from streamgda.kernels.state import DIAGONAL, LEVELS, Memory, Moments, Statistics


@kernel
def grow(statistics: Statistics) -> None:
    """Take on the wanted sizes. This is the moment at which Python's new names begin to count."""
    wanted, sample, factors = statistics.wanted, statistics.sample, statistics.factors
    features, columns = sample.features, factors.sample.features
    statistics.classes, statistics.vector_width = wanted[0], wanted[5]
    statistics.categories.features, statistics.categories.values = wanted[2], wanted[3]
    if features == wanted[1] and columns == wanted[4]:
        return
    for index in range(len(statistics.gaussians)):
        apply_queue(statistics.gaussians[index], 0)
    sample.features, sample.width = wanted[1], padded(wanted[1])
    factors.sample.features, factors.sample.width = wanted[4], padded(wanted[4])
    factors.levels = max(wanted[4] - wanted[1], 0)
    for c in range(columns, wanted[4]):
        index_column(statistics, c)
    for index in range(len(statistics.memories)):
        memory = statistics.memories[index]
        _add_columns(statistics, memory, columns if memory.has_factors else features)
    for j in range(features, sample.features):
        if statistics.sparse and statistics.samples:
            add_value(statistics.ranges, j, 0.0)
        follow_range(statistics, j)


@kernel
def _add_columns(statistics: Statistics, memory: Memory, start: int) -> None:
    """Earlier samples lacked a new feature, unless it is sparse or a known factor's new level."""
    factors = statistics.factors
    for c in range(start, memory.sample.features):
        is_level = memory.has_factors and factors.source[c] < 0
        sibling = factors.previous_column[c] if is_level else -1
        zeros = statistics.sparse != 0 and not is_level
        for moments in (memory.recent, memory.lasting):
            for k in range(memory.classes):
                had = moments.count[k, sibling] if sibling >= 0 else 0.0
                moments.count[k, c] = moments.weight[k] if zeros else had
        memory.uneven |= memory.classes > 0 and sibling < 0 and not zeros
    if memory.uneven:
        pool(memory)
    mask_columns(statistics, memory)


@Entry
def resize(statistics: Statistics) -> None:
    grow(statistics)


@Entry
def refresh(statistics: Statistics, restored: int) -> None:
    """Derive the caches again. Statistics that were only `restored` stay as they are."""
    categories, tally = statistics.categories, statistics.memories[0].tally
    for code in range(categories.values):
        for k in range(statistics.classes):
            if tally[code, k] > 0 and not categories.seen[code]:
                see_value(statistics, code)
    for index in range(len(statistics.memories)):
        memory = statistics.memories[index]
        memory.classes, memory.unit = statistics.classes, 2.0 ** (memory.elapsed / memory.half_life)
        mask_columns(statistics, memory)
    statistics.ranges.samples = statistics.samples - 1
    for j in range(statistics.sample.features):
        set_alert(statistics, j)
    derive_caches(statistics, restored != 0)
    for index in range(len(statistics.mixtures)):
        mixture = statistics.mixtures[index]
        mixture.numbers.features = statistics.sample.features
        mixture.categories.features = categories.features
        derive(mixture)
    for blend in (statistics.mix.recent, statistics.mix.lasting):
        solve(blend, 0 if restored else 200)


@kernel
def derive_caches(statistics: Statistics, restored: bool) -> None:
    """Those that depend on the moments and the ranges."""
    for index in range(len(statistics.memories)):
        memory = statistics.memories[index]
        for j in range(memory.sample.width):
            rescale(memory, j)
        if memory.uneven:
            pool(memory)
    for j in range(statistics.sample.features):
        follow_range(statistics, j)
    for index in range(len(statistics.gaussians)):
        member = statistics.gaussians[index]
        invalidate(member)
        member.memory.rescaled = member.memory.priors_fresh = False
        if member.shape != DIAGONAL and member.memory.uneven and not restored:
            for g in range(groups(member)):
                refill(member, g)


@Entry
def catch_up(statistics: Statistics) -> None:
    complete_scatter(statistics.gaussians[0])


@Entry
def invert(statistics: Statistics) -> None:
    """Bring the first member's inverses up to date, for Python to read."""
    member = statistics.gaussians[0]
    for g in range(groups(member)):
        if member.budget[g] == 0:
            rebuild(member, g)
    apply_queue(member, 0)


class Age(Struct):
    samples: Floats = array("1", keep="constant")


@Entry
def fade(statistics: Statistics, by: Age) -> None:
    age(statistics, by.samples[0])
    age_mix(statistics.mix, by.samples[0])


class Part(Struct):
    """Moments of some classes, over all of a memory's features."""

    classes: Integers = array("k", int, "constant")
    weight: Floats = array("k", keep="constant")
    count: Floats = array("kd", keep="constant")
    mean: Floats = array("kd", keep="constant")
    squares: Floats = array("kd", keep="constant")
    owed: Floats = array("kd")  # becomes the vector whose outer product the scatter still needs


@Entry
def join_part(moments: Moments, part: Part) -> None:
    """Chan, Golub and LeVeque's formula (1979)."""
    for row in range(len(part.classes)):
        k = part.classes[row]
        count, mean, squares = moments.count[k], moments.mean[k], moments.squares[k]
        moments.weight[k] += part.weight[row]
        for j in range(part.owed.shape[1]):
            weight = part.count[row, j]
            moved, scaled = join(count[j], mean[j], weight, part.mean[row, j])
            part.owed[row, j] = scaled = scaled if weight > 0 else 0.0
            squares[j] += part.squares[row, j] + scaled * scaled
            mean[j] = moved if weight > 0 else mean[j]
            count[j] += weight


@Entry
def join_components(statistics: Statistics, other: Components) -> None:
    """Learn another mixture's components as if they were samples."""
    mixture = statistics.mixtures[0]
    for i in range(other.filled):
        for j in range(statistics.sample.features):
            statistics.sample.values[j] = other.means[i, j]
        for f in range(statistics.categories.features):
            statistics.categories.codes[f] = other.codes[i, f]
        search(mixture, statistics)
        adapt_metric(mixture, other.labels[i])
        take_in(
            mixture, statistics, other.labels[i], other.weights[i], other.counts[i], other.used[i]
        )
    rescale_mixture(mixture)


class Extremes(Struct):
    """Another model's ranges, along this one's features."""

    levels: Floats = array(f"{LEVELS}d", keep="constant")  # NaN where it lacks the feature
    changes: Floats = array("d", keep="constant")
    means: Floats = array("kd", keep="constant")  # NaN where a class lacks the feature


@Entry
def join_ranges(statistics: Statistics, other: Extremes) -> None:
    """Add its levels, and drop what they show to be wild: a small shard could not tell."""
    ranges = statistics.ranges
    for j in range(len(other.changes)):
        if not math.isnan(other.levels[0, j]):
            ranges.changes[j] += other.changes[j] + (ranges.levels[0, j] != other.levels[0, j])
            for level in range(LEVELS):
                add_level(ranges, j, other.levels[level, j])
            if ranges.guarding:
                review(statistics, j)
                for k in range(len(other.means)):
                    if not math.isnan(other.means[k, j]):
                        drop_refuted(statistics, j, k, other.means[k, j])
