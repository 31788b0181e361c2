"""All that a model has learnt: names and statistics, which stay whole whatever interrupts them.

Every kernel call is atomic, and the statistics say how many names count. So a change first makes
room aside and appends its names, and then takes effect in one kernel call or one `switch`. Names
that an interrupt left behind are dropped by the next `locked` call.
"""

from __future__ import annotations

import copy
import operator
import threading
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamgda.data.values import ValueRule
from streamgda.errors import DataWarning
from streamgda.kernels import rows, upkeep
from streamgda.kernels.runtime.cpython import BUFFER_WORDS
from streamgda.kernels.runtime.structs import AddressTable, Arena
from streamgda.kernels.state import Statistics
from streamgda.models.core.members import Recipe, Sizes, lay_out, voters_of
from streamgda.models.core.schema import Names, Schema

Returned = TypeVar("Returned")
DECLINED = object()  # what a row kernel answers when Python must read the sample
_MOST_NOTES = 1000
_WILD = (
    (
        "wild values of",
        "lay far outside the range so far, and count as missing. If they are codes, declare them "
        "as `missing`; if they are real, set `outliers` to keep",
    ),
    ("the level of", "has moved far for good, and was learnt anew"),
)
_room = operator.itemgetter(*"kdfvc")
_TYPES = np.array([*map(id, rows.TYPES)])


class Contents(NamedTuple):
    names: Names
    arrays: dict[str, NDArray[Any]]
    notes: list[str]


def _decline(*_: Any) -> object:
    return DECLINED


class ModelState:
    predict_row: Callable[..., Any]
    weigh_row: Callable[..., Any]
    learn_row: Callable[..., Any]

    def __init__(self, recipe: Recipe, rule: ValueRule, settings: Mapping[str, Any]) -> None:
        self.recipe, self.rule = recipe, rule
        # Copies, so that `model.missing += [-1]` shows as a change.
        self.settings = {name: copy.copy(value) for name, value in settings.items()}
        self.schema = Schema(rule)
        self.class_slots = self.schema.class_slots
        self.arena = Arena(Statistics, lay_out(recipe, Sizes()))
        self.notes: list[str] = []
        self.reported = 0  # notes that were issued as warnings
        self.adding = False  # the schema may hold names that do not count
        self.projection: tuple[Any, Any] = None, None
        self.predict_row = self.weigh_row = self.learn_row = _decline
        self._lock = threading.RLock()
        self._bound: tuple[Any, ...] = ()
        if recipe.voters:
            mix = self.statistics.mix
            lasting = [voter.weight for voter in voters_of(recipe.members)]
            recent = np.maximum(lasting, 0)
            mix.recent.initial[:], mix.lasting.initial[:] = recent, lasting
            mix.recent.weights[: len(recent)] = mix.lasting.weights[: len(recent)] = recent

    @property
    def statistics(self) -> Statistics:
        return self.arena.root

    @property
    def room(self) -> Sizes:
        return Sizes._make(_room(self.arena.layout.lengths))

    def locked(self, work: Callable[..., Returned], *arguments: Any) -> Returned:
        """Call `work(self, *arguments)` with other threads kept out. These calls do not nest."""
        with self._lock:
            self.arena.root.held = True  # the row kernels take no lock, and decline meanwhile
            self.recover()
            self._catch_up()
            result = work(self, *arguments)
            self.adding = False
            statistics, schema = self.arena.root, self.schema
            if self._bound != (self.arena, schema, schema.revision, schema.vector_size):
                self._bind()
            if statistics.ranges.unreported:
                self._note_wild_values()
            statistics.held = False
            fresh, self.reported = self.notes[self.reported :], len(self.notes)
        for message in fresh:  # last, since a warning can be made to raise
            warnings.warn(message, DataWarning, stacklevel=3)
        return result

    def reading(self, work: Callable[..., Returned], *arguments: Any) -> Returned:
        """`locked` for work that changes nothing. It may nest, as when a signal handler saves."""
        with self._lock:
            root, view = self.arena.root, self
            held, root.held = root.held, True
            self._catch_up()
            if self.adding:
                view = copy.copy(self)
                view.schema = self._counted()
            result = work(view, *arguments)
            root.held = held
        return result

    def _catch_up(self) -> None:
        if self.arena.root.gaussians[0].deferred:
            upkeep.catch_up(self.arena)

    def switch(self, arena: Arena[Statistics]) -> None:
        """The old arena stays held, so a thread that still has it is declined."""
        self.arena = arena

    def want(self, sizes: Sizes) -> None:
        """Let the next kernel that learns take on all of the schema's names."""
        self.arena.root.wanted[:] = *sizes, self.schema.names.width

    def aside(self) -> Arena[Statistics]:
        """A copy to change and then `switch` to, in which all of the schema's names count."""
        arena = self.arena.copy()
        upkeep.resize(arena)
        return arena

    def fits(self, sizes: Sizes) -> bool:
        return all(map(operator.le, sizes, _room(self.arena.layout.lengths)))

    def stored(self) -> dict[str, NDArray[Any]]:
        """Views of the statistics, without their spare room."""
        sizes = self.schema.sizes
        return self.arena.stored(sizes.axes | {"K": sizes.classes, "M": self.recipe.voters})

    def contents(self) -> Contents:
        """The arrays are views, to be read while the lock is held."""
        sizes = self.schema.sizes
        names = self.schema.names.cut(sizes, self.schema.names.width)
        return Contents(names, self.stored(), list(self.notes))

    def note(self, message: str) -> None:
        if message not in self.notes and len(self.notes) < _MOST_NOTES:
            self.notes.append(message)

    def recover(self) -> None:
        """Drop the names that do not count."""
        if self.adding:
            self.schema = self._counted()
            self.want(self.schema.sizes)
            self.adding = False

    def _counted(self) -> Schema:
        statistics, schema = self.statistics, Schema(self.rule)
        sizes = Sizes(
            statistics.classes,
            statistics.sample.features,
            statistics.categories.features,
            statistics.categories.values,
            statistics.factors.sample.features,
        )
        schema.add(self.schema.names.cut(sizes, statistics.vector_width))
        return schema

    def _bind(self) -> None:
        schema, arena = self.schema, self.arena
        if not schema.class_slots:
            return  # so that making a model does not wait for the kernels
        size = 1 << (self.room.features + self.room.categorical).bit_length()
        places = 1 << (32 * self.room.categorical).bit_length()
        held = [None] * (size + places)
        table = AddressTable(
            rows.Binding,
            statistics=arena,
            classes=id(schema.names.classes),
            names=id(schema.entries),
            spellings=id(schema.spellings),
            vector_size=schema.vector_size,
            missing=np.array(schema.rule.missing_numbers, np.float64),
            successors=np.zeros((size, 2), np.int64),
            recent_values=np.zeros((places, 3), np.int64),
            held=id(held),
            scratch=np.zeros(BUFFER_WORDS, np.int64),
            declined=id(DECLINED),
            none=id(None),
            types=_TYPES,
        )
        owner = table.address, table, schema, held  # keeps alive all that the table names
        self.predict_row = rows.predict_row.bind(owner)
        self.weigh_row = rows.weigh_row.bind(owner)
        self.learn_row = rows.learn_row.bind(owner)
        self.class_slots = schema.class_slots
        self._bound = arena, schema, schema.revision, schema.vector_size

    def _note_wild_values(self) -> None:
        """One note of each kind, which is brought up to date without a further warning."""
        ranges, names = self.statistics.ranges, self.schema.names.numeric
        for counts, (start, end) in zip((ranges.wild_count, ranges.shifts), _WILD, strict=True):
            if found := [repr(names[slot]) for slot in np.flatnonzero(counts)[:4].tolist()]:
                message = f"{start} {', '.join(found[:3])}{' and others' * (len(found) > 3)} {end}"
                self.notes = [message if n.startswith(start) else n for n in self.notes]
                self.note(message)
        ranges.unreported = False
