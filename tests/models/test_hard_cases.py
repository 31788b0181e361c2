"""Inputs that break other implementations."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from streamgda import LDA, QDA, NaiveBayes
from streamgda.errors import BadValueError
from tests.datasets import as_dicts, clouds
from tests.models.support import (
    TEXTBOOK,
    all_models,
    assert_same_answers,
    chances,
    one_feature,
    single_models,
    taught,
    with_gaps,
)


@all_models
def test_singular_covariances_still_classify(kind):
    rows, labels = as_dicts(np.array([[1, 2], [2, 3], [4, 5], [5, 6]])), [0, 0, 1, 1]
    for model in [kind()] + ([kind(**TEXTBOOK)] if kind in (LDA, QDA) else []):
        taught(model, rows, labels, predicting=True)
        assert [model.means[label].tolist() for label in (0, 1)] == [[1.5, 2.5], [4.5, 5.5]]
        assert [model.predict_one(x) for x in rows] == labels
        if kind is QDA:
            np.testing.assert_allclose(list(model.covariances.values()), np.full((2, 2, 2), 0.5))


@all_models
def test_answers_from_the_first_sample(kind):
    model = kind()
    assert (model.predict_one({"x": 1}), model.predict_proba_one({"x": 1})) == (None, {})
    assert one_feature(model, a=[0]).predict_proba_one({"x": 9}) == {"a": pytest.approx(1)}
    assert one_feature(model, b=[9]).predict_one({"x": 9}) == "b"


@all_models
def test_a_new_class_is_learnt_at_once(kind):
    model = one_feature(kind(), a=[0, 1, 2] * 9, b=[10, 11, 12] * 9, c=[30])
    assert model.predict_one({"x": 30}) == "c"


@pytest.mark.parametrize("kind", [QDA, NaiveBayes])
@pytest.mark.parametrize("settings", [{}, TEXTBOOK])
def test_a_class_without_spread_keeps_its_own_value(kind, settings):
    assert one_feature(kind(**settings), a=[5, 5, 5], b=[0, 9]).predict_one({"x": 5}) == "a"


@all_models
def test_a_class_on_a_line(kind):
    rows = as_dicts(np.vstack([[[0, 0], [1, 2], [2, 4]], clouds(30, 2, 1)[0] + 9]))
    model = taught(kind(), rows, [0] * 3 + [1] * 30, predicting=True)
    assert np.isfinite(chances(model, rows)).all()
    assert model.predict_one(rows[1]) == 0


@all_models
@pytest.mark.parametrize("constants", [[0.0], [1e9 + 0.1], [0.3, 0.1 + 0.2]])
def test_a_constant_column_has_no_effect(kind, constants):
    matrix, labels = clouds(90, 3, 3)
    rows = as_dicts(matrix)
    padded = [x | {"same": constants[step % len(constants)]} for step, x in enumerate(rows)]
    found = chances(taught(kind(), padded, labels), [x | {"same": 5.0} for x in rows])
    np.testing.assert_allclose(found, chances(taught(kind(), rows, labels), rows), atol=1e-10)


@all_models
@pytest.mark.parametrize("unit", [1e-6, 1e12, 1e-100, 1e100])
def test_units_do_not_matter(kind, unit):
    model = one_feature(kind(), a=[unit, 2 * unit], b=[8 * unit, 9 * unit])
    assert model.predict_proba_one({"x": 8.5 * unit})["b"] > 0.99


@all_models
def test_an_offset_does_not_spoil_the_variance(kind):
    values = np.random.default_rng(0).normal(size=5000) + 1e9
    variance = one_feature(kind(), a=values).covariances["a"][0, 0]
    assert variance == pytest.approx(np.var(values - 1e9, ddof=1), rel=1e-6)


@all_models
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_a_far_class_does_not_blur_near_ones(kind, order):
    rng = np.random.default_rng(0)
    labels = np.tile(order, 200)
    matrix = rng.normal(np.array([0, 0.1, 1e6])[labels, None], 0.01, (600, 1))
    model = taught(kind(), as_dicts(matrix), labels.tolist(), predicting=True)
    rows = as_dicts(matrix)
    assert [model.predict_one(x) for x in rows] == labels.tolist()
    frame = pd.DataFrame(rows)
    np.testing.assert_allclose(
        model.predict_proba_many(frame)[[0, 1, 2]], chances(model, rows), atol=1e-8
    )


@all_models
def test_more_features_than_samples(kind):
    matrix, labels = clouds(75, 500, 3)
    learnt = np.concatenate([np.flatnonzero(labels == label)[:5] for label in range(3)])
    model = taught(kind(), matrix[learnt], labels[learnt].tolist())
    rest = np.setdiff1d(range(75), learnt)
    assert np.isfinite(model.predict_proba_many(matrix)).all()
    assert np.mean(model.predict_many(matrix[rest]) == labels[rest]) > 0.9


@all_models
def test_every_spelling_of_a_gap_is_one_rule(kind):
    matrix, labels = clouds(120, 4, 3)
    rows = as_dicts(with_gaps(matrix, 0.3))
    reference = taught(kind(), rows, labels.tolist())
    expected = chances(reference, rows)
    assert np.isfinite(expected).all()
    spellings = [[{k: v for k, v in x.items() if v == v} for x in rows]]
    for gap in (None, "", "NA", "n/a", "null", "?", pd.NA, np.float32("nan")):
        spellings.append([{k: v if v == v else gap for k, v in x.items()} for x in rows])
    for spelt in spellings:
        np.testing.assert_allclose(
            chances(taught(kind(), spelt, labels.tolist()), spelt), expected, atol=1e-9
        )
        batch = kind()
        batch.learn_many(pd.DataFrame(spelt), labels)
        found = batch.predict_proba_many(pd.DataFrame(spelt))[[0, 1, 2]]
        np.testing.assert_allclose(found, expected, atol=1e-9)


@single_models
@pytest.mark.parametrize(
    "draw", [lambda rng: rng.normal(50, 5), lambda rng: rng.choice(list("ppppq"))]
)
@pytest.mark.slow
def test_a_class_is_not_fined_for_a_feature_that_it_never_had(kind, draw):
    rng, model = np.random.default_rng(0), kind()
    for _ in range(10_000):  # so that a chance correlation with x stays within the tolerance
        model.learn_one({"x": rng.normal(-1)}, "a")
        model.learn_one({"x": rng.normal(1), "only": draw(rng)}, "b")
    alone = model.predict_proba_one({"x": 0})["a"]
    for _ in range(10):
        assert model.predict_proba_one({"x": 0, "only": draw(rng)})["a"] == pytest.approx(
            alone, abs=0.03
        )


@all_models
def test_what_was_never_seen_has_no_effect_and_takes_no_room(kind):
    model = taught(kind(), [{"x": v, "plan": "pq"[v > 2]} for v in range(6)], "aaabbb")
    before, expected = model.to_bytes(), model.predict_proba_one({"x": 2})
    assert model.predict_proba_one({"x": 2, "new": 7, "plan": "gold", "tag": "t"}) == expected
    model.predict_many([{"x": 2, "new": 7, "plan": "gold", "tag": "t"}])
    assert model.to_bytes() == before


@single_models
def test_numbers_and_text_make_one_model_with_one_prior(kind):
    ages, plans, labels = [31, 25, 40, 58, 61], ["free", "free", "paid", "paid", "free"], "aaabb"
    make = partial(kind, regularization=0) if kind is LDA else kind  # else the plan is a factor
    both = taught(make(), [{"age": a, "plan": p} for a, p in zip(ages, plans, strict=True)], labels)
    by_age = taught(make(), [{"age": age} for age in ages], labels).predict_proba_one({"age": 50})
    found = both.predict_proba_one({"age": 50, "plan": "free"})
    plan_odds = ((2 + 1) / (3 + 2)) / ((1 + 1) / (2 + 2))
    assert found["a"] / found["b"] == pytest.approx(by_age["a"] / by_age["b"] * plan_odds)


@all_models
@pytest.mark.parametrize(
    ("x", "y", "w", "cause"),
    [
        ({"v": 100, "u": float("inf")}, "a", 1, "'u'"),
        ({"v": 100, "u": "-inf"}, "new", 1, "'u'"),
        ({"v": 100, "u": 1e200, "fresh": "text"}, "a", 1, "'u'"),
        ({"v": 100, "u": 10**400}, "a", 1, "'u'"),
        ({"v": 100, "u": [1, 2]}, "a", 1, "'u'"),
        ({"v": 100, "u": 1}, None, 1, "label"),
        ({"v": 100, "u": 1}, float("nan"), 1, "label"),
        ({"v": 100, "u": 1}, pd.NA, 1, "label"),
        ({"v": 100, "u": 1}, ["a"], 1, "label"),
        ({"v": 100, "u": 1}, "a", -1, "weight"),
        ({"v": 100, "u": 1}, "new", float("nan"), "weight"),
        ({"v": 100, "u": 1}, "a", None, "weight"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(kind, x, y, w, cause):
    model = taught(kind(), [{"v": 1, "u": 2}, {"v": 3, "u": 5}], "ab")
    before = model.to_bytes()
    with pytest.raises(BadValueError, match=cause):
        model.learn_one(x, y, w)
    for learn in (model.learn_many, model.progressive_many):
        with pytest.raises(BadValueError, match=cause):
            learn([{"v": 0, "u": 0}] * 99 + [x], ["c"] * 99 + [y], [1] * 99 + [w])
    if cause == "'u'":
        for predict in (
            model.predict_one,
            model.predict_proba_one,
            lambda x: model.predict_many([x]),
        ):
            with pytest.raises(BadValueError, match=cause):
                predict(x)
    assert model.to_bytes() == before


@single_models
def test_a_weight_of_two_is_the_row_twice_and_zero_is_no_row(kind):
    matrix, labels = clouds(40, 3, 2)
    rows = [x | {"c": "pq"[step % 2]} for step, x in enumerate(as_dicts(matrix))]
    weights = np.arange(40) % 3
    weighted = taught(kind(), rows, labels, weights)
    weighted.learn_one({"other": 1}, "unseen", 0)
    repeated = taught(kind(), np.repeat(rows, weights), labels.repeat(weights))
    assert weighted.counts == repeated.counts
    assert_same_answers(weighted, repeated, rows)


@all_models
def test_labels_of_mixed_types_come_back_as_they_were(kind):
    model = kind()
    model.learn_many(np.array([[0.0], [1], [8], [9]]), [1, 1, "x", "x"])
    assert [model.predict_one([0.5]), model.predict_one([8.5])] == [1, "x"]
    for queries in (np.array([[0.5], [8.5]]), pd.DataFrame([[0.5], [8.5]])):
        assert [(y, type(y)) for y in model.predict_many(queries)] == [(1, int), ("x", str)]


@all_models
def test_values_as_text_are_the_values(kind):
    matrix, labels = clouds(60, 3, 2)
    rows = [
        x | {"flag": step % 3 == 0, "zone": step % 4} for step, x in enumerate(as_dicts(matrix))
    ]
    texts = [{name: str(value) for name, value in x.items()} for x in rows]
    from_text = taught(kind(categorical=["zone"]), texts, labels)
    reference = taught(kind(categorical=["zone"]), rows, labels)
    assert from_text.to_bytes() == reference.to_bytes()
    np.testing.assert_array_equal(chances(from_text, texts), chances(reference, rows))


@single_models
def test_a_spike_fades(kind):
    rng, model = np.random.default_rng(0), kind(half_life=100)
    for step in range(9000):
        label = step % 2
        x = {"x": 1e9, "y": 1e9} if step == 500 else {"x": rng.normal(4 * label), "y": rng.normal()}
        assert np.isfinite(list(model.predict_proba_one(x).values())).all()
        model.learn_one(x, label)
        if step % 50 == 0:
            assert (
                np.linalg.eigvalsh(model.covariances[0]).min()
                >= -1e-15 * model.covariances[0].max()
            )
    np.testing.assert_allclose(model.covariances[0].diagonal(), 1, atol=0.35)
    assert model.predict_proba_one({"x": 0, "y": 0})[0] > 0.99


@single_models
def test_a_class_unseen_for_ten_thousand_half_lives_is_learnt_again(kind):
    rng, model = np.random.default_rng(0), kind(half_life=5)
    model.learn_many([{"x": 50 + v, "c": "old"} for v in range(9)], ["gone"] * 9)
    model.progressive_many(
        pd.DataFrame({"x": rng.normal(size=50_000), "c": "new"}), ["here"] * 50_000
    )
    assert model.predict_proba_one({"x": 0, "c": "old"})["here"] > 0.99
    one_feature(model, gone=[-20, -21, -22])
    assert model.predict_one({"x": -21}) == "gone"
    assert model.means["gone"][0] == pytest.approx(-21, abs=0.2)


@single_models
def test_merging_even_and_odd_rows_equals_one_pass(kind):
    matrix, labels = clouds(200, 5, 3)
    labels[1::2] += 1
    rows = as_dicts(matrix)
    even = taught(kind(), rows[::2], labels[::2])
    odd = taught(kind(), [dict(reversed(x.items())) for x in rows[1::2]], labels[1::2])
    assert_same_answers(even.merge(odd), taught(kind(), rows, labels), rows)
