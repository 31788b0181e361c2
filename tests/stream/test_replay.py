"""`streamgda.replay`: its figures against independent ones, and its sources."""

import json
import tracemalloc
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import datasets
from sklearn import metrics

from streamgda import LDA, QDA, AdaptiveGDA, NaiveBayes, load, replay
from streamgda.errors import SettingsError, StreamGDAError
from streamgda.playback.history import POINTS, SAMPLE_SIZE
from tests.stream.streams import assert_same_model, labelled, samples, taught, write_csv


def test_figures_match_scikit_learn():
    pairs = samples(2000)
    result = replay(pairs, QDA())
    truth, said = [y for _, y in pairs[1:]], result.predictions[1:]
    labels = [prediction.label for prediction in said]
    score = result.score
    assert result.accuracy == pytest.approx(metrics.accuracy_score(truth, labels))
    assert score.macro_f1 == pytest.approx(metrics.f1_score(truth, labels, average="macro"))
    assert score.matrix().tolist() == metrics.confusion_matrix(truth, labels).tolist()
    assert score.recent_accuracy == pytest.approx(
        metrics.accuracy_score(truth[-1000:], labels[-1000:])
    )
    chances = [max(p.probabilities.get(y, 0), 1e-15) for p, y in zip(said, truth, strict=True)]
    assert score.log_loss == pytest.approx(-np.log(chances).mean())


@pytest.mark.parametrize("delay", [0, 7])
def test_baselines_see_labels_when_the_models_do(delay):
    pairs = samples(300)
    truth = [y for _, y in pairs]
    counts, leader, majority = Counter(), None, []
    for y in truth:
        counts[y] += 1
        leader = y if counts[y] > counts[leader] else leader
        majority.append(leader)
    found = replay(pairs, delay=delay, history=True).baselines
    for name, guesses in {"majority": majority, "last label": truth}.items():
        assert found[name].confusion == Counter(zip(truth[delay + 1 :], guesses, strict=False))


def test_predictions_before_any_learning_are_counted_apart():
    result = replay([{"x": 1}, {"x": 1, "label": "a"}, {"x": 1, "label": "a"}])
    assert [(p.label, p.probabilities) for p in result.predictions[:2]] == [(None, {})] * 2
    assert (result.counters.unanswered, result.score.scored, result.accuracy) == (2, 1, 1)
    assert result.score.labels == result.models["lda"].classes == ["a"]


def test_several_models_score_as_each_does_alone():
    pairs = samples(200)
    together = replay(pairs, [LDA(), AdaptiveGDA(), LDA(half_life=10), NaiveBayes()], delay=5)
    assert list(together.scores) == ["lda", "adaptive", "lda-2", "nb"]
    for name, model in together.models.items():
        assert (
            together.scores[name].to_bytes()
            == replay(pairs, model.clone(), delay=5).score.to_bytes()
        )


def test_files_and_events_give_one_result(tmp_path):
    pairs = samples(300, gaps=0.2)
    events = labelled(pairs)
    lines = tmp_path / "events.jsonl"
    lines.write_text("".join(f"{json.dumps(event)}\n" for event in events))
    expected = taught(QDA(), pairs)
    for source in (
        write_csv(tmp_path / "events.csv", events),
        str(lines),
        iter(pairs),
        events,
        pd.DataFrame(events),
        pl.DataFrame(events),
    ):
        assert_same_model(replay(source, QDA(), target="label").models["qda"], expected)
    assert events == labelled(pairs)


def test_a_root_applies_to_a_tables_dotted_columns(tmp_path):
    events = [{"op": "c", "after": event} for event in labelled(samples(50))]
    pl.DataFrame(events).write_parquet(tmp_path / "events.parquet")
    result = replay(tmp_path / "events.parquet", root="after")
    assert_same_model(result.models["lda"], taught(LDA(), samples(50)))


def test_a_river_data_set_replays_as_river_scores_it():
    model, hits = LDA(), []
    for x, y in datasets.Phishing():
        if (said := model.predict_one(x)) is not None:
            hits.append(said == y)
        model.learn_one(x, y)
    assert replay(datasets.Phishing(), LDA()).accuracy == pytest.approx(np.mean(hits))


def test_a_bad_row_is_reported_by_line_and_the_rest_is_learnt(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("x,label\n1,a\n2,b,extra\ninf,a\n3,b\n4,a\n")
    result = replay(path)
    assert [(r.position.line, r.kind) for r in result.rejects] == [(3, "bad_row"), (4, "bad_value")]
    assert [prediction.position.line for prediction in result.predictions] == [2, 5, 6]
    assert (result.events, result.learned, result.rejected) == (5, 3, 2)


def test_labels_in_a_table_join_by_its_id_column(tmp_path):
    path = tmp_path / "rows.csv"
    ids = [2**60, 2**60 + 1]
    path.write_text(f"id,x,label\n{ids[0]},1,\n{ids[1]},5,\n3,9,\n{ids[1]},,b\n{ids[0]},,a\n4,,a\n")
    result = replay(path)
    assert {y: mean.tolist() for y, mean in result.models["lda"].means.items()} == {
        "a": [1],
        "b": [5],
    }
    assert (result.counters.never_labelled, result.counters.unmatched_labels) == (1, 1)


def test_a_files_own_letter_case_is_followed(tmp_path):
    rows = [{"X": n, "Row": n, "Label": "ab"[n % 2]} for n in range(9)]
    lines = tmp_path / "rows.jsonl"
    lines.write_text("\n".join(json.dumps(row | {"more": {"y": 1}}) for row in rows))
    for path in (write_csv(tmp_path / "rows.csv", rows), lines):
        assert replay(path, target="label", ignore=["row", "more"][: 1 + (path == lines)]).models[
            "lda"
        ].features == ["X"]


@pytest.mark.parametrize("option", ["target", "id", "weight", "time", "only", "ignore"])
def test_a_misspelt_column_stops_before_anything_is_learnt(tmp_path, option):
    path, model = write_csv(tmp_path / "rows.csv", labelled(samples(5))), LDA()
    with pytest.raises(
        SettingsError, match="no column is named 'uu'; the columns are u, v, plan, label"
    ):
        replay(path, model, **{option: "uu"})
    assert model.samples == 0


def test_a_field_that_never_comes_is_pointed_out():
    assert "secret" in replay(samples(5), ignore=["secret"]).notes[0]


def test_a_saved_model_goes_on_with_its_field_options(tmp_path):
    events = [{"row": {**x, "kind": y}} for x, y in samples(100)]
    options = {"target": "kind", "root": "row", "ignore": ["v"]}
    replay(events[:50], **options).models["lda"].save(tmp_path / "model")
    resumed = replay(events[50:], load(tmp_path / "model"))
    assert_same_model(resumed.models["lda"], replay(events, **options).models["lda"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"source": []}, "no events"),
        ({"source": samples(3), "model": "lda"}, "must be an LDA"),
        ({"source": samples(3), "model": [LDA()] * 2}, "given twice"),
        ({"source": samples(3), "delay": -1}, "delay"),
        ({"source": samples(3), "max_waiting": -1}, "max_waiting"),
        ({"source": samples(3), "max_wait": "1h"}, "max_wait must be a number of seconds"),
        ({"source": samples(3), "target": "u"}, "a feature is named 'u'"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(StreamGDAError, match=message):
        replay(**arguments)


def test_history_is_bounded_and_adds_up():
    pairs = samples(5000)
    result = replay(pairs, [LDA(), AdaptiveGDA()], history=True)
    history = result.history
    assert POINTS // 2 <= len(history.ends) <= POINTS
    assert history.ends[-1] == 5000
    hits = [p.label == y for p, (_, y) in zip(result.predictions, pairs, strict=True)]
    assert history.accuracy["lda"][7] == pytest.approx(
        np.mean(hits[history.ends[6] : history.ends[7]])
    )
    assert history.cumulative["lda"][-1] == pytest.approx(result.accuracy)
    count, _, accuracy = history.calibration["lda"]
    assert np.nansum(count * accuracy) == pytest.approx(sum(hits))
    assert all(len(curve) <= POINTS for curve in history.weights["adaptive"].values())
    assert sum(history.weights["adaptive"].values()) == pytest.approx(np.ones(len(history.ends)))
    drawn = {history.sample.row(row)["u"]: y for row, y in enumerate(history.sample_labels)}
    assert len(drawn) == SAMPLE_SIZE
    assert drawn.items() <= {x["u"]: y for x, y in pairs}.items()
    assert sum(x["u"] in drawn for x, _ in pairs[:2500]) == pytest.approx(SAMPLE_SIZE / 2, rel=0.1)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_stream():
    def peak(size):
        events = ({"id": n, "x": n % 13, "label": n % 3} for n in range(size))
        tracemalloc.start()
        try:
            replay(events, delay=100, keep=False)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(500)
    assert peak(100_000) < 1.2 * peak(15_000)
