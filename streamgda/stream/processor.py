"""Predict each event, score the prediction when its label is known, and learn. No I/O."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgda.data.steps import NO_LABEL, Predictions, Steps
from streamgda.data.table import Table, first_rows
from streamgda.data.values import ValueRule
from streamgda.errors import LimitError, SettingsError
from streamgda.events.blocks import Block
from streamgda.events.codecs import Schemas
from streamgda.events.decoder import Decoder
from streamgda.events.events import LABEL, REJECTED, TOMBSTONE, Events
from streamgda.events.fields import Fields
from streamgda.models.base import Model
from streamgda.stream.baselines import BASELINES
from streamgda.stream.delay import Delay
from streamgda.stream.diagnosis import Diagnosis
from streamgda.stream.drift.monitor import Traffic
from streamgda.stream.join import Join
from streamgda.stream.packing import Layout, Packed, layout_of, unpack
from streamgda.stream.partition import Partition, merge_parts, stream_version
from streamgda.stream.results import Reject, Result
from streamgda.stream.rules import Rules

_MAX_CHANCES = 2**21  # probabilities held for one batch


def by_name(models: Iterable[Model]) -> dict[str, Model]:
    """Name models by their kind: lda, qda, and for a second of a kind, lda-2."""
    named: dict[str, Model] = {}
    for model in models:
        same = sum(other.kind == model.kind for other in named.values())
        named[f"{model.kind}-{same + 1}" if same else model.kind] = model
    return named


class Processor:
    """Feeds batches to `models`, which answer, and to the partition's own part of them.

    How a stream is cut into batches changes nothing but rounding. With `learn` off, samples are
    only predicted, and scored if they carry their label. `delay` is for a single partition.
    """

    def __init__(
        self,
        models: Mapping[str, Model],
        fields: Fields,
        rules: Rules | None = None,
        learn: bool = True,
        labels_topic: str | None = None,
        delay: int = 0,
        schemas: Schemas | None = None,
    ) -> None:
        rule = _value_rule(models)
        self.sparse = rule.sparse
        self.seconds = dict.fromkeys(models, 0.0)  # spent in each model
        self.models = self._starting = dict(models)
        self.fields, self.rules, self.learn = fields, rules or Rules(), learn
        self.version = 0  # samples that the whole stream has learnt
        self.diagnosis = Diagnosis(fields, None if learn else self._first_model, labels_topic)
        self._decoder = Decoder(fields, rule, labels_topic, schemas)
        self._decoder.read_for(self.models.values())
        self.notes = self._decoder.notes
        self._delay = Delay(delay, self.sparse) if delay else None
        self._layout = layout_of(models)

    def _first_model(self) -> Model:
        return next(iter(self.models.values()))

    def new_partition(self, seeded: bool = False) -> Partition:
        """Exactly one partition of a stream is `seeded`: its part is the starting models."""
        return Partition.start(self._starting, seeded)

    def serve(self, partitions: Sequence[Partition]) -> None:
        """From now on answer with all that these partitions have learnt."""
        if not partitions:
            return
        self.version = stream_version(partitions)
        alone = len(partitions) == 1
        self.models = partitions[0].models if alone else merge_parts(partitions)
        self._layout = layout_of(self.models)
        self._decoder.read_for(self.models.values())

    def decode(self, block: Block) -> Iterator[Events]:
        """A block's events, in batches that are small enough to process."""
        for events in self._decoder.decode(block):
            classes = len(events.classes) + max(len(m.classes) for m in self.models.values())
            size = max(64, _MAX_CHANCES // (sum(self._layout.values()) * classes or 1))
            for start in range(0, len(events), size):
                yield events.between(start, start + size)

    def process(self, events: Events, partition: Partition, last: bool = False) -> Result:
        """Take a partition's next events. The `last` batch lets delayed labels in.

        A StreamGDAError means that the run cannot go on, and leaves the partition unfit to save.
        """
        partition.use_layout(self._layout)
        admitted, rejects = self._admit(events, partition)
        join = Join(admitted, partition, self.rules, self._decoder)
        if self.learn:
            join.match()
            self.diagnosis.missed_join = self.diagnosis.missed_join or join.missed_any()
        table, joined, recalled, at = join.steps()
        samples, steps = at[joined.predict], joined
        if self._delay:
            table, steps, held = self._delay.reorder(table, joined, last)
            recalled, at = recalled + held, np.append(0, samples)[steps.predict.cumsum()]
        learns = steps.labels != NO_LABEL
        seen = (learns.cumsum() - learns)[steps.predict]  # labels before each prediction
        labelled, versions = steps.take(learns), self.version + seen * self.learn
        guesses = partition.guesses.run(labelled.labels, seen)
        answers, predictions = self._run(table, steps, recalled, guesses, partition)
        join.keep(samples, predictions)
        if self._delay and not last:
            self._delay.keep(table, joined, predictions, self._layout)
        scored = _score(labelled, predictions, partition)
        _watch(
            admitted,
            samples,
            labelled,
            next(iter(scored.values())),
            at[learns],
            partition,
            self.sparse,
        )
        unanswered = next(iter(answers.values())).best == NO_LABEL
        partition.counters.predicted += len(samples)
        partition.counters.unanswered += int(np.count_nonzero(unanswered))
        return Result(
            events, rejects, table, samples, versions, answers, labelled, scored, at[learns]
        )

    def flush(self, partition: Partition) -> Result:
        """End the stream: learn the labels that are still delayed."""
        return self.process(next(self._decoder.decode([])), partition, last=True)

    def check_usable(self, partitions: Sequence[Partition], final: bool = False) -> None:
        """Raise if the events so far, or with `final` all there are, were of no use."""
        self.diagnosis.check(partitions, final)

    def _admit(self, events: Events, partition: Partition) -> tuple[Events, list[Reject]]:
        """A copy of the events without what the guard refuses, in the partition's classes."""
        guard, counters, target = partition.guard, partition.counters, self.fields.target
        max_new = self.rules.max_new_features if self.learn else None
        declared = target in self._decoder.categorical
        refused = guard.admit(events, max_new, self._decoder.sparse, target, declared)
        kinds, codes = events.kinds.copy(), events.labels.copy()
        kinds[list(refused)], codes[list(refused)] = REJECTED, NO_LABEL
        admitted, _ = first_rows(codes, len(events.classes))
        numbers = np.full(len(events.classes) + 1, NO_LABEL)
        numbers[admitted] = partition.classes.number(events.classes[code] for code in admitted)
        records: Any = events.records
        problems = sorted((events.problems | refused).items())
        rejects = [Reject(events.position(n), *why, records and records[n]) for n, why in problems]
        counters.events += len(events)
        counters.labels += int((codes != NO_LABEL).sum())
        counters.tombstones += int((kinds == TOMBSTONE).sum())
        counters.rejected += len(rejects)
        for reject in rejects:
            counters.reasons[reject.kind] = counters.reasons.get(reject.kind, 0) + 1
        self.diagnosis.add(events.names, rejects)
        labels = numbers[codes]
        if not self.learn:
            labels[kinds == LABEL] = NO_LABEL
        columns: dict[str, Any] = {"kinds": kinds, "weights": events.weights.copy()}
        return replace(events, labels=labels, classes=partition.classes.labels, **columns), rejects

    def _run(
        self,
        table: Table,
        steps: Steps,
        recalled: list[Packed],
        guesses: NDArray[np.int64],
        partition: Partition,
    ) -> tuple[dict[str, Predictions], dict[str, Predictions]]:
        """Take the steps with every model. Return its answers for the new rows, and the
        predictions of models and baselines for every row, in the partition's classes.
        """
        if not self.learn:
            steps = replace(steps, labels=np.full_like(steps.labels, NO_LABEL))
        learns = steps.labels != NO_LABEL
        if learned := int(np.count_nonzero(learns)):
            partition.age_to(self.version)
        for model in self.models.values():  # a merge also has the classes of other partitions
            partition.classes.number(model.classes)
        new = guesses.shape[1]
        predictions = _recall(recalled, new, self._layout, partition.classes.labels)
        answers = {}
        for name, known in predictions.items():
            if name in self.models:
                votes = known.votes if recalled and known.votes.size else None
                answer = self._answer(name, table, replace(steps, votes=votes), partition)
                answers[name] = answer.take(slice(new))
                _fill(known, answers[name], partition.classes.number(answer.classes))
            else:
                known.best[:new] = guesses[BASELINES.index(name)]
        for name, part in partition.models.items() if learned else ():
            if part is not self.models[name]:
                votes = predictions[name].votes if part.voters else None
                learning = replace(steps.take(learns), predict=np.zeros(learned, bool), votes=votes)
                part.run(table, learning)
        if learned:
            partition.counters.learned += learned
            partition.version = self.version = partition.version + learned
        return answers, predictions

    def _answer(self, name: str, table: Table, steps: Steps, partition: Partition) -> Predictions:
        model, started = self.models[name], perf_counter()
        try:
            answer = model.run(table, steps)
        except LimitError:
            if model is partition.models[name]:
                raise
            # A merge can be full where no part is. It answers as it stands until it is replaced.
            answer = model.run(table, replace(steps, labels=np.full_like(steps.labels, NO_LABEL)))
        self.seconds[name] += perf_counter() - started
        return answer


def _recall(
    recalled: list[Packed], new: int, layout: Layout, classes: Sequence[Hashable]
) -> dict[str, Predictions]:
    """Predictions for a table's rows: blank for the `new` ones, and then the recalled ones."""
    size = new + sum(map(len, recalled))
    predictions, known = {}, np.full(size, len(classes))
    for name, width in layout.items():
        probabilities = np.zeros((size, len(classes) if width else 0))
        votes = np.zeros((size, max(width - 1, 0), len(classes)))
        predictions[name] = Predictions(classes, probabilities, np.empty_like(known), known, votes)
    for packed in recalled:
        rows, new = slice(new, new + len(packed)), new + len(packed)
        for name, (best, chances) in unpack(packed, layout).items():
            predictions[name].best[rows] = best
            if layout[name]:
                predictions[name].probabilities[rows, : chances.shape[2]] = chances[:, 0]
                predictions[name].votes[rows, :, : chances.shape[2]] = chances[:, 1:]
    return predictions


def _fill(blank: Predictions, answer: Predictions, numbers: NDArray[np.int64]) -> None:
    """Write an answer into the first rows. `numbers` are its classes among the partition's."""
    new = len(answer.best)
    in_order = (numbers == np.arange(len(numbers))).all()  # as a rule, and far quicker
    columns = slice(len(numbers)) if in_order else numbers
    blank.best[:new] = answer.best if in_order else np.append(numbers, NO_LABEL)[answer.best]
    blank.probabilities[:new, columns] = answer.probabilities
    if answer.votes.size:
        blank.votes[:new, :, columns] = answer.votes


def _score(
    labelled: Steps, predictions: Mapping[str, Predictions], partition: Partition
) -> dict[str, Predictions]:
    rows, labels = labelled.rows, labelled.labels
    in_order = (rows == np.arange(len(rows))).all()
    scored = {k: p.take(slice(len(rows)) if in_order else rows) for k, p in predictions.items()}
    if len(rows):
        for name, score in partition.scores.items():
            score.update(labelled.classes, labels, scored[name].best, scored[name].probabilities)
        for name, score in partition.baselines.items():
            score.update(labelled.classes, labels, scored[name].best)
    return scored


def _watch(
    events: Events,
    samples: NDArray[np.int64],
    labelled: Steps,
    scored: Predictions,
    at: NDArray[np.int64],
    partition: Partition,
    sparse: bool,
) -> None:
    answered, wrong = scored.best != NO_LABEL, scored.best != labelled.labels
    outcomes = events.labels, events.classes, at[answered], wrong[answered]
    traffic = Traffic(events.table, samples, *outcomes, sparse, events.position)
    if len(events):
        partition.monitor.observe(partition.counters.events - len(events) + 1, traffic)


def _value_rule(models: Mapping[str, Model]) -> ValueRule:
    """Events are decoded once, so all models must read them alike."""
    ways = {model.value_rule for model in models.values()}
    if len(ways) != 1:
        raise SettingsError("give one or more models, all with the same categorical and sparse")
    if len(set(map(id, models.values()))) < len(models):
        raise SettingsError("the same model is given twice, and would learn each sample twice")
    return ways.pop()
