"""Joining statistics that were gathered apart, by Chan, Golub and LeVeque's formula (1979)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamgda.errors import LimitError
from streamgda.kernels.moments import join_rows
from streamgda.kernels.state import Floats, Integers, Member, Memory, Moments
from streamgda.models.core.schema import Names
from streamgda.models.learnt import Learnt


@dataclass(frozen=True)
class Part:
    """Moments of some classes, over all of a model's features."""

    weight: Floats  # (classes,)
    count: Floats  # (classes, features), like the rest
    mean: Floats
    squares: Floats


def join_moments(moments: Moments, classes: Integers, part: Part) -> Floats:
    """Add a part. Returns, by class, the vector whose outer product the scatter is still owed."""
    owed = np.empty(part.mean.shape)
    ours = moments.count, moments.mean, moments.squares
    theirs = tuple(map(np.ascontiguousarray, (part.count, part.mean, part.squares)))
    join_rows(ours, np.ascontiguousarray(classes), theirs, owed)
    moments.weight[classes] += part.weight
    return owed


def join_owed(member: Member, classes: Integers, owed: Floats) -> None:
    size = owed.shape[1]
    if len(member.pooled):
        member.pooled[0, :size, :size] += owed.T @ owed
    for k, vector in zip(classes, owed, strict=True) if len(member.own) else ():
        if vector.any():
            member.own[k, :size, :size] += np.outer(vector, vector)


def as_slice(slots: Integers) -> slice | Integers:
    """An index of those slots: a slice where that will do, since it is far quicker."""
    return slice(len(slots)) if np.array_equal(slots, np.arange(len(slots))) else slots


def square(slots: Integers) -> Any:
    """The index of those rows and columns."""
    index = as_slice(slots)
    return (index, index) if isinstance(index, slice) else np.ix_(slots, slots)


class _Match(NamedTuple):
    """Pairs of slots that hold the same name in two models."""

    ours: Integers
    theirs: Integers


def _match(ours: list[int | None]) -> _Match:
    pairs = [(slot, other) for other, slot in enumerate(ours) if slot is not None]
    return _Match(*np.array(pairs, np.int64).reshape(-1, 2).T)


def merge(ours: Learnt, theirs: Learnt, trim: bool) -> None:
    names, schema = theirs.schema.names, ours.schema
    if not schema.class_slots:  # a copy keeps the clocks and fills that a join would derive anew
        ours.__setstate__(theirs.__getstate__())
        return
    if not names.classes:
        return
    ours.admit(_what_fits(ours, names) if trim else names)
    classes = _match([schema.class_slots.get(label) for label in names.classes])
    features = _match([schema.numeric.get(name) for name in names.numeric])
    values = _match([schema.categories.get(name, {}).get(value) for name, value in names.values])
    core, other = ours.engine.core, theirs.engine.core
    for memory, added in zip(core.memories, other.memories, strict=True):
        owed = _join_memory(memory, added, classes, features, schema.sparse)
        _join_tallies(memory, added, classes, values, ours)
        factor = _exchange_rate(memory, added, memory.half_life)
        cells, their_cells = square(features.ours), square(features.theirs)
        for member, partner in zip(core.members, other.members, strict=True):
            if member.memory is memory:
                if len(member.pooled):
                    member.pooled[0][cells] += factor * partner.pooled[0][their_cells]
                for k, their_k in zip(*classes, strict=True) if len(member.own) else ():
                    member.own[k][cells] += factor * partner.own[their_k][their_cells]
                join_owed(member, classes.ours, owed)
    for name in ("samples", "curvature", "pull", "judged_weight", "judged_count"):
        getattr(core, name)[...] += getattr(other, name)
    core.latest[classes.ours] += other.latest[classes.theirs]
    core.latest /= max(core.latest.sum(), 1)
    ours.engine.refresh()
    ours.derived.clear()


def _what_fits(ours: Learnt, names: Names) -> Names:
    """Leave out the latest names, of whichever kind is most numerous, until the rest fit."""
    new = Names(list(names.classes), list(names.numeric), list(names.values), names.width)
    while True:
        try:
            ours.check(new)
        except LimitError:
            ours.note("a merge left out classes, features or values that were past the limits")
            most: list[Any] = max(new.classes, new.numeric, new.values, key=len)
            del most[-max(len(most) // 16, 1) :]
        else:
            return new


def _exchange_rate(ours: Memory, theirs: Memory, half_life: float, clock: str = "elapsed") -> float:
    """Each memory counts in its own unit. This rate makes their newest samples weigh the same."""
    return float(2.0 ** ((ours.status[clock][0] - theirs.status[clock][0]) / half_life))


def _join_memory(
    ours: Memory, theirs: Memory, classes: _Match, features: _Match, sparse: bool
) -> Floats:
    size = ours.sample.features

    def aligned(moments: Moments, half_life: float) -> Part:
        factor = _exchange_rate(ours, theirs, half_life)
        weight = factor * moments.weight[classes.theirs]
        count, mean, squares = np.zeros((3, len(weight), size))
        if sparse:
            count += weight[:, None]
        cells = np.ix_(classes.theirs, features.theirs)
        count[:, features.ours] = factor * moments.count[cells]
        mean[:, features.ours] = moments.mean[cells]
        squares[:, features.ours] = factor * moments.squares[cells]
        return Part(weight, count, mean, squares)

    if ours.lasting is not ours.recent:
        join_moments(ours.lasting, classes.ours, aligned(theirs.lasting, ours.lasting_half_life))
    part = aligned(theirs.recent, ours.half_life)
    lost = _exchange_rate(ours, theirs, ours.half_life) * theirs.lost[classes.theirs]
    owed = join_moments(ours.recent, classes.ours, part)
    share = part.weight / ours.recent.weight[classes.ours]
    ours.lost[classes.ours] += (lost - ours.lost[classes.ours]) * share
    ours.status["uneven"] |= theirs.status["uneven"] | (part.count != part.weight[:, None]).any()
    return owed


def _join_tallies(
    ours: Memory, theirs: Memory, classes: _Match, values: _Match, learnt: Learnt
) -> None:
    schema = learnt.schema
    if not len(values.ours):
        return
    factor = _exchange_rate(ours, theirs, ours.half_life, "tally_elapsed")
    added = factor * theirs.tally[np.ix_(values.theirs, classes.theirs)]
    ours.tally[np.ix_(values.ours, classes.ours)] += added
    for name, slot in schema.textual.items():
        tally = ours.tally[list(schema.categories[name].values())]
        ours.tally_total[slot] = tally.sum(axis=0)
        ours.values_seen[slot] = tally.any(axis=1).sum()
