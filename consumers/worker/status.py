"""How a worker is doing, for the log and for the threads that serve monitoring."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from consumers.kafka.clients import TopicPartition
from streamgda.stream.counters import Counters
from streamgda.stream.metrics import Score
from streamgda.stream.metrics.recent import Recent
from streamgda.stream.partition import Partition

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


@dataclass(frozen=True)
class Reading:
    """The worker's own partitions at one moment. It is replaced, and never changed."""

    counters: Mapping[int, Counters] = field(default_factory=dict)
    waiting: Mapping[int, tuple[int, int]] = field(default_factory=dict)  # samples, labels
    lags: Mapping[TopicPartition, int] = field(default_factory=dict)
    recent: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # accuracy, log loss
    rate: float = 0.0


class Status:
    def __init__(self, log_interval: float) -> None:
        self.reading = Reading()
        self.records = 0
        self.beat_time = self.checkpoint_time = now = time.monotonic()
        self._log_interval = log_interval
        self._updated = self._logged = (now, 0)  # when, and how many records by then
        self._said: set[str] = set()

    def beat(self) -> None:
        self.beat_time = time.monotonic()

    def count(self, records: int) -> None:
        self.records += records

    def checkpointed(self) -> None:
        self.checkpoint_time = time.monotonic()

    def assigned(self, parts: Mapping[int, Partition]) -> None:
        if parts:
            log.info("reading partitions %s", ", ".join(map(str, parts)))
        else:
            log.info("idle: other workers have all the partitions")

    def due(self) -> bool:
        return time.monotonic() - self._updated[0] >= _UPDATE_SECONDS

    def update(self, parts: Mapping[int, Partition], lags: Mapping[TopicPartition, int]) -> None:
        counters = sum((part.counters for part in parts.values()), Counters())
        recent: dict[str, Recent] = {}
        for part in parts.values():
            for name, score in part.scores.items():
                recent.setdefault(name, Recent()).merge(score.metrics["recent"], np.arange(0))
        self.reading = Reading(
            counters={n: Counters() + part.counters for n, part in parts.items()},
            waiting={n: (len(p.waiting.samples), len(p.waiting.labels)) for n, p in parts.items()},
            lags=lags,
            recent={name: tuple(one.value().values()) for name, one in recent.items()},
            rate=self._rate(self._updated),
        )
        self._updated = time.monotonic(), self.records
        self._warn(parts.values(), counters)
        if self._updated[0] - self._logged[0] >= self._log_interval:
            log.info("%s", self._line(counters))
            self._logged = self._updated

    def _rate(self, since: tuple[float, int]) -> float:
        return (self.records - since[1]) / max(time.monotonic() - since[0], 1e-3)

    def _line(self, counters: Counters) -> str:
        reading = self.reading
        figures = [
            f"{self._rate(self._logged):,.0f} records/s",
            f"lag {sum(reading.lags.values()):,}",
            f"learned {counters.learned:,}",
            f"rejected {counters.rejected:,}",
            f"waiting {sum(samples for samples, _ in reading.waiting.values()):,}",
        ]
        figures += [f"{name} {hits:.1%}" for name, (hits, _) in reading.recent.items() if hits >= 0]
        return ", ".join(figures)

    def _warn(self, parts: Iterable[Partition], counters: Counters) -> None:
        notes = [note for part in parts for model in part.models.values() for note in model.notes]
        early = sum(labels for _, labels in self.reading.waiting.values())
        if counters.unmatched_labels or early > max(100, counters.joined):
            notes.append(
                "some labels find no sample. A label must reach its sample's partition: give both "
                "one key and one partitioner (librdkafka hashes with CRC32, Java and kafka-python "
                "with murmur2). Adding partitions parts them too"
            )
        if counters.expired or counters.evicted:
            notes.append("some samples were dropped unlabelled: see --max-wait and --max-waiting")
        for note in notes:
            if note not in self._said:
                self._said.add(note)
                log.warning("%s", note)
