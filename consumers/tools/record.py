"""Reading a range of topics, for a recording."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from consumers.kafka.clients import Place, open_reader
from consumers.kafka.cluster import Cluster
from consumers.kafka.connection import Start
from consumers.worker.feed import BUFFER_BYTES, Feed
from streamgda.events.blocks import Record

_NO_END = 1 << 63


@dataclass(frozen=True)
class Span:
    """Every bound that is given applies. Ends are exclusive, and offsets hold in each place."""

    start: Start = "earliest"
    end: int | None = None
    start_offset: int = 0
    end_offset: int | None = None
    count: int | None = None
    wait: bool = False  # for records that are not there yet


def read_span(
    cluster: Cluster, places: list[Place], span: Span, stop: threading.Event
) -> Iterator[list[Record]]:
    """Yield the records in timestamp order, each place in its own order."""
    ends = cluster.ends(places)
    starts = {
        place: max(offset, min(span.start_offset, ends[place]))
        for place, offset in cluster.offsets_at(places, span.start).items()
    }
    stops = _stops(cluster, ends, span)
    remaining = span.count or _NO_END
    with contextlib.closing(open_reader(cluster.connection)) as reader:
        reader.start(starts)
        feed = Feed(reader, starts, BUFFER_BYTES // len(places))
        while remaining and not stop.is_set():
            feed.pass_gaps(ends)
            if all(offset >= stops[place] for place, offset in feed.offsets.items()):
                return
            polled = reader.poll(0.2)
            if span.wait or not polled:  # this also ends the wait for a broker that is gone
                ends = cluster.ends(places)
                stops = _stops(cluster, ends, span) if span.wait else stops
            for place, records in polled.items():
                feed.add(place, records)
            while remaining and (released := feed.release(ends)):
                kept = _within(released, span.start_offset, stops)[:remaining]
                remaining -= len(kept)
                yield kept


def _stops(cluster: Cluster, ends: Mapping[Place, int], span: Span) -> dict[Place, int]:
    if span.end is not None and span.end <= time.time() * 1000:
        stops = cluster.offsets_at(ends, span.end)
    else:
        stops = dict.fromkeys(ends, _NO_END) if span.wait else dict(ends)
    last = _NO_END if span.end_offset is None else span.end_offset
    return {place: min(offset, last) for place, offset in stops.items()}


def _within(records: list[Record], first: int, stops: Mapping[Place, int]) -> list[Record]:
    return [r for r in records if first <= r.offset < stops[Place(r.topic, r.partition)]]
