"""Joining models that were trained apart."""

import numpy as np
import pytest

from streamgda import LDA, QDA, AdaptiveGDA, NaiveBayes, load
from streamgda.data.limits import MAX_CLASSES
from streamgda.errors import DataWarning, LimitError, SettingsError
from streamgda.models.catalogue import from_bytes
from tests.datasets import ROOT, as_dicts, clouds
from tests.models.support import assert_same_answers, one_feature, single_models, taught, with_gaps


@single_models
def test_models_with_different_features_merge(kind):
    matrix, labels = clouds(4000, 3, 2, separation=2)
    rows, labels = as_dicts(matrix), labels.tolist()
    first = [{"x0000": x["x0000"], "x0001": x["x0001"]} for x in rows[:2000]]
    second = [{"x0002": x["x0002"], "x0001": x["x0001"], "tag": "t"} for x in rows[2000:]]
    other = taught(kind(), second, labels[2000:])
    before = other.to_bytes()
    merged = taught(kind(), first, labels[:2000]).merge(other)
    reference = taught(kind(), first + second, labels)
    assert other.to_bytes() == before
    assert (merged.features, merged.categories) == (reference.features, {"tag": ["t"]})
    for label in range(2):
        np.testing.assert_allclose(merged.means[label], reference.means[label])
        np.testing.assert_allclose(*(np.diag(m.covariances[label]) for m in (merged, reference)))
    assert np.mean(merged.predict_many(rows) == reference.predict_many(rows)) > 0.97


@single_models
def test_merging_a_model_into_itself_doubles_it(kind):
    model = one_feature(kind(), a=[0, 1], b=[3, 5])
    assert_same_answers(
        model.merge(model), one_feature(kind(), a=[0, 1] * 2, b=[3, 5] * 2), [{"x": 2}]
    )


def test_settings_must_match():
    with pytest.raises(SettingsError, match="cannot merge QDA into LDA"):
        LDA().merge(QDA())
    with pytest.raises(SettingsError, match="half_life is None in one and 9 in the other"):
        LDA().merge(LDA(half_life=9))
    assert LDA(categorical=["p", "q"]).merge(LDA(categorical=("q", "p"))).classes == []


def test_past_a_limit_a_merge_is_refused_whole_or_trimmed_on_request():
    ours, theirs = NaiveBayes(), NaiveBayes()
    ours.learn_many(np.ones((3000, 1)), np.arange(3000))
    theirs.learn_many(np.ones((3000, 1)), np.r_[2000:4999, 0])
    before = ours.to_bytes()
    with pytest.raises(LimitError, match="classes"):
        ours.merge(theirs)
    assert ours.to_bytes() == before
    with pytest.warns(DataWarning, match="left out"):
        ours.merge(theirs, trim=True)
    assert 3000 < len(ours.classes) <= MAX_CLASSES
    assert ours.counts[0] == ours.counts[2500] == 2


def test_merging_into_an_empty_model_changes_nothing():
    matrix, labels = clouds(140, 6, 3)
    model = QDA(half_life=100)
    model.learn_many(with_gaps(matrix, 0.1), labels)
    assert_same_answers(QDA(half_life=100).merge(model), model, list(matrix))


@single_models
def test_the_first_releases_default_regularization_merges_with_todays(kind):
    matrix, labels = clouds(200, 3, 2)
    merged = taught(kind(regularization=1.0), matrix[:90], labels[:90])
    merged.merge(taught(kind(), matrix[90:], labels[90:]))
    assert_same_answers(merged, taught(kind(regularization=1.0), matrix, labels), matrix[:9])


@pytest.mark.parametrize("old_first", [True, False])
def test_an_adaptive_model_of_format_1_merges_with_a_new_one(old_first):
    old = load(ROOT / "tests" / "samples" / "model-v1-adaptive.gda")
    rng, name, (one, other, *_) = np.random.default_rng(0), old.features[0], old.classes
    steps = rng.uniform(-2, 2, 2000)
    values = old.means[one][0] + old.covariances[one][0, 0] ** 0.5 * steps
    rows = [{name: value, "new": "pq"[i % 2]} for i, value in enumerate(values)]
    labels = [other if step % 1 < 0.5 else one for step in steps]
    assert old.copy().merge(AdaptiveGDA(**old.settings)).to_bytes() == old.to_bytes()
    new = taught(AdaptiveGDA(**old.settings), rows[:1000], labels[:1000])
    reference = old.copy().merge(taught(old.clone(), rows[:1000], labels[:1000]))
    merged = from_bytes((old.merge(new) if old_first else new.merge(old)).to_bytes())
    assert (merged.samples, merged.counts) == (reference.samples, pytest.approx(reference.counts))
    assert merged.categories.keys() == reference.categories.keys()
    order = [merged.features.index(feature) for feature in reference.features]
    for label, mean in reference.means.items():
        np.testing.assert_allclose(merged.means[label][order], mean)
    assert np.mean(merged.progressive_many(rows[1000:], labels[1000:]) == labels[1000:]) > 0.9


@single_models
@pytest.mark.parametrize("seed", range(8))
def test_shards_that_met_their_names_in_any_order_merge_to_one_pass(kind, seed):
    rng, (matrix, labels) = np.random.default_rng(seed), clouds(240, 4, 3, seed)
    rows, labels = as_dicts(matrix), labels.tolist()
    if seed % 2:
        labels[120:] = labels[:120]  # so the classes have the same slots
    for x in rows if seed % 4 < 2 else ():
        x["tag"] = "pqr"[rng.integers(3)]
    for start in (0, 120):  # in sparse input, a feature gets its slot when it first comes
        rows[start].pop(f"x000{rng.integers(4)}")
    parts = [taught(kind(sparse=True), rows[at:][:120], labels[at:][:120]) for at in (0, 120)]
    before = parts[1].to_bytes()
    assert_same_answers(
        parts[0].merge(parts[1]), taught(kind(sparse=True), rows, labels), rows[:20]
    )
    assert parts[1].to_bytes() == before
