"""Why a model prefers one class: what each feature does to the odds against the runner-up."""

from __future__ import annotations

import reprlib
from dataclasses import replace
from typing import Any

import numpy as np

from streamgda.data.table import MISSING, Table
from streamgda.kernels.steps import SCORES
from streamgda.models.core import rows, running
from streamgda.models.core.state import ModelState

_ROWS_AT_ONCE = 256


def describe(state: ModelState, x: Any) -> str:
    """A feature's effect is the change in the log odds when it alone is marginalised out."""
    schema = state.schema
    classes, values = schema.names.classes, rows.read(schema, x)
    if len(classes) < 2:
        return f"Only {classes[0]!r} has been learnt." if classes else "Nothing has been learnt."
    if schema.rule.sparse:
        values = dict.fromkeys(schema.numeric, 0.0) | values
    names = [name for name, value in values.items() if value is not None]
    table, _ = Table.from_rows([values, dict.fromkeys(values)], replace(schema.rule, missing=()))
    whole, prior = running.predict(state, table, SCORES).probabilities
    best, second = np.argsort(-whole, kind="stable")[:2]
    total = whole[best] - whole[second]
    without = _logs_without_each(state, table, names)
    effects = total - (without[:, best] - without[:, second])
    lines = [
        (str(names[index]), _show(values[names[index]]), effects[index])
        for index in np.argsort(-np.abs(effects), kind="stable")
    ]
    lines.append(("(prior)", "", prior[best] - prior[second]))
    if abs(shared := total - sum(effect for *_, effect in lines)) >= 0.0005:
        lines.append(("(shared by several features)", "", shared))
    lines.append(("(total)", "", total))
    cells = [("feature", "value", "log odds"), *((a, b, f"{c + 0.0:+.3f}") for a, b, c in lines)]
    first, middle, last = (max(map(len, column)) for column in zip(*cells, strict=True))
    chances = np.exp(whole)
    heading = (
        f"{classes[best]!r} ({chances[best]:.1%}) against {classes[second]!r} "
        f"({chances[second]:.1%})"
    )
    return "\n".join([heading, *(f"{a:<{first}}  {b:>{middle}}  {c:>{last}}" for a, b, c in cells)])


def _logs_without_each(state: ModelState, table: Table, names: list[Any]) -> Any:
    """The log probabilities of the table's first row, with each named feature missing in turn."""
    numeric = {name: column for column, name in enumerate(table.numeric)}
    textual = {name: column for column, name in enumerate(table.textual)}
    logs = [np.empty((0, len(state.schema.class_slots)))]
    for start in range(0, len(names), _ROWS_AT_ONCE):
        chosen = names[start : start + _ROWS_AT_ONCE]
        copies = table.take([0] * len(chosen))
        for row, name in enumerate(chosen):
            if name in numeric:
                copies.numbers[row, numeric[name]] = np.nan
            else:
                copies.codes[row, textual[name]] = MISSING
        logs.append(running.predict(state, copies, SCORES).probabilities)
    return np.concatenate(logs)


def _show(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else reprlib.repr(value)
