"""Fitting a file and the models to each other, so that a later file is read as the first was."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import msgspec

from streamgda.data.values import PLAIN_RULE
from streamgda.errors import SettingsError
from streamgda.events.blocks import Block, Columns, Documents
from streamgda.events.decoder import Decoder
from streamgda.events.documents import listed
from streamgda.events.fields import DEFAULT_ID, Fields
from streamgda.files.base import Expected, FileReader, Spelling
from streamgda.models.base import Model
from streamgda.models.core.metadata import read_metadata

_NO_HEADER = ". If the first line is data, give --no-header"
_KEY = "spellings"
_LEADING = 1000  # events that show how a file spells its fields


def declared(models: Collection[Model]) -> list[Any]:
    return [name for model in models for name in model.settings["categorical"] or ()]


def named(models: Collection[Model]) -> list[Any]:
    """The fields that the models' settings name."""
    return declared(models) + [name for model in models for name in model.settings["text"] or ()]


def expect(models: Collection[Model], fields: Fields, learn: bool) -> Expected:
    """What the options and the models say of a file before it is opened."""
    known: dict[object, Spelling | None] = {DEFAULT_ID: None}
    for model in models:
        spellings = _stored(model)
        known |= dict.fromkeys([*named(models), *model.categories])
        known |= {name: spellings.get(str(name), Spelling()) for name in model.features}
    # The field options follow the file's letter case themselves.
    options = (fields.target, fields.id, fields.weight, fields.time, *fields.ignore)
    taken = {name.casefold() for name in options if name}
    spelt = {n: s for n, s in known.items() if isinstance(n, str) and n.casefold() not in taken}
    exact = [fields.target, fields.id_field, *named(models)]
    header = [fields.target] if learn else [fields.target, *spelt.keys() - {DEFAULT_ID}]
    missing = [str(word).strip().lower() for m in models for word in m.settings["missing"] or ()]
    return Expected(header, [str(name) for name in exact if name], spelt, missing)


def fit_fields(
    fields: Fields, models: Collection[Model], reader: FileReader, first: Block, learn: bool
) -> Fields:
    """The field options as this file spells them. A header shows at once if one is wrong."""
    stored = Fields.stored(next(iter(models)))
    if stored and fields.root and fields.root == stored.root and reader.kind == "table":
        assert isinstance(first, Columns)
        if not any(name.startswith(f"{fields.root}.") for name in first.columns):
            fields = replace(fields, root=None)  # a flat export of the nested events
    decoded = Decoder(fields, PLAIN_RULE, None, reader.schemas).decode(_leading(first))
    names = list(dict.fromkeys(name for events in decoded for name in events.names))
    # A file to predict has no target "Y", which must not claim the model's feature "y".
    learnt = {name for model in models for name in (*model.features, *model.categories)}
    fields = fields.spelled_as(set(names) - learnt)
    if learn and names and reader.kind in ("table", "parquet", "arff"):
        # An option that a saved model brought along need not match a later file.
        excused = stored.absent((), named(models)) if stored else []
        for name in (fields.target, *fields.absent(names, named(models))):
            if name not in names and name not in excused:
                may_be_data = reader.kind == "table" and "column 1" not in names
                hint = _NO_HEADER if name == fields.target and may_be_data else ""
                raise SettingsError(
                    f"no column is named {name!r}; the columns are {listed(names)}{hint}"
                )
    index = reader.index
    is_wanted = not learn or index in (*learnt, *named(models), *fields.only)
    if index and not is_wanted and fields.role(index) == "feature":
        reader.notes.append(
            f"{index!r} names the rows, and is left out unless --field asks for it."
        )
        return replace(fields, ignore=(*fields.ignore, index))
    return fields


def fit_models(models: Collection[Model], fields: Fields, reader: FileReader) -> None:
    """Give new models the settings that the file implies. A trained model stays as it is."""
    names = [name for name in reader.categorical if fields.role(name) == "feature"]
    for model in () if any(model.classes for model in models) else models:
        if names:
            setattr(model, "categorical", [*dict.fromkeys(declared([model]) + names)])  # noqa: B010
        if reader.sparse:
            setattr(model, "sparse", True)  # noqa: B010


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


def _leading(block: Block) -> Block:
    if isinstance(block, Documents):
        return Documents(block.values[:_LEADING], block.lines[:_LEADING])
    return block if isinstance(block, Columns) else block[:_LEADING]
