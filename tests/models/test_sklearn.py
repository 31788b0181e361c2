"""The scikit-learn estimators."""

import datetime
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_iris
from sklearn.utils.estimator_checks import parametrize_with_checks

import streamgda
from streamgda.sklearn import LDA, QDA, AdaptiveGDA, NaiveBayes


def expected_failures(estimator):
    if not isinstance(estimator, AdaptiveGDA):
        return {}
    return {"check_sample_weight_equivalence_on_dense_data": "a repeated row ages the others twice"}


@parametrize_with_checks(
    [LDA(), QDA(), NaiveBayes(), AdaptiveGDA()],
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
