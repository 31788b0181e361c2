"""A mix of Gaussian classifiers that follows drift."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from streamgda.errors import BadValueError
from streamgda.kernels.state import DIAGONAL, PER_CLASS, POOLED, Floats
from streamgda.models import rows
from streamgda.models.base import Model
from streamgda.models.engine import Gaussian, Recipe
from streamgda.models.rows import Features

# Student's tails keep a class that lies far from a sample from being ruled out too firmly.
MEMBERS = {
    "qda": Gaussian(PER_CLASS, 1.0, tails=8),
    "lda": Gaussian(POOLED, 1.0),
    "nb": Gaussian(DIAGONAL, 1.0, tails=8),
    "qda-300": Gaussian(PER_CLASS, 1.0, half_life=300, tails=8),
    "lda-10": Gaussian(POOLED, 0.1, half_life=10, tails=8),
}
VOTERS = [*MEMBERS, "latest labels"]


class Forecast(dict[Any, float]):
    """The probability of each label, which also remembers what each member said."""

    members: Floats  # (voters, classes)
    classes: list[Any]

    @property
    def label(self) -> Any:
        """The most probable label, or None before anything was learnt."""
        return max(self, key=self.__getitem__, default=None)


class AdaptiveGDA(Model):
    """Members that differ in shape and memory, weighed by their recent loss. It needs no tuning.

    `priors`, `categorical` and `sparse` are as for `LDA`.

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
        priors: Mapping[Any, float] | str | None = None,
        categorical: Sequence[Hashable] | None = None,
        sparse: bool = False,
    ) -> None:
        self.priors = priors
        self.categorical = categorical
        self.sparse = sparse
        super().__init__()

    def _recipe(self) -> Recipe:
        return Recipe(list(MEMBERS.values()), 1.0, 1, self.priors is not None)

    @property
    def weights(self) -> dict[str, float]:
        """Each member's share of the next prediction. A number in a name is a half-life."""
        mix = self._learnt.engine.core.mix
        return dict(zip(VOTERS, (mix / mix.sum()).tolist(), strict=True))

    def forecast_one(self, x: Features) -> Forecast:
        """Probabilities to hand back to `learn_one` with a label that comes late."""
        classes, parts = self.classes, 1 + len(VOTERS)
        said = rows.forecast(self._learnt, x, parts).reshape(parts, len(classes))
        forecast = Forecast(zip(classes, said[0].tolist(), strict=True))
        forecast.members, forecast.classes = said[1:], classes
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
            rows.learn_checked(self._learnt, x, y, w, (forecast.members, forecast.classes))
        else:
            raise BadValueError(f"forecast is a {type(forecast).__name__}; use `forecast_one`")
