"""The kernels that Python calls: for one packed row, for a table, and for upkeep."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgda.kernels.compile import entry, kernel
from streamgda.kernels.covariance import groups, refill
from streamgda.kernels.learning import age, learn
from streamgda.kernels.mixing import (
    class_count,
    discount_losses,
    judge,
    just_asked,
    largest,
    predict,
    weigh_members,
)
from streamgda.kernels.moments import pool
from streamgda.kernels.scale import rescale
from streamgda.kernels.state import DIAGONAL, Core, Floats, Integers, Sample
from streamgda.kernels.wire import unpack
from streamgda.values import LARGEST_WEIGHT

NO_ANSWER = -1
REFUSED = -2  # the row needs Python's closer look; nothing has changed


class Rows(NamedTuple):
    """A table in terms of one model's slots."""

    numbers: Floats  # (rows, columns)
    slots: Integers  # (columns,) along d, or negative for a column that the model does not have
    absent: float  # the value of features that have no column
    codes: NDArray[np.int32]  # (rows, f)


@entry
def predict_row(core: Core, packed: bytes) -> int:
    return predict(core, False) if unpack(packed, core.sample) else REFUSED


@entry
def forecast_row(core: Core, packed: bytes, out: Floats) -> int:
    """Write the probabilities, followed by each member's if `out` has room for them."""
    if not unpack(packed, core.sample):
        return REFUSED
    best, classes = predict(core, True), class_count(core)
    for k in range(min(classes, len(out))):
        out[k] = core.probabilities[k]
    for i in range(min(len(out) - classes, classes * len(core.members))):
        out[classes + i] = core.forecast[i // classes, i % classes]
    return best


@entry
def learn_row(core: Core, packed: bytes, label: int, weight: float) -> int:
    if not (0 < weight <= LARGEST_WEIGHT and unpack(packed, core.sample)):
        return REFUSED
    _judge_afresh(core, label, weight)
    learn(core, label, weight)
    return 0


@entry
def learn_late_row(core: Core, packed: bytes, label: int, weight: float, forecast: Floats) -> int:
    if not unpack(packed, core.sample):
        return REFUSED
    judge(core, forecast, label, weight)
    learn(core, label, weight)
    return 0


@kernel
def _judge_afresh(core: Core, label: int, weight: float) -> None:
    if len(core.members) > 1:
        if not just_asked(core):
            predict(core, True)
        judge(core, core.forecast, label, weight)


@kernel
def _load(rows: Rows, row: int, sample: Sample) -> None:
    values, gaps = sample.values, 0
    for j in range(sample.features):
        values[j] = rows.absent
    for column in range(len(rows.slots)):
        if rows.slots[column] >= 0:
            values[rows.slots[column]] = rows.numbers[row, column]
    for j in range(sample.features):
        gaps += values[j] != values[j]
    sample.gaps = gaps
    for f in range(sample.texts):
        sample.codes[f] = rows.codes[row, f]


@entry
def run_steps(
    core: Core,
    rows: Rows,
    steps: tuple[Integers, NDArray[np.bool_], Integers, Floats],
    answers: tuple[Integers, Integers, Floats],
    forecasts: Floats,
    has_forecast: NDArray[np.bool_],
) -> None:
    """Take the steps. Answers and forecasts are by row, and are left out where they are empty."""
    positions, predicting, labels, weights = steps
    best, known, probabilities = answers
    for step in range(len(positions)):
        row, label = positions[step], labels[step]
        _load(rows, row, core.sample)
        if predicting[step]:
            best[row] = predict(core, len(probabilities) > 0)
            known[row] = classes = class_count(core)
            for k in range(classes if len(probabilities) else 0):
                probabilities[row, k] = core.probabilities[k]
            if len(forecasts):
                has_forecast[row] = True
                for m in range(len(core.members)):
                    for k in range(classes):
                        forecasts[row, m, k] = core.forecast[m, k]
        if label >= 0:
            if len(forecasts) and has_forecast[row]:
                judge(core, forecasts[row], label, weights[step])
            else:
                _judge_afresh(core, label, weights[step])
            learn(core, label, weights[step])


@entry
def examine_rows(core: Core, rows: Rows, logs: Floats, novelty: Floats) -> None:
    """Write each row's log probabilities, exact where the probabilities underflow, and novelty."""
    classes = class_count(core)
    for row in range(len(logs)):
        _load(rows, row, core.sample)
        predict(core, False)
        weigh_members(core)
        novelty[row] = 0.0
        for k in range(classes):
            logs[row, k] = -math.inf
        for m in range(len(core.members)):
            member, share = core.members[m], core.mix[m]
            top, total, nearest = member.score[largest(member.score, classes)], 0.0, math.inf
            for k in range(classes):
                total += math.exp(member.score[k] - top)
                nearest = min(nearest, member.distance[k])
            for k in range(classes):
                log = member.score[k] - top
                logs[row, k] = np.logaddexp(logs[row, k], log + math.log(share / total))
            novelty[row] += share * math.sqrt(nearest / max(member.counted, 1))


@entry
def fade(core: Core, samples: float) -> None:
    age(core, samples)
    discount_losses(core, core.discount**samples)


@entry
def refresh(core: Core, keep_fill: bool) -> None:
    """Derive the caches again, after Python has changed the statistics."""
    for memory in core.memories:
        for j in range(core.sample.features):
            rescale(memory, j)
        pool(memory)
        memory.status[0].rescaled = memory.status[0].priors_fresh = False
    for member in core.members:
        for g in range(groups(member)):
            member.budget[g] = 0
            if member.shape != DIAGONAL and member.memory.status[0].uneven and not keep_fill:
                refill(member, g, True)
    core.asked[0] = False


@entry
def weigh(core: Core) -> None:
    weigh_members(core)
