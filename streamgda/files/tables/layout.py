"""Finding a table's separator and its header."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from streamgda.data.limits import MAX_FEATURES
from streamgda.data.values import is_missing_text
from streamgda.files.base import FileError
from streamgda.files.tables.cells import SplitRow, filled

SEPARATORS = "\t;,| "  # by preference: commas and spaces are often there for other reasons
LEADING_ROWS = 200
_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?\s*", re.IGNORECASE)


class TableLayout(NamedTuple):
    separator: str
    names: list[str | None]  # "" for a column without a name, and None for R's row names
    first_line: int  # of the rows
    below_title: int = 0  # the header's line, if anything above it is skipped
    suffix: str = ""  # a second separator at the end of every line


def name_key(name: str) -> str:
    """What is left of a name without its case, NumPy's "# " before it or a semicolon after it."""
    return _trimmed(name).removeprefix("# ").removesuffix(";").casefold()


def _trimmed(name: str) -> str:
    return name.strip().strip("\ufeff\u200b")  # nobody could see why such a name is not found


def find_layout(
    tables: Mapping[str, list[SplitRow]], wanted: Collection[str], header: bool
) -> TableLayout:
    """`tables` holds the leading rows as each separator cuts them.

    The header is the line that holds one of the `wanted` names, such as the target's.
    """
    keys = {name_key(name) for name in wanted} if header else set()
    agreement = {s: _agreement(rows) for s, rows in tables.items() if rows}
    # Spaces cut any sentence into words, of which one may be the target's name.
    usable = {s: keys if s != " " or agreement[s] > 0.5 else set() for s in agreement}
    found = {s: _find_header(tables[s], usable[s]) for s in agreement}
    if not found:
        raise FileError("the file has no rows")
    separator = max(found, key=lambda s: (min(found[s][0], 2), agreement[s]))
    (evidence, at), rows = found[separator], tables[separator]
    width = _usual_width(rows[at:])
    if width > 2 * MAX_FEATURES:
        raise FileError(f"{width:,} columns are too many: a model takes {MAX_FEATURES:,} features")
    if not evidence and agreement[separator] <= 0.5 and " " in separator.join(rows[at].cells):
        raise FileError(
            "this looks like free text: no separator cuts most lines into the same number of"
            " cells. Save it as CSV with a header, or as JSON Lines"
        )
    if not header:
        return TableLayout(separator, [""] * _usual_width(rows), 1)
    (line, cells, next_line), below = rows[at], [row.cells for row in rows[at + 1 :]]
    names = [unicodedata.normalize("NFC", _trimmed(cell)) for cell in cells]
    suffix = ";" * all(row[-1].endswith(";") for row in [names, *below])
    names[-1] = names[-1].removesuffix(suffix)
    if not evidence and _is_data(names, below):
        raise FileError(f"line {line} looks like data, not a header. If so, give --no-header")
    return TableLayout(
        separator, _fit(names, below, width, line), next_line, line if at else 0, suffix
    )


def _find_header(rows: list[SplitRow], keys: set[str]) -> tuple[int, int]:
    """How strong the evidence is, from 0 to 3, and the header's position among the rows."""
    evidence, best = 0, 0
    for at, (_, cells, _) in enumerate(rows):
        if keys.isdisjoint(map(name_key, cells)):
            continue
        width = _usual_width(rows[at + 1 :] or rows)
        if filled(cells) <= width <= len(cells) and (at == 0 or _all_words(cells)):
            return 3, at
        fits = abs(width - len(cells)) <= 1 and min(width, len(cells)) > 1
        if (found := 2 if fits else int(len(cells) > 1)) > evidence:
            evidence, best = found, at
    return evidence, best if evidence else likely_header(rows)


def likely_header(rows: list[SplitRow]) -> int:
    """With no name to go by, a title is a line that leaves columns of the rows below it unnamed."""
    width, used = _usual_width(rows), median_low(len(_named(row.cells)) for row in rows)
    fitting = [at for at, r in enumerate(rows) if filled(r.cells) <= width <= len(r.cells) + 1]
    joined = [at for at in fitting[:-1] if rows[at].next_line == rows[at + 1].line] or fitting
    at = next((at for at in joined if len(_named(rows[at].cells)) >= used), 0)
    if [_all_words(row.cells) for row in rows[at : at + 2]] != [True, False]:
        at = next((at for at in fitting if 2 * len(_named(rows[at].cells)) > used), 0)
    return at if _all_words(rows[at].cells) else 0


def _usual_width(rows: list[SplitRow]) -> int:
    """The commonest number of cells. Comments have no say, and a title loses a tie."""
    table = [row for row in rows if not row.cells[0].startswith("# ")] or rows
    widths = Counter(len(row.cells) for row in table)
    return max(widths, key=lambda width: (widths[width], width > 1))


def _agreement(rows: list[SplitRow]) -> float:
    """The share of the rows that are cut into the same number of cells, and more than one."""
    width = _usual_width(rows)
    return sum(len(row.cells) == width and filled(row.cells) > 1 for row in rows) / len(rows)


def _named(cells: list[str]) -> set[str]:
    # pandas and R leave the first column, their index, without a name.
    return {cells[0].strip(), *filter(None, map(str.strip, cells[1:]))}


def _all_words(cells: list[str]) -> bool:
    return not any(_NUMBER.fullmatch(c) or is_missing_text(c) for c in cells if c.strip())


def _is_data(names: list[str], below: list[list[str]]) -> bool:
    """Whether would-be names are numbers and recurring values. Years and 0, 1, 2 are names."""
    numbers = [name for name in names if _NUMBER.fullmatch(name)]
    steps = (float(b) - float(a) for a, b in pairwise(numbers))
    counting = all(map(str.isdecimal, numbers)) and all(step == 1 for step in steps)
    words = [(i, name) for i, name in enumerate(names) if name and not _NUMBER.fullmatch(name)]
    recurring = all(any(row[i].strip() == w for row in below if i < len(row)) for i, w in words)
    return bool(numbers) and recurring and (bool(words) or not counting)


def _fit(names: list[str], below: list[list[str]], width: int, line: int) -> list[str | None]:
    """One name for each cell of a row."""
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    if repeated:
        raise FileError(
            f"the header on line {line} has the name {repeated[0]!r} more than once."
            " Rename one, or give --no-header if that line is data"
        )
    if 2 * sum(filled(row) > len(names) for row in below) <= len(below):
        return [*(names + [""] * width)[: max(width, filled(names))]]
    if len(below[0]) == len(names) + 1 and len({row[0] for row in below}) == len(below):
        return [None, *names]
    raise FileError(
        f"the header on line {line} names {len(names)} columns, but most rows have more cells."
        " Name every column, and quote any decimal commas"
    )
