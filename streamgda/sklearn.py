"""The models as scikit-learn estimators. Needs the `sklearn` extra."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from numbers import Integral
from typing import Any, ClassVar, Self, cast

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from streamgda.errors import BadValueError, SettingsError
from streamgda.models import adaptive, lda, mda, naive_bayes, qda
from streamgda.models.base import Costs, Model
from streamgda.models.core.settings import check_setting

__all__ = ["LDA", "MDA", "QDA", "AdaptiveGDA", "NaiveBayes"]

# Text and gaps pass through to the model, which names the feature if a value is of no use.
_AS_IT_IS = {"dtype": None, "ensure_all_finite": False, "accept_sparse": "csr"}
_DENSE_CELLS = 2**22  # of a sparse matrix, made dense at one time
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
        typed = _category_columns(X)
        X, y = validate_data(self, self._prepared(X), y, reset=afresh, **_AS_IT_IS)
        check_classification_targets(y)
        known = [] if afresh else [self.classes_]
        labels = unique_labels(y, *known, *([] if classes is None else [classes]))
        model = self._new_model(labels.tolist(), typed) if afresh else self.model_
        weights = np.ones(len(y)) if weights is None else np.asarray(weights)
        if model.voters and weights.shape == y.shape and _is_sorted_by_class(y):
            order = np.random.default_rng(0).permutation(len(y))
            X, y, weights = X[order], y[order], weights[order]
        if sparse.issparse(X) and weights.shape == y.shape:
            model = model.copy()  # so that an error in a later piece leaves nothing learnt
            for rows in _pieces(X):
                model.learn_many(X[rows].toarray(), y[rows], weights[rows])
        else:
            model.learn_many(X, y, weights)
        if not model.classes:
            raise BadValueError("every sample weight is zero, so there is nothing to learn")
        self.model_, self._labels = model, labels.astype(object) if y.dtype == object else labels

    def _prepared(self, X: Any) -> Any:
        return _uncast(X)

    def _new_model(self, labels: list[Any], typed: set[int]) -> Model:
        settings = self.get_params()
        priors = settings["priors"]
        settings.pop("n_components", None)
        if not isinstance(priors, Mapping | str | None):
            if len(priors) != len(labels):
                raise SettingsError(f"there are {len(priors)} priors, but {len(labels)} classes")
            settings["priors"] = dict(zip(labels, priors, strict=True))
        positions = {name: i for i, name in enumerate(getattr(self, "feature_names_in_", ()))}
        for setting in ("categorical", "text"):
            if (names := check_setting(setting, settings[setting])) is not None:
                settings[setting] = [positions.get(name, name) for name in names]
                if not set(settings[setting]) <= set(range(self.n_features_in_)):
                    raise SettingsError(f"{setting} is {names!r}, but not all are columns")
        if typed := typed - set(settings["text"] or ()):
            settings["categorical"] = sorted(typed.union(settings["categorical"] or ()))
        return self._model_class(**settings)

    def _ask(self, method: str, X: Any) -> Any:
        check_is_fitted(self, "model_")
        rows = validate_data(self, self._prepared(X), reset=False, **_AS_IT_IS)
        answer: Callable[[Any], Any] = getattr(self.model_, method)
        if not sparse.issparse(rows):
            return answer(rows)
        return np.concatenate([answer(rows[piece].toarray()) for piece in _pieces(rows)])

    def _by_sorted_class(self, answers: NDArray[Any], blank: float) -> NDArray[Any]:
        columns = np.full((len(answers), len(self.classes_)), blank)
        columns[:, np.searchsorted(self.classes_, self.model_.classes)] = answers
        return columns

    def _by_class_and_column(self, vectors: Mapping[Any, Any], blank: float) -> NDArray[Any]:
        cells = np.full((self.n_features_in_, len(vectors)), blank)
        cells[cast(list[int], self.model_.features)] = np.transpose([*vectors.values()])
        return self._by_sorted_class(cells, blank).T

    def predict(self, X: Any) -> Any:
        return self._ask("predict_many", X).astype(self.classes_.dtype)

    def predict_proba(self, X: Any) -> Any:
        return self._by_sorted_class(self._ask("predict_proba_many", X), 0.0)

    def predict_log_proba(self, X: Any) -> Any:
        return self._by_sorted_class(self._ask("predict_log_proba_many", X), -np.inf)

    @property
    def means_(self) -> Any:
        """(classes, columns), with NaN for a column that is not numeric."""
        return self._by_class_and_column(self.model_.means, np.nan)

    @property
    def priors_(self) -> Any:
        return self._by_sorted_class(np.array([[*self.model_.class_priors.values()]]), 0.0)[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags


def _is_sorted_by_class(y: NDArray[Any]) -> bool:
    """Such an order is how a file was kept, and no stream. A mix would learn it as drift."""
    shares = np.unique(y, return_counts=True)[1] / len(y)
    changes, by_chance = np.sum(y[1:] != y[:-1]), len(y) * (1 - shares @ shares)
    return bool(0 < changes < max(len(shares), by_chance / 20))


def _pieces(matrix: Any) -> list[slice]:
    size = max(_DENSE_CELLS // matrix.shape[1], 256)
    return [slice(start, start + size) for start in range(0, matrix.shape[0], size)]


def _two_as_one(by_class: NDArray[Any]) -> Any:
    """With two classes, scikit-learn gives the second's figures less the first's."""
    return by_class[1:] - by_class[:1] if len(by_class) == 2 else by_class


def _category_columns(X: Any) -> set[int]:
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    types = frame.schema.dtypes() if isinstance(frame, nw.DataFrame) else ()
    return {column for column, kind in enumerate(types) if kind in (nw.Categorical, nw.Enum)}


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
        regularization: float | str = "auto",
        alpha: float = 1.0,
        ddof: float = 1,
        priors: Priors = None,
        half_life: float | None = None,
        categorical: Sequence[Hashable] | None = None,
        text: Sequence[Hashable] | None = None,
        missing: Sequence[Any] | None = None,
        outliers: str = "ignore",
        costs: Costs = None,
        thresholds: Mapping[Any, float] | None = None,
    ) -> None:
        self.regularization = regularization
        self.alpha = alpha
        self.ddof = ddof
        self.priors = priors
        self.half_life = half_life
        self.categorical = categorical
        self.text = text
        self.missing = missing
        self.outliers = outliers
        self.costs = costs
        self.thresholds = thresholds


class LDA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _SingleEstimator):  # type: ignore[misc]
    """`streamgda.LDA`, with Fisher's projection as `transform`.

    >>> LDA().partial_fit([[0.0], [1.0]], ["a", "a"]).partial_fit([[9.0]], ["b"]).predict([[8.0]])
    array(['b'], dtype='<U1')
    """

    _model_class = lda.LDA
    model_: lda.LDA

    def __init__(
        self,
        regularization: float | str = "auto",
        alpha: float = 1.0,
        ddof: float = 1,
        priors: Priors = None,
        half_life: float | None = None,
        categorical: Sequence[Hashable] | None = None,
        n_components: int | None = None,
        text: Sequence[Hashable] | None = None,
        missing: Sequence[Any] | None = None,
        outliers: str = "ignore",
        costs: Costs = None,
        thresholds: Mapping[Any, float] | None = None,
    ) -> None:
        shared = regularization, alpha, ddof, priors, half_life, categorical
        super().__init__(*shared, text, missing, outliers, costs, thresholds)
        self.n_components = n_components

    def _prepared(self, X: Any) -> Any:
        """Booleans, as from `get_dummies`, are numbers here, so that they have coefficients."""
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame) and nw.Boolean in frame.schema.dtypes():
            X = frame.with_columns(nw.selectors.boolean().cast(nw.Float64)).to_native()
        return X.astype(float) if getattr(X, "dtype", None) == np.bool_ else _uncast(X)

    def _new_model(self, labels: list[Any], typed: set[int]) -> Model:
        wanted = self.n_components
        if wanted is not None and not (
            isinstance(wanted, Integral) and 0 < wanted <= self.n_features_in_
        ):
            raise SettingsError(f"n_components is {wanted!r}; it must be from 1 to the columns")
        return super()._new_model(labels, typed)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`partial_fit` may yet see more classes, and so cannot check `n_components` this far."""
        if isinstance(self.n_components, Integral) and 0 < len(np.unique(y)) <= self.n_components:
            raise SettingsError(f"n_components is too large for {len(np.unique(y))} class(es)")
        return super().fit(X, y, sample_weight)

    def transform(self, X: Any) -> Any:
        return self._ask("transform_many", X)[:, : self.n_components]

    def decision_function(self, X: Any) -> Any:
        """`X @ coef_.T + intercept_` for complete numeric rows, and it takes the others too."""
        logs = self._ask("predict_log_proba_many", X)
        priors, _, at_centre, _ = self._linear_scores()
        # Weighted by the priors, the linear scores' mean is the same for every row.
        scores = self._by_sorted_class(
            logs + (at_centre @ priors - logs @ priors)[:, None], -np.inf
        )
        return _two_as_one(scores.T)[0] if scores.shape[1] == 2 else scores

    def _linear_scores(self) -> tuple[Any, Any, Any, Any]:
        """The priors, the slopes and values of the scores at the mean of all classes, and it."""
        model = self.model_
        logs = np.array([*model.predict_log_proba_one(dict.fromkeys(model.features)).values()])
        priors = np.exp(logs)
        means, slopes = (np.array([*one.values()]) for one in (model.means, model.coefficients))
        centre = priors @ means
        slopes -= priors @ slopes
        return priors, slopes, logs - 0.5 * (slopes * (means - centre)).sum(axis=1), centre

    @property
    def coef_(self) -> Any:
        return _two_as_one(
            self._by_class_and_column(dict(enumerate(self._linear_scores()[1])), 0.0)
        )

    @property
    def intercept_(self) -> Any:
        _, slopes, at_centre, centre = self._linear_scores()
        return _two_as_one(self._by_sorted_class((at_centre - slopes @ centre)[None], -np.inf)[0])

    @property
    def explained_variance_ratio_(self) -> Any:
        return self.model_.explained[: self.n_components]

    @property
    def _n_features_out(self) -> int:
        return len(self.explained_variance_ratio_)


class QDA(_SingleEstimator):
    """`streamgda.QDA` as a scikit-learn estimator."""

    _model_class = qda.QDA

    def __init__(
        self,
        regularization: float | str = "auto",
        alpha: float = 1.0,
        ddof: float = 1,
        priors: Priors = None,
        half_life: float | None = None,
        categorical: Sequence[Hashable] | None = None,
        shrinkage: float = 0.0,
        tails: float | None = None,
        text: Sequence[Hashable] | None = None,
        missing: Sequence[Any] | None = None,
        outliers: str = "ignore",
        costs: Costs = None,
        thresholds: Mapping[Any, float] | None = None,
    ) -> None:
        shared = regularization, alpha, ddof, priors, half_life, categorical
        super().__init__(*shared, text, missing, outliers, costs, thresholds)
        self.shrinkage = shrinkage
        self.tails = tails


class NaiveBayes(_SingleEstimator):
    """`streamgda.NaiveBayes` as a scikit-learn estimator."""

    _model_class = naive_bayes.NaiveBayes


class MDA(_Estimator):
    """`streamgda.MDA` as a scikit-learn estimator. Rows that are sorted by class are shuffled."""

    _model_class = mda.MDA

    def __init__(
        self,
        components: int = 1024,
        priors: Priors = None,
        half_life: float | None = None,
        categorical: Sequence[Hashable] | None = None,
        text: Sequence[Hashable] | None = None,
        missing: Sequence[Any] | None = None,
        outliers: str = "ignore",
        costs: Costs = None,
        thresholds: Mapping[Any, float] | None = None,
    ) -> None:
        self.components = components
        self.priors = priors
        self.half_life = half_life
        self.categorical = categorical
        self.text = text
        self.missing = missing
        self.outliers = outliers
        self.costs = costs
        self.thresholds = thresholds


class AdaptiveGDA(_Estimator):
    """`streamgda.AdaptiveGDA` for scikit-learn. Rows that are sorted by class are shuffled."""

    _model_class = adaptive.AdaptiveGDA

    def __init__(
        self,
        priors: Priors = None,
        categorical: Sequence[Hashable] | None = None,
        text: Sequence[Hashable] | None = None,
        missing: Sequence[Any] | None = None,
        outliers: str = "ignore",
        costs: Costs = None,
        thresholds: Mapping[Any, float] | None = None,
    ) -> None:
        self.priors = priors
        self.categorical = categorical
        self.text = text
        self.missing = missing
        self.outliers = outliers
        self.costs = costs
        self.thresholds = thresholds
