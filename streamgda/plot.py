"""The classic picture of a Gaussian classifier. It needs Matplotlib, the `plot` extra."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D
except ImportError as error:
    raise ImportError("streamgda.plot needs Matplotlib: install the extra `plot`") from error

from streamgda.data.table import Table
from streamgda.errors import BadValueError
from streamgda.models.base import Model
from streamgda.models.core.batch import Batch, read_labels
from streamgda.models.core.running import only_predict
from streamgda.models.mda import MDA
from streamgda.report.markup import colours

Floats = NDArray[np.float64]

_INK = "#1c2430"
_GRID = 160
_DEVIATIONS = (1, 2)
_LONGEST_LEGEND = 20


def plot_classes(
    model: Model,
    X: Any = None,
    y: Any = None,
    *,
    features: Sequence[Hashable] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the samples, each class's density contours and the decision boundary.

    The picture is of two numeric `features`, by default the model's first two; all others are
    marginalised out. `X` and `y` are anything that `learn_many` takes, and may be left out.
    Contours lie one and two standard deviations from each class's mean. An `MDA` shows a diamond
    for each component instead.
    """
    pair = _choose(model, features)
    slots = [model.features.index(name) for name in pair]
    palette = dict(zip(model.classes, colours(len(model.classes)), strict=True))
    if isinstance(model, MDA):
        marks = {label: [found[:, slots]] for label, found in model.component_means.items()}
        style: dict[str, Any] = {"linestyle": "", "marker": "D", "markersize": 4, "mec": _INK}
    else:
        means, covariances, pairs = model.means, model.covariances, np.ix_(slots, slots)
        marks = {label: _rings(means[label][slots], covariances[label][pairs]) for label in palette}
        style = {"linewidth": 1.2}
    points, labels = _samples(model, X, y, pair)
    ax = ax or plt.subplots(layout="constrained")[1]

    extent = np.concatenate([points, *(lines[-1] for lines in marks.values())])
    low, high = np.nanmin(extent, axis=0), np.nanmax(extent, axis=0)
    margin = np.where(high > low, 0.06 * (high - low), 1.0)
    _draw_regions(ax, model, pair, np.linspace(low - margin, high + margin, _GRID), palette)
    shades = [palette.get(label, "grey") for label in labels]
    ax.scatter(points[:, 0], points[:, 1], c=shades or None, s=14, alpha=0.75, linewidths=0)
    for label, colour in palette.items():
        for line in marks[label]:
            ax.plot(*line.T, color=colour, **style)

    # Names are users' text, in which a dollar sign starts no formula.
    ax.set_xlabel(str(pair[0]), parse_math=False)
    ax.set_ylabel(str(pair[1]), parse_math=False)
    if len(palette) <= _LONGEST_LEGEND:
        keys = [Line2D([], [], color=colour, marker="o") for colour in palette.values()]
        for text in ax.legend(keys, [str(label) for label in palette], loc="best").get_texts():
            text.set_parse_math(False)
    return ax


def _choose(model: Model, features: Sequence[Hashable] | None) -> list[Hashable]:
    known = model.features
    pair = known[:2] if features is None else list(features)
    if len(pair) != 2 or pair[0] == pair[1] or not all(name in known for name in pair):
        raise BadValueError(
            f"a picture needs two of the numeric features that the model has learnt, not {pair}."
            f" It has {known[:20]}"
        )
    return pair


def _rings(mean: Floats, covariance: Floats) -> list[Floats]:
    """Ellipses of equal density. A singular covariance gives a line or a point."""
    variances, directions = np.linalg.eigh(covariance)
    angles = np.linspace(0, 2 * np.pi, 121)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    ellipse = (circle * np.sqrt(variances.clip(0))) @ directions.T
    return [mean + deviations * ellipse for deviations in _DEVIATIONS]


def _samples(model: Model, X: Any, y: Any, pair: list[Hashable]) -> tuple[Floats, list[Any]]:
    if X is None:
        return np.empty((0, 2)), []
    table = Batch(X, model._schema).checked()
    if absent := [name for name in pair if name not in table.numeric]:
        raise BadValueError(f"the samples have no numeric feature {absent[0]!r}")
    points = table.numbers[:, [table.numeric.index(name) for name in pair]]
    if y is None:
        return points, [None] * len(table)
    codes, classes = read_labels(y, len(table))
    return points, [classes[code] for code in codes]


def _draw_regions(
    ax: Axes, model: Model, pair: list[Hashable], ticks: Floats, palette: dict[Any, str]
) -> None:
    across, up = np.meshgrid(*ticks.T)
    chances = np.stack([_chances(model, pair, *row) for row in zip(across, up, strict=True)])
    scores = np.log(chances.clip(1e-300))
    for k in np.unique(scores.argmax(axis=2)):
        rivals = np.delete(scores, k, axis=2).max(axis=2, initial=-700)
        # The lead over the best rival crosses zero smoothly, where a class index would make steps.
        lead = scores[:, :, k] - rivals
        colour = palette[model.classes[k]]
        ax.contourf(across, up, lead, levels=[0, np.inf], colors=[colour], alpha=0.12)
        if lead.min() < 0 < lead.max():
            ax.contour(across, up, lead, levels=[0], colors=_INK, linewidths=1)


def _chances(model: Model, pair: list[Hashable], across: Floats, up: Floats) -> Floats:
    # Given as missing, since a sparse model would take an absent feature for zero.
    names = model.features if model.sparse else pair
    numbers = np.full((len(across), len(names)), np.nan)
    numbers[:, names.index(pair[0])], numbers[:, names.index(pair[1])] = across, up
    return model.run(Table.from_numbers(names, numbers), only_predict(len(across))).probabilities
