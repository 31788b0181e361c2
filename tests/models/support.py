"""What the models' tests share, with a plain two-pass implementation as their oracle."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

from streamgda import LDA, MDA, QDA, AdaptiveGDA, NaiveBayes

SINGLE = [LDA, QDA, NaiveBayes]
single_models = pytest.mark.parametrize("kind", SINGLE)
all_models = pytest.mark.parametrize("kind", [*SINGLE, MDA, AdaptiveGDA])
TEXTBOOK = {"regularization": 0, "alpha": 0}


def taught(model, rows, labels, weights=None, predicting=False):
    """The model after one `learn_one` for each row. Predicting keeps its inverses in use."""
    for index, (x, y) in enumerate(zip(rows, labels, strict=True)):
        if predicting:
            model.predict_one(x)
        model.learn_one(x, y, 1.0 if weights is None else weights[index])
    return model


def one_feature(model, **values_by_label):
    for label, values in values_by_label.items():
        for value in values:
            model.learn_one({"x": value}, label)
    return model


def chances(model, rows):
    """Row-by-row probabilities, with the classes sorted."""
    labels = sorted(model.classes, key=repr)
    return np.array([[*map(model.predict_proba_one(x).get, labels)] for x in rows])


def assert_same_answers(one, other, rows, tolerance=1e-8):
    assert set(one.classes) == set(other.classes)
    np.testing.assert_allclose(chances(one, rows), chances(other, rows), rtol=0, atol=tolerance)


def oracle(kind, matrix, labels, queries, regularization=None, alpha=1, shrinkage=0, tails=None):
    """Probabilities from the documented formulas and SciPy's densities. NaN is marginalised."""
    groups = [matrix[labels == label] for label in sorted(set(labels.tolist()), key=repr)]
    scatters = [np.atleast_2d(np.cov(group.T, ddof=0)) * len(group) for group in groups]
    scale = 2 ** np.floor(np.mean([np.log2(group.var(axis=0)) for group in groups], axis=0) + 0.47)
    pull = 1 if kind is LDA else shrinkage
    scores = np.empty((len(queries), len(groups)))
    for k, (group, scatter) in enumerate(zip(groups, scatters, strict=True)):
        blended = (1 - pull) * scatter + pull * sum(scatters)
        freedom = (1 - pull) * (len(group) - 1) + pull * (len(matrix) - len(groups))
        size, pseudo = matrix.shape[1], regularization
        if pseudo is None:
            wanted = 1 if kind is NaiveBayes else size**2 / (freedom + size + 1)
            pseudo = max(2.0 ** np.round(np.log2(wanted)), 1)
        covariance = (blended + pseudo * np.diag(scale)) / (freedom + pseudo)
        if kind is NaiveBayes:
            covariance = np.diag(covariance.diagonal())
        for row, query in enumerate(queries):
            there = ~np.isnan(query)
            shape = group.mean(axis=0)[there], covariance[np.ix_(there, there)]
            scores[row, k] = np.log(len(group) + alpha)
            if there.any():
                density = (
                    stats.multivariate_t(*shape, tails)
                    if tails
                    else stats.multivariate_normal(*shape)
                )
                scores[row, k] += density.logpdf(query[there])
    return softmax(scores, axis=1)


def with_gaps(matrix, share, seed=0):
    return np.where(np.random.default_rng(seed).random(matrix.shape) < share, np.nan, matrix)
