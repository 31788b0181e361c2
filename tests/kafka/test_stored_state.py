"""A state topic of each format: two partitions, 60 samples of which 20 still wait, and a reject."""

import json

import msgspec
import pytest

from tests.kafka.harness import ROOT, assert_learnt, label_of, labelled

SAMPLES = ROOT / "tests" / "samples"
EVENTS = json.loads((SAMPLES / "state-v1-events.json").read_text())


def renamed(value, names):
    if isinstance(value, dict):
        return {renamed(key, names): renamed(one, names) for key, one in value.items()}
    if isinstance(value, list):
        return [renamed(one, names) for one in value]
    return names.get(value, value) if isinstance(value, str) else value


@pytest.fixture(params=["v1", "v2"])
def stored(request, kafka):
    """The sample as the state of this test's group, whose topics are as long as the sample's."""
    names, staging = {"events": kafka.topic, "labels": kafka.labels}, f"{kafka.group}-sample"
    kafka.create(2, *names.values())
    kafka.create(3, kafka.state, staging, cleanup_policy="compact")
    kafka.succeed("produce", SAMPLES / f"state-{request.param}.jsonl.gz", "--topic", staging)
    names |= {json.dumps(old): json.dumps(new) for old, new in names.items()}
    for record in kafka.records(staging):
        (_, kind, number, *_), value = record.key.decode().split("/"), record.value
        if kind != "waiting":
            stored = renamed(msgspec.msgpack.decode(value), names)
            for topic, start in stored.get("starts", {}).items():
                start["topic_id"] = kafka.cluster.topic(topic).id
            for topic, offset in stored.get("offsets", {}).items():
                kafka.send([None] * offset, topic, int(number))
            value = msgspec.msgpack.encode(stored)
        key = record.key.replace(b"sample", kafka.group.encode())
        kafka.send([value], kafka.state, record.partition, keys=[key])
    return kafka


@pytest.mark.parametrize("name", ["qda", "adaptive"])
def test_its_models_are_exported(stored, name):
    model = stored.export("--model", name)
    assert model.kind == name
    assert_learnt(model, EVENTS[:40])
    read = {topic: sum(at["offsets"]) for topic, at in model.metadata["positions"].items()}
    assert read == {stored.topic: 61, stored.labels: 40}


def test_the_group_goes_on_in_place(stored):
    settings, later = stored.export("--model", "qda").settings, labelled(30, seed=5)
    stored.send(map(label_of, EVENTS), stored.labels)
    stored.send(later)
    flags = ["--labels-topic", stored.labels, "--model", "qda", "--model", "adaptive"]
    for _ in range(2):
        summary = stored.consume(*flags)
        assert [summary[name] for name in ("joined", "duplicate_labels", "rejected")] == [60, 40, 1]
    assert_learnt(stored.export("--model", "adaptive"), EVENTS + later)
    assert_learnt(model := stored.export("--model", "qda"), EVENTS + later)
    assert model.settings == settings
    assert stored.size(stored.predictions) == 30
