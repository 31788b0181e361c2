"""Quadratic discriminant analysis."""

from __future__ import annotations

from dataclasses import dataclass

from streamgda.kernels.state import PER_CLASS
from streamgda.models.single import SingleModel


@dataclass(eq=False, repr=False)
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
    shrinkage: float = 0.0
    tails: float | None = None
