"""Joining what a mix, a mixture and the bins learnt apart. Unlike moments, these join inexactly."""

from __future__ import annotations

import numpy as np

from streamgda.kernels import upkeep
from streamgda.kernels.mixture.state import Bins, Components, DistanceMetric
from streamgda.kernels.runtime.language import Integers
from streamgda.kernels.runtime.structs import AddressTable, Arena
from streamgda.kernels.state import Mix, Statistics
from streamgda.models.core.matching import Match, Matches, add


def join_mix(ours: Mix, theirs: Mix, classes: Match) -> None:
    for blend, other in ((ours.recent, theirs.recent), (ours.lasting, theirs.lasting)):
        blend.curvature[:] += other.curvature
        blend.pull[:] += other.pull
        blend.judged_weight += other.judged_weight
        blend.judged_count += other.judged_count
    ours.lead = max(ours.lead, theirs.lead)
    ours.changes += theirs.changes
    ours.chance_changes += theirs.chance_changes
    add(ours.latest, theirs.latest, classes)
    ours.latest[:] /= max(ours.latest.sum(), 1)
    ours.pending = 0


def join_bins(ours: Bins, theirs: Bins, matches: Matches, share: float) -> None:
    """A weighted mean of the coefficients, in which `share` is theirs."""
    k, d, v = matches.classes, matches.features, matches.values
    tables = {"bias": [k], "heights": [k, d], "slopes": [k, d], "effects": [v, k]}
    squares = {"height_squares": [d], "slope_squares": [d], "effect_squares": [v]}
    for name, axes in (tables | squares).items():
        getattr(ours, name)[:] *= 1 - share
        add(getattr(ours, name), getattr(theirs, name), *axes, rate=share)


def join_mixture(
    arena: Arena[Statistics], other: Statistics, matches: Matches, share: float
) -> None:
    """Average the metrics, and learn their components. Our caches must be fresh."""
    statistics, ours, theirs = arena.root, arena.root.mixtures[0], other.mixtures[0]
    _join_metric(ours.numbers, theirs.numbers, matches.features, share)
    _join_metric(ours.categories, theirs.categories, matches.categorical, share)
    ours.usual_deviation += share * (theirs.usual_deviation - ours.usual_deviation)
    ours.components.used[:] += theirs.clock  # both streams end now
    added = theirs.components
    labels = _moved(added.labels[: added.filled], matches.classes, other.classes)
    kept = np.flatnonzero(labels >= 0)
    means = np.full((len(kept), statistics.sample.features), ours.absent)
    found = added.means[np.ix_(kept, matches.features.theirs)]
    means[:, matches.features.ours] = np.where(np.isnan(found), ours.absent, found)
    codes = np.full((len(kept), statistics.categories.features), -1)
    their_codes = added.codes[np.ix_(kept, matches.categorical.theirs)]
    codes[:, matches.categorical.ours] = _moved(
        their_codes, matches.values, other.categories.values
    )
    table = AddressTable(
        Components,
        filled=len(kept),
        labels=labels[kept],
        counts=added.counts[kept],
        weights=added.weights[kept],
        used=added.used[kept] + ours.clock,
        means=means,
        codes=codes,
    )
    ours.clock += theirs.clock
    upkeep.join_components(arena, table)


def _join_metric(
    ours: DistanceMetric, theirs: DistanceMetric, features: Match, share: float
) -> None:
    into, out_of, _ = features
    ours.weights[into] *= (theirs.weights[out_of] / ours.weights[into]) ** share
    ours.squared_slopes[into] += theirs.squared_slopes[out_of]


def _moved(slots: Integers, match: Match, size: int) -> Integers:
    """Their slots as ours, and -1 for a gap or for what we lack."""
    moves = np.full(size + 1, -1)
    moves[match.theirs] = match.ours
    return moves[slots]
