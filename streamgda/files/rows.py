"""Cutting delimited text into cells, with the true line number of every row.

Polars cuts a regular block. It cannot say where a block is irregular, so those go row by row.
"""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamgda.files.base import FileError
from streamgda.files.text import BLOCK_SIZE, Lines

_QUOTE, _LINE_FEED = b'"\n'


class Row(NamedTuple):
    line: int
    cells: list[str]
    text: str


class BadRow(NamedTuple):
    line: int
    reason: str


@dataclass(frozen=True)
class Cells:
    """The rows of a block that have the right number of cells, as text."""

    frame: pl.DataFrame  # columns are named by position
    lines: NDArray[np.int64]
    broken: dict[int, str]
    unfinished: Lines | None = None  # a row whose quoted cell goes on in the next block


def utf8(block: Lines) -> bytes:
    """The block's bytes. One foreign byte casts doubt on the whole table, so it is refused."""
    try:
        return block.text.encode()
    except UnicodeEncodeError as error:
        line = block.first + block.text.count("\n", 0, error.start)
        raise FileError(
            f"line {line} is not UTF-8 text. Save it as CSV or JSON Lines in UTF-8"
        ) from None


def split_block(block: Lines, separator: str, width: int) -> Cells:
    """Cut a block into `width` columns. Empty cells past the last column do no harm."""
    frame = _split_regular(utf8(block), separator, width)
    if frame is not None:
        return Cells(frame, block.first + np.arange(frame.height), {})
    rows, lines, broken, unfinished = [], [], {}, None
    for row in split_rows(block, separator, width):
        if isinstance(row, Lines):
            unfinished = row
        elif isinstance(row, BadRow):
            broken[row.line] = row.reason
        elif len(row.cells) == width or (len(row.cells) > width and is_blank(row.cells[width:])):
            rows.append(row.cells[:width])
            lines.append(row.line)
        elif not is_blank(row.cells):
            broken[row.line] = f"expected {width} cells but found {len(row.cells)}"
    frame = pl.DataFrame(rows, {str(i): pl.String for i in range(width)}, orient="row")
    return Cells(frame, np.array(lines, dtype=np.int64), broken, unfinished)


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def split_rows(block: Lines, separator: str, width: int = 0) -> Iterator[Row | BadRow | Lines]:
    """Each row of a block, and last, as a block, any row that only the next block can finish."""
    lines = block.split()
    at = searched = 0
    while at < len(lines):
        number, line, used = block.first + at, lines[at], 1
        cells = _split_line(line, separator)
        if cells is None and at >= searched:
            cells, used = _split_lines(lines, at, separator)
            line = "\n".join(lines[at : at + used])
            open_ended = cells is None and at + used == len(lines)
            if open_ended and not block.last and len(line) < BLOCK_SIZE:
                yield Lines(line + "\n", number, last=False)
                return
            if cells is not None and _are_rows(lines[at : at + used], separator, width):
                cells, line, used = lines[at].split(separator), lines[at], 1
            searched = at + used - 1  # so that many stray quotes cannot take quadratic time
        if cells is None:
            yield BadRow(number, "a quote is never closed, or its cell is too long")
            at += 1
        else:
            yield Row(number, cells, line)
            at += used


def _are_rows(lines: list[str], separator: str, width: int) -> bool:
    """Whether lines between two quotes, such as inch marks, are whole rows and not one cell."""
    unlikely_in_text = separator == "\t" or width > 3
    return unlikely_in_text and all(line.count(separator) == width - 1 for line in lines)


def _split_line(line: str, separator: str) -> list[str] | None:
    """The cells of one line, or None if it ends inside quotes."""
    if '"' not in line:
        return line.split(separator)
    try:
        cells = next(csv.reader([line + "\n"], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return None
    return None if cells[-1].endswith("\n") else cells


def _split_lines(lines: list[str], at: int, separator: str) -> tuple[list[str] | None, int]:
    """The cells of a row that spans lines, and how many lines were read."""
    following = (lines[i] + "\n" for i in range(at, len(lines)))
    # Strict, or a stray quote would swallow the good rows up to the next quote in silence.
    reader = csv.reader(following, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return None, reader.line_num


def _split_regular(data: bytes, separator: str, width: int) -> pl.DataFrame | None:
    """The cells, if every line is one well-quoted row of `width` cells."""
    characters = np.frombuffer(data, np.uint8)
    separators, ends = characters == ord(separator), characters == _LINE_FEED
    rows, cuts = np.count_nonzero(ends), np.count_nonzero(separators)
    if _QUOTE in data:
        quotes = np.flatnonzero(characters == _QUOTE)
        opening, closing = quotes[0::2], quotes[1::2]
        # The block ends in a line feed, so index -1 rightly stands for what precedes it.
        outside = np.concatenate([characters[opening - 1], characters[closing + 1]])
        if (
            len(opening) != len(closing)
            or not np.isin(outside, [ord(separator), _QUOTE, _LINE_FEED]).all()
            or _count_between(ends, opening, closing)
        ):
            return None
        cuts -= _count_between(separators, opening, closing)
    # Polars refuses a long row, so with the right total there is no short one either.
    if cuts != rows * (width - 1):
        return None
    header = separator.join(map(str, range(width))).encode()
    try:
        frame = pl.read_csv(header + b"\n" + data, separator=separator, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None
    return frame if frame.height == rows else None


def _count_between(
    marks: NDArray[np.bool_], starts: NDArray[np.intp], ends: NDArray[np.intp]
) -> int:
    places = np.flatnonzero(marks)
    return int((np.searchsorted(places, ends) - np.searchsorted(places, starts)).sum())
