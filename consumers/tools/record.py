"""Reading a range of topics, for a recording."""

from __future__ import annotations

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from consumers.errors import StoppedError
from consumers.kafka.clients import TopicPartition, open_consumer
from consumers.kafka.cluster import Cluster
from consumers.kafka.connection import Start
from consumers.worker.merge import BUFFER_BYTES, TimestampMerge
from streamgda.events.blocks import Record
from streamgda.events.codecs.framing import VALUE_HEADER, schema_ids

_NO_END = 1 << 63

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Span:
    """Every bound that is given applies. Ends are exclusive, and offsets hold in each partition."""

    start: Start = "earliest"
    end: int | None = None
    start_offset: int = 0
    end_offset: int | None = None
    count: int | None = None
    wait: bool = False  # for records that are not there yet


def save_span(
    cluster: Cluster,
    tps: list[TopicPartition],
    span: Span,
    stop: threading.Event,
    write: Callable[[list[Record]], None],
    has_registry: bool,
) -> int:
    """Write the records and count them. A stop ends even a wait for the registry."""
    saved, framed = 0, False
    with contextlib.suppress(StoppedError):
        for records in read_span(cluster, tps, span, stop):
            write(records)
            saved += len(records)
            framed = framed or bool(schema_ids(records[:10], VALUE_HEADER))
    if framed and not has_registry:
        log.warning("these values name schemas: give --schema-registry to record those too")
    return saved


def read_span(
    cluster: Cluster, tps: list[TopicPartition], span: Span, stop: threading.Event
) -> Iterator[list[Record]]:
    """Yield the records in timestamp order, each partition in its own order."""
    ends = cluster.ends(tps)
    starts = {
        tp: max(offset, min(span.start_offset, ends[tp]))
        for tp, offset in cluster.offsets_at(tps, span.start).items()
    }
    stops = _stops(cluster, ends, span)
    remaining = span.count or _NO_END
    with contextlib.closing(open_consumer(cluster.connection)) as consumer:
        consumer.start(starts)
        merge = TimestampMerge(consumer, starts, BUFFER_BYTES // len(tps))
        while remaining and not stop.is_set():
            merge.pass_gaps(ends)
            if all(offset >= stops[tp] for tp, offset in merge.offsets.items()):
                return
            polled = consumer.poll(0.2)
            if span.wait or not polled:  # this also ends the wait for a broker that is gone
                ends = cluster.ends(tps)
                stops = _stops(cluster, ends, span) if span.wait else stops
            for tp, records in polled.items():
                merge.add(tp, records)
            while remaining and (released := merge.release(ends)):
                kept = _within(released, span.start_offset, stops)[:remaining]
                remaining -= len(kept)
                yield kept


def _stops(
    cluster: Cluster, ends: Mapping[TopicPartition, int], span: Span
) -> dict[TopicPartition, int]:
    if span.end is not None and span.end <= time.time() * 1000:
        stops = cluster.offsets_at(ends, span.end)
    else:
        stops = dict.fromkeys(ends, _NO_END) if span.wait else dict(ends)
    last = _NO_END if span.end_offset is None else span.end_offset
    return {tp: min(offset, last) for tp, offset in stops.items()}


def _within(records: list[Record], first: int, stops: Mapping[TopicPartition, int]) -> list[Record]:
    return [r for r in records if first <= r.offset < stops[TopicPartition(r.topic, r.partition)]]
