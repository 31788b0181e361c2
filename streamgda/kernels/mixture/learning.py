"""Learning a sample: the metric takes a step, and a component takes the sample in."""

from __future__ import annotations

import math

from streamgda.kernels.mixture.search import deviation, position, remaining
from streamgda.kernels.mixture.state import DistanceMetric, Mixture
from streamgda.kernels.runtime.language import kernel, summing
from streamgda.kernels.state import Statistics

LARGEST_COUNT = 8.0  # so that a component can still move
RESERVED = 0.5  # of the budget, split evenly among the classes
CANDIDATES = 32  # of which the one unused for longest is given up
RESCALE_INTERVAL = 1024
SPREAD = 4.0  # mean absolute deviations, at which a position is half way to its limit
STEP, STEP_MEMORY, LEAST_WEIGHT = 0.5, 0.999, 1e-3


@kernel
def learn(mixture: Mixture, statistics: Statistics, k: int, weight: float) -> None:
    """After a search."""
    if statistics.mix.latest_voter < 0:  # only a model of its own needs this, for its novelty
        news = deviation(mixture, statistics.sample.values) - mixture.usual_deviation
        mixture.usual_deviation += news / min(1 + statistics.samples / 8, RESCALE_INTERVAL)
    # The metric moves slowly, so after the first samples a scattered quarter of them will do.
    step = statistics.samples
    if step < 2 * RESCALE_INTERVAL or (step * 0x9E3779B1) >> 30 & 3 == 0:
        adapt_metric(mixture, k)
    centre, spread, values = mixture.centre, mixture.spread, statistics.sample.values
    for j in range(mixture.numbers.features):  # a feature that starts to vary need not wait
        spread[j] = spread[j] or SPREAD * _beyond_rounding(values[j] - centre[j], centre[j])
    take_in(mixture, statistics, k, weight, 1.0, mixture.clock)
    mixture.until_rescale -= 1
    if mixture.until_rescale <= 0:
        mixture.rescale_interval = min(1 + mixture.rescale_interval * 3 // 2, RESCALE_INTERVAL)
        mixture.until_rescale = mixture.rescale_interval
        rescale_mixture(mixture)


@kernel
def forget_feature(mixture: Mixture, j: int, start: int, stop: int) -> None:
    """Make these classes' components lack feature j, and find its scale anew."""
    components = mixture.components
    for i in range(components.filled):
        if start <= components.labels[i] < stop:
            components.means[i, j] = math.nan
    mixture.until_rescale = mixture.rescale_interval = 0


@kernel
def take_in(
    mixture: Mixture, statistics: Statistics, k: int, weight: float, count: float, time: float
) -> None:
    """After a search, add a sample or another mixture's component, by Welford's update."""
    components, i, values = mixture.components, mixture.nearest[0], statistics.sample.values
    reserve = int(RESERVED * len(components.labels) / statistics.memories[0].classes)
    is_full = components.filled == len(components.labels)
    if not is_full or components.labels[i] != k or mixture.held[k] < reserve:
        i = _make_room(mixture, reserve)
        mixture.held[k] += 1
        components.labels[i], components.counts[i], components.used[i] = k, 0.0, time
        for j in range(mixture.numbers.features):
            components.means[i, j] = math.nan
        for f in range(mixture.categories.features):
            components.codes[i, f] = statistics.categories.codes[f]
    age = time - components.used[i]
    before = min(components.counts[i], LARGEST_COUNT - 1) * remaining(mixture, max(age, 0.0))
    count *= remaining(mixture, max(-age, 0.0))
    mass = before * components.weights[i] + count * weight
    components.counts[i] = min(before + count, LARGEST_COUNT)
    components.weights[i], components.used[i] = mass / (before + count), time - min(age, 0.0)
    mean, share = components.means[i], count * weight / mass
    for j in range(mixture.numbers.features):
        value, old = values[j], mean[j] if mean[j] == mean[j] or not before else mixture.absent
        mean[j] = value if old != old else old if value != value else old + share * (value - old)
    _place(mixture, i)
    mixture.found = 0


@kernel
def _make_room(mixture: Mixture, reserve: int) -> int:
    """A free slot, or an old component of a class that has more than its reserve."""
    components, held = mixture.components, mixture.held
    budget = len(components.labels)
    if components.filled < budget:
        components.filled += 1
        return components.filled - 1
    oldest, tried = -1, 0
    while tried < CANDIDATES or oldest < 0:
        mixture.hand = i = mixture.hand + 1 if mixture.hand + 1 < budget else 0
        spare = held[components.labels[i]] > reserve
        if spare and (oldest < 0 or components.used[i] < components.used[oldest]):
            oldest = i
        tried += 1
    held[components.labels[oldest]] -= 1
    return oldest


@kernel
def adapt_metric(mixture: Mixture, k: int) -> None:
    """Raise the sharp vote for class k, as neighbourhood components analysis does, by AdaGrad."""
    shares, lengths, labels = mixture.shares, mixture.lengths, mixture.components.labels
    whole = right = 0.0
    for a in range(mixture.found):
        shares[a] = (lengths[0] / lengths[a]) ** 6
        whole += shares[a]
        right += shares[a] if labels[mixture.nearest[a]] == k else 0.0
    if not 0 < right < 0.99 * whole:
        return
    right /= whole
    for a in range(mixture.found):
        shares[a] *= (right - (labels[mixture.nearest[a]] == k)) / (whole * (right + 0.1))
    numbers, categories = mixture.numbers, mixture.categories
    squares, count = _measure_slopes(mixture, numbers)
    more_squares, more = _measure_slopes(mixture, categories)
    caution = 0.01 + (squares + more_squares) / max(count + more, 1)
    _step(numbers, caution)
    _step(categories, caution)


@summing
def _measure_slopes(mixture: Mixture, metric: DistanceMetric) -> tuple[float, int]:
    """Set the slope in each log weight. Returns the sum and count of their recent squares."""
    slopes, squares, count = metric.slopes, 0.0, 0
    for j in range(metric.features):
        slopes[j] = 0.0
    for a in range(mixture.found):
        i, pull = mixture.nearest[a], mixture.shares[a] / mixture.lengths[a]
        if abs(mixture.shares[a]) > 0.003:
            for j in range(metric.features):
                difference = abs(metric.positions[j, i] - metric.query[j])
                slopes[j] += pull * (1.0 if difference > 1 else difference)
    for j in range(metric.features):
        slopes[j] = slopes[j] * metric.weights[j] if slopes[j] == slopes[j] else 0.0
        metric.squared_slopes[j] = STEP_MEMORY * metric.squared_slopes[j] + slopes[j] ** 2
        squares += metric.squared_slopes[j]
        count += metric.squared_slopes[j] > 0
    return squares, count


@kernel
def _step(metric: DistanceMetric, caution: float) -> None:
    for j in range(metric.features):
        step = STEP * metric.slopes[j] / math.sqrt(metric.squared_slopes[j] + caution)
        weight = metric.weights[j] * (2 + step) / (2 - step)  # times exp(step), nearly
        metric.weights[j] = min(max(weight, LEAST_WEIGHT), 1 / LEAST_WEIGHT)


@kernel
def rescale_mixture(mixture: Mixture) -> None:
    """Centre each feature near the components' median, by Weiszfeld's iteration from their mean.

    The spread comes from the components that lie off the centre, so a rare flag is no huge step.
    """
    centre, spread, sums = mixture.centre, mixture.spread, mixture.sums
    features = mixture.numbers.features
    count, mass, shift, distance = sums[0], sums[1], sums[2], sums[3]
    for sweep in range(4):
        for j in range(features):
            count[j] = mass[j] = shift[j] = distance[j] = 0.0
        for i in range(mixture.components.filled):
            for j in range(features):
                offset = _mean(mixture, i, j) - centre[j]
                present, offset = offset == offset, offset if offset == offset else 0.0
                robust = (sweep > 1) & (spread[j] > 0)
                weight = spread[j] / (abs(offset) + spread[j] / 40) if robust else 1.0
                count[j] += present & ((sweep < 3) | (abs(offset) > spread[j] / 50))
                mass[j] += weight * present
                shift[j] += weight * offset
                distance[j] += abs(offset)
        for j in range(features):
            centre[j] += shift[j] / mass[j] if mass[j] else 0.0
            spread[j] = SPREAD * _beyond_rounding(distance[j] / max(count[j], 1.0), centre[j])
    derive(mixture)


@kernel
def _beyond_rounding(offset: float, centre: float) -> float:
    return abs(offset) if abs(offset) > 1e-14 * abs(centre) else 0.0


@kernel
def derive(mixture: Mixture) -> None:
    """Set the caches from what is stored."""
    for k in range(len(mixture.held)):
        mixture.held[k] = 0
    for i in range(mixture.components.filled):
        mixture.held[mixture.components.labels[i]] += 1
        _place(mixture, i)
    mixture.found = 0


@kernel
def _mean(mixture: Mixture, i: int, j: int) -> float:
    mean: float = mixture.components.means[i, j]
    return mean if mean == mean else mixture.absent


@kernel
def _place(mixture: Mixture, i: int) -> None:
    for j in range(mixture.numbers.features):
        place = position(_mean(mixture, i, j), mixture.centre[j], mixture.spread[j])
        mixture.numbers.positions[j, i] = place if place == place else 0.0
    for f in range(mixture.categories.features):
        mixture.categories.positions[f, i] = mixture.components.codes[i, f] + 1
