"""Predicting a batch. Complete numeric rows go through BLAS, and the rest through the kernels."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgda.data.limits import LARGEST
from streamgda.data.table import Table
from streamgda.kernels import batches, upkeep
from streamgda.kernels.linalg import padded
from streamgda.kernels.runtime.language import LANES, Floats, Integers
from streamgda.kernels.runtime.structs import AddressTable, aligned
from streamgda.kernels.state import DIAGONAL, PER_CLASS, POOLED, Gaussian
from streamgda.kernels.steps import LABELS, PROBABILITIES
from streamgda.models.core import running
from streamgda.models.core.batch import Batch
from streamgda.models.core.merging import as_slice, symmetric
from streamgda.models.core.state import ModelState

FEWEST_ROWS = 64
CHUNK_CELLS = 2**16  # stays in the processor's cache from BLAS to the softmax
FEW_CLASSES = 16  # for more, BLAS repays its copy of the rows
TRIANGLE_STEP = 32
# Multiplied out, a score is a difference of large terms. Past this size it would lose digits.
LARGEST_TERM = 1e5


class Scorer(NamedTuple):
    intercepts: Floats  # without the priors
    centre: Floats
    score: Callable[[Floats, Floats], object]  # from centred (columns, rows) into (classes, rows)
    slopes: Floats | None = None  # of scores that are linear


def predict(state: ModelState, batch: Batch, wanted: int) -> tuple[list[Any], NDArray[Any]]:
    """The classes, and each row's probabilities or else the index of its label."""

    def by_kernel(part: Table) -> NDArray[Any]:
        found = running.predict(state, part, wanted)
        return found.best if wanted == LABELS else found.probabilities

    classes, table = list(state.schema.names.classes), batch.table
    slots = running.slots_of(state.schema.numeric, table.numeric)
    scorer = _scorer(state, table, slots, wanted)
    if scorer is None:
        return classes, by_kernel(batch.checked())
    answers, unusual = _by_blas(state, scorer, table.numbers, slots, wanted)
    if len(unusual):  # rows with gaps, wild values or numbers out of range
        answers[unusual] = by_kernel(batch.checked().take(unusual))
    return classes, answers


def _by_blas(
    state: ModelState, scorer: Scorer, numbers: Floats, slots: Integers, wanted: int
) -> tuple[NDArray[Any], Integers]:
    (size, width), classes = numbers.shape, len(scorer.intercepts)
    ranges, memory = state.statistics.ranges, state.statistics.memories[0]
    counts = memory.recent.weight[:classes] + memory.alpha * memory.unit
    intercepts = scorer.intercepts + (
        memory.log_prior[:classes] if memory.fixed_priors else np.log(counts)
    )
    # BLAS reads all of the model for each chunk, so a large one needs more rows to repay that.
    outputs = classes * (width if state.statistics.gaussians[0].shape == PER_CLASS else 1)
    most = max(CHUNK_CELLS // (classes + width), min(4 * outputs, 512), 2 * min(classes, width))
    step = padded(math.ceil(size / math.ceil(size / most)))
    scores, (tops, totals) = aligned(classes, step), aligned(2, step)
    chances = np.empty((classes, size if wanted == PROBABILITIES else 0))
    best, unusual = np.empty(size if wanted == LABELS else 0, np.int64), []
    marks = np.array([ranges.safe_low[slots], scorer.centre, ranges.safe_high[slots]])
    slab, score = _stages(scorer, numbers, marks.clip(-LARGEST, LARGEST), scores, totals)
    softmax = AddressTable(
        batches.Scores, scores=scores, intercepts=intercepts, out=chances, tops=tops, totals=totals
    )
    with np.errstate(all="ignore"):
        for start in range(0, size, step):
            rows = min(step, size - start)
            batches.centre_rows(slab, start, rows)
            score()
            if wanted == PROBABILITIES:
                batches.normalise(softmax, start, rows)
            else:
                scores += intercepts[:, None]
                totals += scores.max(0)
                best[start : start + rows] = scores.argmax(0)[:rows]
            if not math.isfinite(totals[:rows].sum()):
                unusual.append(start + np.flatnonzero(~np.isfinite(totals[:rows])))
    answers = chances.T if wanted == PROBABILITIES else best
    return answers, np.concatenate(unusual) if unusual else np.empty(0, np.int64)


def _stages(
    scorer: Scorer, numbers: Floats, marks: Floats, scores: Floats, totals: Floats
) -> tuple[AddressTable, Callable[[], object]]:
    """The slab in which each chunk is centred, and a function that then sets its scores."""
    (classes, step), width, by_column = scores.shape, numbers.shape[1], numbers.flags.f_contiguous
    runs, cells = numbers.T if by_column else numbers.reshape(1, -1), aligned(step * width + LANES)
    centred, copies = cells[:-LANES].reshape(len(runs), -1), LANES // math.gcd(width, LANES)
    marks = marks.repeat(LANES, 1) if by_column else marks.repeat(copies, 0)
    slab = AddressTable(
        batches.Slab,
        cells=running.as_kernel_array(runs, np.float64),
        row_cells=width // len(runs),
        marks=marks.reshape(3, len(runs), -1),
        centred=centred,
        totals=totals,
    )
    if by_column or scorer.slopes is None or classes > FEW_CLASSES or width <= LANES:
        columns = centred if by_column else centred.reshape(step, width).T
        return slab, functools.partial(scorer.score, columns, scores)
    slopes = aligned(classes, padded(width))
    slopes[:, :width] = scorer.slopes
    product = AddressTable(batches.Product, slopes=slopes, cells=cells, width=width, scores=scores)
    return slab, functools.partial(batches.multiply_rows, product)


def _scorer(state: ModelState, table: Table, slots: Integers, wanted: int) -> Scorer | None:
    schema, recipe, member = state.schema, state.recipe, state.statistics.gaussians[0]
    if (
        len(table) < max(FEWEST_ROWS, len(slots) // 4 if member.shape == PER_CLASS else 0)
        or recipe.voters
        or member.tails < math.inf
        or table.textual
        or state.statistics.factors.levels
        or not len(slots) == len(schema.numeric) > 0
        or slots.min() < 0
        or (wanted == LABELS and (recipe.costs or recipe.has_thresholds))
    ):
        return None
    upkeep.invert(state.arena)
    scorers = {POOLED: _linear, DIAGONAL: _diagonal, PER_CLASS: _quadratic}
    return scorers[member.shape](member, len(schema.class_slots), slots)


def _linear(member: Gaussian, classes: int, slots: Integers) -> Scorer | None:
    columns, centre = as_slice(slots), member.centre[slots]
    slopes = member.projected[:classes, columns] * member.divisor[0]
    terms = member.memory.recent.mean[:classes, columns] - centre
    terms *= slopes
    intercepts = -0.5 * terms.sum(axis=1)
    if np.abs(terms, out=terms).sum(axis=1).max() > LARGEST_TERM:
        return None
    return Scorer(intercepts, centre, functools.partial(np.matmul, slopes), slopes)


def _median(means: Floats) -> Floats:
    middle: Floats = np.sort(means, axis=0)[len(means) // 2]
    return middle


def _diagonal(member: Gaussian, classes: int, slots: Integers) -> Scorer | None:
    means = member.memory.recent.mean[:classes, slots]
    centre, curves = _median(means), 0.5 * member.inverse_variance[:classes, slots]
    means -= centre
    constants = (curves * means**2).sum(axis=1)
    if constants.max() > LARGEST_TERM:
        return None
    slopes = 2 * curves * means
    intercepts = -0.5 * member.log_det[:classes] - constants

    def score(centred: Floats, scores: Floats) -> None:
        np.matmul(slopes, centred, out=scores)
        scores -= curves @ np.square(centred, out=centred)

    return Scorer(intercepts, centre, score)


def _quadratic(member: Gaussian, classes: int, slots: Integers) -> Scorer | None:
    """Half the squared distance is |root @ (x - mean)|², for a triangular root of the precision."""
    memory, width = member.memory, len(slots)
    means = memory.recent.mean[:classes, slots]
    centre, idle = _median(means), np.flatnonzero(memory.scale[slots] == 0)
    roots = np.empty((classes, width, width))
    for k in range(classes):
        matrix = symmetric(member.precision[k]).take(slots, 0).take(slots, 1) * (
            member.divisor[k] / 2
        )
        matrix[idle, idle] = 1.0
        try:
            roots[k] = np.linalg.cholesky(matrix.T, upper=True)  # LAPACK reads by column
        except np.linalg.LinAlgError:
            return None
    roots[:, idle, idle] = 0.0
    offsets = np.einsum("kij,kj->ki", roots, means - centre)
    if np.abs(offsets).max() > LARGEST_TERM:
        return None
    log_dets = member.log_det[:classes] - (width - len(idle)) * member.log_divisor[:classes]
    intercepts = -0.5 * log_dets
    # Bands of the triangles, each without the zeros to its left.
    stacks = {
        start: np.ascontiguousarray(roots[:, start : start + TRIANGLE_STEP, start:])
        for start in range(0, width, TRIANGLE_STEP)
    }

    def score(centred: Floats, scores: Floats) -> None:
        scores[:] = 0.0
        together = max(4 * CHUNK_CELLS // (min(width, TRIANGLE_STEP) * scores.shape[1]), 1)
        for start in stacks:
            axes = slice(start, start + TRIANGLE_STEP)
            for first in range(0, classes, together):
                some = slice(first, first + together)
                stack = stacks[start][some]
                whitened = stack.reshape(-1, width - start) @ centred[start:]
                values, shifts = whitened.reshape(*stack.shape[:2], -1), offsets[some, axes].copy()
                job = AddressTable(
                    batches.Whitened, values=values, offsets=shifts, scores=scores[some]
                )
                batches.subtract_squares(job)

    return Scorer(intercepts, centre, score)
