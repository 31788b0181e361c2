"""The documented formulas, and their precision over long streams."""

import numpy as np
import pytest

from streamgda import LDA, QDA, NaiveBayes
from tests.datasets import arrays, as_dicts, clouds
from tests.models.support import (
    assert_same_answers,
    chances,
    oracle,
    single_models,
    taught,
    with_gaps,
)

VARIANTS = [
    (LDA, {}),
    (QDA, {}),
    (NaiveBayes, {}),
    (LDA, {"regularization": 7, "alpha": 0.5}),
    (QDA, {"shrinkage": 0.3}),
    (QDA, {"shrinkage": 1}),
    (QDA, {"tails": 5, "regularization": 0.1}),
]


@pytest.mark.parametrize(("kind", "settings"), VARIANTS)
@pytest.mark.parametrize("missing", [0, 0.2, 0.8])
@pytest.mark.parametrize(("features", "classes"), [(1, 3), (7, 3), (160, 3), (12, 11)])
def test_probabilities_follow_the_formulas(kind, settings, missing, features, classes):
    matrix, labels = clouds(150, features, classes, separation=features**-0.5)
    queries = with_gaps(clouds(6, features, 3, seed=1, separation=0)[0] / 2, missing)
    model = taught(kind(**settings), as_dicts(matrix), labels.tolist(), predicting=True)
    expected = oracle(kind, matrix, labels, queries, **settings)
    np.testing.assert_allclose(chances(model, as_dicts(queries)), expected, rtol=1e-7, atol=1e-12)


@single_models
@pytest.mark.slow
def test_a_million_updates_with_a_large_offset_lose_no_precision(kind):
    matrix, labels = clouds(1_000_000, 4, 3)
    matrix[:, 0] += 1e9
    model = kind()
    for row, label in zip(as_dicts(matrix), labels.tolist(), strict=True):
        model.predict_one(row)
        model.learn_one(row, label)
    shifted = matrix - [1e9, 0, 0, 0]
    groups = [shifted[labels == label] for label in range(3)]
    own = [np.cov(group.T) for group in groups]
    pooled = sum(c * (len(g) - 1) for c, g in zip(own, groups, strict=True)) / (len(matrix) - 3)
    for label, group in enumerate(groups):
        expected = {LDA: pooled, QDA: own[label], NaiveBayes: np.diag(own[label].diagonal())}[kind]
        np.testing.assert_allclose(model.covariances[label], expected, rtol=1e-6, atol=1e-7)
        shifted = group.mean(0) + np.array([1e9, 0, 0, 0])
        np.testing.assert_allclose(model.means[label], shifted, rtol=1e-12)
    assert_same_answers(model, model.copy(), as_dicts(matrix[:200]), 1e-10)


@pytest.mark.parametrize(
    ("kind", "settings"), [*VARIANTS, (QDA, {"half_life": 30}), (LDA, {"half_life": 5})]
)
@pytest.mark.parametrize("missing", [0, 0.15])
def test_updated_inverses_predict_as_fresh_ones_at_every_stage(kind, settings, missing):
    matrix, labels = clouds(400, 10, 4, separation=0.3)
    matrix[:150, 3] = 2.0  # begins to vary late
    matrix[:, 4] = np.arange(400) % 37 == 0  # rare
    matrix[200:, 5] *= 30  # changes its scale
    if missing:
        matrix = with_gaps(matrix, missing)
        matrix[:90, 6] = matrix[labels == 2, 7] = np.nan  # comes late; one class lacks it
    model, rows = kind(**settings), as_dicts(matrix)
    for step, (x, y) in enumerate(zip(rows, labels.tolist(), strict=True)):
        model.predict_one(x)
        model.learn_one(x, y)
        if step % 3 == 0:
            assert_same_answers(model, model.copy(), [rows[step - 1], rows[-1]])


@pytest.mark.parametrize(("kind", "features"), [(NaiveBayes, 30), (QDA, 6), (LDA, 6), (LDA, 300)])
def test_the_same_holds_while_most_classes_have_a_sample_or_two(kind, features):
    matrix, labels = clouds(450, features, 150, separation=0.2 * features**-0.5)
    matrix[::40] *= 4  # far enough out to strain an update
    model, rows = kind(), list(matrix)
    for step, (x, y) in enumerate(zip(rows, labels.tolist(), strict=True)):
        model.predict_one(x)
        model.learn_one(x, y)
        if step % 15 == 0:
            assert_same_answers(model, model.copy(), [rows[step - 1] / 9, rows[-1] / 9])


@single_models
@pytest.mark.parametrize("name", ["letter", "satimage"])
def test_the_units_of_a_feature_barely_move_accuracy(kind, name):
    matrix, labels = arrays(name)
    rng, width = np.random.default_rng(0), matrix.shape[1]

    def accuracy(values):
        return np.mean(kind().progressive_many(values, labels) == labels)

    plain = accuracy(matrix)
    for _ in range(3):
        moved = matrix * 10 ** rng.uniform(-6, 6, width)
        assert abs(accuracy(moved + moved.std(0) * rng.normal(size=width) * 1e4) - plain) < 0.002


@single_models
@pytest.mark.parametrize("regularization", [0, 1])
def test_extreme_values_give_finite_probabilities(kind, regularization):
    rng = np.random.default_rng(0)
    pool = [0, 1, -1, 1e-300, 1e-150, 1e-20, 1e20, 1e140, -1e140, 0.1 + 0.2, 0.3, None]
    for half_life in (None, 3):
        for _ in range(40):
            model = kind(regularization=regularization, half_life=half_life)
            some = [pool[index] for index in rng.integers(len(pool), size=4)]
            for _ in range(25):
                x = {name: some[rng.integers(4)] for name in "abc"}
                model.learn_one(x, int(rng.integers(3)), float(rng.choice([1e-9, 1, 1, 1, 1e12])))
                query = {name: pool[rng.integers(len(pool))] for name in "abc"}
                assert sum(model.predict_proba_one(query).values()) == pytest.approx(1)


@pytest.mark.parametrize("half_life", [None, 60])
def test_a_wide_lda_learns_the_same_whether_or_not_it_is_read_on_the_way(half_life):
    """Reading a model applies the updates that its scatter matrix has put off."""
    matrix, labels = clouds(260, 72, 2, separation=0.1)
    matrix[:110, 5] = 1.0  # so that the inverse is bordered
    matrix[230:] = with_gaps(matrix[230:], 0.1)
    sparse_row = np.where(np.arange(72) < 9, matrix[0], np.nan)
    left_alone, read = LDA(half_life=half_life), LDA(half_life=half_life)
    for step, (x, y) in enumerate(zip(matrix, labels.tolist(), strict=True)):
        asked = sparse_row if step % 75 == 74 else x
        assert left_alone.predict_proba_one(asked) == read.predict_proba_one(asked)
        left_alone.learn_one(x, y)
        read.learn_one(x, y)
        assert read.classes
        if step == 200:
            assert left_alone.to_bytes() == read.to_bytes()
    assert left_alone.to_bytes() == read.to_bytes()
