"""Input that breaks other stream processors."""

import base64
import json
import re

import pytest
from confluent_kafka import Producer
from kafka import KafkaProducer, TopicPartition

from tests.kafka.harness import assert_learnt, label_of, labelled, sample_of, wait_until


def test_bad_records_between_good_ones(kafka):
    first, last = labelled(2)
    kafka.send([first, b'{"x0": 1.5, "lab', None, b"\x80\x01\xff", last])
    summary = kafka.consume()
    assert (summary["learned"], summary["tombstones"], summary["rejected"]) == (2, 1, 2)
    cut, binary = kafka.documents(kafka.dead_letters)
    assert (cut["topic"], cut["partition"], cut["offset"]) == (kafka.topic, 0, 1)
    assert cut["value"] == '{"x0": 1.5, "lab'
    assert "JSON" in cut["reason"]
    assert binary["offset"] == 3
    assert base64.b64decode(binary["value_base64"]) == b"\x80\x01\xff"


def test_records_that_a_producer_would_refuse_to_pass_on(kafka):
    kafka.create(1, max_message_bytes="5000000")
    producer = Producer({"bootstrap.servers": kafka.broker.address, "message.max.bytes": 5_000_000})
    good = json.dumps(labelled(1)[0])
    producer.produce(kafka.topic, good, headers=[("trace", None)])
    producer.produce(kafka.topic, b"x" * 2_000_000, headers=[("trace", None)])
    producer.produce(kafka.topic, good.replace("0-0", "0-1"), key=b"k" * 2_000_000)
    assert producer.flush(60) == 0
    producer.close()
    assert kafka.consume()["learned"] == 2
    letters = {letter["offset"]: letter for letter in kafka.documents(kafka.dead_letters)}
    assert letters[1]["truncated"]
    assert letters[2]["kind"] == "undeliverable"


def test_compressed_and_transactional_input(kafka):
    kafka.create()
    events = labelled(5)
    for event, codec in zip(events, ["gzip", "snappy", "lz4", "zstd"], strict=False):
        with KafkaProducer(bootstrap_servers=kafka.broker.address, compression_type=codec) as plain:
            plain.send(kafka.topic, json.dumps(event).encode() + b" " * 1000)
    producer = Producer(
        {"bootstrap.servers": kafka.broker.address, "transactional.id": kafka.group}
    )
    producer.init_transactions()
    for event, end in [
        (events[4], producer.commit_transaction),
        (labelled(1, 9)[0], producer.abort_transaction),
    ]:
        producer.begin_transaction()
        producer.produce(kafka.topic, json.dumps(event))
        producer.flush()
        end()
    producer.close()
    wait_until(lambda: kafka.size(kafka.topic) == 8, "the transactions' markers")
    assert kafka.consume()["events"] == 5
    assert_learnt(kafka.export(), events)


def test_labels_late_out_of_order_twice_early_or_never(kafka):
    a, b, c, early, never, orphan = labelled(6)
    first, last = labelled(30, seed=1), labelled(30, seed=2)  # a few timestamps move no clock
    kafka.send([*first, *map(sample_of, [a, b, c, early, never])], times=[1] * 32 + [3, 20, 21])
    labels = [c, a, a, early, orphan]
    kafka.send(map(label_of, labels), kafka.labels, times=[10, 11, 12, 13, 14])
    flags = ["--labels-topic", kafka.labels, "--max-wait", "1m"]
    assert kafka.consume(*flags)["learned"] == 33
    kafka.send([label_of(b), label_of(c)], kafka.labels, times=[30, 31])  # after a restart
    kafka.send(last, times=[100_000] * 30)
    summary = kafka.consume(*flags)
    assert_learnt(kafka.export(), [*first, a, b, c, early, *last])
    counted = ["joined", "early_labels", "duplicate_labels", "expired", "unmatched_labels"]
    assert [summary[name] for name in counted] == [4, 1, 2, 1, 1]


@pytest.mark.parametrize("label_delay", [5, 100_000])
def test_a_backlog_drops_no_sample_whose_label_is_there(kafka, label_delay):
    events = labelled(12_000)
    kafka.send(map(sample_of, events), times=range(1, 12_001))
    kafka.send(map(label_of, events), kafka.labels, times=range(label_delay, label_delay + 12_000))
    summary = kafka.consume("--labels-topic", kafka.labels, "--max-waiting", 500, "--learn-only")
    assert (summary["learned"], summary["evicted"]) == (12_000, 0)


def test_a_gap_stops_the_worker_unless_it_may_skip(kafka):
    events = labelled(60)
    kafka.send(events[:10])
    kafka.consume()
    kafka.send(events[10:])
    with kafka.admin() as admin:
        admin.delete_records({TopicPartition(kafka.topic, 0): 50})
    assert "offsets 10 to 49" in kafka.refusal()
    kafka.consume("--skip-gaps")
    assert_learnt(kafka.export(), events[:10] + events[50:])


def delete(kafka, topic):
    with kafka.admin() as admin:
        admin.delete_topics([topic])
    wait_until(lambda: kafka.cluster.find(topic) is None, "the deletion")


def test_a_topic_made_again(kafka):
    kafka.send(labelled(10))
    worker = kafka.worker()
    kafka.wait_for_checkpoint(10)
    delete(kafka, kafka.topic)
    kafka.send(labelled(30, seed=1))
    assert worker.wait() == 1
    assert kafka.topic in worker.log.splitlines()[-1]
    assert "deleted and made again" in kafka.refusal()
    assert kafka.export().samples == 10


def test_offsets_without_snapshots(kafka):
    kafka.send(labelled(10))
    kafka.consume()
    kafka.wait_for_checkpoint(10)
    delete(kafka, kafka.state)
    assert "snapshot is gone" in kafka.refusal()


def test_odd_events_do_no_lasting_harm(kafka):
    events = labelled(200, features=10)
    wide = {f"key{n}": 1.0 for n in range(3000)} | {"label": "a"}
    kafka.send([events[0] | {"x0": "error"}, *events[1:100], wide, *events[100:]])
    outcome = kafka.succeed("consume", *kafka.consume_flags("--until-end", "--json"))
    summary, model = json.loads(outcome.out), kafka.export()
    assert [letter["offset"] for letter in kafka.documents(kafka.dead_letters)] == [100]
    assert model.features == [f"x{n}" for n in range(10)]
    assert "'error'" in outcome.err
    first = kafka.documents(kafka.predictions)[0]
    assert (first["label"], first["probabilities"], summary["unanswered"]) == (None, {}, 1)
    assert sorted(model.classes) == ["a", "b", "c"]


def test_prices_as_the_target(kafka):
    kafka.send(labelled(100))
    assert "quantity" in kafka.refusal("--target", "x0")


def test_a_wrong_target_is_named_and_can_be_put_right(kafka):
    (rows := kafka.folder / "rows.csv").write_text("size,label\n1,a\n2,b\n")
    kafka.succeed("produce", rows, "--topic", kafka.topic)
    assert re.search("size.*label", kafka.refusal("--target", "outcome"))
    assert kafka.consume()["learned"] == 2


def test_a_wrong_target_is_named_though_labels_could_still_come(kafka):
    kafka.send(labelled(50))
    outcome = kafka.succeed("consume", *kafka.consume_flags("--until-end", "--target", "outcome"))
    assert re.search("no event has the target 'outcome'.*x0.*label", outcome.err)


def test_a_topic_of_avro_is_not_dead_lettered(kafka):
    kafka.send([b"\x00\x00\x00\x00\x07\x06abc\x9a\x01"] * 1500)
    worker = kafka.worker()
    assert worker.wait() == 1
    assert "Avro" in worker.log.splitlines()[-1]
    assert kafka.size(kafka.dead_letters) == 0
    assert kafka.committed() == 0


@pytest.mark.parametrize("apart", [False, True])
def test_a_misspelt_target_stops_the_run_and_can_be_put_right(kafka, apart):
    events, flags = labelled(50), ["--labels-topic", kafka.labels] * apart
    kafka.send(map(sample_of, events) if apart else events)
    kafka.send(map(label_of, events), kafka.labels)
    assert "label" in kafka.refusal("--target", "Label", *flags)
    assert kafka.consume(*flags)["learned"] == 50
    assert kafka.size(kafka.dead_letters) == 0


def test_a_predictor_stops_if_no_event_has_its_features(kafka):
    kafka.send(labelled(20))
    kafka.consume()
    kafka.topic += "-other"
    kafka.send([{"id": n, "age": n} for n in range(20)])
    flags = ["--follow", kafka.group, "--group", f"{kafka.group}-b"]
    assert "any of the model's features" in kafka.refusal(*flags)
