"""JSON Lines, which is also what kafka-console-consumer writes by default."""

from collections.abc import Iterator

import numpy as np

from streamgda.events.blocks import Documents
from streamgda.files.base import FileReader
from streamgda.files.lines import LineStream


class JsonLines(FileReader):
    kind = "jsonl"

    def __init__(self, text: LineStream) -> None:
        super().__init__()
        self._text = text

    def _blocks(self, as_text: bool) -> Iterator[Documents]:
        for block in self._text.blocks():
            values = block.split()
            lines = block.first + np.arange(len(values))
            if not all(map(bytes.strip, values)):
                filled = [i for i, value in enumerate(values) if value.strip()]
                values, lines = [values[i] for i in filled], lines[filled]
            if values:
                yield Documents(values, lines)
