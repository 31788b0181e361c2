"""The models as scikit-learn estimators. Needs the `sklearn` extra."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, ClassVar, Self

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
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from streamgda.data.limits import MAX_FEATURES
from streamgda.errors import BadValueError, DataWarning, LimitError, SettingsError
from streamgda.models import adaptive, lda, mda, naive_bayes, qda
from streamgda.models.base import Costs, Model
from streamgda.models.core import fisher
from streamgda.models.core.batch import Renamed, read_labels, read_weights
from streamgda.models.core.bulk_learning import learning_order
from streamgda.models.core.settings import check_setting

__all__ = ["LDA", "MDA", "QDA", "AdaptiveGDA", "NaiveBayes"]

# Text and gaps pass through to the model, which names the feature if a value is of no use.
_AS_IT_IS = {"dtype": None, "ensure_all_finite": False, "accept_sparse": "csr"}
_DENSE_CELLS = 2**22  # of a sparse matrix, made dense at one time
_MOST_COLUMNS_IN_USE = 4096  # of a wide sparse matrix, for the models that cost more than O(d)
Priors = Mapping[Any, float] | Sequence[float] | str | None


@dataclass(eq=False, repr=False)
class _Estimator(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`model_` is the streamgda model, to save or merge. Its features are positions."""

    _model_class: ClassVar[type[Model]]
    _: KW_ONLY
    text: Sequence[Hashable] | None = None
    missing: Sequence[Any] | None = None
    outliers: str = "ignore"
    costs: Costs = None
    thresholds: Mapping[Any, float] | None = None

    @property
    def classes_(self) -> Any:
        """Sorted: those given to `fit` and `partial_fit`, and any that a merge has brought."""
        labels, learnt = self._labels, self.model_.classes
        if set(learnt) <= set(labels.tolist()):
            return labels
        return np.union1d(labels, np.array(learnt, object if labels.dtype == object else None))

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
        X, y = self._validated(X, reset=afresh), column_or_1d(y, warn=True)
        check_classification_targets(y)
        known = [] if afresh else [self.classes_]
        labels = unique_labels(np.unique(y), *known, *([] if classes is None else [classes]))
        wide = sparse.issparse(X) and X.shape[1] > MAX_FEATURES
        model = self._new_model(labels.tolist(), wide) if afresh else self.model_
        weights = None if weights is None else np.asarray(weights)
        if sparse.issparse(X) or model.sparse:
            model = model.copy()  # so that an error in a later piece leaves nothing learnt
            _learn_in_pieces(model, sparse.csr_array(X), y, weights)
        else:
            model.learn_many(Renamed(X), y, weights)
        if not model.classes:
            raise BadValueError("every sample weight is zero, so there is nothing to learn")
        self.model_: Any = model
        self._labels: NDArray[Any] = labels.astype(object) if y.dtype == object else labels

    def _validated(self, X: Any, reset: bool) -> Any:
        """Mixed columns keep their types: as one array, booleans beside numbers would not."""
        if isinstance(X, list | tuple):
            X = np.array(X, object)
        return validate_data(self, X, reset=reset, skip_check_array=_is_frame(X), **_AS_IT_IS)

    def _new_model(self, labels: list[Any], wide: bool) -> Model:
        settings = self.get_params() | {"sparse": wide}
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
        return self._model_class(**settings)

    def _ask(self, method: str, X: Any) -> Any:
        check_is_fitted(self, "model_")
        X, model = self._validated(X, reset=False), self.model_
        if not (sparse.issparse(X) or model.sparse):
            return getattr(model, method)(Renamed(X))
        pieces = _pieces(sparse.csr_array(X), _known_columns(model) if model.sparse else None)
        return np.concatenate([getattr(model, method)(piece) for _, piece in pieces])

    def _by_sorted_class(self, answers: NDArray[Any], blank: float) -> NDArray[Any]:
        classes = self.classes_
        columns = np.full((len(answers), len(classes)), blank, order="F")
        columns[:, np.searchsorted(classes, self.model_.classes)] = answers
        return columns

    def _by_column(self, by_feature: NDArray[Any], blank: float = 0.0) -> NDArray[Any]:
        cells = np.full((self.n_features_in_, *by_feature.shape[1:]), blank)
        cells[self.model_.features] = by_feature
        return cells

    def predict(self, X: Any) -> Any:
        return self._ask("predict_many", X).astype(self.classes_.dtype)

    def predict_proba(self, X: Any) -> Any:
        return self._by_sorted_class(self._ask("predict_proba_many", X), 0.0)

    def predict_log_proba(self, X: Any) -> Any:
        return self._by_sorted_class(self._ask("predict_log_proba_many", X), -np.inf)

    @property
    def means_(self) -> Any:
        """(classes, columns), with NaN for a column that is not numeric."""
        means = np.array([*self.model_.means.values()])
        blank = 0.0 if self.model_.sparse else np.nan
        return self._by_sorted_class(self._by_column(means.T, blank), np.nan).T

    @property
    def priors_(self) -> Any:
        return self._by_sorted_class(np.array([[*self.model_.class_priors.values()]]), 0.0)[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags


def _is_frame(X: Any) -> bool:
    frame = (
        X if isinstance(X, np.ndarray) else nw.from_native(X, eager_only=True, pass_through=True)
    )
    return isinstance(frame, nw.DataFrame)


def _learn_in_pieces(model: Model, matrix: Any, y: NDArray[Any], weights: Any) -> None:
    order = learning_order(model._state, read_labels(y, matrix.shape[0])[0])
    matrix, y, weights = matrix[order], y[order], read_weights(weights, len(y))[order]
    for rows, piece in _pieces(matrix, _columns_to_learn(model, matrix) if model.sparse else None):
        model.learn_many(piece, y[rows], weights[rows])


def _pieces(matrix: Any, columns: list[int] | None) -> Iterator[tuple[slice, Renamed]]:
    """A sparse matrix, or these columns of it, made dense a few rows at a time."""
    matrix = matrix if columns is None else matrix[:, columns]
    size = max(_DENSE_CELLS // max(matrix.shape[1], 1), 256)
    for start in range(0, matrix.shape[0], size):
        rows = slice(start, start + size)
        yield rows, Renamed(matrix[rows].toarray(), columns)


def _known_columns(model: Model) -> list[Any]:
    return [*model.features, *model.categories]


def _columns_to_learn(model: Model, matrix: Any) -> list[int]:
    """Of a wide matrix, those that are not all zero. Of too many, the commonest."""
    known = _known_columns(model)
    counts = np.bincount(matrix.indices[matrix.data != 0], minlength=matrix.shape[1])
    counts[known] = 0
    used = len(known) + int(np.count_nonzero(counts))
    if used > _MOST_COLUMNS_IN_USE and not isinstance(model, naive_bayes.NaiveBayes):
        raise LimitError(
            f"{used:,} of the {matrix.shape[1]:,} columns are in use, past the limit of "
            f"{_MOST_COLUMNS_IN_USE:,} for {type(model).__name__}; reduce them with TruncatedSVD "
            "or `max_features`, use NaiveBayes, or give the raw text and name its column in `text`"
        )
    if used > MAX_FEATURES:
        message = f"only the commonest {MAX_FEATURES:,} of the columns in use are learnt"
        warnings.warn(message, DataWarning, stacklevel=6)
    new = np.argsort(-counts, kind="stable")[: min(used, MAX_FEATURES) - len(known)]
    return known + sorted(new.tolist())


def _two_as_one(by_class: NDArray[Any]) -> Any:
    """With two classes, scikit-learn gives the second's figures less the first's."""
    return by_class[1:] - by_class[:1] if len(by_class) == 2 else by_class


@dataclass(eq=False, repr=False)
class _SingleEstimator(_Estimator):
    regularization: float | str = "auto"
    alpha: float = 1.0
    ddof: float = 1
    priors: Priors = None
    half_life: float | None = None
    categorical: Sequence[Hashable] | None = None


@dataclass(eq=False, repr=False)
class LDA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _SingleEstimator):  # type: ignore[misc]
    """`streamgda.LDA`, with Fisher's projection as `transform`.

    >>> LDA().partial_fit([[0.0], [1.0]], ["a", "a"]).partial_fit([[9.0]], ["b"]).predict([[8.0]])
    array(['b'], dtype='<U1')
    """

    _model_class = lda.LDA
    n_components: int | None = None

    def _validated(self, X: Any, reset: bool) -> Any:
        """Booleans, as from `get_dummies`, are numbers here, so that they have coefficients."""
        X = super()._validated(X, reset)
        if not _is_frame(X):
            return X.astype(float) if X.dtype == np.bool_ else X
        frame = nw.from_native(X, eager_only=True)
        if nw.Boolean not in frame.schema.dtypes():
            return X
        return frame.with_columns(nw.selectors.boolean().cast(nw.Float64)).to_native()

    def _new_model(self, labels: list[Any], wide: bool) -> Model:
        wanted = self.n_components
        if wanted is not None and not (
            isinstance(wanted, Integral) and 0 < wanted <= self.n_features_in_
        ):
            raise SettingsError(f"n_components is {wanted!r}; it must be from 1 to the columns")
        return super()._new_model(labels, wide)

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
        slopes = self._by_column(self._linear_scores()[1].T)
        return _two_as_one(self._by_sorted_class(slopes, 0.0).T)

    @property
    def intercept_(self) -> Any:
        _, slopes, at_centre, centre = self._linear_scores()
        return _two_as_one(self._by_sorted_class((at_centre - slopes @ centre)[None], -np.inf)[0])

    @property
    def xbar_(self) -> Any:
        return self._by_column(self.model_._state.locked(fisher.projection).origin)

    @property
    def scalings_(self) -> Any:
        """`transform(X)` is `(X - xbar_) @ scalings_`, up to `n_components`."""
        return self._by_column(self.model_._state.locked(fisher.projection).axes)

    @property
    def explained_variance_ratio_(self) -> Any:
        return self.model_.explained[: self.n_components]

    @property
    def _n_features_out(self) -> int:
        return len(self.explained_variance_ratio_)


@dataclass(eq=False, repr=False)
class QDA(_SingleEstimator):
    """`streamgda.QDA` as a scikit-learn estimator."""

    _model_class = qda.QDA
    shrinkage: float = 0.0
    tails: float | None = None


class NaiveBayes(_SingleEstimator):
    """`streamgda.NaiveBayes` as a scikit-learn estimator."""

    _model_class = naive_bayes.NaiveBayes


@dataclass(eq=False, repr=False)
class MDA(_Estimator):
    """`streamgda.MDA` as a scikit-learn estimator."""

    _model_class = mda.MDA
    components: int = 1024
    priors: Priors = None
    half_life: float | None = None
    categorical: Sequence[Hashable] | None = None


@dataclass(eq=False, repr=False)
class AdaptiveGDA(_Estimator):
    """`streamgda.AdaptiveGDA` as a scikit-learn estimator."""

    _model_class = adaptive.AdaptiveGDA
    priors: Priors = None
    categorical: Sequence[Hashable] | None = None
