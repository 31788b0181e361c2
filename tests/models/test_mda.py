"""MDA: its budget, its probabilities, forgetting and merging."""

import numpy as np
import pytest
from sklearn.datasets import make_circles
from sklearn.neighbors import KNeighborsClassifier

from streamgda import MDA, QDA
from streamgda.errors import ModelFileError, SettingsError
from streamgda.models.catalogue import from_bytes
from tests.datasets import arrays, as_dicts, clouds
from tests.models.support import assert_same_answers, chances, one_feature, taught, with_gaps


def fitted(model, matrix, labels, weights=None):
    model.learn_many(matrix, labels, weights)
    return model


def accuracy(model, matrix, labels):
    return np.mean(model.predict_many(matrix) == labels)


def chessboard(size, noise_features=0, seed=0):
    matrix = np.random.default_rng(seed).uniform(0, 4, (size, 2 + noise_features))
    return matrix, matrix[:, :2].astype(int).sum(axis=1) % 2


def test_it_is_as_accurate_as_nearest_neighbours_where_one_gaussian_fails():
    seen, unseen = chessboard(4000), chessboard(2000, seed=1)
    assert accuracy(fitted(QDA(), *seen), *unseen) < 0.6
    peer = KNeighborsClassifier().fit(*seen).score(*unseen)
    assert accuracy(fitted(MDA(), *seen), *unseen) > peer - 0.02


def test_it_learns_to_ignore_features_that_say_nothing():
    seen, unseen = chessboard(6000, 3), chessboard(2000, 3, seed=1)
    assert KNeighborsClassifier().fit(*seen).score(*unseen) < 0.8
    assert accuracy(fitted(MDA(), *seen), *unseen) > 0.9


def test_a_component_is_the_weighted_mean_of_its_samples():
    values, weights = [1.0, 2.0, 4.0, 9.0], [1, 3, 0.5, 2]
    model = taught(MDA(components=1), [{"x": x} for x in values], "aaaa", weights)
    assert model.component_means["a"].item() == pytest.approx(np.average(values, weights=weights))


def test_it_stays_within_its_budget_and_keeps_a_class_that_has_gone_quiet():
    matrix, labels = chessboard(20_000)
    matrix[:5], labels[:5] = matrix[:5] / 10 + 5, 2
    model = fitted(MDA(components=100), matrix[:2000], labels[:2000])
    size = len(model.to_bytes())
    model.learn_many(matrix[2000:], labels[2000:])
    assert len(model.to_bytes()) == size
    assert sum(map(len, model.component_means.values())) == 100
    assert len(model.component_means[2]) == 5
    assert model.predict_one([5.2, 5.2]) == 2


def test_more_classes_than_components_are_all_predicted():
    matrix, labels = clouds(2000, 6, 20, separation=4)
    assert accuracy(fitted(MDA(components=4), matrix, labels), matrix, labels) > 0.9


def test_its_probabilities_are_calibrated():
    rng = np.random.default_rng(0)
    matrix = rng.uniform(-2, 2, (12_000, 2))
    labels = (rng.random(12_000) < 1 / (1 + np.exp(-4 * np.sin(2 * matrix[:, 0])))).astype(int)
    model = fitted(MDA(), matrix[:6000], labels[:6000])
    said = model.predict_proba_many(matrix[6000:])[:, model.classes.index(1)]
    for fifth in np.array_split(np.argsort(said), 5):
        assert said[fifth].mean() == pytest.approx(labels[6000:][fifth].mean(), abs=0.05)


def test_it_has_no_units():
    matrix, labels = chessboard(1500, 1)
    moved = matrix * [2.0**-40, 2.0**30, 1] + [0, 0, 1e6]
    one, other = fitted(MDA(), matrix, labels), fitted(MDA(), moved, labels)
    np.testing.assert_allclose(chances(one, matrix[:99]), chances(other, moved[:99]), atol=0.01)


def test_heavy_samples_win_where_classes_overlap():
    matrix, labels = clouds(2000, 2, 2, separation=0)
    model = fitted(MDA(), matrix, labels, np.where(labels == 1, 9.0, 1.0))
    assert np.mean(model.predict_many(matrix + 0.01) == 1) > 0.85


def test_a_half_life_forgets():
    matrix, labels = chessboard(3600)
    labels[3000:] = 1 - labels[3000:]
    unseen, truth = chessboard(1000, seed=1)
    forgetful = accuracy(fitted(MDA(half_life=100), matrix, labels), unseen, 1 - truth)
    assert forgetful > max(0.8, accuracy(fitted(MDA(), matrix, labels), unseen, 1 - truth) + 0.1)
    model = one_feature(MDA(half_life=10), a=[0, 1, 2] * 9)
    model.fade(1e9)
    assert one_feature(model, b=[0.5, 1.5]).predict_one({"x": 1}) == "b"


def test_the_hole_in_a_ring_is_novel():
    matrix, labels = make_circles(2000, noise=0.02, factor=0.7, random_state=0)
    assert fitted(QDA(), matrix, labels).novelty_one([0.0, 0.0]) < 1
    assert fitted(MDA(), matrix, labels).novelty_one([0.0, 0.0]) > 5


def test_rows_a_batch_and_a_restored_model_agree_as_features_and_values_appear():
    matrix, labels = clouds(900, 4, 3)
    rows = as_dicts(with_gaps(matrix, 0.1))
    for step in range(200, 900):
        rows[step] |= {"late": matrix[step, 0] ** 2, "tag": "pqr"[step % (2 + (step > 500))]}
    by_row = taught(MDA(components=100), rows, labels, predicting=True)
    restored = from_bytes(fitted(MDA(components=100), rows[:600], labels[:600]).to_bytes())
    assert_same_answers(fitted(restored, rows[600:], labels[600:]), by_row, rows)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["letter", "covertype"])
def test_eight_shards_merge_within_a_point_of_one_pass(name):
    matrix, labels = arrays(name)
    merged, cut = MDA(), len(labels) * 4 // 5
    for shard in range(8):
        merged.merge(fitted(MDA(), matrix[shard:cut:8], labels[shard:cut:8]))
    whole, unseen = fitted(MDA(), matrix[:cut], labels[:cut]), (matrix[cut:], labels[cut:])
    assert accuracy(merged, *unseen) > accuracy(whole, *unseen) - 0.01
    assert sum(map(len, merged.component_means.values())) == merged.components


def test_a_merge_matches_classes_features_and_values_by_name():
    ours = taught(MDA(), [{"x": 0, "y": 1, "tag": "p"}, {"x": 1, "y": 2, "tag": "q"}], "ab")
    theirs = taught(MDA(), [{"tag": "r", "z": 7, "y": 9}, {"tag": "q", "z": 8, "y": 3}], "cb")
    found = ours.merge(theirs).component_means
    np.testing.assert_array_equal(found["b"], [[1, 2, np.nan], [np.nan, 3, 8]])
    np.testing.assert_array_equal(found["c"], [[np.nan, 9, 7]])
    assert [ours.predict_one({"tag": tag}) for tag in "pqr"] == ["a", "b", "c"]


@pytest.mark.parametrize("components", [0, 2.5, True, "9", 10**6])
def test_a_bad_budget_is_refused(components):
    with pytest.raises(SettingsError, match="components"):
        MDA(components=components)


def test_a_file_with_a_component_of_no_class_is_damaged():
    model = one_feature(MDA(), a=[1], b=[2])
    model._state.statistics.mixtures[0].components.labels[0] = 2
    with pytest.raises(ModelFileError, match="damaged"):
        from_bytes(model.to_bytes())
