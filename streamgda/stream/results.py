"""What the processor answers."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgda.data.table import Table
from streamgda.events.events import Events, Position


class Reject(NamedTuple):
    position: Position
    kind: str  # one of a few fixed words
    reason: str
    row: int  # in its batch of events

    def as_dict(self) -> dict[str, Any]:
        where = {key: part for key, part in self.position._asdict().items() if part is not None}
        return where | {"kind": self.kind, "reason": self.reason}


class Prediction(NamedTuple):
    position: Position
    id: Any
    label: Hashable | None  # None until something has been learnt
    probabilities: dict[Hashable, float]


@dataclass(frozen=True)
class Answers:
    """One model's predictions."""

    classes: Sequence[Hashable]
    best: NDArray[np.int64]  # (n,) an index into `classes`; NO_LABEL if nothing was learnt yet
    probabilities: NDArray[np.float64]  # (n, classes)
    known: NDArray[np.int64]  # (n,) only `classes[:known]` had been learnt by then

    def labels(self) -> list[Hashable | None]:
        return list(map([*self.classes, None].__getitem__, self.best.tolist()))

    def distributions(self) -> list[dict[Hashable, float]]:
        return [
            dict(zip(self.classes, row[:known], strict=False))
            for row, known in zip(self.probabilities.tolist(), self.known.tolist(), strict=True)
        ]


@dataclass(frozen=True)
class Graded:
    """The samples whose label arrived, with what was said when each was predicted."""

    table: Table
    rows: NDArray[np.int64]  # (n,) into `table`
    classes: Sequence[Hashable]
    labels: NDArray[np.int64]  # (n,) an index into `classes`
    best: dict[str, NDArray[np.int64]]  # the same, or NO_LABEL; for each model and baseline
    probabilities: dict[str, NDArray[np.float64]]  # (predicted rows of `table`, classes)


@dataclass(frozen=True)
class Result:
    events: Events
    rows: NDArray[np.int64]  # (n,) the events that were predicted, in order
    versions: NDArray[np.int64]  # (n,) how many samples the whole stream had learnt by then
    answers: dict[str, Answers]  # by model, along `rows`
    rejects: list[Reject]
    graded: Graded

    def predictions(self, name: str | None = None) -> Iterator[Prediction]:
        """One model's predictions, row by row. The default is the first model."""
        answers = self.answers[name or next(iter(self.answers))]
        ids = self.events.ids
        for row, label, probabilities in zip(
            self.rows.tolist(), answers.labels(), answers.distributions(), strict=True
        ):
            identity = None if ids is None else ids[row]
            yield Prediction(self.events.position(row), identity, label, probabilities)
