"""Feeding a file, or events in memory, to the processor."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from time import perf_counter
from typing import Any, Literal

import numpy as np

from streamgda.errors import DataWarning, SettingsError
from streamgda.events.blocks import Block
from streamgda.events.events import Events
from streamgda.events.fields import Fields
from streamgda.files.base import Dialect, FileReader
from streamgda.files.source import open_source
from streamgda.models.base import Model
from streamgda.models.catalogue import compile_kernels
from streamgda.playback.column_summary import ColumnSummary
from streamgda.playback.fitting import (
    declared,
    expect,
    fit_fields,
    fit_models,
    keep_spellings,
    named,
)
from streamgda.playback.history import History
from streamgda.stream.counters import Counters
from streamgda.stream.diagnosis import UnusableStreamError
from streamgda.stream.drift.alarms import Alarm
from streamgda.stream.metrics import Score
from streamgda.stream.partition import Partition
from streamgda.stream.positions import Bookmark
from streamgda.stream.processor import Processor
from streamgda.stream.results import Prediction, Reject, Result
from streamgda.stream.rules import Rules

Source = str | os.PathLike[str] | Iterable[Any]
Watcher = Callable[[Result, float | None], None]  # gets each result, and the share read so far

_MANY_FEATURES = 2048
_TOO_WIDE = (
    "{:,} features make {} slow, since a row costs their square. "
    "--model nb or adaptive suits so many"
)
_ONE_OBJECT = (
    "the file holds one JSON object, and so one event. If that is a whole table, save it as a list"
    " of objects, as with jq .data or pandas' orient='records'"
)


@dataclass(repr=False)
class Replay:
    """The outcome of a replay. Its own figures and predictions are those of the first model."""

    name: str
    models: dict[str, Model]
    fields: Fields
    counters: Counters
    scores: dict[str, Score]
    baselines: dict[str, Score]
    drift: list[Alarm]
    summary: ColumnSummary
    history: History | None
    notes: list[str]
    seconds: float
    rates: dict[str, float]  # events a second, leaving out the time that the other models took
    predictions: list[Prediction] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)

    @property
    def score(self) -> Score:
        return next(iter(self.scores.values()))

    @property
    def accuracy(self) -> float:
        return float(self.score.accuracy)

    @property
    def events(self) -> int:
        return self.counters.events

    @property
    def learned(self) -> int:
        return self.counters.learned

    @property
    def rejected(self) -> int:
        return self.counters.rejected

    def __repr__(self) -> str:
        counts = f"events={self.events}, learned={self.learned}, rejected={self.rejected}"
        return f"Replay({counts}, accuracy={self.accuracy:.4f})"


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=2)


@dataclass(frozen=True)
class Player:
    """How to play a stream. Nothing is kept of single events: a watcher gets those."""

    models: dict[str, Model]
    fields: Fields
    rules: Rules = field(default_factory=Rules)
    learn: bool = True
    delay: int = 0
    labels_topic: str | None = None
    dialect: Dialect = field(default_factory=Dialect)
    history: bool = False
    # Unless the target was chosen, a format's own comes first. A "stand-in" may not be used.
    target: Literal["chosen", "default", "stand-in"] = "chosen"
    warn: Callable[[str], None] = _warn  # for what cannot wait until the end

    def play(self, source: Source, watch: Watcher) -> Replay:
        if not isinstance(self.delay, int | np.integer) or not 0 <= self.delay < 2**62:
            raise SettingsError(f"the delay must be a number of events, not {self.delay}")
        if not isinstance(source, str | os.PathLike):
            from streamgda.playback.memory import memory_blocks  # files need no Narwhals

            blocks = memory_blocks(source, self.fields.target)
            return self._play("events", blocks, watch, FileReader())
        models = self.models.values()
        with open_source(source, self.dialect, expect(models, self.fields, self.learn)) as reader:
            fields = self.fields
            if reader.target and self.target != "chosen":
                fields = replace(fields, target=reader.target)
            elif self.target == "stand-in":
                raise SettingsError("name the field that holds the label with --target")
            blocks = reader.blocks()
            first = next(blocks, [])
            fitted = replace(self, fields=fit_fields(fields, models, reader, first, self.learn))
            fit_models(models, fitted.fields, reader)
            name = "standard input" if source == "-" else os.path.basename(source)
            blocks, first = chain([first], blocks), []  # which frees that block once it is used
            return fitted._play(name, blocks, watch, reader)

    def _play(
        self, name: str, blocks: Iterable[Block], watch: Watcher, reader: FileReader
    ) -> Replay:
        compile_kernels()  # before the clock starts, or the first model would look slow
        started, models = perf_counter(), list(self.models.values())
        topic = self.labels_topic or reader.labels_topic
        processor = Processor(
            self.models, self.fields, self.rules, self.learn, topic, self.delay, reader.schemas
        )
        decoder, partition = processor.decoder, processor.new_partition(seeded=True)
        if not self.learn:
            processor.version = models[0].samples
        summary = ColumnSummary(self.fields, models[0].value_rule.text, decoder.notes.timestamps)
        history = History(processor.sparse) if self.history else None
        earlier_notes = {note for model in models for note in model.notes}
        bookmark = Bookmark(models if self.learn else ())

        decoded = chain.from_iterable(map(decoder.decode, map(bookmark.follow, blocks)))
        batches = self._batches(reader.ahead(map(summary.add, decoded)), processor, history)
        results = (processor.process(events, partition) for events in batches)
        for result in chain(results, processor.flush(partition)):
            if history:
                history.add(result, self.models)
            watch(result, reader.progress())
        self._check_whole(processor, partition, reader)

        bookmark.store()
        for model in models if self.learn else ():
            self.fields.store(model)
            keep_spellings(model, reader.spellings)
        new_notes = (n for model in models for n in model.notes if n not in earlier_notes)
        notes = [*reader.notes, *dict.fromkeys(new_notes)]
        notes += [] if self.learn else summary.unlearnt(models[0])
        notes += [*decoder.notes.listed(), *processor.diagnosis.advice(named(models))]
        seconds = perf_counter() - started
        shared, events = seconds - sum(processor.seconds.values()), partition.counters.events
        return Replay(
            name=name,
            models=self.models,
            fields=self.fields,
            counters=partition.counters,
            scores=partition.scores,
            baselines=partition.baselines,
            drift=partition.monitor.alarms,
            summary=summary,
            history=history,
            notes=notes,
            seconds=seconds,
            rates={name: events / (shared + own) for name, own in processor.seconds.items()},
        )

    def _batches(
        self, decoded: Iterable[Events], processor: Processor, history: History | None
    ) -> Iterator[Events]:
        """Small enough for the history. A wide stream is told before it starts that it is slow."""
        slow = [name for name, model in self.models.items() if model.kind in ("lda", "qda")]
        numeric: set[Hashable] = set()
        for events in chain.from_iterable(map(processor.batches, decoded)):
            if slow and self.learn:
                numeric.update(events.table.numeric)
                if len(numeric) > _MANY_FEATURES:
                    self.warn(_TOO_WIDE.format(len(numeric), " and ".join(slow)))
                    slow = []
            start = 0
            while start < len(events):
                stop = start + ((history and history.stride(self.models)) or len(events))
                yield events.between(start, stop)
                start = stop

    def _check_whole(self, processor: Processor, partition: Partition, reader: FileReader) -> None:
        """What can be known only at the end of the stream."""
        counters, target = partition.counters, self.fields.target
        if not counters.events:
            raise UnusableStreamError("there are no events to read")
        try:
            processor.diagnosis.check([partition], final=True)
            if self.learn:
                processor.diagnosis.conclude(partition, target in declared(self.models.values()))
        except UnusableStreamError as error:
            if counters.events == 1 and reader.kind in ("json", "jsonl"):
                raise UnusableStreamError(f"{_ONE_OBJECT}. As it is, {error}") from None
            if not counters.predicted and (notes := processor.decoder.notes.listed()):
                raise UnusableStreamError(f"{error}. Note that {notes[0]}") from None
            raise
