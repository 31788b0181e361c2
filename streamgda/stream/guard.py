"""Keeping out the events that would make a model large and slow for good."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field

import numpy as np

from streamgda.data.limits import MAX_CLASSES, MAX_FEATURES
from streamgda.data.steps import NO_LABEL
from streamgda.errors import LimitError
from streamgda.events.documents import listed
from streamgda.events.events import SAMPLE, Events, Problem, presence

SETTLED = 20  # samples after which a stream has shown its features; labels that fill a class
NOT_A_CLASS = "not_a_class"
_ALLOWANCE = 8  # times `max_new`: in one sparse event, or in all dense ones together
_MANY_FRACTIONS = 24  # more than ratings in half stars have
_MANY_NUMBERS = 256
_FEW = 10
_FIRST_LOOK = 64


@dataclass(frozen=True)
class Policy:
    max_new: int | None  # features in one event; with None, they are not looked at
    sparse: bool
    target: str
    declared: bool  # whether the user vouches that the target's numbers are classes
    has_prior: Callable[[Hashable], bool]


@dataclass
class Rulings:
    """On one batch, by row."""

    refused: dict[int, Problem] = field(default_factory=dict)
    doubted: list[int] = field(default_factory=list)
    # Where a doubt ends, with the problem if the sample in doubt is refused.
    verdicts: dict[int, Problem | None] = field(default_factory=dict)


@dataclass
class Guard:
    """Decides by the partition's own events alone, so batches and workers agree.

    Among a stream's first samples, a wide one passes only if the next is wide too. Until the next
    comes it is in doubt: it is predicted, and must wait to be learnt.
    """

    features: set[Hashable] = field(default_factory=set)
    classes: set[Hashable] = field(default_factory=set)
    samples: int = 0
    labels: int = 0
    settled_width: int = 0  # how many features the first samples had between them
    wide: int = 0  # how many of the first samples were refused for their width
    doubted: tuple[Hashable, ...] = ()  # the new features of the latest sample

    def admit(self, events: Events, policy: Policy, last: bool) -> Rulings:
        is_sample, labelled = events.kinds == SAMPLE, events.labels != NO_LABEL
        rulings, done = Rulings(), 0
        self._end_doubt(events, 0, policy, last, rulings)
        for row, names, label in _novelties(events, self, policy):
            self.samples += int(np.count_nonzero(is_sample[done:row]))
            self.labels += int(np.count_nonzero(labelled[done:row]))
            problem = None if label is None else self._bad_class(label, policy)
            if names and not problem:
                problem = self._add_features(names, policy)
                if self.doubted:
                    rulings.doubted.append(row)
                    self._end_doubt(events, row + 1, policy, last, rulings)
            if problem:
                rulings.refused[row] = problem
            elif label is not None:
                self.classes.add(label)
            done = row + bool(problem)
        self.samples += int(np.count_nonzero(is_sample[done:]))
        self.labels += int(np.count_nonzero(labelled[done:]))
        return rulings

    def _add_features(self, names: list[Hashable], policy: Policy) -> Problem | None:
        assert policy.max_new is not None
        known, first, settled = len(self.features), self.settled_width, self.samples >= SETTLED
        allowance = _ALLOWANCE * policy.max_new
        if known + len(names) > MAX_FEATURES and not policy.sparse:
            return self._too_wide(
                names, f"past the limit of {MAX_FEATURES:,}; use --field or --ignore"
            )
        if len(names) > max(known, allowance if policy.sparse else policy.max_new):
            if settled or not self._often_wide(2):
                self.wide += not settled
                return self._too_wide(names)
            if not self._often_wide(1):
                self.doubted = tuple(names)
                return None
        elif settled and not policy.sparse and known + len(names) > 2 * first + allowance:
            return self._too_wide(
                names,
                f"where the stream began with {first:,}; use --ignore if field names hold ids, "
                "--sparse if they are words, or else raise --max-new-features",
            )
        self._accept(names, settled)
        return None

    def _often_wide(self, more: int) -> bool:
        """Whether, with so many more, wide samples would be several and a third of all."""
        wide = self.wide + more
        return wide >= 2 and 2 * wide >= self.samples

    def _end_doubt(
        self, events: Events, start: int, policy: Policy, last: bool, rulings: Rulings
    ) -> None:
        """By the width of the next sample. If none will come, only a lone sample passes."""
        if not (names := list(self.doubted)):
            return
        rows = start + np.flatnonzero(events.kinds[start:] == SAMPLE)[:1]
        if len(rows):
            passes = 4 * presence(events.table.take(rows), policy.sparse).sum() >= len(names)
        elif last:
            passes = self.samples == 1
        else:
            return
        self.doubted, row = (), rows.item() if len(rows) else len(events)
        rulings.verdicts[row] = None if passes else self._too_wide(names)
        if passes:
            self._accept(names, settled=False)
        else:
            self.samples, self.wide = self.samples - 1, self.wide + 1

    def _accept(self, names: list[Hashable], settled: bool) -> None:
        """Sparse input has a long tail of rare words, so those past the limit are left out."""
        self.features.update(sorted(names, key=str)[: max(0, MAX_FEATURES - len(self.features))])
        if not settled:
            self.settled_width = len(self.features)

    def _too_wide(
        self,
        names: list[Hashable],
        remedy: str = "at once; if they belong, raise --max-new-features",
    ) -> Problem:
        some, known = listed(sorted(names, key=str), 3), len(self.features)
        return Problem(
            "too_wide", f"{len(names):,} new features ({some}) would join {known:,} {remedy}"
        )

    def _bad_class(self, label: Hashable, policy: Policy) -> Problem | None:
        if not policy.has_prior(label):
            return Problem(
                "bad_label", f"the label {label!r:.60} is not among the priors (--prior)"
            )
        count = len(self.classes)
        if self.is_young and count >= MAX_CLASSES:
            return Problem(
                NOT_A_CLASS,
                f"the target {policy.target!r} has more than {MAX_CLASSES:,} different values in "
                f"its first {self.labels + 1:,} labels, which is past the limit on classes. "
                "Is it an id?",
            )
        if count >= MAX_CLASSES:
            return Problem("too_many_classes", f"a new class is past the limit of {MAX_CLASSES:,}")
        fraction = isinstance(label, float) and _MANY_FRACTIONS <= count < _MANY_NUMBERS
        number = isinstance(label, int | float) and count == _MANY_NUMBERS
        if self.is_young and not policy.declared and (fraction or number):
            return self._quantity(policy.target, whole_numbers=number)
        return None

    @property
    def is_young(self) -> bool:
        """Whether the labels are too few for their classes to have proved themselves."""
        return self.labels + 1 < SETTLED * len(self.classes)

    def check_whole(self, target: str) -> None:
        """A stream too short for the other checks is refused if hardly any label came twice."""
        few_repeats = len(self.classes) >= _FEW and self.labels < 2 * len(self.classes)
        if few_repeats and (problem := self._quantity(target, whole_numbers=True)):
            raise LimitError(problem.reason)

    def _quantity(self, target: str, whole_numbers: bool) -> Problem | None:
        """The problem, if the classes so far are fractions or too far apart to be class numbers."""
        numbers = sorted(label for label in self.classes if isinstance(label, int | float))
        fractions = [number for number in numbers if isinstance(number, float)]
        mostly_numbers = 2 * len(numbers) > len(self.classes)
        spread = whole_numbers and mostly_numbers and numbers[-1] - numbers[0] > MAX_CLASSES
        if not spread and 4 * len(fractions) <= len(self.classes):
            return None
        return Problem(
            NOT_A_CLASS,
            f"the target {target!r} is a quantity, not a class: {self.labels:,} labels hold "
            f"{len(numbers):,} different numbers from {numbers[0]} to {numbers[-1]}. Group "
            "them into ranges, or if each is a class, name the target in --categorical.",
        )


def _novelties(
    events: Events, guard: Guard, policy: Policy
) -> Iterator[tuple[int, list[Hashable], Hashable | None]]:
    """Each row with a feature or class that the guard does not know by then, and what is new."""
    labels, classes = events.labels, events.classes
    names = [*events.table.numeric, *events.table.textual]
    ignores_new = policy.max_new is None or (policy.sparse and len(guard.features) >= MAX_FEATURES)
    columns = [] if ignores_new else [n for n, x in enumerate(names) if x not in guard.features]
    if not columns and guard.classes.issuperset(classes):
        return
    names, present = [names[n] for n in columns], np.zeros((len(events), 0), bool)
    if columns:
        is_sample = events.kinds == SAMPLE
        present = presence(events.table, policy.sparse)[:, columns] & is_sample[:, None]
    start, stop = 0, _FIRST_LOOK
    # Most novelties are in a stream's first rows, so look again at growing distances.
    while start < len(labels):
        new_class = np.array([*(label not in guard.classes for label in classes), False])
        new_name = np.array([name not in guard.features for name in names], bool)
        if not new_class.any() and not new_name.any():
            return
        novel = (present[start:stop] & new_name).any(axis=1) | new_class[labels[start:stop]]
        for row in (start + np.flatnonzero(novel)).tolist():
            found = map(names.__getitem__, np.flatnonzero(present[row] & new_name).tolist())
            is_new = labels[row] != NO_LABEL and classes[labels[row]] not in guard.classes
            new_names = [name for name in found if name not in guard.features]
            yield row, new_names, classes[labels[row]] if is_new else None
        start, stop = stop, 4 * stop
