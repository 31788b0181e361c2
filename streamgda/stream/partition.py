"""All that one partition of a stream has learnt and counted."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamgda.errors import BadValueError, ModelFileError
from streamgda.events.events import read_label
from streamgda.models.base import Model
from streamgda.models.catalogue import from_bytes
from streamgda.stream.baselines import BASELINES, Baselines
from streamgda.stream.counters import Counters
from streamgda.stream.gate import Gate
from streamgda.stream.metrics import Score, hashable
from streamgda.stream.waiting import Waiting


class Classes:
    """The labels that a partition has met or predicted, numbered for good.

    A model that was trained elsewhere may spell a class "1" where events say 1: both get one
    number, and the model's spelling stays.
    """

    def __init__(self, labels: Iterable[Hashable] = ()) -> None:
        self.labels: list[Hashable] = []
        self._numbers: dict[Hashable, int] = {}
        self.number(labels)

    def number(self, labels: Iterable[Hashable]) -> NDArray[np.int64]:
        known = self._numbers
        return np.array([known[x] if x in known else self._add(x) for x in labels], np.int64)

    def _add(self, label: Hashable) -> int:
        number = self._numbers[label] = len(self.labels)
        self.labels.append(label)
        self._numbers.setdefault(_as_in_events(label), number)
        return number


@dataclass(eq=False)
class Partition:
    """A fold of the partition's own records. Only its scores depend on the serving models."""

    models: dict[str, Model]  # its own part of each
    scores: dict[str, Score]
    baselines: dict[str, Score]
    classes: Classes
    gate: Gate
    guesses: Baselines = field(default_factory=Baselines)
    counters: Counters = field(default_factory=Counters)
    clock: int = 0  # the stream-wide count of learnt samples that its models have aged to
    time: int = -1  # the latest record time
    waiting: Waiting = field(default_factory=Waiting)

    @classmethod
    def start(cls, models: Mapping[str, Model], seeded: bool) -> Partition:
        """A partition that goes on from `models`, or one that knows only their names for things."""
        first = next(iter(models.values()))
        classes = [label for model in models.values() for label in model.classes]
        priors = first.settings["priors"]
        features = {name for m in models.values() for name in (*m.features, *m.categories)}
        return cls(
            models={name: model if seeded else model.clone() for name, model in models.items()},
            scores={name: Score() for name in models},
            baselines={name: Score() for name in BASELINES},
            classes=Classes([*classes, *(priors if isinstance(priors, Mapping) else ())]),
            gate=Gate(
                features,
                {*map(_as_in_events, classes)},
                first.samples,
                first.samples,
                len(features),
            ),
        )

    def age_to(self, clock: int) -> None:
        """Let the samples that other partitions learnt count toward the half-life."""
        if clock > self.clock:
            for model in self.models.values():
                model.fade(clock - self.clock)
            self.clock = clock

    def to_bytes(self) -> bytes:
        """Everything but the waiting table, which has a journal of its own."""
        return msgspec.msgpack.encode(
            _Stored(
                models={name: model.to_bytes() for name, model in self.models.items()},
                scores={name: score.to_bytes() for name, score in self.scores.items()},
                baselines={name: score.to_bytes() for name, score in self.baselines.items()},
                classes=self.classes.labels,
                gate=(
                    [*self.gate.features],
                    [*self.gate.classes],
                    self.gate.samples,
                    self.gate.labels,
                    self.gate.settled_width,
                ),
                guesses=self.guesses,
                counters=self.counters,
                clock=self.clock,
                time=self.time,
            )
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> Partition:
        try:
            stored = msgspec.msgpack.decode(data, type=_Stored)
        except msgspec.DecodeError as error:
            raise ModelFileError(f"the stored state of a partition is damaged: {error}") from None
        features, classes, *counts = stored.gate
        return cls(
            models={name: from_bytes(model) for name, model in stored.models.items()},
            scores=_load_scores(stored.scores, hashable(stored.classes)),
            baselines=_load_scores(stored.baselines, hashable(stored.classes)),
            classes=Classes(hashable(stored.classes)),
            gate=Gate({*hashable(features)}, {*hashable(classes)}, *counts),
            guesses=stored.guesses,
            counters=stored.counters,
            clock=stored.clock,
            time=stored.time,
        )


def stream_clock(partitions: Sequence[Partition]) -> int:
    """How many samples the whole stream has learnt, as far as these partitions know."""
    return max([sum(p.counters.learned for p in partitions), *(p.clock for p in partitions)])


def merge_parts(partitions: Sequence[Partition]) -> dict[str, Model]:
    """New models that hold every partition's part, each aged to the newest part's clock."""
    clock = max((partition.clock for partition in partitions), default=0)
    merged: dict[str, Model] = {}
    for partition in partitions:
        for name, part in partition.models.items():
            behind = clock - partition.clock
            if behind or name not in merged:
                part = part.copy()
                part.fade(behind)
            if name in merged:
                merged[name].merge(part, trim=True)
            else:
                merged[name] = part
    return merged


class _Stored(msgspec.Struct):
    models: dict[str, bytes]
    scores: dict[str, Any]
    baselines: dict[str, Any]
    classes: list[Any]
    gate: tuple[list[Any], list[Any], int, int, int]
    guesses: Baselines
    counters: Counters
    clock: int
    time: int


def _load_scores(stored: dict[str, Any], classes: Sequence[Hashable]) -> dict[str, Score]:
    return {
        name: Score.from_bytes(x) if isinstance(x, bytes) else Score.from_version_1(x, classes)
        for name, x in stored.items()
    }


def _as_in_events(label: Hashable) -> Hashable:
    with suppress(BadValueError):
        return read_label(label)
    return label
