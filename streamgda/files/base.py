"""What every reader offers, whatever the file's format."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any, ClassVar, TypeVar

import msgspec
import numpy as np

from streamgda.data.table import Coded
from streamgda.data.values import is_missing_text, plain
from streamgda.errors import SettingsError, StreamGDAError
from streamgda.events.blocks import Block, Columns, Documents, Record
from streamgda.events.codecs import Schemas

_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
_MOST_ZEROS = 1000  # that a record spells out

Item = TypeVar("Item")


class FileError(StreamGDAError):
    """A file cannot be read at all, or could be read in more than one way."""


class Spelling(msgspec.Struct, frozen=True):
    """How one column of numbers is written."""

    decimal: str = ""  # decides only what reads both ways, such as 1,234; empty while unknown
    unit: str = ""
    guessed: bool = False

    @property
    def plain(self) -> bool:
        return self.decimal != "," and not self.unit


# Columns that are expected in any letter case, with the spelling of those learnt as numbers.
Known = Mapping[str, Spelling | None]


@dataclass(frozen=True)
class Dialect:
    """What a file may not show about itself."""

    decimal: str | None = None
    header: bool = True
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise SettingsError(f"the decimal mark must be '.' or ',', not {self.decimal!r}")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise SettingsError(f"there is no text encoding named {self.encoding!r}") from None


@dataclass(frozen=True)
class Expected:
    """What the caller knows of a file's columns. Names match in any letter case."""

    header: Collection[str] = ()  # a line that holds one of these is the header
    exact: Collection[str] = ()  # kept as written, such as labels and long ids
    known: Known = field(default_factory=dict)  # keeps a table in step with the model it is for
    missing: Collection[str] = ()  # further words that mean a gap

    def is_exact(self, name: str) -> bool:
        return any(name.casefold() == exact.casefold() for exact in self.exact)


class FileReader:
    """An open file, to be read once, through either `blocks` or `records`."""

    kind: ClassVar[str] = ""

    def __init__(self) -> None:
        self.notes: list[str] = []  # decisions about the file that its owner should see
        self.categorical: list[str] = []  # columns of text, though some cells look like numbers
        self.spellings: dict[str, Spelling] = {}  # of a table's columns of numbers
        self.expected = Expected()
        self.threads: Executor | None = None
        self.share_read: Callable[[], float | None] = lambda: (
            None
        )  # only the reading thread may ask
        self._progress: float | None = None
        self.target: str | None = None  # where the format itself names one
        self.index: str | None = None  # a column that only names the rows
        self.sparse = False  # an absent feature is zero
        self.topic: str | None = None
        self.labels_topic: str | None = None
        self.schemas: Schemas | None = None  # of a recording, as far as it has been read

    def blocks(self) -> Iterator[Block]:
        """The content in file order."""
        return self.ahead(self._read(as_text=False))

    def progress(self) -> float | None:
        """The share that has been read so far, if it is known."""
        return self._progress

    def ahead(self, items: Iterator[Item]) -> Iterator[Item]:
        """Make the next item, a block or what comes of one, while this one is in use."""
        return items if self.threads is None else _read_ahead(items, self.threads)

    def records(self) -> Iterator[tuple[Sequence[Record], Mapping[int, str]]]:
        """The content as records that mean the same, and the lines left out, with reasons."""
        for block in self._read(as_text=True):
            if isinstance(block, Columns):
                yield _numbered(self._as_json(block), block), block.broken
            elif isinstance(block, Documents):
                yield _numbered(block.values, block), {}
            else:
                yield block, {}

    def _read(self, as_text: bool) -> Iterator[Block]:
        for block in self._blocks(as_text):
            self._progress = self.share_read()
            if isinstance(block, Columns) and self.categorical:
                # NA is still a gap in a column that nobody declared.
                found = (name for name in self.categorical if name in block.columns)
                gapped = {name: _with_gaps(block.columns[name]) for name in found}
                block = replace(block, columns={**block.columns, **gapped})
            yield block

    def _blocks(self, as_text: bool) -> Iterator[Block]:
        """With `as_text`, numbers keep all the digits that they are written with."""
        raise NotImplementedError

    def _as_json(self, block: Columns) -> list[bytes]:
        columns = [_json_values(it, name in self.spellings) for name, it in block.columns.items()]
        rows = map(dict, map(zip, repeat(list(block.columns)), zip(*columns, strict=True)))
        if self.sparse and len(columns) > _MOST_ZEROS:
            return [msgspec.json.encode({k: v for k, v in r.items() if v != 0}) for r in rows]
        return list(map(msgspec.json.encode, rows))


def only_broken(broken: Mapping[int, str]) -> Columns:
    return Columns({}, np.empty(0, dtype=np.int64), broken)


def with_broken(block: Columns, broken: Mapping[int, str]) -> Columns:
    """The block with these lines as bad rows, and no longer among its own."""
    if not broken:
        return block
    kept = ~np.isin(block.lines, list(broken))
    columns = {
        name: it._replace(codes=it.codes[kept]) if isinstance(it, Coded) else it[kept]
        for name, it in block.columns.items()
    }
    return Columns(columns, block.lines[kept], {**block.broken, **broken})


def _with_gaps(column: Coded) -> Coded:
    values = ["" if is_missing_text(value) else value for value in column.values]
    return column if column.declared else column._replace(values=values)


def _read_ahead(items: Iterator[Item], threads: Executor) -> Iterator[Item]:
    coming = threads.submit(next, items, None)
    while (item := coming.result()) is not None:
        coming = threads.submit(next, items, None)
        yield item


def _numbered(values: Sequence[Any], block: Columns | Documents) -> list[Record]:
    lines = block.lines.tolist()
    return [Record("", 0, n, -1, None, value) for n, value in zip(lines, values, strict=True)]


def _json_values(column: Any, numbers: bool) -> list[Any]:
    if isinstance(column, Coded):
        values = [_json_value(value, numbers) for value in column.values] + [None]
        return list(map(values.__getitem__, column.codes.tolist()))
    values = column.tolist() if isinstance(column, np.ndarray) else column
    return [_json_value(value, numbers) for value in values]


def _json_value(value: Any, numbers: bool) -> Any:
    value = plain(value)
    if isinstance(value, float) and math.isinf(value):
        return str(value)  # JSON has no infinity, and null would hide it
    if numbers and isinstance(value, str) and _JSON_NUMBER.fullmatch(value):
        return msgspec.Raw(value)
    return None if value == "" else value
