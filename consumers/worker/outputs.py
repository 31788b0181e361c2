"""Predictions and dead letters, as JSON records."""

from __future__ import annotations

from collections.abc import Hashable
from itertools import repeat
from typing import Any

import msgspec

from consumers.kafka.clients import Pair, Producer
from consumers.kafka.cluster import Topic
from streamgda.events.blocks import Record
from streamgda.stream.results import Answers, Result

_KEPT_BYTES = 16 << 10
_MESSAGE_CHARACTERS = 500

_encoder = msgspec.json.Encoder()


class _Answer(msgspec.Struct, gc=False):
    label: Any
    probabilities: dict[str, float]


class _Prediction(msgspec.Struct, omit_defaults=True, gc=False):
    id: Any
    label: Any
    probabilities: dict[str, float]
    model_version: int
    topic: str
    partition: int
    offset: int
    models: dict[str, _Answer] | None = None


class Outputs:
    """Writes to the partition that a record came from, if the topics are partitioned alike."""

    def __init__(
        self,
        producer: Producer,
        source: Topic,
        predictions: Topic | None,
        dead_letters: Topic,
        size_limit: int,
    ) -> None:
        self._producer, self._source = producer, source
        self._predictions, self._dead_letters = predictions, dead_letters
        self._largest = size_limit - min(1024, size_limit // 4)  # room for the record's framing
        self._kept = min(_KEPT_BYTES, size_limit // 32)  # JSON may spell a byte with six

    def predict(self, result: Result) -> list[Pair]:
        """Send the predictions, and return the dead letters."""
        records = result.events.records
        assert records is not None
        letters = [self._letter(records[r.row], r.kind, r.reason) for r in result.rejects]
        if self._predictions is None or not len(result.rows):
            return letters
        sources = [records[row] for row in result.rows.tolist()]
        keys, values = [record.key for record in sources], _encode(result, sources)
        pairs: list[Pair] = list(zip(keys, values, strict=True))
        if max(map(len, values)) + max(map(len, filter(None, keys)), default=0) > self._largest:
            fits = [len(key or b"") + len(value or b"") <= self._largest for key, value in pairs]
            pairs = [pair for pair, fit in zip(pairs, fits, strict=True) if fit]
            reason = f"the prediction is too large for {self._predictions.name}"
            letters += [
                self._letter(record, "undeliverable", reason)
                for record, fit in zip(sources, fits, strict=True)
                if not fit
            ]
        self._send(self._predictions, sources[0].partition, pairs)
        return letters

    def reject(self, partition: int, letters: list[Pair]) -> None:
        self._send(self._dead_letters, partition, letters)

    def flush(self) -> None:
        self._producer.flush()

    def _send(self, topic: Topic, partition: int, pairs: list[Pair]) -> None:
        alike = partition < topic.partitions == self._source.partitions
        self._producer.send(topic.name, partition if alike else None, pairs)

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


def _encode(result: Result, sources: list[Record]) -> list[bytes]:
    """The first model's answer is at the top, and with several models all are under `models`."""
    columns = {name: (a.labels(), _distributions(a)) for name, a in result.answers.items()}
    models: Any = repeat(None)
    if len(columns) > 1:
        answers = zip(*(map(_Answer, *pair) for pair in columns.values()), strict=True)
        models = (dict(zip(columns, row, strict=True)) for row in answers)
    ids = result.events.ids
    predictions = map(
        _Prediction,
        repeat(None) if ids is None else ids[result.rows].tolist(),
        *next(iter(columns.values())),
        result.versions.tolist(),
        repeat(sources[0].topic),
        repeat(sources[0].partition),
        [record.offset for record in sources],
        models,
    )
    return _encoder.encode_lines(predictions).split(b"\n")[:-1]


def _distributions(answers: Answers) -> list[dict[str, float]]:
    names = [_name(label) for label in answers.classes]
    rows = answers.probabilities.tolist()
    if answers.known.min() < len(names):
        rows = [row[:known] for row, known in zip(rows, answers.known.tolist(), strict=True)]
    return list(map(dict, map(zip, repeat(names), rows)))


def _name(label: Hashable) -> str:
    """JSON keys are text."""
    return label if isinstance(label, str) else _encoder.encode(label).decode()
