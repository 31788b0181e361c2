"""The report's charts."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgda.models.base import Model
from streamgda.models.lda import LDA
from streamgda.playback.history import History
from streamgda.report.chart import Axis, Chart, percent
from streamgda.report.markup import Markup, colours, join, shades, tag
from streamgda.stream.drift.alarms import Alarm
from streamgda.stream.metrics import Score, sorted_labels
from streamgda.stream.metrics.base import ratio

_GREY = "#7b8594"
_BASELINE_DASHES = ("6 4", "2 3")
_STRETCHES = 60
_SHORTEST_STRETCH = 20
_LONGEST_LEGEND = 60


def accuracy(history: History, models: Sequence[str], alarms: Sequence[Alarm]) -> Markup:
    """The accuracy within each stretch of the stream, with the alarms, and from its start."""
    ends = history.ends
    cuts, stretch_ends = _stretches(ends)
    recent = {name: _pooled(curve, ends, cuts) for name, curve in history.accuracy.items()}
    title = f"accuracy in each {stretch_ends[0]:,} samples"
    # The first few predictions swing between 0 and 100%, and would set the scale.
    settled = cuts[1] - 1 if len(cuts) > 1 else 0
    so_far = {name: curve[settled:] for name, curve in history.cumulative.items()}
    timeline = _curves(title, stretch_ends, recent, models)
    numbered = -np.inf
    for number, alarm in enumerate(alarms, 1):
        x = history.labelled_by(alarm.event)
        has_room = x - numbered > ends[-1] / 45
        timeline.flag(x, number if has_room else "", alarm)
        numbered = x if has_room else numbered
    overall = _curves("accuracy so far", ends[settled:], so_far, models)
    return join([timeline.render(title), overall.render("accuracy so far")])


def precision_recall(scores: Mapping[str, Score], label: Hashable) -> Markup:
    chart = Chart(Axis("recall", 0, 1, percent), Axis("precision", 0, 1, percent), 480, 440)
    for (name, score), colour in zip(scores.items(), colours(len(scores)), strict=True):
        if label in score.labels and (figures := score.per_class[label]).support:
            _, alerts, hits = score.curve(label)
            chart.line(hits / figures.support, hits / alerts, colour)
            chart.dots([figures.recall], [figures.precision], colour, f"{name}: as it decided", 5)
            chart.explain(name, colour)
    first = next(iter(scores.values()))
    chart.line([0, 1], [first.per_class[label].support / first.scored] * 2, _GREY, "6 4")
    chart.explain("chance", _GREY, "6 4")
    return chart.render("Precision against recall")


def calibration(history: History) -> Markup:
    chart = Chart(
        Axis("probability given to the predicted class", 0, 1, percent),
        Axis("share of those predictions that were right", 0, 1, percent),
        width=480,
        height=440,
    )
    chart.line([0, 1], [0, 1], _GREY, _BASELINE_DASHES[0])
    curves = history.calibration
    for (name, bins), colour in zip(curves.items(), colours(len(curves)), strict=True):
        counts, said, right = (values[bins[0] > 0] for values in bins)
        chart.line(said, right, colour)
        for count, x, y in zip(counts, said, right, strict=True):
            size = 2 + 8 * float(np.sqrt(count / counts.sum()))
            chart.dots([x], [y], colour, f"{name}: {count:,.0f} predictions", size)
        chart.explain(name, colour)
    chart.explain("perfect", _GREY, _BASELINE_DASHES[0])
    return chart.render("Calibration")


def weights(ends: NDArray[np.int64], members: Mapping[str, NDArray[np.float64]]) -> Markup:
    chart = Chart(_time_axis(ends[-1]), Axis("weight", 0, 1, percent))
    cuts, stretch_ends = _stretches(ends)
    times = np.append(0, stretch_ends)
    floor = np.zeros(len(times))
    for (name, curve), colour in zip(members.items(), shades(len(members)), strict=True):
        mean = _pooled(curve, ends, cuts)
        ceiling = floor + np.append(mean[0], mean)
        chart.area(times, floor, ceiling, colour, "0.7")
        chart.explain(name, colour)
        floor = ceiling
    return chart.render("The weight of each member over time")


def discriminants(history: History, models: Mapping[str, Model]) -> Markup:
    """A sample of the stream on Fisher's axes, from the replay's LDA or else from a new one."""
    rows = [history.sample.row(i) for i in range(len(history.sample))]
    lda = next((model for model in models.values() if isinstance(model, LDA)), None)
    if lda is None:
        numeric = set(history.sample.numeric)
        rows = [{k: v for k, v in row.items() if k in numeric and type(v) is float} for row in rows]
        lda = LDA()
        lda.learn_many(rows, history.sample_labels)
    shares = lda.explained
    if not len(shares):
        return tag(
            "p", "There are no axes: they need two classes that differ in a numeric feature."
        )
    positions = lda.transform_many(rows)
    classes = sorted_labels(set(history.sample_labels))
    codes = np.array([*map({c: i for i, c in enumerate(classes)}.get, history.sample_labels)])
    groups = {label: positions[codes == i] for i, label in enumerate(classes)}
    axes = [_discriminant_axis(i, positions[:, i], share) for i, share in enumerate(shares[:2])]
    chart = _scatter(groups, *axes) if len(axes) == 2 else _histograms(groups, axes[0])
    if len(classes) <= _LONGEST_LEGEND:
        for label, colour in zip(classes, colours(len(classes)), strict=True):
            chart.explain(label, colour)
    only_one = tag("p", "These classes have one axis only, so it is drawn as a histogram.")
    return join([only_one if len(axes) == 1 else "", chart.render("The classes on Fisher's axes")])


def _stretches(ends: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Join intervals into stretches: the first interval of each, and where each ends."""
    step = int(max(len(ends) // _STRETCHES, np.ceil(_SHORTEST_STRETCH / ends[0])))
    cuts = np.arange(0, max(len(ends) - step + 1, 1), step)
    return cuts, np.append(ends[cuts[1:] - 1], ends[-1])


def _pooled(curve: NDArray[np.float64], ends: NDArray[np.int64], cuts: NDArray[np.int64]) -> Any:
    sizes = np.diff(ends, prepend=0) * ~np.isnan(curve)
    return ratio(np.add.reduceat(sizes * np.nan_to_num(curve), cuts), np.add.reduceat(sizes, cuts))


def _time_axis(end: int) -> Axis:
    return Axis("labelled samples", 0, end, smallest_step=1)


def _curves(
    title: str,
    ends: NDArray[np.int64],
    curves: Mapping[str, NDArray[np.float64]],
    models: Sequence[str],
) -> Chart:
    lowest = np.fmin.reduce(np.concatenate([[0.9], *curves.values()]))
    y = Axis(title, np.floor(lowest * 10) / 10, 1, percent)
    chart = Chart(_time_axis(ends[-1]), y, height=280)
    looks = {name: (c, "none") for name, c in zip(models, colours(len(models)), strict=True)}
    baselines = [name for name in curves if name not in looks]
    looks |= {name: (_GREY, _BASELINE_DASHES[i % 2]) for i, name in enumerate(baselines)}
    for name, (colour, dashes) in looks.items():
        chart.line(ends, curves[name], colour, dashes)
        if len(ends) == 1:
            chart.dots(ends, curves[name], colour, name, 4)
        chart.explain(name, colour, dashes)
    return chart


def _discriminant_axis(index: int, values: NDArray[np.float64], share: float) -> Axis:
    """A few far points are drawn at the edge, where they cannot squash the rest."""
    low, high = np.quantile(values, [0.002, 0.998])
    margin = 0.06 * (high - low) or 1.0
    title = f"LD{index + 1}: {share:.0%} of the variance between classes"
    return Axis(title, low - margin, high + margin)


def _scatter(groups: Mapping[Hashable, NDArray[np.float64]], x: Axis, y: Axis) -> Chart:
    chart = Chart(x, y, height=600)
    largest_first = sorted(
        zip(groups.items(), colours(len(groups)), strict=True), key=lambda g: -len(g[0][1])
    )
    for (label, points), colour in largest_first:
        chart.dots(points[:, 0], points[:, 1], colour, label, 3)
    centres = ((np.median(points, axis=0), label) for (label, points), _ in largest_first)
    chart.names((centre[0], centre[1], label) for centre, label in centres)
    return chart


def _histograms(groups: Mapping[Hashable, NDArray[np.float64]], x: Axis) -> Chart:
    edges = np.linspace(x.low, x.high, 41)
    counts = [np.histogram(p[:, 0].clip(x.low, x.high), edges)[0] for p in groups.values()]
    chart = Chart(x, Axis("samples", 0, 1.05 * max(map(max, counts)), smallest_step=1))
    across = np.repeat(edges, 2)[1:-1]
    for heights, colour in zip(counts, colours(len(counts)), strict=True):
        chart.area(across, np.zeros(len(across)), np.repeat(heights, 2), colour, "0.3")
        chart.line(across, np.repeat(heights, 2), colour)
    return chart
