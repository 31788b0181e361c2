"""Telling a run that can learn nothing why that is."""

from __future__ import annotations

from collections.abc import Sequence

from streamgda.errors import StreamGDAError
from streamgda.stream.documents import listed
from streamgda.stream.fields import Fields
from streamgda.stream.metrics import Counters
from streamgda.stream.partition import Partition
from streamgda.stream.results import Reject

PATIENCE = 1000  # useless events after which a live stream is given up
_MAX_NAMES = 20_000


class UnusableStreamError(StreamGDAError):
    """No event can be used, or none has the target."""


class Findings:
    """The field names and the first reject that a run has seen, for its messages."""

    def __init__(self, fields: Fields, needs_labels: bool) -> None:
        self.names: dict[str, None] = {}
        self._fields, self._needs_labels = fields, needs_labels
        self._first_reject: Reject | None = None

    def add(self, names: Sequence[str], rejects: Sequence[Reject]) -> None:
        if len(self.names) < _MAX_NAMES:
            self.names |= dict.fromkeys(names)
        if rejects and not self._first_reject:
            self._first_reject = rejects[0]

    def check(self, partitions: Sequence[Partition], final: bool) -> None:
        total = sum((partition.counters for partition in partitions), Counters())
        enough = 1 if final else PATIENCE
        if total.rejected >= enough and not total.predicted and not total.labels:
            first = self._first_reject
            example = f"; {first.position}: {first.reason}" if first else ""
            raise UnusableStreamError(f"none of {total.rejected:,} events can be used{example}")
        # Samples with ids may still get labels, and a trained model is of use without any.
        trained = any(model.samples for p in partitions for model in p.models.values())
        hopeless = not total.labels and total.anonymous == total.predicted and not trained
        if self._needs_labels and hopeless and total.predicted >= enough:
            raise self.no_target()

    def no_target(self) -> UnusableStreamError:
        target = self._fields.target
        if target in self.names:
            return UnusableStreamError(f"the target {target!r} is empty in every usable event")
        message = f"no event has the target {target!r}; the fields are {listed(self.names)}"
        for name in self.names:
            if name.casefold() == target.casefold():
                return UnusableStreamError(f"{message}. Did you mean --target {name}?")
            if name.endswith(f".{target}"):
                root = ".".join(filter(None, [self._fields.root, name.removesuffix(f".{target}")]))
                return UnusableStreamError(f"{message}. Did you mean --root {root}?")
        return UnusableStreamError(message)
