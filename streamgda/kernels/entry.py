"""The kernels that Python calls: for one packed row, for a table, and for upkeep."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgda.data.values import LARGEST_WEIGHT
from streamgda.kernels.compile import entry, inlined, kernel
from streamgda.kernels.counts import weigh_evidence
from streamgda.kernels.covariance import groups, refill
from streamgda.kernels.density import score
from streamgda.kernels.learning import age, learn
from streamgda.kernels.linalg import largest, softmax
from streamgda.kernels.mixing import age_mix, judge, just_asked, solve_mix, vote
from streamgda.kernels.moments import pool
from streamgda.kernels.scale import rescale
from streamgda.kernels.state import DIAGONAL, Core, Floats, Integers, Sample, core_at
from streamgda.kernels.wire import unpack

NO_ANSWER = -1
REFUSED = -2  # the row needs Python's closer look; nothing has changed


class Rows(NamedTuple):
    """A table in terms of one model's slots."""

    numbers: Floats  # (rows, columns)
    slots: Integers  # (columns,) along d, or negative for a column that the model does not have
    absent: float  # the value of features that have no column
    codes: NDArray[np.int32]  # (rows, f)


@kernel
def _classes(core: Core) -> int:
    return int(core.memories[0].status[0].classes)


@kernel
def _scores(core: Core) -> Floats:
    return core.score if len(core.members) > 1 else core.members[0].score


@inlined
def _predict(core: Core) -> int:
    """Score the sample, and return its best class."""
    classes = _classes(core)
    if classes == 0:
        return NO_ANSWER
    for index in range(len(core.memories)):
        weigh_evidence(core.memories[index])
    for index in range(len(core.members)):
        score(core.members[index])
    if len(core.members) > 1:
        vote(core, classes)
    return largest(_scores(core), classes)


@entry
def predict_row(address: float, packed: bytes) -> int:
    core = core_at(address)
    return _predict(core) if unpack(packed, core.sample) else REFUSED


@entry
def report_row(address: float, packed: bytes, out: Floats) -> int:
    """Write the probabilities, followed by each voter's votes if `out` has room for them."""
    core = core_at(address)
    if not unpack(packed, core.sample):
        return REFUSED
    best, classes = _predict(core), min(_classes(core), len(out))
    if classes:
        softmax(_scores(core), classes, out)
        for i in range(min(len(out) - classes, classes * len(core.mix))):
            out[classes + i] = core.votes[i // classes, i % classes]
    return best


@entry
def learn_row(address: float, packed: bytes, label: int, weight: float) -> int:
    core = core_at(address)
    if not (0 < weight <= LARGEST_WEIGHT and unpack(packed, core.sample)):
        return REFUSED
    learn(core, label, weight)
    return 0


@entry
def judge_row(address: float, packed: bytes, label: int, weight: float) -> int:
    """For several members: judge them on a prediction made now, and learn."""
    core = core_at(address)
    if not (0 < weight <= LARGEST_WEIGHT and unpack(packed, core.sample)):
        return REFUSED
    _judge_afresh(core, label, weight)
    learn(core, label, weight)
    return 0


@entry
def judge_votes(address: float, votes: Floats, label: int, weight: float) -> None:
    judge(core_at(address), votes, label, weight)


@kernel
def _judge_afresh(core: Core, label: int, weight: float) -> None:
    if not just_asked(core):
        _predict(core)
    judge(core, core.votes, label, weight)


@kernel
def _load(rows: Rows, row: int, sample: Sample) -> None:
    values, numbers, slots, gaps = sample.values, rows.numbers, rows.slots, 0
    for j in range(sample.features):
        values[j] = rows.absent
    for column in range(len(slots)):
        if slots[column] >= 0:
            values[slots[column]] = numbers[row, column]
    for j in range(sample.features):
        gaps += values[j] != values[j]
    sample.gaps[0] = gaps
    for f in range(sample.texts):
        sample.codes[f] = rows.codes[row, f]


def _run_steps(
    address: float,
    rows: Rows,
    steps: tuple[Integers, NDArray[np.bool_], Integers, Floats],
    answers: tuple[Integers, Integers, Floats],
    votes: Floats,
    has_votes: NDArray[np.bool_],
) -> None:
    """Take the steps. Answers and votes are by row, and are left out where they are empty."""
    core = core_at(address)
    positions, predicting, labels, weights = steps
    best, known, probabilities = answers
    for step in range(len(positions)):
        row, label = positions[step], labels[step]
        _load(rows, row, core.sample)
        if predicting[step]:
            best[row] = _predict(core)
            known[row] = classes = _classes(core)
            if classes and len(probabilities):
                softmax(_scores(core), classes, probabilities[row])
            if len(votes):
                has_votes[row] = True
                for m in range(len(core.mix)):
                    for k in range(classes):
                        votes[row, m, k] = core.votes[m, k]
        if label >= 0:
            if len(votes) and has_votes[row]:
                judge(core, votes[row], label, weights[step])
            elif len(core.members) > 1:
                _judge_afresh(core, label, weights[step])
            learn(core, label, weights[step])


# Members share their scratch space between calls, and the GIL is what keeps threads apart.
run_steps = entry(_run_steps)
run_steps_without_gil = entry(_run_steps, nogil=True)


@entry
def examine_rows(address: float, rows: Rows, scores: Floats, novelty: Floats) -> None:
    """Write each row's scores, and its distance from the nearest class by the first member."""
    core = core_at(address)
    member = core.members[0]
    for row in range(len(scores)):
        _load(rows, row, core.sample)
        _predict(core)
        nearest = math.inf
        for k in range(min(_classes(core), scores.shape[1])):
            scores[row, k] = _scores(core)[k]
            nearest = min(nearest, member.distance[k])
        novelty[row] = math.sqrt(nearest / max(member.counted[0], 1))


@entry
def fade(address: float, samples: float) -> None:
    core = core_at(address)
    age(core, samples)
    age_mix(core, samples)


@entry
def refresh(address: float, restored: bool) -> None:
    """Derive the caches again, after Python has changed the statistics or restored them."""
    core = core_at(address)
    for memory in core.memories:
        for j in range(core.sample.features):
            rescale(memory, j)
        if memory.status[0].uneven:
            pool(memory)
        memory.status[0].rescaled = memory.status[0].priors_fresh = False
    for member in core.members:
        for g in range(groups(member)):
            member.budget[g] = 0
            if member.shape != DIAGONAL and member.memory.status[0].uneven and not restored:
                refill(member, g, True)
    if len(core.members) > 1 and not restored:
        solve_mix(core, 200)
    core.asked[0] = False
