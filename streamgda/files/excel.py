"""Excel workbooks. A sheet is read as a table is, and its row numbers stand in for lines."""

import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, BinaryIO

from streamgda.data.values import plain
from streamgda.events.documents import listed
from streamgda.files.archives import check_expansion
from streamgda.files.base import Dialect, Expected, FileError
from streamgda.files.tables.cells import SplitRow, filled, gather
from streamgda.files.tables.layout import LEADING_ROWS, find_layout, likely_header, name_key
from streamgda.files.tables.reader import TableReader

MOST_SHARED = 1 << 28  # bytes of text and styles, which the sheets share and so are read whole
_CELLS_IN_BLOCK = 1 << 17
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def open_workbook(file: BinaryIO, dialect: Dialect, expected: Expected) -> TableReader:
    """Unless a sheet is named, the first with a wanted column is read, or else the first in use."""
    sheets = _load_sheets(file, dialect.sheet)
    heads = {sheet: _take(_rows(sheet), LEADING_ROWS) for sheet in sheets}
    sheet = max(sheets, key=lambda sheet: _suitability(heads[sheet], expected.header))
    head = _as_table(heads[sheet])
    layout, width = find_layout({",": head}, expected.header, dialect.header), len(head[0].cells)
    rows = (_padded(row, width) for row in _rows(sheet) if row.line >= layout.first_line)
    batches = iter(lambda: _take(rows, max(_CELLS_IN_BLOCK // width, 64)), [])
    blocks = (gather(batch, len(layout.names)) for batch in batches)
    reader = TableReader(layout, lambda _: blocks, dialect.decimal, expected)
    if len(sheets) > 1:
        reader.notes.insert(0, f"Sheet {sheet.title!r} is read. Choose another with --sheet.")
    return reader


def _suitability(head: list[SplitRow], wanted: Collection[str]) -> tuple[bool, bool, bool]:
    """A sheet that explains the columns also has their names, but not in its header."""
    keys = set(map(name_key, wanted))
    found = [not keys.isdisjoint(map(name_key, row.cells)) for row in head]
    return any(found) and found[likely_header(_as_table(head))], any(found), bool(head)


def _as_table(rows: list[SplitRow]) -> list[SplitRow]:
    width = max((len(row.cells) for row in rows), default=0)
    return [_padded(row, width) for row in rows]


def _load_sheets(file: BinaryIO, name: str | None) -> list[Any]:
    try:
        import openpyxl
    except ImportError:
        raise FileError('a workbook needs an extra: pip install "streamgda[excel]"') from None
    parts = zipfile.ZipFile(file).infolist()
    check_expansion(sum(p.file_size for p in parts), sum(p.compress_size for p in parts))
    shared = (
        p for p in parts if re.fullmatch(r"(?!xl/(worksheets/|calcChain)).*\.xml", p.filename)
    )
    if sum(part.file_size for part in shared) > MOST_SHARED:
        raise FileError(f"its text is past the limit of {MOST_SHARED >> 20} MiB. Save it as CSV")
    with _reading():
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    chosen = [s for s in sheets if s.title.casefold() == name.casefold()] if name else visible
    if not chosen:
        titles = listed([sheet.title for sheet in sheets])
        raise FileError(f"name a sheet with --sheet; the sheets are {titles}")
    return chosen


@contextmanager
def _reading() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles that it lacks
            yield
    except Exception as error:  # whatever its parsers raise
        raise FileError(f"the workbook is damaged: {error}") from None


def _take(rows: Iterator[SplitRow], count: int) -> list[SplitRow]:
    with _reading():
        return list(islice(rows, count))


def _rows(sheet: Any) -> Iterator[SplitRow]:
    sheet.reset_dimensions()  # some programs store wrong ones
    for line, values in enumerate(islice(sheet.iter_rows(values_only=True), 1 << 20), 1):
        cells = list(map(_cell_text, values))
        if count := filled(cells):
            yield SplitRow(line, cells[:count], line + 1)


def _padded(row: SplitRow, width: int) -> SplitRow:
    return row._replace(cells=row.cells + [""] * (width - len(row.cells)))


def _cell_text(value: Any) -> str:
    text = "" if value is None else str(plain(value))
    return text + "0" if type(value) is float and _LIKE_THOUSANDS.fullmatch(text) else text
