"""Events and options that would ruin a model or waste a run."""

import numpy as np
import pytest

from streamgda import LDA, NaiveBayes, replay
from streamgda.data.limits import MAX_CLASSES, MAX_FEATURES
from streamgda.errors import LimitError, StreamGDAError
from streamgda.events import decoder as decode
from streamgda.stream.rules import Rules
from tests.datasets import as_dicts, clouds
from tests.stream.streams import assert_same_model, labelled, record, records, run, samples, start

FLOOD = {f"key{n}": n for n in range(3000)} | {"label": "flood"}


def ten_features(size):
    matrix, labels = clouds(size, 10, 2)
    return labelled(zip(as_dicts(matrix), labels.tolist(), strict=True))


def with_target(values):
    return [{"x": n % 7, "label": value} for n, value in enumerate(values)]


@pytest.mark.parametrize("size", [1, 64, 1000])
def test_a_flood_of_new_keys_is_rejected_and_leaves_no_trace(size):
    usual = ten_features(100)
    done = run([*usual[:50], FLOOD, *usual[50:]], size=size)
    [(offset, kind, reason)] = done.rejects
    assert (offset, kind) == (50, "too_wide")
    assert "3,000 new features" in reason
    assert len(done.model.features) == 10
    assert_same_model(done.model, run(usual).model)


@pytest.mark.parametrize("size", [1, 1000])
def test_new_keys_that_trickle_in_are_stopped_too(size):
    stream = [*ten_features(30), *({f"user{n}": 1, "label": 0} for n in range(100))]
    done = run([*stream, *ten_features(5)], size=size, rules=Rules(max_new_features=2))
    assert len(done.model.features) == 2 * 10 + 8 * 2
    assert (done.counters.rejected, done.counters.learned) == (74, 61)
    assert "began with 10" in done.rejects[0][2]


def test_a_saved_model_is_settled_from_the_first_event():
    done = run([FLOOD], run(ten_features(50)).model)
    assert (done.counters.rejected, len(done.model.features)) == (1, 10)


def test_wide_streams_and_new_features_are_welcome():
    assert run([FLOOD, FLOOD], NaiveBayes()).counters.learned == 2
    grown = [*ten_features(50), {f"new{n}": n for n in range(20)} | {"label": 0}]
    assert len(run(grown).model.features) == 30
    raised = run([*ten_features(50), FLOOD], NaiveBayes(), rules=Rules(max_new_features=3000))
    assert not raised.rejects


def test_an_event_past_the_feature_limit_is_rejected():
    done = run([dict.fromkeys(range(MAX_FEATURES + 1), 1) | {"label": 0}, *ten_features(2)])
    assert (done.counters.reasons, done.counters.learned) == ({"too_wide": 1}, 2)


def test_one_wide_event_does_not_widen_a_whole_block():
    block = records([*ten_features(5000), FLOOD])
    batches = list(start().processor.decode(block))
    assert sum(map(len, batches)) == len(block)
    assert max(events.table.numbers.size for events in batches) <= decode.MAX_CELLS


@pytest.mark.parametrize(
    "prices",
    [
        np.random.default_rng(0).uniform(5, 500, 100_000).round(2),
        np.random.default_rng(0).integers(800, 9000, 100_000) * 100,
        [9.99, 14.5, 3.25, 120, 7.75, 18.2, 64, 2.1, 33.3, 41.05, 5.5, 12.0],
    ],
    ids=["cents", "whole", "a dozen"],
)
def test_prices_as_the_target_are_refused_early(prices):
    model = LDA()
    with pytest.raises(LimitError, match="'label' is a quantity, not a class"):
        replay(with_target(prices), model)
    assert model.samples <= 12


@pytest.mark.slow
def test_an_id_as_the_target_is_refused():
    with pytest.raises(LimitError, match="Is it an id"):
        replay(with_target(f"u{n}" for n in range(MAX_CLASSES + 1)), NaiveBayes(), keep=False)


@pytest.mark.parametrize(
    ("labels", "declared"),
    [(np.arange(1, 11) / 2, None), (np.arange(1000), None), (np.arange(300) * 1000, ["label"])],
    ids=["half stars", "a thousand classes", "declared codes"],
)
def test_numbers_that_are_classes_pass(labels, declared):
    model = NaiveBayes(categorical=declared)
    replay(with_target(np.tile(labels, 3)), model, keep=False)
    assert len(model.classes) == len(labels)


def test_a_class_past_the_limit_does_not_stop_an_old_stream(monkeypatch):
    monkeypatch.setattr("streamgda.stream.guard.MAX_CLASSES", 2)
    done = run(with_target([*"ab" * 30, "c", "a"]))
    assert (done.counters.reasons, done.counters.learned) == ({"too_many_classes": 1}, 61)


@pytest.mark.parametrize(
    ("event", "target", "message"),
    [
        (
            {"x": 1, "label": "a"},
            "kind",
            "no event has the target 'kind'; the fields are x, label$",
        ),
        ({"x": 1, "id": 1, "label": "a"}, "kind", "the fields are x, id, label$"),
        ({"x": 1, "Label": "a"}, "label", "Did you mean --target Label"),
        ({"payload": {"x": 1, "label": "a"}}, "label", "Did you mean --root payload"),
        ({"x": 1, "label": None}, "label", "empty in every"),
        (b"\0\0\0\0\x01\x02", "label", "none of 3 events can be used; line 1: .*Avro"),
        ({"id": 1, "label": "a"}, "label", "none of 3 labels found a sample"),
    ],
)
def test_a_replay_that_can_learn_nothing_says_why(event, target, message):
    with pytest.raises(StreamGDAError, match=message):
        replay([event] * 3, target=target)


def test_a_live_stream_is_given_up_only_when_it_is_hopeless():
    def check(values, final=False):
        done = run(values)
        done.processor.diagnosis.check([done.partition], final)

    check([b"junk"] * 999)
    check([*labelled(samples(1)), *[b"junk"] * 2000])
    check([record({"x": key}, key) for key in range(2000)], final=True)
    with pytest.raises(StreamGDAError, match="none of 1,000 events"):
        check([b"junk"] * 1000)
    with pytest.raises(StreamGDAError, match="the fields are x"):
        check([{"x": 1}] * 1000)
