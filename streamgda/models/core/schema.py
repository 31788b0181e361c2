"""The names a model has learnt, the slot of each, and dicts turned into rows of slots."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from streamgda.data.limits import MAX_CATEGORIES, MAX_CLASSES, MAX_FEATURES
from streamgda.data.table import MISSING
from streamgda.data.values import Category, ValueRule, read_value
from streamgda.errors import BadValueError, LimitError
from streamgda.models.engine import Sizes


@dataclass
class Names:
    """Classes, numeric features, and the values of categorical ones, each in slot order."""

    classes: list[Any] = field(default_factory=list)
    numeric: list[Hashable] = field(default_factory=list)
    values: list[tuple[Hashable, Category]] = field(default_factory=list)
    width: int = 0  # of the plain vectors learnt; a position that was always missing has no slot


class Schema:
    def __init__(self, categorical: Collection[Hashable] | None, sparse: bool) -> None:
        self.declared = frozenset(categorical or ())
        self.sparse = sparse
        self.rule = ValueRule(self.declared, sparse)
        self.names = Names()
        self.class_slots: dict[Any, int] = {}
        self.numeric: dict[Hashable, int] = {}
        self.textual: dict[Hashable, int] = {}
        self.categories: dict[Hashable, dict[Any, int]] = {}  # each value's row in the tally
        # A dict with exactly the numeric features is read in one call.
        self.plain_size = -1
        self.take_plain: Callable[[Any], Any] = tuple
        self.plain_shape: tuple[int] | None = None  # and so is a vector of this shape
        self._named: Hashable | None = None  # a feature that is not a position in a vector
        self._positions = 0
        self._blank: list[Any] = []
        self._text_slots: dict[Hashable, tuple[int, dict[Any, int]]] = {}

    def read(self, x: Mapping[Any, Any]) -> tuple[list[Any], Names | None]:
        """The row that the kernels take, and the names that were left out for having no slot.

        Plain numbers pass unchecked: the kernel refuses those that are out of range.
        """
        row, numeric, text_slots = self._blank.copy(), self.numeric, self._text_slots
        unknown = None
        for name, value in x.items():
            kind = type(value)
            try:
                if kind is float or kind is int:
                    row[numeric[name]] = value
                    continue
                if name in text_slots and (kind is str or kind is bool) and name not in numeric:
                    slot, codes = text_slots[name]
                    row[slot] = codes[value]
                    continue
            except KeyError:
                pass
            if value is not None:
                value = read_value(name, value, name in self.declared)
            is_number = type(value) is float
            if name in numeric:
                row[numeric[name]] = value if is_number else None
            elif is_number or (value is None and self.gap_needs_slot(name)):
                unknown = unknown or Names()
                unknown.numeric.append(name)
            if value is not None and not is_number:
                if value in self.categories.get(name, ()):
                    row[text_slots[name][0]] = self.categories[name][value]
                else:
                    unknown = unknown or Names()
                    unknown.values.append((name, value))
        return row, unknown

    def gap_needs_slot(self, name: Hashable) -> bool:
        """In sparse input, a feature without a slot is zero, which a gap is not."""
        return self.sparse and name not in self.textual and name not in self.declared

    def checked(self, x: Mapping[Any, Any]) -> dict[Hashable, Any]:
        """The features with the value rule applied to every one. Raises on the first bad one."""
        return {name: read_value(name, value, name in self.declared) for name, value in x.items()}

    def name_columns(self, width: int) -> range:
        """The features of a plain vector or matrix are its positions."""
        if self._named is not None:
            raise BadValueError(
                f"the model has named features, such as {self._named!r}, and a plain array has "
                "no names; give a dict or a DataFrame"
            )
        if width != (self.names.width or max(width, self._positions)):
            raise BadValueError(
                f"the input has {width} features, but the model has learnt "
                f"{self.names.width or self._positions}"
            )
        return range(width)

    def check_not_positional(self, names: Iterable[Hashable]) -> None:
        if self._positions and not any(isinstance(name, Integral) for name in names):
            raise BadValueError(
                "the model has learnt from plain arrays, so it knows none of these columns by "
                "name; give an array with the columns in the same order"
            )

    def missing_from(self, names: Names) -> tuple[Names, list[Hashable]]:
        """What is new in `names`, and the features that have more values than there is room for."""
        new = Names(
            [label for label in names.classes if label not in self.class_slots],
            sorted((name for name in names.numeric if name not in self.numeric), key=_order),
            width=names.width,
        )
        room: dict[Hashable, int] = {}
        for name, value in names.values:
            known = self.categories.get(name, ())
            if value not in known:
                room[name] = room.get(name, MAX_CATEGORIES - len(known)) - 1
                if room[name] >= 0:
                    new.values.append((name, value))
        rank = {name: rank for rank, name in enumerate(sorted(room, key=_order))}
        new.values.sort(key=lambda pair: rank[pair[0]])
        return new, [name for name, left in room.items() if left < 0]

    def sizes_with(self, new: Names) -> Sizes:
        """The sizes after adding new names. Raises if they are past a limit."""
        texts = {name for name, _ in new.values if name not in self.textual}
        sizes = Sizes(
            len(self.class_slots) + len(new.classes),
            len(self.numeric) + len(new.numeric),
            len(self.textual) + len(texts),
            len(self.names.values) + len(new.values),
        )
        if sizes.classes > MAX_CLASSES:
            raise LimitError(
                f"the label {new.classes[-1]!r} would make {sizes.classes:,} classes, past the "
                f"limit of {MAX_CLASSES:,}; if the target is a quantity or an id, bin it first"
            )
        if sizes.features + sizes.texts > MAX_FEATURES:
            raise LimitError(
                f"{sizes.features + sizes.texts:,} features are past the limit of "
                f"{MAX_FEATURES:,}; select fewer, or hash them into fewer"
            )
        return sizes

    def add(self, new: Names) -> None:
        texts = len(self.textual)
        _number(self.class_slots, new.classes)
        _number(self.numeric, new.numeric)
        for code, (name, value) in enumerate(new.values, len(self.names.values)):
            self.textual.setdefault(name, len(self.textual))
            self.categories.setdefault(name, {})[value] = code
        self.names.width = max(self.names.width, new.width)
        self.names.classes += new.classes
        self.names.numeric += new.numeric
        self.names.values += new.values
        if new.numeric or len(self.textual) > texts:
            self._lay_out_row()

    def _lay_out_row(self) -> None:
        features = len(self.numeric)
        self._blank = [0 if self.sparse else None] * features + [MISSING] * len(self.textual)
        self._text_slots = {
            name: (features + slot, self.categories[name]) for name, slot in self.textual.items()
        }
        names: list[Any] = [*self.numeric, *self.textual]
        self._named = next((name for name in names if not isinstance(name, Integral)), None)
        self._positions = max(names) + 1 if self._named is None else 0
        self.plain_shape = (features,) if names == list(range(features)) else None
        self.plain_size = features if features > 1 and not self.textual else -1
        if self.plain_size > 0:
            self.take_plain = operator.itemgetter(*self.numeric)


def _number(slots: dict[Any, int], names: Iterable[Any]) -> None:
    slots.update((name, slot) for slot, name in enumerate(names, len(slots)))


def _order(name: Any) -> tuple[str, Any]:
    """Sorted slots make rounding, and so near ties, independent of the order of a dict's keys."""
    return type(name).__name__, name if isinstance(name, int | str) else repr(name)
