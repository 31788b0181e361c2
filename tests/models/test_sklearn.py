"""The scikit-learn estimators."""

import datetime
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.utils.estimator_checks import parametrize_with_checks

import streamgda
from streamgda.errors import DataWarning, LimitError
from streamgda.sklearn import LDA, MDA, QDA, AdaptiveGDA, NaiveBayes


def expected_failures(estimator):
    if not isinstance(estimator, MDA | AdaptiveGDA):
        return {}
    checks = (f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse"))
    return dict.fromkeys(checks, "a repeated row ages the others twice")


@parametrize_with_checks(
    [LDA(), QDA(), NaiveBayes(), MDA(), AdaptiveGDA()],
    expected_failed_checks=expected_failures,
    xfail_strict=True,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [LDA, QDA, NaiveBayes])
def test_partial_fit_needs_no_classes_and_equals_fit(kind):
    matrix, labels = load_iris(return_X_y=True)
    pieces = kind()
    for start in (100, 0, 50):
        pieces.partial_fit(matrix[start : start + 50], labels[start : start + 50])
    assert pieces.classes_.tolist() == [0, 1, 2]
    expected = kind().fit(matrix, labels).predict_proba(matrix)
    np.testing.assert_allclose(pieces.predict_proba(matrix), expected, atol=1e-9)


def test_declared_classes_keep_their_columns_and_order_the_priors():
    model = LDA(priors=[0.2, 0.5, 0.3]).partial_fit(
        [[0.0], [2.0]], ["c", "a"], classes=["a", "b", "c"]
    )
    np.testing.assert_allclose(model.predict_proba([[1.0]]), [[0.4, 0, 0.6]])


def test_a_frame_of_mixed_types_gives_the_cores_answers():
    frame = pd.DataFrame(
        {"age": [20, None, 50, 60], "plan": ["p", "p", None, "q"], "zone": [1, 1, 2, 3]}
    )
    core = streamgda.QDA(categorical=["zone"])
    core.learn_many(frame, list("aabb"))
    wrapped = QDA(categorical=["zone"]).fit(frame, list("aabb"))
    np.testing.assert_allclose(wrapped.predict_proba(frame), core.predict_proba_many(frame))


def test_the_models_do_not_need_scikit_learn():
    code = "import sys; sys.modules['sklearn'] = None; from streamgda import LDA; print(LDA())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "LDA\n"


@pytest.mark.parametrize(
    "make", [pd.DataFrame, pl.DataFrame, lambda c: [*zip(*c.values(), strict=True)]]
)
def test_booleans_and_dates_are_categories_whatever_stands_beside_them(make):
    flags, day = [True, False] * 20, datetime.datetime(2020, 1, 1)
    columns = {"x": np.random.default_rng(0).normal(size=40), "on": flags, "day": [day] * 40}
    estimator = NaiveBayes().fit(make(columns), flags)
    whole, gappy = (
        estimator.predict_proba(make({"x": [0.0, 0.0], "on": [True, other], "day": [day] * 2}))
        for other in (False, None)
    )
    assert whole[0].tolist() == gappy[0].tolist()
    assert whole[0, 1] > 0.9


def test_classes_follow_a_merge():
    X, y = load_iris(return_X_y=True)
    estimator = LDA().fit(X[50:], y[50:])
    estimator.model_.merge(LDA().fit(X[:50], y[:50]).model_)
    assert estimator.classes_.tolist() == [0, 1, 2]
    np.testing.assert_allclose(
        estimator.predict_proba(X), LDA().fit(X, y).predict_proba(X), atol=1e-9
    )


def test_a_failed_fit_leaves_the_estimator_as_it_was():
    X, y = load_iris(return_X_y=True)
    estimator = LDA().fit(X, y)
    with pytest.raises(ValueError, match="finite"):
        estimator.fit([[np.inf], [0]], [0, 1])
    assert estimator.score(X, y) == 0.98


@pytest.mark.parametrize("classes", [2, 3])
def test_lda_has_the_attributes_and_scores_of_scikit_learns(classes):
    X, y = load_wine(return_X_y=True)
    X, y = X[y < classes][::-1], y[y < classes][::-1]
    ours = LDA(regularization=0, alpha=0, ddof=0, n_components=1).fit(X, y)
    peer = LinearDiscriminantAnalysis(n_components=1).fit(X, y)
    for name in ("coef_", "intercept_", "means_", "priors_", "xbar_", "explained_variance_ratio_"):
        np.testing.assert_allclose(
            getattr(ours, name), getattr(peer, name), rtol=1e-6, err_msg=name
        )
    np.testing.assert_allclose(ours.decision_function(X), peer.decision_function(X), atol=1e-7)
    np.testing.assert_allclose(abs(ours.transform(X)), abs(peer.transform(X)), atol=1e-7)
    np.testing.assert_allclose(abs(ours.scalings_), abs(peer.scalings_), rtol=1e-6)
    with pytest.raises(ValueError, match="n_components"):
        LDA(n_components=classes).fit(X, y)


@pytest.mark.slow
def test_a_sparse_matrix_is_never_dense_as_a_whole():
    rng = np.random.default_rng(0)
    X, y = sparse.random_array((40_000, 1000), density=0.005, rng=rng), np.arange(40_000) % 3
    tracemalloc.start()
    estimator = NaiveBayes().fit(X, y)
    chances = estimator.predict_proba(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 40_000 * 1000 / 3
    dense = X.toarray()
    np.testing.assert_allclose(chances[-99:], NaiveBayes().fit(dense, y).predict_proba(dense[-99:]))


def test_text_and_thresholds_reach_the_model():
    frame = pd.DataFrame({"size": [1, 2, 1, 2], "body": ["win cash", "cash now", "hi mum", "hi"]})
    estimator = LDA(text=["body"]).fit(frame, list("sshh"))
    assert estimator.predict(frame).tolist() == list("sshh")
    assert set(
        estimator.set_params(thresholds={"s": 0}).fit(frame, list("sshh")).predict(frame)
    ) == {"s"}


@pytest.mark.parametrize("kind", [LDA, NaiveBayes])
@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"store": pd.Categorical([3, 17, 40, 52] * 20)}),
        pl.DataFrame({"store": pl.Series(["01", "1", "2", "NA"] * 20, dtype=pl.Categorical)}),
    ],
)
def test_a_column_of_a_category_type_is_categorical(kind, frame):
    labels = [0, 1, 0, 1] * 20
    assert kind().fit(frame, labels).score(frame, labels) == 1


@pytest.mark.parametrize("make", [np.array, pd.DataFrame, pl.DataFrame])
def test_lda_has_coefficients_for_booleans(make):
    X, y = load_wine(return_X_y=True)
    flags = np.median(X, axis=0) < X
    ours = LDA(regularization=0, alpha=0, ddof=0).fit(make(flags), y)
    np.testing.assert_allclose(ours.coef_, LinearDiscriminantAnalysis().fit(flags, y).coef_)
    assert ours.transform(make(flags)).shape == (len(y), 2)


def spread_over(matrix, width):
    """A sparse matrix with these columns scattered among empty ones, and where they went."""
    places = np.sort(np.random.default_rng(0).choice(width, matrix.shape[1], replace=False))
    cells = sparse.coo_array(matrix)
    return sparse.csr_array(
        (cells.data, (cells.row, places[cells.col])), (len(matrix), width)
    ), places


@pytest.mark.parametrize("kind", [LDA, QDA, NaiveBayes])
def test_a_wide_sparse_matrix_gives_the_model_of_its_columns_in_use(kind):
    X, y = load_wine(return_X_y=True)
    X[:90, 3] = 0  # a column that only the second part uses
    wide, places = spread_over(X, 2**20)
    ours = kind(outliers="keep").partial_fit(wide[:90], y[:90]).partial_fit(wide[90:], y[90:])
    narrow = kind(outliers="keep").fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(wide), narrow.predict_proba(X), atol=1e-8)
    np.testing.assert_allclose(ours.means_[:, places], narrow.means_)
    assert ours.predict(wide[:1].toarray()) == narrow.predict(X[:1])


@pytest.mark.slow
def test_of_too_many_words_naive_bayes_keeps_the_commonest_and_lda_names_the_remedy():
    labels = np.arange(300) % 2
    texts = [f"zz{y} " + " ".join(f"w{i}x{j}" for j in range(60)) for i, y in enumerate(labels)]
    words = CountVectorizer().fit(texts)
    with pytest.warns(DataWarning, match="commonest"):
        estimator = NaiveBayes().fit(words.transform(texts), labels)
    assert estimator.predict(words.transform(["zz0", "zz1 unheard"])).tolist() == [0, 1]
    with pytest.raises(LimitError, match="TruncatedSVD"):
        LDA().fit(words.transform(texts), labels)


def test_a_sparse_table_sorted_by_class_is_shuffled_as_a_whole(monkeypatch):
    monkeypatch.setattr(streamgda.sklearn, "_DENSE_CELLS", 1)
    X, y = np.random.default_rng(0).normal(size=(900, 3)), np.arange(900) // 300
    in_pieces, whole = MDA().fit(sparse.csr_array(X), y), MDA().fit(X, y)
    np.testing.assert_allclose(in_pieces.predict_proba(X), whole.predict_proba(X))


def test_naive_bayes_on_a_bag_of_rare_words_does_not_favour_the_terser_class():
    rng, labels = np.random.default_rng(0), np.arange(900) % 6 == 0
    rates = np.full((2, 2000), [[0.004], [0.016]])
    rates[1, :20] = 0.2
    X = sparse.csr_array((rng.random((900, 2000)) < rates[labels * 1]) * 1.0)
    estimator = NaiveBayes().fit(X[:600], labels[:600])
    assert estimator.score(X[600:], labels[600:]) > 0.95
    lacking, without = X[600:].toarray(), NaiveBayes().fit(X[:600, 50:], labels[:600])
    lacking[:, :50] = np.nan
    np.testing.assert_allclose(
        estimator.predict_log_proba(lacking), without.predict_log_proba(X[600:, 50:]), atol=1e-8
    )
