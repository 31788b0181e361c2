"""Reading the columns that are not features. Each function notes the rows that it must reject."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgda.data.limits import LARGEST_WEIGHT, MAX_LABEL_LENGTH
from streamgda.data.steps import NO_LABEL
from streamgda.data.table import Table, convert, encode
from streamgda.data.values import ValueRule, check_weight
from streamgda.errors import BadValueError
from streamgda.events.documents import Unusable
from streamgda.events.events import Problem, read_id
from streamgda.events.notes import Notes


def read_classes(
    column: Any, size: int, name: str, rule: ValueRule, found: Unusable, notes: Notes
) -> tuple[NDArray[np.int64], list[Hashable]]:
    """Each row's index among the classes, and those."""
    if column is None:
        return np.full(size, NO_LABEL), []

    def read(raw: Any) -> Hashable | None:
        label = rule.label(name, raw)
        if isinstance(label, str) and len(label) > MAX_LABEL_LENGTH:
            raise BadValueError(f"the label {label!r:.60} is over {MAX_LABEL_LENGTH:,} characters")
        if isinstance(raw, str) and type(label) in (int, float):
            notes.see_label(name, raw.strip(), label)
        elif isinstance(raw, str) and label is None:
            notes.see_missing_label(name, raw.strip())
        return label

    (codes, labels, _), reasons = convert(column, read)
    found.update((row, Problem("bad_label", reason)) for row, reason in reasons.items())
    classes: dict[Hashable, int] = {}
    numbers = [NO_LABEL if x is None else classes.setdefault(x, len(classes)) for x in labels]
    return np.array([*numbers, NO_LABEL])[codes], list(classes)


def read_weight_column(column: Any, size: int, name: Any, found: Unusable) -> NDArray[np.float64]:
    if column is None:
        return np.full(size, np.nan)
    table, reasons = Table.from_columns({name: column}, size)
    weights = table.numbers[:, 0].copy() if table.numeric else np.full(size, np.nan)
    for row in np.flatnonzero((table.codes >= 0).any(axis=1)).tolist():
        reasons[row] = f"the weight {table.row(row)[name]!r:.60} is not a number"
    for row in np.flatnonzero((weights < 0) | (weights > LARGEST_WEIGHT)).tolist():
        try:
            check_weight(float(weights[row]))
        except BadValueError as error:
            reasons[row] = str(error)
    found.update((row, Problem("bad_weight", reason)) for row, reason in reasons.items())
    return weights


def reject_present(column: Any, problem: Problem, found: Unusable) -> None:
    """Reject the rows that have a value in a column that should not be there."""
    codes, values, _ = encode(column)
    present = np.array([*(read_id(value) is not None for value in values), False])
    found.update(dict.fromkeys(np.flatnonzero(present[codes]).tolist(), problem))
