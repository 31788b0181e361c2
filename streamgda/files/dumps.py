"""Files with one Kafka record a line: the dumps of `kcat -J` and `kafka-console-consumer`."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import msgspec

from streamgda.events.blocks import Block, Record
from streamgda.files.base import Reader, only_broken
from streamgda.files.text import Text, as_bytes

Count = Annotated[int, msgspec.Meta(ge=-1, le=2**63 - 1)]  # as Kafka's positions and times are

# What the console consumer puts before a value when told to print keys, times and the like.
CONSOLE_LINE = re.compile(
    r"(?:(?:(?:Create|LogAppend)Time:(?P<time>-?\d{1,18})|NO_TIMESTAMP)\t)?"
    r"(?:Partition:(?P<partition>\d{1,9})\t)?(?:Offset:(?P<offset>\d{1,18})\t)?"
    r"(?:(?P<key>\{[^\t]*\}|(?!\{)[^\t]*)\t){0,4}(?<=\t)(?P<value>.*)"
)


class RecordLines(Reader):
    """Reads a record from each line, and reports the lines that hold none."""

    kind = "dump"
    _first_line = 1

    def __init__(self, text: Text) -> None:
        super().__init__()
        self._text = text

    def _parse(self, line: str, number: int) -> Record:
        """Raises ValueError for a line that is no record."""
        raise NotImplementedError

    def _blocks(self, exact: Callable[[str], bool] | None) -> Iterator[Block]:
        for lines in self._text.blocks():
            records, broken = [], {}
            for number, line in enumerate(lines.split(), lines.first):
                if number >= self._first_line and line.strip():
                    try:
                        records.append(self._parse(line, number))
                    except (ValueError, RecursionError) as error:
                        broken[number] = f"not a record of this {self.kind}: {error}"
            if broken:
                yield only_broken(broken)
            if records:
                yield records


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
    def wrote(line: str) -> bool:
        try:
            msgspec.convert(json.loads(line), _KcatLine)
        except (ValueError, RecursionError):
            return False
        return True

    def _parse(self, line: str, number: int) -> Record:
        # kcat copies binary bytes into its strings. Of the parsers only `json` lets them through.
        parsed = msgspec.convert(json.loads(line), _KcatLine)
        flat = parsed.headers
        pairs = flat.items() if isinstance(flat, dict) else zip(flat[::2], flat[1::2], strict=True)
        headers = [(name or "", _kcat_bytes(value)) for name, value in pairs]
        key, value = _kcat_bytes(parsed.key), _kcat_bytes(parsed.payload)
        return Record(parsed.topic, parsed.partition, parsed.offset, parsed.ts, key, value, headers)


def _kcat_bytes(value: Any) -> bytes | None:
    if value is None:
        return None
    return as_bytes(value if isinstance(value, str) else json.dumps(value))  # decoded from Avro


class ConsoleDump(RecordLines):
    def _parse(self, line: str, number: int) -> Record:
        found = CONSOLE_LINE.fullmatch(line)
        if found is None:
            raise ValueError("expected a key or a position, a tab and a value")
        key, value = (
            None if text in (None, "null") else as_bytes(text)
            for text in found.group("key", "value")
        )
        partition, offset = int(found["partition"] or 0), int(found["offset"] or number)
        return Record("", partition, offset, int(found["time"] or -1), key, value)
