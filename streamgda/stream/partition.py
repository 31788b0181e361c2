"""All that one partition of a stream has learnt and counted."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import msgspec

from streamgda.data.steps import NO_LABEL
from streamgda.data.values import ValueRule
from streamgda.errors import BadValueError, ModelFileError
from streamgda.models.base import Model
from streamgda.models.catalogue import from_bytes
from streamgda.models.core.settings import MUTABLE
from streamgda.stream.baselines import BASELINES, Baselines
from streamgda.stream.counters import Counters
from streamgda.stream.drift.monitor import Monitor
from streamgda.stream.guard import Guard
from streamgda.stream.labels.clock import Clock
from streamgda.stream.labels.packing import PackedLayout, layout_of
from streamgda.stream.labels.waiting import Waiting
from streamgda.stream.metrics import Score
from streamgda.stream.storage import hashable

FORMAT = 2
_WIDTHS_1 = {"adaptive": 7}  # format 1 had no layout: this model had six voters, the others none


class Classes:
    """The labels that a partition has met or predicted, numbered for good.

    A model that was trained elsewhere may spell a class "1" where events say 1: both get one
    number, and the model's spelling stays.
    """

    def __init__(self, labels: Iterable[Hashable] = ()) -> None:
        self.labels: list[Hashable] = []
        self._numbers: dict[Hashable, int] = {}
        self._read = 0  # how many of the labels have been read as an event would spell them
        self.number(labels)

    def number(self, labels: Iterable[Hashable]) -> list[int]:
        known = self._numbers
        return [known[x] if x in known else self._add(x) for x in labels]

    def find(self, label: Hashable) -> int:
        return self._numbers.get(label, NO_LABEL)

    def read_as(self, rule: ValueRule, target: str) -> None:
        """Know each label also by the spelling that it would have in an event."""
        for number in range(self._read, len(self.labels)):
            with suppress(BadValueError):
                self._numbers.setdefault(rule.label(target, self.labels[number]), number)
        self._read = len(self.labels)

    def _add(self, label: Hashable) -> int:
        number = self._numbers[label] = len(self.labels)
        self.labels.append(label)
        return number


def _clocks() -> tuple[Clock, Clock]:
    return Clock(), Clock()


@dataclass(eq=False)
class Partition:
    """A fold of the partition's own records. Only its scores depend on the serving models."""

    models: dict[str, Model]  # its own part of each
    scores: dict[str, Score]
    baselines: dict[str, Score]
    classes: Classes
    guard: Guard
    layout: PackedLayout  # of the predictions that wait
    guesses: Baselines = field(default_factory=Baselines)
    counters: Counters = field(default_factory=Counters)
    version: int = 0  # the stream-wide count of learnt samples that its models have aged to
    clocks: tuple[Clock, Clock] = field(default_factory=_clocks)  # of samples and of labels
    ended: int = 0  # waits that have ended in this turn of the join
    waiting: Waiting = field(default_factory=Waiting)
    load_monitor: Callable[[], Monitor] = Monitor

    @cached_property
    def monitor(self) -> Monitor:
        """Workers that only follow this partition never need it."""
        return self.load_monitor()

    @classmethod
    def start(cls, models: Mapping[str, Model], seeded: bool) -> Partition:
        """A partition that goes on from `models`, or one that knows only their names for things."""
        first = next(iter(models.values()))
        classes = [label for model in models.values() for label in model.classes]
        features = {name for m in models.values() for name in (*m.features, *m.categories)}
        return cls(
            models={name: model if seeded else model.clone() for name, model in models.items()},
            scores={name: Score() for name in models},
            baselines={name: Score() for name in BASELINES},
            classes=Classes(classes),
            guard=Guard(features, {*classes}, first.samples, first.samples, len(features)),
            layout=layout_of(models),
        )

    def configure(self, models: Mapping[str, Model]) -> None:
        """Go on with these models, in this order and with their settings. A new one starts empty.

        Call it once the waiting samples are restored.
        """
        kept = {name: self.models.get(name) or model.clone() for name, model in models.items()}
        for name, part in kept.items():
            own, wanted = part.settings, models[name].settings
            for setting in MUTABLE & own.keys():
                if own[setting] != wanted[setting]:
                    setattr(part, setting, wanted[setting])
            if "fields" in models[name].metadata:
                part.metadata["fields"] = models[name].metadata["fields"]
        self.models = kept
        self.scores = {name: self.scores.get(name) or Score() for name in kept}
        self.use_layout(layout_of(kept))

    def use_layout(self, layout: PackedLayout) -> None:
        if list(layout.items()) != list(self.layout.items()):
            self.waiting.change_layout(self.layout, layout)
            self.layout = layout

    def age_to(self, version: int) -> None:
        """Let the samples that other partitions learnt count toward the half-life."""
        if version > self.version:
            for model in self.models.values():
                model.fade(version - self.version)
            self.version = version

    def to_bytes(self) -> bytes:
        """Everything but the waiting table, which has a journal of its own."""
        features, classes, *rest = vars(self.guard).values()
        return msgspec.msgpack.encode(
            _Stored(
                format=FORMAT,
                models={name: model.to_bytes() for name, model in self.models.items()},
                scores={name: score.to_bytes() for name, score in self.scores.items()},
                baselines={name: score.to_bytes() for name, score in self.baselines.items()},
                classes=self.classes.labels,
                guard=[[*features], [*classes], *rest],
                layout=self.layout,
                monitor=self.monitor.to_bytes(),
                guesses=self.guesses,
                counters=self.counters,
                version=self.version,
                clocks=self.clocks,
                ended=self.ended,
            )
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> Partition:
        try:
            stored = msgspec.msgpack.decode(data, type=_Stored)
        except msgspec.DecodeError as error:
            raise ModelFileError(f"the stored state of a partition is damaged: {error}") from None
        if stored.format == 1:
            stored.layout = {name: _WIDTHS_1.get(name.split("-")[0], 1) for name in stored.models}
            stored.layout |= dict.fromkeys(BASELINES, 0)
        features, classes, *rest = hashable(stored.guard)
        seen = stored.counters.events
        monitor = partial(Monitor.from_bytes, stored.monitor) if stored.monitor else None
        return cls(
            models={name: from_bytes(model) for name, model in stored.models.items()},
            scores=_load_scores(stored.scores, hashable(stored.classes)),
            baselines=_load_scores(stored.baselines, hashable(stored.classes)),
            classes=Classes(hashable(stored.classes)),
            guard=Guard({*features}, {*classes}, *rest),
            layout=stored.layout,
            load_monitor=monitor or partial(Monitor, seen),
            guesses=stored.guesses,
            counters=stored.counters,
            version=stored.version,
            clocks=stored.clocks,
            ended=stored.ended,
        )


def stream_version(partitions: Sequence[Partition]) -> int:
    """How many samples the whole stream has learnt, as far as these partitions know."""
    return max([sum(p.counters.learned for p in partitions), *(p.version for p in partitions)])


def merge_parts(partitions: Sequence[Partition]) -> dict[str, Model]:
    """New models that hold every partition's part, each aged to the newest part's version."""
    version = max((partition.version for partition in partitions), default=0)
    merged: dict[str, Model] = {}
    for partition in partitions:
        for name, part in partition.models.items():
            behind = version - partition.version
            if behind or name not in merged:
                part = part.copy()
                part.fade(behind)
            if name in merged:
                merged[name].merge(part, trim=True)
            else:
                merged[name] = part
    return merged


class _Stored(msgspec.Struct, rename={"guard": "gate", "version": "clock"}):
    models: dict[str, bytes]
    scores: dict[str, Any]
    baselines: dict[str, Any]
    classes: list[Any]
    guard: list[Any]
    guesses: Baselines
    counters: Counters
    version: int
    # What follows is new in format 2.
    format: int = 1
    monitor: bytes = b""
    layout: PackedLayout = msgspec.field(default_factory=dict)
    clocks: tuple[Clock, Clock] = msgspec.field(default_factory=_clocks)
    ended: int = 0


def _load_scores(stored: dict[str, Any], classes: Sequence[Hashable]) -> dict[str, Score]:
    return {
        name: Score.from_bytes(x) if isinstance(x, bytes) else Score.from_version_1(x, classes)
        for name, x in stored.items()
    }
