"""Where two models keep the same classes, features and values."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamgda.kernels.runtime.language import Floats, Integers
from streamgda.models.core.state import ModelState


class Match(NamedTuple):
    """Pairs of slots that hold the same name in two models."""

    ours: Integers
    theirs: Integers
    in_order: bool  # both are 0, 1, 2 and so on

    @classmethod
    def of(cls, slots: Mapping[Any, int], names: Sequence[Hashable]) -> Match:
        found = np.array([slots.get(name, -1) for name in names], np.int64)
        theirs = np.flatnonzero(found >= 0)
        return cls(found[theirs], theirs, found.tolist() == [*range(len(names))])

    def reversed(self) -> Match:
        return Match(self.theirs, self.ours, self.in_order)


def paired(*axes: Match) -> tuple[Any, Any]:
    """An index of our cells and one of theirs. Slices, where they will do, are far quicker."""
    if sum(not axis.in_order for axis in axes) > 1:
        return np.ix_(*(axis.ours for axis in axes)), np.ix_(*(axis.theirs for axis in axes))
    pairs = [[slice(len(axis.ours))] * 2 if axis.in_order else axis[:2] for axis in axes]
    ours, theirs = zip(*pairs, strict=True)
    return ours, theirs


def add(ours: Floats, theirs: Floats, *axes: Match, rate: float = 1.0) -> None:
    into, out_of = paired(*axes)
    ours[into] += rate * theirs[out_of]


class Matches(NamedTuple):
    classes: Match
    features: Match
    categorical: Match
    values: Match
    columns: Match


def match(ours: ModelState, theirs: ModelState) -> Matches:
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
