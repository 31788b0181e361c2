"""A model of one Gaussian member."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from streamgda.kernels.state import POOLED
from streamgda.models.base import Model, Priors
from streamgda.models.core.members import GaussianRecipe, Member


@dataclass(eq=False, repr=False)
class SingleModel(Model):
    """The settings that LDA, QDA and naive Bayes share. `LDA` describes them."""

    _shape: ClassVar[int]
    regularization: float | str = "auto"
    alpha: float = 1.0
    ddof: float = 1
    priors: Priors = None
    half_life: float | None = None
    categorical: Sequence[Hashable] | None = None
    sparse: bool = False

    @classmethod
    def _members(
        cls, settings: Mapping[str, Any], stored: tuple[Member, ...]
    ) -> tuple[Member, ...]:
        regularization = settings["regularization"]
        member = GaussianRecipe(
            cls.kind,
            cls._shape,
            None if regularization == "auto" else float(regularization),
            settings["half_life"],
            settings.get("shrinkage", 0.0),
            settings.get("tails"),
            factors=cls._shape == POOLED,
        )
        return (member,)
