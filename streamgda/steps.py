"""What a model is told to do with a table's rows, and what it answers."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

NO_LABEL = -1


@dataclass(frozen=True)
class Steps:
    """Steps to take in order. Each predicts one row, learns it, or predicts and then learns it.

    A late label is two steps on one row: one that predicts and a later one that learns.
    """

    rows: NDArray[np.int64]  # (steps,) the table row of each step
    predict: NDArray[np.bool_]  # (steps,)
    labels: NDArray[np.int64]  # (steps,) an index into `classes`, or NO_LABEL to learn nothing
    weights: NDArray[np.float64]  # (steps,)
    classes: Sequence[Hashable]


@dataclass(frozen=True)
class Forecasts:
    """What each member of an adaptive model said about some rows when they were predicted."""

    rows: NDArray[np.int64]  # (n,) table rows
    members: NDArray[np.float64]  # (n, members, classes) votes; zero for a class not known then
    classes: Sequence[Hashable]


@dataclass(frozen=True)
class Outcome:
    """The predictions of a run, by table row."""

    classes: list[Hashable]  # the model's classes after the run, in the order first learnt
    probabilities: NDArray[np.float64]  # (rows, classes)
    best: NDArray[np.int64]  # (rows,) an index into `classes`; NO_LABEL where there is no answer
    known: NDArray[np.int64]  # (rows,) only `classes[:known]` had been learnt at that step
    members: NDArray[np.float64] | None  # (rows, members, classes), from an adaptive model
