"""Samples and their predictions as rows of plain data, for while they wait for a label."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamgda.data.steps import NO_LABEL, Predictions
from streamgda.data.table import MISSING, Table
from streamgda.data.values import ValueRule
from streamgda.models.base import Model
from streamgda.stream.baselines import BASELINES

# One row for each sample: the label that each model and baseline predicted, and then, class by
# class, each model's probability followed by its votes. Classes are the partition's, which only
# grow, so a shorter row stays valid.
Packed = NDArray[np.float64]
PackedLayout = dict[str, int]  # by model and baseline, how many numbers it has for one class

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder().decode


def layout_of(models: Mapping[str, Model]) -> PackedLayout:
    return {name: 1 + model.voters for name, model in models.items()} | dict.fromkeys(BASELINES, 0)


def pack(
    predictions: Mapping[str, Predictions], rows: NDArray[np.int64], layout: PackedLayout
) -> Packed:
    classes = max(one.probabilities.shape[1] for one in predictions.values())
    packed = np.zeros((len(rows), len(layout) + classes * sum(layout.values())), "<f8")
    for name, (best, chances) in unpack(packed, layout).items():
        best[:] = predictions[name].best[rows]
        if layout[name]:
            chances[:, 0] = predictions[name].probabilities[rows]
            chances[:, 1:] = predictions[name].votes[rows]
    return packed


def unpack(packed: Packed, layout: PackedLayout) -> dict[str, tuple[Packed, Packed]]:
    """By name, the labels (rows,) and the probabilities and votes (rows, 1 + voters, classes)."""
    width, start, views = sum(layout.values()), 0, {}
    classes = (packed.shape[1] - len(layout)) // width
    chances = packed[:, len(layout) :].reshape(len(packed), classes, width).transpose(0, 2, 1)
    for column, (name, size) in enumerate(layout.items()):
        views[name] = packed[:, column], chances[:, start : start + size]
        start += size
    return views


def recall(
    recalled: list[Packed], new: int, layout: PackedLayout, classes: Sequence[Hashable]
) -> dict[str, Predictions]:
    """Predictions for a table's rows: blank for the `new` ones, and then the recalled ones."""
    size = new + sum(map(len, recalled))
    predictions, known = {}, np.full(size, len(classes))
    for name, width in layout.items():
        probabilities = np.zeros((size, len(classes) if width else 0))
        votes = np.zeros((size, max(width - 1, 0), len(classes)))
        predictions[name] = Predictions(classes, probabilities, np.empty_like(known), known, votes)
    for packed in recalled:
        rows, new = slice(new, new + len(packed)), new + len(packed)
        for name, (best, chances) in unpack(packed, layout).items():
            predictions[name].best[rows] = best
            if layout[name]:
                predictions[name].probabilities[rows, : chances.shape[2]] = chances[:, 0]
                predictions[name].votes[rows, :, : chances.shape[2]] = chances[:, 1:]
    return predictions


def fill(blank: Predictions, answer: Predictions, numbers: list[int]) -> None:
    """Write an answer into the first rows. `numbers` are its classes among the partition's."""
    new = len(answer.best)
    in_order = numbers == list(range(len(numbers)))  # as a rule, and far quicker
    columns = slice(len(numbers)) if in_order else numbers
    blank.best[:new] = answer.best if in_order else np.append(numbers, NO_LABEL)[answer.best]
    blank.probabilities[:new, columns] = answer.probabilities
    if answer.votes.size:
        blank.votes[:new, :, columns] = answer.votes


def repack(packed: Packed, old: PackedLayout, new: PackedLayout) -> Packed:
    """The same predictions for other models. One that was not there has predicted nothing."""
    classes = (packed.shape[1] - len(old)) // sum(old.values())
    moved = np.zeros((len(packed), len(new) + classes * sum(new.values())), "<f8")
    before = unpack(packed, old)
    for name, (best, chances) in unpack(moved, new).items():
        best[:] = before[name][0] if name in old else NO_LABEL
        if shared := min(old.get(name, 0), new[name]):
            chances[:, :shared] = before[name][1][:, :shared]
    return moved


def blank_row(layout: PackedLayout, classes: int) -> bytes:
    return bytes(8 * (len(layout) + classes * sum(layout.values())))


def to_rows(packed: NDArray[Any]) -> list[bytes]:
    rows: list[bytes] = packed.view(f"V{packed.itemsize * packed.shape[1]}").ravel().tolist()
    return rows


def from_rows(rows: Sequence[bytes]) -> Packed:
    size = max(map(len, rows), default=0)
    data = b"".join([row.ljust(size, b"\0") for row in rows])
    return np.frombuffer(data, "<f8").reshape(len(rows), size // 8)


def pack_features(table: Table, rows: NDArray[np.int64], sparse: bool) -> list[bytes]:
    """Each row's features as a MessagePack map, which does not depend on the rest of its table."""
    names, numbers, codes = [*table.numeric, *table.textual], table.numbers[rows], table.codes[rows]
    if names and not (table.textual or sparse or np.isnan(numbers).any()):
        by_name, template, places = _template(tuple(names))
        packed = np.tile(template, (len(rows), 1))
        packed[:, places] = numbers[:, by_name].astype(">f8", order="C").view(np.uint8)
        return to_rows(packed)
    order = np.array(sorted(range(len(names)), key=lambda n: str(names[n])), np.int64)
    # Where absence means zero, a gap has to be written down.
    kept = np.hstack([numbers != 0 if sparse else numbers == numbers, codes != MISSING])
    at, columns = kept[:, order].nonzero()
    columns, numeric = order[columns], len(table.numeric)
    cells, is_text = np.empty((len(at), 2), object), columns >= numeric
    cells[:, 0] = np.fromiter(names, object, len(names))[columns]
    cells[~is_text, 1] = numbers[at[~is_text], columns[~is_text]]
    if table.textual:
        starts, text = np.cumsum([0, *map(len, table.categories)]), columns[is_text] - numeric
        values = np.array([*chain.from_iterable(table.categories)], object)
        cells[is_text, 1] = values[starts[text] + codes[at[is_text], text]]
    pairs = zip(cells[:, 0].tolist(), cells[:, 1].tolist(), strict=True)
    return [_encode(dict(islice(pairs, size))) for size in kept.sum(axis=1).tolist()]


def unpack_features(rows: list[bytes], rule: ValueRule, ignores: Callable[[Any], bool]) -> Table:
    """Without the fields that have come to be ignored while the samples waited."""
    first = _decode(rows[0])
    if first and {*map(len, rows)} == {len(rows[0])} and not any(map(ignores, first)):
        _, template, places = _template(tuple(first))
        packed = np.frombuffer(bytearray().join(rows), np.uint8).reshape(len(rows), -1)
        if len(template) == len(rows[0]) and all(map(rule.measures, first)):
            numbers = packed[:, places].copy("C").view(">f8").astype(np.float64)
            packed[:, places] = 0
            if (packed == template).all():
                return Table.from_numbers([*first], rule.blank(numbers))
    dicts = [*map(_decode, rows)]
    for name in filter(ignores, set().union(*dicts)):
        for row in dicts:
            row.pop(name, None)
    return Table.from_rows(dicts, rule)[0]


@lru_cache(16)
def _template(
    names: tuple[Hashable, ...],
) -> tuple[list[int], NDArray[np.uint8], NDArray[np.int64]]:
    """Maps of the same numeric features differ only in the bytes of their numbers, so NumPy can
    write and read them. This gives the names' order, the map with zeros, and where those are.
    """
    order = sorted(range(len(names)), key=lambda n: str(names[n]))
    template = np.frombuffer(_encode({names[n]: 0.0 for n in order}), np.uint8)
    ends = np.cumsum([len(_encode(names[n])) + 9 for n in order])
    return order, template, (ends[:, None] + len(template) - ends[-1] - np.arange(8, 0, -1)).ravel()
