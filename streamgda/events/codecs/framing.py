"""Schema Registry's wire format: which schema wrote a key or value, and the codec for it."""

from __future__ import annotations

import importlib
import uuid
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

from streamgda.errors import SettingsError
from streamgda.events.blocks import Record
from streamgda.events.codecs import Codec, Schemas, UnusableError
from streamgda.events.codecs.json import decode_json

KEY_HEADER, VALUE_HEADER = "__key_schema_id", "__value_schema_id"
_MODULES = {"AVRO": "avro", "PROTOBUF": "protobuf", "JSON": "json"}

Headers = Sequence[tuple[str, bytes | None]]


def unframe(data: bytes, headers: Headers, header: str) -> tuple[str | None, bytes]:
    """The schema's id or GUID, from a header or else the data's first bytes; and the body.

    >>> unframe(b"\\0\\0\\0\\0\\7body", (), VALUE_HEADER), unframe(b"{}", (), VALUE_HEADER)
    (('7', b'body'), (None, b'{}'))
    """
    for name, frame in headers:
        if name == header and frame:  # Protobuf's message indexes follow the id
            if frame[0] == 1 and len(frame) >= 17:
                return str(uuid.UUID(bytes=frame[1:17])), frame[17:] + data
            data = frame + data if frame[0] == 0 else data
            break
    if len(data) >= 5 and not data[0]:
        return _id_in(data[:5]), data[5:]
    return None, data


@lru_cache(1024)
def _id_in(start: bytes) -> str:
    return str(int.from_bytes(start))


def schema_ids(records: Sequence[Record], header: str) -> Counter[str]:
    """How many of the records' keys, or values, name each schema."""
    datas = list(map(attrgetter("key" if header == KEY_HEADER else "value"), records))
    if any(map(attrgetter("headers"), records)):
        pairs = zip(datas, records, strict=True)
        found = (unframe(data, r.headers, header)[0] for data, r in pairs if data is not None)
        return Counter(filter(None, found))
    starts = Counter([data[:5] for data in datas if data and not data[0]])
    return Counter({it: n for start, n in starts.items() if (it := unframe(start, (), header)[0])})


def frame(schema_id: int, body: bytes) -> bytes:
    return b"\0" + schema_id.to_bytes(4) + body


class Codecs:
    """Reads keys and values by their own schemas. Without `schemas`, only JSON can be read."""

    def __init__(self, schemas: Schemas | None) -> None:
        self._schemas = schemas
        self._codecs: dict[str, Codec | str] = {}  # or why the schema has none

    def decode(self, data: bytes, headers: Headers = (), header: str = VALUE_HEADER) -> Any:
        schema_id, body = unframe(data, headers, header)
        if schema_id is None:
            return decode_json(body)
        if self._schemas is None:
            return _without_schema(schema_id, body)
        codec = self._codecs.get(schema_id) or self._make(schema_id, self._schemas)
        if isinstance(codec, str):
            raise UnusableError("bad_schema", codec)
        try:
            return codec(body)
        except UnusableError:
            raise
        except Exception as error:  # the libraries raise a dozen kinds on damaged bytes
            reason = f"the value does not fit schema {schema_id}: {error or type(error).__name__}"
            raise UnusableError("bad_encoding", reason) from None

    def _make(self, schema_id: str, schemas: Schemas) -> Codec | str:
        if (schema := schemas.get(schema_id)) is None:
            raise UnusableError("unknown_schema", f"the registry has no schema {schema_id}")
        try:
            module = importlib.import_module(f"{__package__}.{_MODULES[schema.type]}")
            self._codecs[schema_id] = module.make_codec(schema)
        except ImportError:
            message = f"reading {schema.type.title()} needs: pip install 'streamgda[registry]'"
            raise SettingsError(message) from None
        except OSError:  # a fault of this machine, for which no record is given up
            raise
        except Exception as error:
            self._codecs[schema_id] = f"schema {schema_id} cannot be used: {error}"
        return self._codecs[schema_id]


def _without_schema(schema_id: str, body: bytes) -> Any:
    try:
        return decode_json(body)
    except UnusableError:
        if body.lstrip().startswith(b"{"):
            raise
    raise UnusableError(
        "not_json",
        f"Schema Registry schema {schema_id} has an Avro or Protobuf body; "
        "give --schema-registry URL to `consume` or `record`",
    )
