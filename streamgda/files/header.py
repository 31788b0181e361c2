"""Finding a table's separator and its header, below whatever title stands above it."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from itertools import islice, pairwise

from streamgda.data.limits import MAX_FEATURES
from streamgda.data.values import is_missing_text
from streamgda.files.base import FileError
from streamgda.files.rows import Row, is_blank, split_rows
from streamgda.files.text import Lines

# In order of preference: a comma is the likeliest to be there for another reason.
_SEPARATORS = "\t;,|"
_ROWS_TO_COMPARE = 200
_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    separator: str
    names: list[str]  # "" for a column without a name
    line: int
    next_line: int
    below_title: bool


def find_header(head: Lines) -> Header:
    """Read the header off a file's first block, or say why there is none."""
    candidates = {separator: _leading_rows(head, separator) for separator in _SEPARATORS}
    if _commas_are_decimal(candidates[";"]) or _commas_are_decimal(candidates["\t"]):
        del candidates[","]
    separator = max(candidates, key=lambda candidate: _agreement(candidates[candidate]))
    rows = candidates[separator]
    if not rows:
        raise FileError("the file has no rows")
    width = _usual_width(rows)
    if width > 2 * MAX_FEATURES:
        raise FileError(f"{width:,} columns are too many: a model takes {MAX_FEATURES:,} features")
    at = _header_position(rows, width)
    row, below = rows[at], rows[at + 1 :]
    names = [unicodedata.normalize("NFC", cell.strip()) for cell in row.cells]
    names[0] = re.sub("^# (?!of )", "", names[0])  # as NumPy writes a header
    _check_names(row.line, names, below)
    while len(names) > width and not names[-1]:
        names.pop()
    names += [""] * (width - len(names))
    return Header(separator, names, row.line, row.line + row.text.count("\n") + 1, at > 0)


def _leading_rows(head: Lines, separator: str) -> list[Row]:
    rows = (row for row in split_rows(head, separator) if isinstance(row, Row))
    return list(islice((row for row in rows if not is_blank(row.cells)), _ROWS_TO_COMPARE))


def _usual_width(rows: list[Row]) -> int:
    """The commonest number of cells. Comments have no say, and a title loses a tie."""
    widths = Counter(len(row.cells) for row in rows if not row.text.startswith("#"))
    if not widths:
        return len(rows[-1].cells)
    return max(widths, key=lambda width: (widths[width], width > 1))


def _agreement(rows: list[Row]) -> int:
    """How many rows this separator cuts into the same number of cells."""
    width = _usual_width(rows) if rows else 0
    return sum(len(row.cells) == width for row in rows) if width > 1 else 0


def _commas_are_decimal(rows: list[Row]) -> bool:
    """Whether another separator gives a header, and mostly rows with commas only in numbers."""
    width = _usual_width(rows) if rows else 0
    full = [row for row in rows if len(row.cells) == width > 1]
    tidy = [row for row in full if all(_NUMBER.fullmatch(c) for c in row.cells if "," in c)]
    return 2 * len(tidy) > len(rows) and any(map(_all_words, full))


def _header_position(rows: list[Row], width: int) -> int:
    """The first row of words that fills every column, or else the first that fills most."""
    full = [row.cells for row in rows if len(row.cells) == width]
    used = sum(not is_blank(list(column)) for column in zip(*full, strict=True))
    # Without numbers below, nothing tells a second header from a first row of data.
    last_data = max((i for i, row in enumerate(rows) if not _all_words(row)), default=0)
    at = next((i for i, row in enumerate(rows) if len(_named(row)) >= used), last_data)
    if at >= last_data or not _all_words(rows[at]):
        at = next((i for i, row in enumerate(rows) if 2 * len(_named(row)) > used), 0)
    # Export details may have as many cells as the table. Its header is then the last row of words.
    end = next((i for i in range(at, last_data + 1) if not _all_words(rows[i])), at)
    if end > at + 1 and _is_better_header(rows[end - 1], rows[end - 2], rows[end]):
        at = end - 1 if rows[end - 1].line > rows[end - 2].line + 1 else at
    while at + 1 < last_data and _is_better_header(rows[at + 1], rows[at], rows[at + 2]):
        at += 1
    return at


def _named(row: Row) -> list[str]:
    # pandas and R leave the first column, their index, without a name.
    return [row.cells[0].strip(), *filter(None, map(str.strip, row.cells[1:]))]


def _all_words(row: Row) -> bool:
    cells = filter(None, map(str.strip, row.cells))
    return not any(_NUMBER.fullmatch(cell) or is_missing_text(cell) for cell in cells)


def _is_better_header(row: Row, above: Row, below: Row) -> bool:
    """Whether `above` is only a comment, a row of group names, or a title set apart by a gap."""
    if above.text.startswith("#") and (row.text.startswith("#") or _all_words(row)):
        return True
    more_names = len(set(_named(row))) - len(set(_named(above)))
    set_apart = row.line > above.line + 1 and below.line == row.line + 1
    return _all_words(row) and (more_names > 0 or (more_names == 0 and set_apart))


def _check_names(line: int, names: list[str], below: list[Row]) -> None:
    if _is_data(names, below):
        raise FileError(f"line {line} looks like data, not a header. Add a line of column names")
    longer = [row for row in below if not is_blank(row.cells[len(names) :])]
    if 2 * len(longer) > len(below):
        raise FileError(
            f"the header on line {line} names {len(names)} columns, but line {longer[0].line} and"
            f" most others have more cells. Name every column, and quote any decimal commas"
        )
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    if repeated:
        raise FileError(f"the header on line {line} has the name {repeated[0]!r} more than once")


def _is_data(names: list[str], below: list[Row]) -> bool:
    """Whether would-be names are numbers and recurring values. Years and 0, 1, 2 are names."""
    numbers = [name for name in names if _NUMBER.fullmatch(name)]
    if not numbers:
        return False
    if len(numbers) == len(list(filter(None, names))):
        steps = {int(b) - int(a) for a, b in pairwise(numbers) if a.isdecimal() and b.isdecimal()}
        return steps != {1} or not all(map(str.isdecimal, numbers))
    return all(
        any(row.cells[i].strip() == name for row in below if i < len(row.cells))
        for i, name in enumerate(names)
        if name and not _NUMBER.fullmatch(name)
    )
