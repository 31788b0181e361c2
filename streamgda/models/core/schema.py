"""The names that a model has learnt, and the slot of each. Names are only ever appended."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

from streamgda.data import limits
from streamgda.data.values import Category, ValueRule
from streamgda.errors import BadValueError, LimitError
from streamgda.kernels.rows import FIELD_BITS
from streamgda.models.core.members import Sizes


@dataclass(slots=True)
class Names:
    """Classes, numeric features, and the values of categorical ones, each in slot order."""

    classes: list[Any] = field(default_factory=list)
    numeric: list[Hashable] = field(default_factory=list)
    values: list[tuple[Hashable, Category]] = field(default_factory=list)
    columns: list[int] = field(default_factory=list)  # LDA's: a numeric slot, or -1 - a value's
    declared: list[Hashable] = field(default_factory=list)  # categorical by their type in a frame
    width: int = 0  # of the plain vectors learnt; a position that was always missing has no slot

    def cut(self, sizes: Sizes, width: int) -> Names:
        values = self.values[: sizes.values]
        kept = {name for name, _ in values} if self.declared else ()
        return Names(
            self.classes[: sizes.classes],
            self.numeric[: sizes.features],
            values,
            self.columns[: sizes.columns],
            [name for name in self.declared if name in kept],
            width,
        )


class Schema:
    def __init__(self, rule: ValueRule) -> None:
        self.rule = rule
        self.names, self.sizes = Names(), Sizes()
        self.class_slots: dict[Any, int] = {}
        self.numeric: dict[Hashable, int] = {}
        self.categorical: dict[Hashable, int] = {}
        self.categories: dict[Hashable, dict[Any, int]] = {}  # each value's row in the tally
        # What the kernels read a dict with: see `kernels.rows.Binding`.
        self.entries: dict[Hashable, int] = {}
        self.spellings: list[dict[Any, int]] = [{}, {}]
        self.revision = 0  # counts the changes to entries that existed
        self._in_order = True  # the features are 0, 1, 2 and so on
        self._named: Hashable | None = None  # a feature that is not a position in a vector
        self._positions = 0

    @property
    def vector_size(self) -> int:
        """The length of a vector whose positions are the slots, or else -1."""
        return self.names.width if self._in_order and self.names.width == len(self.numeric) else -1

    def gap_needs_slot(self, name: Hashable) -> bool:
        """In sparse input, a feature without a slot is zero, which a gap is not."""
        return self.rule.sparse and name not in self.categorical and self.rule.measures(name)

    def remember_spelling(self, name: Hashable, raw: Any, code: int) -> None:
        """Let the kernels read this raw value without the value rule from now on."""
        if name in self.entries and type(raw) in (str, bool, int, float):
            position = self.entries[name] & (1 << FIELD_BITS) - 1
            codes = self.spellings[2 * position + (type(raw) is not bool)]
            if len(codes) < 2 * limits.MAX_CATEGORIES and raw == raw:
                codes[raw] = code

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
        positional = self._positions and self._named is None
        if positional and not any(isinstance(name, Integral) for name in names):
            raise BadValueError(
                "the model has learnt from plain arrays, so it knows none of these columns by "
                "name; give an array with the columns in the same order"
            )

    def missing_from(self, names: Names) -> tuple[Names, list[Hashable]]:
        """What is new in `names`, and the features that have more values than there is room for."""
        new = Names(width=names.width)
        new.classes = [label for label in names.classes if label not in self.class_slots]
        if names.numeric or names.declared:
            new.numeric = sorted((n for n in names.numeric if n not in self.numeric), key=_order)
            new.declared = [name for name in names.declared if name not in self.rule.categorical]
        room: dict[Hashable, int] = {}
        for pair in dict.fromkeys(names.values):
            name, value = pair
            known = self.categories.get(name, ())
            if value not in known:
                most = limits.MAX_WORDS if name in self.rule.text else limits.MAX_CATEGORIES
                room[name] = left = room.get(name, most - len(known)) - 1
                if left >= 0:
                    new.values.append(pair)
        if len(room) > 1:
            rank = {name: rank for rank, name in enumerate(sorted(room, key=_order))}
            new.values.sort(key=lambda pair: rank[pair[0]])
        return new, [name for name, left in room.items() if left < 0]

    def columns_for(self, new: Names, with_levels: bool) -> list[int]:
        """A column for each new number, and for each of a category's first few values."""
        columns = list(range(len(self.numeric), len(self.numeric) + len(new.numeric)))
        spare = limits.MAX_FACTOR_COLUMNS - len(self.names.columns) + len(self.numeric)
        levels: dict[Hashable, int] = {}
        for code, (name, _) in enumerate(new.values if with_levels else (), len(self.names.values)):
            levels[name] = levels.get(name, len(self.categories.get(name, ()))) + 1
            if levels[name] <= limits.MAX_LEVELS and name not in self.rule.text and spare > 0:
                columns.append(-1 - code)
                spare -= 1
        return columns

    def sizes_with(self, new: Names) -> Sizes:
        """The sizes after adding new names. Raises if they are past a limit."""
        categorical = {name for name, _ in new.values if name not in self.categorical}
        had = self.sizes
        sizes = Sizes(
            had.classes + len(new.classes),
            had.features + len(new.numeric),
            had.categorical + len(categorical),
            had.values + len(new.values),
            had.columns + len(new.columns),
        )
        if sizes.classes > limits.MAX_CLASSES:
            raise LimitError(
                f"the label {new.classes[-1]!r} would make {sizes.classes:,} classes, past the "
                f"limit of {limits.MAX_CLASSES:,}; if the target is a quantity or an id, bin it"
            )
        if sizes.features + sizes.categorical > limits.MAX_FEATURES:
            raise LimitError(
                f"{sizes.features + sizes.categorical:,} features are past the limit of "
                f"{limits.MAX_FEATURES:,}; select fewer, or hash them into fewer"
            )
        return sizes

    def add(self, new: Names) -> None:
        names, changed = self.names, list(new.numeric)
        for label in new.classes:
            self.class_slots[label] = len(self.class_slots)
        for name in new.numeric:
            self.numeric[name] = len(self.numeric)
        for code, (name, value) in enumerate(new.values, len(names.values)):
            if name not in self.categorical:
                self.categorical[name], self.categories[name] = len(self.categorical), {}
                changed.append(name)
            self.categories[name][value] = code
        self._in_order &= not changed or changed == [*range(len(names.numeric), len(self.numeric))]
        names.width = max(names.width, new.width)
        names.classes += new.classes
        names.numeric += new.numeric
        names.values += new.values
        names.columns += new.columns
        counts = len(self.categorical), len(names.values), len(names.columns)
        self.sizes = Sizes(len(names.classes), len(names.numeric), *counts)
        if declared := [name for name in new.declared if name in self.categorical]:
            names.declared += declared
            self.rule = replace(self.rule, categorical=self.rule.categorical.union(declared))
        for name in (*changed, *declared):
            self._enter(name)

    def _enter(self, name: Any) -> None:
        if name in self.entries:
            position = self.entries[name] & (1 << FIELD_BITS) - 1
            self.revision += 1
        else:
            position = len(self.entries) + 1  # zero stands for the start of a row
        words = self.categories.get(name, {}) if name in self.rule.text else {}
        self.spellings[2 * position : 2 * position + 2] = words, {}
        numeric = self.numeric.get(name, -1) if self.rule.measures(name) else -1
        slots = (self.categorical.get(name, -1) + 1 << FIELD_BITS) + numeric + 1
        self.entries[name] = (slots << FIELD_BITS) + position
        if type(name) is not str and isinstance(name, Integral):
            self._positions = max(self._positions, int(name) + 1)
        elif self._named is None:
            self._named = name


def _order(name: Any) -> tuple[str, Any]:
    """Sorted slots make rounding, and so near ties, independent of the order of a dict's keys."""
    return type(name).__name__, name if isinstance(name, int | str) else repr(name)
