"""Predictions as JSON, for the predictions topic and for files alike."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from itertools import repeat, starmap
from struct import iter_unpack
from typing import Any

import msgspec

from streamgda.data.steps import Predictions
from streamgda.stream.results import Result

_encoder = msgspec.json.Encoder()


def encode_predictions(result: Result, actual: bool = False) -> bytes:
    """A line for each prediction, with the event's own label if `actual` is set.

    The first model's answer is at the top, and with several models all are under `models`.
    """
    events, rows = result.events, result.rows
    answers = result.answers
    columns: dict[str, Iterable[Any]] = {
        "id": repeat(None) if events.ids is None else events.ids[rows].tolist(),
        **_answer(next(iter(answers.values()))),
        "model_version": result.versions.tolist(),
        **origins(result),
    }
    if actual:
        columns["actual"] = map([*events.classes, None].__getitem__, events.labels[rows].tolist())
    if len(answers) > 1:
        columns["models"] = _objects(
            {name: _objects(_answer(one)) for name, one in answers.items()}
        )
    return _encoder.encode_lines(_objects(columns))


def origins(result: Result) -> dict[str, list[Any]]:
    """Where the predicted events came from, by column."""
    events = result.events
    if events.records is None:
        assert events.lines is not None
        return {"line": events.lines[result.rows].tolist()}
    records = [events.records[row] for row in result.rows.tolist()]
    return {
        "topic": [record.topic for record in records],
        "partition": [record.partition for record in records],
        "offset": [record.offset for record in records],
    }


def label_text(label: Hashable) -> str:
    return str(label).lower() if isinstance(label, bool) else str(label)


def _answer(answers: Predictions) -> dict[str, Iterable[Any]]:
    names, known = tuple(map(label_text, answers.classes)), answers.known
    probabilities: Iterable[Any]
    if (known == len(names)).all() and (struct := _probabilities_struct(names)):
        # One row at a time, which keeps its floats in the processor's cache.
        data = answers.probabilities.astype(float, copy=False).tobytes()
        probabilities = starmap(struct, iter_unpack(f"{len(names)}d", data))
    else:
        rows = zip(answers.probabilities.tolist(), known.tolist(), strict=True)
        probabilities = [dict(zip(names[:count], row, strict=False)) for row, count in rows]
    return {"label": answers.labels(), "probabilities": probabilities}


def _objects(columns: dict[str, Iterable[Any]]) -> Iterator[Any]:
    return map(_struct(tuple(columns)), *columns.values())


@lru_cache(32)
def _struct(names: tuple[str, ...]) -> Any:
    """Structs are built and encoded far quicker than dicts."""
    fields = {f"f{n}": name for n, name in enumerate(names)}
    return msgspec.defstruct("Object", list(fields), rename=fields, gc=False)


def _probabilities_struct(names: tuple[str, ...]) -> Any:
    """None if a struct cannot have these names, as when JSON would have to escape one."""
    try:
        return _struct(names) if names else None
    except ValueError:
        return None
