"""JSON Lines, which is also what kafka-console-consumer writes by default."""

from collections.abc import Iterator

import numpy as np

from streamgda.events.blocks import Columns, Documents
from streamgda.events.uniform import read_uniform
from streamgda.files.base import FileReader
from streamgda.files.lines import LineStream


class JsonLines(FileReader):
    kind = "jsonl"

    def __init__(self, text: LineStream) -> None:
        super().__init__()
        self._text = text

    def _blocks(self, as_text: bool) -> Iterator[Columns | Documents]:
        for block in self._text.blocks():
            values = block.split()
            lines = block.first + np.arange(len(values))
            if not all(map(bytes.strip, values)):
                filled = [i for i, value in enumerate(values) if value.strip()]
                values, lines = [values[i] for i in filled], lines[filled]
            # The decoder would take the same short cut, but here it runs beside the learning.
            if not as_text and (columns := read_uniform(values, self._is_measured)):
                yield Columns(columns, lines)
            elif values:
                yield Documents(values, lines)

    def _is_measured(self, name: str) -> bool:
        return not self.expected.is_exact(name)
