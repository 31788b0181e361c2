"""Starting points, and topics and settings that do not fit."""

import json

import pytest

from streamgda import QDA
from tests.kafka.harness import (
    assert_learnt,
    label_of,
    labelled,
    sample_of,
)


def test_what_a_prediction_holds(kafka):
    events = labelled(50)
    framed = [
        b"\0\0\0\0\7" + json.dumps({"payload": {"after": e | {"w": 2}}}).encode() for e in events
    ]
    kafka.send(framed)
    names = {"predictions": f"{kafka.group}.out", "state": f"{kafka.group}.keep"}
    kafka.create(3, names["predictions"])
    kafka.create(1, names["state"], cleanup_policy="compact", max_message_bytes="2000")
    flags = [flag for role, name in names.items() for flag in (f"--{role}-topic", name)]
    fields = ["--root", "payload.after", "--weight", "w", "--ignore", "x2"]
    summary = kafka.consume("--model", "nb", "--model", "adaptive", *flags, *fields)
    assert list(summary["models"]) == ["nb", "adaptive"]
    record = kafka.records(names["predictions"])[-1]
    last = json.loads(record.value)
    assert record.key == b"raw"
    assert (last["id"], last["label"], last["model_version"]) == ("0-49", events[-1]["label"], 49)
    assert (last["topic"], last["partition"], last["offset"]) == (kafka.topic, 0, 49)
    assert sum(last["probabilities"].values()) == pytest.approx(1)
    assert last["models"]["nb"]["probabilities"] == last["probabilities"]
    model = kafka.export("--state-topic", names["state"])
    assert (model.kind, model.features, sum(model.counts.values())) == ("nb", ["x0", "x1"], 100)
    assert kafka.export("--state-topic", names["state"], "--model", "adaptive").kind == "adaptive"


def test_a_saved_model_counts_once(kafka):
    earlier, events, model = labelled(100, seed=1), labelled(200), QDA()
    for event in earlier:
        model.learn_one({k: v for k, v in event.items() if k.startswith("x")}, event["label"])
    model.save(path := kafka.folder / "start.gda")
    kafka.create(4)
    for part in (events[:0], events[:100], events[100:]):
        kafka.send(part)
        kafka.consume("--from-model", path)
    assert_learnt(kafka.export(), earlier + events)
    assert "--from-model" in kafka.refusal("--from-model", kafka.folder / "exported.gda")


def test_rolling_back_to_an_export(kafka):
    good, waiting, bad, later = (labelled(60, seed) for seed in range(4))
    kafka.create(2)
    kafka.send([*map(sample_of, waiting), *good], times=range(1000, 1120))
    kafka.consume("--model", "qda")
    kafka.export().save(path := kafka.folder / "good.gda")
    mislabelled = [event | {"label": "wrong"} for event in bad]
    kafka.send(mislabelled, times=range(2000, 2060))
    kafka.send([*map(label_of, waiting), *later], times=range(3000, 3120))

    kafka.group += "-resumed"
    kafka.consume("--from-model", path)
    assert_learnt(kafka.export(), good + waiting + mislabelled + later)
    kafka.group += "-rolled-back"
    kafka.consume("--from-model", path, "--start", "1970-01-01T00:00:03Z")
    assert_learnt(kafka.export(), good + waiting + later)


def test_where_a_new_group_starts(kafka):
    events = labelled(30)
    kafka.send(events[:20], times=range(1000, 21_000, 1000))
    assert kafka.consume("--start", "latest")["events"] == 0
    kafka.send(events[20:])
    assert kafka.consume("--start", "latest")["learned"] == 10
    kafka.group += "-timed"
    kafka.consume("--start", "1970-01-01T00:00:06Z")
    assert_learnt(kafka.export(), events[5:])
    assert "in the future" in kafka.refusal("--start", "2999-01-01T00:00:00Z")


def test_settings_that_do_not_fit_destroy_nothing(kafka):
    events = labelled(20)
    kafka.send(events)
    kafka.consume()
    stored = kafka.size(kafka.state)
    assert '["lda"] and is now ["qda"]' in kafka.refusal("--model", "qda")
    assert "half_life of lda was null and is now 50" in kafka.refusal("--half-life", 50)
    assert "weight was null" in kafka.refusal("--weight", "x0")
    assert kafka.size(kafka.state) == stored
    assert kafka.consume("--regularization", 1)["learned"] == 20


def test_topics_that_do_not_fit(kafka):
    assert f"{kafka.topic!r} does not exist" in kafka.refusal()
    assert kafka.cluster.find(kafka.topic) is None
    kafka.create(1)
    assert "two purposes" in kafka.refusal("--predictions-topic", kafka.topic)
    kafka.create(1, kafka.state, cleanup_policy="compact,delete")
    assert "cleanup.policy=compact,delete" in kafka.refusal()
    outcome = kafka.run("export", "--group", "nobody", "--output", kafka.folder / "model")
    assert outcome.failed
    assert "has no state" in outcome.err


def test_a_predicting_group_goes_on_after_it_was_refused_to_learn(kafka):
    kafka.send(labelled(20))
    kafka.consume()
    own, follow = ["--group", f"{kafka.group}-b"], ["--follow", kafka.group]
    kafka.consume(*own, *follow)
    kafka.wait_for_checkpoint(20, own[1])
    assert "has offsets" in kafka.refusal(*own)
    kafka.send(labelled(5, seed=1))
    assert kafka.consume(*own, *follow)["predicted"] == 5
    kafka.export().save(path := kafka.folder / "fixed.gda")
    assert "predict in another --group" in kafka.refusal("--predict-only", "--from-model", path)
