"""Text in blocks of whole lines, each block knowing the number of its first line."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamgda.files.base import FileError

BLOCK_SIZE = 1 << 21
LONGEST_LINE = 1 << 26
_START_SIZE = 1 << 12
_HEAD_LINES, _SMALLEST_HEAD = 1500, 1 << 18
_BLOCK_LINES = 1 << 15


@dataclass(frozen=True)
class Lines:
    data: bytes  # with the file's own line ends, also after the last line
    first: int  # the number of the first line
    last: bool

    def split(self) -> list[bytes]:
        return self.data.splitlines()

    def utf8(self) -> bytes:
        """For tables, where one foreign byte casts doubt on all the text."""
        try:
            if not self.data.isascii():
                self.data.decode()
        except UnicodeDecodeError as error:
            raise FileError(
                f"line {self.first + count_lines(self.data[: error.start])} is not UTF-8 text."
                " Name its encoding with --encoding, such as cp1252 or gbk"
            ) from None
        return self.data


class LineStream:
    """UTF-8 whose first bytes, `start`, and first block, `head`, can be seen before it is read.

    Bad bytes are kept: in a dump of a topic they spoil one record, not the file.
    """

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self.read = read  # gives fewer bytes than asked for only at the end
        self.start = self._rest = read(min(_START_SIZE, BLOCK_SIZE)).removeprefix("\ufeff".encode())
        self._line = 1

    @cached_property
    def head(self) -> Lines:
        """Only as long as a sample needs, since a sample is read with care, and so slowly."""
        size = max(_HEAD_LINES * _line_size(self.start), _SMALLEST_HEAD)
        return self._next_block(min(size, BLOCK_SIZE))

    def blocks(self, columns: int = 1) -> Iterator[Lines]:
        """All blocks. Those of a wide table are larger, to spread the cost of each column."""
        block = self.head
        size = min(BLOCK_SIZE * min(1 + columns // 256, 16), _BLOCK_LINES * _line_size(block.data))
        yield block
        while not block.last:
            block = self._next_block(size)
            yield block

    def _next_block(self, size: int) -> Lines:
        data, end, last = self._rest, 0, False
        while not end and not last:
            if len(data) > LONGEST_LINE:
                raise FileError(
                    f"line {self._line} is longer than the limit of {LONGEST_LINE >> 20} MiB"
                )
            size = max(size, min(len(data), LONGEST_LINE // 4))
            more = self.read(size)
            data, last = data + more, len(more) < size
            if last and data and not data.endswith(b"\n"):
                data += b"\n"
            end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1  # never within a CR LF
        block, self._rest = Lines(data[:end], self._line, last), data[end:]
        self._line += count_lines(block.data)
        return block


def _line_size(data: bytes) -> int:
    return 1 + len(data) // max(count_lines(data), 1)


def count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))) + lone_returns(data)


def lone_returns(data: bytes) -> int:
    """How many lines end in a carriage return alone."""
    if b"\r" not in data:
        return 0
    characters = np.frombuffer(data, np.uint8)
    following = characters.take(np.flatnonzero(characters == ord("\r")) + 1, mode="clip")
    return int(np.count_nonzero(following != ord("\n")))
