"""Each record is learnt exactly once, whatever dies and whenever."""

import sys

import pytest

from tests.kafka.crashing import CRASHED, STEPS
from tests.kafka.faults import survive_faults
from tests.kafka.harness import (
    SOON_REPLACED,
    assert_learnt,
    label_of,
    labelled,
    sample_of,
    wait_until,
)

EAGER_COMPACTION = {
    "cleanup_policy": "compact",
    "segment_ms": "200",
    "delete_retention_ms": "1",
    "min_cleanable_dirty_ratio": "0",
}


@pytest.mark.parametrize(("client", "keyed_apart"), [("kafka-python", False), ("confluent", True)])
def test_faults_odd_records_and_a_change_of_settings(own_kafka, keyed_apart):
    survive_faults(own_kafka, samples=5000, faults=5, workers=2, seed=0, keyed_apart=keyed_apart)


def test_kill_between_checkpoints(kafka):
    events = labelled(200)
    kafka.send(events[:100])
    kafka.consume("--model", "qda")
    worker = kafka.worker("--model", "qda", "--checkpoint-interval", 3600, *SOON_REPLACED)
    kafka.send(events[100:150])
    wait_until(lambda: kafka.size(kafka.predictions) >= 150, "the predictions")
    worker.kill()
    assert kafka.export().samples == 100
    kafka.send(events[150:])
    assert kafka.consume("--model", "qda")["learned"] == 200
    assert_learnt(kafka.export(), events)


def compact(kafka):
    """Wait until the cleaner has been over everything now in the state topic."""
    end = kafka.cluster.ends(kafka.cluster.topic(kafka.state).topic_partitions)

    def marker_is_gone():
        for tp in end:
            kafka.send([b"marker"], kafka.state, tp.partition)
        left = {(r.topic, r.partition, r.offset) for r in kafka.records(kafka.state)}
        return not any((*tp, offset) in left for tp, offset in end.items())

    wait_until(marker_is_gone, "compaction")


def test_crash_at_each_step_of_a_large_checkpoint(kafka):
    """Each turn brings samples, and the labels of the turn before."""
    kafka.create(2, kafka.state, **EAGER_COMPACTION)
    size, flags = 300, ["--model", "qda"]
    events = labelled(size * (len(STEPS) + 1), classes="abcdefghijklmnopqrstuvwxyz", features=320)
    kafka.send(events[:size])
    kafka.consume(*flags)
    with kafka.open_state() as store:
        assert len(store.read(store.latest()[0]).state) > 10_000_000
    sent = events[:size]
    for turn, step in enumerate(STEPS, 1):
        fresh = events[turn * size : (turn + 1) * size]
        earlier = events[max(1, turn - 1) * size : turn * size]
        batch = [*map(sample_of, fresh), *map(label_of, earlier)]
        kafka.send(batch)
        sent += batch
        crashing = [sys.executable, "-m", "tests.kafka.crashing", step]
        worker = kafka.worker(
            *flags, "--until-end", "--checkpoint-interval", 3600, *SOON_REPLACED, program=crashing
        )
        assert worker.wait() == CRASHED, step
        if step == "amid the snapshot":
            compact(kafka)
        model = kafka.export()
        (offset,) = model.metadata["positions"][kafka.topic]["offsets"]
        assert offset >= size
        assert model.samples == sum("label" in record for record in sent[:offset]), step
    kafka.send(map(label_of, events[-size:]))
    kafka.consume(*flags)
    assert_learnt(kafka.export(), events)
    predicted = {prediction["id"] for prediction in kafka.documents(kafka.predictions)}
    assert predicted == {event["id"] for event in events}


def test_nothing_is_saved_if_a_prediction_is_refused(kafka):
    kafka.create(1, kafka.predictions, message_timestamp_before_max_ms="0")  # refuses any record
    rows = kafka.folder / "rows.csv"
    rows.write_text("x,label\n1,a\n2,b\n")
    kafka.succeed("produce", rows, "--topic", kafka.topic)
    assert f"cannot write to {kafka.predictions}" in kafka.refusal()
    assert kafka.export().samples == 0
    assert kafka.committed() == 0


def test_compacted_outputs_take_records_with_no_key(kafka):
    kafka.create(1, kafka.predictions, kafka.dead_letters, cleanup_policy="compact")
    kafka.send([*labelled(2), b"junk"], keys=[b"k", None, None])
    assert kafka.consume()["learned"] == 2
    outputs = kafka.records(kafka.predictions) + kafka.records(kafka.dead_letters)
    assert [r.key.decode() for r in outputs] == ["k", f"{kafka.topic}/0/1", f"{kafka.topic}/0/2"]
