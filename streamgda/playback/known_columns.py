"""What a model remembers of the table that it learnt from, so that the next is read alike."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import msgspec

from streamgda.events.fields import DEFAULT_ID, Fields
from streamgda.files.base import Known, Spelling
from streamgda.models.base import Model
from streamgda.models.core.metadata import read_metadata

_KEY = "spellings"


def known_columns(models: Iterable[Model], fields: Fields) -> Known:
    known: dict[object, Spelling | None] = {DEFAULT_ID: None}
    for model in models:
        spellings = _stored(model)
        known |= dict.fromkeys([*(model.settings["categorical"] or ()), *model.categories])
        known |= {name: spellings.get(str(name), Spelling()) for name in model.features}
    # The field options follow the file's letter case themselves.
    options = (fields.target, fields.id, fields.weight, fields.time, *fields.ignore)
    taken = {name.casefold() for name in options if name}
    return {n: s for n, s in known.items() if isinstance(n, str) and n.casefold() not in taken}


def keep_spellings(model: Model, spellings: Mapping[str, Spelling]) -> None:
    kept = _stored(model)
    for name in spellings.keys() & set(model.features):
        now, before = spellings[name], kept.get(name, Spelling())
        marked = now if now.decimal and not before.guessed else before
        kept[name] = Spelling(marked.decimal, now.unit or before.unit, marked.guessed)
    if kept:
        model.metadata[_KEY] = msgspec.to_builtins(dict(sorted(kept.items())))


def _stored(model: Model) -> dict[str, Spelling]:
    return dict(read_metadata(model, _KEY, dict[str, Spelling], "number formats", {}))
