"""Refusing a wrong target or an unusable topic, before a new group stores anything."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from itertools import chain, repeat

from consumers.kafka.clients import Consumer, TopicPartition, open_consumer
from consumers.kafka.cluster import Cluster
from consumers.worker.job import Job
from streamgda.errors import LimitError
from streamgda.events.blocks import Record
from streamgda.models.base import Model
from streamgda.stream.diagnosis import PATIENCE, UnusableStreamError
from streamgda.stream.processor import Processor

_ROUNDS = 50  # of windows, spread evenly over each partition
_LEAST_WINDOW = 100
_FEW_LABELS = 10


def survey(
    job: Job, cluster: Cluster, models: Mapping[str, Model], starts: Mapping[TopicPartition, int]
) -> None:
    """Raise if no stretch of the topics is of use. As a rule, the first one settles it."""
    beginnings, ends = cluster.beginnings(starts), cluster.ends(starts)
    spans = {tp: range(max(at, beginnings[tp]), ends[tp]) for tp, at in starts.items()}
    labels = sum(len(span) for tp, span in spans.items() if tp.topic == job.labels_topic)
    unjudged = job.labels_topic if labels < (_FEW_LABELS if job.until_end else PATIENCE) else None
    spans = {tp: span for tp, span in spans.items() if span and tp.topic != unjudged}
    if sum(map(len, spans.values())) < (1 if job.until_end else PATIENCE):
        return  # what comes later may be of another kind
    size = max(_LEAST_WINDOW, PATIENCE // len(spans))
    rounds = min(_ROUNDS, math.ceil(max(map(len, spans.values())) / size))
    (name, model), refusals = next(iter(models.items())), []
    with contextlib.closing(open_consumer(cluster.connection, group=job.group)) as consumer:
        for turn in range(rounds):
            windows = {
                tp: span[max(0, len(span) - size) * turn // max(1, rounds - 1) :][:size]
                for tp, span in spans.items()
            }
            batches = _read(cluster, consumer, windows)
            # One partition's odd records must not outvote another that has plenty of good labels.
            for records, least in [([*chain(*batches)], 0), *zip(batches, repeat(_LEAST_WINDOW))]:
                try:
                    if _count_labels(job.new_processor({name: model.copy()}), records) >= least:
                        return
                except (UnusableStreamError, LimitError) as refusal:
                    refusals.append(refusal)
    raise refusals[0]


def _count_labels(processor: Processor, records: list[Record]) -> int:
    partition = processor.new_partition(seeded=True)
    for events in processor.decode(records):
        processor.process(events, partition)
    processor.diagnosis.check([partition], final=True)
    return partition.counters.labels


def _read(
    cluster: Cluster, consumer: Consumer, windows: Mapping[TopicPartition, range]
) -> list[list[Record]]:
    found: dict[TopicPartition, list[Record]] = {tp: [] for tp in windows}
    consumer.start({tp: window.start for tp, window in windows.items()})
    for tp, records in cluster.read_to(consumer, {tp: span.stop for tp, span in windows.items()}):
        found[tp] += [record for record in records if record.offset in windows[tp]]
        if records[-1].offset >= windows[tp].stop:
            consumer.pause(tp)
    return list(found.values())
