"""Taking a model through a table, step by step, in one compiled call."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from streamgda.data.steps import NO_LABEL, Predictions, Steps
from streamgda.data.table import MISSING, Table, first_rows, recode
from streamgda.data.values import LARGEST_WEIGHT, check_label, check_weight
from streamgda.errors import BadValueError
from streamgda.kernels import entry
from streamgda.kernels.blocks import copy_transposed
from streamgda.kernels.compile import read_only
from streamgda.kernels.state import Floats, Integers, Member
from streamgda.models.core.schema import Names, Schema
from streamgda.models.learnt import Learnt


def by_row(numbers: Floats) -> Floats:
    """The matrix laid out as the kernels read it. DataFrames keep theirs by column."""
    if numbers.flags.f_contiguous and not numbers.flags.c_contiguous:
        rows = np.empty(numbers.shape)
        size = max(2**15 // numbers.shape[1], 64)
        for start in range(0, len(rows), size):
            copy_transposed(read_only(numbers.T), start, rows[start : start + size])
        return rows
    return np.ascontiguousarray(numbers, np.float64)


def learning_labels(steps: Steps) -> Integers:
    """The steps' labels, without those that weigh nothing."""
    if ((steps.weights > 0) & (steps.weights <= LARGEST_WEIGHT)).all():
        return steps.labels
    for weight in np.unique(steps.weights[steps.labels != NO_LABEL]).tolist():
        check_weight(weight)
    return np.where(steps.weights > 0, steps.labels, NO_LABEL)


def names_learnt(schema: Schema, table: Table, steps: Steps) -> Names:
    """The names that the steps would learn, leaving out features that have slots already."""
    if len(steps.rows) and not 0 <= steps.rows.min() <= steps.rows.max() < len(table):
        raise BadValueError(f"a step names a row outside the table's {len(table)}")
    labels = learning_labels(steps)
    rows = steps.rows[labels != NO_LABEL]
    used = [steps.classes[code] for code in first_rows(labels, len(steps.classes))[0]]
    names = Names(list(dict.fromkeys(used)))
    for label in names.classes:
        if label not in schema.class_slots:
            check_label(label)
    for column, name in enumerate(table.numeric):
        if name not in schema.numeric:
            numbers = table.numbers[rows, column]
            found = np.abs(numbers) > 0 if schema.sparse else numbers == numbers
            if found.any() or (schema.gap_needs_slot(name) and np.isnan(numbers).any()):
                names.numeric.append(name)
    for column, (name, values) in enumerate(zip(table.textual, table.categories, strict=True)):
        order, _ = first_rows(table.codes[rows, column], len(values))
        names.values += [(name, values[code]) for code in order]
    return names


def as_rows(schema: Schema, table: Table) -> entry.Rows:
    codes = np.full((len(table), len(schema.textual)), MISSING, np.int32)
    for column, (name, values) in enumerate(zip(table.textual, table.categories, strict=True)):
        if known := schema.categories.get(name):
            moved = [known.get(value, MISSING) for value in values]
            codes[:, schema.textual[name]] = recode(table.codes[:, column], moved)
    return entry.Rows(
        read_only(by_row(table.numbers)),
        slots_of(schema.numeric, table.numeric),
        0.0 if schema.sparse else np.nan,
        codes,
    )


def slots_of(slots: dict[Hashable, int], names: Sequence[Hashable]) -> Integers:
    return np.array([slots.get(name, MISSING) for name in names], np.int64)


def run(
    learnt: Learnt,
    table: Table,
    steps: Steps,
    *,
    with_probabilities: bool = False,
    width: int = 0,
    alone: bool = False,
) -> Predictions:
    """`width` is that of a plain array. `alone` says that no other thread uses the model."""
    schema, engine = learnt.schema, learnt.engine
    labels = learning_labels(steps)
    names = names_learnt(schema, table, steps)
    names.width = width if names.classes else 0
    learnt.admit(names)
    size, classes, members = len(table), len(schema.class_slots), len(engine.core.members)
    best, known = np.full(size, NO_LABEL), np.zeros(size, np.int64)
    answering = with_probabilities and steps.predict.any()
    probabilities = np.zeros((size if answering else 0, classes))
    recalling = members > 1 and (answering or steps.votes is not None)
    said = np.zeros((size if recalling else 0, members + 1, classes))
    has_said = np.zeros(len(said), np.bool_)
    if recalling and steps.votes is not None:
        earlier = align(schema, steps.votes, steps.classes[: steps.votes.shape[2]])
        said[:, : earlier.shape[1]] = earlier
        has_said[:] = True
    if classes and len(steps.rows):
        (entry.run_steps_without_gil if alone else entry.run_steps)(
            engine.handle,
            as_rows(schema, table),
            (
                np.require(steps.rows, np.int64, ["C", "W"]),
                np.require(steps.predict, np.bool_, ["C", "W"]),
                recode(labels, slots_of(schema.class_slots, steps.classes)).astype(np.int64),
                np.require(steps.weights, np.float64, ["C", "W"]),
            ),
            (best, known, probabilities),
            said,
            has_said,
        )
    learnt.report()
    return Predictions(
        list(schema.names.classes),
        probabilities if answering else np.zeros((size, classes)),
        best,
        known,
        said if recalling else np.zeros((size, members + 1 if members > 1 else 0, classes)),
    )


def align(schema: Schema, members: Floats, classes: Sequence[Hashable]) -> Floats:
    """Votes by this model's classes. Those for classes that it lacks are left out."""
    slots = slots_of(schema.class_slots, classes)
    aligned = np.zeros((*members.shape[:-1], len(schema.class_slots)))
    aligned[..., slots[slots != MISSING]] = members[..., slots != MISSING]
    return aligned


def only_predict(size: int) -> Steps:
    return Steps(np.arange(size), np.ones(size, bool), np.full(size, NO_LABEL), np.ones(size), [])


def examine(learnt: Learnt, table: Table) -> tuple[Floats, Floats]:
    """Each row's log probabilities and novelty."""
    logs = np.empty((len(table), len(learnt.schema.class_slots)))
    novelty = np.zeros(len(table))
    if logs.size:
        entry.examine_rows(learnt.engine.handle, as_rows(learnt.schema, table), logs, novelty)
        logs -= logs.max(axis=1, keepdims=True)
        logs -= np.log(np.exp(logs).sum(axis=1, keepdims=True))
    return logs, novelty


def fresh_member(learnt: Learnt) -> Member:
    """The first member, with its inverses and priors up to date."""
    member, classes = learnt.engine.core.members[0], learnt.engine.sizes.classes
    if classes and not (member.memory.status["priors_fresh"] and member.budget[:classes].all()):
        run(learnt, Table.from_numbers([], np.empty((1, 0))), only_predict(1))
    return member
