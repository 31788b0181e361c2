"""ARFF, dense and sparse, as Weka and MOA write it."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from streamgda.data.limits import MAX_FEATURES
from streamgda.data.table import Coded, encode, recode
from streamgda.data.values import is_missing_text, read_number
from streamgda.events.blocks import Columns
from streamgda.events.decoder import MAX_CELLS
from streamgda.events.fields import DEFAULT_WEIGHT
from streamgda.files.base import FileError, FileReader, with_broken
from streamgda.files.lines import Lines, LineStream

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_WORD = rf"{_QUOTED}|[^\s,{{}}]+"
_WHOLE_WORD = rf"""(?:{_QUOTED}|[^\s,{{}}%'"][^\s,{{}}]*)"""  # no comment, and no stray quote
_UP_TO_COMMENT = rf"^((?:{_WHOLE_WORD}|[\s,{{}}])*)%.*$"
_ATTRIBUTE = re.compile(
    rf"@attribute\s+({_WORD})\s*(?:\{{((?:{_WORD}|[\s,])*+)\}}|(\w+)\s*({_WHOLE_WORD})?)", re.I
)
_WEIGHTED = r"^(.*[^\s,])[\s,]+\{\s*([^\s,{}]+)\s*\}[\s,]*$"
_DATE_CODES = {"yyyy": "%Y", "yy": "%y", "MMM": "%b", "MM": "%m", "dd": "%d"}  # Java's and C's
_DATE_CODES |= {"HH": "%H", "mm": "%M", "ss": "%S", "'": ""}
_NUMERIC, _TEXT = ("numeric", "real", "integer"), ("string", "date")
_ABSENT = "\0"  # the word for what a sparse row leaves out
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


class Arff(FileReader):
    kind = "arff"

    def __init__(self, text: LineStream) -> None:
        super().__init__()
        self._types: dict[str, list[str] | str] = {}  # a nominal attribute's values, or a keyword
        self._date_formats: dict[str, str] = {}
        blocks = text.blocks()
        self._body = chain([self._read_header(blocks)], blocks)
        self.target = list(self._types)[-1]
        nominal = {name: kind for name, kind in self._types.items() if isinstance(kind, list)}
        self.categorical = [
            name
            for name, values in nominal.items()
            if any(is_missing_text(v) or read_number(v) is not None for v in values)
        ]

    def _read_header(self, blocks: Iterator[Lines]) -> Lines:
        """Returns what follows it in its last block."""
        for block in blocks:
            lines = block.utf8().splitlines(keepends=True)
            for at, line in enumerate(line.decode().strip() for line in lines):
                if line[:5].lower() == "@data" and self._types:
                    return Lines(b"".join(lines[at + 1 :]), block.first + at + 1, block.last)
                if line and not line.lower().startswith(("%", "@relation")):
                    self._add_attribute(line, block.first + at)
        raise FileError("the ARFF header does not end in a line @data")

    def _add_attribute(self, line: str, number: int) -> None:
        found = _ATTRIBUTE.match(line)
        if not found or (found[3] and found[3].lower() not in _NUMERIC + _TEXT):
            raise FileError(
                f"line {number} is not @data, nor an ARFF attribute that is numeric, nominal,"
                f" a string or a date: {line!r:.80}"
            )
        if (name := _unquote(found[1])) in self._types:
            raise FileError(f"line {number} declares the attribute {name!r} again")
        if len(self._types) == 8 * MAX_FEATURES:
            raise FileError(f"there are too many attributes: a model takes {MAX_FEATURES:,}")
        values = [*map(_unquote, re.findall(_WORD, found[2] or ""))]
        self._types[name] = found[3].lower() if found[3] else values
        if self._types[name] == "date" and found[4]:
            codes = re.compile("|".join(_DATE_CODES))
            self._date_formats[name] = codes.sub(lambda it: _DATE_CODES[it[0]], _unquote(found[4]))

    def _blocks(self, as_text: bool) -> Iterator[Columns]:
        size = max(MAX_CELLS // len(self._types), 1)
        for block in self._body:
            if (regular := self._read_regular(block)) is not None:
                yield self._checked(regular)
                continue
            lines = pl.Series(block.split(), dtype=pl.Binary).cast(pl.String)
            if b"%" in block.data:
                lines = lines.str.replace(_UP_TO_COMMENT, "${1}")
            for start in range(0, len(lines), size):
                rows = self._read_rows(lines[start : start + size], block.first + start)
                if len(rows.lines) or rows.broken:
                    yield self._checked(rows)

    def _checked(self, block: Columns) -> Columns:
        """A row with a nominal value that the header does not declare is a bad row."""
        broken = {}
        for name, declared in self._types.items():
            if isinstance(declared, list):
                codes, values, _ = block.columns[name]
                strange = {*values}.difference(declared)
                used = [code for code, value in enumerate(values) if value in strange]
                for row in np.flatnonzero(np.isin(codes, used)) if used else ():
                    reason = f"{values[codes[row]]!r:.60} is not among the values of {name!r}"
                    broken[int(block.lines[row])] = reason
        return with_broken(block, broken)

    def _read_regular(self, block: Lines) -> Columns | None:
        """A short cut, if every line is a dense row that commas alone cut into its words."""
        data = block.utf8()
        if not data or b"%" in data or b"{" in data:
            return None
        if data.endswith((b",\n", b",\r\n")):  # as MOA writes
            data = data.replace(b",\r\n", b"\n").replace(b",\n", b"\n")
        gaps = b"?" in data
        numbers = (self._is_measured(name) and not gaps for name in self._types)
        schema = {str(i): pl.Float64 if number else pl.String for i, number in enumerate(numbers)}
        try:
            data = b"%b\n%b" % (",".join(schema).encode(), data)
            frame = pl.read_csv(data, schema=schema, quote_char=None)
        except pl.exceptions.PolarsError:
            return None
        if any(cells.has_nulls() for cells in frame):
            return None
        columns = dict(zip(self._types, map(self._column, self._types, frame), strict=True))
        texts = (frame[str(i)].unique() for i, c in enumerate(columns.values()) if type(c) is Coded)
        if not all(words.str.contains(f"^ *{_WHOLE_WORD} *$").all() for words in texts):
            return None
        return Columns(columns, block.first + np.arange(frame.height))

    def _read_rows(self, lines: pl.Series, first: int) -> Columns:
        """A dense row lists every value. A sparse one has braces, and an index before each."""
        weights = None
        if lines.str.contains(_WEIGHTED).any():
            parts = lines.str.extract_groups(_WEIGHTED).struct
            lines, weights = parts[0].fill_null(lines), parts[1]
        width, sparse = len(self._types), lines.str.contains(r"^\s*\{").to_numpy()
        closed = lines.str.contains(r"\}[\s,]*$").to_numpy()
        lists = lines.str.extract_all(_WORD)
        counts = lists.list.len().to_numpy().astype(int)
        words = pl.concat([lists.explode(empty_as_null=False), pl.Series([_ABSENT])])
        rows = np.repeat(np.arange(len(lines)), counts)
        places = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
        values = np.flatnonzero(~sparse[rows] | (places % 2 == 1))
        rows, indices = rows[values], words[values - 1].cast(pl.Int64, strict=False).fill_null(-1)
        slots = np.where(sparse[rows], indices.to_numpy(), places[values])
        good = np.where(sparse, (counts % 2 == 0) & closed, counts == width)
        good[rows[(slots < 0) | (slots >= width)]] = False
        broken = {
            first + row: f"expected {{index value, ...}} with indices below {width}"
            if sparse[row]
            else f"expected {width} values but found {counts[row]}"
            for row in np.flatnonzero(~good & (sparse | (counts > 0))).tolist()
        }
        picks, kept = np.full((width, len(lines)), len(words) - 1, np.uint32), good[rows]
        picks[slots[kept], rows[kept]] = values[kept]
        floats = np.append(words[:-1].cast(pl.Float64, strict=False).to_numpy(), 0)
        columns = {}
        for name, picked in zip(self._types, picks[:, good], strict=True):
            plain = self._is_measured(name) and not np.isnan(numbers := floats[picked]).any()
            columns[name] = numbers if plain else self._column(name, words[picked])
        if weights is not None:
            columns[DEFAULT_WEIGHT] = encode(weights.filter(good))
        return Columns(columns, first + np.flatnonzero(good), broken)

    def _is_measured(self, name: str) -> bool:
        return self._types[name] in _NUMERIC and not self.expected.is_exact(name)

    def _column(self, name: str, words: pl.Series) -> Any:
        if self._is_measured(name):
            numbers = words.cast(pl.Float64, strict=False)
            if not numbers.has_nulls() or numbers.null_count() == (words == "?").sum():
                return numbers.to_numpy()
        kind, coded = self._types[name], encode(words)
        nominal = kind if isinstance(kind, list) else []
        zero = nominal[0] if nominal else "0" if kind in _NUMERIC else ""
        written = [word.strip() for word in coded.values]
        codes = recode(coded.codes, [-1 if word == "?" else n for n, word in enumerate(written)])
        values = [zero if word in (_ABSENT, "?") else _unquote(word) for word in written]
        if name in self._date_formats:
            values = _iso_dates(values, self._date_formats[name])
        return Coded(codes, values, declared=bool(nominal) or kind == "string")


def _iso_dates(texts: list[str], format: str) -> list[str]:
    """Those that do not fit the format stay as they are."""
    written = pl.Series(texts, dtype=pl.String)
    try:
        times = written.str.to_datetime(format, strict=False)
    except pl.exceptions.PolarsError:
        return texts
    return times.dt.to_string("%F %T").fill_null(written).to_list()


def _unquote(word: str) -> str:
    if len(word) < 2 or word[0] not in "'\"" or word[-1] != word[0]:
        return word
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), word[1:-1])
