"""What must be the same through either client."""

import json
import random

import pytest
from confluent_kafka import Producer
from kafka import KafkaProducer

from consumers.worker import outputs
from tests.kafka.harness import CLIENTS, Scene, labelled


def test_a_wrong_timestamp_does_not_move_a_time(kafka):
    times = [1000 * second for second in range(5000)]
    times[3] = times[4] = times[2500] = 10**15
    times[3750] = 1
    times[4000], times[4001] = times[4001], times[4000]
    kafka.send([b"x"] * len(times), times=times)
    (tp,) = kafka.cluster.topic(kafka.topic).topic_partitions
    for second, offset in [(2, 2), (100, 100), (2600, 2600), (4000, 4000), (9000, 5000)]:
        assert kafka.cluster.offsets_at([tp], 1000 * second) == {tp: offset}


def test_both_clients_tell_the_same_of_a_topic(broker, tmp_path):
    """A group stores its topics' ids, and may change clients."""
    with Scene(broker, tmp_path, CLIENTS[0]) as one, Scene(broker, tmp_path, CLIENTS[1]) as other:
        one.send(labelled(3), times=[1000, 2000, 3000])
        topic = one.cluster.topic(one.topic)
        assert topic.id
        assert other.cluster.topic(one.topic) == topic
        for cluster in (one.cluster, other.cluster):
            assert cluster.is_reachable()
            for when, offset in [("earliest", 0), ("latest", 3), (0, 0), (1001, 1), (4000, 3)]:
                assert cluster.offsets_at(topic.topic_partitions, when) == {(one.topic, 0): offset}


def test_an_answer_without_an_offset_is_asked_for_again(kafka, monkeypatch):
    kafka.send(labelled(3))
    (tp,) = kafka.cluster.topic(kafka.topic).topic_partitions
    admin, blanks = kafka.cluster._admin, [{tp: -1001}, {tp: -1}, {}]
    ask = admin.offsets
    monkeypatch.setattr(admin, "offsets", lambda *asked: blanks.pop() if blanks else ask(*asked))
    assert kafka.cluster.ends([tp]) == {tp: 3}


def send_with_headers(kafka, *records):
    kafka.create(1)
    with Producer({"bootstrap.servers": kafka.broker.address}) as producer:
        for value, headers in records:
            value = value if isinstance(value, bytes) else json.dumps(value)
            producer.produce(kafka.topic, value, headers=headers)


def headers_of(kafka, topic):
    return [list(record.headers) for record in kafka.records(topic)]


def test_outputs_carry_the_headers_that_fit(kafka):
    trace = [("traceparent", b"00-4bf9-01"), ("hop", b"\xff"), ("hop", b"2")]
    heavy = [("baggage", b"x" * 5000), *trace]
    kafka.create(1, kafka.predictions, max_message_bytes="4000")
    first, second, third = labelled(3)
    framed = [("__value_schema_id", b"\1" + bytes(16)), *trace]
    send_with_headers(
        kafka, (first, trace), (second, []), (third, heavy), (b"junk", heavy), (b"\xff", framed)
    )
    assert kafka.consume()["learned"] == 3
    assert headers_of(kafka, kafka.predictions) == [trace, [], trace]
    assert headers_of(kafka, kafka.dead_letters) == [trace, trace]


def test_headers_are_passed_on_unchecked_only_if_the_check_would_keep_them():
    rng, unchecked = random.Random(0), 0
    names, values = ["", "hop", "🙂" * 9, "__value_schema_id"], [None, b"", b"x" * 30]
    for _ in range(2000):
        pairs = zip(rng.choices(names, [5, 5, 5, 1], k=4), rng.choices(values, k=4), strict=True)
        first, *others = pairs
        headers, room = [[first], others, ()], rng.randrange(600)
        if outputs._all_carried(headers, room):
            unchecked += 1
            assert [outputs._carried(own, room) for own in headers] == [[first], others, []]
    assert 100 < unchecked < 1900


def test_a_null_header_value_is_recorded_and_played_back(kafka):
    send_with_headers(kafka, (b"1", [("null", None), ("empty", b"")]))
    path, copy = kafka.folder / "saved.jsonl", f"{kafka.topic}-copy"
    kafka.succeed("record", "--topic", kafka.topic, "--output", path)
    assert '[["null",null],["empty",""]]' in path.read_text()
    kafka.succeed("produce", path, "--topic", copy)
    null = None if kafka.client == "confluent" else b""  # as the manual explains
    assert headers_of(kafka, copy) == [[("null", null), ("empty", b"")]]


def test_a_header_name_that_is_not_utf_8(kafka):
    class Latin1(str):
        def encode(self, *_):
            return super().encode("latin-1")

    kafka.create(1)
    with KafkaProducer(bootstrap_servers=kafka.broker.address) as producer:
        for event, name in zip(labelled(3), ["a", Latin1("é"), "b"], strict=True):
            producer.send(kafka.topic, json.dumps(event).encode(), headers=[(name, b"1")])
    assert kafka.consume()["learned"] == 3
    odd = [("\ufffd", b"1")] if kafka.client == "kafka-python" else []
    assert headers_of(kafka, kafka.predictions) == [[("a", b"1")], odd, [("b", b"1")]]
    with pytest.raises(UnicodeDecodeError):  # nothing else has become lenient
        "é".encode("latin-1").decode()


def test_a_prediction_too_large_to_deliver_is_counted(kafka):
    kafka.create(1, kafka.predictions, max_message_bytes="4000")
    kafka.send(labelled(3), keys=[b"k", b"k" * 5000, b"k"])
    summary = kafka.consume()
    assert (summary["learned"], summary["rejected"]) == (3, 1)
    assert [p["offset"] for p in kafka.documents(kafka.predictions)] == [0, 2]
    assert [(d["kind"], d["offset"]) for d in kafka.documents(kafka.dead_letters)] == [
        ("undeliverable", 1)
    ]
