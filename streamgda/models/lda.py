"""Linear discriminant analysis."""

from __future__ import annotations

from typing import Any

from streamgda.kernels.runtime.language import Floats
from streamgda.kernels.state import POOLED
from streamgda.models.core import fisher, rows
from streamgda.models.core.batch import Batch
from streamgda.models.core.rows import Features
from streamgda.models.single import SingleModel


class LDA(SingleModel):
    """Each class is a Gaussian, and all share one covariance matrix.

    A predict and a learn cost O(d² + Kd) for K classes and d features.

    Parameters
    ----------
    regularization
        Pseudo-samples of a diagonal covariance at each feature's own scale. It has no unit, and
        its effect fades as data arrives. "auto" takes more while samples are few for the features,
        and 0 gives the textbook estimator, with no floors, factors or guard against wild values.
    alpha
        Laplace's correction: the count added to each class, and to each value of a category.
    ddof
        1 for unbiased covariances, 0 for maximum likelihood.
    priors
        A fixed weight for each label, or "uniform". By default they are learnt.
    half_life
        The age, in samples, at which a sample counts half. By default nothing is forgotten.
    categorical
        The features whose numbers are codes.
    sparse
        Whether an absent key means zero. By default it means missing.
    text
        The fields of free text, whose words are counted.
    missing
        Further values that mean missing, such as -999.
    outliers
        "ignore" takes a value far outside its feature's range for a gap; "keep" learns it.
    costs
        The cost of each (true, predicted) pair. Other mistakes cost 1.
    thresholds
        For a label, the probability from which it is predicted.

    >>> model = LDA()
    >>> model.learn_one({"x": 0}, "a")
    >>> model.learn_one({"x": 9}, "b")
    >>> model.predict_one({"x": 8})
    'b'
    """

    kind = "lda"
    _shape = POOLED

    @property
    def coefficients(self) -> dict[Any, Floats]:
        """By label: `coefficients @ x + intercepts` is the class's score for a complete row."""
        return self._state.locked(fisher.coefficients)

    @property
    def intercepts(self) -> dict[Any, float]:
        means, priors = self.means, self.predict_log_proba_one(dict.fromkeys(self.features))
        return {
            label: priors[label] - 0.5 * float(slopes @ means[label])
            for label, slopes in self.coefficients.items()
        }

    @property
    def explained(self) -> Floats:
        """The share of the variance between classes that each of Fisher's axes carries."""
        return self._state.locked(fisher.projection).shares.copy()

    def transform_one(self, x: Features) -> dict[str, float]:
        """The sample on Fisher's axes LD1, LD2..., along which each class has unit variance."""
        position = self._state.locked(fisher.project, rows.as_table(self._schema, x))[0]
        return dict(zip(_axis_names(len(position)), position.tolist(), strict=True))

    def transform_many(self, X: Any) -> Any:
        batch = Batch(X, self._schema)
        positions = self._state.locked(fisher.project, batch.checked())
        return batch.matrix(positions, _axis_names(positions.shape[1]))


def _axis_names(count: int) -> list[str]:
    return [f"LD{axis + 1}" for axis in range(count)]
