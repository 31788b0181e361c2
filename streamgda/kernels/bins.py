"""A logistic regression over each number's bin and position, and each category's value or word.

It finds thresholds, and does not count related features twice. Its steps are AdaGrad's, with a
fading sum of squares, so that it never stops following the stream.
"""

from __future__ import annotations

import math

from streamgda.kernels.counts import code_at
from streamgda.kernels.linalg import softmax
from streamgda.kernels.mixture.state import BINS, Bins, DistanceMetric
from streamgda.kernels.runtime.language import Floats, kernel, summing
from streamgda.kernels.state import Categories

STEP, STEP_MEMORY = 0.2, 0.9995


@summing
def score(bins: Bins, numbers: DistanceMetric, categories: Categories, classes: int) -> None:
    """Set `bins.score` for the positions of the mixture's last search."""
    cells, inputs, scores, bins.scored = bins.cells, bins.inputs, bins.score, classes
    for j in range(numbers.features):
        place = numbers.query[j]
        cells[j] = int(BINS * place + (BINS + 3) / 2) if place == place else 0
        inputs[j] = 4 * place if place == place else 0.0
    for k in range(classes):
        total = bins.bias[k]
        for j in range(numbers.features):
            total += bins.heights[k, j, cells[j]] + bins.slopes[k, j] * inputs[j]
        for at in range(categories.features + categories.word_count):
            code = code_at(categories, at)
            total += bins.effects[code, k] if code >= 0 else 0.0
        scores[k] = total


@kernel
def learn(
    bins: Bins, features: int, categories: Categories, classes: int, label: int, weight: float
) -> None:
    """After `score`, take a step."""
    bins.usual_weight += (weight - bins.usual_weight) / 100 if bins.usual_weight else weight
    weight /= bins.usual_weight
    errors, cells, inputs, steps = bins.errors, bins.cells, bins.inputs, bins.steps
    softmax(bins.score, classes, errors)
    errors[label] -= 1
    square = (weight * errors[label]) ** 2
    for j in range(features):
        has_varied = inputs[j] != 0 or bins.slope_squares[j] > 0
        steps[0, j] = (
            weight * _step(bins.height_squares[j], cells[j], square) if has_varied else 0.0
        )
    for j in range(features):
        steps[1, j] = (
            1.5 * weight * inputs[j] * _step(bins.slope_squares, j, square * inputs[j] ** 2)
        )
    step = weight * _step(bins.bias_squares, 0, square)
    for k in range(classes):
        error = errors[k]
        bins.bias[k] -= step * error
        if abs(error) > 0.01:
            for j in range(features):
                bins.heights[k, j, cells[j]] -= steps[0, j] * error
                bins.slopes[k, j] -= steps[1, j] * error
    for at in range(categories.features + categories.word_count):
        code = code_at(categories, at)
        if code >= 0:
            step = weight * _step(bins.effect_squares, code, square)
            for k in range(classes):
                bins.effects[code, k] -= step * errors[k]


@kernel
def _step(squares: Floats, i: int, square: float) -> float:
    squares[i] = STEP_MEMORY * squares[i] + square
    return STEP / math.sqrt(squares[i] + 1)
