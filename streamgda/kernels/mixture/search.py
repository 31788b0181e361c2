"""The components nearest to a sample, and their votes."""

from __future__ import annotations

import math

import numpy as np

from streamgda.kernels.elementary import nearest_power_of_two
from streamgda.kernels.mixture.state import GROUPS, NEIGHBOURS, DistanceMetric, Mixture, Singles
from streamgda.kernels.runtime.language import Floats, kernel, summing
from streamgda.kernels.state import Statistics

Term = tuple[Singles, np.float32, np.float32]  # a feature's positions, query and weight

SOFTENING = 0.2  # of the farthest neighbour's distance, added to each
DOUBT = 0.02  # added to each class's share of a vote, so that none is ruled out
RECENT = 10.0  # the age at which a component's say in the third vote has halved


@kernel
def position(value: float, centre: float, spread: float) -> float:
    """A number on a scale from -1/2 to 1/2 that has no unit, and compresses long tails.

    It is NaN for a gap, and for a feature that has not varied.
    """
    return 0.5 * (value - centre) / (abs(value - centre) + spread) if spread else math.nan


@kernel
def search(mixture: Mixture, statistics: Statistics) -> bool:
    """Find the sample's neighbours. False if the last search has found them already."""
    numbers, categories, moved = mixture.numbers, mixture.categories, 0
    values, codes = statistics.sample.values, statistics.categories.codes
    numbers.features = statistics.sample.features
    categories.features = statistics.categories.features
    for j in range(numbers.features):
        moved += _ask(numbers, j, position(values[j], mixture.centre[j], mixture.spread[j]))
    for f in range(categories.features):
        known = codes[f] >= 0 and statistics.categories.seen[codes[f]] != 0
        moved += _ask(categories, f, codes[f] + 1.0 if known else math.nan)
    if mixture.found and not moved:
        return False
    # Sums that start from a power of two above them all are rounded to one grid, so the order of
    # the features cannot change which component is the nearest.
    base = np.float32(nearest_power_of_two(1.5 * (_reach(numbers) + _reach(categories))))
    size, distances = mixture.components.filled, mixture.distances
    for i in range(size):
        distances[i] = base
    _add_distances(numbers, size, distances, base)
    _add_distances(categories, size, distances, base)
    _select(mixture, size, base)
    return True


@summing
def _reach(metric: DistanceMetric) -> float:
    total = 0.0
    for j in range(metric.features):
        total += metric.weights[j] if metric.query[j] == metric.query[j] else 0.0
    return total


@kernel
def _ask(metric: DistanceMetric, j: int, value: float) -> int:
    now, then = np.float32(value), metric.query[j]
    metric.query[j] = now
    return int((now != then) & ((now == now) | (then == then)))


@kernel
def _add_distances(metric: DistanceMetric, size: int, distances: Singles, base: np.float32) -> None:
    for j in range(0, metric.features, 4):
        a, b = _term(metric, j, base), _term(metric, j + 1, base)
        c, d = _term(metric, j + 2, base), _term(metric, j + 3, base)
        for i in range(size):
            distances[i] = distances[i] + _part(a, i) + _part(b, i) + _part(c, i) + _part(d, i)


@kernel
def _term(metric: DistanceMetric, j: int, base: np.float32) -> Term:
    if j < metric.features and metric.query[j] == metric.query[j]:
        return metric.positions[j], metric.query[j], np.float32(base + metric.weights[j]) - base
    return metric.positions[0], np.float32(0), np.float32(0)


@kernel
def _part(term: Term, i: int) -> np.float32:
    positions, query, weight = term
    difference: np.float32 = abs(positions[i] - query)
    return weight * (difference if difference < np.float32(1) else np.float32(1))


@kernel
def _select(mixture: Mixture, size: int, base: np.float32) -> None:
    """Rank the nearest of each group. Unlike a heap, this has no branch to mispredict."""
    keys, ranks = mixture.keys, mixture.ranks
    distances, nearest = mixture.distances, mixture.nearest
    index_bits = GROUPS - 1
    while index_bits < size - 1:
        index_bits = 2 * index_bits + 1
    for g in range(GROUPS):
        keys[g], ranks[g] = 2**31 - 1, 0
    for start in range(0, size, GROUPS):
        for g in range(min(GROUPS, size - start)):
            # Positive floats sort as their bits do, and the last bits can carry the index.
            bits = np.float32(distances[start + g] - base).view(np.int32)
            keys[g] = min(keys[g], np.int32(bits & ~index_bits | start + g))
    for other in range(0, GROUPS, 4):
        p, q, r, s = keys[other], keys[other + 1], keys[other + 2], keys[other + 3]
        for g in range(GROUPS):
            key = keys[g]
            ranks[g] += (p < key) + (q < key) + (r < key) + (s < key)
    for g in range(min(GROUPS, size)):
        nearest[ranks[g]] = keys[g] & index_bits
    mixture.found = found = min(size, NEIGHBOURS)
    softening = SOFTENING * (distances[nearest[max(found - 1, 0)]] - base) + 1e-30
    for a in range(found):
        mixture.lengths[a] = (distances[nearest[a]] - base) + softening


@kernel
def remaining(mixture: Mixture, age: float) -> float:
    """The share of a component that forgetting has left."""
    if mixture.half_life == math.inf:
        return 1.0
    return math.pow(2.0, max(-age / mixture.half_life, -300.0))


@kernel
def vote(mixture: Mixture, statistics: Statistics, classes: int) -> None:
    """A sharp vote, a broad one, and where the mix follows drift, one by recent components."""
    components, lengths, memory = mixture.components, mixture.lengths, statistics.memories[0]
    votes, first = statistics.mix.votes, mixture.voter
    for m in range(first, first + mixture.votes):
        for k in range(classes):
            votes[m, k] = 0.0
    for a in range(mixture.found):
        i, closeness = mixture.nearest[a], lengths[0] / lengths[a]
        k, age = components.labels[i], mixture.clock - components.used[i]
        weight = closeness * components.weights[i] * remaining(mixture, age)
        if memory.fixed_priors:
            weight /= memory.recent.weight[k]
        votes[first, k] += weight * closeness**5
        votes[first + 1, k] += weight * components.counts[i]
        if mixture.votes > 2:
            votes[first + 2, k] += weight * closeness**5 / (RECENT + age)
    for m in range(first, first + mixture.votes):
        _take_logs(votes[m], classes)


@summing
def _take_logs(shares: Floats, classes: int) -> None:
    whole = 0.0
    for k in range(classes):
        whole += shares[k]
    for k in range(classes):
        if shares[k] > 0:
            shares[k] = math.log(1 + shares[k] / whole / DOUBT)


@summing
def deviation(mixture: Mixture, values: Floats) -> float:
    """The sample's mean distance a feature from its fourth nearest component, in spreads.

    The nearest may be the sample itself, or one odd sample like it.
    """
    fourth = mixture.nearest[max(min(mixture.found, 4) - 1, 0)]
    mean, total, count = mixture.components.means[fourth], 0.0, 0
    if mixture.found:
        for j in range(mixture.numbers.features):
            difference = values[j] - (mean[j] if mean[j] == mean[j] else mixture.absent)
            counts = (difference == difference) & (mixture.spread[j] > 0)
            total += min(abs(difference) / mixture.spread[j], 1e100) if counts else 0.0
            count += counts
    return total / max(count, 1)
