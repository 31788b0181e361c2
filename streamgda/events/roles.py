"""Reading the columns that are not features. Each function notes the rows that it must reject."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgda.data.limits import LARGEST_WEIGHT
from streamgda.data.steps import NO_LABEL
from streamgda.data.table import Table, encode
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
    codes, values, _ = encode(column)
    classes: dict[Hashable, int] = {}
    lookup = np.full(len(values) + 1, NO_LABEL)  # the last entry answers the code -1
    bad: dict[int, Problem] = {}
    for code, value in enumerate(values):
        try:
            if (label := rule.label(name, value)) is not None:
                lookup[code] = classes.setdefault(label, len(classes))
                if isinstance(value, str) and type(label) in (int, float):
                    notes.see_label(name, value.strip(), label)
        except BadValueError as error:
            bad[code] = Problem("bad_label", str(error))
    if bad:
        for row in np.flatnonzero(np.isin(codes, list(bad))).tolist():
            found[row] = bad[codes[row]]
    return lookup[codes], list(classes)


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


def reject_nested(name: Any, column: Any, expected: str | None, found: Unusable) -> None:
    if name == expected:
        return
    codes, values, _ = encode(column)
    present = np.array([*(read_id(value) is not None for value in values), False])
    problem = Problem("bad_label", f"{expected!r} must be a single value, but holds {name!r}")
    found.update(dict.fromkeys(np.flatnonzero(present[codes]).tolist(), problem))
