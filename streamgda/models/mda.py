"""Mixture discriminant analysis: several components a class."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from streamgda.kernels.runtime.language import Floats
from streamgda.kernels.state import DIAGONAL
from streamgda.models.base import Model, Priors
from streamgda.models.core import estimates
from streamgda.models.core.members import GaussianRecipe, Member, MixtureRecipe


@dataclass(eq=False, repr=False)
class MDA(Model):
    """Classes of any shape, each covered by as many local components as it needs.

    `components` is the budget that all classes share. More are slower, and on a long stream more
    accurate. A component can hold a single sample, so a saved model can reveal rows. The other
    settings are as for `LDA`.

    >>> model = MDA()
    >>> for step in range(300):
    ...     x = step * 7 % 30
    ...     model.learn_one({"x": x}, "middle" if 10 <= x < 20 else "edge")
    >>> [model.predict_one({"x": x}) for x in (3, 15, 27)]
    ['edge', 'middle', 'edge']
    """

    kind = "mda"
    components: int = 1024
    priors: Priors = None
    half_life: float | None = None
    categorical: Sequence[Hashable] | None = None
    sparse: bool = False

    @classmethod
    def _members(
        cls, settings: Mapping[str, Any], stored: tuple[Member, ...]
    ) -> tuple[Member, ...]:
        # Naive Bayes ranks the classes that have no component nearby, and reads free text.
        half_life = settings["half_life"] and float(settings["half_life"])
        background = GaussianRecipe("nb", DIAGONAL, None, half_life, tails=8.0)
        return background, MixtureRecipe(settings["components"], half_life)

    @property
    def component_means(self) -> dict[Any, Floats]:
        """By label, a row for each component, along `features`. NaN where it has had no value."""
        return self._state.locked(estimates.component_means)
