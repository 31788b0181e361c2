"""JSON, as any program writes it."""

import json
from typing import Any

import msgspec

from streamgda.events.codecs import UnusableError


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
