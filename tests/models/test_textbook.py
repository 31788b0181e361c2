"""Published results, and scikit-learn's."""

import numpy as np
import pytest
from sklearn import datasets as bundled
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

from streamgda import LDA, QDA, NaiveBayes
from tests.datasets import arrays, as_dicts, clouds, samples
from tests.models.support import TEXTBOOK, chances, single_models, taught

PEERS = {
    LDA: lambda: LinearDiscriminantAnalysis(solver="lsqr"),
    QDA: lambda: QuadraticDiscriminantAnalysis(tol=1e-12),
    NaiveBayes: lambda: GaussianNB(var_smoothing=0),
}


@pytest.mark.parametrize(("kind", "wrong"), [(LDA, [167, 257]), (QDA, [6, 244])])
def test_vowel_errors_are_those_in_the_elements_of_statistical_learning(kind, wrong):
    model = taught(kind(**TEXTBOOK), *zip(*samples("vowel_train"), strict=True), predicting=True)
    assert wrong == [
        sum(model.predict_one(x) != y for x, y in samples(part))
        for part in ("vowel_train", "vowel_test")
    ]


@pytest.mark.parametrize(
    ("kind", "down"),
    [
        (LDA, [0.4901792, 0.4792185]),
        (QDA, [0.4873243, 0.4759011]),
        (NaiveBayes, [0.4873164, 0.4762492]),
    ],
)
def test_smarket_probabilities_are_those_that_r_prints(kind, down):
    model, later = kind(**TEXTBOOK), []
    for x, y in samples("smarket"):
        lags = {"Lag1": x["Lag1"], "Lag2": x["Lag2"]}
        model.learn_one(lags, y) if x["Year"] < 2005 else later.append(lags)
    assert [round(model.predict_proba_one(x)["Down"], 7) for x in later[:2]] == down


def test_iris_results_are_those_that_r_prints():
    matrix, labels = bundled.load_iris(return_X_y=True)
    rows = as_dicts(matrix)
    model = taught(LDA(**TEXTBOOK), rows, labels, predicting=True)
    assert (np.flatnonzero(model.predict_many(rows) != labels) + 1).tolist() == [71, 84, 134]
    printed = [f"{chance:.7g}" for chance in model.predict_proba_one(rows[70]).values()]
    assert printed == ["7.408118e-28", "0.2532282", "0.7467718"]
    assert model.explained.round(4).tolist() == [0.9912, 0.0088]


def test_watermelon_with_laplaces_correction():
    rows, labels = zip(*samples("watermelon"), strict=True)
    model = taught(NaiveBayes(regularization=0), rows, labels)
    assert round(model.class_priors["是"], 3) == 0.474
    assert round(model.category_probabilities["色泽"]["是"]["青绿"], 3) == 0.364
    assert round(model.predict_proba_one(rows[0])["是"], 6) == 0.996996


@single_models
@pytest.mark.parametrize(
    "load",
    [
        lambda: bundled.load_iris(return_X_y=True),
        lambda: bundled.load_wine(return_X_y=True),
        lambda: bundled.load_breast_cancer(return_X_y=True),
        lambda: clouds(900, 90, 3, separation=0.1),
        lambda: arrays("vowel_train"),
    ],
    ids=["iris", "wine", "cancer", "wide", "vowel"],
)
def test_probabilities_match_scikit_learn(kind, load):
    matrix, labels = load()
    rows = as_dicts(matrix)
    # scikit-learn's solvers lose digits on features of very different sizes; ours must not.
    standard = matrix / matrix.std(axis=0)
    peer = PEERS[kind]().fit(standard, labels)
    expected = peer.predict_proba(standard)
    model = taught(kind(**TEXTBOOK, ddof=0), rows, labels.tolist(), predicting=True)
    np.testing.assert_allclose(chances(model, rows), expected, rtol=0, atol=1e-8)
    batch = kind(**TEXTBOOK, ddof=0)
    batch.learn_many(matrix, labels)
    found = batch.predict_proba_many(matrix)[:, np.argsort(batch.classes)]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8)
