"""No single record decides anything lasting."""

import time

import pytest
from kafka import OffsetAndMetadata, TopicPartition

from streamgda.stream.labels import waiting
from tests.kafka.harness import assert_learnt, label_of, labelled, sample_of

MINUTE, DAY = 60_000, 86_400_000
JUNK = b"\x80 not JSON"


def ago(milliseconds):
    return int(time.time() * 1000) - milliseconds


@pytest.mark.parametrize("odd_topic", ["samples", "labels"])
@pytest.mark.parametrize(
    ("size", "max_wait", "error"),
    [(1000, "7d", 10 * DAY), (4000, "15m", 40 * MINUTE), (4000, "15m", -40 * MINUTE)],
)
def test_one_wrong_timestamp_in_a_backlog(kafka, size, max_wait, error, odd_topic):
    events, start = labelled(size), ago(10 * DAY)
    times = {"samples": [start + 1000 * n for n in range(size)]}
    times["labels"] = [sent + MINUTE for sent in times["samples"]]
    times[odd_topic][size // 10] += error
    kafka.send(map(sample_of, events), times=times["samples"])
    kafka.send(map(label_of, events), kafka.labels, times=times["labels"])
    summary = kafka.consume("--labels-topic", kafka.labels, "--max-wait", max_wait, "--learn-only")
    assert (summary["learned"], summary["expired"]) == (size, 0)
    assert summary["early_labels"] <= 1


@pytest.mark.parametrize("odd_topic", ["samples", "labels"])
@pytest.mark.parametrize(
    ("client", "junk", "count", "at", "age"),
    [
        ("kafka-python", False, 10, 100, 0),
        ("kafka-python", True, 30, 3, 0),
        ("confluent", True, 3000, 100, 0),
        ("confluent", True, 3000, 1000, 900 * DAY),
    ],
)
def test_a_burst_of_wrong_timestamps_in_a_backlog(kafka, odd_topic, junk, count, at, age):
    events, start = labelled(1500), ago(20 * DAY)
    for name, topic, part, delay in [
        ("samples", kafka.topic, sample_of, 0),
        ("labels", kafka.labels, label_of, 200),
    ]:
        records, times = [*map(part, events)], [start + 1000 * (n + delay) for n in range(1500)]
        if name == odd_topic:
            records[at:at] = ([JUNK, None] * (count // 2)) * junk
            times[at : at + count * (not junk)] = [ago(age)] * count
        kafka.send(records, topic, times=times)
    summary = kafka.consume("--labels-topic", kafka.labels, "--max-wait", "10m", "--learn-only")
    assert (summary["learned"], summary["expired"]) == (1500, 0)


@pytest.mark.parametrize("odd", ["a month ahead", "in microseconds"])
def test_a_reject_from_the_future_expires_nothing(kafka, odd):
    events, start = labelled(300), ago(40 * DAY)
    kafka.create(1, message_timestamp_after_max_ms=str(2**62))
    kafka.send(map(sample_of, events[:200]), times=range(start, start + 200))
    kafka.send([JUNK], times=[start + 30 * DAY if odd == "a month ahead" else start * 1000])
    assert kafka.consume()["expired"] == 0
    kafka.send(map(label_of, events[:100]), times=range(start + 200, start + 300))
    kafka.send(events[200:], times=range(start + 8 * DAY, start + 8 * DAY + 100))
    summary = kafka.consume()
    assert (summary["learned"], summary["expired"]) == (200, 100)


def test_a_label_outside_the_priors_is_a_dead_letter(kafka):
    events = labelled(40, classes="ab")
    kafka.send([*events[:20], events[0] | {"id": "odd", "label": "A"}, *events[20:]])
    assert kafka.consume("--prior", "a=.5", "--prior", "b=.5")["learned"] == 40
    assert [letter["offset"] for letter in kafka.documents(kafka.dead_letters)] == [20]


@pytest.mark.parametrize("partitions", [1, 2])
def test_a_partition_that_starts_with_junk(kafka, partitions):
    events = labelled(50)
    kafka.create(partitions)
    kafka.send([JUNK] * 3000, partition=0)
    kafka.send(events, partition=partitions - 1)
    assert kafka.consume()["rejected"] == 3000 == kafka.size(kafka.dead_letters)
    assert_learnt(kafka.export(), events)


def test_a_partition_that_starts_with_prices_for_labels(kafka):
    kafka.create(2)
    kafka.send([event | {"label": event["x0"]} for event in labelled(30, seed=1)], partition=0)
    kafka.send(labelled(2000), partition=1)
    assert kafka.consume()["learned"] >= 2000


def test_a_follower_restarts_just_before_a_burst_of_junk(kafka):
    kafka.send(labelled(20))
    kafka.consume()
    follow = ["--follow", kafka.group, "--group", f"{kafka.group}-b"]
    kafka.consume(*follow)
    kafka.wait_for_checkpoint(20, f"{kafka.group}-b")
    kafka.send([JUNK] * 3000)
    assert kafka.consume(*follow)["rejected"] == 3000
    kafka.send(labelled(5, seed=1))
    assert kafka.consume(*follow)["predicted"] == 5


def test_junk_before_any_label_holds_up_no_checkpoint(kafka):
    kafka.send(map(sample_of, labelled(1500)))
    kafka.send([JUNK], kafka.labels)
    worker = kafka.worker("--labels-topic", kafka.labels)
    kafka.wait_for_checkpoint(1501)
    worker.stop()
    assert kafka.size(kafka.dead_letters) == 1


def test_a_wide_event_among_the_first(kafka):
    events = labelled(100, features=2)
    kafka.send([*events[:3], events[3] | {"id": "wide", "list": [1.5] * 3000}, *events[3:]])
    kafka.consume()
    assert kafka.export().features == ["x0", "x1"]
    assert [letter["kind"] for letter in kafka.documents(kafka.dead_letters)] == ["too_wide"]


def test_a_label_with_no_sample_is_a_dead_letter(kafka):
    events, start = labelled(60), ago(DAY)
    times = [start] * 30 + [start + 5 * MINUTE] * 30
    kafka.send(map(sample_of, events[1:]), times=times[1:])
    kafka.send(map(label_of, events), kafka.labels, times=times)
    kafka.consume("--labels-topic", kafka.labels, "--max-wait", "1m")
    (letter,) = kafka.documents(kafka.dead_letters)
    assert (letter["kind"], letter["topic"], letter["offset"]) == ("no_sample", kafka.labels, 0)


def test_a_reset_of_the_offsets_moves_nothing(kafka):
    events = labelled(30)
    kafka.create(2)
    kafka.send(events[:20], partition=0)
    kafka.consume()
    with kafka.admin() as admin:
        start = {TopicPartition(kafka.topic, n): OffsetAndMetadata(0, "", -1) for n in (0, 1)}
        admin.alter_group_offsets(kafka.group, start)
    assert kafka.committed() == 0
    assert_learnt(kafka.export(), events[:20])
    kafka.send(events[20:], partition=0)
    kafka.consume()
    assert_learnt(kafka.export(), events)


def test_the_bound_on_waiting_samples_counts_their_predictions(kafka, monkeypatch):
    monkeypatch.setattr(waiting, "MAX_BYTES", 2_000_000)
    known = [{"x": n % 1000 + n / 1e5, "label": f"class {n % 1000}"} for n in range(2000)]
    kafka.send([*known, *({"id": f"waits {n}", "x": n} for n in range(2000))])
    summary = kafka.consume("--model", "nb", "--learn-only")
    assert 0 < summary["evicted"] < 2000
    with kafka.open_state() as store:
        assert sum(map(len, store.restore([0])[0].waiting)) < waiting.MAX_BYTES
