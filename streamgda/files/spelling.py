"""How a table spells its numbers, and which of its columns are text, from a leading sample."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamgda.files.base import FileError
from streamgda.values import is_missing_text

SAMPLE_ROWS = 1000

_EXPONENT = r"([eE][-+]?[0-9]+)?"
_COMMAS = "[1-9][0-9]{0,2}([, '’][0-9]{2,3})*[, '’][0-9]{3}"  # groups of two are India's
_POINTS = "[1-9][0-9]{0,2}([. '’][0-9]{3})+"
_SPELLINGS = {  # by decimal mark
    ".": rf"^[-+]?([0-9]*|{_COMMAS})(\.[0-9]*)?{_EXPONENT}$",
    ",": rf"^[-+]?([0-9]*|{_POINTS})(,[0-9]+)?{_EXPONENT}$",
}
_EITHER = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_UNIT = re.compile(
    r"[-+(]?([$€£¥₹]) ?[-+]?[\d.,' ]*\d\)?|[-+]?[\d.,' ]*\d( ?[%°$€£¥₹]\w?| \D{1,8})"
)
_FEW_VALUES = 10


@dataclass(frozen=True)
class Spelling:
    """How one column of numbers is written."""

    decimal: str = "."  # decides only what reads both ways, such as 1,234
    unit: str = ""

    @property
    def plain(self) -> bool:
        return self == Spelling()


def to_floats(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.Float64, strict=False)


def non_numbers(cells: pl.Series, numbers: pl.Series) -> pl.Series:
    """The cells that are neither numbers nor missing."""
    others = cells.filter(numbers.is_null()).drop_nulls()
    gaps = [text for text in others.unique().to_list() if is_missing_text(text)]
    return others.filter(~others.is_in(gaps)) if gaps else others


def respell(cells: pl.Series, spelling: Spelling) -> pl.Series:
    """Rewrite numbers the plain way, as in -1234.5, and leave all other cells as they are."""
    bare = _bare(cells, spelling.unit)
    result = cells
    for mark in sorted(_SPELLINGS, key=lambda mark: mark == spelling.decimal):
        fits = _fits(bare, mark)
        if fits.any():
            plain = bare.str.replace_all("[ '’,]" if mark == "." else "[ '’.]", "")
            result = plain.str.replace(",", ".", literal=True).zip_with(fits, result)
    return result


def classify(sample: Mapping[str, pl.Series]) -> tuple[dict[str, str], list[str]]:
    """The columns of numbers, each with its unit, and the text columns that also hold numbers."""
    units, mixed = {}, []
    for name, cells in sample.items():
        numbers = to_floats(cells)
        odd = non_numbers(cells, numbers)
        unit = _unit(odd, len(odd) + numbers.count())
        if odd.is_empty() or not _is_text(respell(cells, Spelling(unit=unit))):
            units[name] = unit
        elif numbers.drop_nans().count():
            mixed.append(name)
    return units, mixed


def decimal_marks(
    sample: Mapping[str, pl.Series], units: Mapping[str, str], lines: NDArray[np.int64], by: str
) -> dict[str, str] | None:
    """Each column's decimal mark in a table separated `by`. None while no cell has a mark."""
    bare, marks, shown = {}, {}, set[str]()
    for name, unit in units.items():
        cells = sample[name]
        if "." in shown and to_floats(cells).null_count() == cells.null_count():
            continue  # plain numbers have nothing to add, and a table may have thousands
        if cells.str.contains("[.,]").any():
            bare[name] = _bare(cells, unit)
            marks[name] = _marks_shown(bare[name])
            shown |= marks[name]
    if not bare:
        return None
    return dict.fromkeys(units, _only(shown) or ".") | {
        name: _only(marks[name]) or _only(shown) or _likely_mark(name, cells, lines, by, shown)
        for name, cells in bare.items()
    }


def _bare(cells: pl.Series, unit: str) -> pl.Series:
    """Cells without their unit, with ASCII digits and spaces, and any minus sign in front."""
    if unit:
        cells = cells.str.replace(unit, "", literal=True)
    cells = cells.str.strip_chars()
    if cells.str.contains(r"[^ -~]").any():
        cells = cells.str.normalize("NFKC").str.replace("^[−–]", "-")
    if cells.str.contains(r"[-)]$").any():
        cells = cells.str.replace(r"^\(([^-+]+)\)$|^([^-+]+)-$", "-${1}${2}")
    return cells


def _fits(bare: pl.Series, mark: str) -> pl.Series:
    return (bare.str.contains(_SPELLINGS[mark]) & bare.str.contains("[0-9]")).fill_null(False)


def _unit(odd: pl.Series, present: int) -> str:
    """The unit or currency beside nearly every value. A few values, as in "5 stars", are names."""
    if odd.n_unique() <= min(_FEW_VALUES, len(odd) // 2):
        return ""
    matches = filter(None, map(_UNIT.fullmatch, odd.str.strip_chars().to_list()))
    units = Counter((match[1] or match[2]).strip() for match in matches).most_common(1)
    return units[0][0] if units and units[0][1] >= 0.9 * present else ""


def _is_text(cells: pl.Series) -> bool:
    """Tell codes such as 2, 3, 5more from measurements with a stray word or a marker for gaps."""
    words, numbers = non_numbers(cells, to_floats(cells)), to_floats(cells).drop_nulls().drop_nans()
    total = len(words) + len(numbers)
    if len(words) <= 0.1 * total or 2 * np.count_nonzero(numbers % 1) > total:
        return False
    if len(words) < 3:
        return len(words) > len(numbers)
    return words.n_unique() > 3 or numbers.n_unique() <= _FEW_VALUES


def _marks_shown(bare: pl.Series) -> set[str]:
    """The decimal marks of the cells that read only one way."""
    point, comma = _fits(bare, "."), _fits(bare, ",")
    return {mark for mark, only in {".": point & ~comma, ",": comma & ~point}.items() if only.any()}


def _only(marks: set[str]) -> str | None:
    return next(iter(marks)) if len(marks) == 1 else None


def _likely_mark(
    name: str, bare: pl.Series, lines: NDArray[np.int64], separator: str, shown: set[str]
) -> str:
    """The decimal mark of a column where no cell of the file decides it."""
    either = bare.str.contains(_EITHER).fill_null(False)
    if not either.any() or (separator == "," and not shown):
        return "."
    if either.sum() == _fits(bare, ".").sum():
        # A wrong guess only scales the whole column, which changes no prediction.
        return "," if bare.filter(either).str.contains(",").all() else "."
    row = either.arg_true()[0]
    raise FileError(
        f"line {lines[row]}: {bare[row]!r} in column {name!r} may have a decimal mark or a"
        " thousands mark. Give the file's decimal mark with --decimal"
    )
