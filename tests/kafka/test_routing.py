"""A label finds its sample, in whichever partition that is."""

import pytest

from consumers.worker.routing import PROOF
from tests.kafka.harness import assert_learnt, label_of, labelled, sample_of, wait_until

MINUTE = 60_000


def send_by_card(kafka, events, times=None, topic=None):
    cards = [f"card-{n % 17}".encode() for n in range(len(events))]
    kafka.send(map(sample_of, events), topic, times=times, keys=cards)


def shares_labels(kafka):
    with kafka.open_state() as store:
        routings = [store.read(blob).routing for blob in store.latest().values()]
    return any(routing.waiting is not None for routing in routings)


@pytest.mark.parametrize(("samples", "labels"), [(3, 3), (3, 1), (2, 5), (1, 3)])
def test_keys_and_partition_counts_may_differ(kafka, samples, labels):
    events, flags = labelled(600), ["--labels-topic", kafka.labels, "--model", "qda"]
    kafka.create(samples)
    kafka.create(labels, kafka.labels)
    kafka.send(map(label_of, events[:100]), kafka.labels)  # before their samples
    send_by_card(kafka, events)
    kafka.send([*map(label_of, events[100:300]), b"\x80"], kafka.labels)
    assert kafka.consume(*flags)["learned"] == 300
    kafka.export().save(path := kafka.folder / "half.gda")
    kafka.send(map(label_of, events[290:]), kafka.labels)
    summary = kafka.consume(*flags)
    assert_learnt(kafka.export(), events)
    counted = ["events", "joined", "duplicate_labels", "rejected", "unmatched_labels"]
    assert [summary[name] for name in counted] == [1211, 600, 10, 1, 0]
    assert (kafka.size(kafka.predictions), kafka.size(kafka.dead_letters)) == (600, 1)
    kafka.wait_for_checkpoint(1211)
    kafka.group += "-resumed"
    kafka.consume(*flags, "--from-model", path)
    assert_learnt(kafka.export(), events)


def test_labels_keyed_apart_on_the_samples_topic(kafka):
    events = labelled(300)
    kafka.create(3)
    send_by_card(kafka, events)
    kafka.send(map(label_of, events))
    assert kafka.consume()["events"] == 600
    assert_learnt(kafka.export(), events)
    assert kafka.size(kafka.predictions) == 300


def test_keys_that_agree_take_the_cheap_path_until_they_part(kafka):
    together, apart = labelled(PROOF + 100), labelled(60, seed=1)
    kafka.create(3, kafka.topic, kafka.labels)
    kafka.send(map(sample_of, together))
    kafka.send(map(label_of, together), kafka.labels)
    kafka.consume("--labels-topic", kafka.labels)
    assert not shares_labels(kafka)
    send_by_card(kafka, apart)
    kafka.send(map(label_of, apart), kafka.labels)
    summary = kafka.consume("--labels-topic", kafka.labels)
    assert shares_labels(kafka)
    assert_learnt(kafka.export(), together + apart)
    assert summary["duplicate_labels"] == 0


def test_only_a_label_that_every_worker_missed_is_a_dead_letter(kafka):
    events, later, (orphan,) = labelled(200), labelled(200, seed=1), labelled(1, seed=2)
    flags = ["--labels-topic", kafka.labels, "--max-wait", "1m"]
    kafka.create(2, kafka.topic, kafka.labels)
    workers = [kafka.worker(*flags) for _ in range(2)]
    for worker in workers:
        worker.wait_for("reading partitions")
    for start, batch, more in [(MINUTE, events, [orphan]), (10 * MINUTE, later, [])]:
        send_by_card(kafka, batch, range(start, start + 200))
        kafka.send(map(label_of, batch + more), kafka.labels, times=range(start + 200, start + 401))
    wait_until(lambda: kafka.size(kafka.dead_letters), "the dead letter")
    for worker in workers:
        worker.stop()
    summary = kafka.consume(*flags)
    assert (summary["unmatched_labels"], summary["rejected"]) == (1, 1)
    (letter,) = kafka.documents(kafka.dead_letters)
    assert orphan["id"] in letter["value"]
    assert_learnt(kafka.export(), events + later)
    assert not any(kafka.export().metadata["positions"][kafka.labels]["waiting"])


def test_a_backlog_keyed_apart_gives_no_sample_a_wrong_default(kafka):
    events = labelled(3000, classes="aaaaaaaaab")
    times = [1000 * (n + 1) for n in range(3000)]
    kafka.create(3, kafka.topic, kafka.labels)
    send_by_card(kafka, events, times)
    positive = [
        (label_of(e), t + MINUTE) for e, t in zip(events, times, strict=True) if e["label"] == "b"
    ]
    kafka.send([label for label, _ in positive], kafka.labels, times=[t for _, t in positive])
    send_by_card(kafka, labelled(170, seed=1), [times[-1] + 60 * MINUTE] * 170)
    kafka.consume("--labels-topic", kafka.labels, "--max-wait", "5m", "--default-label", "a")
    assert_learnt(kafka.export(), events)


def test_several_input_topics(kafka):
    events, other = labelled(300), f"{kafka.topic}-2"
    kafka.create(2, kafka.topic, kafka.labels)
    kafka.create(3, other)
    kafka.send(map(sample_of, events[:100]))
    kafka.send(map(sample_of, events[100:]), other)
    kafka.send(map(label_of, events), kafka.labels)
    kafka.consume("--topic", other, "--labels-topic", kafka.labels)
    assert_learnt(kafka.export(), events)
    topics = [prediction["topic"] for prediction in kafka.documents(kafka.predictions)]
    assert (topics.count(kafka.topic), topics.count(other)) == (100, 200)
    follow = ["--topic", other, "--follow", kafka.group, "--group", f"{kafka.group}-b"]
    assert kafka.consume(*follow)["predicted"] == 300
