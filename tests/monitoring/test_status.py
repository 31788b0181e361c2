"""A worker's log, metrics and probes, fed by a real processor."""

import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families
from sklearn.metrics import recall_score

from consumers.worker.prometheus import MOST_NAMES
from consumers.worker.status import Status
from streamgda import LDA
from streamgda.data.table import Table
from streamgda.events.blocks import Record
from streamgda.events.fields import Fields
from streamgda.stream.drift.monitor import Traffic
from streamgda.stream.partition import Partition
from streamgda.stream.processor import Processor
from tests.datasets import ROOT

ODD = 'a"b\\c\n{}'


def events(size, seed=0, name="heat"):
    random = np.random.default_rng(seed)
    for rare in (random.random(size) < 0.2).tolist():
        yield {name: random.normal() + 2 * rare, "label": ODD if rare else "usual"}


class Worker:
    def __init__(self, state=None):
        self.status, self.processor = Status(30), Processor({"lda": LDA()}, Fields("label"))
        self.part = Partition.from_bytes(state) if state else self.processor.new_partition(True)
        self.processor.serve([self.part])
        self.status.assigned({0: self.part})
        self.labels = []

    def read(self, events, age=0.0):
        start, stamp = self.part.counters.events, int(1000 * (time.time() - age))
        records = [
            Record("t", 0, start + n, stamp, None, json.dumps(event).encode())
            for n, event in enumerate(events)
        ]
        for batch in self.processor.decode(records):
            result = self.processor.process(batch, self.part)
            self.status.served(result)
            self.labels += result.answers["lda"].labels()
        self.status.update({0: self.part}, {})
        return self

    def page(self):
        return generate_latest(self.status.metrics).decode()

    def series(self, name):
        samples = (s for f in text_string_to_metric_families(self.page()) for s in f.samples)
        return {tuple(s.labels.values()): s.value for s in samples if s.name == f"streamgda_{name}"}


def test_counters_start_again_from_zero_after_a_crash_and_never_fall_in_one_process():
    first = Worker().read(events(300))
    state = first.part.to_bytes()
    first.read(events(200))
    assert Worker(state).read(events(50)).series("learned_total") == {("0",): 50}
    first.status.revoked()
    first.status.assigned({0: Partition.from_bytes(state)})
    assert first.read([]).series("learned_total") == {("0",): 500}


def test_rolling_figures_shares_gaps_and_latency():
    stream = [event | {"gap": None if n % 4 else n % 7} for n, event in enumerate(events(12_000))]
    worker = Worker().read(stream[:7000], age=30).read(stream[7000:], age=300)
    truth = [event["label"] for event in stream[-10_000:]]
    recall = recall_score(truth, worker.labels[-10_000:], pos_label=ODD)
    assert worker.series("rolling_recall")[ODD, "lda"] == pytest.approx(recall)
    assert worker.series("rolling_roc_auc")[ODD, "lda"] == pytest.approx(0.92, abs=0.01)
    share = worker.labels.count(ODD) / 11_999
    assert worker.series("predicted_share")[ODD, "lda"] == pytest.approx(share)
    assert worker.series("missing_rate") == {("heat",): 0, ("gap",): 0.75}
    buckets = worker.series("latency_seconds_bucket")
    assert [buckets[le,] for le in ("10", "60", "600", "+Inf")] == [0, 7000, 12_000, 12_000]


@pytest.mark.slow
def test_labels_are_bounded():
    wide = {f"{n}{'x' * 300}": n for n in range(120)}
    worker = Worker().read(wide | {"x": n // 8, "label": f"c{n // 8}"} for n in range(1000))
    assert len(worker.series("missing_rate")) == len(worker.series("predicted_share")) == MOST_NAMES
    assert max(map(len, worker.page().splitlines())) < 200


def test_an_alarm_is_told_once_and_not_again_after_a_restart(caplog):
    worker = Worker().read(events(1000)).read(events(1000, 1, "Heat")).read(events(500, 2, "Heat"))
    after = Worker(worker.part.to_bytes()).read(events(500, 3, "Heat"))
    (line,) = [message for message in caplog.messages if "drift" in message]
    assert re.search(r"t\[0\] offset 10\d\d.*'heat' has vanished, probably renamed to 'Heat'", line)
    assert sum(worker.series("drift_alarms_total").values()) == 1
    assert sum(after.series("drift_alarms_total").values()) == 0
    assert {*worker.series("drift_alarm_time_seconds")} == {
        ("heat", "vanished"),
        ("Heat", "appeared"),
    }


def test_each_kind_of_reject_is_logged_once_with_its_cause(caplog):
    Worker().read([*events(50), *[{"heat": "inf", "label": "usual"}] * 3])
    assert sum("'heat' is inf" in message for message in caplog.messages) == 1


def test_a_stuck_worker_is_unhealthy_unless_kafka_is_away():
    status = Status(30)
    assert (status.is_healthy(), status.is_ready()) == (True, False)
    status.assigned({})
    assert (status.is_healthy(), status.is_ready()) == (True, True)
    status.beat_time -= 100
    assert (status.is_healthy(), status.is_ready()) == (False, False)
    status.is_kafka_reachable = lambda: False
    assert (status.is_healthy(), status.is_ready()) == (True, False)
    status.is_kafka_reachable = lambda: True
    assert status.is_healthy()  # it gets time to reconnect
    status.beat()
    status.revoked()
    assert (status.is_healthy(), status.is_ready()) == (True, False)


@pytest.mark.skipif(not (shutil.which("promtool") or os.environ.get("CI")), reason="no promtool")
def test_promtool_accepts_the_metrics_and_the_alert_rules():
    page, rules = Worker().read(events(300)).page(), ROOT / "docker" / "alerts.yaml"
    subprocess.run(["promtool", "check", "metrics"], input=page.encode(), check=True)
    subprocess.run(["promtool", "check", "rules", rules], check=True)
    cases = Path(__file__).with_name("alert_cases.yaml")
    subprocess.run(["promtool", "test", "rules", cases], check=True)
    assert all(name in page for name in re.findall(r"streamgda_\w+", rules.read_text()))


def test_two_rises_of_errors_among_samples_whose_waits_end_together():
    """After a gap in the traffic, thousands of samples are scored at one event."""
    worker, wrong = Worker(), np.zeros(12_000, bool)
    wrong[3000:9000:4] = wrong[9000:] = True
    table, rows, at = Table.from_rows([{}] * 200)[0], np.arange(0), np.zeros(len(wrong), int)
    outcomes = np.ones(200, bool), at, np.arange(len(wrong)) % 2, np.arange(len(wrong)) % 2 ^ wrong
    worker.part.monitor.observe(Traffic(table, rows, *outcomes, [0, 1]))
    assert worker.read([]).read([]).series("drift_alarms_total")["errors",] == 2


def test_a_threshold_for_a_label_that_never_comes_is_logged_once(caplog):
    worker = Worker()
    worker.part.models["lda"].thresholds = {"Usual": 0.1}
    worker.read(events(1000)).read(events(10))
    assert caplog.text.count("no label has been 'Usual'") == 1
