"""How a table spells its numbers, and which of its columns are text, from a leading sample."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamgda.data.values import is_missing_text
from streamgda.files.base import Expected, FileError, Known, Spelling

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
    r"[-+(]?([$€£¥₹]|USD|EUR|GBP|CHF|JPY|CNY|INR) *[-+(]?[\d.,' ]*\d\)?"
    r"|[-+]?[\d.,' ]*\d( ?[%°$€£¥₹]\w?| [^\d\s]{1,8}|[a-z]{1,3})"
)
_DOTTED_CODE = r"^\s*[0-9]+(\.[0-9]+){2,}\s*$"
_IP_ADDRESS = r"^\s*[012]?[0-9]{1,2}(\.[012]?[0-9]{1,2}){3}\s*$"
_GAPS = ["-", "--", "–", "—", "."]  # beside whole numbers, these do not make them codes
_FEW_VALUES = 10


def to_floats(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.Float64, strict=False)


def all_parse(cells: pl.Series, dtype: Any = pl.Float64) -> bool:
    """Whether Polars itself can read these cells as numbers."""
    return cells.dtype != pl.String or cells.cast(dtype, strict=False).count() == cells.count()


def read_numbers(cells: pl.Series, spelling: Spelling) -> NDArray[np.float64] | None:
    """An array, if every cell is a number or missing."""
    if cells.dtype != pl.String:
        return cells.to_numpy()
    for texts in _ever_plainer(cells, spelling):
        if non_numbers(texts, numbers := to_floats(texts)).is_empty():
            return numbers.to_numpy()
    return None


def _ever_plainer(cells: pl.Series, spelling: Spelling) -> Iterator[pl.Series]:
    """The cells as they may be read as numbers, the quickest way first."""
    if spelling.plain:
        yield cells
        yield cells.str.strip_chars()
    elif not spelling.unit and not cells.str.contains(".", literal=True).any():
        yield cells.str.strip_chars().str.replace(",", ".", literal=True)
    yield respell(cells, spelling)


def non_numbers(cells: pl.Series, numbers: pl.Series) -> pl.Series:
    """The cells that are neither numbers nor missing."""
    if numbers.null_count() == cells.null_count():
        return cells.clear()
    others = cells.filter(numbers.is_null()).drop_nulls()
    gaps = [text for text in others.unique().to_list() if is_missing_text(text)]
    return others.filter(~others.is_in(gaps)) if gaps else others


def among(cells: pl.Series, words: Collection[str]) -> pl.Series:
    return cells.cast(pl.String).str.strip_chars().str.to_lowercase().is_in(words).fill_null(False)


def respell(cells: pl.Series, spelling: Spelling) -> pl.Series:
    """Rewrite numbers the plain way, as in -1234.5, and leave all other cells as they are."""
    bare = _bare(cells, spelling.unit)
    result = cells
    for mark in sorted(_SPELLINGS, key=lambda mark: mark == (spelling.decimal or ".")):
        fits = _fits(bare, mark)
        if fits.any():
            plain = bare.str.replace_all("[ '’,]" if mark == "." else "[ '’.]", "")
            result = plain.str.replace(",", ".", literal=True).zip_with(fits, result)
    return result


def classify(
    sample: Mapping[str, pl.Series], expected: Expected, separator: str
) -> tuple[dict[str, str], list[str]]:
    """The columns of numbers, each with its unit, and the text columns that also hold numbers.

    A column that a model has learnt is what it was then, however few or odd its cells are now.
    """
    units, mixed = {}, []
    for name, cells in sample.items():
        if len(odd := non_numbers(cells, numbers := to_floats(cells))):
            cells = cells.filter(~among(cells, [*_GAPS, *expected.missing]))
            odd = non_numbers(cells, numbers := to_floats(cells))
        if odd.is_empty():
            units[name] = ""
        elif before := expected.known.get(name):
            units[name] = _unit(odd, len(odd) + numbers.count()) or before.unit
            if before.unit not in ("", units[name]):
                raise FileError(
                    f"column {name!r} is in {units[name]}, but the model learnt it in {before.unit}"
                )
        elif name not in expected.known and (numbers.count() or not _are_codes(odd, separator)):
            # A few values, as in "5 stars", are names.
            is_graded = odd.n_unique() <= min(_FEW_VALUES, len(odd) // 2)
            unit = "" if is_graded else _unit(odd, len(odd) + numbers.count())
            if not _is_text(respell(cells, Spelling(unit=unit))):
                units[name] = unit
            elif numbers.drop_nans().count():
                mixed.append(name)
    return units, mixed


def _are_codes(cells: pl.Series, separator: str) -> bool:
    """Whether the points in these are no thousands marks."""
    return bool(cells.str.contains(_DOTTED_CODE if separator == "," else _IP_ADDRESS).all())


def decimal_marks(
    sample: Mapping[str, pl.Series],
    units: Mapping[str, str],
    lines: NDArray[np.int64],
    separator: str,
    known: Known,
) -> dict[str, Spelling] | None:
    """Each column's spelling, with its decimal mark. None while no cell has a mark."""
    bare, marks, shown = {}, {}, set[str]()
    for name, unit in units.items():
        cells = sample[name]
        if all_parse(cells, pl.Float64 if "." in shown else pl.Int64):
            continue  # plain numbers have nothing to add, and a table may have thousands
        if cells.str.contains("[.,]").any():
            bare[name] = _bare(cells, unit)
            marks[name] = _marks_shown(bare[name])
            shown |= marks[name]
    if not bare:
        return None
    usual = _only(shown) or ("." if separator == "," else "")
    spellings = {name: Spelling(usual, unit) for name, unit in units.items()}
    for name, cells in bare.items():
        before = known.get(name)
        if mark := _only(marks[name]):
            if before and before.guessed and mark != before.decimal:
                raise FileError(
                    f"column {name!r} has the decimal mark {mark!r}, but the model's file left that"
                    f" open and was read with {before.decimal!r}. Learn it again with --decimal"
                )
            spellings[name] = Spelling(mark, units[name])
        elif before and before.guessed:  # right or wrong, it must be the model's scale
            spellings[name] = Spelling(before.decimal, units[name], guessed=True)
        elif not _only(shown) and (shown or separator != ","):
            spellings[name] = _likely_spelling(name, units[name], cells, lines, before)
    return spellings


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
    """The unit or currency beside nearly every value."""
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


def _likely_spelling(
    name: str, unit: str, bare: pl.Series, lines: NDArray[np.int64], before: Spelling | None
) -> Spelling:
    """For a column where no cell of the file decides the decimal mark."""
    either = bare.str.contains(_EITHER).fill_null(False)
    if not either.any():
        return Spelling(".", unit)
    if before and before.decimal:
        return Spelling(before.decimal, unit)
    if not before and either.sum() == _fits(bare, ".").sum():
        # A wrong guess only scales the whole column, which changes no prediction of a new model.
        commas = bare.filter(either).str.contains(",").all()
        return Spelling("," if commas else ".", unit, guessed=True)
    row = either.arg_true()[0]
    raise FileError(
        f"line {lines[row]}: {bare[row]!r} in column {name!r} may have a decimal mark or a"
        " thousands mark. Give the file's decimal mark with --decimal"
    )
