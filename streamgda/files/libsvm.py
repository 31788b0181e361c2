"""libsvm and SVMlight: a label, and then index:value for each feature that is not zero."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from streamgda.data.table import Coded, encode
from streamgda.events.blocks import Columns
from streamgda.events.decoder import MAX_CELLS
from streamgda.files.base import FileReader, only_broken, with_broken
from streamgda.files.lines import Lines, LineStream, count_lines

_TARGET = "label"
_NUMBER = r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|(?i:nan|inf|infinity))"
_ROW = rf"^[^ :]+( +[^ :]+:{_NUMBER})*$"


class _Pairs(NamedTuple):
    rows: Any  # (pairs,) rising
    keys: Coded
    values: Any


class Libsvm(FileReader):
    kind = "libsvm"

    def __init__(self, text: LineStream) -> None:
        super().__init__()
        self._text, self.target, self.sparse = text, _TARGET, True
        self._last_feature: list[str] = []

    def _blocks(self, as_text: bool) -> Iterator[Columns]:
        for block in self._text.blocks():
            data = block.utf8()
            is_bare = not any(mark in data for mark in (b"#", b"q", b"\r", b"\t"))
            if is_bare and (parsed := _parse(data)):
                lines, broken = block.first + np.arange(len(parsed[0])), dict[int, str]()
            else:
                data, lines, broken = _bare_rows(block)
                parsed = _parse(data)
            for table in self._tables(*parsed, lines) if parsed else [only_broken({})]:
                if len(table.lines) or table.broken or broken:
                    yield with_broken(table, broken)
                broken = {}

    def _tables(self, labels: pl.Series, pairs: _Pairs, lines: Any) -> Iterator[Columns]:
        # A model that is not sparse needs the zeros of the features that a block lacks.
        known = [name for name, spelling in self.expected.known.items() if spelling]
        rows, (codes, names, _), values = pairs
        in_order = not ((codes[1:] <= codes[:-1]) & (rows[1:] == rows[:-1])).any()
        for run, cells, used in _narrow_runs(rows, codes, 0, len(lines)):
            size, starts = run.stop - run.start, np.zeros(len(names), int)
            starts[used] = np.arange(len(used)) * size - run.start
            matrix, places = np.zeros((len(used), size)), starts[codes[cells]] + rows[cells]
            matrix.ravel()[places] = values[cells]
            found = [str(names[code]) for code in used]
            self._last_feature = found[:1] or self._last_feature  # so that zeros alone are samples
            columns: dict[str, Any] = dict.fromkeys(known or self._last_feature, np.zeros(size))
            columns |= zip(found, matrix, strict=True)
            table = Columns(columns | {_TARGET: encode(labels[run])}, lines[run])
            repeats = (
                [] if in_order else lines[rows[cells][np.bincount(places)[places] > 1]].tolist()
            )
            yield with_broken(table, dict.fromkeys(repeats, "an index is given twice"))


def _bare_rows(block: Lines) -> tuple[bytes, Any, dict[int, str]]:
    """The good rows without comments and query ids, their lines, and the bad lines."""
    lines = pl.Series(block.split(), dtype=pl.Binary).cast(pl.String)
    lines = lines.str.replace_all(r"#.*|[ \t]qid:\S*|\t", " ").str.strip_chars(" ")
    good = lines.str.contains(_ROW) & ~lines.str.contains(f" {_TARGET}:")
    bad = block.first + np.flatnonzero(~good & (lines != ""))
    broken = dict.fromkeys(bad.tolist(), "expected a label and then index:value pairs")
    text = "\n".join([*lines.filter(good), ""])
    return text.encode(), block.first + np.flatnonzero(good), broken


def _parse(data: bytes) -> tuple[pl.Series, _Pairs] | None:
    """The labels and the pairs, if every line is a row.

    With each word on a line of its own, the pairs are a table. A # marks the labels among them.
    """
    words = data[:-1].replace(b"\n", b" #").replace(b" ", b"\n")
    listed = b"key:value\n#%b\n" % words
    schema = {"key": pl.String, "value": pl.Float64}
    try:
        keys, values = pl.read_csv(listed, separator=":", quote_char=None, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    is_pair = values.is_not_null()
    alone = (~is_pair).arg_true()
    others, keys = keys.gather(alone), keys.filter(is_pair)
    labels = others.drop_nulls()  # a spare space leaves an empty word
    colons = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(":")))
    is_regular = (len(labels), len(keys)) == (count_lines(data), colons)
    is_regular = is_regular and labels.str.contains("^#.").all()
    if not data or not is_regular or (coded := _encode_keys(keys)) is None:
        return None
    pairs_before = (alone.to_numpy() - np.arange(len(alone)))[others.is_not_null()]
    rows = np.repeat(np.arange(len(labels)), np.diff(pairs_before, append=len(keys)))
    return labels.str.slice(1), _Pairs(rows, coded, values.drop_nulls().to_numpy())


def _encode_keys(keys: pl.Series) -> Coded | None:
    """Indices are their own codes, which also puts them in order. River allows names too."""
    codes = keys.cast(pl.UInt16, strict=False)
    if not codes.null_count():
        return Coded(codes.to_numpy(), range(1 << 16))
    return None if keys.has_nulls() or _TARGET in keys else encode(keys)


def _narrow_runs(
    rows: Any, codes: Any, start: int, stop: int
) -> Iterator[tuple[slice, slice, Any]]:
    """Runs of rows that make a table of bounded size, each with its pairs and their codes."""
    cells = slice(*np.searchsorted(rows, [start, stop]))
    used = np.flatnonzero(np.bincount(codes[cells]))
    if stop - start == 1 or (stop - start) * len(used) <= MAX_CELLS:
        yield slice(start, stop), cells, used
    else:
        yield from _narrow_runs(rows, codes, start, (start + stop) // 2)
        yield from _narrow_runs(rows, codes, (start + stop) // 2, stop)
