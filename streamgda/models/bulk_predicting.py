"""Predicting a batch. Complete numeric rows go through BLAS, and the rest through the kernels."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgda.kernels.blocks import subtract_squares
from streamgda.kernels.state import DIAGONAL, PER_CLASS, POOLED, Floats, Integers, Member
from streamgda.models import running
from streamgda.models.learnt import Learnt
from streamgda.table import Table

FEWEST_ROWS = 64
CHUNK_CELLS = 2**16  # stays in the processor's cache from BLAS to the softmax
TRIANGLE_STEP = 64
# Multiplied out, a score is a difference of large terms. Past this size it would lose digits.
LARGEST_TERM = 1e5

Scorer = Callable[[Floats], Floats]  # (rows, columns) to (classes, rows)


def predict(learnt: Learnt, table: Table, with_probabilities: bool) -> NDArray[Any]:
    """Each row's probabilities, or else the index of its best class."""

    def by_kernel(part: Table) -> NDArray[Any]:
        outcome = running.run(
            learnt, part, running.only_predict(len(part)), with_probabilities=with_probabilities
        )
        return outcome.probabilities if with_probabilities else outcome.best

    score = _scorer(learnt, table)
    if score is None:
        return by_kernel(table)
    classes = learnt.engine.sizes.classes
    answers = (
        np.empty((classes, len(table))) if with_probabilities else np.empty(len(table), np.int64)
    )
    tops = np.empty(len(table))
    size = max(CHUNK_CELLS // max(classes, len(table.numeric)), 512)
    with np.errstate(all="ignore"):
        for start in range(0, len(table), size):
            rows = slice(start, start + size)
            scores = score(table.numbers[rows])
            scores.max(axis=0, out=tops[rows])
            if with_probabilities:
                scores -= tops[rows]
                np.exp(scores, out=scores)
                np.divide(scores, scores.sum(axis=0), out=answers[:, rows])
            else:
                answers[rows] = scores.argmax(axis=0)
    unfinished = np.flatnonzero(~np.isfinite(tops))  # rows with gaps, or too far out
    if len(unfinished):
        answers.T[unfinished] = by_kernel(table.take(unfinished))
    return answers.T


def _scorer(learnt: Learnt, table: Table) -> Scorer | None:
    schema, members = learnt.schema, learnt.engine.core.members
    slots = running.slots_of(schema.numeric, table.numeric)
    if (
        len(table) < max(FEWEST_ROWS, len(slots) // 4 if members[0].shape == PER_CLASS else 0)
        or len(members) > 1
        or members[0].tails < math.inf
        or table.textual
        or not len(slots) == len(schema.numeric) > 0
        or slots.min() < 0
    ):
        return None
    member, classes = running.fresh_member(learnt), learnt.engine.sizes.classes
    scorers = {POOLED: _linear, DIAGONAL: _diagonal, PER_CLASS: _quadratic}
    return scorers[member.shape](member, classes, slots)


def _linear(member: Member, classes: int, slots: Integers) -> Scorer | None:
    centre = member.centre[slots]
    means = member.memory.recent.mean[:classes, slots] - centre
    slopes = member.divisor[0] * member.projected[:classes, slots]
    if np.abs(slopes * means).sum(axis=1).max() > LARGEST_TERM:
        return None
    intercepts = member.memory.log_prior[:classes] - 0.5 * (slopes * means).sum(axis=1)
    near_zero = (np.abs(slopes) @ np.abs(centre)).max() < LARGEST_TERM
    if near_zero:
        intercepts -= slopes @ centre

    def score(numbers: Floats) -> Floats:
        scores: Floats = slopes @ (numbers if near_zero else numbers - centre).T
        scores += intercepts[:, None]
        return scores

    return score


def _diagonal(member: Member, classes: int, slots: Integers) -> Scorer | None:
    means = member.memory.recent.mean[:classes, slots]
    centre, curves = np.median(means, axis=0), 0.5 * member.inverse_variance[:classes, slots]
    means -= centre
    constants = (curves * means**2).sum(axis=1)
    if constants.max() > LARGEST_TERM:
        return None
    slopes = 2 * curves * means
    intercepts = member.memory.log_prior[:classes] - 0.5 * member.log_det[:classes] - constants

    def score(numbers: Floats) -> Floats:
        centred = (numbers - centre).T
        scores = slopes @ centred
        scores -= curves @ np.square(centred, out=centred)
        scores += intercepts[:, None]
        return scores

    return score


def _quadratic(member: Member, classes: int, slots: Integers) -> Scorer | None:
    """Half the squared distance is |root @ (x - mean)|², for a triangular root of the precision."""
    memory, width = member.memory, len(slots)
    means = memory.recent.mean[:classes, slots]
    centre, idle = np.median(means, axis=0), np.flatnonzero(memory.scale[slots] == 0)
    roots = np.empty((classes, width, width))
    for k in range(classes):
        matrix = member.precision[k].take(slots, 0).take(slots, 1) * (member.divisor[k] / 2)
        matrix[idle, idle] = 1.0
        try:
            roots[k] = np.linalg.cholesky(matrix, upper=True)
        except np.linalg.LinAlgError:
            return None
    roots[:, idle, idle] = 0.0
    offsets = np.einsum("kij,kj->ki", roots, means - centre)
    if np.abs(offsets).max() > LARGEST_TERM:
        return None
    log_dets = member.log_det[:classes] - (width - len(idle)) * member.log_divisor[:classes]
    intercepts = memory.log_prior[:classes] - 0.5 * log_dets
    # Bands of the triangles, each without the zeros to its left.
    stacks = {
        start: np.ascontiguousarray(roots[:, start : start + TRIANGLE_STEP, start:])
        for start in range(0, width, TRIANGLE_STEP)
    }

    def score(numbers: Floats) -> Floats:
        centred = (numbers - centre).T
        scores = np.repeat(intercepts[:, None], len(numbers), axis=1)
        together = max(4 * CHUNK_CELLS // (min(width, TRIANGLE_STEP) * len(numbers)), 1)
        for start in stacks:
            axes = slice(start, start + TRIANGLE_STEP)
            for first in range(0, classes, together):
                some = slice(first, first + together)
                stack = stacks[start][some]
                whitened = stack.reshape(-1, width - start) @ centred[start:]
                subtract_squares(
                    whitened.reshape(*stack.shape[:2], -1), offsets[some, axes].copy(), scores[some]
                )
        return scores

    return score
