"""libsvm and SVMlight: a label, and then index:value for each feature that is not zero."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from streamgda.data.table import Coded, encode
from streamgda.events.blocks import Columns
from streamgda.events.decoder import MAX_CELLS
from streamgda.files.base import FileReader
from streamgda.files.lines import Lines, LineStream

_TARGET = "label"
_ONE_WORD_A_LINE = bytes.maketrans(b" \t:", b"\n\n\n")
_COLON, _LINE_FEED = b":\n"


class Libsvm(FileReader):
    kind = "libsvm"

    def __init__(self, text: LineStream) -> None:
        super().__init__()
        self._text, self.target, self.sparse = text, _TARGET, True

    def _blocks(self, as_text: bool) -> Iterator[Columns]:
        # A model that is not sparse needs the zeros of the features that a block lacks.
        known = [name for name, spelling in self.expected.known.items() if spelling]
        for block in self._text.blocks():
            labels, lines, rows, keys, values, bad = _parse(block)
            broken = dict.fromkeys(bad.tolist(), "expected a label and then index:value pairs")
            for run, cells, used in _narrow_runs(rows, keys.codes, 0, len(lines)):
                size, slots = run.stop - run.start, np.zeros(len(keys.values), int)
                slots[used] = range(len(used))
                matrix = np.zeros((len(used), size))
                matrix[slots[keys.codes[cells]], rows[cells] - run.start] = values[cells]
                columns: dict[str, Any] = dict.fromkeys(known, np.zeros(size))
                columns |= zip((str(keys.values[code]) for code in used), matrix, strict=True)
                columns[_TARGET] = encode(labels[run])
                if size or broken:
                    yield Columns(columns, lines[run], broken)
                broken = {}


def _parse(block: Lines) -> tuple[pl.Series, Any, Any, Coded, Any, Any]:
    """The good lines' labels and numbers; each pair's row, key and value; and the bad lines."""
    data = block.utf8()
    if b"#" in data or b"qid:" in data or b"\r" in data:
        data = re.sub(rb"#.*|[ \t]qid:\S*", b"", b"\n".join([*block.split(), b""]))
    listed = b"\n" + data.translate(_ONE_WORD_A_LINE)
    frame = pl.read_csv(b"word" + listed, separator=" ", quote_char=None, infer_schema=False)
    words = frame["word"].rechunk()
    after = np.frombuffer(data, np.uint8)[np.frombuffer(listed, np.uint8)[1:] == _LINE_FEED]
    ends, is_key = np.flatnonzero(after == _LINE_FEED), after == _COLON
    pairs = np.flatnonzero(is_key)
    alone = np.flatnonzero(words.is_not_null().to_numpy() & ~is_key & ~np.roll(is_key, 1))
    counts = np.diff(np.searchsorted(pairs, ends), prepend=0)
    rows, alone_rows = np.repeat(np.arange(len(ends)), counts), np.searchsorted(ends, alone)
    keys, values = words[pairs], words[pairs + 1].cast(pl.Float64, strict=False)
    # A good line has one word that is in no pair, and it comes first.
    label_at, labelled = np.full(len(ends), len(words)), np.bincount(alone_rows, None, len(ends))
    label_at[alone_rows] = alone
    good = labelled == 1
    unusable = (values.is_null() | (keys == _TARGET).fill_null(True)).to_numpy()
    good[rows[unusable | is_key[pairs + 1] | (pairs < label_at[rows])]] = False
    if not good.all():
        kept = good[rows]
        rows, keys, values = np.cumsum(good)[rows[kept]] - 1, keys.filter(kept), values.filter(kept)
    numbers = block.first + np.arange(len(ends))
    bad = numbers[~good & (counts + labelled > 0)]
    return words[label_at[good]], numbers[good], rows, _encode_keys(keys), values.to_numpy(), bad


def _encode_keys(keys: pl.Series) -> Coded:
    """Indices are their own codes, which also puts them in order. River allows names too."""
    codes = keys.cast(pl.UInt16, strict=False)
    return encode(keys) if codes.null_count() else Coded(codes.to_numpy(), range(1 << 16))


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
