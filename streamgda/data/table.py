"""A batch of rows with the value rule applied, in the form that every model takes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from itertools import chain, count, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamgda.data.limits import LARGEST
from streamgda.data.values import PLAIN_RULE, Category, ValueRule, too_large
from streamgda.errors import BadValueError

MISSING = -1
Reasons = dict[int, str]  # why a row cannot be used, by its position


class Coded(NamedTuple):
    """A dictionary-encoded column: row i holds `values[codes[i]]`, or is missing at MISSING."""

    codes: NDArray[np.integer[Any]]
    values: Sequence[Any]
    declared: bool = False  # its source says that these are categories


RawColumn = NDArray[Any] | Sequence[Any] | Coded


@dataclass(frozen=True)
class Table:
    """Numbers and categories, by column. A feature that holds both has a column of each kind."""

    numeric: Sequence[Hashable]
    numbers: NDArray[np.float64]  # (rows, numeric), NaN where missing
    textual: Sequence[Hashable]
    codes: NDArray[np.int32]  # (rows, textual), an index into the column's categories or MISSING
    categories: Sequence[Sequence[Category]]
    declared: frozenset[Hashable] = frozenset()  # the columns whose own type is a category

    def __len__(self) -> int:
        return len(self.numbers)

    @classmethod
    def from_columns(
        cls,
        columns: Mapping[Any, RawColumn],
        size: int,
        rule: ValueRule = PLAIN_RULE,
    ) -> tuple[Table, Reasons]:
        """Read raw columns. Rows that get a reason stay in the table, but are not for models."""
        numbers: dict[Hashable, NDArray[Any]] = {}
        texts: dict[Hashable, Coded] = {}
        reasons: Reasons = {}
        declared = declared_columns(columns, rule)
        if not declared <= rule.categorical:
            rule = replace(rule, categorical=rule.categorical | declared)
        for name, column in columns.items():
            plain = _plain_numbers(column) if rule.measures(name) else None
            if plain is not None:
                numbers[name] = rule.blank(plain)
                continue
            found, coded = _read_distinct(name, column, rule, reasons)
            if found is not None and rule.sparse:  # text leaves the number absent
                found[coded.codes != MISSING] = 0.0
            if found is not None or not coded.values:
                numbers[name] = np.full(size, np.nan) if found is None else found
            if coded.values:
                texts[name] = coded
        table = cls(
            list(numbers),
            _stack(list(numbers.values()), size, np.float64),
            list(texts),
            _stack([coded.codes for coded in texts.values()], size, np.int32),
            [coded.values for coded in texts.values()],
            declared,
        )
        return table, table.out_of_range() | reasons

    @classmethod
    def from_numbers(cls, names: Sequence[Hashable], numbers: NDArray[np.float64]) -> Table:
        """Wrap a matrix as it is. The caller checks `out_of_range`."""
        return cls(names, numbers, [], np.empty((len(numbers), 0), np.int32), [])

    @classmethod
    def from_rows(
        cls,
        rows: Sequence[Mapping[Any, Any]],
        rule: ValueRule = PLAIN_RULE,
    ) -> tuple[Table, Reasons]:
        """Read flat dicts. With `sparse`, an absent key is zero and not missing."""
        table, reasons = cls.from_columns(columns_of(rows), len(rows), rule)
        if rule.sparse:
            table.zero_absent(rows)
        return table, reasons

    def zero_absent(self, rows: Sequence[Mapping[Any, Any]]) -> None:
        """Write zeros where the dicts that the table was made from lack a numeric feature."""
        for slot, name in enumerate(self.numeric):
            self.numbers[[name not in row for row in rows], slot] = 0.0

    @classmethod
    def concat(cls, tables: Sequence[Table], sparse: bool = False) -> Table:
        numeric = _positions(chain.from_iterable(table.numeric for table in tables))
        textual = _positions(chain.from_iterable(table.textual for table in tables))
        size = sum(map(len, tables))
        numbers = np.full((size, len(numeric)), 0.0 if sparse else np.nan)
        codes = np.full((size, len(textual)), MISSING, np.int32)
        categories: list[dict[Category, int]] = [{} for _ in textual]
        start = 0
        for table in tables:
            rows = slice(start, start + len(table))
            start = rows.stop
            numbers[rows, [numeric[name] for name in table.numeric]] = table.numbers
            for column, name in enumerate(table.textual):
                known = categories[textual[name]]
                moved = [known.setdefault(value, len(known)) for value in table.categories[column]]
                codes[rows, textual[name]] = recode(table.codes[:, column], moved)
        declared = frozenset().union(*(table.declared for table in tables))
        return cls(list(numeric), numbers, list(textual), codes, [*map(list, categories)], declared)

    def take(self, rows: ArrayLike | slice) -> Table:
        """Those rows, with only the categories that they use."""
        chosen: Any = rows if isinstance(rows, slice) else np.asarray(rows)
        if not isinstance(rows, slice) and not chosen.size:
            chosen = slice(0)
        codes = self.codes[chosen].copy()
        categories = []
        for column, values in enumerate(self.categories):
            present = codes[:, column] != MISSING
            used, codes[present, column] = np.unique(codes[present, column], return_inverse=True)
            categories.append([values[code] for code in used.tolist()])
        return replace(self, numbers=self.numbers[chosen], codes=codes, categories=categories)

    def row(self, index: int) -> dict[Hashable, float | Category]:
        """One row, without its missing values."""
        numbers = zip(self.numeric, self.numbers[index].tolist(), strict=True)
        texts = zip(self.textual, self.categories, self.codes[index].tolist(), strict=True)
        return {name: number for name, number in numbers if number == number} | {
            name: values[code] for name, values, code in texts if code != MISSING
        }

    def out_of_range(self) -> Reasons:
        flat = self.numbers.ravel("K")
        if np.einsum("i,i", flat, flat) < LARGEST**2:  # one pass, but a gap makes it NaN
            return {}
        if max(-np.fmin.reduce(flat, initial=0), np.fmax.reduce(flat, initial=0)) <= LARGEST:
            return {}
        return {
            row: too_large(self.numeric[column], self.numbers[row, column])
            for row, column in np.argwhere(np.abs(self.numbers) > LARGEST)[::-1].tolist()
        }


def encode(column: Any) -> Coded:
    """Dictionary-encode a list, an array or a Polars series of text. Equal values share a code."""
    if isinstance(column, Coded):
        return column
    if hasattr(column, "to_physical"):
        return _encode_polars(column)
    if isinstance(column, np.ndarray) and column.dtype != object:
        values, codes = np.unique(column, return_inverse=True)
        return Coded(codes, list(values) if values.dtype.kind in "mM" else values.tolist())
    positions: dict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(positions.__getitem__, column), np.int64, len(column))
    return Coded(codes, [*positions])


def _encode_polars(column: Any) -> Coded:
    import polars as pl

    for part in (column.head(1024), column):  # most often, all values are near the start
        values = (part.drop_nulls() if part.has_nulls() else part).unique(maintain_order=True)
        codes = column.cast(pl.Enum(values), strict=False).to_physical()
        if codes.null_count() == column.null_count():
            break
    codes = codes.cast(pl.Int32).fill_null(MISSING) if codes.has_nulls() else codes
    return Coded(codes.to_numpy().astype(np.int32, copy=False), values.to_list())


def convert(raw_column: RawColumn, read: Callable[[Any], Any]) -> tuple[Coded, Reasons]:
    """Read each distinct value once. One that raises BadValueError gives None, and a reason."""
    if isinstance(raw_column, Coded) or _hashes_apart(raw_column):
        column = encode(raw_column)
    else:
        column = Coded(np.arange(len(raw_column)), list(raw_column))
    values, faults = [], {}
    for code, raw in enumerate(column.values):
        try:
            values.append(read(raw))
        except BadValueError as error:
            values.append(None)
            faults[code] = str(error)
    rows = np.flatnonzero(np.isin(column.codes, list(faults))).tolist() if faults else []
    return Coded(column.codes, values), {row: faults[column.codes.item(row)] for row in rows}


def columns_of(rows: Sequence[Any], names: Iterable[Any] | None = None) -> dict[Any, RawColumn]:
    """Flat dicts by column, with None where a key is absent."""
    dicts = rows if {*map(type, rows)} == {dict} else [*map(dict, rows)]
    names = names_in(dicts) if names is None else names
    return {name: [*map(dict.get, dicts, repeat(name))] for name in names}


def names_in(rows: Iterable[dict[Any, Any]]) -> list[Any]:
    names: dict[Any, Any] = {}
    for row in rows:
        names |= row
    return list(names)


def cells(column: RawColumn) -> list[Any]:
    """The column's values, row by row."""
    if isinstance(column, Coded):
        return [*map([*column.values, None].__getitem__, column.codes.tolist())]
    return column.tolist() if isinstance(column, np.ndarray) else list(column)


def declared_columns(columns: Mapping[Any, RawColumn], rule: ValueRule) -> frozenset[Hashable]:
    """The columns whose own type makes them categorical."""
    typed = (name for name, c in columns.items() if isinstance(c, Coded) and c.declared)
    return frozenset(typed) - rule.text if rule.exact_codes else frozenset()


def recode(codes: NDArray[Any], new_codes: ArrayLike) -> NDArray[np.int32]:
    """Replace code i with `new_codes[i]`, leaving MISSING as it is."""
    recoded: NDArray[np.int32] = np.append(new_codes, MISSING).astype(np.int32)[codes]
    return recoded


def first_rows(codes: NDArray[Any], size: int) -> tuple[list[int], list[int]]:
    """Which of the codes below `size` occur, in order of appearance, and the first row of each."""
    first = np.full(size + 1, len(codes))  # the last stands for MISSING
    for part in (codes[: 16 * size], codes):  # most often, all are near the start
        if (first[:-1] == len(codes)).any():
            np.minimum.at(first, part, np.arange(len(part)))
    order = np.argsort(first[:-1])[: np.count_nonzero(first[:-1] < len(codes))]
    return order.tolist(), first[order].tolist()


def _positions(names: Any) -> dict[Hashable, int]:
    return {name: position for position, name in enumerate(dict.fromkeys(names))}


def _stack(columns: list[NDArray[Any]], size: int, dtype: Any) -> NDArray[Any]:
    return np.array(columns, dtype).reshape(len(columns), size).T


def _plain_numbers(column: RawColumn) -> NDArray[Any] | None:
    """The column as an array, if it holds nothing but numbers and None."""
    if isinstance(column, Coded) or (len(column) and isinstance(column[0], str)):
        return None
    if isinstance(column, np.ndarray) and column.dtype != object:
        return column if column.dtype.kind in "fiu" else None
    if not {*map(type, column)} <= {float, int, Decimal, type(None)}:
        return None
    try:
        return np.array(column, np.float64)
    except OverflowError:
        return None


def _hashes_apart(column: NDArray[Any] | Sequence[Any]) -> bool:
    """Whether values that are equal are read alike, which True and 1 are not."""
    if isinstance(column, np.ndarray) and column.dtype != object:
        return True
    kinds = {*map(type, column)} - {str, type(None)}
    numbers = all(issubclass(kind, int | float | np.number | np.str_) for kind in kinds)
    return kinds <= {bool, np.bool_} or (numbers and bool not in kinds)


def _read_distinct(
    name: Hashable, column: RawColumn, rule: ValueRule, reasons: Reasons
) -> tuple[NDArray[np.float64] | None, Coded]:
    """Apply the value rule once for each distinct value: the column's numbers and categories."""
    (codes, values, _), faults = convert(column, partial(rule.read, name))
    reasons.update({row: why for row, why in faults.items() if row not in reasons})
    numbers = np.array([*(x if isinstance(x, float) else np.nan for x in values), np.nan])
    categories = _positions(x for x in values if isinstance(x, Category))
    moved = [MISSING if isinstance(x, float) else categories.get(x, MISSING) for x in values]
    found = None if np.isnan(numbers).all() else numbers[codes]
    return found, Coded(recode(codes, moved), list(categories))
