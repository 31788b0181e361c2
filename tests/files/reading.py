"""Reads a file into plain rows, so that tests can compare it with what was written."""

from dataclasses import dataclass, field

import msgspec

from streamgda.data.table import Table
from streamgda.data.values import ValueRule
from streamgda.events.blocks import Columns, Documents
from streamgda.files.base import Dialect, Expected
from streamgda.files.source import open_source


@dataclass
class Content:
    rows: list = field(default_factory=list)
    lines: list = field(default_factory=list)
    broken: dict = field(default_factory=dict)
    records: list = field(default_factory=list)
    notes: list = field(default_factory=list)
    categorical: list = field(default_factory=list)
    kind: str = ""


def read(path, target=None, **dialect):
    expected = Expected([target], [target]) if target else None
    with open_source(path, Dialect(**dialect), expected) as source:
        content = Content(notes=source.notes, categorical=source.categorical, kind=source.kind)
        for block in source.blocks():
            if isinstance(block, Columns):
                rule = ValueRule(frozenset(source.categorical))
                table, _ = Table.from_columns(block.columns, len(block.lines), rule)
                content.broken |= block.broken
            elif isinstance(block, Documents):
                table, _ = Table.from_rows([msgspec.json.decode(v) for v in block.values])
            else:
                content.records += block
                continue
            content.rows += [table.row(i) for i in range(len(table))]
            content.lines += block.lines.tolist()
    return content


def records(path, **dialect):
    with open_source(path, Dialect(**dialect)) as source:
        return [record for batch, _ in source.records() for record in batch]
