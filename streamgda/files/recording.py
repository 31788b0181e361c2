"""Recordings of topics: a header line, then one JSON object for each record."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import msgspec

from streamgda.events.blocks import Record
from streamgda.events.codecs import RegisteredSchema, Schemas
from streamgda.files.base import FileError
from streamgda.files.dumps import Count, RecordLines
from streamgda.files.lines import LineStream
from streamgda.files.output import open_output

FORMAT = "streamgda-recording"
VERSION = 2


class _Version(msgspec.Struct):
    format: str
    version: int


class _Header(_Version):
    topic: str
    labels_topic: str | None = None
    registry: bool = False  # whether the records bring their schemas


class _Binary(msgspec.Struct):
    base64: bytes


class _Line(msgspec.Struct, omit_defaults=True, gc=False):
    topic: str
    partition: Count
    offset: Count
    timestamp: Count
    key: str | _Binary | None
    value: str | _Binary | None
    headers: list[tuple[str, str | _Binary | None]] = []
    schemas: dict[str, RegisteredSchema] = {}  # those that a batch is the first to use


_decode_line = msgspec.json.Decoder(_Line).decode


@contextmanager
def write_recording(
    path: str | os.PathLike[str],
    topic: str,
    labels_topic: str | None = None,
    schemas: Schemas | None = None,
) -> Iterator[Callable[[Sequence[Record]], None]]:
    """Give a function that appends records. The file appears when the block ends well."""
    encoder, stored = msgspec.json.Encoder(), set[str]()
    with open_output(path) as file:

        def write(records: Sequence[Record]) -> None:
            lines = [*map(_as_line, records)]
            if lines and schemas is not None:
                schemas.fetch(records)
                lines[0].schemas = {k: it for k, it in schemas.items() if k not in stored}
                stored.update(schemas)
            file.write(encoder.encode_lines(lines))

        header = _Header(FORMAT, VERSION, topic, labels_topic, schemas is not None)
        file.write(encoder.encode_lines([header]))
        yield write


class Recording(RecordLines):
    kind = "recording"
    _first_line = 2

    def __init__(self, text: LineStream) -> None:
        super().__init__(text)
        line = text.head.split()[0]
        try:
            version = msgspec.json.decode(line, type=_Version).version
            header = msgspec.json.decode(line, type=_Header) if version <= VERSION else None
        except ValueError as error:
            raise FileError(f"the recording's header on line 1 is damaged: {error}") from None
        if header is None:
            raise FileError(
                f"the recording has format version {version}, and this streamgda reads"
                f" up to version {VERSION}. Upgrade streamgda"
            )
        self.topic, self.labels_topic = header.topic, header.labels_topic
        self.schemas = Schemas() if header.registry else None

    def _parse(self, line: bytes, number: int) -> Record:
        it = _decode_line(line)
        if it.schemas and self.schemas is not None:
            self.schemas.update(it.schemas)
        headers = [(name, _load(value)) for name, value in it.headers]
        key, value = _load(it.key), _load(it.value)
        return Record(it.topic, it.partition, it.offset, it.timestamp, key, value, headers)


def _as_line(record: Record) -> _Line:
    headers = [(name, _store(value)) for name, value in record.headers]
    key, value = _store(record.key), _store(record.value)
    position = record.topic, record.partition, record.offset
    return _Line(*position, record.timestamp, key, value, headers)


def _store(data: bytes | None) -> str | _Binary | None:
    """Text where possible, so that a recording can be read, searched and compressed."""
    if data is None:
        return None
    try:
        return data.decode()
    except UnicodeDecodeError:
        return _Binary(data)


def _load(stored: str | _Binary | None) -> bytes | None:
    if isinstance(stored, str):
        return stored.encode()
    return None if stored is None else stored.base64
