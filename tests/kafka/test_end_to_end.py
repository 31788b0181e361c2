"""A run through Kafka gives what `replay` gives on the same events."""

import json

import numpy as np
import pytest

from streamgda import LDA, QDA, replay
from tests import datasets
from tests.kafka.harness import label_of, labelled, sample_of, wait_until


def assert_same_model(live, replayed):
    assert live.counts == pytest.approx(replayed.counts, rel=1e-12)
    assert live.features == replayed.features
    for label in replayed.classes:
        np.testing.assert_allclose(live.means[label], replayed.means[label], rtol=1e-9)
        np.testing.assert_allclose(
            live.covariances[label], replayed.covariances[label], rtol=1e-9, atol=1e-15
        )


def assert_same_predictions(live, replayed):
    assert [p["label"] for p in live] == [p.label for p in replayed]
    assert [list(p["probabilities"]) for p in live] == [
        [str(label) for label in p.probabilities] for p in replayed
    ]
    np.testing.assert_allclose(
        [x for p in live for x in p["probabilities"].values()],
        [x for p in replayed for x in p.probabilities.values()],
        atol=1e-8,
    )


def test_elec2_with_a_restart_half_way(kafka):
    path = datasets.find("elec2")
    if path is None:
        path = kafka.folder / "segments.jsonl"
        rows = [x | {"label": y} for x, y in datasets.samples("segments")]
        path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    model = LDA()
    expected = replay(path, model, target="label")
    half = expected.counters.events // 2

    staging = f"{kafka.topic}-whole"
    kafka.succeed("produce", path, "--topic", staging)
    values = [record.value for record in kafka.records(staging)]
    kafka.send(values[:half])
    worker = kafka.worker("--checkpoint-interval", 3600)
    wait_until(lambda: kafka.size(kafka.predictions) >= half, "half of the predictions")
    worker.stop()
    assert kafka.export().samples == half
    kafka.send(values[half:])
    summary = kafka.consume()

    assert (summary["events"], summary["learned"]) == (len(values), len(values))
    assert summary["accuracy"] == expected.accuracy
    assert_same_model(kafka.export(), model)
    assert_same_predictions(kafka.documents(kafka.predictions), expected.predictions)


@pytest.mark.parametrize("separate_labels", [False, True])
def test_a_recording_replays_to_the_same_run(kafka, separate_labels):
    events = labelled(600)
    labels_topic = kafka.labels if separate_labels else kafka.topic
    flags = ["--labels-topic", kafka.labels] if separate_labels else []
    samples = [*map(sample_of, events), b'{"x0": 1', None, b"\x80\x81", {"x0": "inf"}]
    kafka.create(1, kafka.topic, labels_topic)
    for start in range(0, 700, 100):
        kafka.send(samples[start : start + 100], times=range(start * 10 + 1, start * 10 + 101))
        late = [label_of(event) for event in events[max(0, start - 100) : start]]
        kafka.send(late, labels_topic, times=range(start * 10 + 500, start * 10 + 600))
    summary = kafka.consume("--model", "qda", "--half-life", 200, *flags)

    path = kafka.folder / "run.jsonl.gz"
    kafka.succeed("record", "--topic", kafka.topic, "--output", path, *flags)
    model = QDA(half_life=200)
    replayed = replay(path, model, target="label")

    assert summary["learned"] == 600
    assert summary["accuracy"] == replayed.accuracy
    assert_same_model(kafka.export(), model)
    assert_same_predictions(kafka.documents(kafka.predictions), replayed.predictions)
    letters = [(d["offset"], d["reason"]) for d in kafka.documents(kafka.dead_letters)]
    assert len(letters) == 3
    assert letters == [(reject.position.offset, reject.reason) for reject in replayed.rejects]
