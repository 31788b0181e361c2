"""Taking a model through a table, step by step, in one compiled call."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import accumulate, chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgda.data.limits import LARGEST_WEIGHT
from streamgda.data.steps import NO_LABEL, Predictions, Steps
from streamgda.data.table import MISSING, Table, first_rows, recode
from streamgda.data.values import check_label, check_weight
from streamgda.errors import BadValueError
from streamgda.kernels import batches
from streamgda.kernels.runtime.language import Floats, Integers
from streamgda.kernels.runtime.structs import AddressTable
from streamgda.kernels.steps import LABELS, NOVELTY, SCORES, Rows, Schedule, run_steps
from streamgda.models.core import growth
from streamgda.models.core.schema import Names, Schema
from streamgda.models.core.state import ModelState
from streamgda.models.core.words import words

_FEW_CELLS = 2**13  # NumPy lays out fewer in less time than it takes to call a kernel
_STEPS_WITHOUT_GIL = 64  # fewer take less time than getting the GIL back
Texts = dict[int, list[list[str]]]  # by column of a table, for each of its distinct texts


def as_kernel_array(values: Any, dtype: Any) -> NDArray[Any]:
    array = np.ascontiguousarray(values, dtype)
    return array if array.flags.aligned else array.copy()


def as_it_lies(numbers: Floats) -> tuple[Floats, bool]:
    """A matrix for kernels that read either layout, and whether it has a row for each column."""
    by_column = not numbers.flags.c_contiguous and numbers.strides[0] < numbers.strides[1]
    return as_kernel_array(numbers.T if by_column else numbers, np.float64), by_column


def _by_row(numbers: Floats) -> Floats:
    """Laid out as the row kernels read them. DataFrames keep theirs by column."""
    if numbers.size < _FEW_CELLS:
        return as_kernel_array(numbers, np.float64)
    cells, by_column = as_it_lies(numbers)
    if not by_column:
        return cells
    rows = np.empty(numbers.shape)
    batches.copy_transposed(AddressTable(batches.Transposition, columns=cells, out=rows))
    return rows


def _learning_labels(steps: Steps) -> Integers:
    """The steps' labels, without those that weigh nothing."""
    if ((steps.weights > 0) & (steps.weights <= LARGEST_WEIGHT)).all():
        return steps.labels
    for weight in np.unique(steps.weights[steps.labels != NO_LABEL]).tolist():
        check_weight(weight)
    return np.where(steps.weights > 0, steps.labels, NO_LABEL)


def _words_of(schema: Schema, table: Table) -> Texts:
    return {
        column: [words(str(text)) for text in table.categories[column]]
        for column, name in enumerate(table.textual)
        if name in schema.rule.text
    }


def _names_learnt(
    schema: Schema, table: Table, steps: Steps, labels: Integers, texts: Texts
) -> Names:
    """The names that the steps would learn, leaving out features that have slots already."""
    if len(steps.rows) and not 0 <= steps.rows.min() <= steps.rows.max() < len(table):
        raise BadValueError(f"a step names a row outside the table's {len(table)}")
    rows = steps.rows[labels != NO_LABEL]
    if not len(rows):
        return Names()
    used = steps.classes
    if not all(label in schema.class_slots for label in used):
        used = [used[code] for code in first_rows(labels, len(used))[0]]
    names = Names(list(dict.fromkeys(used)), declared=sorted(table.declared, key=repr))
    for label in names.classes:
        if label not in schema.class_slots:
            check_label(label)
    for column, name in enumerate(table.numeric):
        if name not in schema.numeric:
            numbers = table.numbers[rows, column]
            found = np.abs(numbers) > 0 if schema.rule.sparse else numbers == numbers
            if found.any() or (schema.gap_needs_slot(name) and np.isnan(numbers).any()):
                names.numeric.append(name)
    for column, (name, values) in enumerate(zip(table.textual, table.categories, strict=True)):
        known = schema.categories.get(name, ())
        if column in texts or not all(value in known for value in values):
            order, _ = first_rows(table.codes[rows, column], len(values))
            met = (
                chain(*(texts[column][n] for n in order))
                if column in texts
                else (values[n] for n in order)
            )
            names.values += [(name, value) for value in met if value not in known]
    return names


def _as_rows(schema: Schema, table: Table, texts: Texts) -> AddressTable:
    codes = np.full((len(table), len(schema.categorical)), MISSING, np.int32)
    row_words: list[list[int]] = [[] for _ in range(len(table) if texts else 0)]
    for column, (name, values) in enumerate(zip(table.textual, table.categories, strict=True)):
        known = schema.categories.get(name)
        if known and column in texts:
            coded = [
                [known[word] for word in text if word in known] for text in [*texts[column], []]
            ]
            for found, code in zip(row_words, table.codes[:, column].tolist(), strict=True):
                found += coded[code]
        elif known:
            moved = [known.get(value, MISSING) for value in values]
            codes[:, schema.categorical[name]] = recode(table.codes[:, column], moved)
    return AddressTable(
        Rows,
        numbers=_by_row(table.numbers),
        slots=slots_of(schema.numeric, table.numeric),
        codes=codes,
        word_ends=np.fromiter(accumulate(map(len, row_words)), np.int64),
        words=np.fromiter(chain.from_iterable(row_words), np.int64),
    )


def slots_of(slots: dict[Hashable, int], names: Sequence[Hashable]) -> Integers:
    return np.array([slots.get(name, MISSING) for name in names], np.int64)


def check(state: ModelState, table: Table, steps: Steps) -> None:
    texts = _words_of(state.schema, table)
    growth.check(state, _names_learnt(state.schema, table, steps, _learning_labels(steps), texts))


def run(state: ModelState, table: Table, steps: Steps, wanted: int, width: int = 0) -> Predictions:
    """`wanted` says what stands in place of the probabilities. `width` is that of a plain array."""
    schema, voters = state.schema, state.recipe.voters
    labels, texts = _learning_labels(steps), _words_of(schema, table)
    names = _names_learnt(schema, table, steps, labels, texts)
    if names.classes:
        names.width = width
        growth.admit(state, names)
    size, classes = len(table), len(schema.class_slots)
    best, known = np.full(size, NO_LABEL), np.zeros(size, np.int64)
    figures = np.zeros((size, {LABELS: 0, NOVELTY: 1}.get(wanted, classes)))
    keeps_votes = voters > 0 and (
        wanted not in (LABELS, SCORES, NOVELTY) or steps.votes is not None
    )
    votes = np.zeros((size if keeps_votes else 0, voters, classes))
    if keeps_votes and steps.votes is not None:
        votes = align(schema, steps.votes, steps.classes[: steps.votes.shape[2]], votes.shape)
    if classes and len(steps.rows):
        schedule = AddressTable(
            Schedule,
            rows=np.array(steps.rows, np.int64),  # a copy that no other thread can change
            predict=as_kernel_array(steps.predict, np.bool_),
            labels=slots_of(schema.class_slots, [*steps.classes, None])[labels],  # None is no class
            weights=as_kernel_array(steps.weights, np.float64),
            wanted=wanted,
            best=best,
            known=known,
            figures=figures,
            votes=votes,
            has_votes=np.full(len(votes), steps.votes is not None),
        )
        rows = _as_rows(schema, table, texts)
        run_steps(state.arena, rows, schedule, release_gil=len(steps.rows) >= _STEPS_WITHOUT_GIL)
    votes = votes if keeps_votes else np.empty((size, 0, classes))
    return Predictions(list(schema.names.classes), figures, best, known, votes)


def align(
    schema: Schema, votes: Floats, classes: Sequence[Hashable], shape: tuple[int, ...]
) -> Floats:
    """Votes by this model's classes. Those for classes that it lacks are left out."""
    slots, aligned = slots_of(schema.class_slots, classes), np.zeros(shape)
    aligned[..., : votes.shape[-2], slots[slots != MISSING]] = votes[..., slots != MISSING]
    return aligned


def only_predict(size: int) -> Steps:
    return Steps(np.arange(size), np.ones(size, bool), np.full(size, NO_LABEL), np.ones(size), [])


def predict(state: ModelState, table: Table, wanted: int) -> Predictions:
    """With SCORES, the figures are log probabilities."""
    found = run(state, table, only_predict(len(table)), wanted)
    if wanted == SCORES and (logs := found.probabilities).size:
        logs -= logs.max(axis=1, keepdims=True)
        logs -= np.log(np.exp(logs).sum(axis=1, keepdims=True))
    return found
