"""How a worker is doing, for the log and for the threads that serve monitoring."""

from __future__ import annotations

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np

from consumers.kafka.clients import TopicPartition
from consumers.worker.prometheus import WorkerMetrics
from streamgda.stream.counters import Counters
from streamgda.stream.diagnosis import PATIENCE, unmet_labels
from streamgda.stream.drift.alarms import Alarm
from streamgda.stream.metrics import Score
from streamgda.stream.metrics.recent import Recent
from streamgda.stream.partition import Partition
from streamgda.stream.results import Result

STALLED_SECONDS = 60
_RESTORING_SECONDS = 600
_UPDATE_SECONDS = 1.0

log = logging.getLogger(__name__)


def totals(partitions: Iterable[Partition]) -> tuple[Counters, dict[str, Score], dict[str, Score]]:
    """The sums of the counters, of the models' scores and of the baselines' scores."""
    counters = Counters()
    scores: dict[str, Score] = {}
    baselines: dict[str, Score] = {}
    for partition in partitions:
        counters += partition.counters
        for sums, own in ((scores, partition.scores), (baselines, partition.baselines)):
            for name, score in own.items():
                sums[name] = sums.get(name, Score()) + score
    return counters, scores, baselines


def recent_figures(parts: Iterable[Partition]) -> dict[str, dict[str, float]]:
    """By model. Whole scores of many classes would be too slow to add every second."""
    recent: dict[str, Recent] = defaultdict(Recent)
    for part in parts:
        for name, score in part.scores.items():
            recent[name].merge(score.metrics["recent"], np.arange(0))
    return {name: metric.value() for name, metric in recent.items()}


class Status:
    def __init__(self, log_interval: float) -> None:
        self.metrics = WorkerMetrics()
        self.is_kafka_reachable: Callable[[], bool] = lambda: True
        self.beat_time = now = time.monotonic()
        self._outage_time = -math.inf
        self._is_serving = False
        self._records = 0
        self._log_interval = log_interval
        self._updated = self._logged = (now, 0)  # when, and how many records by then
        self._said: set[str] = set()
        self._alarms: dict[int, dict[tuple[int, str], int]] = {}  # by partition, as last seen

    def is_ready(self) -> bool:
        return self._is_serving and time.monotonic() - self.beat_time <= STALLED_SECONDS

    def is_healthy(self) -> bool:
        """A worker that waits for Kafka is healthy, since a restart would not help it."""
        patience = STALLED_SECONDS if self._is_serving else _RESTORING_SECONDS
        if time.monotonic() - self.beat_time <= patience:
            return True
        if not self.is_kafka_reachable():
            self._outage_time = time.monotonic()
        return time.monotonic() - self._outage_time <= patience

    def beat(self) -> None:
        self.beat_time = time.monotonic()

    def count(self, records: int) -> None:
        self._records += records

    def served(self, result: Result) -> None:
        self.metrics.served(result)
        for reject in result.rejects:
            if reject.kind not in self._said:
                self._said.add(reject.kind)
                log.warning("first %s reject, %s: %s", reject.kind, reject.position, reject.reason)

    def checkpointed(self) -> None:
        self.metrics.checkpoint_time = time.monotonic()

    def assigned(self, parts: Mapping[int, Partition]) -> None:
        """These partitions are restored, and nothing of them has been processed yet."""
        self.metrics.follow(parts)
        self._alarms = {number: _sizes(part.monitor.alarms) for number, part in parts.items()}
        self._is_serving = True
        if parts:
            log.info("reading partitions %s", ", ".join(map(str, parts)))
        else:
            log.info("idle: other workers have all the partitions")

    def revoked(self) -> None:
        self._is_serving = False
        self._tell_alarms(self.metrics.partitions)
        self.update({}, {})

    def due(self) -> bool:
        return time.monotonic() - self._updated[0] >= _UPDATE_SECONDS

    def update(self, parts: Mapping[int, Partition], lags: Mapping[TopicPartition, int]) -> None:
        self._tell_alarms(parts)
        counters = sum((part.counters for part in parts.values()), Counters())
        recent = recent_figures(parts.values())
        self.metrics.update(parts, lags, self._rate(self._updated), recent)
        self._updated = time.monotonic(), self._records
        self._warn(parts.values(), counters)
        if self._updated[0] - self._logged[0] >= self._log_interval:
            accuracies = {name: figures["recent_accuracy"] for name, figures in recent.items()}
            figures = [
                f"{self._rate(self._logged):,.0f} records/s",
                f"lag {sum(lags.values()):,}",
                f"learned {counters.learned:,}",
                f"rejected {counters.rejected:,}",
                f"waiting {sum(len(part.waiting.samples) for part in parts.values()):,}",
                *(f"{name} {hits:.1%}" for name, hits in accuracies.items() if hits >= 0),
            ]
            log.info("%s", ", ".join(figures))
            self._logged = self._updated

    def _rate(self, since: tuple[float, int]) -> float:
        return (self._records - since[1]) / max(time.monotonic() - since[0], 1e-3)

    def _tell_alarms(self, parts: Mapping[int, Partition]) -> None:
        for number, part in parts.items():
            alarms, told = part.monitor.alarms, self._alarms.get(number, {})
            self._alarms[number] = _sizes(alarms)
            for alarm in alarms:
                known = told.get(_key(alarm), 0)
                if known < len(alarm.changes):
                    news = replace(alarm, changes=alarm.changes[known:])
                    log.warning("drift at %s%s", news, " (the same episode)" * bool(known))
                    self.metrics.alarmed(news, is_new=not known)

    def _warn(self, parts: Collection[Partition], counters: Counters) -> None:
        models = [model for part in parts for model in part.models.values()]
        notes = [note for model in models for note in model.notes]
        if counters.learned >= PATIENCE:
            notes += unmet_labels(models)
        if sum(len(part.waiting.labels) for part in parts) > 100 and not counters.joined:
            notes.append(
                "labels wait, and none has found its sample. Unless they come first, check "
                "that a label's key or --id field is spelt as its sample's is"
            )
        if counters.expired:
            notes.append("some samples waited longer than --max-wait, and were dropped unlabelled")
        if counters.evicted:
            notes.append("some samples were dropped unlabelled, to stay within --max-waiting")
        for note in notes:
            if note not in self._said:
                self._said.add(note)
                log.warning("%s", note)


def _key(alarm: Alarm) -> tuple[int, str]:
    return alarm.event, alarm.changes[0].kind


def _sizes(alarms: Iterable[Alarm]) -> dict[tuple[int, str], int]:
    return {_key(alarm): len(alarm.changes) for alarm in alarms}
