"""Opening a file of events. Its format is told from its content, never from its name."""

import gzip
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from io import BufferedReader
from itertools import islice
from typing import Any

from streamgda.errors import SettingsError
from streamgda.files.base import FileError, Known, Reader
from streamgda.files.dumps import CONSOLE_LINE, ConsoleDump, KcatDump
from streamgda.files.json_lines import JsonLines
from streamgda.files.recording import FORMAT, Recording
from streamgda.files.text import Text

_OBJECT = re.compile(r'(\0.{4})?\s*\{\s*"')  # bare, or in Schema Registry's framing
_JSON_DOCUMENT = re.compile(r'\s*(\[\s*\{\s*"|\{[ \t]*\n\s*")')
_LINES_TO_SAMPLE = 100


@contextmanager
def open_source(
    path: str | os.PathLike[str],
    text_columns: Collection[str] = (),
    decimal: str | None = None,
    known: Known | None = None,
) -> Iterator[Reader]:
    """Open a file, gzipped or not, or standard input for "-".

    `text_columns` are kept as written, so that long ids are not rounded.
    `decimal` is a table's decimal mark, needed only where the table does not show it.
    `known` keeps a table in step with the model that it is for.
    Raises FileError, naming the file, if it cannot be opened or read to its end.
    """
    if decimal not in (None, ".", ","):
        raise SettingsError(f"the decimal mark must be '.' or ',', not {decimal!r}")
    name = "standard input" if path == "-" else os.fspath(path)
    with ExitStack() as stack:
        try:
            file: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        except OSError as error:
            raise FileError(f"{name}: {error.strerror}") from None
        try:
            reader = _open_reader(file, decimal, known or {}, stack)
            reader.text_columns = text_columns
            if file.seekable():  # a thread that waits on a pipe could not be stopped
                reader.thread = stack.enter_context(ThreadPoolExecutor(1))
            yield reader
        except FileError as error:
            raise FileError(f"{name}: {error}") from None
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise FileError(f"{name}: the gzip file is damaged or cut off ({error})") from None


def _open_reader(file: Any, decimal: str | None, known: Known, stack: ExitStack) -> Reader:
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
    reader = _text_reader(Text(stream, stack), decimal, known)
    reader.progress = lambda: file.tell() / size if size else None
    return reader


def _size(file: Any) -> int | None:
    if not file.seekable():
        return None
    start, end = file.tell(), file.seek(0, os.SEEK_END)
    file.seek(start)
    return int(end)


def _text_reader(text: Text, decimal: str | None, known: Known) -> Reader:
    filled = (line for line in text.head.split() if line.strip() not in ("", "null"))
    lines = list(islice(filled, _LINES_TO_SAMPLE))
    if not text.head.text.strip():
        raise FileError("the file is empty")
    if _JSON_DOCUMENT.match(text.head.text):
        raise FileError(
            "this is a JSON array or indented JSON, not one object a line."
            " Convert it with: jq -c 'if type == \"array\" then .[] else . end'"
        )
    objects = list(filter(_OBJECT.match, lines))
    if objects and re.search(rf'"format":\s*"{FORMAT}"', objects[0]):
        return Recording(text)
    if objects and KcatDump.wrote(objects[0]):
        return KcatDump(text)
    if not lines or _OBJECT.match(lines[0]) or 2 * len(objects) >= len(lines):
        return JsonLines(text)
    if (keyed := CONSOLE_LINE.fullmatch(lines[0])) and _OBJECT.match(keyed["value"]):
        return ConsoleDump(text)
    # Imported here, so that reading a recording does not wait for Polars.
    from streamgda.files.delimited import Delimited

    return Delimited(text, decimal, known)
