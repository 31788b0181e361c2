"""The output of `kafka-console-consumer`, when it prints more than each record's value."""

import re

from streamgda.events.blocks import Record
from streamgda.files.dumps import RecordLines

CONSOLE_LINE = re.compile(
    rb"(?:(?:(?:Create|LogAppend)Time:(?P<time>-?\d{1,18})|NO_TIMESTAMP)\t)?"
    rb"(?:Partition:(?P<partition>\d{1,9})\t)?(?:Offset:(?P<offset>\d{1,18})\t)?"
    rb"(?:(?P<key>\{[^\t]*\}|(?!\{)[^\t]*)\t){0,4}(?<=\t)(?P<value>.*)"
)


class ConsoleDump(RecordLines):
    def _parse(self, line: bytes, number: int) -> Record:
        found = CONSOLE_LINE.fullmatch(line)
        if found is None:
            raise ValueError("expected a key or a position, a tab and a value")
        key, value = (None if text == b"null" else text for text in found.group("key", "value"))
        partition, offset = int(found["partition"] or 0), int(found["offset"] or number)
        return Record("", partition, offset, int(found["time"] or -1), key, value)
