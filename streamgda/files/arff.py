"""ARFF, dense and sparse, as Weka and MOA write it."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from streamgda.data.limits import MAX_FEATURES
from streamgda.data.table import Coded, encode, recode
from streamgda.data.values import is_missing_text, read_number
from streamgda.events.blocks import Columns
from streamgda.files.base import FileError, FileReader
from streamgda.files.lines import LineStream
from streamgda.files.words import MOST_CELLS, find_words, line_series

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_WORD = rf"{_QUOTED}|[^\s,{{}}]+"
_UP_TO_COMMENT = rf"""^((?:{_QUOTED}|[^\s,{{}}%'"][^\s,{{}}]*|[\s,{{}}])*)%.*$"""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_WORD})\s*(?:\{{(.*)\}}.*|(\w+).*)", re.IGNORECASE)
_NUMERIC, _TEXT = ("numeric", "real", "integer"), ("string", "date")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


class Arff(FileReader):
    kind = "arff"

    def __init__(self, text: LineStream) -> None:
        super().__init__()
        self._types: dict[str, list[str] | str] = {}  # a nominal attribute's values, or a keyword
        self._body = self._read_header(text)
        next(self._body)
        self.target = list(self._types)[-1]
        nominal = {name: kind for name, kind in self._types.items() if isinstance(kind, list)}
        self.categorical = [
            name
            for name, values in nominal.items()
            if any(is_missing_text(v) or read_number(v) is not None for v in values)
        ]

    def _read_header(self, text: LineStream) -> Iterator[tuple[pl.Series, int]]:
        """Pauses at the end of the header, and then gives lines with the first one's number."""
        blocks = ((line_series(block), block.first) for block in text.blocks())
        for lines, first in blocks:
            for at, line in enumerate(map(str.strip, lines)):
                if line[:5].lower() == "@data" and self._types:
                    yield lines[:0], first
                    yield lines[at + 1 :], first + at + 1
                    yield from blocks
                    return
                if line and not line.lower().startswith(("%", "@relation")):
                    self._add_attribute(line, first + at)
        raise FileError("the ARFF header does not end in a line @data")

    def _add_attribute(self, line: str, number: int) -> None:
        found = _ATTRIBUTE.fullmatch(line)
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

    def _blocks(self, as_text: bool) -> Iterator[Columns]:
        size = max(MOST_CELLS // len(self._types), 1)
        for lines, first in self._body:
            if lines.str.contains("%", literal=True).any():
                lines = lines.str.replace(_UP_TO_COMMENT, "${1}")
            for start in range(0, len(lines), size):
                block = self._read_rows(lines[start : start + size], first + start)
                if len(block.lines) or block.broken:
                    yield block

    def _read_rows(self, lines: pl.Series, first: int) -> Columns:
        """A dense row lists every value. A sparse one has braces, and an index before each."""
        width, is_sparse = len(self._types), lines.str.contains(r"^\s*\{")
        lines = lines.str.replace(r"^\s*\{[\s,]*\}", "{0 \0}")  # a row of zeros still needs a word
        texts, rows, places, numbers = find_words(lines, _WORD, first)
        sparse, counts = is_sparse.to_numpy()[numbers - first], np.bincount(rows)
        closed = lines.str.contains(r"\}[\s,]*$").to_numpy()[numbers - first]
        floats = texts.str.strip_chars("'\"").replace("\0", "0").cast(pl.Float64, strict=False)
        values = np.append(floats.to_numpy(), 0)  # the last stands for what a sparse row leaves out
        cells = np.flatnonzero(~sparse[rows] | (places % 2 == 1))
        columns = np.where(sparse[rows[cells]], values[cells - 1], places[cells])
        inside = (columns >= 0) & (columns < width) & (columns == np.floor(columns))
        bad = np.where(sparse, (counts % 2 == 1) | ~closed, counts != width)
        bad[rows[cells[~inside]]] = True
        broken = {
            int(numbers[row]): f"expected {{index value, ...}} with indices below {width}"
            if sparse[row]
            else f"expected {width} values but found {counts[row]}"
            for row in np.flatnonzero(bad)
        }
        words = np.full((width, len(numbers)), len(texts))
        words[columns[inside].astype(int), rows[cells[inside]]] = cells[inside]
        texts = pl.concat([texts, pl.Series(["\0"])])
        readable = np.append(floats.is_not_null().to_numpy(), True) | (texts == "?").to_numpy()
        found = {
            name: values[picked]
            if kind in _NUMERIC and readable[picked].all() and not self.expected.is_exact(name)
            else self._text_column(name, texts.gather(picked))
            for (name, kind), picked in zip(self._types.items(), words[:, ~bad], strict=True)
        }
        return Columns(found, numbers[~bad], broken)

    def _text_column(self, name: str, cells: pl.Series) -> Any:
        kind, coded = self._types[name], encode(cells)
        nominal = kind if isinstance(kind, list) else []
        zero = nominal[0] if nominal else "0" if kind in _NUMERIC else ""
        values = [zero if value == "\0" else _unquote(value) for value in coded.values]
        codes = recode(coded.codes, [-1 if v == "?" else n for n, v in enumerate(coded.values)])
        return Coded(codes, values, declared=bool(nominal))


def _unquote(word: str) -> str:
    if len(word) < 2 or word[0] not in "'\"" or word[-1] != word[0]:
        return word
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), word[1:-1])
