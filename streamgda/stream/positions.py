"""The offsets that an exported model has reached, so that it learns no record twice."""

from __future__ import annotations

from collections.abc import Iterable

import msgspec

from streamgda.errors import SettingsError
from streamgda.events.blocks import Block, Columns, Documents
from streamgda.models.base import Model
from streamgda.models.core.metadata import read_metadata

POSITIONS = "positions"  # the key in an exported model's metadata


class Positions(msgspec.Struct):
    """Where reading goes on in one topic. Exported models keep this too."""

    topic_id: str | None
    offsets: list[int]  # the next one, by partition
    waiting: list[list[int]]  # by partition, earlier offsets of records that are not yet joined

    def __post_init__(self) -> None:
        if len(self.offsets) != len(self.waiting):
            raise ValueError("offsets and waiting differ in length")

    def of(self, partition: int) -> tuple[int, list[int]]:
        """A partition that was added later is read from its start."""
        if partition >= len(self.offsets):
            return 0, []
        return self.offsets[partition], self.waiting[partition]


def stored_positions(model: Model) -> dict[str, Positions]:
    """By topic."""
    return dict(read_metadata(model, POSITIONS, dict[str, Positions], "offsets", {}))


class Bookmark:
    """Moves exported models' offsets on through a replay of their topics."""

    def __init__(self, models: Iterable[Model]) -> None:
        self._exported = [(m, stored_positions(m)) for m in models if POSITIONS in m.metadata]
        self._waiting = {
            (index, topic, partition, offset)
            for index, (_, topics) in enumerate(self._exported)
            for topic, positions in topics.items()
            for partition, offsets in enumerate(positions.waiting)
            for offset in offsets
        }

    def follow(self, block: Block) -> Block:
        """Refuse a record that a model has learnt. Only a broker can tell if the topic is new."""
        for index, (_, topics) in enumerate(self._exported):
            for record in () if isinstance(block, Columns | Documents) else block:
                positions, partition = topics.get(record.topic), record.partition
                if positions is None or not 0 <= partition < len(positions.offsets):
                    continue
                place = index, record.topic, partition, record.offset
                if record.offset >= positions.offsets[partition]:
                    positions.offsets[partition] = record.offset + 1
                elif place in self._waiting:
                    self._waiting.remove(place)
                else:
                    raise SettingsError(
                        f"the model has already learnt offset {record.offset} of {record.topic}, "
                        f"partition {partition}. Record from --start-offset "
                        f"{positions.offsets[partition]}, or only score with `predict`"
                    )
        return block

    def store(self) -> None:
        for index, (model, topics) in enumerate(self._exported):
            for topic, positions in topics.items():
                for partition, offsets in enumerate(positions.waiting):
                    offsets[:] = [
                        n for n in offsets if (index, topic, partition, n) in self._waiting
                    ]
            model.metadata[POSITIONS] = msgspec.to_builtins(topics)
