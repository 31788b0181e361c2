"""The scikit-learn estimators."""

import subprocess
import sys

import numpy as np
import pandas as pd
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
