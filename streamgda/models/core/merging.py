"""Joining statistics that were gathered apart."""

from __future__ import annotations

import copy

import numpy as np

from streamgda.kernels import upkeep
from streamgda.kernels.runtime.language import Floats
from streamgda.kernels.runtime.structs import AddressTable, Arena
from streamgda.kernels.state import LEVELS, Gaussian, Memory, Moments, Statistics
from streamgda.models.core import growth, mix_merging
from streamgda.models.core.estimates import symmetric
from streamgda.models.core.matching import Match, Matches, add, match, paired
from streamgda.models.core.state import ModelState


def working_copy(state: ModelState) -> ModelState:
    """Enough of a copy to be merged, without the lookups that learning needs."""
    twin, schema = copy.copy(state), copy.copy(state.schema)
    schema.names = schema.names.cut(schema.sizes, schema.names.width)
    schema.categorical = schema.categorical.copy()
    twin.schema, twin.arena = schema, state.arena.copy()
    return twin


def merge(ours: ModelState, theirs: ModelState, trim: bool) -> None:
    """`theirs` is a working copy, and is changed."""
    growth.admit(ours, theirs.schema.names, trim)
    for state, beside in ((ours, theirs), (theirs, ours)):
        growth.make_room(state, state.recipe.shared_with(beside.recipe), state.schema.sizes)
    arena, matches = ours.aside(), match(ours, theirs)
    statistics, other = arena.root, theirs.statistics
    _join_ranges(arena, theirs.arena, matches)
    for index, (memory, added) in enumerate(zip(statistics.memories, other.memories, strict=True)):
        cells = matches.columns if memory.has_factors else matches.features
        owed = _join_memory(statistics, memory, added, matches.classes, cells)
        _join_tallies(memory, added, matches)
        for member, partner in zip(statistics.gaussians, other.gaussians, strict=True):
            if member.memory_index == index:
                _join_scatter(member, partner, matches.classes, cells, owed)
    statistics.samples += other.samples
    statistics.factors.closed |= other.factors.closed
    if ours.recipe.voters:
        mix_merging.join_mix(statistics.mix, other.mix, matches.classes)
    upkeep.refresh(arena, False)
    share = other.samples / statistics.samples
    if statistics.bins:
        mix_merging.join_bins(statistics.bins[0], other.bins[0], matches, share)
    if statistics.mixtures:
        mix_merging.join_mixture(arena, other, matches, share)
    ours.switch(arena)


def _join_ranges(ours: Arena[Statistics], theirs: Arena[Statistics], matches: Matches) -> None:
    """Each side drops the values that the other's range shows to be wild."""
    classes, features = matches.classes, matches.features
    both = (
        _extremes(ours.root, theirs.root, classes, features),
        _extremes(theirs.root, ours.root, classes.reversed(), features.reversed()),
    )
    ours.root.ranges.samples = theirs.root.ranges.samples = ours.root.samples + theirs.root.samples
    upkeep.join_ranges(ours, both[0])
    upkeep.join_ranges(theirs, both[1])
    ranges, other = ours.root.ranges, theirs.root.ranges
    add(ranges.wild, other.wild, classes, features)
    add(ranges.wild_count, other.wild_count, features)
    add(ranges.shifts, other.shifts, features)
    ranges.estimated |= other.estimated
    ranges.unreported = True


def _extremes(
    target: Statistics, source: Statistics, classes: Match, features: Match
) -> AddressTable:
    size, ranges, (into, out_of, _) = target.sample.features, source.ranges, features
    absent = 0.0 if source.sparse and source.samples else np.nan
    levels, changes = np.full((LEVELS, size), absent), np.zeros(size)
    levels[:, into] = np.where(ranges.distinct[out_of] > 0, ranges.levels[:, out_of], np.nan)
    changes[into] = ranges.changes[out_of]
    memory, means = source.memories[0], np.full((target.classes, size), np.nan)
    if memory.has_factors and source.factors.levels:
        features = Match(into, source.factors.feature_column[out_of], False)
    (ours, theirs), moments = paired(classes, features), memory.lasting
    means[ours] = np.where(moments.count[theirs], moments.mean[theirs], np.nan)
    return AddressTable(upkeep.Extremes, levels=levels, changes=changes, means=means)


def _exchange_rate(ours: Memory, theirs: Memory, half_life: float, clock: str = "elapsed") -> float:
    """Each memory counts in its own unit. This rate makes their newest samples weigh the same."""
    return float(2.0 ** ((getattr(ours, clock) - getattr(theirs, clock)) / half_life))


def _join_memory(
    statistics: Statistics, ours: Memory, theirs: Memory, classes: Match, cells: Match
) -> Floats:
    """Returns, by class, the vector whose outer product the scatter gains from the means' gap."""
    size, factors = ours.sample.features, statistics.factors
    levels = np.flatnonzero(factors.source[:size] < 0) if ours.has_factors else np.empty(0, int)
    into, out_of = paired(classes._replace(ours=np.arange(len(classes.ours))), cells)
    owners = statistics.categories.feature_of[-1 - factors.source[levels]]

    def join(target: Moments, source: Moments, rate: float) -> tuple[Floats, Floats, Floats]:
        weight = rate * source.weight[classes.theirs]
        count, mean, squares, owed = np.zeros((4, len(weight), size))
        if statistics.sparse:
            count += weight[:, None]
            count[:, levels] = 0
        count[into], mean[into] = rate * source.count[out_of], source.mean[out_of]
        squares[into] = rate * source.squares[out_of]
        for f in set(owners):  # a level they never saw was zero wherever they had its factor
            siblings = levels[owners == f]
            count[:, siblings] = count[:, siblings].max(axis=1, keepdims=True)
        part = {"weight": weight, "count": count, "mean": mean, "squares": squares, "owed": owed}
        upkeep.join_part(target, AddressTable(upkeep.Part, classes=classes.ours, **part))
        return weight, count, owed

    if ours.half_life < np.inf:
        join(ours.lasting, theirs.lasting, _exchange_rate(ours, theirs, ours.lasting_half_life))
    rate = _exchange_rate(ours, theirs, ours.half_life)
    weight, count, owed = join(ours.recent, theirs.recent, rate)
    share = weight / ours.recent.weight[classes.ours]
    ours.lost[classes.ours] += (
        rate * theirs.lost[classes.theirs] - ours.lost[classes.ours]
    ) * share
    ours.uneven |= theirs.uneven | bool((count != weight[:, None]).any())
    return owed


def _join_tallies(ours: Memory, theirs: Memory, matches: Matches) -> None:
    rate = _exchange_rate(ours, theirs, ours.half_life, "tally_elapsed")
    add(ours.tally, theirs.tally, matches.values, matches.classes, rate=rate)
    add(ours.tally_total, theirs.tally_total, matches.categorical, matches.classes, rate=rate)


def _join_scatter(
    ours: Gaussian, theirs: Gaussian, classes: Match, cells: Match, owed: Floats
) -> None:
    rate, size = _exchange_rate(ours.memory, theirs.memory, ours.memory.half_life), owed.shape[1]

    def join(matrix: Floats, added: Floats, gaps: Floats) -> None:
        add(matrix, added if cells.in_order else symmetric(added), cells, cells, rate=rate)
        if gaps.any():
            matrix[:size, :size] += gaps.T @ gaps

    if len(ours.pooled):
        join(ours.pooled[0], theirs.pooled[0], owed)
    if len(ours.own):
        for k, other, gap in zip(classes.ours, classes.theirs, owed, strict=True):
            join(ours.own[k], theirs.own[other], gap[None])
