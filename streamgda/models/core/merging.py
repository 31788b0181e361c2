"""Joining statistics that were gathered apart."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamgda.kernels import upkeep
from streamgda.kernels.runtime.language import Floats, Integers
from streamgda.kernels.runtime.structs import AddressTable, Arena
from streamgda.kernels.state import LEVELS, Gaussian, Memory, Moments, Statistics
from streamgda.models.core import growth, mix_merging
from streamgda.models.core.estimates import symmetric
from streamgda.models.core.state import ModelState


class Match(NamedTuple):
    """Pairs of slots that hold the same name in two models."""

    ours: Integers
    theirs: Integers

    @classmethod
    def of(cls, slots: Mapping[Any, int], names: Sequence[Hashable]) -> Match:
        pairs = [(slots[name], other) for other, name in enumerate(names) if name in slots]
        return cls(*np.array(pairs, np.int64).reshape(-1, 2).T.copy())


class Matches(NamedTuple):
    classes: Match
    features: Match
    categorical: Match
    values: Match
    columns: Match


def _match(ours: ModelState, theirs: ModelState) -> Matches:
    schema, names = ours.schema, theirs.schema.names

    def columns(state: ModelState) -> list[Hashable]:
        own = state.schema.names
        return [(own.numeric[n],) if n >= 0 else own.values[-1 - n] for n in own.columns]

    def slots(items: Sequence[Hashable]) -> dict[Hashable, int]:
        return {item: slot for slot, item in enumerate(items)}

    return Matches(
        Match.of(schema.class_slots, names.classes),
        Match.of(schema.numeric, names.numeric),
        Match.of(schema.categorical, list(theirs.schema.categorical)),
        Match.of(slots(schema.names.values), names.values),
        Match.of(slots(columns(ours)), columns(theirs)),
    )


def merge(ours: ModelState, theirs: ModelState, trim: bool) -> None:
    """`theirs` is a copy, and is changed."""
    growth.admit(ours, theirs.schema.names, trim)
    for state, beside in ((ours, theirs), (theirs, ours)):
        growth.make_room(state, state.recipe.shared_with(beside.recipe), state.schema.sizes)
    arena, matches = ours.aside(), _match(ours, theirs)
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
    (into, out_of), classes = matches.features, matches.classes
    both = (
        _extremes(ours.root, theirs.root, classes, matches.features),
        _extremes(theirs.root, ours.root, Match(*classes[::-1]), Match(out_of, into)),
    )
    ours.root.ranges.samples = theirs.root.ranges.samples = ours.root.samples + theirs.root.samples
    upkeep.join_ranges(ours, both[0])
    upkeep.join_ranges(theirs, both[1])
    ranges, other = ours.root.ranges, theirs.root.ranges
    ranges.wild[np.ix_(classes.ours, into)] += other.wild[np.ix_(classes.theirs, out_of)]
    ranges.wild_count[into] += other.wild_count[out_of]
    ranges.shifts[into] += other.shifts[out_of]
    ranges.estimated |= other.estimated
    ranges.unreported = True


def _extremes(
    target: Statistics, source: Statistics, classes: Match, features: Match
) -> AddressTable:
    size, ranges, (into, out_of) = target.sample.features, source.ranges, features
    absent = 0.0 if source.sparse and source.samples else np.nan
    levels, changes = np.full((LEVELS, size), absent), np.zeros(size)
    levels[:, into] = np.where(ranges.distinct[out_of] > 0, ranges.levels[:, out_of], np.nan)
    changes[into] = ranges.changes[out_of]
    memory, means = source.memories[0], np.full((target.classes, size), np.nan)
    columns = source.factors.feature_column[out_of] if memory.has_factors else out_of
    cells, moments = np.ix_(classes.theirs, columns), memory.lasting
    means[np.ix_(classes.ours, into)] = np.where(moments.count[cells], moments.mean[cells], np.nan)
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
    owners = statistics.categories.feature_of[-1 - factors.source[levels]]

    def join(target: Moments, source: Moments, rate: float) -> tuple[Floats, Floats, Floats]:
        weight, index = rate * source.weight[classes.theirs], np.ix_(classes.theirs, cells.theirs)
        count, mean, squares, owed = np.zeros((4, len(weight), size))
        if statistics.sparse:
            count += weight[:, None]
            count[:, levels] = 0
        count[:, cells.ours] = rate * source.count[index]
        mean[:, cells.ours] = source.mean[index]
        squares[:, cells.ours] = rate * source.squares[index]
        for f in np.unique(owners):  # a level they never saw was zero wherever they had its factor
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
    factor, classes = _exchange_rate(ours, theirs, ours.half_life, "tally_elapsed"), matches.classes
    for name, rows in (("tally", matches.values), ("tally_total", matches.categorical)):
        if len(rows.ours):
            added = getattr(theirs, name)[np.ix_(rows.theirs, classes.theirs)]
            getattr(ours, name)[np.ix_(rows.ours, classes.ours)] += factor * added


def _join_scatter(
    ours: Gaussian, theirs: Gaussian, classes: Match, cells: Match, owed: Floats
) -> None:
    rate, size = _exchange_rate(ours.memory, theirs.memory, ours.memory.half_life), owed.shape[1]
    shared = len(cells.ours)
    in_order = (np.array(cells) == np.arange(shared)).all()  # then slices do, and are far quicker

    def add(matrix: Floats, added: Floats, gaps: Floats) -> None:
        if in_order:
            matrix[:shared, :shared] += rate * added[:shared, :shared]
        else:
            moved = symmetric(added)[np.ix_(cells.theirs, cells.theirs)]
            matrix[np.ix_(cells.ours, cells.ours)] += rate * moved
        if gaps.any():
            matrix[:size, :size] += gaps.T @ gaps

    if len(ours.pooled):
        add(ours.pooled[0], theirs.pooled[0], owed)
    for k, other, gap in zip(*classes, owed, strict=True) if len(ours.own) else ():
        add(ours.own[k], theirs.own[other], gap[None])
