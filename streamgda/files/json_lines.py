"""JSON Lines, which is also what kafka-console-consumer writes by default."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from streamgda.events.blocks import Block, Documents
from streamgda.files.base import Reader
from streamgda.files.text import Lines, Text, as_bytes


class JsonLines(Reader):
    kind = "jsonl"

    def __init__(self, text: Text) -> None:
        super().__init__()
        self._text = text

    def _blocks(self, exact: Callable[[str], bool] | None) -> Iterator[Block]:
        for lines in self._text.blocks():
            values, numbers = _filled_lines(lines)
            if values:
                yield Documents(values, numbers)


def _filled_lines(lines: Lines) -> tuple[list[bytes], Any]:
    values = as_bytes(lines.text).split(b"\n")[:-1]
    numbers = lines.first + np.arange(len(values))
    if all(map(bytes.strip, values)):
        return values, numbers
    filled = [i for i, value in enumerate(values) if value.strip()]
    return [values[i] for i in filled], numbers[filled]
