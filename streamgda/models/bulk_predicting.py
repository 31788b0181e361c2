"""Predicting a batch. Complete numeric rows go through BLAS, and the rest through the kernels."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgda.data.table import Table
from streamgda.data.values import LARGEST
from streamgda.kernels.blocks import normalise, subtract_squares
from streamgda.kernels.state import DIAGONAL, PER_CLASS, POOLED, Floats, Integers, Member
from streamgda.models import running
from streamgda.models.core.batch import Batch
from streamgda.models.learnt import Learnt
from streamgda.models.merging import as_slice

FEWEST_ROWS = 64
CHUNK_CELLS = 2**16  # stays in the processor's cache from BLAS to the softmax
TRIANGLE_STEP = 64
# Multiplied out, a score is a difference of large terms. Past this size it would lose digits.
LARGEST_TERM = 1e5
# Times this, a number out of range overflows, whatever else is in the sum.
OVERFLOW = sys.float_info.max / LARGEST * 4


class Scorer(NamedTuple):
    intercepts: Floats
    # From (rows, columns) to (classes, rows). A further row may follow, which is finite only where
    # the numbers are in range: BLAS then checks them, with no pass of our own.
    score: Callable[[Floats], Floats]
    checks_range: bool = False


def predict(learnt: Learnt, batch: Batch, with_probabilities: bool) -> NDArray[Any]:
    """Each row's probabilities, or else the index of its best class."""

    def by_kernel(part: Table) -> NDArray[Any]:
        outcome = running.run(
            learnt, part, running.only_predict(len(part)), with_probabilities=with_probabilities
        )
        return outcome.probabilities if with_probabilities else outcome.best

    scorer = _scorer(learnt, batch.table)
    if scorer is None:
        return by_kernel(batch.checked())
    table = batch.table if scorer.checks_range else batch.checked()
    classes, width = len(scorer.intercepts), len(table.numeric)
    answers: NDArray[Any] = (
        np.empty((classes, len(table))) if with_probabilities else np.empty(len(table), np.int64)
    )
    finished = np.empty(len(table), np.bool_)
    # BLAS reads all of the model for each chunk, so a large one needs more rows to repay that.
    size = max(CHUNK_CELLS // max(classes, width), 520, 2 * min(classes, width))
    with np.errstate(all="ignore"):
        for start in range(0, len(table), size):
            rows = slice(start, start + size)
            scores = scorer.score(table.numbers[rows])
            if with_probabilities:
                witness = np.empty(scores.shape[1])
                normalise(scores, scorer.intercepts, answers, start, witness)
            else:
                scores[:classes] += scorer.intercepts[:, None]
                witness, answers[rows] = scores[:classes].max(0), scores[:classes].argmax(0)
            np.isfinite(witness + scores[-1] if scorer.checks_range else witness, finished[rows])
    if not finished.all():  # rows with gaps, or too far out
        answers.T[~finished] = by_kernel(batch.checked().take(np.flatnonzero(~finished)))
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
    centre, weights = member.centre[slots], np.empty((classes + 1, len(slots)))
    slopes, weights[-1] = weights[:-1], OVERFLOW
    np.multiply(member.projected[:classes, as_slice(slots)], member.divisor[0], out=slopes)
    terms = member.memory.recent.mean[:classes, as_slice(slots)] - centre
    terms *= slopes
    intercepts = member.memory.log_prior[:classes] - 0.5 * terms.sum(axis=1)
    if np.abs(terms, out=terms).sum(axis=1).max() > LARGEST_TERM:
        return None
    if (np.abs(slopes, out=terms) @ np.abs(centre)).max() < LARGEST_TERM:
        return Scorer(intercepts - slopes @ centre, lambda numbers: weights @ numbers.T, True)
    return Scorer(intercepts, lambda numbers: slopes @ (numbers - centre).T)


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
        return scores

    return Scorer(intercepts, score)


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
        scores = np.zeros((classes, len(numbers)))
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

    return Scorer(intercepts, score)
