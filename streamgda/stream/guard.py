"""Keeping out the events that would make a model large and slow for good."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

import numpy as np

from streamgda.data.limits import MAX_CLASSES, MAX_FEATURES
from streamgda.data.steps import NO_LABEL
from streamgda.errors import LimitError
from streamgda.events.documents import listed
from streamgda.events.events import SAMPLE, Events, Problem, presence

SETTLED = 20  # samples after which a stream has shown its features; labels that fill a class
_ALLOWANCE = 8  # times `max_new`: in one sparse event, or in all dense ones together
_MANY_FRACTIONS = 24  # more than ratings in half stars have
_MANY_NUMBERS = 256
_FEW = 10
_FIRST_LOOK = 64


@dataclass
class Guard:
    """Decides by the partition's own earlier events alone, so batches and workers agree."""

    features: set[Hashable] = field(default_factory=set)
    classes: set[Hashable] = field(default_factory=set)
    samples: int = 0
    labels: int = 0
    settled_width: int = 0  # how many features the first samples had between them

    def admit(
        self, events: Events, max_new: int | None, sparse: bool, target: str, declared: bool
    ) -> dict[int, Problem]:
        """Why some events may not pass. With `max_new` of None, features are not looked at.

        Raises LimitError if the target is no class. `declared` vouches that its numbers are.
        """
        is_sample, labelled = events.kinds == SAMPLE, events.labels != NO_LABEL
        new = _Novelties(events, self, sparse, max_new is not None)
        samples, labels = self.samples + is_sample.cumsum(), self.labels + labelled.cumsum()
        refused: dict[int, Problem] = {}
        refused_samples = refused_labels = 0
        for row, names, label in new:
            problem, settled = None, samples[row] - refused_samples > SETTLED
            if names and max_new is not None:
                problem = self._too_wide(names, max_new, sparse, settled)
            if label is not None and not problem:
                problem = self._too_many_classes(
                    int(labels[row]) - refused_labels, target, declared
                )
            if problem:
                refused[row] = problem
                refused_samples += int(is_sample[row])
                refused_labels += int(labelled[row])
                continue
            self.features.update(names)
            if not settled:
                self.settled_width = len(self.features)
            if label is not None:
                self.classes.add(label)
        self.samples += int(is_sample.sum()) - refused_samples
        self.labels += int(labelled.sum()) - refused_labels
        return refused

    def _too_wide(
        self, names: list[Hashable], max_new: int, sparse: bool, settled: bool
    ) -> Problem | None:
        known, first = len(self.features), self.settled_width
        if known + len(names) > MAX_FEATURES:
            remedy = f"past the limit of {MAX_FEATURES:,}; use --field or --ignore"
        elif settled and len(names) > max(known, max_new * (_ALLOWANCE if sparse else 1)):
            remedy = "at once; if they belong, raise --max-new-features"
        elif settled and not sparse and known + len(names) > 2 * first + _ALLOWANCE * max_new:
            remedy = (
                f"where the stream began with {first:,}; use --ignore if field names hold ids, "
                "--sparse if they are words, or else raise --max-new-features"
            )
        else:
            return None
        some = listed(sorted(names, key=str), 3)
        reason = f"{len(names):,} new features ({some}) would join {known:,} {remedy}"
        return Problem("too_wide", reason)

    def _too_many_classes(self, labels: int, target: str, declared: bool) -> Problem | None:
        count = len(self.classes)
        young = labels < SETTLED * count
        if young and not declared and count in (_MANY_FRACTIONS, _MANY_NUMBERS):
            self._refuse_quantity(labels - 1, target, whole_numbers=count == _MANY_NUMBERS)
        if count < MAX_CLASSES:
            return None
        if young:
            raise LimitError(
                f"the target {target!r} has more than {MAX_CLASSES:,} different values in its "
                f"first {labels:,} labels, which is past the limit on classes. Is it an id?"
            )
        return Problem("too_many_classes", f"a new class is past the limit of {MAX_CLASSES:,}")

    def check_whole(self, target: str) -> None:
        """A stream too short for the other checks is refused if hardly any label came twice."""
        if len(self.classes) >= _FEW and self.labels < 2 * len(self.classes):
            self._refuse_quantity(self.labels, target, whole_numbers=True)

    def _refuse_quantity(self, labels: int, target: str, whole_numbers: bool) -> None:
        """Raise if the classes so far are fractions, or lie too far apart to be class numbers."""
        numbers = sorted(label for label in self.classes if isinstance(label, int | float))
        fractions = [number for number in numbers if isinstance(number, float)]
        mostly_numbers = 2 * len(numbers) > len(self.classes)
        spread = whole_numbers and mostly_numbers and numbers[-1] - numbers[0] > MAX_CLASSES
        if spread or 4 * len(fractions) > len(self.classes):
            raise LimitError(
                f"the target {target!r} is a quantity, not a class: {labels:,} labels hold "
                f"{len(numbers):,} different numbers from {numbers[0]} to {numbers[-1]}. Group "
                "them into ranges, or if each is a class, name the target in --categorical."
            )


class _Novelties:
    """The rows of a batch that have a feature or a class which the guard does not know."""

    def __init__(self, events: Events, guard: Guard, sparse: bool, with_features: bool) -> None:
        self._guard, self._events = guard, events
        names = [*events.table.numeric, *events.table.textual] if with_features else []
        columns = [n for n, name in enumerate(names) if name not in guard.features]
        self._names = [names[n] for n in columns]
        self._present = np.zeros((len(events), 0), bool)
        if columns:
            is_sample = events.kinds == SAMPLE
            self._present = presence(events.table, sparse)[:, columns] & is_sample[:, None]

    def __iter__(self) -> Iterator[tuple[int, list[Hashable], Hashable | None]]:
        """Each such row with its new features and class, as the guard stands when it is reached."""
        guard, labels, classes = self._guard, self._events.labels, self._events.classes
        start, stop = 0, _FIRST_LOOK
        # Most novelties are in a stream's first rows, so look again at growing distances.
        while start < len(labels):
            new_class = np.array([*(label not in guard.classes for label in classes), False])
            new_name = np.array([name not in guard.features for name in self._names], bool)
            if not new_class.any() and not new_name.any():
                return
            novel = (self._present[start:stop] & new_name).any(axis=1) | new_class[
                labels[start:stop]
            ]
            for row in (start + np.flatnonzero(novel)).tolist():
                columns = np.flatnonzero(self._present[row] & new_name).tolist()
                names = [self._names[n] for n in columns if self._names[n] not in guard.features]
                is_new = labels[row] != NO_LABEL and classes[labels[row]] not in guard.classes
                yield row, names, classes[labels[row]] if is_new else None
            start, stop = stop, 4 * stop
