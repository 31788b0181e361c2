"""Coefficients, Fisher's projection, novelty and explanations."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from streamgda import LDA, QDA, NaiveBayes
from tests.datasets import as_dicts, clouds
from tests.models.support import TEXTBOOK, all_models, one_feature, single_models, taught


def test_coefficients_and_intercepts_are_scikit_learns():
    matrix, labels = load_wine(return_X_y=True)
    peer = LinearDiscriminantAnalysis(solver="lsqr").fit(matrix, labels)
    model = taught(LDA(**TEXTBOOK, ddof=0), matrix, labels)
    np.testing.assert_allclose(list(model.coefficients.values()), peer.coef_, rtol=1e-6)
    np.testing.assert_allclose(list(model.intercepts.values()), peer.intercept_, rtol=1e-6)


def test_coefficients_give_the_regularised_models_probabilities():
    matrix, labels = clouds(20, 4, 3)
    model = taught(LDA(), matrix, labels)
    scores = matrix @ np.transpose([*model.coefficients.values()]) + [*model.intercepts.values()]
    np.testing.assert_allclose(softmax(scores, axis=1), model.predict_proba_many(matrix))


def test_fishers_projection_is_scikit_learns():
    matrix, labels = load_wine(return_X_y=True)
    peer = LinearDiscriminantAnalysis().fit(matrix, labels)
    model = taught(LDA(**TEXTBOOK, ddof=0), matrix, labels)
    found, expected = model.transform_many(matrix), peer.transform(matrix)
    np.testing.assert_allclose(found * np.sign(found[0] * expected[0]), expected, atol=1e-8)
    np.testing.assert_allclose(model.explained, peer.explained_variance_ratio_)
    assert model.transform_one(matrix[5]) == pytest.approx({"LD1": found[5, 0], "LD2": found[5, 1]})


def test_the_projection_follows_learning_and_takes_gaps():
    matrix, labels = clouds(400, 6, 3, separation=3)
    model = LDA()
    assert model.transform_one([1.0] * 6) == {}
    taught(model, matrix[:5], labels[:5]).transform_one(matrix[0])
    whole = taught(model, matrix[5:], labels[5:]).transform_many(matrix)
    np.testing.assert_allclose(whole.mean(axis=0), 0, atol=1e-9)
    matrix[:, 2] = np.nan
    assert np.mean((model.transform_many(matrix) - whole) ** 2) < 0.5


@single_models
def test_log_probabilities_do_not_underflow(kind):
    model = one_feature(kind(), a=[-1, 0, 1] * 30, b=[99, 100, 101] * 30)
    logs = model.predict_log_proba_one({"x": 0})
    assert -np.inf < logs["b"] < -1000
    near = {"x": 50}
    assert np.exp([*model.predict_log_proba_one(near).values()]) == pytest.approx(
        [*model.predict_proba_one(near).values()]
    )


def test_novelty_is_the_mahalanobis_distance_for_each_feature():
    matrix, labels = clouds(300, 4, 2)
    model, query = taught(QDA(**TEXTBOOK), matrix, labels), np.array([3.0, -2, 0, 1])
    squares = []
    for label in range(2):
        delta = query - matrix[labels == label].mean(axis=0)
        squares.append(delta @ np.linalg.solve(np.cov(matrix[labels == label].T), delta))
    assert model.novelty_one(query) == pytest.approx(np.sqrt(min(squares) / 4))


@all_models
def test_novelty_tells_a_far_sample_from_typical_ones(kind):
    matrix, labels = clouds(500, 5, 3)
    model = taught(kind(), matrix, labels)
    assert 0.7 < np.median(model.novelty_many(matrix)) < 1.3
    assert model.novelty_one(matrix[0] + 20) > 8


@all_models
def test_an_explanation_leads_with_the_deciding_feature_and_adds_up(kind):
    noise, labels = clouds(300, 2, 2, separation=0)
    rows = [
        x | {"signal": x["x0000"] + 2 * y, "tag": "t"}
        for x, y in zip(as_dicts(noise), labels, strict=True)
    ]
    rows = [{name: value for name, value in x.items() if name != "x0000"} for x in rows]
    model, query = taught(kind(), rows, labels.tolist()), {"x0001": 0.1, "signal": 2.5, "tag": "t"}
    heading, _, *lines, total = model.debug_one(query).splitlines()
    logs = model.predict_log_proba_one(query)
    assert heading.startswith("1 (")
    assert lines[0].startswith("signal")
    assert float(total.split()[-1]) == pytest.approx(logs[1] - logs[0], abs=1e-3)
    assert sum(float(line.split()[-1]) for line in lines) == pytest.approx(
        logs[1] - logs[0], abs=3e-3
    )
    assert kind is not NaiveBayes or "shared" not in "".join(lines)


def test_what_is_read_is_a_copy():
    model = one_feature(QDA(), a=[1, 3])
    means, covariances = model.means, model.covariances
    means["a"][0] = 99
    model.classes.clear()
    one_feature(model, a=[5])
    assert (model.means["a"][0], covariances["a"][0, 0], model.classes) == (
        3,
        pytest.approx(2),
        ["a"],
    )
