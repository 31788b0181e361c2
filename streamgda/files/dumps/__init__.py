"""Files with one Kafka record a line, such as the dumps that Kafka's tools print."""

from collections.abc import Iterator
from typing import Annotated

import msgspec

from streamgda.events.blocks import Block, Record
from streamgda.files.base import FileReader, only_broken
from streamgda.files.lines import LineStream

Count = Annotated[int, msgspec.Meta(ge=-1, le=2**63 - 1)]  # as Kafka's positions and times are


class RecordLines(FileReader):
    """Reads a record from each line, and reports the lines that hold none."""

    kind = "dump"
    _first_line = 1

    def __init__(self, text: LineStream) -> None:
        super().__init__()
        self._text = text

    def _parse(self, line: bytes, number: int) -> Record:
        """Raises ValueError for a line that is no record."""
        raise NotImplementedError

    def _blocks(self, as_text: bool) -> Iterator[Block]:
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
