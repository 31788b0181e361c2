"""Opening a file of events. Its format is told from its content, never from its name."""

import gzip
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from io import BufferedReader, TextIOWrapper
from itertools import islice
from typing import Any

from streamgda.files.base import Dialect, Expected, FileError, FileReader
from streamgda.files.dumps.console import CONSOLE_LINE, ConsoleDump
from streamgda.files.dumps.kcat import KcatDump
from streamgda.files.json_lines import JsonLines
from streamgda.files.lines import LineStream
from streamgda.files.recording import FORMAT, Recording

_OBJECT = re.compile(rb'(\0.{4})?\s*\{\s*"')  # bare, or in Schema Registry's framing
_JSON_DOCUMENT = re.compile(rb'\s*(\[\s*\{\s*"|\{[ \t]*\n\s*")')
_LINES_TO_SAMPLE = 100


@contextmanager
def open_source(
    path: str | os.PathLike[str], dialect: Dialect | None = None, expected: Expected | None = None
) -> Iterator[FileReader]:
    """Open a file, gzipped or not, or standard input for "-".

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
                reader.thread = stack.enter_context(ThreadPoolExecutor(1))
            yield reader
        except FileError as error:
            raise FileError(f"{name}: {error}") from None
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise FileError(f"{name}: the gzip file is damaged or cut off ({error})") from None


def _open_reader(file: Any, dialect: Dialect, expected: Expected, stack: ExitStack) -> FileReader:
    size = _size(file)
    stream: Any = file if hasattr(file, "peek") else BufferedReader(file)
    if stream.peek(2).startswith(b"\x1f\x8b"):
        stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
    if stream.peek(5).startswith(b"PAR1\x15"):
        from streamgda.files.parquet import Parquet

        if stream is not file or not size:  # Parquet keeps its index at the end
            copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(stream, copy)
            stream = copy
        stream.seek(0)
        return Parquet(stream)
    reader = _text_reader(LineStream(_as_utf8(stream, dialect.encoding, stack)), dialect, expected)
    reader.progress = lambda: file.tell() / size if size else None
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
    filled = (line for line in text.head.split() if line.strip() not in (b"", b"null"))
    lines = list(islice(filled, _LINES_TO_SAMPLE))
    if not text.head.data.strip():
        raise FileError("the file is empty")
    if _JSON_DOCUMENT.match(text.start):
        raise FileError(
            "this is a JSON array or indented JSON, not one object a line."
            " Convert it with: jq -c 'if type == \"array\" then .[] else . end'"
        )
    objects = list(filter(_OBJECT.match, lines))
    if objects and re.search(rf'"format":\s*"{FORMAT}"'.encode(), objects[0]):
        return Recording(text)
    if objects and KcatDump.wrote(objects[0]):
        return KcatDump(text)
    if not lines or _OBJECT.match(lines[0]) or 2 * len(objects) >= len(lines):
        return JsonLines(text)
    if (keyed := CONSOLE_LINE.fullmatch(lines[0])) and _OBJECT.match(keyed["value"]):
        return ConsoleDump(text)
    # Imported here, so that reading a recording does not wait for Polars.
    from streamgda.files.tables.reader import open_delimited

    if b"\0" in text.start[:4]:
        raise FileError("line 1 is not UTF-8 text. Name its encoding with --encoding")
    return open_delimited(text, dialect, expected)
