"""One sample on its way to a kernel: text, gaps, vectors, new names and errors."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamgda.data.table import Table
from streamgda.data.values import ValueRule, check_label, check_weight
from streamgda.errors import BadValueError
from streamgda.kernels import entry
from streamgda.kernels.entry import REFUSED
from streamgda.kernels.state import Floats
from streamgda.models.core.schema import Names, Schema
from streamgda.models.learnt import Learnt
from streamgda.models.running import align

Features = Mapping[Any, Any] | Sequence[Any] | NDArray[Any]


def _plain_number(value: Any) -> float:
    if isinstance(value, np.floating | np.integer) and not isinstance(value, np.timedelta64):
        return float(value)
    raise TypeError


pack = msgspec.msgpack.Encoder(enc_hook=_plain_number).encode
# What packing or a look-up raises for a sample that needs the value rule applied in full.
UNPACKABLE = (KeyError, TypeError, ValueError, OverflowError)


def as_mapping(schema: Schema, x: Any) -> Mapping[Any, Any]:
    if type(x) is dict or isinstance(x, Mapping):
        return x
    if hasattr(x, "items"):  # a row of a pandas DataFrame
        return dict(x.items())
    if isinstance(x, list | tuple) or np.ndim(x) == 1:
        values = x if isinstance(x, list | tuple) else x.tolist()
        return dict(zip(schema.name_columns(len(values)), values, strict=True))
    raise BadValueError(
        f"a sample is a dict of features or a flat vector, not this {type(x).__name__}"
    )


def as_table(learnt: Learnt, x: Any) -> Table:
    schema = learnt.schema
    return Table.from_rows([schema.checked(as_mapping(schema, x))], ValueRule(schema.declared))[0]


def _read(schema: Schema, x: Any) -> tuple[Any, Names | None]:
    if type(x) is dict:
        return schema.read(x)
    if type(x) is np.ndarray and x.shape == schema.plain_shape == (schema.names.width,):
        return x.astype(">f8").data if x.dtype.kind in "fiu" else x.tolist(), None
    return schema.read(as_mapping(schema, x))


def _ask(schema: Schema, x: Any, kernel: Callable[..., int], handle: float, *rest: Any) -> int:
    """Call a predicting kernel, with as little reading of the sample as it will accept."""
    if not schema.class_slots:
        schema.checked(as_mapping(schema, x))
        return entry.NO_ANSWER
    try:
        answer = kernel(handle, pack(_read(schema, x)[0]), *rest)
    except UNPACKABLE:
        answer = REFUSED
    while answer == REFUSED:  # a second time only if another thread has just added a feature
        row, _ = schema.read(schema.checked(as_mapping(schema, x)))
        answer = kernel(handle, pack(row), *rest)
    return answer


def predict(learnt: Learnt, x: Any) -> Any:
    best = _ask(learnt.schema, x, learnt.engine.predict_row, learnt.engine.handle)
    return learnt.schema.names.classes[best] if best >= 0 else None


def forecast(learnt: Learnt, x: Any, parts: int) -> Floats:
    """The probabilities, and with more `parts` each voter's votes after them."""
    schema, engine = learnt.schema, learnt.engine
    out = np.empty(parts * len(schema.class_slots))
    try:
        plain = type(x) is dict and len(x) == schema.plain_size
        if plain and engine.report_row(engine.handle, pack(schema.take_plain(x)), out) != REFUSED:
            return out
    except UNPACKABLE:
        pass
    _ask(schema, x, engine.report_row, engine.handle, out)
    return out


def learn(learnt: Learnt, x: Any, y: Any, w: Any) -> None:
    schema, engine = learnt.schema, learnt.engine
    row, unknown = _read(schema, x)
    try:
        label = schema.class_slots[y]
        if unknown is None and engine.learn_row(engine.handle, pack(row), label, w) != REFUSED:
            return
    except UNPACKABLE:
        pass
    learn_checked(learnt, x, y, w)


def learn_checked(
    learnt: Learnt, x: Any, y: Any, w: Any, said: tuple[Floats, Sequence[Any]] | None = None
) -> None:
    """Check everything, then give slots to what is new, then learn."""
    schema, engine = learnt.schema, learnt.engine
    checked, weight = schema.checked(as_mapping(schema, x)), check_weight(w)
    check_label(y)
    if not weight:
        return
    row, unknown = schema.read(checked)
    if unknown or y not in schema.class_slots:
        unknown = unknown or Names()
        unknown.classes.append(y)
        unknown.width = 0 if hasattr(x, "items") else len(x)
        learnt.admit(unknown)
        row, _ = schema.read(checked)
    arguments = engine.handle, pack(row), schema.class_slots[y], weight
    if said is None:
        engine.learn_row(*arguments)
    else:
        entry.judge_votes(engine.handle, align(schema, *said), *arguments[2:])
        entry.learn_row(*arguments)
    learnt.report()
