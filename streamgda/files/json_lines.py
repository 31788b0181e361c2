"""JSON Lines, which is also what kafka-console-consumer writes by default."""

from collections.abc import Callable, Iterator
from operator import attrgetter
from types import NoneType
from typing import Any

import msgspec
import numpy as np

from streamgda.data.table import Coded
from streamgda.events.blocks import Block, Columns, Documents
from streamgda.files.base import Reader
from streamgda.files.text import Lines, Text, as_bytes

_LINES_TO_SAMPLE = 50
_NUMBER, _EXACT_NUMBER, _WORD = float | None, int | float | None, str | bool | None
_SCALAR = int | float | str | bool | None


class JsonLines(Reader):
    """Gives lines as they are. A block of flat objects that share their keys becomes columns."""

    kind = "jsonl"

    def __init__(self, text: Text) -> None:
        super().__init__()
        self._text = text

    def _blocks(self, exact: Callable[[str], bool] | None) -> Iterator[Block]:
        for lines in self._text.blocks():
            values, numbers = _filled_lines(lines)
            if values:
                columns = exact and _as_columns(values, exact)
                yield Columns(columns, numbers) if columns else Documents(values, numbers)


def _filled_lines(lines: Lines) -> tuple[list[bytes], Any]:
    values = as_bytes(lines.text).split(b"\n")[:-1]
    numbers = lines.first + np.arange(len(values))
    if all(map(bytes.strip, values)):
        return values, numbers
    filled = [i for i, value in enumerate(values) if value.strip()]
    return [values[i] for i in filled], numbers[filled]


def _as_columns(values: list[bytes], exact: Callable[[str], bool]) -> dict[str, Any] | None:
    """Decode into structs, which is much quicker than into dicts. None if any line differs."""
    try:
        sample = list(map(msgspec.json.Decoder(dict).decode, values[:_LINES_TO_SAMPLE]))
        types = {name: _field_type(name, sample, exact(name)) for name in sample[0]}
        slots = {f"field{i}": name for i, name in enumerate(types)}
        fields = [(slot, types[name]) for slot, name in slots.items()]
        shape = msgspec.defstruct("Row", fields, rename=slots, forbid_unknown_fields=True, gc=False)
        rows = list(map(msgspec.json.Decoder(shape).decode, values))
    except (ValueError, RecursionError):
        return None
    return {name: _column(rows, attrgetter(slot), types[name]) for slot, name in slots.items()}


def _field_type(name: str, sample: list[dict[str, Any]], exact: bool) -> Any:
    seen = {type(row.get(name)) for row in sample} - {NoneType}
    if seen and seen <= {int, float}:
        return _EXACT_NUMBER if exact else _NUMBER
    return _WORD if seen and seen <= {str, bool} else _SCALAR


def _column(rows: list[Any], field: Callable[[Any], Any], field_type: Any) -> Any:
    if field_type == _NUMBER:
        return np.fromiter(map(field, rows), np.float64, len(rows))  # None becomes NaN
    values = list(map(field, rows))
    if field_type == _SCALAR:
        return values  # as keys of a dict, true and 1 would be one value
    distinct = [value for value in dict.fromkeys(values) if value is not None]
    codes = dict(zip(distinct, range(len(distinct)), strict=True)) | {None: -1}
    return Coded(np.fromiter(map(codes.__getitem__, values), np.int32, len(values)), distinct)
