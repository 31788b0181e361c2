"""LDA as a linear map: its coefficients, and Fisher's projection."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from streamgda.data.table import Table
from streamgda.kernels import upkeep
from streamgda.kernels.runtime.language import Floats, Integers
from streamgda.kernels.steps import PROBABILITIES
from streamgda.models.core import running
from streamgda.models.core.estimates import numeric_columns, symmetric
from streamgda.models.core.state import ModelState


class Projection(NamedTuple):
    origin: Floats  # (features,)
    axes: Floats  # (features, axes)
    shares: Floats  # (axes,)


def _estimates(state: ModelState) -> tuple[Floats, Floats]:
    """The class means, and the inverse of the numeric features' regularised covariance."""
    member, classes = state.statistics.gaussians[0], len(state.schema.class_slots)
    if classes:
        upkeep.invert(state.arena)
    columns, whole = numeric_columns(state), member.divisor[0] * symmetric(member.precision[0])
    levels = np.setdiff1d(np.flatnonzero(member.memory.scale), columns)
    precision, across = whole[np.ix_(columns, columns)], whole[np.ix_(levels, columns)]
    if len(levels):  # marginalise the factors out
        precision -= across.T @ np.linalg.solve(whole[np.ix_(levels, levels)], across)
    return member.memory.recent.mean[:classes, columns], precision


def coefficients(state: ModelState) -> dict[Any, Floats]:
    means, precision = _estimates(state)
    return dict(zip(state.schema.class_slots, means @ precision, strict=True))


def projection(state: ModelState) -> Projection:
    memory = state.statistics.memories[0]
    version = state.statistics.samples, memory.recent.weight.tobytes()
    if state.projection[0] != version:
        state.projection = version, _solve(state)
    found: Projection = state.projection[1]
    return found


def _solve(state: ModelState) -> Projection:
    means, precision = _estimates(state)
    memory = state.statistics.memories[0]
    classes, size = means.shape
    if classes < 2:
        return Projection(np.zeros(size), np.zeros((size, 0)), np.zeros(0))
    if memory.fixed_priors:
        weights = np.exp(memory.log_prior[:classes] - memory.log_prior[:classes].max())
    else:
        weights = memory.recent.weight[:classes]
    weights = weights / weights.sum()
    origin = means[0] + weights @ (means - means[0])
    between = np.sqrt(weights)[:, None] * (means - origin)
    slopes = precision @ between.T
    # The K x K problem has the same non-zero eigenvalues as the d x d one.
    variances, vectors = np.linalg.eigh(between @ slopes)
    count = min(classes - 1, np.count_nonzero(precision.diagonal()))
    variances, vectors = variances[::-1][:count], vectors[:, ::-1][:, :count]
    real = variances > 1e-14 * variances.max(initial=0)
    axes = slopes @ vectors / np.sqrt(np.where(real, variances, np.inf))
    if count:  # an eigenvector's sign is arbitrary, so let the strongest feature point forward
        loadings = axes * np.sqrt(memory.scale[numeric_columns(state), None])
        axes *= np.sign(loadings[np.abs(loadings).argmax(axis=0), np.arange(count)])
    return Projection(origin, axes, variances * real / (variances[real].sum() or 1))


def project(state: ModelState, table: Table) -> Floats:
    """Positions on Fisher's axes. A missing value takes its expectation, given the rest."""
    origin, axes, _ = projection(state)
    slots = running.slots_of(state.schema.numeric, table.numeric)
    positions = np.full((len(table), axes.shape[1]), np.nan)
    if len(slots) == len(origin) and (slots >= 0).all():
        centre, slopes, step = origin[slots], axes[slots], max(2**16 // (len(slots) + 1), 256)
        for start in range(0, len(table), step):  # pieces that stay in the processor's cache
            rows = slice(start, start + step)
            np.matmul(table.numbers[rows] - centre, slopes, out=positions[rows])
    gappy = np.flatnonzero(np.isnan(positions[:, :1]))
    if len(gappy):
        positions[gappy] = (_completed(state, table.take(gappy), slots) - origin) @ axes
    return positions


def _completed(state: ModelState, table: Table, slots: Integers) -> Floats:
    """The numbers by slot, with each gap's expectation in its place."""
    values = np.full((len(table), len(state.schema.numeric)), 0.0 if state.rule.sparse else np.nan)
    values[:, slots[slots >= 0]] = table.numbers[:, slots >= 0]
    gappy = np.flatnonzero(np.isnan(values).any(axis=1))
    if len(gappy):
        means, precision = _estimates(state)
        expected = running.predict(state, table.take(gappy), PROBABILITIES).probabilities @ means
        varies = precision.diagonal() > 0
        for row, centre in zip(gappy, expected, strict=True):
            gaps = np.isnan(values[row])
            missing, delta = gaps & varies, np.where(gaps, 0, values[row] - centre)
            block = precision[np.ix_(missing, missing)]
            delta[missing] = -np.linalg.solve(block, precision[missing] @ delta)
            values[row] = centre + delta
    return values
