"""Predictions as CSV, TSV or JSON Lines, one row for each event that was predicted."""

import io
import os
import tempfile
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from streamgda.data.steps import Predictions
from streamgda.errors import SettingsError
from streamgda.events.events import read_id
from streamgda.files.output import open_output
from streamgda.files.prediction_json import encode_predictions, label_text, origins
from streamgda.stream.results import Result

_SEPARATORS = {"csv": ",", "tsv": "\t"}
_JSON_SUFFIXES = {"jsonl", "ndjson", "json"}
# A spreadsheet set to another separator starts a new cell at a semicolon, quoted or not.
_FORMULA = r"(^|[,;\t\r\n])([\s\"]*[-+=@＝＋－＠])"
_NEGATIVE_NUMBER = r"^-[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?$"
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"


@contextmanager
def write_predictions(
    path: str | os.PathLike[str], models: Sequence[str], format: str | None = None
) -> Iterator[Callable[[Result], None]]:
    """Give a function that takes each batch's result. The file appears when the block ends well.

    `format` is "csv", "tsv" or "jsonl". By default the name decides, and failing that it is CSV.
    """
    if format not in (None, "jsonl", *_SEPARATORS):
        raise SettingsError(f"predictions are written as csv, tsv or jsonl, not {format!r}")
    format = format or Path(os.fspath(path).lower().removesuffix(".gz")).suffix[1:]
    if format in ("parquet", "xlsx", "xls"):
        raise SettingsError(f"predictions are written as csv, tsv or jsonl, not {format}")
    with open_output(path) as file:
        if format in _JSON_SUFFIXES:
            yield lambda result: file.writelines([encode_predictions(result, actual=True)])
            return
        with tempfile.TemporaryFile() as spool:
            table = _Table(spool, models)
            yield table.add
            table.write(file, _SEPARATORS.get(format, ","))


class _Table:
    """Holds rows on disk until the end: the header needs every class, and one may come last."""

    def __init__(self, spool: BinaryIO, models: Sequence[str]) -> None:
        self._spool, self._models = spool, models
        self._sizes: list[int] = []
        self._places: dict[str, int] = {}  # each column's group, which orders the header

    def add(self, result: Result) -> None:
        events, rows = result.events, result.rows
        positions = origins(result) if len(rows) else {}  # the closing batch comes from nowhere
        groups = [[pl.Series(name, values) for name, values in positions.items()], [], []]
        if events.ids is not None and any(ids := list(map(read_id, events.ids[rows]))):
            groups[1].append(pl.Series("id", ids, pl.String))
        if (events.labels[rows] >= 0).any():
            groups[2].append(_labels("actual", events.classes, events.labels[rows]))
        for name in self._models:
            prefix = f"{name} " if len(self._models) > 1 else ""
            groups.append(_answer_columns(prefix, result.answers[name]))
        self._places |= {column.name: i for i, group in enumerate(groups) for column in group}
        if len(rows):
            data = io.BytesIO()
            pl.DataFrame([column for group in groups for column in group]).write_ipc(data)
            self._sizes.append(self._spool.write(data.getvalue()))

    def write(self, file: BinaryIO, separator: str) -> None:
        names = sorted(self._places, key=self._places.__getitem__)

        def put(frame: pl.DataFrame) -> None:
            found = {column.name: column for column in frame}
            gap = pl.Series([None] * frame.height if len(found) < len(names) else [])
            cells = {str(i): _as_text(found.get(name, gap), file) for i, name in enumerate(names)}
            text = pl.DataFrame(cells).write_csv(separator=separator, include_header=False)
            file.write(text.encode())

        put(pl.DataFrame({name: [name] for name in names}))
        self._spool.seek(0)
        for size in self._sizes:
            put(pl.read_ipc(self._spool.read(size)))


def _answer_columns(prefix: str, answers: Predictions) -> list[pl.Series]:
    columns = [_labels(f"{prefix}prediction", answers.classes, answers.best)]
    for k, label in enumerate(answers.classes):
        chances = np.where(k < answers.known, answers.probabilities[:, k], np.nan)
        columns.append(pl.Series(f"{prefix}p({label_text(label)})", chances, nan_to_null=True))
    return columns


def _labels(name: str, classes: Sequence[Hashable], codes: Any) -> pl.Series:
    return pl.Series(name, [*map(label_text, classes), None], pl.String).gather(codes)


def _as_text(cells: pl.Series, file: BinaryIO) -> pl.Series:
    """Put an apostrophe where a spreadsheet would see a formula, and disarm control codes."""
    if cells.dtype != pl.String:
        return cells
    if file.isatty():
        cells = cells.str.replace_all(_CONTROL, "\ufffd")
    if not cells.str.contains(_FORMULA).any():
        return cells
    guarded = cells.str.replace_all(_FORMULA, "${1}'${2}")
    return cells.zip_with(cells.str.contains(_NEGATIVE_NUMBER).fill_null(True), guarded)
