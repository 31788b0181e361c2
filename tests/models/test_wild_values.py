"""Sentinels, spikes, jumps of level and nearly constant features, at default settings."""

import numpy as np
import pytest

from streamgda import LDA, MDA, QDA, AdaptiveGDA, NaiveBayes, replay
from streamgda.errors import DataWarning
from streamgda.models.catalogue import from_bytes
from tests.datasets import NUMERIC_STREAMS, arrays, as_dicts, clouds
from tests.models.support import TEXTBOOK, all_models, assert_same_answers, single_models, taught

pytestmark = pytest.mark.filterwarnings("ignore::streamgda.errors.DataWarning")


def accuracy(model, matrix, labels, start=0):
    return 100 * np.mean((model.progressive_many(matrix, labels) == labels)[start:])


@all_models
@pytest.mark.parametrize("row", [0, 1, 2, 5, 2000])
@pytest.mark.parametrize("value", [999_999, -12_345.6])
def test_one_wild_cell_changes_nothing_and_is_noted(kind, row, value):
    matrix, labels = clouds(6000, 4, 2)
    clean, model = accuracy(kind(), matrix, labels), kind()
    matrix[row, 1] = value
    with pytest.warns(DataWarning, match="wild values of 1 ") as seen:
        assert accuracy(model, matrix, labels) == pytest.approx(clean, abs=0.5)
    assert (model.wild_values, len(seen), len(model.notes)) == ({1: 1}, 1, 1)
    assert max(abs(mean[1]) for mean in model.means.values()) < 3


@single_models
def test_rows_batches_and_replay_leave_out_the_same_values(kind):
    matrix, labels = clouds(900, 3, 3)
    matrix[[1, 400], 0], matrix[700] = 1e7, -9999
    rows, by_batch, replayed = as_dicts(matrix), kind(), kind()
    by_row = taught(kind(), rows, labels.tolist())
    by_batch.learn_many(rows, labels)
    replay(zip(rows, labels.tolist(), strict=True), replayed)
    for model in (by_batch, replayed):
        assert_same_answers(model, by_row, rows[395:405])
        assert list(model.wild_values.values()) == [3, 1, 1]
    expected = [[*by_batch.predict_proba_one(x).values()] for x in rows]
    np.testing.assert_allclose(by_batch.predict_proba_many(rows), expected, atol=1e-9)


@all_models
@pytest.mark.parametrize("seed", range(4))
def test_a_code_in_one_cell_of_twenty_is_as_good_as_a_gap(kind, seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=2000)
    values, gaps = rng.normal(20 + 3 * labels, 0.5)[:, None], rng.random((2000, 1)) < 0.05
    gaps[:seed] = True
    expected = accuracy(kind(), np.where(gaps, np.nan, values), labels)
    coded = np.where(gaps, -888, values)
    assert accuracy(kind(), coded, labels) == pytest.approx(expected, abs=0.7)
    assert accuracy(kind(missing=[-888]), coded, labels) == expected


@pytest.mark.slow
@all_models
@pytest.mark.parametrize("name", NUMERIC_STREAMS)
@pytest.mark.parametrize("code", [-999, 65_535, 999_999])
def test_a_sentinel_in_one_cell_of_a_thousand_costs_under_half_a_point(kind, name, code):
    matrix, labels = (part[:25_000] for part in arrays(name))
    dirty = np.where(np.random.default_rng(0).random(matrix.shape) < 0.001, code, matrix)
    assert accuracy(kind(), dirty, labels) > accuracy(kind(), matrix, labels) - 0.5


@single_models
@pytest.mark.parametrize("settings", [{"outliers": "keep"}, TEXTBOOK])
def test_plain_statistics_on_request(kind, settings):
    matrix, labels = clouds(100, 2, 1)
    matrix[50, 0] = 1e6
    model = taught(kind(**settings), matrix, labels)
    np.testing.assert_allclose(model.covariances[0].diagonal(), matrix.var(axis=0, ddof=1))
    assert model.notes == []


@all_models
def test_a_lasting_jump_is_learnt(kind):
    matrix, labels = clouds(5000, 4, 3)
    clean = accuracy(kind(), matrix, labels, start=4000)
    matrix[3000:] += 5000
    model = kind()
    assert accuracy(model, matrix, labels, start=4000) > clean - 3
    assert "the level of 0, 1, 2 and others has moved" in model.notes[-1]


@single_models
@pytest.mark.parametrize(("least", "most"), [(1e4, 1e6), (-1e6, 1e6), (5000, 5001)])
@pytest.mark.parametrize("length", [90, 101, 150, 1000])
def test_a_burst_of_junk_is_forgotten_once_it_ends(kind, least, most, length):
    matrix, labels = clouds(4000, 3, 3, separation=4)
    clean, model = accuracy(kind(), matrix, labels, start=3000), kind()
    matrix[500 : 500 + length] = np.random.default_rng(0).uniform(least, most, (length, 3))
    model.learn_many(matrix[: 550 + length], labels[: 550 + length])
    rest = matrix[550 + length :], labels[550 + length :]
    assert accuracy(from_bytes(model.to_bytes()), *rest, start=-1000) > clean - 1


@all_models
def test_an_amount_larger_than_any_before_still_points_to_the_class_with_large_ones(kind):
    rng, model = np.random.default_rng(0), kind()
    fraud = rng.random(3000) < 0.02
    model.learn_many(
        np.where(fraud, rng.normal(900, 100, 3000), rng.normal(50, 10, 3000))[:, None], fraud
    )
    for amount in (30_000.0, 120_000.0, 80_000.0):
        assert model.predict_proba_one([amount])[True] > 0.9
        assert model.predict_many(np.full((99, 1), amount)).all()
        model.learn_one([amount], True)
    assert model.wild_values == {0: 3}
    assert not model.predict_one([-999.0])


@single_models
def test_wild_values_that_every_class_has_say_nothing(kind):
    matrix, labels = clouds(2000, 2, 2)
    matrix[300::50, 0] = np.random.default_rng(0).uniform(500, 900, 34)
    model = taught(kind(), matrix, labels)
    found, gap = (model.predict_proba_one([first, 0.0]) for first in (700.0, None))
    assert found == pytest.approx(gap, abs=0.15)


@pytest.mark.parametrize("seed", range(8))
def test_a_price_of_nines_among_higher_ones_is_real(seed):
    rng, model = np.random.default_rng(seed), QDA()
    dear = rng.integers(2, size=1000)
    prices = np.where(dear, rng.choice([99, 999, 1499], 1000), rng.choice([9, 19, 29], 1000))
    model.learn_many(prices[:, None], dear)
    assert (model.predict_many(prices[:, None]) == dear).all()
    assert sum(model.wild_values.values()) < 10


@all_models
@pytest.mark.parametrize("spread", [0, 1, 1e4])
def test_a_distant_new_class_is_learnt_from_its_first_sample(kind, spread):
    matrix, labels = clouds(300, 2, 2)
    far = np.random.default_rng(0).normal(1e6, spread, (30, 2))
    model = taught(kind(), [*matrix, far[0]], [*labels.tolist(), "far"])
    assert kind is AdaptiveGDA or model.predict_one(far[1]) == "far"
    taught(model, far[1:], ["far"] * 29)
    np.testing.assert_allclose(model.means["far"], far.mean(axis=0))
    assert (model.predict_one(far[0]), model.wild_values) == ("far", {})


@pytest.mark.parametrize("kind", [LDA, AdaptiveGDA])
@pytest.mark.parametrize("share", [0.05, 0.3, 0.7, 0.95])
@pytest.mark.parametrize(("rest", "spread"), [(0, 0.02), (0, 0.002), (-888, 0.02)])
@pytest.mark.parametrize("seed", range(3))
def test_a_value_that_one_class_always_has_and_another_often_is_no_proof(
    kind, share, rest, spread, seed
):
    rng, (matrix, labels) = np.random.default_rng(seed), clouds(2000, 3, 2, separation=3)
    weights = np.where(labels * (rng.random(2000) < share), rng.normal(0.3, spread, 2000), rest)
    found = accuracy(kind(), np.c_[matrix, weights], labels, start=1000)
    assert found > accuracy(kind(), matrix, labels, start=1000) - 1.5


@single_models
def test_a_new_class_recovers_from_a_wild_first_sample(kind):
    matrix, labels = clouds(300, 2, 2)
    model = taught(kind(), [*matrix, [1e6, 0.0], *matrix[:20]], [*labels.tolist(), *"c" * 21])
    assert model.means["c"][0] == pytest.approx(matrix[:20, 0].mean())
    assert model.covariances["c"][0, 0] < 1.01 * matrix[:20, 0].var(ddof=1)


@single_models
def test_wild_values_that_one_class_has_still_tell_it(kind):
    rng = np.random.default_rng(0)
    labels = (rng.random(4000) < 0.1).astype(int)
    values = np.where(labels * (rng.random(4000) < 0.3), -5e4, rng.normal(size=4000))
    model = kind()
    model.learn_many(values[:, None], labels)
    assert (model.predict_one([-5e4]), model.predict_one([0.0])) == (1, 0)


@single_models
@pytest.mark.parametrize("small_first", [True, False])
def test_a_shard_too_small_to_tell_does_not_spoil_a_merge(kind, small_first):
    matrix, labels = clouds(500, 2, 2)
    large = taught(kind(), matrix, labels.tolist())
    small = taught(kind(), [[0.5, 0.0], [7e4, 1.0], [0.1, 0.5]], [0, 0, 1])
    before = large.covariances[0]
    merged = small.merge(large) if small_first else large.merge(small)
    np.testing.assert_allclose(merged.covariances[0], before, atol=0.05)


@single_models
@pytest.mark.parametrize("draw", ["normal", "exponential", "lognormal", "poisson"])
def test_ordinary_values_are_never_wild(kind, draw):
    model = kind()
    model.learn_many(getattr(np.random.default_rng(0), draw)(size=(2000, 60)), np.arange(2000) % 3)
    assert model.wild_values == {}


def test_a_rare_features_first_tiny_value_does_not_make_the_next_ones_wild():
    rng, model = np.random.default_rng(0), NaiveBayes()
    matrix = np.where(rng.random((600, 2000)) < 0.02, rng.random((600, 2000)), 0)
    model.learn_many(matrix, np.arange(600) % 2)
    assert model.wild_values == {}


@single_models
@pytest.mark.parametrize("cut", [1, 200, 256, 257, 999])
def test_a_spike_that_a_short_stream_could_not_tell_from_a_tail_is_dropped_later(kind, cut):
    matrix, labels = clouds(1000, 2, 2)
    matrix[150, 0] = 60
    by_row, by_batch = taught(kind(), matrix[:200], labels[:200]), kind()
    assert by_row.wild_values == {}
    taught(by_row, matrix[200:], labels[200:])
    assert by_row.wild_values == {0: 1}
    assert by_row.covariances[labels[150]][0, 0] < 3
    by_batch.learn_many(matrix[:cut], labels[:cut])
    by_batch = from_bytes(by_batch.to_bytes())
    by_batch.learn_many(matrix[cut:], labels[cut:])
    assert_same_answers(by_batch, by_row, matrix[:20])


def test_a_wild_sample_is_still_novel():
    model = taught(QDA(), *clouds(200, 2, 2))
    assert model.novelty_one([1e6, 0.0]) > 1e5


@all_models
@pytest.mark.parametrize("rare", [[1], [1, 2, 7], np.linspace(0.3, 9, 12)])
def test_a_column_that_is_nearly_always_zero_does_not_decide(kind, rare):
    matrix, labels = clouds(7000, 3, 2, separation=0.5)
    flags = np.zeros((7000, 1))
    flags[np.flatnonzero(labels == 0)[5 : 5 + 100 * len(rare) : 100], 0] = rare
    found = accuracy(kind(), np.hstack([matrix, flags]), labels)
    assert found > accuracy(kind(), matrix, labels) - 0.5


@pytest.mark.parametrize("kind", [QDA, NaiveBayes])
def test_a_class_that_is_always_zero_is_told_from_one_with_a_long_tail(kind):
    labels = np.arange(4000) % 2
    amounts = labels * np.random.default_rng(0).lognormal(size=4000)
    assert accuracy(kind(), amounts[:, None], labels, start=2000) > 94


@pytest.mark.parametrize("kind", [QDA, NaiveBayes])
@pytest.mark.parametrize("count", [12, 30, 100])
def test_an_amount_that_is_nearly_always_zero_in_every_class_does_not_decide(kind, count):
    rng, amounts = np.random.default_rng(count), np.zeros((7000, 1))
    matrix, labels = clouds(7000, 3, 2, separation=0.5)
    amounts[rng.choice(7000, count, replace=False), 0] = rng.lognormal(3, 1, count)
    found = accuracy(kind(), np.hstack([matrix, amounts]), labels)
    assert found > accuracy(kind(), matrix, labels) - 1


@pytest.mark.parametrize("kind", [QDA, NaiveBayes])
@pytest.mark.parametrize("signs", [[1], [-1], [1, -1]])
def test_many_columns_with_a_few_amounts_each_do_not_decide(kind, signs):
    rng, (matrix, labels) = np.random.default_rng(0), clouds(3000, 3, 2)
    amounts = rng.exponential(50, (3000, 20)) * rng.choice(signs, (3000, 20))
    amounts *= rng.random(amounts.shape) < 0.001
    found = accuracy(kind(), np.hstack([matrix, amounts]), labels, start=1000)
    assert found > accuracy(kind(), matrix, labels, start=1000) - 1.5


@pytest.mark.parametrize("kind", [QDA, NaiveBayes])
def test_rounded_values_with_a_rare_large_one_are_not_nearly_constant(kind):
    rng, labels = np.random.default_rng(0), np.arange(3000) % 2
    matrix = np.round(rng.normal(0.6 * labels[:, None], size=(3000, 8)))
    matrix[range(300, 308), range(8)] = 25
    assert accuracy(kind(), matrix, labels) > accuracy(kind(**TEXTBOOK), matrix, labels) - 1


@all_models
@pytest.mark.parametrize("asked", [1e-9, 3e-8, 1e-6])
def test_a_tiny_blip_does_not_outvote_real_evidence(kind, asked):
    rng, labels = np.random.default_rng(0), ["a", "b"] * 500
    rows = [{"x": rng.normal(6 * (y == "b")), "blip": 0.0} for y in labels]
    rows[100]["blip"] = 1e-9
    assert taught(kind(), rows, labels).predict_one({"x": 6.0, "blip": asked}) == "b"


@pytest.mark.parametrize(("kind", "least"), [(QDA, 68), (NaiveBayes, 65), (LDA, 65)])
def test_covertypes_flags(kind, least):
    assert accuracy(kind(), *arrays("covertype")) > least


@single_models
@pytest.mark.parametrize(
    ("classes", "start", "stop"), [(2, 40, None), (2, 500, 650), (90, 150, None)]
)
def test_a_jump_is_learnt_while_classes_have_few_samples(kind, classes, start, stop):
    matrix, labels = clouds(3000, 4, classes, separation=4)
    clean = accuracy(kind(), matrix, labels, start=2500)
    matrix[start:stop] += 5000
    assert accuracy(kind(), matrix, labels, start=2500) > clean - 3


@single_models
@pytest.mark.parametrize("code", [-999, 65_535])
def test_a_feature_that_starts_stuck_at_a_code_comes_alive(kind, code):
    matrix, labels = clouds(2000, 2, 2)
    clean = accuracy(kind(), matrix, labels, start=1000)
    matrix[:300] = code
    assert accuracy(kind(), matrix, labels, start=1000) > clean - 1


@pytest.mark.parametrize("codes", [(-999, 9999), (-7e4, 5e4)])
def test_wild_values_fade_and_so_never_outweigh_the_others(codes):
    rng, (matrix, labels) = np.random.default_rng(0), clouds(30_000, 1, 2)
    matrix[100::10] = rng.choice(codes, matrix[100::10].shape)
    model = QDA(half_life=50)
    model.learn_many(matrix, labels)
    assert model.wild_values == {0: len(matrix[100::10])}


def test_two_codes_do_not_make_a_new_class_wide():
    matrix, labels = clouds(300, 1, 2)
    values = [-999.0, 9999.0, 0.5, -999.0, 9999.0, -999.0, 9999.0, 0.1]
    model = taught(QDA(), [*matrix, *np.c_[values]], [*labels.tolist(), *"c" * 8])
    assert model.means["c"][0] == pytest.approx(0.3)


@single_models
@pytest.mark.parametrize("small_first", [True, False])
def test_a_shard_in_which_a_class_had_only_a_code_does_not_spoil_a_merge(kind, small_first):
    matrix, labels = clouds(500, 2, 2)
    rows = [x | {"plan": "ab"[n % 2]} for n, x in enumerate(as_dicts(matrix))]
    large = taught(kind(), rows, labels.tolist())
    small = taught(kind(), [*rows[:30], dict.fromkeys(large.features, 7e4)], [0] * 30 + [1])
    before = large.means[1]
    merged = small.merge(large) if small_first else large.merge(small)
    np.testing.assert_allclose(merged.means[1], before)


def test_a_declared_code_is_found_in_single_precision_rows():
    rows = [{"x": np.float32(value)} for value in (1, -999.9, 3)]
    assert taught(LDA(missing=[-999.9], outliers="keep"), rows, "aaa").means["a"] == [2]


def test_a_setting_that_is_changed_in_place_and_assigned_takes_effect():
    model = taught(LDA(missing=[-1]), [[1.0]], "a")
    model.missing += [0]
    assert taught(model, [[0.0]], "a").means["a"] == [1]


@pytest.mark.parametrize("kind", [MDA, AdaptiveGDA])
def test_a_spike_in_a_small_shard_leaves_the_others_components_whole(kind):
    matrix = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
    labels, model = (matrix.prod(axis=1) > 0).astype(int), kind()
    model.learn_many(matrix, labels)
    model.merge(taught(kind(), [[0.5, 0.0], [7e4, 0.3], [0.1, 0.5]], [0, 0, 1]))
    assert np.mean(model.predict_many(matrix) == labels) > 0.95


@single_models
def test_many_rare_flags_favour_no_class(kind):
    rng = np.random.default_rng(0)
    labels = (rng.random(5000) < 0.42).astype(int)
    matrix = rng.normal(0.9 * labels[:, None], size=(5000, 3))
    found = accuracy(kind(), np.hstack([matrix, np.eye(5000, 20, -9)]), labels, start=1000)
    assert found > accuracy(kind(), matrix, labels, start=1000) - 1
