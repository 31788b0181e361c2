"""AdaptiveGDA: drift, late labels, and the same answers by every path."""

from dataclasses import replace

import numpy as np
import pytest
from river import evaluate, metrics
from scipy.optimize import minimize
from sklearn.metrics import average_precision_score

from streamgda import LDA, QDA, AdaptiveGDA, NaiveBayes, load, sklearn
from streamgda.data.steps import NO_LABEL, Steps
from streamgda.data.table import Table
from streamgda.errors import BadValueError
from streamgda.models.catalogue import from_bytes
from tests.datasets import DATA, NUMERIC_STREAMS, ROOT, arrays, as_dicts, clouds, samples
from tests.models.support import assert_same_answers, taught, with_gaps

# The best of MOA's ARF, SRP and SAM-kNN and River's AMF, on each stream's first 25,000 rows.
BEST_PEER = {
    "elec2": 90.2,
    "weather": 79.5,
    "insects": 79.2,
    "outdoor": 88.3,
    "letter": 87.6,
    "satimage": 88.9,
    "covertype": 77.7,
    "adult": 85.2,
    "phoneme": 84.6,
    "pageblocks": 95.7,
    "mammography": 98.5,
    "krvskp": 95.8,
    "nursery": 93.2,
    "hypothyroid": 98.3,
    "telco": 79.4,
    "bananas": 89.3,
    "phishing": 91.2,
    "segments": 93.2,
}


def delayed_steps(labels, delay):
    classes = list(dict.fromkeys(labels))
    size, codes = len(labels), [classes.index(label) for label in labels]
    rows = np.tile(np.arange(size), 2)
    order = np.argsort(rows + np.repeat([0, delay + 0.5], size))
    codes = np.r_[np.full(size, NO_LABEL), codes]
    return Steps(rows[order], order < size, codes[order], np.ones(2 * size), classes)


def accuracy(kind, name, delay=0):
    rows, labels = zip(*samples(name)[:25_000], strict=True)
    outcome = kind().run(Table.from_rows(rows)[0], delayed_steps(labels, delay))
    return 100 * np.mean(np.array([*outcome.classes, None])[outcome.best] == np.array(labels))


@pytest.mark.slow
def test_it_matches_the_best_of_its_peers():
    found = np.array([accuracy(AdaptiveGDA, name) for name in BEST_PEER])
    lead = found - [*BEST_PEER.values()]
    assert found.mean() >= 90
    assert (lead >= 0).sum() >= 15
    assert lead.min() >= -1.5


def test_it_ranks_a_rare_class_as_well_as_rivers_forest():
    rows, labels = zip(*samples("mammography"), strict=True)
    found = AdaptiveGDA().run(Table.from_rows(rows)[0], delayed_steps(labels, 0))
    is_rare = np.array(labels) == found.classes[1]
    assert average_precision_score(is_rare, found.probabilities[:, 1]) >= 0.65


@pytest.mark.slow
def test_it_is_calibrated_on_embeddings_with_many_classes():
    if not (path := DATA / "text" / "banking77.npz").exists():
        pytest.skip("banking77 is not in the folder that STREAMGDA_DATA names")
    with np.load(path) as file:
        matrix, labels, seen = file["X"], file["label"], file["rank"] < 15
    mixed, linear = AdaptiveGDA(), LDA()
    right = []
    for model in (mixed, linear):
        model.learn_many(matrix[seen], labels[seen])
        right.append(np.mean(model.predict_many(matrix[~seen]) == labels[~seen]))
    truth = labels[~seen, None] == mixed.classes
    assert right[0] >= right[1]
    assert -mixed.predict_log_proba_many(matrix[~seen])[truth].mean() < 0.7


@pytest.mark.slow
@pytest.mark.parametrize("name", ["letter", "satimage", "covertype", "phishing", "segments"])
def test_it_loses_little_where_nothing_drifts(name):
    best = max(accuracy(kind, name) for kind in (LDA, QDA, NaiveBayes))
    assert accuracy(AdaptiveGDA, name) >= best - 0.5


@pytest.mark.slow
@pytest.mark.parametrize("name", [*NUMERIC_STREAMS, "adult", "phishing", "segments"])
def test_late_labels_do_not_mislead_it(name):
    best = max(accuracy(kind, name, 200) for kind in (LDA, QDA))
    assert accuracy(AdaptiveGDA, name, 200) >= best - 1


def test_the_weights_show_a_change():
    matrix, labels = clouds(4200, 4, 3, separation=1.5)
    labels[4000:] = (labels[4000:] + 1) % 3
    model = AdaptiveGDA()
    model.learn_many(matrix[:4000], labels[:4000])
    before = model.weights
    predicted = model.progressive_many(matrix[4000:], labels[4000:])
    assert sum(before.values()) == pytest.approx(1)
    assert before["lda-10"] < 0.2 < 0.6 < model.weights["lda-10"]
    assert np.mean(predicted[-100:] == labels[-100:]) > 0.8


def test_the_weights_come_near_the_least_recent_log_loss():
    matrix, labels = clouds(5000, 5, 3, separation=0.5)
    model, size = AdaptiveGDA(), len(labels)
    steps = Steps(np.arange(size), np.ones(size, bool), labels, np.ones(size), range(3))
    outcome = model.run(Table.from_numbers(range(5), matrix), steps)
    truth, votes = np.argsort(outcome.classes)[labels[-700:]], outcome.votes[-700:]

    def loss(mix):
        scores = np.einsum("m,nmk->nk", mix, votes)
        return np.mean(np.logaddexp.reduce(scores, axis=1) - scores[np.arange(700), truth])

    in_hindsight = minimize(loss, np.full(model.voters, 0.2), bounds=[(0, None)] * model.voters).fun
    assert -np.log(outcome.probabilities[-700:][np.arange(700), truth]).mean() < in_hindsight + 0.02


def drifting_rows(size):
    matrix, labels = clouds(size, 3, 4)
    labels[:40] %= 2
    matrix += np.linspace(0, 3, size)[:, None]
    return [
        x | {"tag": "pq"[i % 2]} for i, x in enumerate(as_dicts(with_gaps(matrix, 0.1)))
    ], labels.tolist()


def test_late_labels_give_one_model_by_row_in_one_run_and_across_runs():
    rows, labels = drifting_rows(300)
    by_row, forecasts = AdaptiveGDA(), []
    for step in range(320):
        if step < 300:
            forecasts.append(by_row.forecast_one(rows[step]))
        if step >= 20:
            by_row.learn_one(rows[step - 20], labels[step - 20], forecast=forecasts[step - 20])
    table, steps, whole = Table.from_rows(rows)[0], delayed_steps(labels, 20), AdaptiveGDA()
    outcome = whole.run(table, steps)
    assert [forecast.label for forecast in forecasts] == [
        [*outcome.classes, None][k] for k in outcome.best
    ]
    halves = [
        Steps(
            steps.rows[half],
            steps.predict[half],
            steps.labels[half],
            steps.weights[half],
            steps.classes,
        )
        for half in (slice(50), slice(50, None))
    ]
    split = AdaptiveGDA()
    first = split.run(table, halves[0])
    earlier = np.zeros((*first.votes.shape[:2], len(steps.classes)))
    earlier[:, :, [*map(steps.classes.index, first.classes)]] = first.votes
    split.run(table, replace(halves[1], votes=earlier))
    assert_same_answers(whole, by_row, rows)
    assert_same_answers(split, by_row, rows)
    assert taught(AdaptiveGDA(), rows, labels).weights != pytest.approx(by_row.weights)
    with pytest.raises(BadValueError, match="forecast_one"):
        by_row.learn_one(rows[0], 0, forecast={0: 1.0})


def test_predicting_changes_nothing_that_is_learnt():
    rows, labels = drifting_rows(200)
    asked = AdaptiveGDA()
    for step, (x, y) in enumerate(zip(rows, labels, strict=True)):
        asked.predict_one(rows[step - step % 2 * 7])
        asked.learn_one(x, y)
    assert asked.to_bytes() == taught(AdaptiveGDA(), rows, labels).to_bytes()


def test_a_merge_knows_both_parts_classes_and_keeps_their_weights():
    matrix, labels = clouds(3000, 4, 4, separation=3)
    parts = [AdaptiveGDA(), AdaptiveGDA()]
    for half, part in enumerate(parts):
        part.learn_many(matrix[labels // 2 == half], labels[labels // 2 == half])
    assert AdaptiveGDA().merge(parts[0]).weights == pytest.approx(parts[0].weights, abs=0.05)
    merged = parts[0].merge(parts[1])
    assert merged.counts == dict.fromkeys(range(4), 750)
    assert np.mean(merged.predict_many(matrix) == labels) > 0.95


@pytest.mark.parametrize("spike", [1e9, 2**31 - 1, -1e30, 1e140])
def test_one_huge_value_does_no_lasting_harm(spike):
    matrix, labels = clouds(1500, 3, 2, separation=3)
    matrix[500, 0] = spike
    model = AdaptiveGDA()
    predicted = model.progressive_many(matrix, labels)
    assert np.mean(predicted[-500:] == labels[-500:]) > 0.95
    assert sum(model.predict_proba_one([spike, 0, 0]).values()) == pytest.approx(1)
    assert np.isfinite(list(model.weights.values())).all()


def runs_of_labels(size):
    """Labels that come in long runs, with weak features and a clock."""
    rng = np.random.default_rng(0)
    labels = np.cumsum(rng.random(size) < 0.04) % 2
    return np.c_[rng.normal(size=(size, 3)) + 0.7 * labels[:, None], np.arange(size)], labels


@pytest.mark.slow
@pytest.mark.parametrize("data", [lambda: runs_of_labels(45_000), lambda: arrays("elec2")])
def test_a_model_that_has_stopped_learning_does_not_lean_on_its_last_labels(data):
    (matrix, labels), mixed, linear = data(), AdaptiveGDA(), LDA()
    linear.learn_many(matrix[:31_690], labels[:31_690])
    found, start = [], 0
    for stop in range(31_690, 31_781, 30):
        mixed.learn_many(matrix[start:stop], labels[start:stop])
        found.append(np.mean(mixed.predict_many(matrix[stop:]) == labels[stop:]))
        start = stop
    assert np.ptp(found) < 0.03
    assert min(found) > np.mean(linear.predict_many(matrix[start:]) == labels[start:]) - 0.03


def test_a_file_settles_a_model_until_it_learns_a_row(tmp_path):
    matrix, labels = runs_of_labels(2000)
    by_row, by_batch = taught(AdaptiveGDA(), matrix, labels), AdaptiveGDA()
    by_batch.learn_many(matrix, labels)
    by_row.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.weights["latest labels"] == 0 < by_row.weights["latest labels"]
    assert_same_answers(loaded, by_batch.copy(), matrix[:50])
    assert loaded.predict_many(matrix[:50]).tolist() == [*map(loaded.predict_one, matrix[:50])]
    assert_same_answers(from_bytes(by_row.to_bytes()), by_row, matrix[:50])
    for model in (loaded, by_row):
        model.learn_one(matrix[-1] + 1, 0)
    assert_same_answers(loaded, by_row, matrix[:50])


@pytest.mark.parametrize("kind", [sklearn.AdaptiveGDA, sklearn.MDA])
def test_fit_is_as_good_on_rows_sorted_by_class(kind):
    matrix, clumps = clouds(9000, 6, 24, separation=2)
    labels, unseen = clumps % 4, slice(4000, None)
    shuffled, in_order = (
        kind().fit(matrix[order], labels[order]).score(matrix[unseen], labels[unseen])
        for order in (np.arange(4000), np.argsort(labels[:4000]))
    )
    assert in_order > shuffled - 0.01


@pytest.mark.parametrize(("delay", "tolerance"), [(5, 0.002), (200, 0.01), (6000, 0.01)])
def test_late_labels_need_no_forecast(delay, tolerance):
    matrix, labels = runs_of_labels(3000 + 3 * delay)
    rows, labels = as_dicts(matrix[:, :3]), labels.tolist()
    stream, metric = zip(rows, labels, strict=True), metrics.Accuracy()
    evaluate.progressive_val_score(stream, AdaptiveGDA(), metric, delay=delay + 1)
    found = AdaptiveGDA().run(Table.from_rows(rows)[0], delayed_steps(labels, delay))
    right = (np.array(found.classes)[found.best] == labels)[found.best != NO_LABEL]
    assert metric.get() == pytest.approx(right.mean(), abs=tolerance)


@pytest.mark.parametrize(
    ("features", "classes", "idle"),
    [(8, 3, set()), (30, 40, {"qda", "bins"}), (400, 3, {"lda-10", "bins"})],
)
def test_members_that_cost_too_much_have_no_vote(features, classes, idle):
    matrix, labels = clouds(400, features, classes, separation=8 / features**0.5)
    model = AdaptiveGDA()
    found = model.run(
        Table.from_numbers(range(features), matrix), delayed_steps(labels.tolist(), 0)
    )
    differ = np.ptp(found.votes[-1], axis=1) > 0
    names = ["qda", "lda", "lda-10", "latest labels", "mda", "mda-broad", "mda-recent", "bins"]
    assert {name for name, voted in zip(names, differ, strict=True) if not voted} == idle
    assert {model.weights[name] for name in idle} <= {0}
    assert np.mean(model.predict_many(matrix) == labels) > 0.95


@pytest.mark.parametrize("width", [100, pytest.param(2100, marks=pytest.mark.slow)])
def test_a_model_that_outgrows_members_goes_on_and_merges_with_one_that_has_not(width):
    labels = np.arange(240) % 3
    rng = np.random.default_rng(0)
    rows = as_dicts(rng.normal(size=(240, width)) + 4 * rng.normal(size=(3, width))[labels])
    narrow = [dict(list(x.items())[:8]) for x in rows]
    small = taught(AdaptiveGDA(), narrow[:120], labels[:120], predicting=True)
    grown = taught(small.copy(), rows[120:200], labels[120:200], predicting=True)
    assert_same_answers(from_bytes(grown.to_bytes()), grown, rows[200:205])
    for model in (grown, grown.copy().merge(small), small.merge(grown)):
        assert list(model.predict_many(rows[200:])) == list(labels[200:])


def test_a_model_of_format_1_gains_the_new_members_and_merges_with_its_clone():
    model = load(ROOT / "tests" / "samples" / "model-v1-adaptive.gda")
    rng, name, (one, other, *_) = np.random.default_rng(0), model.features[0], model.classes
    centre, deviation = model.means[one][0], model.covariances[one][0, 0] ** 0.5
    steps = rng.uniform(-2, 2, 3000)
    rows = [{name: centre + deviation * step} for step in steps]
    labels = [other if step % 1 < 0.5 else one for step in steps]
    model.merge(taught(model.clone(), rows[:1000], labels[:1000]))
    assert (
        np.mean(np.array(model.progressive_many(rows[1000:], labels[1000:])) == labels[1000:]) > 0.9
    )
