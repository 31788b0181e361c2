"""Giving slots to new classes, features and values, and filling a new state with stored ones."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from typing import Any

from numpy.typing import NDArray

from streamgda.data import limits
from streamgda.errors import BadValueError, LimitError
from streamgda.kernels import upkeep
from streamgda.kernels.factors import WORDS
from streamgda.kernels.linalg import padded
from streamgda.kernels.state import DIAGONAL, NO_PRIOR
from streamgda.models.core.members import Recipe, Sizes, lay_out, room_for
from streamgda.models.core.schema import Names
from streamgda.models.core.state import Contents, ModelState


def check(state: ModelState, names: Names, trim: bool = False) -> tuple[Names, Sizes, list[str]]:
    """What `admit` would add, the sizes after it, and notes. Raises if it cannot be added.

    With `trim`, and for the features of sparse input, what is past a limit is left out instead.
    """
    schema, priors = state.schema, state.settings["priors"]
    new, full = schema.missing_from(names)
    notes = [_too_many_values(name, name in schema.rule.text) for name in full]
    for label in new.classes if isinstance(priors, dict) else ():
        if label not in priors:
            raise BadValueError(f"the label {label!r} is not among the priors, {list(priors)}")
    while True:
        if state.statistics.factors.kept:
            new.columns = schema.columns_for(new, not state.statistics.factors.closed)
        try:
            return new, _checked_sizes(state, new), notes
        except LimitError:
            groups: list[list[Any]] = [new.classes, new.numeric, new.values]
            most = max(groups, key=len) if trim else new.numeric
            if not (most and (trim or schema.rule.sparse)):
                raise
            excess = len(schema.entries) + len(new.numeric) - limits.MAX_FEATURES
            del most[-(excess if excess > 0 and most is new.numeric else max(len(most) // 16, 1)) :]
            what = (
                "a merge left out classes, features or values"
                if trim
                else "new features are ignored"
            )
            notes.append(f"{what}, since the model is at its limits")


def _checked_sizes(state: ModelState, new: Names) -> Sizes:
    sizes = state.schema.sizes_with(new)
    if not state.fits(sizes) and _may_be_large(sizes):
        tight = sizes._replace(features=padded(sizes.features), columns=padded(sizes.columns))
        if (
            needed := 8 * lay_out(state.recipe.within(sizes.features), tight).size
        ) > limits.MAX_BYTES:
            raise LimitError(
                f"{sizes.features:,} numeric features, {sizes.values:,} category values and "
                f"{sizes.classes:,} classes would take {needed / 2**30:.1f} GiB, past the "
                f"limit of {limits.MAX_BYTES / 2**30:.0f} GiB; use fewer, or a smaller model "
                "(LDA keeps one covariance matrix, and NaiveBayes none)"
            )
    return sizes


def _may_be_large(sizes: Sizes) -> bool:
    width = max(sizes.features, sizes.columns) + 64
    return 1024 * (sizes.classes + 1) * (width**2 + sizes.values) > limits.MAX_BYTES


def _too_many_values(name: Hashable, is_text: bool) -> str:
    if is_text:
        return f"field {name!r} has more than {limits.MAX_WORDS:,} words; further ones are ignored"
    return (
        f"feature {name!r} has more than {limits.MAX_CATEGORIES:,} values, and further ones count "
        "as missing; if it is an id, leave it out, and if it is free text, name it in `text`"
    )


def admit(state: ModelState, names: Names, trim: bool = False) -> None:
    """Give slots to the names that have none. They count once a kernel learns with them."""
    schema, categorical = state.schema, len(state.schema.categorical)
    grows = names.values or names.numeric or names.declared or names.width > schema.names.width
    if not grows and all(map(schema.class_slots.__contains__, names.classes)):
        return
    new, sizes, notes = check(state, names, trim)
    _add(state, new, sizes)
    if new.numeric or len(schema.categorical) > categorical:
        for name in (*new.numeric, *list(schema.categorical)[categorical:]):
            if name in schema.categorical and (name in new.numeric or _has_numbers(state, name)):
                notes.append(_mixed(name, next(iter(schema.categories[name]))))
    for note in notes:
        state.note(note)


def _has_numbers(state: ModelState, name: Hashable) -> bool:
    """In sparse input, a gap alone gives a feature its numeric slot."""
    slot, levels = state.schema.numeric.get(name), state.statistics.ranges.levels
    return slot is not None and (not state.rule.sparse or bool(levels[:, slot].any()))


def _mixed(name: Hashable, example: object) -> str:
    return (
        f"feature {name!r} has both numbers and text, such as {str(example)[:60]!r}: numbers are "
        "learnt as numbers and text as categories; if all are codes, declare it categorical"
    )


def make_room(state: ModelState, recipe: Recipe, sizes: Sizes) -> None:
    if recipe != state.recipe or not state.fits(sizes):
        arena = state.arena.copy(lay_out(recipe, room_for(recipe, sizes, state.room)))
        for member in arena.root.gaussians if recipe != state.recipe else ():
            if member.shape == DIAGONAL:  # it may have had a matrix until now
                member.queued = member.budget[:] = 0
        vars(state).update(recipe=recipe, arena=arena)  # both or neither


def _add(state: ModelState, new: Names, sizes: Sizes) -> None:
    make_room(state, state.recipe.within(sizes.features) if new.numeric else state.recipe, sizes)
    schema, had = state.schema, state.schema.sizes
    state.adding = True
    schema.add(new)
    # Kernels read none of these slots until the names count.
    categories, factors = state.statistics.categories, state.statistics.factors
    for code, (name, _) in enumerate(new.values, had.values):
        categories.feature_of[code] = f = schema.categorical[name]
        factors.value_column[code] = -1
        if f >= had.categorical:
            factors.last_column[f] = WORDS if name in schema.rule.text else -1
    if new.columns:
        factors.source[had.columns : sizes.columns] = new.columns
    if new.classes:
        _apply_class_settings(state)
    state.want(sizes)


def _apply_class_settings(state: ModelState) -> None:
    settings, statistics, slots = state.settings, state.statistics, state.schema.class_slots
    if (priors := settings["priors"]) is not None:
        shares = [1 if priors == "uniform" else priors[label] for label in slots]
        holder = statistics if state.recipe.voters else statistics.memories[0]
        holder.log_prior[: len(slots)] = [math.log(p) if p else NO_PRIOR for p in shares]
    for index, ((true, predicted), cost) in enumerate((settings["costs"] or {}).items()):
        statistics.decision.pairs[index] = slots.get(true, -1), slots.get(predicted, -1)
        statistics.decision.extra_cost[index] = cost - (true != predicted)
    if thresholds := settings["thresholds"]:
        statistics.decision.threshold[: len(slots)] = [thresholds.get(y, -1) for y in slots]


def restore(
    state: ModelState,
    names: Names,
    fill: Callable[[dict[str, NDArray[Any]]], None],
    notes: list[str],
) -> None:
    """Start a new state from stored names, and the statistics that `fill` writes into views."""
    if names.classes:
        check(state, Names(names.classes))
        _add(state, names, _checked_sizes(state, names))
        upkeep.resize(state.arena)
        fill(state.stored())
        upkeep.refresh(state.arena, True)
    state.notes, state.reported = list(notes), len(notes)


def fill_from(state: ModelState, contents: Contents) -> None:
    """Copy another state's contents. Members and voters that it lacks stay empty."""

    def fill(views: dict[str, NDArray[Any]]) -> None:
        for name in views.keys() & contents.arrays.keys():
            array = contents.arrays[name]
            if name.endswith(".pooled") and not len(array):  # it has had no shrinkage until now
                array = contents.arrays[name.replace(".pooled", ".own")].sum(0, keepdims=True)
            corner: Any = (*map(slice, map(min, array.shape, views[name].shape)), ...)
            views[name][corner] = array[corner]

    restore(state, contents.names, fill, contents.notes)
