"""Taking a model through a table, step by step, in one call."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from streamgda.kernels.linalg import softmax
from streamgda.kernels.mixing import follows_drift, judge
from streamgda.kernels.runtime.language import Floats, Integers, kernel
from streamgda.kernels.runtime.library import Entry
from streamgda.kernels.runtime.structs import Struct, array, constant
from streamgda.kernels.sample import learn, novelty, predict
from streamgda.kernels.state import Statistics
from streamgda.kernels.upkeep import grow

# What a prediction leaves in `Answers.figures`.
LABELS, PROBABILITIES, SCORES, NOVELTY = range(4)


class Rows(Struct):
    """A table in terms of one model's slots."""

    numbers: Floats = array("rd", keep="constant")
    slots: Integers = array("d", np.int64, "constant")  # negative if the model lacks the column
    codes: NDArray[np.int32] = array("rf", np.int32, "constant")
    word_ends: Integers = array("e", np.int64, "constant")  # by row, if there are any words
    words: Integers = array("w", np.int64, "constant")


class Schedule(Struct):
    """`Steps` in terms of one model's slots, and room for what it answers, by row."""

    rows: Integers = array("s", np.int64, "constant")
    predict: NDArray[np.bool_] = array("s", np.bool_, "constant")
    labels: Integers = array("s", np.int64, "constant")
    weights: Floats = array("s", keep="constant")
    wanted: int = constant(int)
    best: Integers = array("r", np.int64)
    known: Integers = array("r", np.int64)
    figures: Floats = array("rk")
    votes: Floats = array("vmc")  # empty unless they are wanted or given
    has_votes: NDArray[np.bool_] = array("v", np.bool_)


@kernel
def clear_sample(statistics: Statistics) -> None:
    sample, categories = statistics.sample, statistics.categories
    absent, features = 0.0 if statistics.sparse else np.nan, sample.features
    for j in range(sample.width):
        sample.values[j] = absent if j < features else 0.0
    for f in range(categories.features):
        categories.codes[f] = -1
    categories.word_count = 0


@kernel
def count_gaps(statistics: Statistics) -> None:
    values, gaps = statistics.sample.values, 0
    for j in range(statistics.sample.width):
        gaps += values[j] != values[j]
    statistics.sample.gaps = gaps


@kernel
def _load(statistics: Statistics, rows: Rows, row: int) -> None:
    values, numbers, categories = statistics.sample.values, rows.numbers[row], statistics.categories
    clear_sample(statistics)
    for column in range(len(numbers)):
        if rows.slots[column] >= 0:
            values[rows.slots[column]] = numbers[column]
    count_gaps(statistics)
    for f in range(categories.features):
        categories.codes[f] = rows.codes[row, f]
    if len(rows.word_ends):
        start = rows.word_ends[row - 1] if row else 0
        categories.word_count = min(rows.word_ends[row] - start, len(categories.word_codes))
        for position in range(categories.word_count):
            categories.word_codes[position] = rows.words[start + position]


@Entry
def run_steps(statistics: Statistics, rows: Rows, schedule: Schedule) -> None:
    grow(statistics)
    votes, loaded = schedule.votes, -1
    for step in range(len(schedule.rows)):
        row, label, weight = schedule.rows[step], schedule.labels[step], schedule.weights[step]
        if row != loaded:
            _load(statistics, rows, row)
        loaded = row
        if schedule.predict[step]:
            _answer(statistics, schedule, row)
        if label >= 0:
            if len(votes) and schedule.has_votes[row]:
                judge(statistics, votes[row], label, weight)
            elif len(statistics.mix.votes):
                if not schedule.predict[step]:
                    predict(statistics)
                judge(statistics, statistics.mix.votes, label, weight)
            learn(statistics, label, weight)
            loaded = -1
    if schedule.wanted == LABELS and not schedule.predict[0]:  # after `learn_many`, learning pauses
        statistics.mix.settled |= follows_drift(statistics.mix)


@kernel
def _answer(statistics: Statistics, schedule: Schedule, row: int) -> None:
    classes, figures, votes = statistics.memories[0].classes, schedule.figures[row], schedule.votes
    if schedule.wanted == NOVELTY:
        figures[0] = novelty(statistics)
        return
    schedule.best[row], schedule.known[row] = predict(statistics), classes
    if classes and schedule.wanted == PROBABILITIES:
        softmax(statistics.score, classes, figures)
    if schedule.wanted == SCORES:
        for k in range(classes):
            figures[k] = statistics.score[k]
    if len(votes):
        schedule.has_votes[row] = True
        for m in range(votes.shape[1]):
            for k in range(classes):
                votes[row, m, k] = statistics.mix.votes[m, k]
