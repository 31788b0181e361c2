"""Compressed files: gzip, bz2, xz, zstd and zip, each read as a stream."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from streamgda.events.documents import listed
from streamgda.files.base import FileError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# An archive is refused once it has expanded past both of these. Tables shrink 3 to 50 times.
MOST_BYTES, MOST_TIMES = 1 << 29, 250
_TRIAL_SIZE = 1 << 22
ZIP = b"PK\x03\x04"
DAMAGE = OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile
_STREAMS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,
}
_HIDDEN = re.compile(r"(^|/)(__MACOSX/|\.\w|Thumbs\.db$|$)")
_DESCRIPTION = re.compile(r"(^|/)(readme|licen[cs]e|index)(\.(md|txt))?$|\.names$", re.IGNORECASE)


def unpack(file: Any, stack: ExitStack) -> Any:
    """What an archive holds. Any other file, and a workbook, is given as it is."""
    start = file.peek(10)
    opener = next((f for magic, f in _STREAMS.items() if re.match(magic, start)), None)
    if start.startswith(ZIP):
        file = seekable(file, stack)
        opener = None if is_workbook(file) else _open_member
    if opener is None:
        return file
    if file.seekable():  # unpacking is far quicker than learning, so a suspect is tried first
        origin = file.tell()
        with _Expansion(file, opener) as trial:
            while trial.read(_TRIAL_SIZE) and trial.given > trial.taken * MOST_TIMES / 10:
                pass
        file.seek(origin)
    return stack.enter_context(io.BufferedReader(_Expansion(file, opener)))


def seekable(file: Any, stack: ExitStack) -> Any:
    """For the formats that keep their index at the end."""
    if not file.seekable():
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(file, copy)
        file = copy
    file.seek(0)
    return file


def is_workbook(file: Any) -> bool:
    try:
        return "xl/workbook.xml" in zipfile.ZipFile(file).namelist()
    except DAMAGE as error:
        raise _damaged(error) from None
    finally:
        file.seek(0)


def check_expansion(given: int, taken: int) -> None:
    if given > max(MOST_BYTES, MOST_TIMES * taken):
        raise FileError(
            f"the archive expands past the limit of {MOST_BYTES >> 20} MiB and {MOST_TIMES} times"
            " its size. If that is intended, unpack it first"
        )


def _open_member(file: Any) -> Any:
    archive = zipfile.ZipFile(file)
    files = [name for name in archive.namelist() if not _HIDDEN.search(name)]
    names = [name for name in files if not _DESCRIPTION.search(name)] or files
    if "content.xml" in names:
        raise FileError("this looks like an OpenDocument file. Save it as .xlsx or CSV")
    if len(names) != 1:
        raise FileError(
            f"the zip archive must hold one file, but holds {listed(names, 5) or 'none'}."
            " Unpack it first, or pipe one in: unzip -p ARCHIVE NAME | streamgda replay -"
        )
    try:
        return archive.open(names[0])
    except RuntimeError as error:  # a password, or a rare method
        raise FileError(f"unpack the zip archive first: {error}") from None


def _damaged(error: Exception) -> FileError:
    return FileError(f"the archive is damaged or cut off ({error})")


class _Expansion(io.RawIOBase):
    """An archive's content, which may not grow without end."""

    def __init__(self, file: Any, opener: Callable[[Any], Any]) -> None:
        self.given = 0
        self._packed, self._opener, self._content = _Counted(file), opener, None

    @property
    def taken(self) -> int:
        return self._packed.count

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            content = self._content = self._content or self._opener(self._packed)
            count: int = content.readinto(buffer)
        except DAMAGE as error:
            raise _damaged(error) from None
        self.given += count
        check_expansion(self.given, self.taken)
        return count


class _Counted:
    """A file that counts the bytes read from it, which a pipe cannot tell."""

    def __init__(self, file: Any) -> None:
        self._file, self.count = file, 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read(self, size: int = -1) -> bytes:
        data: bytes = self._file.read(size)
        self.count += len(data)
        return data
