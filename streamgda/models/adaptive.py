"""A mix of Gaussian classifiers that follows drift."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from streamgda.errors import BadValueError
from streamgda.kernels.state import DIAGONAL, PER_CLASS, POOLED
from streamgda.models.base import Costs, Model, Priors
from streamgda.models.core import rows
from streamgda.models.core.members import GaussianRecipe, LatestLabels, Member
from streamgda.models.core.rows import Features

# Student's tails keep a class that lies far from a sample from being ruled out too firmly.
MEMBERS: tuple[Member, ...] = (
    GaussianRecipe("qda", PER_CLASS, None, tails=8.0),
    GaussianRecipe("lda", POOLED, None, factors=True),
    GaussianRecipe("nb", DIAGONAL, None, tails=8.0),
    GaussianRecipe("qda-300", PER_CLASS, 1.0, half_life=300.0, tails=8.0),
    GaussianRecipe("lda-10", POOLED, 0.1, half_life=10.0, tails=8.0),
    LatestLabels(),
)


class Forecast(dict[Any, float]):
    """The probability of each label, which also remembers each member's votes."""

    answer: rows.Answer

    @property
    def label(self) -> Any:
        """What `predict_one` would have given."""
        return self.answer.classes[self.answer.best] if self else None


class AdaptiveGDA(Model):
    """Members that differ in shape and memory, weighed by their recent loss. It needs no tuning.

    Its settings are as for `LDA`.

    >>> model = AdaptiveGDA()
    >>> for step in range(600):
    ...     side = step % 2
    ...     model.learn_one({"x": side + step % 7 / 10}, "ab"[side if step < 500 else 1 - side])
    >>> model.predict_one({"x": 0.3})  # the classes swapped places 100 samples ago
    'b'
    """

    kind = "adaptive"

    def __init__(
        self,
        priors: Priors = None,
        categorical: Sequence[Hashable] | None = None,
        sparse: bool = False,
        text: Sequence[Hashable] | None = None,
        missing: Sequence[Any] | None = None,
        outliers: str = "ignore",
        costs: Costs = None,
        thresholds: Mapping[Any, float] | None = None,
    ) -> None:
        self.priors = priors
        self.categorical = categorical
        self.sparse = sparse
        self.text = text
        self.missing = missing
        self.outliers = outliers
        self.costs = costs
        self.thresholds = thresholds
        super().__init__()

    @classmethod
    def _members(
        cls, settings: Mapping[str, Any], stored: tuple[Member, ...]
    ) -> tuple[Member, ...]:
        return stored or MEMBERS

    @property
    def weights(self) -> dict[str, float]:
        """Each member's share of the next prediction. A number in a name is a half-life."""
        state = self._state
        weights, names = state.statistics.mix.weights, [one.name for one in state.recipe.members]
        return dict(zip(names, (weights / weights.sum()).tolist(), strict=True))

    def forecast_one(self, x: Features) -> Forecast:
        """Probabilities to hand back to `learn_one` with a label that comes late."""
        answer = self._state.locked(rows.predict, x)
        forecast = Forecast(zip(answer.classes, answer.probabilities, strict=True))
        forecast.answer = answer
        return forecast

    def learn_one(
        self, x: Features, y: Any, w: float = 1.0, forecast: Forecast | None = None
    ) -> None:
        """Learn one sample. Members are scored on `forecast`, or else on a prediction made now.

        Pass the forecast whenever other samples were learnt since it was made. Short memories
        look better than they were on a fresh prediction, as they have seen the sample's neighbours.
        """
        if forecast is None:
            Model.learn_one(self, x, y, w)
        elif isinstance(forecast, Forecast):
            self._state.locked(rows.learn, x, y, w, forecast.answer)
        else:
            raise BadValueError(f"forecast is a {type(forecast).__name__}; use `forecast_one`")
