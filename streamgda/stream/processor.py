"""Predict each event, score the prediction when its label is known, and learn. No I/O."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from streamgda.data.steps import NO_LABEL, Predictions, Steps
from streamgda.data.table import first_rows
from streamgda.data.values import ValueRule
from streamgda.errors import LimitError, SettingsError
from streamgda.events.blocks import Block
from streamgda.events.decoder import Decoder
from streamgda.events.events import LABEL, REJECTED, TOMBSTONE, Events
from streamgda.events.fields import Fields
from streamgda.models.base import Model
from streamgda.stream.baselines import BASELINES
from streamgda.stream.delay import Delay
from streamgda.stream.join import Arrivals, Join
from streamgda.stream.partition import Partition, merge_parts, stream_clock
from streamgda.stream.plan import Plan, Said
from streamgda.stream.results import Answers, Graded, Reject, Result
from streamgda.stream.rules import Rules
from streamgda.stream.usable import Findings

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
    ) -> None:
        rule = _value_rule(models)
        sparse = rule.sparse
        self.sparse = sparse
        self.seconds = dict.fromkeys(models, 0.0)  # spent in each model
        self.models = self._starting = dict(models)
        self.fields, self.rules, self.learn = fields, rules or Rules(), learn
        self.clock = 0  # samples that the whole stream has learnt
        self.findings = Findings(fields, None if learn else self._first_model, labels_topic)
        self._decoder = Decoder(fields, rule, labels_topic)
        self._delay = Delay(delay, sparse) if delay else None
        self._slots: dict[str, slice] = {}  # where each model and its members are in a `Said`
        self._slot_count = 0
        for name, model in models.items():
            start = self._slot_count
            self._slot_count += 1 + model.voters
            self._slots[name] = slice(start, self._slot_count)

    def _first_model(self) -> Model:
        return next(iter(self.models.values()))

    def new_partition(self, seeded: bool = False) -> Partition:
        """Exactly one partition of a stream is `seeded`: its part is the starting models."""
        return Partition.start(self._starting, seeded)

    def serve(self, partitions: Sequence[Partition]) -> None:
        """From now on answer with all that these partitions have learnt."""
        if not partitions:
            return
        self.clock = stream_clock(partitions)
        alone = len(partitions) == 1
        self.models = partitions[0].models if alone else merge_parts(partitions)

    def decode(self, block: Block) -> Iterator[Events]:
        """A block's events, in batches that are small enough to process."""
        for events in self._decoder.decode(block):
            classes = len(events.classes) + max(len(m.classes) for m in self.models.values())
            size = max(64, _MAX_CHANCES // (self._slot_count * classes or 1))
            for start in range(0, len(events), size):
                yield events.between(start, start + size)

    def process(self, events: Events, partition: Partition, last: bool = False) -> Result:
        """Take a partition's next events. The `last` batch lets delayed labels in.

        A StreamGDAError means that the run cannot go on, and leaves the partition unfit to save.
        """
        batch, rejects = self._admit(events, partition)
        join = Join(batch, partition, self.rules, self._decoder)
        if self.learn:
            join.match()
            self.findings.missed_join = self.findings.missed_join or join.missed_any()
        joined, samples = join.plan(len(self.models) + len(BASELINES), self._slot_count)
        plan = self._delay.reorder(joined, last) if self._delay else joined
        learns = plan.labels != NO_LABEL
        seen = (learns.cumsum() - learns)[plan.predict]
        versions = self.clock + seen * self.learn
        guesses = partition.guesses.run(plan.labels[learns], seen)
        answers, said = self._run(plan, partition, guesses)
        join.keep(samples, said)
        if self._delay and not last:
            self._delay.keep(joined, said)
        graded = self._grade(plan, said, partition)
        partition.counters.predicted += len(samples)
        partition.counters.unanswered += int((said.best[: len(samples), 0] == NO_LABEL).sum())
        return Result(events, samples, versions, answers, rejects, graded)

    def flush(self, partition: Partition) -> Result:
        """End the stream: learn the labels that are still delayed."""
        return self.process(next(self._decoder.decode([])), partition, last=True)

    def check_usable(self, partitions: Sequence[Partition], final: bool = False) -> None:
        """Raise if the events so far, or with `final` all there are, were of no use."""
        self.findings.check(partitions, final)

    def _admit(self, events: Events, partition: Partition) -> tuple[Arrivals, list[Reject]]:
        gate, counters, target = partition.gate, partition.counters, self.fields.target
        max_new = self.rules.max_new_features if self.learn else None
        declared = target in self._decoder.categorical
        refused = gate.admit(events, max_new, self._decoder.sparse, target, declared)
        kinds, codes = events.kinds.copy(), events.labels.copy()
        kinds[list(refused)], codes[list(refused)] = REJECTED, NO_LABEL
        admitted, _ = first_rows(codes, len(events.classes))
        numbers = np.full(len(events.classes) + 1, NO_LABEL)
        numbers[admitted] = partition.classes.number(events.classes[code] for code in admitted)
        problems = sorted((events.problems | refused).items())
        rejects = [Reject(events.position(row), *problem, row) for row, problem in problems]
        counters.events += len(events)
        counters.labels += int((codes != NO_LABEL).sum())
        counters.tombstones += int((kinds == TOMBSTONE).sum())
        counters.rejected += len(rejects)
        for reject in rejects:
            counters.reasons[reject.kind] = counters.reasons.get(reject.kind, 0) + 1
        self.findings.add(events.names, rejects)
        labels = numbers[codes]
        if not self.learn:
            labels[kinds == LABEL] = NO_LABEL
        return Arrivals(events, kinds, labels, events.weights.copy()), rejects

    def _run(
        self, plan: Plan, partition: Partition, guesses: NDArray[np.int64]
    ) -> tuple[dict[str, Answers], Said]:
        """Take the steps with every model. The `Said` covers every row of the plan's table."""
        new, classes = guesses.shape[1], partition.classes
        labels = plan.labels if self.learn else np.full_like(plan.labels, NO_LABEL)
        steps = Steps(plan.rows, plan.predict, labels, plan.weights, list(classes.labels))
        learned = int((labels != NO_LABEL).sum())
        earlier = Said.concat(plan.recalled, len(classes.labels)) if plan.recalled else None
        if learned:
            partition.age_to(self.clock)
        outcomes = {
            name: self._answer(
                name, plan, steps, self._forecasts(name, earlier, new, steps), partition
            )
            for name in self.models
        }
        said = self._gather(outcomes, guesses, partition)
        if earlier:
            said = Said.concat([said, earlier], len(classes.labels))
        if learned:
            self._teach_parts(plan, steps, said, partition)
            partition.counters.learned += learned
            partition.clock = self.clock = partition.clock + learned
        answers = {
            name: Answers(o.classes, o.best[:new], o.probabilities[:new], o.known[:new])
            for name, o in outcomes.items()
        }
        return answers, said

    def _answer(
        self,
        name: str,
        plan: Plan,
        steps: Steps,
        forecasts: NDArray[np.float64] | None,
        partition: Partition,
    ) -> Predictions:
        model, started = self.models[name], perf_counter()
        try:
            outcome = model.run(plan.table, replace(steps, votes=forecasts))
        except LimitError:
            if model is partition.models[name]:
                raise
            # A merge can be full where no part is. It answers as it stands until it is replaced.
            outcome = model.run(plan.table, _only(steps, steps.predict, predict=True))
        self.seconds[name] += perf_counter() - started
        return outcome

    def _teach_parts(self, plan: Plan, steps: Steps, said: Said, partition: Partition) -> None:
        for name, part in partition.models.items():
            if part is not self.models[name]:
                forecasts = self._forecasts(
                    name, said, 0, replace(steps, classes=partition.classes.labels)
                )
                learning = _only(steps, steps.labels != NO_LABEL, predict=False)
                part.run(
                    plan.table, replace(learning, votes=forecasts, classes=partition.classes.labels)
                )

    def _forecasts(
        self, name: str, said: Said | None, start: int, steps: Steps
    ) -> NDArray[np.float64] | None:
        slots = self._slots[name]
        if said is None or slots.stop - slots.start == 1:
            return None
        members = said.chances[:, :, slots.start + 1 : slots.stop].transpose(0, 2, 1)
        return np.concatenate([np.zeros((start, *members.shape[1:])), members])

    def _gather(
        self, outcomes: dict[str, Predictions], guesses: NDArray[np.int64], partition: Partition
    ) -> Said:
        new = guesses.shape[1]
        numbers = {name: partition.classes.number(o.classes) for name, o in outcomes.items()}
        size = len(partition.classes.labels)
        best = [np.append(numbers[k], NO_LABEL)[o.best[:new]] for k, o in outcomes.items()]
        chances = np.zeros((new, size, self._slot_count))
        for name, outcome in outcomes.items():
            slots, found = self._slots[name], numbers[name]
            in_order = (found == np.arange(len(found))).all()  # as a rule, and far quicker
            columns = slice(len(found)) if in_order else found
            chances[:, columns, slots.start] = outcome.probabilities[:new]
            if outcome.votes.size:
                members = outcome.votes[:new].transpose(0, 2, 1)
                chances[:, columns, slots.start + 1 : slots.stop] = members
        return Said(np.array([*best, *guesses]).T, chances)

    def _grade(self, plan: Plan, said: Said, partition: Partition) -> Graded:
        learns = plan.labels != NO_LABEL
        rows, labels, classes = plan.rows[learns], plan.labels[learns], partition.classes.labels
        best = dict(zip([*self.models, *BASELINES], said.best.T.take(rows, axis=1), strict=True))
        chances = {name: said.chances[:, :, slots.start] for name, slots in self._slots.items()}
        if len(rows):
            for name, score in partition.scores.items():
                score.update(classes, labels, best[name], chances[name][rows])
            for name, score in partition.baselines.items():
                score.update(classes, labels, best[name])
        return Graded(plan.table, rows, classes, labels, best, chances)


def _only(steps: Steps, chosen: NDArray[np.bool_], predict: bool) -> Steps:
    """The chosen steps, which either only predict or only learn."""
    rows = steps.rows[chosen]
    labels = np.full_like(rows, NO_LABEL) if predict else steps.labels[chosen]
    return Steps(rows, np.full(len(rows), predict), labels, steps.weights[chosen], steps.classes)


def _value_rule(models: Mapping[str, Model]) -> ValueRule:
    """Events are decoded once, so all models must read them alike."""
    ways = {model.value_rule for model in models.values()}
    if len(ways) != 1:
        raise SettingsError("give one or more models, all with the same categorical and sparse")
    if len(set(map(id, models.values()))) < len(models):
        raise SettingsError("the same model is given twice, and would learn each sample twice")
    return ways.pop()
