"""From a table's cells to columns of numbers and of text."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any
from unicodedata import normalize

import numpy as np
import polars as pl

from streamgda.data.table import Coded, encode
from streamgda.data.values import is_missing_text, read_number
from streamgda.events.blocks import Columns
from streamgda.files.base import Dialect, Expected, FileError, FileReader, Spelling
from streamgda.files.lines import LineStream
from streamgda.files.tables import spelling
from streamgda.files.tables.cells import Cells, filled, split_blocks, split_rows
from streamgda.files.tables.layout import (
    LEADING_ROWS,
    SEPARATORS,
    TableLayout,
    find_layout,
    name_key,
)

_TOTAL = re.compile(r"\s*((grand )?totals?|sum)\s*:?\s*", re.IGNORECASE)
_FEWEST_ROW_NAMES = 10
Cutter = Callable[[list[Any]], Iterator[Cells]]  # takes the type that each column likely has


def open_delimited(text: LineStream, dialect: Dialect, expected: Expected) -> "TableReader":
    cuts = {s: split_rows(text.head, s) for s in SEPARATORS if s == "," or ord(s) in text.head.data}
    tables = {s: [*islice((r for r in cuts[s] if filled(r.cells)), LEADING_ROWS)] for s in cuts}
    layout = find_layout(tables, expected.header, dialect.header)
    blocks = text.blocks(len(layout.names))
    cut = partial(split_blocks, blocks, layout.separator, line=layout.first_line)
    return TableReader(layout, cut, dialect.decimal, expected)


class TableReader(FileReader):
    """Settles each column's type from the first block, then reads every block the same way."""

    kind = "table"

    def __init__(
        self, layout: TableLayout, cut: Cutter, decimal: str | None, expected: Expected
    ) -> None:
        super().__init__()
        self._layout, self.expected, self._settled = layout, expected, decimal is not None
        self._names = _column_names(layout.names, expected)
        self._types: list[Any] = [pl.String] * len(layout.names)
        tidy = (c for c in map(self._tidy, cut(self._types)) if len(c.lines) or c.broken)
        if (first := next(tidy, None)) is None:
            raise FileError("there are no rows below the header")
        self._cells = chain([first], tidy)
        sample = self._by_name(first.frame.head(spelling.SAMPLE_ROWS))
        features = {name: cells for name, cells in sample.items() if not expected.is_exact(name)}
        self._units, self.categorical = spelling.classify(features, expected, layout.separator)
        self.spellings = {name: Spelling(decimal or "", u) for name, u in self._units.items()}
        self._settle_marks(sample, first)
        self._note_start(sample, first)
        used = (i for i, name in self._names.items() if not _blank(sample[name]).all())
        if layout.names[at := next(used, 0)] == "" and all(layout.names[at + 1 :]):
            name = self._names[at]
            self.index = name if len(features) > at + 1 and _names_rows(sample[name]) else None

    def _blocks(self, as_text: bool) -> Iterator[Columns]:
        unnamed = {self._names[i] for i in self._names if not self._layout.names[i]}
        plain = {} if as_text or self._layout.suffix else dict(self._names)
        for cells in self._cells:
            texts = self._by_name(cells.frame)
            self._settle_marks(texts, cells)
            columns = {
                name: self._read_column(name, column, as_text)
                for name, column in texts.items()
                if name not in unnamed or not _blank(column).all()
            }
            plain = {i: name for i, name in plain.items() if self._is_plain(name, texts[name])}
            number = pl.Float64 if self._settled else pl.Int64  # a first mark must come as text
            self._types[:] = [number if i in plain else pl.String for i in range(len(self._types))]
            yield Columns(columns, cells.lines, cells.broken)
        last = cells.frame.row(-1) if len(cells.lines) else ()
        if _TOTAL.fullmatch(str(next(filter(None, last), ""))) and {None, ""} & set(last):
            self.notes.append(f"Line {cells.lines[-1]} looks like totals, but is read as a row.")

    def _is_plain(self, name: str, cells: pl.Series) -> bool:
        return name in self.spellings and self.spellings[name].plain and spelling.all_parse(cells)

    def _by_name(self, frame: pl.DataFrame) -> dict[str, pl.Series]:
        return {self._names[i]: column for i, column in enumerate(frame) if i in self._names}

    def _tidy(self, cells: Cells) -> Cells:
        """Without empty rows, and without the headers of files that were joined end to end."""
        frame, names = cells.frame, self._layout.names
        if suffix := self._layout.suffix:
            frame = frame.with_columns(frame[:, -1].str.strip_suffix(suffix))
        named = [(column, name) for column, name in zip(frame, names, strict=True) if name]
        words = [column for column, name in named if read_number(name) is None]  # 0, 1 may be data
        may_repeat = words and all(column.dtype == pl.String for column in words)
        if not may_repeat and any(c.dtype != pl.String and not c.has_nulls() for c in frame):
            return cells._replace(frame=frame)
        headers = _in_all((_holds(c, name) for c, name in named if may_repeat), len(frame))
        dropped = headers | _in_all(map(_blank, frame), len(frame))
        if not dropped.any():
            return cells._replace(frame=frame)
        broken = cells.broken | dict.fromkeys(cells.lines[headers].tolist(), "repeats the header")
        return Cells(frame.filter(~dropped), cells.lines[~dropped], dict(sorted(broken.items())))

    def _settle_marks(self, texts: dict[str, pl.Series], cells: Cells) -> None:
        """A table may open with whole numbers, so this waits for the first points or commas."""
        if self._settled:
            return
        separator, known = self._layout.separator, self.expected.known
        marks = spelling.decimal_marks(texts, self._units, cells.lines, separator, known)
        if marks is not None:
            self._settled, self.spellings = True, marks
            if commas := [repr(name) for name, found in marks.items() if found.decimal == ","]:
                which = "Numbers" if len(commas) == len(marks) else ", ".join(commas[:10])
                self.notes.append(f"{which}: read with a decimal comma.")

    def _note_start(self, sample: dict[str, pl.Series], first: Cells) -> None:
        if line := self._layout.below_title:
            self.notes.append(f"The header is on line {line}; all above is skipped.")
        if None in self._layout.names:
            self.notes.append("Each row starts with a name, as R writes it, which is left out.")
        for name, unit in self._units.items():
            if unit:
                self.notes.append(f"Column {name!r} is read as numbers without the unit {unit!r}.")
        for name in self.expected.header:
            if self.expected.is_exact(name) and name in sample and name in sample[name]:
                self.notes.append(
                    f"{name!r} is a column's name and one of its values. If the first line is"
                    " data, give --no-header."
                )
        tops = (sample[name][:1].item() or "" for name in self.spellings if len(first.lines))
        text = "".join(top for top in tops if not is_missing_text(top))
        if any(map(str.isalpha, text)) and not any(map(str.isdecimal, text)):
            self.notes.append(f"Line {first.lines[0]} may hold units, but is read as a row.")

    def _read_column(self, name: str, cells: pl.Series, as_text: bool) -> Any:
        found = self.spellings.get(name)
        if (
            found and not found.plain and self.expected.missing
        ):  # such as -99,9, before it is respelt
            cells = cells.set(spelling.among(cells, self.expected.missing), None)
        if found and not as_text:
            numbers = spelling.read_numbers(cells, found)
            if numbers is not None:
                return numbers
        coded = encode(cells)
        values = [normalize("NFC", value.strip(" \t\0")) for value in coded.values]
        if found:
            values = spelling.respell(pl.Series(values, dtype=pl.String), found).to_list()
        return Coded(coded.codes, values)


def _column_names(given: list[str | None], expected: Expected) -> dict[int, str]:
    """By position: the names as the model spells them, with a stand-in where there is none."""
    alike = Counter(name_key(name) for name in given if name)
    known = {name_key(name): name for name in expected.known if alike[name_key(name)] == 1}
    names = {}
    for i, name in enumerate(given):
        if name and name not in expected.known:
            bare = name.removeprefix("# ")
            name = known.get(name_key(name), bare if bare in expected.header else name)
        elif name == "":
            name = f"column {i + 1}"
            while name in alike:
                name += "_"
        if name is not None:
            names[i] = name
    return names


def _names_rows(cells: pl.Series) -> bool:
    """Whether these are like the row names that R's write.csv and pandas put first."""
    has_fractions = (spelling.to_floats(cells) % 1 > 0).any()
    return cells.n_unique() == len(cells) >= _FEWEST_ROW_NAMES and not has_fractions


def _blank(cells: pl.Series) -> pl.Series:
    is_text = cells.dtype == pl.String
    return cells.str.contains(r"^\s*$").fill_null(True) if is_text else cells.is_null()


def _holds(cells: pl.Series, name: str) -> pl.Series:
    if (number := read_number(name)) is not None:
        return spelling.to_floats(cells) == number
    return cells.str.strip_chars("\ufeff ") == name


def _in_all(tests: Iterator[pl.Series], size: int) -> Any:
    """The rows that pass the test of every column. Most often the first column rules out all."""
    rows = None
    for test in tests:
        passed = test.fill_null(False).to_numpy()
        if not (rows := passed if rows is None else rows & passed).any():
            break
    return np.zeros(size, bool) if rows is None else rows
