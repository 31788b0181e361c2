"""All that a model has learnt: names and numbers, kept in step with each other."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from streamgda.data.limits import MAX_CATEGORIES
from streamgda.errors import BadValueError, DataWarning
from streamgda.models.core.schema import Names, Schema
from streamgda.models.engine import Arrays, Engine, Recipe

Stored = tuple[Names, Arrays, list[str]]
_MOST_NOTES = 1000


class Learnt:
    def __init__(self, recipe: Recipe, settings: Mapping[str, Any]) -> None:
        self.settings = settings
        self.schema = Schema(settings["categorical"], settings["sparse"])
        self.engine = Engine(recipe)
        self.notes: list[str] = []
        self.derived: dict[Any, Any] = {}  # costly results, for as long as nothing is learnt
        self._reported = 0

    def restore(self, names: Names, fill: Callable[[Arrays], None], notes: list[str]) -> None:
        """Start from stored names, and from the statistics that `fill` writes into its views."""
        self._check_priors(names)
        self.engine.grow(self.schema.sizes_with(names), sparse=False)
        fill(self.engine.statistics())
        self.engine.refresh(restored=True)
        self.schema.add(names)
        self._fix_priors()
        self.notes, self._reported = list(notes), len(notes)

    def __getstate__(self) -> Stored:
        return self.schema.names, self.engine.statistics(), self.notes

    def __setstate__(self, stored: Stored) -> None:
        names, statistics, notes = stored

        def fill(views: Arrays) -> None:
            for name, view in views.items():
                view[...] = statistics[name]

        self.restore(names, fill, notes)

    def __reduce__(self) -> tuple[Any, ...]:
        return Learnt, (self.engine.recipe, self.settings), self.__getstate__()

    def check(self, names: Names) -> None:
        """Raise whatever `admit` would."""
        new, _ = self.schema.missing_from(names)
        self._check_priors(new)
        self.engine.check_memory(self.schema.sizes_with(new))

    def admit(self, names: Names) -> None:
        """Give slots to the names that have none: to all of them or, on an error, to none."""
        schema = self.schema
        new, full = schema.missing_from(names)
        self._check_priors(new)
        texts = len(schema.textual)
        self.engine.grow(schema.sizes_with(new), schema.sparse)
        schema.add(new)
        if new.classes:
            self._fix_priors()
        for name in full:
            self.note(
                f"feature {name!r} has more than {MAX_CATEGORIES:,} values, and further ones count "
                "as missing; if it is an id, leave it out"
            )
        if new.numeric or len(schema.textual) > texts:
            self._note_mixed(
                [*new.numeric, *filter(self._has_numbers, list(schema.textual)[texts:])]
            )

    def _has_numbers(self, name: Hashable) -> bool:
        """In sparse input, a gap alone gives a feature its numeric slot."""
        slot, means = self.schema.numeric.get(name), self.engine.core.memories[0].recent.mean
        return slot is not None and (not self.schema.sparse or bool(means[:, slot].any()))

    def note(self, message: str) -> None:
        if message not in self.notes and len(self.notes) < _MOST_NOTES:
            self.notes.append(message)

    def report(self) -> None:
        """Warn of new notes. Call it last, since a warning can be made to raise."""
        fresh, self._reported = self.notes[self._reported :], len(self.notes)
        for message in fresh:
            warnings.warn(message, DataWarning, stacklevel=3)

    def _note_mixed(self, names: list[Hashable]) -> None:
        for name in names:
            if name in self.schema.numeric and name in self.schema.categories:
                example = str(next(iter(self.schema.categories[name])))[:60]
                self.note(
                    f"feature {name!r} has both numbers and text, such as {example!r}: numbers are "
                    "learnt as numbers and text as categories; if all are codes, declare it "
                    "categorical"
                )

    def _check_priors(self, names: Names) -> None:
        priors = self.settings["priors"]
        for label in names.classes if isinstance(priors, dict) else ():
            if label not in priors:
                raise BadValueError(f"the label {label!r} is not among the priors, {list(priors)}")

    def _fix_priors(self) -> None:
        priors, classes = self.settings["priors"], self.schema.names.classes
        if priors is not None:
            self.engine.fix_priors([1 if priors == "uniform" else priors[y] for y in classes])
