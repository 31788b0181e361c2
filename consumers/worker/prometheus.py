"""What Prometheus reads. The worker's thread updates it, and the server's threads collect it."""

from __future__ import annotations

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from consumers.kafka.clients import TopicPartition
from streamgda.stream.counters import COUNTERS
from streamgda.stream.drift.alarms import KINDS, Alarm
from streamgda.stream.metrics import CLASS_FIGURES, Score
from streamgda.stream.partition import Partition
from streamgda.stream.results import Result

MOST_NAMES = 100  # classes or features that get a series of their own, and letters in a name
_SHARE_MEMORY = 10_000  # predictions
_LATENCIES = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600, 3600, float("inf")]
Series = Mapping[tuple[Any, ...], float]  # by the values of the labels


class WorkerMetrics(Collector):
    """Counters hold what this process did. A partition's own would fall back after a crash."""

    def __init__(self) -> None:
        self.checkpoint_time = time.monotonic()
        self._families: list[Metric] = []  # replaced, and never changed
        self._latest: list[dict[str, Score]] = []
        self._counting = threading.Lock()  # a latest score counts when it is first read
        self.partitions: Mapping[int, Partition] = {}
        self._last: Counter[tuple[Any, ...]] = Counter()
        self._counts: Counter[tuple[Any, ...]] = Counter()  # by name, and then the labels
        self._answers: dict[tuple[str, Any], list[Any]] = defaultdict(list)  # by model, classes
        self._stamps: list[tuple[float, Any]] = []
        self._predicted: dict[str, Counter[Any]] = defaultdict(Counter)
        self._latencies, self._latency_sum = np.zeros(len(_LATENCIES), np.int64), 0.0
        self._alarms = Counter(dict.fromkeys(KINDS, 0))
        self._alarm_times: dict[tuple[str, str], float] = {}

    def follow(self, partitions: Mapping[int, Partition]) -> None:
        """Add what the partitions so far have counted, and go on from where these are."""
        self._counts.update({key: n - self._last[key] for key, n in self._read_counters()})
        self.partitions = dict(partitions)
        self._last = Counter(dict(self._read_counters()))

    def _read_counters(self) -> Iterator[tuple[tuple[Any, ...], int]]:
        for number, part in self.partitions.items():
            yield from (((name, number), getattr(part.counters, name)) for name in _PLAIN)
            yield from ((("rejected", number, k), n) for k, n in part.counters.reasons.items())

    def served(self, result: Result) -> None:
        """Batches may be tiny, so they are counted together at the next update."""
        for name, answers in result.answers.items():
            self._answers[name, tuple(answers.classes)].append(answers.best)
        if result.events.times is not None:
            self._stamps.append((time.time(), result.events.times[result.rows]))

    def _count_served(self) -> None:
        for (name, classes), best in self._answers.items():
            counts = np.bincount(np.concatenate(best) + 1)[1:].tolist()
            self._predicted[name].update(dict(zip(classes, counts, strict=False)))
        if self._stamps:
            times, batches = zip(*self._stamps, strict=True)
            stamps = np.concatenate(batches)
            waits = (np.repeat(times, [*map(len, batches)]) - stamps / 1000)[stamps >= 0].clip(0)
            np.add.at(self._latencies, np.searchsorted(_LATENCIES, waits), 1)
            self._latency_sum += waits.sum()
        self._answers, self._stamps = defaultdict(list), []

    def alarmed(self, alarm: Alarm, is_new: bool) -> None:
        self._alarms[alarm.changes[0].kind] += is_new
        times = {(one.kind, one.feature or ""): time.time() for one in alarm.changes}
        older = (item for item in self._alarm_times.items() if item[0] not in times)
        self._alarm_times = dict(islice([*times.items(), *older], MOST_NAMES))

    def update(
        self,
        partitions: Mapping[int, Partition],
        lags: Mapping[TopicPartition, int],
        rate: float,
        recent: Mapping[str, Mapping[str, float]],
    ) -> None:
        self.follow(partitions)
        self._count_served()
        parts = partitions.items()
        self._latest = [{k: score.latest() for k, score in p.scores.items()} for _, p in parts]
        samples = {(n,): len(part.waiting.samples) for n, part in parts}
        labels = {(n,): len(part.waiting.labels) for n, part in parts}
        hits, losses = ({(m,): r[f"recent_{k}"] for m, r in recent.items()} for k in _ROLLING)
        gauges: list[tuple[str, str, str, Any]] = [
            ("records_per_second", "Over the last second", "", {(): rate}),
            ("lag", "Offsets still to read", "topic partition", lags),
            ("waiting_samples", "Samples that wait for a label", "partition", samples),
            ("waiting_labels", "Labels that wait for a sample", "partition", labels),
            ("rolling_accuracy", "Of the latest scored predictions", "model", hits),
            ("rolling_log_loss", "Of the latest scored predictions", "model", losses),
            ("predicted_share", "Of the latest predictions", "model class", self._shares()),
            ("missing_rate", "Of the latest samples", "feature", self._missing_rates()),
            ("drift_alarm_time_seconds", "Of the latest alarm", "kind feature", self._alarm_times),
        ]
        self._families = [*(_family(*gauge) for gauge in gauges), *self._counters()]

    def _shares(self) -> Series:
        shares: dict[tuple[Any, ...], float] = {}
        for name, counts in self._predicted.items():
            if total := counts.total():
                shares |= {(name, label): n / total for label, n in counts.most_common(MOST_NAMES)}
                fading = min(1, _SHARE_MEMORY / total)
                self._predicted[name] = Counter({k: n * fading for k, n in counts.items()})
        return shares

    def _missing_rates(self) -> Series:
        rates = defaultdict(list)
        for part in self.partitions.values():
            for name, rate in part.monitor.missing_rates().items():
                rates[name].append(rate)
        return {(name,): sum(each) / len(each) for name, each in islice(rates.items(), MOST_NAMES)}

    def _counters(self) -> Iterator[Metric]:
        for name, about in COUNTERS.items():
            counts = {key[1:]: count for key, count in self._counts.items() if key[0] == name}
            labels = "partition" if name in _PLAIN else "partition reason"
            yield _family(name, f"How many: {about['text']}", labels, counts, CounterMetricFamily)
        alarms = {(kind,): count for kind, count in self._alarms.items()}
        yield _family("drift_alarms", "By the clearest change", "kind", alarms, CounterMetricFamily)
        bounds = [f"{bound:g}".replace("inf", "+Inf") for bound in _LATENCIES]
        buckets = list(zip(bounds, self._latencies.cumsum().tolist(), strict=True))
        text = "From a sample's timestamp to its prediction"
        yield HistogramMetricFamily("streamgda_latency_seconds", text, buckets, self._latency_sum)

    def collect(self) -> Iterator[Metric]:
        yield from self._families
        age = time.monotonic() - self.checkpoint_time
        yield _family("checkpoint_age_seconds", "Since the last checkpoint", "", {(): age})
        totals: dict[str, Score] = defaultdict(Score)
        with self._counting:
            for scores in self._latest:
                for name, score in scores.items():
                    totals[name] += score if len(score.classes) <= MOST_NAMES else Score()
        rows = {(name, k): x for name, total in totals.items() for k, x in total.per_class.items()}
        for name in CLASS_FIGURES:
            series = {key: figures[name] for key, figures in rows.items()}
            yield _family(
                f"rolling_{name}", "Of the latest scored predictions", "model class", series
            )


_PLAIN = [name for name in COUNTERS if name != "rejected"]
_ROLLING = ("accuracy", "log_loss")


def _family(
    name: str, text: str, labels: str, series: Series, kind: Any = GaugeMetricFamily
) -> Metric:
    family = kind(f"streamgda_{name}", text, labels=labels.split())
    # Names that are cut may become equal, and a repeated series would spoil the whole page.
    cut = {tuple(str(part)[:MOST_NAMES] for part in key): x for key, x in series.items()}
    for key, value in cut.items():
        family.add_metric(key, value)
    return family  # type: ignore[no-any-return]
