"""The models as scikit-learn estimators. Needs the `sklearn` extra."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar, Self

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from streamgda.errors import BadValueError, SettingsError
from streamgda.models import adaptive, lda, naive_bayes, qda
from streamgda.models.base import Model

__all__ = ["LDA", "QDA", "AdaptiveGDA", "NaiveBayes"]

# Text and gaps pass through to the model, which names the feature if a value is of no use.
_AS_IT_IS = {"dtype": None, "ensure_all_finite": False}
Priors = Mapping[Any, float] | Sequence[float] | str | None


class _Estimator(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`model_` is the streamgda model, to save or merge. Its features are positions."""

    _model_class: ClassVar[type[Model]]
    model_: Model
    _labels: NDArray[Any]

    @property
    def classes_(self) -> Any:
        """Sorted: those given to `fit` and `partial_fit`, and any that a merge has brought."""
        learnt = np.array(self.model_.classes, object if self._labels.dtype == object else None)
        return (
            self._labels
            if np.isin(learnt, self._labels).all()
            else np.union1d(self._labels, learnt)
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._learn(X, y, None, sample_weight, afresh=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn more rows. Classes may appear at any time; `classes` only reserves columns."""
        return self._learn(X, y, classes, sample_weight, afresh=not hasattr(self, "model_"))

    def _learn(self, X: Any, y: Any, classes: Any, weights: Any, afresh: bool) -> Self:
        before = vars(self).copy()
        try:
            self._learn_rows(X, y, classes, weights, afresh)
        except BaseException:
            self.__dict__ = before  # validation has already noted the new columns
            raise
        return self

    def _learn_rows(self, X: Any, y: Any, classes: Any, weights: Any, afresh: bool) -> None:
        X, y = validate_data(self, _uncast(X), y, reset=afresh, **_AS_IT_IS)
        check_classification_targets(y)
        known = [] if afresh else [self.classes_]
        labels = unique_labels(y, *known, *([] if classes is None else [classes]))
        model = self._new_model(labels.tolist()) if afresh else self.model_
        model.learn_many(X, y, weights if weights is None else np.asarray(weights))
        if not model.classes:
            raise BadValueError("every sample weight is zero, so there is nothing to learn")
        self.model_, self._labels = model, labels.astype(object) if y.dtype == object else labels

    def _new_model(self, labels: list[Any]) -> Model:
        settings = self.get_params()
        priors, categorical = settings["priors"], settings["categorical"]
        if not isinstance(priors, Mapping | str | None):
            if len(priors) != len(labels):
                raise SettingsError(f"there are {len(priors)} priors, but {len(labels)} classes")
            settings["priors"] = dict(zip(labels, priors, strict=True))
        if categorical is not None:
            positions = {name: i for i, name in enumerate(getattr(self, "feature_names_in_", ()))}
            settings["categorical"] = [positions.get(name, name) for name in categorical]
            if not set(settings["categorical"]) <= set(range(self.n_features_in_)):
                raise SettingsError(f"categorical is {categorical!r}, but not all are columns")
        return self._model_class(**settings)

    def _rows(self, X: Any) -> Any:
        check_is_fitted(self, "model_")
        return validate_data(self, _uncast(X), reset=False, **_AS_IT_IS)

    def _by_sorted_class(self, answers: NDArray[Any], blank: float) -> NDArray[Any]:
        columns = np.full((len(answers), len(self.classes_)), blank)
        columns[:, np.searchsorted(self.classes_, self.model_.classes)] = answers
        return columns

    def predict(self, X: Any) -> Any:
        rows = self._rows(X)
        return self.model_.predict_many(rows).astype(self.classes_.dtype)

    def predict_proba(self, X: Any) -> Any:
        rows = self._rows(X)
        return self._by_sorted_class(self.model_.predict_proba_many(rows), 0.0)

    def predict_log_proba(self, X: Any) -> Any:
        rows = self._rows(X)
        return self._by_sorted_class(self.model_.predict_log_proba_many(rows), -np.inf)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _uncast(X: Any) -> Any:
    """Mixed columns as objects. Validation would make numbers of booleans that stand by numbers."""
    if isinstance(X, list | tuple):
        return np.array(X, object)
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame) or all(t.is_numeric() for t in frame.schema.dtypes()):
        return X
    if frame.implementation.is_pandas_like():
        return X.astype(object)
    as_text = nw.col([name for name, t in frame.schema.items() if not t.is_numeric()]).cast(
        nw.String
    )
    return frame.with_columns(as_text).to_native()


class _SingleEstimator(_Estimator):
    def __init__(
        self,
        regularization: float = 1.0,
        alpha: float = 1.0,
        ddof: float = 1,
        priors: Priors = None,
        half_life: float | None = None,
        categorical: Sequence[Hashable] | None = None,
    ) -> None:
        self.regularization = regularization
        self.alpha = alpha
        self.ddof = ddof
        self.priors = priors
        self.half_life = half_life
        self.categorical = categorical


class LDA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _SingleEstimator):  # type: ignore[misc]
    """`streamgda.LDA`, with Fisher's projection as `transform`.

    >>> LDA().partial_fit([[0.0], [1.0]], ["a", "a"]).partial_fit([[9.0]], ["b"]).predict([[8.0]])
    array(['b'], dtype='<U1')
    """

    _model_class = lda.LDA
    model_: lda.LDA

    def transform(self, X: Any) -> Any:
        rows = self._rows(X)
        return self.model_.transform_many(rows)

    @property
    def explained_variance_ratio_(self) -> Any:
        return self.model_.explained

    @property
    def _n_features_out(self) -> int:
        return len(self.model_.explained)


class QDA(_SingleEstimator):
    """`streamgda.QDA` as a scikit-learn estimator."""

    _model_class = qda.QDA

    def __init__(
        self,
        regularization: float = 1.0,
        alpha: float = 1.0,
        ddof: float = 1,
        priors: Priors = None,
        half_life: float | None = None,
        categorical: Sequence[Hashable] | None = None,
        shrinkage: float = 0.0,
        tails: float | None = None,
    ) -> None:
        super().__init__(regularization, alpha, ddof, priors, half_life, categorical)
        self.shrinkage = shrinkage
        self.tails = tails


class NaiveBayes(_SingleEstimator):
    """`streamgda.NaiveBayes` as a scikit-learn estimator."""

    _model_class = naive_bayes.NaiveBayes


class AdaptiveGDA(_Estimator):
    """`streamgda.AdaptiveGDA` as a scikit-learn estimator. The order of the rows matters."""

    _model_class = adaptive.AdaptiveGDA

    def __init__(
        self, priors: Priors = None, categorical: Sequence[Hashable] | None = None
    ) -> None:
        self.priors = priors
        self.categorical = categorical
