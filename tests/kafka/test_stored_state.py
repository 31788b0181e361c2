"""A state topic of each format: two partitions, 60 samples of which 20 still wait, and a reject."""

import json

import msgspec
import pytest

from tests.kafka.harness import ROOT, assert_learnt, label_of, labelled

SAMPLES = ROOT / "tests" / "samples"
EVENTS = json.loads((SAMPLES / "state-v1-events.json").read_text())


@pytest.fixture(params=["v1"])
def stored(request, kafka):
    """The sample as the state of this test's group, whose topics are as long as the sample's."""
    names, staging = {"events": kafka.topic, "labels": kafka.labels}, f"{kafka.group}-sample"
    kafka.create(2, *names.values())
    kafka.create(3, kafka.state, staging, cleanup_policy="compact")
    kafka.succeed("produce", SAMPLES / f"state-{request.param}.jsonl.gz", "--topic", staging)
    for record in kafka.records(staging):
        _, kind, number, *_ = record.key.decode().split("/")
        value = record.value
        if kind == "origin":
            origin = msgspec.msgpack.decode(value)
            origin["settings"] |= {"topic": f'"{kafka.topic}"', "labels topic": f'"{kafka.labels}"'}
            origin["starts"] = {
                name: origin["starts"][old] | {"topic_id": kafka.cluster.topic(name).id}
                for old, name in names.items()
            }
            value = msgspec.msgpack.encode(origin)
        elif kind == "snapshot":
            snapshot = msgspec.msgpack.decode(value)
            snapshot["offsets"] = {names[old]: at for old, at in snapshot["offsets"].items()}
            for topic, offset in snapshot["offsets"].items():
                kafka.send([None] * offset, topic, int(number))
            value = msgspec.msgpack.encode(snapshot)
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
