"""Predictions and dead letters, as JSON records."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import chain, compress
from operator import attrgetter, itemgetter
from typing import Any

import msgspec

from consumers.kafka.clients import Headers, Pair, Producer
from consumers.kafka.cluster import Topic
from streamgda.events.blocks import Record
from streamgda.events.codecs.framing import VALUE_HEADER
from streamgda.files.prediction_json import encode_predictions
from streamgda.stream.results import Reject, Result

_KEPT_BYTES = 16 << 10
_MESSAGE_CHARACTERS = 500
_HEADER_FRAMING = 10  # bytes, at most

_encoder = msgspec.json.Encoder()


class Outputs:
    """Writes to the partition that a record came from, if the topics are partitioned alike."""

    def __init__(
        self,
        producer: Producer,
        source: Topic,
        predictions: Topic | None,
        dead_letters: Topic,
        size_limit: int,
        compacted: Collection[str],
    ) -> None:
        self._producer, self._source, self._compacted = producer, source, compacted
        self._predictions, self._dead_letters = predictions, dead_letters
        self._largest = size_limit - min(1024, size_limit // 4)  # room for the record's framing
        self._kept = min(_KEPT_BYTES, size_limit // 32)  # JSON may spell a byte with six

    def predict(self, result: Result) -> list[Reject]:
        """Send the predictions, and return the events of those that are too large."""
        records = result.events.records
        assert records is not None
        rejects: list[Reject] = []
        if self._predictions is None or not len(result.rows):
            return rejects
        sources = [records[row] for row in result.rows.tolist()]
        partition = sources[0].partition
        keys = [record.key for record in sources]
        values = encode_predictions(result).split(b"\n")[:-1]
        pairs: list[Pair] = list(zip(keys, values, strict=True))
        if max(map(len, values)) + max(map(len, filter(None, keys)), default=0) > self._largest:
            fits = [len(key or b"") + len(value or b"") <= self._largest for key, value in pairs]
            pairs, sources = list(compress(pairs, fits)), list(compress(sources, fits))
            reason = f"the prediction is too large for {self._predictions.name}"
            rejects = [
                Reject(result.events.position(row), "undeliverable", reason, records[row])
                for row, fit in zip(result.rows.tolist(), fits, strict=True)
                if not fit
            ]
        self._send(self._predictions, partition, pairs, sources)
        return rejects

    def reject(self, partition: int, rejects: list[Reject]) -> None:
        if letters := [self._letter(r.record, r.kind, r.reason) for r in rejects if r.record]:
            sources = [reject.record for reject in rejects if reject.record]
            self._send(self._dead_letters, partition, letters, sources)

    def flush(self) -> None:
        self._producer.flush()

    def _send(self, topic: Topic, partition: int, pairs: list[Pair], sources: list[Record]) -> None:
        target = partition if partition < topic.partitions == self._source.partitions else None
        if topic.name in self._compacted:  # it would refuse a record with no key
            pairs = [
                (f"{it.topic}/{it.partition}/{it.offset}".encode() if key is None else key, value)
                for (key, value), it in zip(pairs, sources, strict=True)
            ]
        headers = [*map(attrgetter("headers"), sources)]
        if not any(headers):
            headers = []
        elif not _all_carried(headers, self._largest - _longest(pairs)):
            rooms = (self._largest - len(key or b"") - len(value or b"") for key, value in pairs)
            headers = [*map(_carried, headers, rooms)]
        self._producer.send(topic.name, target, pairs, headers)

    def _letter(self, record: Record, kind: str, reason: str) -> Pair:
        value = record.value or b""
        letter: dict[str, Any] = {
            "kind": kind,
            "reason": reason[:_MESSAGE_CHARACTERS].encode(errors="replace").decode(),
            "topic": record.topic,
            "partition": record.partition,
            "offset": record.offset,
            "truncated": len(value) > self._kept,
        }
        try:
            letter["value"] = value[: self._kept].decode()
        except UnicodeDecodeError:
            letter["value_base64"] = value[: self._kept]
        return record.key and record.key[: self._kept], _encoder.encode(letter)


def _longest(pairs: Sequence[tuple[Any, Any]]) -> int:
    """No pair's two parts are longer together."""
    parts = (filter(None, map(itemgetter(side), pairs)) for side in (0, 1))
    return sum(max(map(len, column), default=0) for column in parts)


def _all_carried(headers: Sequence[Headers], room: int) -> bool:
    """Whether `_carried` is sure to keep them all, found with no Python for each record."""
    every = [*chain.from_iterable(headers)]
    largest = 4 * _longest(every) + _HEADER_FRAMING  # a name's letter may take four bytes
    fit = largest * max(map(len, headers)) <= room
    return fit and VALUE_HEADER not in map(itemgetter(0), every)


def _carried(headers: Headers, room: int) -> Headers:
    """The headers that fit, but not the id of the input's schema, which the output lacks."""
    kept = []
    for name, value in headers:
        size = len(name.encode()) + len(value or b"") + _HEADER_FRAMING
        if size <= room and name != VALUE_HEADER:
            kept.append((name, value))
            room -= size
    return kept
