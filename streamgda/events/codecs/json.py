"""JSON, as any program writes it."""

import json
from typing import Any

import msgspec

from streamgda.events.codecs import Codec, RegisteredSchema, UnusableError
from streamgda.events.codecs.connect import converter


def decode_json(body: bytes) -> Any:
    try:
        try:
            return msgspec.json.decode(body)
        except msgspec.DecodeError:
            # Python's own encoder writes NaN and Infinity, which only its own decoder reads.
            document = json.loads(body.decode("utf-8-sig"))
            msgspec.json.encode(document)  # it also lets through text that cannot be stored
            return document
    except RecursionError:
        raise UnusableError("too_deep", "the value is nested too deeply") from None
    except ValueError as error:
        cause = "it is not UTF-8 text" if isinstance(error, UnicodeError) else error
        raise UnusableError("not_json", f"the value is not JSON: {cause}") from None


def make_codec(schema: RegisteredSchema) -> Codec:
    """JSON needs its schema only for the types that Kafka Connect has marked in it."""
    convert = (
        converter(_as_connect(json.loads(schema.text))) if '"connect.' in schema.text else None
    )
    return (lambda body: convert(decode_json(body))) if convert else decode_json


def _as_connect(schema: dict[str, Any]) -> dict[str, Any]:
    choices = [one for one in schema.get("oneOf", ()) if one.get("type") != "null"]
    if len(choices) == 1:
        return _as_connect(choices[0])
    fields = schema.get("properties", {}).items()
    return {
        "name": schema.get("title"),
        "parameters": schema.get("connect.parameters"),
        "items": "items" in schema and _as_connect(schema["items"]),
        "fields": [_as_connect(field) | {"field": name} for name, field in fields],
    }
