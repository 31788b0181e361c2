"""Feeding a file, or events in memory, to the processor."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, groupby, islice
from time import perf_counter
from typing import Any, Literal

import numpy as np

from streamgda.errors import SettingsError
from streamgda.events.blocks import Block, Columns, Documents, Record
from streamgda.events.codecs import Schemas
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

_BLOCK_SIZE = 4096  # of events in memory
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
    schemas: Schemas | None = None

    def play(self, source: Source, watch: Watcher) -> Replay:
        if not isinstance(self.delay, int | np.integer) or not 0 <= self.delay < 2**62:
            raise SettingsError(f"the delay must be a number of events, not {self.delay}")
        if not isinstance(source, str | os.PathLike):
            return self._play("events", _blocks(source, self.fields.target), watch, FileReader())
        models = self.models.values()
        with open_source(source, self.dialect, expect(models, self.fields, self.learn)) as reader:
            fields = self.fields
            if reader.target and self.target != "chosen":
                fields = replace(fields, target=reader.target)
            elif self.target == "stand-in":
                raise SettingsError("name the field that holds the label with --target")
            blocks = reader.blocks()
            first = next(blocks, [])
            fields = fit_fields(fields, models, reader, first, self.learn)
            fit_models(models, fields, reader)
            topic = self.labels_topic or reader.labels_topic
            name = "standard input" if source == "-" else os.path.basename(source)
            blocks, first = chain([first], blocks), []
            outcome = replace(
                self, fields=fields, labels_topic=topic, schemas=reader.schemas
            )._play(name, blocks, watch, reader)
            outcome.notes[:0] = reader.notes
            for model in models if self.learn else ():
                keep_spellings(model, reader.spellings)
            return outcome

    def _play(
        self, name: str, blocks: Iterable[Block], watch: Watcher, reader: FileReader
    ) -> Replay:
        compile_kernels()  # before the clock starts, or the first model would look slow
        started = perf_counter()
        processor = Processor(
            self.models,
            self.fields,
            self.rules,
            self.learn,
            self.labels_topic,
            self.delay,
            self.schemas,
        )
        partition = processor.new_partition(seeded=True)
        text = next(iter(self.models.values())).value_rule.text
        summary = ColumnSummary(self.fields, text, processor.decoder.notes.timestamps)
        history = History(processor.sparse) if self.history else None
        earlier_notes = {note for model in self.models.values() for note in model.notes}

        def take(result: Result) -> None:
            if history:
                history.add(result, self.models)
            watch(result, reader.progress())

        bookmark = Bookmark(self.models.values() if self.learn else ())
        decoded = chain.from_iterable(map(processor.decoder.decode, map(bookmark.follow, blocks)))
        summarised = reader.ahead(map(summary.add, decoded))
        for events in chain.from_iterable(map(processor.batches, summarised)):
            start = 0
            while start < len(events):
                stop = start + ((history and history.stride(self.models)) or len(events))
                take(processor.process(events.between(start, stop), partition))
                start = stop
        for result in processor.flush(partition):
            take(result)
        self._check_whole(processor, partition, reader)
        for model in self.models.values() if self.learn else ():
            self.fields.store(model)
        bookmark.store()
        seconds = perf_counter() - started
        shared = seconds - sum(processor.seconds.values())
        notes = [n for m in self.models.values() for n in m.notes if n not in earlier_notes]
        if not self.learn:
            notes += summary.unlearnt(next(iter(self.models.values())))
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
            notes=[
                *dict.fromkeys(notes),
                *processor.decoder.notes.listed(),
                *processor.diagnosis.advice(named(self.models.values())),
            ],
            seconds=seconds,
            rates={
                k: partition.counters.events / (shared + t) for k, t in processor.seconds.items()
            },
        )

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
            raise


def _blocks(events: Iterable[Any], target: str) -> Iterator[Block]:
    """Blocks of records, or of dicts, (x, y) pairs and JSON texts, numbered from 1."""
    import narwhals  # which a replay of text need not wait for

    from streamgda.data.frames import read_frame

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
