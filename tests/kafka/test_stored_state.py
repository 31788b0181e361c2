"""A state topic of format 1: two partitions, 60 samples of which 20 still wait, and a reject."""

import json

import pytest

from streamgda.events.fields import Fields
from streamgda.stream.partition import Partition, merge_parts
from streamgda.stream.processor import Processor
from tests.kafka.harness import ROOT, assert_learnt, label_of
from tests.stream.streams import Run, records

SAMPLES = ROOT / "tests" / "samples"
EVENTS = json.loads((SAMPLES / "state-v1-events.json").read_text())


@pytest.fixture
def stored(kafka):
    kafka.group = "sample"
    kafka.create(3, kafka.state, cleanup_policy="compact")
    kafka.succeed("produce", SAMPLES / "state-v1.jsonl.gz", "--topic", kafka.state)
    return kafka


@pytest.mark.parametrize("name", ["qda", "adaptive"])
def test_its_models_are_exported(stored, name):
    model = stored.export("--state-topic", stored.state, "--model", name)
    assert model.kind == name
    assert_learnt(model, EVENTS[:40])
    read = {topic: sum(at["offsets"]) for topic, at in model.metadata["positions"].items()}
    assert read == {"events": 61, "labels": 40}


def test_its_waiting_samples_take_their_labels(stored):
    with stored.open_state() as (store, _):
        restored = store.restore([0, 1]).values()
    parts = []
    for found in restored:
        parts.append(part := Partition.from_bytes(found.snapshot.state))
        part.waiting.restore(found.waiting)
        Run(Processor(part.models, Fields("label")), part).feed(records(map(label_of, EVENTS)))
    assert_learnt(merge_parts(parts)["qda"], EVENTS)
    for counter, expected in {"joined": 60, "duplicate_labels": 40, "rejected": 1}.items():
        assert sum(getattr(part.counters, counter) for part in parts) == expected
