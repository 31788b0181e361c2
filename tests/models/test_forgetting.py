"""A half-life, against explicitly weighted statistics."""

import numpy as np
import pytest

from streamgda import LDA, QDA, NaiveBayes
from streamgda.models.catalogue import from_bytes
from tests.datasets import as_dicts, clouds
from tests.models.support import assert_same_answers, one_feature, single_models, taught


def stream(size):
    matrix, labels = clouds(size, 3, 2)
    tags = np.random.default_rng(0).choice(list("pqr"), size)
    rows = [x | {"tag": tag} for x, tag in zip(as_dicts(matrix), tags.tolist(), strict=True)]
    return matrix, tags, rows, labels


def assert_weighted(model, matrix, tags, labels, ages):
    weights = 2.0 ** (-ages / model.half_life)
    own, freedom = {}, {}
    for label in range(2):
        part, weight = matrix[labels == label], weights[labels == label]
        own[label] = np.cov(part.T, aweights=weight)
        freedom[label] = weight.sum() - weight @ weight / weight.sum()
        assert model.counts[label] == pytest.approx(weight.sum())
        assert model.class_priors[label] == pytest.approx((weight.sum() + 1) / (weights.sum() + 2))
        np.testing.assert_allclose(model.means[label], np.average(part, 0, weight))
        chance = (weight[tags[labels == label] == "p"].sum() + 1) / (weight.sum() + 3)
        assert model.category_probabilities["tag"][label]["p"] == pytest.approx(chance)
    pooled = sum(own[label] * freedom[label] for label in own) / sum(freedom.values())
    expected = {LDA: pooled, QDA: own[0], NaiveBayes: np.diag(own[0].diagonal())}[type(model)]
    np.testing.assert_allclose(model.covariances[0], expected, rtol=1e-7)


@single_models
@pytest.mark.parametrize("half_life", [1, 7.5, 200])
def test_a_sample_weighs_two_to_the_minus_age_over_half_life(kind, half_life):
    matrix, tags, rows, labels = stream(777)
    model = taught(kind(half_life=half_life), rows, labels.tolist())
    assert_weighted(model, matrix, tags, labels, np.arange(777)[::-1])


@single_models
def test_a_merge_takes_both_streams_to_end_now(kind):
    matrix, tags, rows, labels = stream(500)
    model = taught(kind(half_life=40), rows[:207], labels[:207].tolist())
    model.merge(taught(kind(half_life=40), rows[207:], labels[207:].tolist()))
    assert_weighted(model, matrix, tags, labels, np.r_[206:-1:-1, 292:-1:-1])


@single_models
def test_fading_before_a_merge_puts_one_stream_after_the_other(kind):
    matrix, tags, rows, labels = stream(500)
    model = taught(kind(half_life=40), rows[:400], labels[:400].tolist())
    model.fade(100)
    model.merge(taught(kind(half_life=40), rows[400:], labels[400:].tolist()))
    assert_weighted(model, matrix, tags, labels, np.arange(500)[::-1])
    model.fade(1e15)
    assert sum(model.predict_proba_one(rows[0]).values()) == pytest.approx(1)


@single_models
def test_forgetting_holds_through_batches_and_files(kind):
    _, _, rows, labels = stream(900)
    model = kind(half_life=12)
    for part in (slice(101), slice(101, 555), slice(555, None)):
        model.learn_many(rows[part], labels[part])
        model = from_bytes(model.to_bytes())
    assert_same_answers(model, taught(kind(half_life=12), rows, labels, predicting=True), rows)


@single_models
def test_a_very_long_half_life_is_no_forgetting(kind):
    _, _, rows, labels = stream(200)
    assert_same_answers(
        taught(kind(half_life=1e15), rows, labels), taught(kind(), rows, labels), rows
    )


@single_models
def test_a_half_life_under_one_sample_keeps_the_latest(kind):
    model = one_feature(kind(half_life=0.01), a=[0, 1, 2], b=[7, 8, 9])
    assert model.means["b"][0] == pytest.approx(9)
    assert model.predict_one({"x": 9}) == "b"


@single_models
@pytest.mark.slow
def test_ten_million_steps_stay_stable(kind):
    model = kind(half_life=50)
    matrix, labels = clouds(500_000, 3, 2)
    matrix[:, 0] += 1e6
    for _ in range(20):
        predicted = model.progressive_many(matrix, labels)
    young = kind(half_life=50)
    expected = young.progressive_many(matrix[-50_000:], labels[-50_000:])
    assert np.mean(predicted[-25_000:] == expected[-25_000:]) > 0.999
    np.testing.assert_allclose(model.covariances[0], young.covariances[0], rtol=1e-6)
    assert_same_answers(model, model.copy(), matrix[:50])


@pytest.mark.parametrize("row", [0, 2, 40])
def test_a_spike_is_forgotten_however_early_it_came(row):
    labels = np.arange(4000) % 2
    matrix = np.random.default_rng(0).normal(size=(4000, 3))
    matrix[:, 0] += 5 * labels
    matrix[row, 0] = 1e9
    predicted = LDA(half_life=20).progressive_many(matrix, labels)
    assert np.mean(predicted[-1000:] == labels[-1000:]) > 0.97
