"""The output of `kafka-console-consumer`, when it prints more than each record's value."""

import json
import re
from contextlib import suppress
from itertools import islice

from streamgda.events.blocks import Record
from streamgda.files.dumps import RecordLines
from streamgda.files.lines import LineStream

# In these patterns, ~ stands for the separator.
_POSITION = (
    rb"(?:(?:(?:Create|LogAppend)Time:(-?\d{1,18})|NO_TIMESTAMP)~)?+(?:Partition:(\d{1,9})~)?+"
    rb"(?:Offset:(\d{1,18})~)?+(?:(?:Delivery|Epoch):\w+~)*+"
)
_HEADERS = rb"(?>NO_HEADERS~|((?:[^:,\t{]*:[^:,\t]*,(?=[^:,\t{]*:))*+[^:\t{]*:.*?)~)"
_KEY = rb"(?:(\{.*?\}|(?!\{).*?)~(?=[{\0]|null$)|((?!\{).*?)~)?"
_SEPARATOR = re.compile(rb"""(\t|[^\w"'\])}\t\x80-\xff]{1,8})$""")


class ConsoleDump(RecordLines):
    """A line has a time, a position, headers and a key, any of them optional, and then a value."""

    def __init__(self, text: LineStream, separator: bytes, sample: list[bytes]) -> None:
        super().__init__(text)

        def pattern(*parts: bytes) -> re.Pattern[bytes]:
            return re.compile(b"".join(parts).replace(b"~", re.escape(separator)))

        starts = [pattern(_POSITION).sub(b"", _before_object(line), 1) for line in sample]
        starts = [start.removesuffix(separator) for start in starts if start]
        # A header is name:value, and so is a key such as user:7, but a key is alone and varies.
        signs = pattern(rb"NO_HEADERS|[^:,{]+:[^,]*,[^:,]+:|[^:{]+:(?<!~)[^\t{]*~")
        constant = len(starts) > 1 == len(set(starts)) and re.match(rb"[^:{]+:", starts[0])
        headers = _HEADERS if constant or any(map(signs.match, starts)) else b"()"
        self._line = pattern(_POSITION, headers, _KEY, b"(.*)")

    def _parse(self, line: bytes, number: int) -> Record:
        found = self._line.fullmatch(line)
        if found is None or found[7] == line:
            raise ValueError("expected a key or a position, a separator and a value")
        time, partition, offset, listed, key, other_key, value = found.groups()
        key, value = (None if text == b"null" else text for text in (key or other_key, value))
        pairs = [pair.partition(b":") for pair in listed.split(b",")] if listed else []
        headers = [(name.decode(errors="replace"), text) for name, _, text in pairs]
        position = int(partition or 0), int(offset or number), int(time or -1)
        return Record("", *position, key, value, headers or ())


def find_separator(sample: list[bytes]) -> bytes | None:
    """What stands before the JSON object that ends most lines, if anything does."""
    lines = [line for line in sample if not line.endswith(b"null") and b" deprecated" not in line]
    ends = [_SEPARATOR.search(_before_object(line)[-8:]) for line in lines]
    # The first line must be a record too: a table with JSON in its last column has a header.
    if not ends or not ends[0] or 2 * ends.count(None) > len(ends):
        return None
    return min((end[0] for end in ends if end), key=len)  # a key may end in punctuation


def _before_object(line: bytes) -> bytes:
    for opening in islice(re.finditer(rb'(?:\0.{4})?(\{\s*")', line), 8):
        with suppress(ValueError, RecursionError):
            json.loads(line[opening.start(1) :].decode(errors="replace"))
            return line[: opening.start()].lstrip(b" ")
    return b""
