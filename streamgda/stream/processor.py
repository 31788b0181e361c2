"""Predict each event, score the prediction when its label is known, and learn. No I/O."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgda.data.steps import NO_LABEL, Predictions, Steps
from streamgda.data.table import Table
from streamgda.data.values import ValueRule
from streamgda.errors import LimitError, SettingsError, StreamGDAError
from streamgda.events.blocks import Block
from streamgda.events.codecs import Schemas
from streamgda.events.decoder import Decoder
from streamgda.events.events import Events, Problem
from streamgda.events.fields import Fields
from streamgda.models.base import Model
from streamgda.stream.admission import admit
from streamgda.stream.baselines import BASELINES
from streamgda.stream.capacity import run_what_fits
from streamgda.stream.diagnosis import Diagnosis
from streamgda.stream.drift.monitor import Traffic
from streamgda.stream.guard import NOT_A_CLASS, Policy
from streamgda.stream.labels.delay import Delay
from streamgda.stream.labels.packing import fill, layout_of, recall
from streamgda.stream.labels.planner import Planner
from streamgda.stream.partition import Classes, Partition, merge_parts, stream_version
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
    A `live` processor raises for nothing that an event holds. Another stops at a target that is no
    class, and at a model that would pass its limits.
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
        live: bool = False,
    ) -> None:
        rule = _value_rule(models)
        self.sparse = rule.sparse
        self.seconds = dict.fromkeys(models, 0.0)  # spent in each model
        self.models = self._starting = dict(models)
        self.fields, self.rules, self.learn, self.live = fields, rules or Rules(), learn, live
        self.version = 0  # samples that the whole stream has learnt
        self.diagnosis = Diagnosis(fields, None if learn else self._first_model, labels_topic)
        self.decoder = Decoder(fields, rule, labels_topic, schemas)
        self.decoder.read_for(self.models.values())
        self.decoder.reads_times = self.rules.default_label is not None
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
        for partition in partitions[1:]:  # an older stream's parts may have other members
            for name, part in partition.models.items():
                if not part.samples and name in partitions[0].models:
                    partition.models[name] = partitions[0].models[name].clone()
                    partition.models[name].metadata = part.metadata
        self.version = stream_version(partitions)
        alone = len(partitions) == 1
        self.models = partitions[0].models if alone else merge_parts(partitions)
        self._layout = layout_of(self.models)
        self.decoder.read_for(self.models.values())

    def decode(self, block: Block) -> Iterator[Events]:
        """A block's events, in batches that are small enough to process."""
        return chain.from_iterable(map(self.batches, self.decoder.decode(block)))

    def batches(self, events: Events) -> Iterator[Events]:
        classes = len(events.classes) + max(len(m.classes) for m in self.models.values())
        cells = sum(self._layout.values()) * classes or 1
        if self.sparse:  # each label may bring a sample with words of its own
            cells = max(cells, len(self._first_model().features) // 4)
        size = max(64, _MAX_CHANCES // cells)
        for start in range(0, len(events), size):
            yield events.between(start, start + size)

    def process(
        self,
        events: Events,
        partition: Partition,
        last: bool = False,
        foreign: NDArray[np.bool_] | None = None,
    ) -> Result:
        """Take a partition's next events. With `last`, the stream ends.

        `foreign` marks those that another partition counts and rejects. Only their labels are used.
        A StreamGDAError means that the run cannot go on, and leaves the partition unfit to save.
        """
        default = self._prepare(partition)
        admitted, rulings = admit(events, partition, self._policy(partition), last, foreign)
        for problem in rulings.refused.values():
            if problem.kind == NOT_A_CLASS and not self.live:
                raise LimitError(problem.reason)
        arrived = admitted.labels != NO_LABEL
        planner = Planner(admitted, partition, self.rules, self.decoder, default)
        planner.join.shares_labels = foreign is not None
        if self.learn:
            planner.match(rulings, last)
            self.diagnosis.missed_join = self.diagnosis.missed_join or planner.missed_any()
        result = self._take_steps(events, planner, rulings.refused, partition, last)
        best = next(iter(result.answers.values())).best
        partition.counters.predicted += len(best)
        partition.counters.unanswered += int(np.count_nonzero(best == NO_LABEL))
        for reject in result.rejects:
            partition.counters.reject(reject.kind)
        self.diagnosis.add(events.names, result.rejects)
        if len(events):
            partition.monitor.observe(self._traffic(result, arrived, rulings.doubted, default))
        return result

    def flush(self, partition: Partition) -> Iterator[Result]:
        """End the stream: learn what may still be learnt, and reject the labels that still wait."""
        waiting = -1
        while waiting != (waiting := len(partition.waiting.samples)):
            yield self.process(next(self.decoder.decode([])), partition, last=True)
        partition.counters.never_labelled = waiting

    def _prepare(self, partition: Partition) -> int:
        """Bring the partition in line with the models. Return the number of the default label."""
        classes, target = partition.classes, self.fields.target
        partition.use_layout(self._layout)
        for model in self.models.values():  # a merge also has the classes of other partitions
            classes.number([*model.classes, *_priors(model)])
        classes.read_as(self.decoder.rule, target)
        if self.rules.default_label is None or not self.learn:
            return NO_LABEL
        label = self.decoder.rule.label(target, self.rules.default_label)
        if label is None or not self._has_prior(classes, label):
            why = "means a missing value" if label is None else "is not among the priors"
            raise SettingsError(f"the default label {self.rules.default_label!r} {why}")
        return classes.number([label])[0]

    def _has_prior(self, classes: Classes, label: Hashable) -> bool:
        given = filter(None, map(_priors, self.models.values())) if self.learn else ()
        return all(classes.find(label) in map(classes.find, priors) for priors in given)

    def _policy(self, partition: Partition) -> Policy:
        target, max_new = self.fields.target, self.rules.max_new_features if self.learn else None
        has_prior = partial(self._has_prior, partition.classes)
        declared = target in self.decoder.rule.categorical
        return Policy(max_new, self.sparse, target, declared, has_prior)

    def _traffic(
        self, result: Result, arrived: NDArray[np.bool_], doubted: list[int], default: int
    ) -> Traffic:
        """What the drift monitor watches. `arrived` marks the events that brought a label."""
        table, labelled = result.events.table, result.labelled
        if cyclic := self.fields.calendar_features:  # they change by the hour: only gaps are news
            pairs = zip(table.textual, table.categories, strict=True)
            alike = [[""] * len(values) if name in cyclic else values for name, values in pairs]
            table = replace(table, categories=alike)
        best = next(iter(result.scored.values())).best
        outcomes = arrived, result.scored_at, labelled.labels, best, labelled.classes
        rows = np.setdiff1d(result.rows, doubted) if doubted else result.rows
        position, is_ignored = result.events.position, self.fields.is_ignored
        return Traffic(table, rows, *outcomes, self.sparse, position, default, is_ignored)

    def _take_steps(
        self,
        events: Events,
        planner: Planner,
        problems: dict[int, Problem],
        partition: Partition,
        last: bool,
    ) -> Result:
        table, planned, recalled, at = planner.steps()
        samples, steps = at[planned.predict], planned
        if self._delay:
            table, steps, held = self._delay.reorder(table, planned, last)
            recalled, at = recalled + held, np.append(0, samples)[steps.predict.cumsum()]
        learns = steps.labels != NO_LABEL
        seen = (learns.cumsum() - learns)[steps.predict]  # labels before each prediction
        labelled, versions = steps.take(learns), self.version + seen * self.learn
        predictions = recall(recalled, len(samples), self._layout, steps.classes)
        for name, best in zip(BASELINES, partition.guesses.run(labelled.labels, seen), strict=True):
            predictions[name].best[: len(best)] = best
        answers, unfit = self._run(table, steps, predictions, len(samples), partition)
        planner.keep(samples, predictions)
        if self._delay and not last:
            self._delay.keep(table, planned, predictions, self._layout)
        problems |= {int(at[step]): problem for step, problem in unfit.items()}
        rejects = _rejects(events, problems, planner.join.rejects)
        scored = _score(labelled, predictions, partition)
        return Result(
            events, rejects, table, samples, versions, answers, labelled, scored, at[learns]
        )

    def _run(
        self,
        table: Table,
        steps: Steps,
        predictions: Mapping[str, Predictions],
        new: int,
        partition: Partition,
    ) -> tuple[dict[str, Predictions], dict[int, Problem]]:
        """Take the steps with every model, and fill in the predictions for the `new` rows.

        Return those as each model gave them, and the steps that a model had no room for.
        """
        if not self.learn:
            steps = steps.without_labels()
        if learned := int(np.count_nonzero(steps.labels != NO_LABEL)):
            partition.age_to(self.version)
        answers: dict[str, Predictions] = {}
        unfit: dict[int, Problem] = {}
        for name, model in self.models.items():
            known, part, started = predictions[name], partition.models[name], perf_counter()
            own = replace(steps, votes=known.votes) if known.votes.size else steps
            if model is part:
                answer, errors = self._learn(part, table, own)
            else:
                try:
                    answer = model.run(table, own)
                except StreamGDAError:  # a merge can be full where no part is, until it is replaced
                    answer = model.run(table, own.without_labels())
            self.seconds[name] += perf_counter() - started
            answers[name] = answer.take(slice(new))
            fill(known, answers[name], partition.classes.number(answer.classes))
            if model is not part:  # only now, since its members are judged by the votes just filled
                learning = replace(own, predict=np.zeros_like(own.predict))
                errors = self._learn(part, table, learning)[1] if learned else {}
            if len(answers) == 1:
                partition.counters.learned += learned - len(errors)
            unfit |= {n: Problem("not_learnt", f"{name}: {why}") for n, why in errors.items()}
        if learned:
            partition.version = self.version = partition.version + learned
        return answers, unfit

    def _learn(
        self, model: Model, table: Table, steps: Steps
    ) -> tuple[Predictions, dict[int, StreamGDAError]]:
        return run_what_fits(model, table, steps) if self.live else (model.run(table, steps), {})


def _priors(model: Model) -> Mapping[Hashable, float]:
    return model.priors if isinstance(model.priors, Mapping) else {}


def _rejects(
    events: Events, problems: Mapping[int, Problem], unmatched: list[tuple[int, Reject]]
) -> list[Reject]:
    """In the order of the events that led to them."""
    records: Any = events.records
    own = [
        (n, Reject(events.position(n), *why, records and records[n])) for n, why in problems.items()
    ]
    return [reject for _, reject in sorted(unmatched + own, key=lambda pair: pair[0])]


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


def _value_rule(models: Mapping[str, Model]) -> ValueRule:
    """Events are decoded once, so all models must read them alike."""
    ways = {replace(model.value_rule, exact_codes=True) for model in models.values()}
    if len(ways) != 1:
        raise SettingsError(
            "give one or more models, all with the same categorical, text, missing and sparse"
        )
    if len(set(map(id, models.values()))) < len(models):
        raise SettingsError("the same model is given twice, and would learn each sample twice")
    return ways.pop()
