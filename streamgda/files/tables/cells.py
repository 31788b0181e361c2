"""Cutting delimited text into cells, with the true line number of every row.

Polars cuts a block whose quotes are all in order. Any other goes row by row.
"""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamgda.files.lines import LONGEST_LINE, Lines, lone_returns

_QUOTE, _RETURN, _LINE_FEED = b'"\r\n'
_FEW_ROWS = 100
_LONGEST_ROW = 1 << 22  # of several lines; past this, its opening quote is taken to be a stray one
_UNCLOSED = ['"']  # stands for the cells of a line whose quote is never closed

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))


class SplitRow(NamedTuple):
    line: int
    cells: list[str]
    next_line: int


class Cells(NamedTuple):
    """The rows of a block that have the right number of cells."""

    frame: pl.DataFrame  # columns are named by position
    lines: NDArray[np.int64]
    broken: dict[int, str]


def split_blocks(
    blocks: Iterable[Lines], separator: str, types: list[Any], line: int
) -> Iterator[Cells]:
    """Cut the text from `line` on into columns: of these types if that works, or else of text.

    The caller may change `types` between blocks. Parsing numbers at once saves a third.
    """
    width, held = len(types), b""  # a row whose quoted cell goes on in the next block
    for block in blocks:
        data = held + block.utf8()
        if not held and (line := max(line, block.first)) > block.first:
            data = b"".join(data.splitlines(keepends=True)[line - block.first :])
        if separator == " " and _QUOTE not in data:
            data = b"".join(_one_space(data))
        if (cells := _split_quickly(data, line, separator, types)) is not None:
            held = b""
            yield cells
        else:
            rows = list(split_rows(Lines(data, line, block.last), separator, width))
            yield gather(rows, width)
            done = rows[-1].next_line - line if rows else 0
            line, held = line + done, b"".join(data.splitlines(keepends=True)[done:])


def gather(rows: Iterable[SplitRow], width: int) -> Cells:
    """Empty cells past the last column do no harm."""
    good, lines, broken = [], [], {}
    for line, cells, _ in rows:
        if cells is _UNCLOSED:
            broken[line] = "a quote is never closed"
        elif len(cells) == width or filled(cells) <= width < len(cells):
            good.append(cells[:width])
            lines.append(line)
        elif filled(cells):
            broken[line] = f"expected {width} cells but found {len(cells)}"
    frame = pl.DataFrame(good, {str(i): pl.String for i in range(width)}, orient="row")
    return Cells(frame, np.array(lines, dtype=np.int64), broken)


def filled(cells: list[str]) -> int:
    """How many cells there are, up to the last one that holds something."""
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1].strip()), 0)


def split_rows(block: Lines, separator: str, width: int = 0) -> Iterator[SplitRow]:
    """The rows by the standard, but for one that only the next block can finish.

    Where the standard fails, a line is read alone, so that a stray quote swallows no good rows.
    """
    lines = _one_space(block.utf8()) if separator == " " else block.utf8().splitlines(keepends=True)
    if separator == " " and not width:
        lines = [line.removeprefix(b"# ") for line in lines]  # NumPy's mark before a header
    at = searched = 0
    while at < len(lines):
        if at >= searched:
            start, following = at, (lines[i].decode() for i in range(at, len(lines)))
            reader = csv.reader(following, delimiter=separator, skipinitialspace=True, strict=True)
            with suppress(csv.Error):
                for cells in reader:
                    end = start + reader.line_num
                    if end > at + 1 and width and not filled(cells) <= width <= len(cells):
                        break
                    yield SplitRow(block.first + at, cells, block.first + end)
                    at = end
            searched = start + reader.line_num - 1  # or many stray quotes take quadratic time
            goes_on = searched == len(lines) - 1 and not block.last
            if at == len(lines) or (goes_on and sum(map(len, lines[at:])) < _LONGEST_ROW):
                return
        cells = _split_leniently(lines[at].decode(), separator)
        yield SplitRow(block.first + at, cells, block.first + at + 1)
        at += 1


def _split_leniently(line: str, separator: str) -> list[str]:
    if separator == "\t" and line.count('"') == 1:  # most writers of TSV never quote
        return line.rstrip("\r\n").split(separator)
    escape = "\\" if '\\"' in line else None  # as R's write.table has it
    cells = next(csv.reader([line], delimiter=separator, escapechar=escape, skipinitialspace=True))
    return _UNCLOSED if cells and cells[-1].endswith(("\n", "\r")) else cells


def _one_space(data: bytes) -> list[bytes]:
    """The lines, with one space between the cells of those that have no quotes."""
    lines = data.splitlines(keepends=True)
    return [line if _QUOTE in line else b" ".join(line.split()) + b"\n" for line in lines]


def _split_quickly(data: bytes, line: int, separator: str, types: list[Any]) -> Cells | None:
    """The cells, if the quotes are in order and only a few rows have the wrong number of cells."""
    if is_changed := lone_returns(data) > 0:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    characters, width = np.frombuffer(data, np.uint8), len(types)
    cuts, ends = characters == ord(separator), np.flatnonzero(characters == _LINE_FEED)
    bounds = np.arange(len(ends) + 1)  # the line on which each row starts, and the one after all
    if _QUOTE in data:
        quotes, places = np.flatnonzero(characters == _QUOTE), np.flatnonzero(cuts)
        cuts[places] = np.searchsorted(quotes, places) % 2 == 0
        bounds = bounds[np.append(True, np.searchsorted(quotes, ends) % 2 == 0)]
        if not _enclose_cells(characters, quotes, separator):
            return None
        if (is_changed and len(bounds) <= len(ends)) or (separator == " " and b"\t" in data):
            return None
    lines, broken = line + bounds[:-1], dict[int, str]()
    if np.count_nonzero(cuts) != len(lines) * (width - 1):  # else Polars refuses any long row
        starts = np.append(0, ends + 1)[bounds]
        good = np.add.reduceat(cuts, starts[:-1], dtype=np.int32) == width - 1
        odd = np.flatnonzero(~good & ~np.isin(characters[starts[:-1]], [_RETURN, _LINE_FEED]))
        if len(odd) > _FEW_ROWS or (np.diff(bounds)[odd] > 1).any():
            return None
        texts = (Lines(data[starts[n] : starts[n + 1]], int(lines[n]), True) for n in odd)
        _, usable, broken = gather((next(split_rows(it, separator, width)) for it in texts), width)
        if len(usable):
            return None
        data, lines = characters[np.repeat(good, np.diff(starts))].tobytes(), lines[good]
    frame = _parse(data, separator, types)
    if frame is None or frame.height != len(lines):
        return None
    is_padded = separator == " " and any(column.has_nulls() for column in frame)
    return None if is_padded else Cells(frame, lines, broken)


def _enclose_cells(characters: NDArray[np.uint8], quotes: NDArray[np.intp], separator: str) -> bool:
    # The block ends in a line feed, so index -1 rightly stands for what precedes it.
    outside = characters[np.concatenate([quotes[0::2] - 1, quotes[1::2] + 1])]
    bounds = [ord(separator), _QUOTE, _RETURN, _LINE_FEED]
    return len(quotes) % 2 == 0 and bool(np.isin(outside, bounds).all())


def _parse(data: bytes, separator: str, types: list[Any]) -> pl.DataFrame | None:
    names = list(map(str, range(len(types))))
    data = b"%b\n%b" % (separator.join(names).encode(), data)
    for attempt in dict.fromkeys([tuple(types), (pl.String,) * len(types)]):
        with suppress(pl.exceptions.PolarsError):
            schema = dict(zip(names, attempt, strict=True))
            return pl.read_csv(data, separator=separator, schema=schema)
    return None
