"""The report's tables."""

import math
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from streamgda.report.markup import Markup, shorten, tag
from streamgda.stream.metrics import Score

_MOST_CLASSES = 60
_ROOMY_CLASSES = 12
_RECALLS = np.array([*range(10, 100, 10), 95, 98, 100])  # in percent


def table(kind: str, header: Sequence[object], rows: Iterable[Sequence[object]]) -> Markup:
    head = tag("thead", tag("tr", *(tag("th", name) for name in header)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return tag("div", tag("table", head, body, class_=kind), class_="scroll")


def per_class(name: str, score: Score) -> Markup:
    title, header, rows = score.class_table(_MOST_CLASSES)
    named = ([tag("bdi", shorten(label, 40)), *figures] for label, *figures in rows)
    return tag("div", tag("h3", f"{name}: {title}"), table("figures", header, named))


def thresholds(name: str, score: Score, label: Hashable) -> Markup:
    """The highest thresholds that reach each tenth of recall, and finer steps near the end."""
    least, alerts, hits = score.curve(label)
    rows = (
        (
            _probability(float(least[n])),
            *(f"{count:,}" for count in (alerts[n], hits[n], alerts[n] - hits[n])),
            *(f"{hits[n] / whole:.1%}" for whole in (alerts[n], hits[-1])),
        )
        for n in np.unique(np.searchsorted(hits, hits[-1] * _RECALLS / 100))
    )
    header = ["threshold", "alerts", "right", "false", "precision", "recall"]
    return tag("div", tag("h3", name), table("figures", header, rows))


def _probability(value: float) -> str:
    """With three digits of its distance from 0 or 1."""
    near_one = 0.5 < value < 1
    return repr(round(value, 2 - math.floor(math.log10(1 - value)))) if near_one else f"{value:.3g}"


def confusion(name: str, score: Score) -> Markup:
    """Counts by true and predicted class, each shaded by its share of the true class."""
    every, counts = score.labels, score.matrix()
    totals = counts.sum(axis=1)
    shown = np.sort(np.argsort(-totals, kind="stable")[:_MOST_CLASSES]).tolist()
    labels = [every[number] for number in shown]
    dense = len(labels) > _ROOMY_CLASSES
    turned = dense or sum(len(shorten(label, 24)) for label in labels) > 60
    rows = (
        tag(
            "tr",
            _heading(every[a]),
            *(_cell(every[a], every[b], counts[a, b], totals[a], dense) for b in shown),
        )
        for a in shown
    )
    head = tag("thead", tag("tr", tag("th"), *map(_heading, labels)))
    kind = "confusion" + " turned" * turned + " dense" * dense
    matrix = tag("div", tag("table", head, tag("tbody", *rows), class_=kind), class_="scroll")
    if len(totals) > len(labels):
        name += f": the {len(labels)} commonest of {len(totals):,} classes"
    return tag("div", tag("h3", name), matrix)


def _heading(label: Hashable) -> Markup:
    return tag("th", tag("bdi", shorten(label, 24)), title=str(label))


def _cell(true: Hashable, predicted: Hashable, count: int, total: int, dense: bool) -> Markup:
    if not count:
        return tag("td")
    share = count / total
    colour = "0 94 150" if true == predicted else "190 70 0"
    return tag(
        "td",
        f"{count / 1000:.0f}k" if dense and count >= 1000 else f"{count:,}",
        style=f"background:rgb({colour}/{0.06 + 0.94 * share:.2f})",
        class_="dark" if share > 0.6 else "light",
        title=f"{true} predicted as {predicted}: {count:,} ({share:.1%})",
    )
