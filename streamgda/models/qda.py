"""Quadratic discriminant analysis."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from streamgda.kernels.state import PER_CLASS
from streamgda.models.base import Costs, Priors
from streamgda.models.single import SingleModel


class QDA(SingleModel):
    """Each class is a Gaussian with a covariance matrix of its own.

    A predict and a learn cost O(Kd²) for K classes and d features. Beside those of `LDA`:

    Parameters
    ----------
    shrinkage
        From 0 to 1: how far each covariance is pulled toward the pooled one. This is the λ of
        Friedman's regularised discriminant analysis, and 1 gives LDA.
    tails
        The degrees of freedom of a Student-t density, which outliers sway less than a Gaussian.

    >>> model = QDA()
    >>> for value, label in [(-1, "narrow"), (1, "narrow"), (-20, "wide"), (20, "wide")]:
    ...     model.learn_one({"x": value}, label)
    >>> model.predict_one({"x": 0}), model.predict_one({"x": 30})
    ('narrow', 'wide')
    """

    kind = "qda"
    _shape = PER_CLASS

    def __init__(
        self,
        regularization: float | str = "auto",
        alpha: float = 1.0,
        ddof: float = 1,
        priors: Priors = None,
        half_life: float | None = None,
        categorical: Sequence[Hashable] | None = None,
        sparse: bool = False,
        shrinkage: float = 0.0,
        tails: float | None = None,
        text: Sequence[Hashable] | None = None,
        missing: Sequence[Any] | None = None,
        outliers: str = "ignore",
        costs: Costs = None,
        thresholds: Mapping[Any, float] | None = None,
    ) -> None:
        self.shrinkage = shrinkage
        self.tails = tails
        shared = regularization, alpha, ddof, priors, half_life, categorical, sparse
        super().__init__(*shared, text, missing, outliers, costs, thresholds)
