"""Text in blocks of whole lines, each block knowing the number of its first line."""

import io
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import BinaryIO

from streamgda.files.base import FileError

BLOCK_SIZE = 1 << 21
LONGEST_LINE = 1 << 26


@dataclass(frozen=True)
class Lines:
    """Whole lines, each ending in a line feed whatever the file had."""

    text: str
    first: int  # the number of the first line
    last: bool

    def split(self) -> list[str]:
        # Not splitlines(), which also breaks at form feeds and U+2028 inside a value.
        return self.text.split("\n")[:-1]


def as_bytes(text: str) -> bytes:
    """The bytes that `text` was read from, those that are not UTF-8 included."""
    return text.encode(errors="surrogateescape")


class Text:
    """A stream of UTF-8 whose first block, `head`, can be looked at before it is read."""

    def __init__(self, stream: BinaryIO, stack: ExitStack) -> None:
        # Bad bytes are kept: in a dump of a topic they spoil one record, not the file.
        self._stream = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape")
        stack.callback(self._stream.detach)  # or it would close standard input
        self._line = 1
        self._ahead = ""
        self.head = self._read(BLOCK_SIZE)

    def blocks(self, columns: int = 1) -> Iterator[Lines]:
        """All blocks. Those of a wide table are larger, to spread the cost of each column."""
        block = self.head
        yield block
        while not block.last:
            block = self._read(BLOCK_SIZE * min(1 + columns // 256, 16))
            yield block

    def _read(self, size: int) -> Lines:
        text = self._ahead + self._stream.read(size)
        if text and not text.endswith("\n"):
            rest = self._stream.readline(LONGEST_LINE)
            if len(rest) == LONGEST_LINE:
                line = self._line + text.count("\n")
                raise FileError(f"line {line} is longer than the limit of {LONGEST_LINE >> 20} MiB")
            text += rest if rest.endswith("\n") else rest + "\n"
        self._ahead = self._stream.read(1)
        block = Lines(text, self._line, last=not self._ahead)
        self._line += text.count("\n")
        return block
