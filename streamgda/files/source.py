"""Opening a file of events. Its format is told from its content, never from its name."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from io import BufferedReader, TextIOWrapper
from itertools import compress, islice
from typing import Any

from streamgda.files import archives, json_array, lookalikes
from streamgda.files.base import Dialect, Expected, FileError, FileReader
from streamgda.files.dumps.console import ConsoleDump, find_separator
from streamgda.files.dumps.kcat import KcatDump
from streamgda.files.json_lines import JsonLines
from streamgda.files.lines import LineStream
from streamgda.files.recording import FORMAT, Recording

_PARQUET = b"PAR1\x15"
_OBJECT = re.compile(rb'(\0.{4})?\s*\{\s*"')  # bare, or in Schema Registry's framing
_ARFF = re.compile(rb"(%[^\r\n]*|\s)*+(@(relation|attribute)\s|\Z)", re.IGNORECASE)
_PAIR = rb"[\w.]+:[-+]?([\d.]+(e[-+]?\d+)?|nan|inf)"
_LIBSVM = re.compile(rb"\s*[\w.+-]+(,\d+)*(\s+%b)*+\s*(#.*)?" % _PAIR, re.IGNORECASE)
_LINES_TO_SAMPLE = 40


@contextmanager
def open_source(
    path: str | os.PathLike[str], dialect: Dialect | None = None, expected: Expected | None = None
) -> Iterator[FileReader]:
    """Open a file, compressed or not, or standard input for "-".

    Raises FileError, naming the file, if it cannot be opened or read to its end.
    """
    dialect, expected = dialect or Dialect(), expected or Expected()
    name = "standard input" if path == "-" else os.fspath(path)
    with ExitStack() as stack:
        try:
            file: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        except OSError as error:
            raise FileError(f"{name}: {error.strerror}") from None
        try:
            reader = _open_reader(file, dialect, expected, stack)
            reader.expected = expected
            if file.seekable():  # a thread that waits on a pipe could not be stopped
                reader.threads = stack.enter_context(ThreadPoolExecutor(2))  # to read and to decode
            yield reader
        except FileError as error:
            raise FileError(f"{name}: {error}") from None


# The readers that need Polars are imported late, so that JSON and recordings do not wait for it.
def _open_reader(file: Any, dialect: Dialect, expected: Expected, stack: ExitStack) -> FileReader:
    size = _size(file)
    stream = archives.unpack(file if hasattr(file, "peek") else BufferedReader(file), stack)
    start = stream.peek(5)
    if start.startswith((archives.ZIP, _PARQUET)):
        stream = archives.seekable(stream, stack)
    if start.startswith(archives.ZIP) and archives.is_workbook(stream):
        from streamgda.files.excel import open_workbook

        return open_workbook(stream, dialect, expected)
    if dialect.sheet is not None:
        raise FileError("this is no workbook, so leave out --sheet")
    if start.startswith(_PARQUET):
        from streamgda.files.parquet import Parquet

        return Parquet(stream, expected)
    reader = _text_reader(LineStream(_as_utf8(stream, dialect.encoding, stack)), dialect, expected)
    reader.share_read = lambda: file.tell() / size if size else None
    return reader


def _as_utf8(stream: Any, encoding: str | None, stack: ExitStack) -> Callable[[int], bytes]:
    if encoding is None:
        return stream.read  # type: ignore[no-any-return]
    text = TextIOWrapper(stream, encoding, newline="")
    stack.callback(text.detach)  # or it would close standard input

    def read(size: int) -> bytes:
        try:
            return text.read(size).encode()
        except UnicodeError as error:
            raise FileError(f"this is not {encoding} text: {error}") from None

    return read


def _size(file: Any) -> int | None:
    if not file.seekable():
        return None
    start, end = file.tell(), file.seek(0, os.SEEK_END)
    file.seek(start)
    return int(end)


def _text_reader(text: LineStream, dialect: Dialect, expected: Expected) -> FileReader:
    lookalikes.refuse_binary(text.start)
    if _starts_with_header(text.start, expected):
        return _table_reader(text, dialect, expected)
    if json_array.START.match(text.start):
        return json_array.JsonArray(text)
    if not text.head.data.strip():
        raise FileError("the file is empty")
    filled = (line for line in text.head.split() if line.strip() not in (b"", b"null"))
    lines = list(islice(filled, _LINES_TO_SAMPLE))
    objects = list(filter(_OBJECT.match, lines))
    if objects and re.search(rf'"format":\s*"{FORMAT}"'.encode(), objects[0]):
        return Recording(text)
    if objects and KcatDump.wrote(objects[0]):
        return KcatDump(text)
    if separator := find_separator(lines):
        return ConsoleDump(text, separator, lines)
    if not lines or _OBJECT.match(lines[0]) or 2 * len(objects) >= len(lines):
        return JsonLines(text)
    if _ARFF.match(text.head.data):
        from streamgda.files.arff import Arff

        return Arff(text)
    rows = [line for line in lines if not line.startswith(b"#")]
    fits = [bool(_LIBSVM.fullmatch(row)) for row in rows]
    if 2 * sum(fits) > len(rows) and fits[0] and any(b":" in row for row in compress(rows, fits)):
        from streamgda.files.libsvm import Libsvm

        return Libsvm(text)
    lookalikes.refuse_text(text.start)
    return _table_reader(text, dialect, expected)


def _starts_with_header(start: bytes, expected: Expected) -> bool:
    """Such a file is a table, whatever else its names or its cells may look like."""
    line = re.match(rb"(?![%#\[])[^{\r\n]+[\r\n]", start)
    cells = re.split(r"[,;\t]", line[0].decode(errors="replace")) if line else []
    return len(cells) > 1 and any(cell.strip('"\r\n') in expected.header for cell in cells)


def _table_reader(text: LineStream, dialect: Dialect, expected: Expected) -> FileReader:
    from streamgda.files.tables.reader import open_delimited

    return open_delimited(text, dialect, expected)
