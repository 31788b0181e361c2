"""What the processor answers."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgda.data.steps import Predictions, Steps
from streamgda.data.table import Table
from streamgda.events.blocks import Record
from streamgda.events.events import Events, Position


class Reject(NamedTuple):
    position: Position
    kind: str  # one of a few fixed words
    reason: str
    record: Record | None = None  # if it came from a topic
    id: str | None = None  # of a label that found no sample

    def as_dict(self) -> dict[str, Any]:
        where = {key: part for key, part in self.position._asdict().items() if part is not None}
        return where | {"kind": self.kind, "reason": self.reason}


class Prediction(NamedTuple):
    position: Position
    id: Any
    label: Hashable | None  # None until something has been learnt
    probabilities: dict[Hashable, float]


@dataclass(frozen=True)
class Result:
    events: Events
    rejects: list[Reject]
    table: Table  # the events in `rows`, and then earlier samples whose label has come
    rows: NDArray[np.int64]  # (n,) the events that were predicted, in order
    versions: NDArray[np.int64]  # (n,) how many samples the whole stream had learnt by then
    answers: dict[str, Predictions]  # by model, along `rows`
    labelled: Steps  # the rows of `table` that met their label
    scored: dict[str, Predictions]  # along `labelled`, what each model and baseline had predicted
    scored_at: NDArray[np.int64]  # along `labelled`, the event at which the label counted

    def predictions(self, name: str | None = None) -> Iterator[Prediction]:
        """One model's predictions, row by row. The default is the first model."""
        answers = self.answers[name or next(iter(self.answers))]
        ids = self.events.ids
        for row, label, probabilities in zip(
            self.rows.tolist(), answers.labels(), answers.distributions(), strict=True
        ):
            identity = None if ids is None else ids[row]
            yield Prediction(self.events.position(row), identity, label, probabilities)
