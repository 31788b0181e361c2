"""A mix of classifiers that follows drift."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from streamgda.errors import BadValueError
from streamgda.kernels.mixing import follows_drift
from streamgda.kernels.state import PER_CLASS, POOLED
from streamgda.models.base import Model, Priors
from streamgda.models.core import rows, version_1
from streamgda.models.core.members import (
    BinsRecipe,
    GaussianRecipe,
    LatestLabels,
    Member,
    MixtureRecipe,
    abstains,
    voters_of,
)
from streamgda.models.core.rows import Features
from streamgda.models.core.state import ModelState

LOCAL_MEMBERS: tuple[Member, ...] = MixtureRecipe(1024), BinsRecipe(largest_cost=640)
# Student's tails keep a class that lies far from a sample from being ruled out too firmly.
MEMBERS: tuple[Member, ...] = (
    GaussianRecipe("qda", PER_CLASS, None, tails=8.0, largest_cost=8192.0),
    GaussianRecipe("lda", POOLED, None, factors=True, largest_cost=2048.0**2),
    GaussianRecipe("lda-10", POOLED, 0.1, half_life=10.0, tails=8.0, largest_cost=32.0**2),
    LatestLabels(),
    *LOCAL_MEMBERS,
)


class Forecast(dict[Any, float]):
    """The probability of each label, which also remembers each member's votes."""

    answer: rows.Answer

    @property
    def label(self) -> Any:
        """What `predict_one` would have given."""
        return self.answer.classes[self.answer.best] if self else None


@dataclass(eq=False, repr=False)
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
    priors: Priors = None
    categorical: Sequence[Hashable] | None = None
    sparse: bool = False

    @classmethod
    def _members(
        cls, settings: Mapping[str, Any], stored: tuple[Member, ...]
    ) -> tuple[Member, ...]:
        return (stored + LOCAL_MEMBERS) if stored == version_1.ADAPTIVE else (stored or MEMBERS)

    @property
    def weights(self) -> dict[str, float]:
        """Each member's share of the next prediction. A number in a name is a half-life.

        It is zero for a member that costs too much here, or that only models from 0.1.0 have.
        """
        return self._state.locked(_shares)

    def settle(self) -> None:
        """Until the next row is learnt, let only the members with long memories vote.

        The last few labels say little about rows that are predicted long after them. `learn_many`
        and `streamgda.load` do this by themselves.
        """
        self._state.locked(_settle)

    def forecast_one(self, x: Features) -> Forecast:
        """Probabilities to hand back to `learn_one` with a label that comes late."""
        answer = self._state.locked(rows.predict, x)
        forecast = Forecast(zip(answer.classes, answer.probabilities, strict=True))
        forecast.answer = answer
        return forecast

    def learn_one(
        self, x: Features, y: Any, w: float = 1.0, forecast: Forecast | None = None
    ) -> None:
        """Learn one sample. Members are scored on what they said when it was predicted, if it was.

        The model remembers that for the last few thousand rows. For longer, pass the `forecast`.
        """
        if forecast is None:
            Model.learn_one(self, x, y, w)
        elif isinstance(forecast, Forecast):
            self._state.locked(rows.learn, x, y, w, forecast.answer)
        else:
            raise BadValueError(f"forecast is a {type(forecast).__name__}; use `forecast_one`")


def _settle(state: ModelState) -> None:
    state.statistics.mix.settled |= follows_drift(state.statistics.mix)


def _shares(state: ModelState) -> dict[str, float]:
    mix, sizes = state.statistics.mix, state.schema.sizes
    weights = (mix.recent if follows_drift(mix) else mix.lasting).weights.tolist()
    shares = {
        voter.name: 0.0 if abstains(voter.member, sizes.classes, sizes.features) else weight
        for voter, weight in zip(voters_of(state.recipe.members), weights, strict=False)
    }
    whole = sum(shares.values()) or 1
    former = {member.name: 0.0 for member in version_1.ADAPTIVE}
    return former | {name: share / whole for name, share in shares.items()}
