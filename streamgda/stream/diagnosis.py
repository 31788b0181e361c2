"""Telling a run that can learn nothing why that is."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

from streamgda.errors import LimitError, StreamGDAError
from streamgda.events.documents import listed
from streamgda.events.fields import Fields
from streamgda.models.base import Model
from streamgda.stream.counters import Counters
from streamgda.stream.guard import NOT_A_CLASS
from streamgda.stream.partition import Partition
from streamgda.stream.results import Reject

PATIENCE = 1000  # useless events after which a stream is given up before its end
_MAX_NAMES = 20_000
_MISSED_JOIN = (
    "a labelled event has the id of a waiting sample, but was learnt by itself since it has other "
    "fields. To join such events, name the id with --id, or leave those fields out with --ignore"
)
_REMEDIES = {"late_label": "raise --max-wait", "evicted_sample": "raise --max-waiting"}
_NO_TIMES = (
    "every wait ended with the stream, so no prediction could be scored. To end waits after "
    "--max-wait, name the field that holds each event's time with --time. It must be "
    "ISO 8601 text, such as 2026-03-01T12:00:00Z, or a count from 1970"
)
_ONE_CLASS = (
    "every label is of one class, so the model predicts nothing else and its accuracy means "
    "nothing. If the samples without a label are of another class, name it with --default-label"
)


class UnusableStreamError(StreamGDAError):
    """No event can be used, or none has the target."""


class Diagnosis:
    """What a run has seen of its events, for its messages."""

    def __init__(
        self, fields: Fields, predictor: Callable[[], Model] | None, labels_topic: str | None
    ) -> None:
        """`predictor` gives the model of a run that learns nothing."""
        self.names: dict[str, None] = {}
        self.missed_join = False  # a labelled event was not taken for the label that it may be
        self._fields, self._predictor, self._labels_topic = fields, predictor, labels_topic
        self._first_reject: Reject | None = None
        self._first_bad_label: Reject | None = None
        self._not_a_class: Reject | None = None
        self._bad_labels = 0
        self._notes: list[str] = []
        self._has_features = False

    def add(self, names: Sequence[str], rejects: Sequence[Reject]) -> None:
        if len(self.names) < _MAX_NAMES:
            self.names |= dict.fromkeys(names)
        for reject in rejects:
            if reject.kind == NOT_A_CLASS:
                self._not_a_class = reject
            self._first_reject = self._first_reject or reject
            if self._labels_topic and reject.position.topic == self._labels_topic:
                self._first_bad_label = self._first_bad_label or reject
                self._bad_labels += 1

    def check(self, partitions: Sequence[Partition], final: bool = False) -> None:
        """Raise if the events so far, or with `final` all there are, were of no use."""
        total = sum((partition.counters for partition in partitions), Counters())
        if self._not_a_class and all(p.guard.is_young for p in partitions if p.guard.classes):
            raise LimitError(self._not_a_class.reason)
        enough = 1 if final else PATIENCE
        if total.rejected >= enough and not total.predicted and not total.labels:
            first = self._first_reject
            example = f"; {first.position}: {first.reason}" if first else ""
            raise UnusableStreamError(f"none of {total.rejected:,} events can be used{example}")
        if self._bad_labels >= enough and (first := self._first_bad_label) and not total.labels:
            raise UnusableStreamError(
                f"none of {self._bad_labels:,} labels can be used; {first.position}: {first.reason}"
            )
        if total.predicted < enough:
            return
        if self._predictor:
            self._check_features(self._predictor())
        elif not total.labels:
            # Samples with ids may still get labels, and a trained model is of use without any.
            trained = any(model.samples for p in partitions for model in p.models.values())
            if (total.anonymous == total.predicted and not trained) or self._misspelt_target():
                raise self.no_target()

    def conclude(self, partition: Partition, declared: bool) -> None:
        """Raise if a whole stream, which has ended, could teach nothing or the wrong thing."""
        counters = partition.counters
        if not counters.labels:
            raise self.no_target()
        if not counters.learned and partition.waiting.held:
            raise UnusableStreamError(
                "nothing was learnt: with a default label, a sample is learnt when its wait ends, "
                "and the stream is shorter than --max-wait; lower that"
            )
        if not counters.learned:
            remedies = (text for kind, text in _REMEDIES.items() if kind in counters.reasons)
            remedy = next(remedies, "name the field that they share with --id")
            raise UnusableStreamError(
                f"none of {counters.labels:,} labels found a sample with the same id; {remedy}"
            )
        if counters.defaulted and counters.predicted == counters.unanswered:
            self._notes.append(_NO_TIMES)
        unlabelled = counters.expired + counters.evicted + counters.never_labelled
        unlabelled += counters.anonymous
        if len(partition.guard.classes) == 1 and unlabelled and not counters.defaulted:
            self._notes.append(_ONE_CLASS)
        self._notes += unmet_labels(partition.models.values())
        if not declared:
            partition.guard.check_whole(self._fields.target)

    def _check_features(self, model: Model) -> None:
        if self._has_features or not self.names or model.settings["sparse"]:
            return
        wanted = _features(model)
        self._has_features = any(name in self.names for name in wanted)
        if wanted and not self._has_features:
            raise UnusableStreamError(
                f"no event has any of the model's features ({listed(wanted)}); "
                f"the fields are {listed(self.names)}"
            )

    def _misspelt_target(self) -> str | None:
        """A field that is the target but for its letter case, and that no option names."""
        target, meant = self._fields.target, {*self._fields.only, *self._fields.ignore}
        alike = (n for n in self.names if n.casefold() == target.casefold() and n not in meant)
        return None if target in self.names else next(alike, None)

    def advice(self, declared: Collection[Any] = ()) -> list[str]:
        """Notes on what was expected and has not come."""
        if self._predictor:
            model = self._predictor()
            absent = [str(name) for name in _features(model) if name not in self.names]
            if absent and not model.settings["sparse"]:
                return [f"no event has {listed(absent)}, so the model predicted without"]
            return []
        absent = self._fields.absent(self.names, declared)
        notes = [f"no event has {listed(absent)}, which the options name"] if absent else []
        return notes + self._notes + [_MISSED_JOIN] * self.missed_join

    def no_target(self) -> UnusableStreamError:
        target = self._fields.target
        if target in self.names:
            return UnusableStreamError(f"the target {target!r} is empty in every usable event")
        message = f"no event has the target {target!r}; the fields are {listed(self.names)}"
        if alike := self._misspelt_target():
            return UnusableStreamError(f"{message}. Did you mean --target {alike}?")
        for name in self.names:
            if name.endswith(f".{target}"):
                root = ".".join(filter(None, [self._fields.root, name.removesuffix(f".{target}")]))
                return UnusableStreamError(f"{message}. Did you mean --root {root}?")
        return UnusableStreamError(message)


def unmet_labels(models: Collection[Model]) -> list[str]:
    """A note on the labels that costs and thresholds name and no model has learnt."""
    settings = [model.settings for model in models]
    named = [label for each in settings for pair in each["costs"] or () for label in pair]
    named += [label for each in settings for label in each["thresholds"] or ()]
    classes = dict.fromkeys(label for model in models for label in model.classes) if named else {}
    if unmet := [repr(label) for label in dict.fromkeys(named) if label not in classes]:
        return [f"a cost or threshold has no effect, since no label has been {listed(unmet)}"]
    return []


def _features(model: Model) -> list[Any]:
    return list(dict.fromkeys([*model.features, *model.categories]))
