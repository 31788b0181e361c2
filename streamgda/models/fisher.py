"""LDA as a linear map: its coefficients, and Fisher's projection."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streamgda.data.table import Table
from streamgda.kernels.state import Floats
from streamgda.models import running
from streamgda.models.learnt import Learnt


class Projection(NamedTuple):
    origin: Floats  # (features,)
    axes: Floats  # (features, axes)
    shares: Floats  # (axes,)


def _estimates(learnt: Learnt) -> tuple[Floats, Floats]:
    """The class means, and the inverse of the regularised covariance."""
    member = running.fresh_member(learnt)
    classes, size, *_ = learnt.engine.sizes
    precision = member.divisor[0] * member.precision[0, :size, :size]
    return member.memory.recent.mean[:classes, :size], precision


def coefficients(learnt: Learnt) -> Floats:
    means, precision = _estimates(learnt)
    return means @ precision


def projection(learnt: Learnt) -> Projection:
    version = "projection", int(learnt.engine.core.samples[0])
    if version not in learnt.derived:
        learnt.derived = {version: _solve(learnt)}
    found: Projection = learnt.derived[version]
    return found


def _solve(learnt: Learnt) -> Projection:
    means, precision = _estimates(learnt)
    memory = learnt.engine.core.memories[0]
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
    count = min(classes - 1, int(memory.status["active"][0]))
    variances, vectors = variances[::-1][:count], vectors[:, ::-1][:, :count]
    real = variances > 1e-14 * variances.max(initial=0)
    axes = slopes @ vectors / np.sqrt(np.where(real, variances, np.inf))
    if count:  # an eigenvector's sign is arbitrary, so let the strongest feature point forward
        loadings = axes * np.sqrt(memory.scale[:size, None])
        axes *= np.sign(loadings[np.abs(loadings).argmax(axis=0), np.arange(count)])
    return Projection(origin, axes, variances * real / (variances[real].sum() or 1))


def project(learnt: Learnt, table: Table) -> Floats:
    """Positions on Fisher's axes. A missing value takes its expectation, given the rest."""
    origin, axes, _ = projection(learnt)
    rows = running.as_rows(learnt.schema, table)
    values = np.full((len(table), len(origin)), rows.absent)
    values[:, rows.slots[rows.slots >= 0]] = rows.numbers[:, rows.slots >= 0]
    gappy = np.flatnonzero(np.isnan(values).any(axis=1))
    if len(gappy) and axes.size:
        means, precision = _estimates(learnt)
        expected = np.exp(running.examine(learnt, table.take(gappy))[0]) @ means
        varies = precision.diagonal() > 0
        for row, centre in zip(gappy, expected, strict=True):
            gaps = np.isnan(values[row])
            missing, delta = gaps & varies, np.where(gaps, 0, values[row] - centre)
            block = precision[np.ix_(missing, missing)]
            delta[missing] = -np.linalg.solve(block, precision[missing] @ delta)
            values[row] = centre + delta
    positions: Floats = (values - origin) @ axes
    return positions
