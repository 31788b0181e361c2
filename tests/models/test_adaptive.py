"""AdaptiveGDA: drift, late labels, and the same answers by every path."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize

from streamgda import LDA, QDA, AdaptiveGDA, NaiveBayes
from streamgda.data.steps import NO_LABEL, Steps
from streamgda.data.table import Table
from streamgda.errors import BadValueError
from tests.datasets import NUMERIC_STREAMS, as_dicts, clouds, samples
from tests.models.support import assert_same_answers, taught, with_gaps

# River 0.28's ARFClassifier(seed=1), as `python -m benchmarks accuracy` measures it.
FOREST = dict(
    zip([*NUMERIC_STREAMS, "adult"], [88.7, 78.0, 77.0, 82.2, 48.5, 81.9, 59.9, 83.6], strict=True)
)


def delayed_steps(labels, delay):
    classes = list(dict.fromkeys(labels))
    size, codes = len(labels), [classes.index(label) for label in labels]
    rows = np.tile(np.arange(size), 2)
    order = np.argsort(rows + np.repeat([0, delay + 0.5], size))
    codes = np.r_[np.full(size, NO_LABEL), codes]
    return Steps(rows[order], order < size, codes[order], np.ones(2 * size), classes)


def accuracy(kind, name, delay=0):
    rows, labels = zip(*samples(name), strict=True)
    outcome = kind().run(Table.from_rows(rows)[0], delayed_steps(labels, delay))
    return 100 * np.mean(np.array([*outcome.classes, None])[outcome.best] == np.array(labels))


def test_it_beats_the_adaptive_random_forest():
    found = {name: accuracy(AdaptiveGDA, name) for name in FOREST}
    assert {name: found[name] for name in FOREST if found[name] < FOREST[name]} == {}
    assert np.mean([found[name] for name in NUMERIC_STREAMS]) >= 83


@pytest.mark.parametrize("name", ["letter", "satimage", "covertype", "phishing", "segments"])
def test_it_loses_little_where_nothing_drifts(name):
    best = max(accuracy(kind, name) for kind in (LDA, QDA, NaiveBayes))
    assert accuracy(AdaptiveGDA, name) >= best - 0.5


@pytest.mark.parametrize("name", [*FOREST, "phishing", "segments"])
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

    in_hindsight = minimize(loss, np.full(6, 0.2), bounds=[(0, None)] * 6).fun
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
