"""The output of `kcat -J`."""

import json
from typing import Any

import msgspec

from streamgda.events.blocks import Record
from streamgda.files.dumps import Count, RecordLines


class _KcatLine(msgspec.Struct):
    topic: str
    partition: Count
    offset: Count
    payload: Any
    ts: Count = -1
    key: Any = None
    headers: list[str | None] | dict[str, str | None] = []


class KcatDump(RecordLines):
    @staticmethod
    def wrote(line: bytes) -> bool:
        try:
            _decode(line)
        except (ValueError, RecursionError):
            return False
        return True

    def _parse(self, line: bytes, number: int) -> Record:
        parsed = _decode(line)
        flat = parsed.headers
        pairs = flat.items() if isinstance(flat, dict) else zip(flat[::2], flat[1::2], strict=True)
        headers = [(name or "", _as_bytes(value)) for name, value in pairs]
        key, value = _as_bytes(parsed.key), _as_bytes(parsed.payload)
        return Record(parsed.topic, parsed.partition, parsed.offset, parsed.ts, key, value, headers)


def _decode(line: bytes) -> _KcatLine:
    # kcat copies binary bytes into its strings. Of the parsers only `json` lets them through.
    return msgspec.convert(json.loads(line.decode(errors="surrogateescape")), _KcatLine)


def _as_bytes(value: Any) -> bytes | None:
    if value is None:
        return None
    text = value if isinstance(value, str) else json.dumps(value)  # decoded from Avro
    return text.encode(errors="surrogateescape")
