"""One sample that the row kernels declined: the value rule, words, new names and errors."""

from __future__ import annotations

import math
import struct
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgda.data.table import MISSING, Table
from streamgda.data.values import check_label, check_weight
from streamgda.errors import BadValueError
from streamgda.kernels import rows
from streamgda.kernels.runtime.language import Floats
from streamgda.models.core import growth
from streamgda.models.core.running import align
from streamgda.models.core.schema import Names, Schema
from streamgda.models.core.state import DECLINED, ModelState
from streamgda.models.core.words import words

Features = Mapping[Any, Any] | Sequence[Any] | NDArray[Any]


class Answer(NamedTuple):
    classes: list[Any]
    best: int
    probabilities: list[float]
    votes: Floats  # (voters, classes)


def as_mapping(schema: Schema, x: Any) -> Mapping[Any, Any]:
    if type(x) is dict or isinstance(x, Mapping):
        return x
    if hasattr(x, "items"):  # a row of a pandas DataFrame
        return dict(x.items())
    if isinstance(x, list | tuple) or np.ndim(x) == 1:
        if not isinstance(x, list | tuple):
            x = (schema.rule.blank(x) if _is_numeric(x) else x).tolist()
        return dict(zip(schema.name_columns(len(x)), x, strict=True))
    raise BadValueError(
        f"a sample is a dict of features or a flat vector, not this {type(x).__name__}"
    )


def _is_numeric(x: Any) -> bool:
    return type(x) is np.ndarray and x.dtype.kind in "fiu"


def simplified(x: Any, state: ModelState) -> Any:
    """What the row kernels may read after all: texts as words, or a vector as one of float64."""
    if type(x) is dict:
        x, rule = x.copy() if state.rule.text else None, state.rule
        for name in rule.text:
            if type(x.get(name)) is str:
                text = rule.read(name, x[name])
                x[name] = text and words(text)
        return x
    if type(x) in (list, tuple):
        return np.array(x, np.float64) if {*map(type, x)} == {float} else None
    if _is_numeric(x) and x.dtype != np.float64:
        return state.rule.blank(x).astype(np.float64)
    return None


def read(schema: Schema, x: Any) -> dict[Hashable, Any]:
    """The features with the value rule applied to every one. Raises on the first bad one."""
    rule, sample = schema.rule, {}
    for name, raw in as_mapping(schema, x).items():
        sample[name] = value = rule.read(name, raw)
        if type(value) is not float and raw is not None and name not in rule.text:
            code = MISSING if value is None else schema.categories.get(name, {}).get(value)
            if code is not None:
                schema.remember_spelling(name, raw, code)
    return sample


def as_table(schema: Schema, x: Any) -> Table:
    table, reasons = Table.from_rows([as_mapping(schema, x)], schema.rule)
    if reasons:
        raise BadValueError(reasons[0])
    return table


def _load(state: ModelState, sample: Mapping[Hashable, Any]) -> None:
    schema, statistics = state.schema, state.statistics
    numeric, text = schema.numeric, schema.rule.text
    numbers = [0.0 if schema.rule.sparse else math.nan] * len(numeric)
    codes = [MISSING] * len(schema.categorical)
    word_codes: list[int] = []
    for name, value in sample.items():
        if name in numeric and (value is None or type(value) is float):  # text leaves it absent
            numbers[numeric[name]] = math.nan if value is None else value
        if (
            value is not None
            and type(value) is not float
            and (known := schema.categories.get(name))
        ):
            if name in text:
                word_codes += [code for code in map(known.get, words(value)) if code is not None]
            else:
                codes[schema.categorical[name]] = known.get(value, MISSING)
    values, categories = statistics.sample.values, statistics.categories
    if len(values):
        values[: len(numbers)], values[len(numbers) :] = numbers, 0.0
    if codes:
        categories.codes[: len(codes)] = codes
    if text:
        count = categories.word_count = min(len(word_codes), len(categories.word_codes))
        categories.word_codes[:count] = word_codes[:count]


def predict_label(state: ModelState, x: Any) -> Any:
    if (label := state.predict_row(simplified(x, state))) is not DECLINED:
        return label
    classes, best, _, _ = state.locked(predict, x)
    return classes[best] if classes else None


def finish_learning(state: ModelState, x: Any, y: Any, w: Any, answer: object) -> None:
    """After a row kernel declined the sample, or learnt it and has something to report."""
    if answer is DECLINED and (simple := simplified(x, state)) is not None:
        check_label(y)
        answer = state.learn_row(simple, state.class_slots.get(y), w)
    if answer is DECLINED:
        state.locked(learn, x, y, w)
    elif answer is not None:
        state.locked(bool)


def predict(state: ModelState, x: Any) -> Answer:
    sample, classes = read(state.schema, x), state.schema.names.classes
    if not classes:
        state.statistics.mix.late += 1  # its label will find no votes
        return Answer([], -1, [], np.empty((state.recipe.voters, 0)))
    _load(state, sample)
    best, statistics, size = rows.predict_loaded(state.arena), state.statistics, len(classes)
    votes = statistics.mix.votes[:, :size].copy()
    return Answer(list(classes), best, statistics.score[:size].tolist(), votes)


def _unknown(schema: Schema, sample: Mapping[Hashable, Any]) -> Names:
    names = Names()
    for name, value in sample.items():
        if type(value) is float or (value is None and schema.gap_needs_slot(name)):
            if name not in schema.numeric:
                names.numeric.append(name)
        elif value is not None:
            known = schema.categories.get(name, ())
            found = words(value) if name in schema.rule.text else (value,)
            names.values += [(name, one) for one in found if one not in known]
    return names


def learn(state: ModelState, x: Any, y: Any, w: Any, earlier: Answer | None = None) -> None:
    """Check everything, then give slots to what is new, then learn."""
    schema = state.schema
    sample, weight = read(schema, x), check_weight(w)
    check_label(y)
    if not weight:
        return
    names = _unknown(schema, sample)
    names.width = 0 if hasattr(x, "items") else len(x)
    names.classes.append(y)
    growth.admit(state, names)
    _load(state, sample)
    if earlier is not None:
        mix = state.statistics.mix
        mix.pending = 0
        mix.votes[:] = align(schema, earlier.votes, earlier.classes, mix.votes.shape)
    (weight_bits,) = struct.unpack("q", struct.pack("d", weight))
    rows.learn_loaded(state.arena, state.schema.class_slots[y], weight_bits, earlier is not None)
