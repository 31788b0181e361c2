"""CSV, TSV and their kin, as people save them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamgda.data.table import Coded, encode
from streamgda.events.blocks import Columns
from streamgda.files.base import FileError, Known, Reader, Spelling
from streamgda.files.header import find_header
from streamgda.files.rows import Cells, split_block, utf8
from streamgda.files.spelling import (
    SAMPLE_ROWS,
    classify,
    decimal_marks,
    non_numbers,
    respell,
    to_floats,
)
from streamgda.files.text import Lines, Text

_TOTAL = re.compile(r"\s*((grand )?totals?|sum)\s*:?\s*", re.IGNORECASE)


class Delimited(Reader):
    """Settles the dialect from the first block, then reads every block the same way."""

    kind = "csv"

    def __init__(self, text: Text, decimal: str | None, known: Known) -> None:
        super().__init__()
        utf8(text.head)
        if "\0" in text.head.text[:4]:
            raise FileError("line 1 is not UTF-8 text. Save it as CSV or JSON Lines in UTF-8")
        self._text, self._known = text, known
        self._header = header = find_header(text.head)
        names = [name or _stand_in(i, header.names) for i, name in enumerate(header.names)]
        self._names = _in_known_case(names, known)
        self._cells = self._split()
        first = next((cells for cells in self._cells if len(cells.lines) or cells.broken), None)
        if first is None:
            raise FileError(f"there are no rows below the header on line {header.line}")
        sample = first.frame.head(SAMPLE_ROWS)
        self._units, self.categorical = classify(dict(zip(self._names, sample, strict=True)), known)
        self.spellings = {name: Spelling(decimal or "", u) for name, u in self._units.items()}
        self._settled = decimal is not None
        self._settle_marks(sample, first.lines)
        self._first = self._without_units(first)
        self._add_notes()

    def _blocks(self, exact: Callable[[str], bool] | None) -> Iterator[Columns]:
        for cells in chain([self._first], self._cells):
            self._settle_marks(cells.frame, cells.lines)
            columns = {
                name: self._read_column(name, column, exact is None or exact(name))
                for given, name, column in zip(
                    self._header.names, self._names, cells.frame, strict=True
                )
                if given or not _blank(column).all()
            }
            if len(cells.lines) or cells.broken:
                yield Columns(columns, cells.lines, cells.broken)

    def _spells_numbers(self, name: str) -> bool:
        return name in self.spellings

    def _settle_marks(self, frame: pl.DataFrame, lines: NDArray[np.int64]) -> None:
        """A table may open with whole numbers, so this waits for the first points or commas."""
        if self._settled:
            return
        columns = dict(zip(self._names, frame, strict=True))
        marks = decimal_marks(columns, self._units, lines, self._header.separator, self._known)
        if marks is not None:
            self._settled, self.spellings = True, marks
            commas = [repr(name) for name, spelling in marks.items() if spelling.decimal == ","]
            if commas:
                which = "Numbers" if len(commas) == len(marks) else ", ".join(commas[:10])
                self.notes.append(f"{which}: read with a decimal comma.")

    def _add_notes(self) -> None:
        if self._header.below_title:
            self.notes.append(f"The header is on line {self._header.line}; all above is skipped.")
        self.notes += [
            f"Column {name!r} is read as numbers without the unit {spelling.unit!r}."
            for name, spelling in self.spellings.items()
            if spelling.unit
        ]

    def _split(self) -> Iterator[Cells]:
        header, unfinished = self._header, None
        for block in self._text.blocks(len(self._names)):
            if block.first < header.next_line:
                body = block.text.split("\n", header.next_line - 1)[-1]
                block = Lines(body, header.next_line, block.last)
            if unfinished is not None:
                block = Lines(unfinished.text + block.text, unfinished.first, block.last)
            cells = split_block(block, header.separator, len(self._names))
            unfinished = cells.unfinished
            cells = self._without_headers(_without_blanks(cells))
            yield self._without_totals(cells) if block.last else cells

    def _without_headers(self, cells: Cells) -> Cells:
        """Files that were joined end to end repeat their header."""
        rows = pl.Series(np.ones(cells.frame.height, dtype=bool))
        for name, column in zip(self._header.names, cells.frame, strict=True):
            if name:
                rows &= column.str.ends_with(name).fill_null(False)
                if not rows.any():
                    return cells
        names = self._header.names
        repeats = [
            row
            for row in rows.arg_true()
            if [(cell or "").strip("\ufeff ") for cell in cells.frame.row(row)] == names
        ]
        return _reject(cells, repeats, "repeats the header")

    def _without_totals(self, cells: Cells) -> Cells:
        if cells.frame.height < 2:
            return cells
        column = next(column for column in cells.frame if (column[-1] or "").strip())
        if _TOTAL.fullmatch(column[-1]) and (column == column[-1]).sum() == 1:
            return _reject(cells, [cells.frame.height - 1], "looks like a row of totals")
        return cells

    def _without_units(self, cells: Cells) -> Cells:
        """A first row with words in all columns of numbers, and several of those, is no sample."""
        words = 0
        for name, column in zip(self._names, cells.frame.head(1), strict=True):
            if name in self.spellings:
                plain = respell(column, self.spellings[name])
                if to_floats(plain).count():
                    return cells
                words += len(non_numbers(plain, to_floats(plain)))
        return _reject(cells, [0], "looks like a row of units") if words > 1 else cells

    def _read_column(self, name: str, cells: pl.Series, exact: bool) -> Any:
        spelling = self.spellings.get(name)
        if spelling is None:
            return _text(cells, None)
        if exact:
            return _text(cells, spelling)
        if spelling.plain and (numbers := _numbers(cells)) is not None:
            return numbers
        # Padding and decimal commas are common enough for a short cut past respell().
        quick = cells.str.strip_chars()
        if spelling.decimal == "," and not quick.str.contains(".", literal=True).any():
            quick = quick.str.replace(",", ".", literal=True)
        elif not spelling.plain:
            quick = respell(cells, spelling)
        numbers = _numbers(quick)
        if numbers is None:
            numbers = _numbers(respell(cells, spelling))
        return _text(cells, spelling) if numbers is None else numbers


def _stand_in(position: int, names: list[str]) -> str:
    name = f"column {position + 1}"
    while name in names:
        name += "_"
    return name


def _in_known_case(names: list[str], known: Known) -> list[str]:
    alike = Counter(name.casefold() for name in names)
    wanted = {name.casefold(): name for name in known if alike[name.casefold()] == 1}
    return [name if name in known else wanted.get(name.casefold(), name) for name in names]


def _numbers(cells: pl.Series) -> NDArray[np.float64] | None:
    """An array, if every cell is a number or missing."""
    numbers = to_floats(cells)
    if numbers.null_count() > cells.null_count() and len(non_numbers(cells, numbers)):
        return None
    return numbers.to_numpy()


def _text(cells: pl.Series, spelling: Spelling | None) -> Coded:
    """The cells as text, for the value rule to read. Each distinct one is tidied once."""
    codes, distinct, _ = encode(cells)
    values = (
        pl.Series(distinct, dtype=pl.String)
        .str.normalize("NFC")
        .str.replace_all("\xa0", " ", literal=True)
    )
    values = values.str.strip_chars().str.strip_chars_end("\0")
    if spelling is not None:
        values = respell(values, spelling)
    return Coded(codes, values.to_list())


def _blank(cells: pl.Series) -> pl.Series:
    return cells.str.contains(r"^\s*$").fill_null(True)


def _without_blanks(cells: Cells) -> Cells:
    blank = pl.Series(np.ones(cells.frame.height, dtype=bool))
    for column in cells.frame:
        blank &= _blank(column)
        if not blank.any():
            return cells
    return _without(cells, blank.arg_true().to_list())


def _without(cells: Cells, rows: list[int]) -> Cells:
    keep = np.ones(cells.frame.height, dtype=bool)
    keep[rows] = False
    return replace(cells, frame=cells.frame.filter(keep), lines=cells.lines[keep])


def _reject(cells: Cells, rows: list[int], reason: str) -> Cells:
    broken = cells.broken | dict.fromkeys(cells.lines[rows].tolist(), reason)
    return replace(_without(cells, rows), broken=dict(sorted(broken.items())))
