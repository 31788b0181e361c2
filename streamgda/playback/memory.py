"""Events that are in memory, in the blocks that a file would give."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, islice
from typing import Any

import narwhals
import numpy as np

from streamgda.data.frames import read_frame
from streamgda.errors import SettingsError
from streamgda.events.blocks import Block, Columns, Documents, Record

_BLOCK_SIZE = 4096


def memory_blocks(events: Iterable[Any], target: str) -> Iterator[Block]:
    """Blocks of records, or of dicts, (x, y) pairs and JSON texts, numbered from 1."""
    frame = narwhals.from_native(events, eager_only=True, pass_through=True)
    if isinstance(frame, narwhals.DataFrame):
        for start in range(0, len(frame), _BLOCK_SIZE):
            part = frame[start : start + _BLOCK_SIZE]
            yield Columns(read_frame(part), start + 1 + np.arange(len(part)))
        return
    # Each event is copied as it comes, since a generator may reuse one dict.
    copies = (_as_document(event, target) for event in events)
    seen = 0
    while batch := list(islice(copies, _BLOCK_SIZE)):
        for are_records, run in groupby(batch, key=lambda event: isinstance(event, Record)):
            block = list(run)
            yield block if are_records else Documents(block, seen + 1 + np.arange(len(block)))
            seen += len(block)


def _as_document(event: Any, target: str) -> Any:
    if isinstance(event, tuple) and len(event) == 2 and isinstance(event[0], Mapping):
        if target in event[0]:
            raise SettingsError(f"a feature is named {target!r}: choose another name with target=")
        return {**event[0], target: event[1]}
    if isinstance(event, str):
        return event.encode(errors="surrogatepass")
    return dict(event) if isinstance(event, Mapping) else event
