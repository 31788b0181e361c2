"""Several partitions and several workers."""

import math
import urllib.error
import urllib.request

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from streamgda import AdaptiveGDA, replay
from tests import datasets
from tests.kafka.broker import free_ports
from tests.kafka.harness import assert_learnt, label_of, labelled, sample_of, wait_until


def fetch(port, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}{path}") as response:
        return response.read().decode()


def metric(port, name, **labels):
    families = text_string_to_metric_families(fetch(port, "/metrics"))
    return [
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == f"streamgda_{name}" and labels.items() <= sample.labels.items()
    ]


def predict(kafka, events, partition, topic=None):
    """The answers to these events, sent without their labels."""
    topic = topic or kafka.predictions
    kafka.send(map(sample_of, events), partition=partition)

    def answered():
        answers = {p["id"]: p for p in kafka.documents(topic)}
        return events[-1]["id"] in answers and [answers[event["id"]] for event in events]

    return wait_until(answered, "predictions")


def test_each_worker_predicts_the_classes_of_the_other(kafka):
    kafka.create(2)
    ports = free_ports(3)
    workers = [kafka.worker("--metrics-port", port, "--health-port", port) for port in ports]
    for worker in workers:
        worker.wait_for("partitions")
    wait_until(lambda: sorted(len(metric(p, "lag")) for p in ports) == [0, 1, 1], "a fair split")
    kafka.send(labelled(300, seed=1, classes="ab"), partition=0)
    kafka.send(labelled(300, seed=2, classes="cd"), partition=1)
    seeds = iter(range(10, 10_000))
    for partition, classes in [(0, "cd"), (1, "ab")]:

        def has_heard(partition=partition):
            (answer,) = predict(kafka, labelled(1, next(seeds)), partition)
            return answer["model_version"] == 600

        wait_until(has_heard, "the other worker's snapshot")
        events = labelled(100, next(seeds), classes)
        answers = predict(kafka, events, partition)
        assert sum(a["label"] == e["label"] for a, e in zip(answers, events, strict=True)) >= 98
    assert [fetch(port, "/health") for port in ports] == ["ok\n"] * 3  # the idle one too
    for worker in workers:
        worker.stop()


def test_metrics(kafka):
    events = labelled(110)
    kafka.send([*events[:100], *map(sample_of, events[100:]), b"junk"])
    (port,) = free_ports(1)
    worker = kafka.worker(
        "--metrics-port", port, "--status-interval", 1, "--model", "qda", "--model", "nb"
    )
    worker.wait_for("lag 0, learned 100, rejected 1, waiting 10")
    assert metric(port, "learned_total", partition="0") == [100]
    assert metric(port, "rejected_total") == [1]
    assert metric(port, "waiting_samples") == [10]
    assert metric(port, "lag", topic=kafka.topic) == [0]
    assert metric(port, "rolling_accuracy", model="nb")[0] > 0.9
    assert len(metric(port, "rolling_log_loss")) == 2
    assert len(metric(port, "checkpoint_age_seconds") + metric(port, "records_per_second")) == 2
    with pytest.raises(urllib.error.HTTPError, match="404"):
        fetch(port, "/health")


def test_added_partitions_are_read_and_parted_labels_joined(kafka):
    kafka.create(1, kafka.topic, kafka.labels)
    flags = ["--labels-topic", kafka.labels, "--start", "latest", "--max-wait", "1m"]
    worker = kafka.worker(*flags)
    worker.wait_for("reading partitions 0")
    before, after = labelled(100, seed=1), labelled(100, seed=2)
    kafka.send(map(sample_of, before), times=range(1, 101))
    with kafka.admin() as admin:
        admin.create_partitions({kafka.topic: 2, kafka.labels: 2})
    wait_until(lambda: kafka.cluster.topic(kafka.labels).partitions == 2, "the new partitions")
    kafka.send(map(label_of, before), kafka.labels, times=range(201, 301))
    kafka.send(after, times=range(400, 500))
    kafka.wait_for_checkpoint(300)
    worker.stop()
    beside = {r.key.decode() for r in kafka.records(kafka.labels) if r.partition == 0}
    assert 0 < len(beside) < 100
    assert_learnt(kafka.export(), before + after)
    assert kafka.consume(*flags)["joined_across"] == 100 - len(beside)


def test_a_half_life_counts_samples_of_the_whole_stream(kafka):
    kafka.create(4)
    kafka.send(labelled(12_000))
    kafka.consume("--half-life", 1000, "--learn-only")
    assert sum(kafka.export().counts.values()) == pytest.approx(1000 / math.log(2), rel=0.01)


def test_a_group_that_only_predicts_follows_one_that_only_learns(kafka):
    kafka.create(2)
    kafka.send(labelled(200, classes="ab"))
    kafka.consume("--learn-only", "--model", "qda")
    assert kafka.cluster.find(kafka.predictions) is None
    server, answers = f"{kafka.group}-server", f"{kafka.group}-server-predictions"
    follow = ["--group", server, "--follow", kafka.group, "--start", "latest"]
    worker = kafka.worker(*follow)
    worker.wait_for("reading partitions 0, 1")
    events = labelled(20, seed=1, classes="ab")
    assert [a["label"] for a in predict(kafka, events, 0, answers)] == [e["label"] for e in events]

    kafka.send(labelled(100, seed=2, classes="d"))
    kafka.consume("--learn-only", "--model", "qda")
    seeds = iter(range(10, 10_000))

    def has_heard():
        (answer,) = predict(kafka, labelled(1, next(seeds), "d"), 1, answers)
        return (answer["label"], answer["model_version"]) == ("d", 300)

    wait_until(has_heard, "the new class")
    worker.stop()
    kafka.send(labelled(7, seed=3))
    summary = kafka.consume(*follow)
    assert (summary["events"], summary["learned"]) == (7, 0)


def scattered_classes():
    """Shaped like the letter data set: 26 classes, each of four clouds that lie anywhere."""
    matrix, clouds = datasets.clouds(20_000, 16, 104, separation=1.6)
    labels = [f"class {cloud % 26}" for cloud in clouds]
    return list(zip(datasets.as_dicts(matrix.round(3)), labels, strict=True))


def test_four_partitions_export_a_mix_as_accurate_as_replays(kafka):
    rows = datasets.samples("letter") if datasets.find("letter") else scattered_classes()
    seen, (unseen, truth) = rows[:16_000], zip(*rows[16_000:], strict=True)
    kafka.create(4)
    kafka.send([x | {"label": y} for x, y in seen])
    kafka.consume("--model", "adaptive")
    replay(seen, replayed := AdaptiveGDA())
    exported, whole = (
        np.mean(np.array(model.predict_many(unseen)) == truth)
        for model in (kafka.export(), replayed)
    )
    assert exported > whole - 0.01 > 0.9
