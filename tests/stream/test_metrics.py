"""The metrics, against scikit-learn's."""

import tracemalloc

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

from streamgda import replay
from streamgda.data.values import read_label
from streamgda.errors import ModelFileError
from streamgda.models.catalogue import MODELS
from streamgda.stream.metrics import Score
from tests import datasets

CLASSES = ["a", 2, ("c", 1), "d"]


def predictions(size, classes=4, seed=0, sharpness=1.0):
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=size)
    logits = random.normal(size=(size, classes)) + np.eye(classes)[labels]
    return labels, logits.argmax(axis=1), softmax(sharpness * logits, axis=1)


def scored(labels, best, probabilities, classes=CLASSES, batch=10**9):
    score = Score()
    for start in range(0, len(labels), batch):
        score.update(classes, *(x[start : start + batch] for x in (labels, best, probabilities)))
    return score


@pytest.mark.parametrize("batch", [1, 7, 5000])
def test_figures_match_scikit_learn_however_batches_are_cut(batch):
    labels, best, probabilities = predictions(3000)
    score = scored(labels, best, probabilities, batch=batch)
    assert score.accuracy == metrics.accuracy_score(labels, best)
    assert score.macro_f1 == pytest.approx(metrics.f1_score(labels, best, average="macro"))
    assert score.log_loss == pytest.approx(metrics.log_loss(labels, probabilities))
    assert score.recent_accuracy == np.mean((labels == best)[-1000:])


def test_partitions_that_number_their_classes_differently_merge_to_one_pass():
    labels, best, probabilities = predictions(900)
    first = scored(labels[:400], best[:400], probabilities[:400])
    second = scored(3 - labels[400:], 3 - best[400:], probabilities[400:, ::-1], CLASSES[::-1])
    merged, whole = first + second, scored(labels, best, probabilities)
    assert merged.confusion == whole.confusion
    for label, figures in whole.per_class.items():
        assert merged.per_class[label] == pytest.approx(figures)
    for name in ("scored", "macro_f1", "log_loss", "recent_accuracy", "recent_log_loss"):
        assert getattr(merged, name) == pytest.approx(getattr(whole, name))


def test_a_stored_score_goes_on_as_if_it_had_not_been():
    early, late = predictions(300), predictions(300, classes=9, seed=1)
    kept = scored(*early)
    opened = Score.from_bytes(kept.to_bytes())
    for score in (kept, opened):
        score.update([*CLASSES, *"efghi"], *late)
    assert opened.to_bytes() == kept.to_bytes()
    with pytest.raises(ModelFileError, match="damaged"):
        Score.from_bytes(kept.to_bytes()[:-9])


def test_a_version_1_score_opens_whole():
    stored = [[["d", "a"], [["c", 1], ["c", 1]]], [1, 3], 2.0, b"\0\1", [1.5, 0.25]]
    score = Score.from_version_1(stored, CLASSES)
    assert score.confusion == {("d", "a"): 1, (("c", 1), ("c", 1)): 3}
    assert (score.log_loss, score.recent_accuracy, score.recent_log_loss) == (0.5, 0.5, 0.875)
    assert np.isnan(Score.from_version_1([*stored[:2], 0.0, b"\0\1", []], CLASSES).log_loss)
    assert Score.from_version_1([[], [], 0.0, b"", []], []).scored == 0


def test_memory_is_flat_over_a_million_guesses_among_2000_classes():
    random, classes, score = np.random.default_rng(0), list(range(2000)), Score()
    tracemalloc.start()
    held = []
    for _ in range(100):
        score.update(classes, *random.integers(2000, size=(2, 10_000)))
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert score.scored == 1_000_000
    assert held[-1] - held[4] < 100_000


def assert_like_scikit_learn(score, label, truth, best, probabilities):
    figures = score.per_class[label]
    assert figures.support == figures["support"] == truth.sum()
    assert (figures.precision, figures.recall, figures.f1) == pytest.approx(
        metrics.precision_recall_fscore_support(truth, best, average="binary", zero_division=0)[:3]
    )
    assert figures.roc_auc == pytest.approx(metrics.roc_auc_score(truth, probabilities), abs=0.005)
    expected = metrics.average_precision_score(truth, probabilities)
    assert figures.average_precision == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("sharpness", [0.2, 1, 10])
def test_each_class_has_the_figures_of_scikit_learn(sharpness):
    labels, best, probabilities = predictions(3000, sharpness=sharpness)
    score = scored(labels, best, probabilities, batch=100)
    for n, label in enumerate(CLASSES):
        assert_like_scikit_learn(score, label, labels == n, best == n, probabilities[:, n])
        for threshold, alerts, hits in list(zip(*score.curve(label), strict=True))[20::20]:
            raised = probabilities[:, n] >= threshold
            assert (alerts, hits) == pytest.approx((raised.sum(), sum(labels[raised] == n)), abs=1)


def test_probabilities_that_round_to_one_keep_their_order():
    labels, best, mild = predictions(3000, classes=2)
    sure = predictions(3000, classes=2, sharpness=100)[2]
    assert np.mean(sure.max(axis=1) == 1) > 0.7
    expected = metrics.roc_auc_score(labels, mild[:, 1])
    assert scored(labels, best, sure).per_class[2].roc_auc == pytest.approx(expected, abs=0.001)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mammography", "adult"])
@pytest.mark.parametrize("kind", MODELS.values())
def test_real_predictions_get_the_figures_of_scikit_learn(name, kind):
    samples = datasets.samples(name)
    result = replay(samples, kind())
    pairs = zip(samples, result.predictions, strict=True)
    answered = [(read_label(y), one) for (_, y), one in pairs if one.label is not None]
    for label in result.score.labels:
        rows = [(y == label, p.label == label, p.probabilities.get(label, 0)) for y, p in answered]
        assert_like_scikit_learn(result.score, label, *map(np.array, zip(*rows, strict=True)))
