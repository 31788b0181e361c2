"""Labels joined by id, and labels held back by a delay."""

from collections import deque

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamgda import LDA, QDA, AdaptiveGDA, NaiveBayes, replay
from streamgda.data.table import Table
from streamgda.data.values import ValueRule
from streamgda.events.fields import Fields
from streamgda.stream.labels import waiting
from streamgda.stream.labels.packing import pack_features, unpack_features
from streamgda.stream.rules import Rules
from tests.stream.streams import (
    assert_same_chances,
    assert_same_model,
    labelled,
    record,
    records,
    run,
    samples,
    start,
)


def sample(key, x=None, time=0):
    return record({"x": key if x is None else x}, key, time)


def label(key, y="a", time=0):
    return record({"label": y}, key, time)


def late_by_hand(model, pairs, delay):
    """The oracle: one call at a time, with the adaptive model's public way to a late label."""
    said, queue = [], deque()

    def learn():
        x, y, forecast = queue.popleft()
        model.learn_one(x, y, **({"forecast": forecast} if hasattr(model, "weights") else {}))

    for x, y in pairs:
        said.append(getattr(model, "forecast_one", model.predict_proba_one)(x))
        queue.append((x, y, said[-1]))
        if len(queue) > delay:
            learn()
    while queue:
        learn()
    return said


@pytest.mark.parametrize("size", [1, 3, 100])
def test_late_early_repeated_and_missing_labels_are_each_counted(size):
    stream = [sample(1), sample(2), sample(3), label(2, "b"), label(1), label(1, "c")]
    stream += [label(4, "b"), label(4, "c"), sample(4), sample(4), label(4), label(9)]
    done = run(stream, size=size)
    assert done.model.counts == {"b": 2, "a": 1}
    assert done.model.means["b"].tolist() == [3]
    counters, table = done.counters, done.partition.waiting
    assert (counters.learned, counters.joined, counters.early_labels) == (3, 3, 1)
    assert (counters.duplicate_labels, counters.duplicate_samples) == (3, 1)
    assert sorted(table.positions()) == [("events", 0, 2), ("events", 0, 11)]
    assert [prediction.position.offset for prediction in done.predictions] == [0, 1, 2, 8, 9]


def test_samples_without_an_id_are_predicted_and_do_not_wait():
    done = run([{"x": 1}, {"id": "", "x": 2}, {"id": 0, "x": 3}, {"id": 0, "label": "a"}])
    assert (done.counters.predicted, done.counters.anonymous) == (3, 2)
    assert done.model.means["a"].tolist() == [3]


def test_a_key_may_be_used_again_for_another_sample():
    done = run([sample("k", 1), label("k"), sample("k", 2), sample("k", 3), label("k")])
    assert done.model.means["a"].tolist() == [2]
    assert (done.counters.learned, done.counters.duplicate_samples) == (2, 1)


def test_a_field_and_a_key_spell_the_same_id():
    done = run([{"id": 7.0, "x": 1}, label("7"), sample("8", 3), {"id": 8, "label": "a"}])
    assert (done.model.features, done.model.counts) == (["x"], {"a": 2})


def test_a_label_may_repeat_its_key_in_a_field():
    done = run(
        [sample(7, 1), record({"ref": 7, "label": "a"}, 7), record({"x": 3, "label": "a"}, 8)]
    )
    assert (done.model.features, done.model.means["a"].tolist()) == (["x"], [2])
    assert done.counters.joined == 1


def test_a_whole_row_brings_a_label_only_where_the_id_was_named():
    stream = [{"id": 1, "x": 1}, {"id": 1, "x": 5, "label": "a"}, {"id": 1, "x": 5, "label": "a"}]
    assert run(stream).model.means["a"].tolist() == [5]
    named = run(stream, fields=Fields("label", id="id"))
    assert (named.model.means["a"].tolist(), named.counters.duplicate_labels) == ([1], 1)


def test_a_labels_topic_holds_nothing_but_labels():
    stream = [record({"row": {"x": key}}, key) for key in (1, 2, 3)]
    values = [{"label": "a", "by": "desk"}, b'"a"', {"row": {"x": 9, "label": "a"}}, {"by": "desk"}]
    stream += [record(value, key, topic="truth") for key, value in enumerate(values, 1)]
    done = run(stream, fields=Fields("label", root="row"), labels_topic="truth")
    assert (done.model.means["a"].tolist(), done.model.categories) == ([2], {})
    assert [(offset, kind) for offset, kind, _ in done.rejects] == [(6, "empty")]


def test_a_labels_weight_replaces_its_samples():
    stream = [{"id": 1, "x": 0, "w": 2}, {"id": 2, "x": 0, "w": 2}]
    stream += [{"id": 1, "label": "a"}, {"id": 2, "label": "b", "w": 5}]
    assert run(stream, fields=Fields("label", weight="w"), size=2).model.counts == {"a": 2, "b": 5}


@pytest.mark.parametrize("size", [1, 100])
def test_the_table_is_bounded_by_record_time_and_by_size(size):
    def traffic(time):
        return [record({"x": 0}, time=time) for _ in range(30)]

    stream = [*traffic(0), sample(1), label(9), *traffic(0), *traffic(5000), sample(2, time=5000)]
    stream += [*traffic(10_001), label(1, time=10_001), *traffic(15_000), label(2, time=15_000)]
    counters = run(stream, size=size, rules=Rules(max_wait=10)).counters
    assert (counters.learned, counters.expired, counters.unmatched_labels) == (1, 1, 2)
    assert counters.reasons == {"no_sample": 1, "late_label": 1}
    stream = [*map(sample, range(5)), *map(label, range(5))]
    done = run(stream, size=size, rules=Rules(max_waiting=2))
    assert (done.counters.evicted, done.counters.unmatched_labels) == (3, 3)
    assert done.model.means["a"].tolist() == [3.5]


def test_wide_samples_are_bounded_by_their_bytes(monkeypatch):
    monkeypatch.setattr(waiting, "MAX_BYTES", 2700)
    done = run([sample(key, "long text " * 30) for key in range(10)])
    assert (len(done.partition.waiting.samples), done.counters.evicted) == (3, 7)


@pytest.mark.parametrize("make", [LDA, QDA, NaiveBayes, AdaptiveGDA])
@pytest.mark.parametrize("delay", [0, 1, 30, 1000])
@pytest.mark.parametrize("history", [False, True], ids=["one batch", "small batches"])
def test_a_delay_equals_holding_labels_back_by_hand(make, delay, history):
    pairs, expected = samples(150, gaps=0.1), make()
    said = late_by_hand(expected, pairs, delay)
    result = replay(labelled(pairs), make(), delay=delay, history=history)
    assert_same_chances((prediction.probabilities for prediction in result.predictions), said)
    assert_same_model(result.models[make.kind], expected)
    assert result.counters.unanswered == min(delay + 1, 150)
    scored = [max(p, key=p.get) == y for p, (_, y) in zip(said, pairs, strict=True) if p]
    assert result.score.scored == len(scored)
    assert not scored or result.accuracy == pytest.approx(np.mean(scored))


def keyed_late(pairs, delay):
    stream = []
    for step in range(len(pairs) + delay):
        if step < len(pairs):
            stream.append(record(pairs[step][0], step))
        if step >= delay:
            stream.append(label(step - delay, pairs[step - delay][1]))
    return stream


@pytest.mark.parametrize("make", [QDA, AdaptiveGDA, lambda: NaiveBayes(sparse=True)])
@pytest.mark.parametrize("size", [1, 17, 1000])
def test_a_joined_label_scores_what_was_said_at_the_time(make, size):
    pairs, expected = samples(150, gaps=0.1), make()
    said = late_by_hand(expected, pairs, 30)
    done = run(keyed_late(pairs, 30), make(), size=size)
    assert_same_chances((prediction.probabilities for prediction in done.predictions), said)
    assert_same_model(done.model, expected)
    losses = [-np.log(max(p.get(y, 0), 1e-15)) for p, (_, y) in zip(said, pairs, strict=True) if p]
    assert done.partition.scores[expected.kind].log_loss == pytest.approx(np.mean(losses))


def test_a_delay_adds_to_the_lateness_of_joined_labels():
    pairs = samples(100)
    result = replay(records(keyed_late(pairs, 10)), AdaptiveGDA(), delay=5, history=True)
    said = late_by_hand(AdaptiveGDA(), pairs, 15)
    assert_same_chances((prediction.probabilities for prediction in result.predictions), said)


def test_the_journal_stores_changes_and_does_not_outgrow_the_table(monkeypatch):
    monkeypatch.setattr("streamgda.stream.labels.waiting.MAX_REMEMBERED", 100)
    done, journal, written = start(), [], 0
    stream = records(keyed_late(samples(6000), 1000))
    for begin in range(0, len(stream) - 1000, 100):
        piece, whole = done.feed(stream[begin : begin + 100]).partition.waiting.checkpoint()
        journal = [piece] if whole else [*journal, piece]
        written += len(piece)
    table, _ = done.partition.waiting.checkpoint(whole=True)
    assert sum(map(len, journal)) < 3 * len(table)
    assert written < 20 * len(table)  # a hundred whole copies would be written otherwise
    assert done.partition.waiting.checkpoint() == (b"", False)


def test_a_label_with_another_field_is_pointed_out():
    pairs = [({"id": n, "x": n % 2}, {"id": n, "label": n % 2, "by": "desk"}) for n in range(9)]
    events = [event for pair in pairs for event in pair]
    assert "--id" in "".join(replay(events, NaiveBayes()).notes)
    joined = replay(events, NaiveBayes(), id="id")
    assert (joined.counters.joined, joined.notes) == (9, [])


CELLS = st.floats(-1e9, 1e9) | st.sampled_from([None, 0.0, "text", True])
NAMES = st.lists(st.sampled_from([*"abé", "n" * 40, 77, *map(str, range(20))]), unique=True)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.data(), st.booleans(), st.booleans())
def test_packed_features_are_plain_messagepack_however_they_are_written(data, sparse, numeric):
    rule, cells = ValueRule(sparse=sparse), st.floats(-1e9, 1e9) if numeric else CELLS
    shapes = [st.fixed_dictionaries(dict.fromkeys(data.draw(NAMES), cells)) for _ in range(2)]
    rows = data.draw(st.lists(st.one_of(shapes[: data.draw(st.integers(1, 2))]), min_size=1))
    table, _ = Table.from_rows(rows, rule)
    packed = pack_features(table, np.arange(len(rows)), sparse)
    back = unpack_features(packed, rule, lambda name: name == "a")
    for n, row in enumerate(rows):
        given = {name: row[name] for name in sorted(row, key=str) if row[name] is not None}
        assert sparse or packed[n] == msgspec.msgpack.encode(given)
        kept = {k: v for k, v in given.items() if k != "a" and (v or not sparse)}
        assert {k: v for k, v in back.row(n).items() if v or not sparse} == kept
