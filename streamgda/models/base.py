"""What all models share: River's interface over one engine."""

from __future__ import annotations

import abc
import copy
import functools
import inspect
import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from river import base

from streamgda.atomic import replace_atomically
from streamgda.data.limits import MAX_FEATURES
from streamgda.data.steps import Predictions, Steps
from streamgda.data.table import Table
from streamgda.data.values import Category, ValueRule
from streamgda.errors import SettingsError
from streamgda.kernels import upkeep
from streamgda.kernels.runtime.language import Floats
from streamgda.kernels.runtime.structs import AddressTable
from streamgda.kernels.steps import LABELS, NOVELTY, PROBABILITIES, SCORES
from streamgda.models.core import (
    bulk_learning,
    bulk_predicting,
    estimates,
    explain,
    growth,
    merging,
    rows,
    running,
    storage,
    version_1,
)
from streamgda.models.core.batch import Batch, read_labels, read_weights
from streamgda.models.core.members import Member, Recipe
from streamgda.models.core.rows import Features
from streamgda.models.core.schema import Schema
from streamgda.models.core.settings import MUTABLE, SETTINGS, check_setting, differences
from streamgda.models.core.state import DECLINED, Contents, ModelState

Priors = Mapping[Any, float] | str | None
Costs = Mapping[tuple[Any, Any], float] | None


@dataclass(eq=False, repr=False, kw_only=True)
class KeywordSettings:
    """Those that every model takes, after its own. `LDA` describes them."""

    text: Sequence[Hashable] | None = None
    missing: Sequence[Any] | None = None
    outliers: str = "ignore"
    costs: Costs = None
    thresholds: Mapping[Any, float] | None = None


class Model(KeywordSettings, base.Classifier):
    """A Gaussian classifier that learns from running counts, means and covariances.

    A subclass is a dataclass of its settings, and supplies `_members`.
    """

    kind: ClassVar[str]
    priors: Priors
    categorical: Sequence[Hashable] | None
    sparse: bool

    def __post_init__(self) -> None:
        self.metadata: dict[str, Any] = {}
        self._state = self._new_state(self.settings, (), exact_codes=True)

    @classmethod
    @abc.abstractmethod
    def _members(
        cls, settings: Mapping[str, Any], stored: tuple[Member, ...]
    ) -> tuple[Member, ...]:
        """The members for these settings. `stored` are those that the model has, if any."""

    @classmethod
    def _new_state(
        cls, settings: Mapping[str, Any], stored: tuple[Member, ...], exact_codes: bool
    ) -> ModelState:
        declared, text = (frozenset(settings[name] or ()) for name in ("categorical", "text"))
        missing, textbook = tuple(settings["missing"] or ()), settings.get("regularization") == 0
        recipe = Recipe(
            cls._members(settings, stored),
            alpha=settings.get("alpha", 1.0),
            ddof=settings.get("ddof", 1.0),
            fixed_priors=settings["priors"] is not None,
            textbook=textbook,
            guarding=settings["outliers"] != "keep" and not textbook,
            sparse=settings["sparse"],
            has_text=bool(text),
            costs=len(settings["costs"] or ()),
            has_thresholds=bool(settings["thresholds"]),
        )
        rule = ValueRule(declared, recipe.sparse, text, missing, exact_codes or not declared)
        return ModelState(recipe, rule, settings)

    @classmethod
    def _carried(
        cls, state: ModelState, settings: Mapping[str, Any], copied: bool = False
    ) -> ModelState:
        """What a state has learnt, under these settings and with any members that they add."""
        new = cls._new_state(settings, state.recipe.members, state.rule.exact_codes)
        if not copied and new.recipe == state.recipe and settings == state.settings:
            return state
        state.reading(lambda old: new.locked(growth.fill_from, old.contents()))
        return new

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def _mutable_attributes(self) -> set[str]:
        return set(MUTABLE & self.settings.keys())

    @property
    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _setting_names(type(self))}

    def __setattr__(self, name: str, value: Any) -> None:
        # River's `mutate` is a bare setattr, so this is where a changed setting must take effect.
        if name in SETTINGS:
            value = check_setting(name, value)
            if hasattr(self, "_state"):
                if self.classes and name not in MUTABLE:
                    raise SettingsError(f"{name} cannot change once the model has learnt")
                state = self._carried(self._state, self.settings | {name: value})
                vars(self).update({name: value, "_state": state})  # both or neither
        super().__setattr__(name, value)

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """An empty model that can merge with this one."""
        if include_attributes and not new_params:
            return self.copy()
        twin, state = super().clone(new_params), self._state
        if include_attributes:
            twin._state = self._carried(state, twin.settings, copied=True)
        elif not state.rule.exact_codes or twin._state.recipe != state.recipe:
            twin._state = self._new_state(
                twin.settings, state.recipe.members, state.rule.exact_codes
            )
        return twin

    def read_like(self, other: Model) -> None:
        """Have an empty model read declared codes as `other` does, which may be of format 1."""
        members, exact_codes = self._state.recipe.members, other._state.rule.exact_codes
        self._state = self._new_state(self.settings, members, exact_codes)

    def __getstate__(self) -> dict[str, Any]:
        state = self._carried(self._state, self.settings, copied=True)
        return vars(self) | {
            "_state": (state.recipe.members, state.rule.exact_codes, state.contents())
        }

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        members, exact_codes, contents = attributes["_state"]
        vars(self).update(attributes)
        self._state = self._new_state(self.settings, members, exact_codes)
        self._state.locked(growth.fill_from, Contents(*contents))

    # One sample at a time. Each method first hands it straight to a kernel: at well under a
    # microsecond a call, one more Python call would show.

    def learn_one(self, x: Features, y: Any, w: float = 1.0) -> None:
        """Learn one sample, which counts as `w` samples. On an error, nothing is learnt."""
        state = self._state
        try:
            answer = state.learn_row(x, state.class_slots[y], w)
        except (KeyError, TypeError):
            answer = DECLINED
        if answer is not None:
            rows.finish_learning(state, x, y, w, answer)

    def predict_one(self, x: Features) -> Any:  # type: ignore[override]
        """The most probable label but for costs or thresholds. None before any learning."""
        label = self._state.predict_row(x)
        return rows.predict_label(self._state, x) if label is DECLINED else label

    def predict_proba_one(self, x: Features) -> dict[Any, float]:  # type: ignore[override]
        """The probability of each label learnt so far."""
        state = self._state
        chances = state.weigh_row(x)
        if chances is DECLINED:
            chances = state.weigh_row(rows.simplified(x, state))
        if chances is DECLINED:
            classes, _, chances, _ = state.locked(rows.predict, x)
            return dict(zip(classes, chances, strict=True))
        return dict(zip(state.schema.names.classes, chances, strict=False))

    def predict_log_proba_one(self, x: Features) -> dict[Any, float]:
        """Log probabilities, exact even where the probabilities round to zero."""
        found = self._predict(rows.as_table(self._schema, x), SCORES)
        return dict(zip(found.classes, found.probabilities[0].tolist(), strict=True))

    def novelty_one(self, x: Features) -> float:
        """How far the sample lies from the nearest class, in standard deviations a feature.

        It is about 1 for a typical sample. Only numeric features count.
        """
        return float(self._predict(rows.as_table(self._schema, x), NOVELTY).probabilities[0, 0])

    def debug_one(self, x: Features) -> str:
        """A table of how each feature moved the odds between the two most probable classes."""
        return self._state.locked(explain.describe, x)

    # Batches. Answers come in the type of `X`, with its index if it has one.

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn every row, as `learn_one` would in order. On an error, nothing is learnt.

        `MDA` and `AdaptiveGDA` first shuffle a table that is sorted by class.
        """
        batch = Batch(X, self._schema)
        self._state.locked(bulk_learning.learn, batch, _learn_all(batch, y, w, predict=False))

    def progressive_many(self, X: Any, y: Any, w: Any = None) -> Any:
        """Predict each row and then learn it, in order. Returns the predicted labels."""
        batch = Batch(X, self._schema)
        steps = _learn_all(batch, y, w, predict=True)
        found = self._state.locked(running.run, batch.checked(), steps, LABELS, batch.width)
        return batch.labels(found.classes, found.best)

    def predict_many(self, X: Any) -> Any:
        batch = Batch(X, self._schema)
        return batch.labels(*self._state.locked(bulk_predicting.predict, batch, LABELS))

    def predict_proba_many(self, X: Any) -> Any:
        """One column for each of `classes`."""
        batch = Batch(X, self._schema)
        classes, chances = self._state.locked(bulk_predicting.predict, batch, PROBABILITIES)
        return batch.matrix(chances, classes)

    def predict_log_proba_many(self, X: Any) -> Any:
        batch = Batch(X, self._schema)
        classes, logs = self._state.locked(bulk_predicting.predict, batch, SCORES)
        return batch.matrix(logs, classes)

    def novelty_many(self, X: Any) -> Any:
        batch = Batch(X, self._schema)
        return batch.series(self._predict(batch.checked(), NOVELTY).probabilities[:, 0])

    def _predict(self, table: Table, wanted: int) -> Predictions:
        return self._state.locked(running.predict, table, wanted)

    @property
    def _schema(self) -> Schema:
        schema: Schema = self._state.locked(lambda state: state.schema)
        return schema

    # Streams.

    def run(self, table: Table, steps: Steps) -> Predictions:
        """Take the steps in order: all of them or, on an error, none."""
        return self._state.locked(running.run, table, steps, PROBABILITIES)

    def check(self, table: Table, steps: Steps) -> None:
        """Raise what `run` would raise, and change nothing."""
        self._state.locked(running.check, table, steps)

    @property
    def value_rule(self) -> ValueRule:
        """How the tables given to `run` must be read."""
        return self._schema.rule

    @property
    def voters(self) -> int:
        """How many votes come with each prediction of `run`."""
        return self._state.recipe.voters

    def fade(self, samples: float) -> None:
        """Forget as much as if that many samples had gone by. Needs a half-life to matter."""
        if not 0 <= samples < np.inf:
            raise SettingsError(f"samples is {samples!r}; it must be finite and not negative")
        if self.samples and samples:
            age = AddressTable(upkeep.Age, samples=np.array([samples], np.float64))
            self._state.locked(lambda state: upkeep.fade(state.arena, age))

    def merge(self, other: Model, trim: bool = False) -> Self:
        """Add what `other` has learnt, in place. With a half-life, both are taken to end now.

        With `trim`, what is past a limit is left out and noted instead of raising.
        """
        if type(other) is not type(self):
            raise SettingsError(f"cannot merge {type(other).__name__} into {type(self).__name__}")
        if mismatches := differences(self.settings, other.settings):
            raise SettingsError(
                f"cannot merge models whose settings differ: {'; '.join(mismatches)}"
            )
        if not self.samples:  # a copy keeps the clocks that a join would set anew
            self._state = self._carried(other._state, self.settings, copied=True)
        elif other.samples:
            ours = self._renewed(self._state, other._state)
            theirs = self._renewed(other._state, self._state).reading(merging.working_copy)
            alike = ours.recipe._replace(
                members=self._members(self.settings, theirs.recipe.members)
            )
            if alike.within(MAX_FEATURES) != ours.recipe.within(MAX_FEATURES):
                raise SettingsError("cannot merge models that have different members")
            ours.locked(merging.merge, theirs, trim)
            self._state = ours
        return self

    def _renewed(self, state: ModelState, partner: ModelState) -> ModelState:
        """To merge with a new mix, one from 0.1.0 gives up the members that only it has."""
        if not version_1.has_old_members(state) or version_1.has_old_members(partner):
            return state
        new = self._new_state(self.settings, (), state.rule.exact_codes)
        state.reading(lambda old: new.locked(version_1.renew, old))
        return new

    def copy(self) -> Self:
        """An independent model with all that this one has learnt."""
        twin = object.__new__(type(self))
        own = {name: value for name, value in vars(self).items() if name != "_state"}
        vars(twin).update(copy.deepcopy(own))
        twin._state = self._carried(self._state, twin.settings, copied=True)
        return twin

    def to_bytes(self) -> bytes:
        return self._state.reading(storage.encode, self.kind, self.metadata)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model for `streamgda.load`. A crash leaves the file as it was."""
        data = self.to_bytes()
        with replace_atomically(path) as file:
            file.write(data)

    # What was learnt. Each of these is a copy.

    @property
    def classes(self) -> list[Any]:
        """The labels, in the order in which they were first learnt."""
        return self._state.reading(lambda state: list(state.schema.names.classes))

    @property
    def features(self) -> list[Hashable]:
        """The numeric features, in the order of `means` and `covariances`."""
        return self._state.reading(lambda state: list(state.schema.names.numeric))

    @property
    def categories(self) -> dict[Hashable, list[Category]]:
        """The values of each categorical feature, and the words of each field of text."""
        return self._state.locked(estimates.categories)

    @property
    def samples(self) -> int:
        """How many rows were learnt, whatever their weight and age."""
        return self._state.statistics.samples

    @property
    def notes(self) -> list[str]:
        """What looked odd in the data. Each was also issued once as a `DataWarning`."""
        return self._state.locked(lambda state: list(state.notes))

    @property
    def wild_values(self) -> dict[Hashable, int]:
        """How many values of each feature were too far out to be learnt."""
        return self._state.locked(estimates.wild_values)

    @property
    def counts(self) -> dict[Any, float]:
        """The weight of each class, faded if there is a half-life."""
        return self._state.reading(estimates.counts)

    @property
    def class_priors(self) -> dict[Any, float]:
        """The probability of each class before any feature is seen."""
        return self.predict_proba_one(dict.fromkeys(self.features))

    @property
    def category_probabilities(self) -> dict[Hashable, dict[Any, dict[Category, float]]]:
        """P(value | class) with Laplace's correction, by feature, label and value."""
        return self._state.locked(estimates.category_probabilities)

    @property
    def means(self) -> dict[Any, Floats]:
        """By label. A class that never had a feature shows the overall mean for it."""
        return self._state.locked(estimates.means)

    @property
    def covariances(self) -> Mapping[Any, Floats]:
        """By label, before regularisation and shrinkage. Each matrix is made when it is read."""
        return self._state.locked(estimates.Covariances)


@functools.cache
def _setting_names(kind: type[Model]) -> list[str]:
    classes = (cls for cls in kind.__mro__ if cls.__module__.startswith("streamgda."))
    return [name for name in inspect.signature(next(classes)).parameters if name in SETTINGS]


def _learn_all(batch: Batch, y: Any, w: Any, predict: bool) -> Steps:
    size = len(batch.table)
    labels, classes = read_labels(y, size)
    return Steps(np.arange(size), np.full(size, predict), labels, read_weights(w, size), classes)
