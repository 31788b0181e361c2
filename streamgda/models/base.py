"""What all models share: River's interface over one engine."""

from __future__ import annotations

import abc
import copy
import os
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from river import base

from streamgda.atomic import replace_atomically
from streamgda.data.steps import Predictions, Steps
from streamgda.data.table import Table
from streamgda.data.values import Category, ValueRule
from streamgda.errors import SettingsError
from streamgda.kernels import entry
from streamgda.kernels.state import Floats
from streamgda.models import (
    bulk_learning,
    bulk_predicting,
    estimates,
    explain,
    merging,
    rows,
    running,
    settings,
    storage,
)
from streamgda.models.core.batch import Batch, read_labels, read_weights
from streamgda.models.engine import Gaussian, Recipe
from streamgda.models.learnt import Learnt
from streamgda.models.rows import UNPACKABLE, Features, pack


class Model(base.Classifier):
    """A Gaussian classifier that learns from running counts, means and covariances.

    A subclass sets its parameters, calls `super().__init__()`, and supplies `_recipe`.
    """

    kind: ClassVar[str]
    priors: Mapping[Any, float] | str | None
    categorical: Sequence[Hashable] | None
    sparse: bool

    def __init__(self) -> None:
        self.metadata: dict[str, Any] = {}
        self._learnt = Learnt(self._recipe(), self.settings)

    @abc.abstractmethod
    def _recipe(self) -> Recipe: ...

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def _mutable_attributes(self) -> set[str]:
        return set(settings.MUTABLE & self.settings.keys())

    @property
    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in self._get_params().items() if name in settings.NAMES}

    def __setattr__(self, name: str, value: Any) -> None:
        # River's `mutate` is a bare setattr, so this is where a changed setting must take effect.
        if name in settings.NAMES:
            value = settings.check_setting(name, value)
            if hasattr(self, "_learnt"):
                if self.classes and name not in settings.MUTABLE:
                    raise SettingsError(f"{name} cannot change once the model has learnt")
                changed = self.clone({name: value})._learnt
                if self.classes:
                    changed.__setstate__(self._learnt.__getstate__())
                self._learnt = changed
        super().__setattr__(name, value)

    # One sample at a time. Each method first tries a dict of plain numbers, with nothing between it
    # and the kernel: at under a microsecond a call, one more Python call would show.

    def learn_one(self, x: Features, y: Any, w: float = 1.0) -> None:
        """Learn one sample, which counts as `w` samples. On an error, nothing is learnt."""
        schema, engine = self._learnt.schema, self._learnt.engine
        take, kernel = schema.take_plain, engine.learn_row
        try:
            plain = type(x) is dict and len(x) == schema.plain_size
            if plain and kernel(engine.handle, pack(take(x)), schema.class_slots[y], w) >= 0:
                return
        except UNPACKABLE:
            pass
        rows.learn(self._learnt, x, y, w)

    def predict_one(self, x: Features) -> Any:  # type: ignore[override]
        """The most probable label, or None before anything is learnt."""
        schema, engine = self._learnt.schema, self._learnt.engine
        take, kernel = schema.take_plain, engine.predict_row
        try:
            plain = type(x) is dict and len(x) == schema.plain_size
            if plain and (best := kernel(engine.handle, pack(take(x)))) >= 0:
                return schema.names.classes[best]
        except UNPACKABLE:
            pass
        return rows.predict(self._learnt, x)

    def predict_proba_one(self, x: Features) -> dict[Any, float]:  # type: ignore[override]
        """The probability of each label learnt so far."""
        classes = self._learnt.schema.names.classes
        return dict(zip(classes, rows.forecast(self._learnt, x, 1).tolist(), strict=False))

    def predict_log_proba_one(self, x: Features) -> dict[Any, float]:
        """Log probabilities, exact even where the probabilities round to zero."""
        logs, _ = running.examine(self._learnt, rows.as_table(self._learnt, x))
        return dict(zip(self.classes, logs[0].tolist(), strict=True))

    def novelty_one(self, x: Features) -> float:
        """How far the sample lies from the nearest class, in standard deviations a feature.

        It is about 1 for a typical sample. Only numeric features count.
        """
        return float(running.examine(self._learnt, rows.as_table(self._learnt, x))[1][0])

    def debug_one(self, x: Features) -> str:
        """A table of how each feature moved the odds between the two most probable classes."""
        return explain.describe(self._learnt, rows.as_mapping(self._learnt.schema, x))

    # Batches. Answers come in the type of `X`, with its index if it has one.

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn every row, as `learn_one` would in order. On an error, nothing is learnt."""
        batch = Batch(X, self._learnt.schema)
        steps = _learn_all(len(batch.table), y, w, predict=False)
        if not bulk_learning.learn(self._learnt, batch.table, steps, batch.width):
            running.run(self._learnt, batch.checked(), steps, width=batch.width)

    def progressive_many(self, X: Any, y: Any, w: Any = None) -> Any:
        """Predict each row and then learn it, in order. Returns the predicted labels."""
        batch = Batch(X, self._learnt.schema)
        steps = _learn_all(len(batch.table), y, w, predict=True)
        outcome = running.run(self._learnt, batch.checked(), steps, width=batch.width)
        return batch.labels(outcome.classes, outcome.best)

    def predict_many(self, X: Any) -> Any:
        batch = Batch(X, self._learnt.schema)
        return batch.labels(self.classes, bulk_predicting.predict(self._learnt, batch, False))

    def predict_proba_many(self, X: Any) -> Any:
        """One column for each of `classes`."""
        batch = Batch(X, self._learnt.schema)
        return batch.matrix(bulk_predicting.predict(self._learnt, batch, True), self.classes)

    def predict_log_proba_many(self, X: Any) -> Any:
        batch = Batch(X, self._learnt.schema)
        return batch.matrix(running.examine(self._learnt, batch.checked())[0], self.classes)

    def novelty_many(self, X: Any) -> Any:
        batch = Batch(X, self._learnt.schema)
        return batch.series(running.examine(self._learnt, batch.checked())[1])

    # Streams.

    def run(self, table: Table, steps: Steps) -> Predictions:
        """Take the steps in order: all of them or, on an error, none.

        This releases the GIL, so no other thread may use the model meanwhile.
        """
        return running.run(self._learnt, table, steps, with_probabilities=True, alone=True)

    @property
    def value_rule(self) -> ValueRule:
        """How the tables given to `run` must be read."""
        return self._learnt.schema.rule

    @property
    def voters(self) -> int:
        """How many votes come with each prediction of `run`."""
        return len(getattr(self, "weights", ()))

    def check(self, table: Table, steps: Steps) -> None:
        """Raise what `run` would raise, and change nothing."""
        self._learnt.check(running.names_learnt(self._learnt.schema, table, steps))

    def fade(self, samples: float) -> None:
        """Forget as much as if that many samples had gone by. Needs a half-life to matter."""
        if not 0 <= samples < np.inf:
            raise SettingsError(f"samples is {samples!r}; it must be finite and not negative")
        if self._learnt.schema.class_slots and samples:
            entry.fade(self._learnt.engine.handle, float(samples))
            self._learnt.derived.clear()

    def merge(self, other: Model, trim: bool = False) -> Self:
        """Add what `other` has learnt, in place. With a half-life, both are taken to end now.

        With `trim`, what is past a limit is left out and noted instead of raising.
        """
        if type(other) is not type(self):
            raise SettingsError(f"cannot merge {type(other).__name__} into {type(self).__name__}")
        if mismatches := settings.differences(self.settings, other.settings):
            raise SettingsError(
                f"cannot merge models whose settings differ: {'; '.join(mismatches)}"
            )
        merging.merge(self._learnt, (other.copy() if other is self else other)._learnt, trim)
        self._learnt.report()
        return self

    def copy(self) -> Self:
        """An independent model with all that this one has learnt."""
        twin = self.clone()
        twin._learnt.__setstate__(self._learnt.__getstate__())
        twin.metadata = copy.deepcopy(self.metadata)
        return twin

    def to_bytes(self) -> bytes:
        return storage.encode(self.kind, self.settings, self._learnt.__getstate__(), self.metadata)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model for `streamgda.load`. A crash leaves the file as it was."""
        data = self.to_bytes()
        with replace_atomically(path) as file:
            file.write(data)

    # What was learnt. Each of these is a copy.

    @property
    def classes(self) -> list[Any]:
        """The labels, in the order in which they were first learnt."""
        return list(self._learnt.schema.names.classes)

    @property
    def features(self) -> list[Hashable]:
        """The numeric features, in the order of `means` and `covariances`."""
        return list(self._learnt.schema.names.numeric)

    @property
    def categories(self) -> dict[Hashable, list[Category]]:
        """The values of each categorical feature."""
        return {name: list(values) for name, values in self._learnt.schema.categories.items()}

    @property
    def samples(self) -> int:
        """How many rows were learnt, whatever their weight and age."""
        return int(self._learnt.engine.core.samples[0])

    @property
    def notes(self) -> list[str]:
        """What looked odd in the data. Each was also issued once as a `DataWarning`."""
        return list(self._learnt.notes)

    @property
    def counts(self) -> dict[Any, float]:
        """The weight of each class, faded if there is a half-life."""
        return estimates.counts(self._learnt)

    @property
    def class_priors(self) -> dict[Any, float]:
        """The probability of each class before any feature is seen."""
        return self.predict_proba_one(dict.fromkeys(self.features))

    @property
    def category_probabilities(self) -> dict[Hashable, dict[Any, dict[Category, float]]]:
        """P(value | class) with Laplace's correction, by feature, label and value."""
        return estimates.category_probabilities(self._learnt)

    @property
    def means(self) -> dict[Any, Floats]:
        """By label. A class that never had a feature shows the overall mean for it."""
        return estimates.means(self._learnt)

    @property
    def covariances(self) -> Mapping[Any, Floats]:
        """By label, before regularisation and shrinkage. Each matrix is made when it is read."""
        return estimates.Covariances(self._learnt)


class SingleModel(Model):
    """A model of one member, with the parameters that LDA, QDA and naive Bayes share."""

    _shape: ClassVar[int]
    shrinkage: float = 0.0
    tails: float | None = None

    def __init__(
        self,
        regularization: float = 1.0,
        alpha: float = 1.0,
        ddof: float = 1,
        priors: Mapping[Any, float] | str | None = None,
        half_life: float | None = None,
        categorical: Sequence[Hashable] | None = None,
        sparse: bool = False,
    ) -> None:
        self.regularization = regularization
        self.alpha = alpha
        self.ddof = ddof
        self.priors = priors
        self.half_life = half_life
        self.categorical = categorical
        self.sparse = sparse
        super().__init__()

    def _recipe(self) -> Recipe:
        member = Gaussian(
            self._shape, self.regularization, self.half_life, self.shrinkage, self.tails
        )
        return Recipe([member], self.alpha, self.ddof, self.priors is not None)


def _learn_all(size: int, y: Any, w: Any, predict: bool) -> Steps:
    labels, classes = read_labels(y, size)
    return Steps(np.arange(size), np.full(size, predict), labels, read_weights(w, size), classes)
