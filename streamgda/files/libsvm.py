"""libsvm and SVMlight: a label, and then name:value for each feature that is not zero."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from streamgda.data.table import encode
from streamgda.events.blocks import Columns
from streamgda.files.base import FileReader
from streamgda.files.lines import LineStream
from streamgda.files.words import MOST_CELLS, Words, find_words, line_series

_TARGET = "label"


class Libsvm(FileReader):
    kind = "libsvm"

    def __init__(self, text: LineStream) -> None:
        super().__init__()
        self._text, self.target, self.sparse = text, _TARGET, True

    def _blocks(self, as_text: bool) -> Iterator[Columns]:
        for block in self._text.blocks():
            lines = line_series(block).str.replace_all(r"#.*|\sqid:\S*", "")
            words = find_words(lines, r"\S+", block.first)
            if len(words.lines):
                yield from self._read_rows(words)

    def _read_rows(self, words: Words) -> Iterator[Columns]:
        labels, rows = words.texts.filter(words.places == 0), words.rows[words.places > 0]
        keys, texts = words.texts.filter(words.places > 0).str.splitn(":", 2).struct.unnest()
        numbers = texts.cast(pl.Float64, strict=False)
        bad = labels.str.contains(":").to_numpy().copy()
        bad[rows[(numbers.is_null() | (keys == _TARGET)).to_numpy()]] = True
        kept = ~bad[rows]
        rows, values, coded = rows[kept], numbers.to_numpy()[kept], encode(keys.filter(kept))
        names = list(coded.values)
        for run, cells in _narrow_runs(rows, coded.codes, 0, len(labels)):
            used = np.flatnonzero(np.bincount(coded.codes[cells])).tolist()
            used.sort(key=lambda code: (len(names[code]), names[code]))  # as numbers
            slots = np.zeros(len(names), int)
            slots[used] = range(len(used))
            matrix = np.zeros((len(used), run.stop - run.start))
            matrix[slots[coded.codes[cells]], rows[cells] - run.start] = values[cells]
            good, lines = ~bad[run], words.lines[run]
            # A model that is not sparse needs the zeros of the features that these rows lack.
            known = [name for name, spelling in self.expected.known.items() if spelling]
            columns: dict[str, Any] = dict.fromkeys(known, np.zeros(good.sum()))
            columns |= zip(map(names.__getitem__, used), matrix[:, good], strict=True)
            columns[_TARGET] = encode(labels[run].filter(good))
            reason = "expected a label and then index:value pairs"
            yield Columns(columns, lines[good], dict.fromkeys(lines[~good].tolist(), reason))


def _narrow_runs(rows: Any, codes: Any, start: int, stop: int) -> Iterator[tuple[slice, slice]]:
    """Runs of rows that make a table of bounded size, each with the slice of its cells."""
    cells = slice(*np.searchsorted(rows, [start, stop]))
    width = np.count_nonzero(np.bincount(codes[cells]))
    if stop - start == 1 or (stop - start) * width <= MOST_CELLS:
        yield slice(start, stop), cells
    else:
        yield from _narrow_runs(rows, codes, start, (start + stop) // 2)
        yield from _narrow_runs(rows, codes, (start + stop) // 2, stop)
