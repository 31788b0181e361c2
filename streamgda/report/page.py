"""Putting the report together."""

from __future__ import annotations

import os
from collections.abc import Iterator
from importlib.resources import files
from typing import TYPE_CHECKING

from streamgda.files.output import open_output
from streamgda.report import pictures
from streamgda.report.markup import Markup, join, shorten, tag
from streamgda.report.tables import confusion, per_class, table, thresholds
from streamgda.stream.metrics import FIGURES

if TYPE_CHECKING:
    from streamgda.playback.history import History
    from streamgda.playback.player import Replay

_MOST_COLUMNS = 200
_MOST_ALARMS = 50
_FEWEST_FOR_CURVE = 10
_HEAD = Markup(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none';"""
    """ style-src 'unsafe-inline'">"""
)


def write_report(replay: Replay, path: str | os.PathLike[str]) -> None:
    """Write one page that runs no script and fetches nothing."""
    style = Markup(files("streamgda.report").joinpath("style.css").read_text(encoding="utf-8"))
    head = tag("head", _HEAD, tag("title", f"streamgda: {replay.name}"), tag("style", style))
    page = tag("html", head, tag("body", *_body(replay)), lang="en")
    with open_output(path) as file:
        file.write(f"<!doctype html>\n{page}\n".encode())


def _body(replay: Replay) -> Iterator[Markup]:
    yield tag("h1", replay.name)
    yield tag("p", f"{replay.counters.describe()}. Each sample was predicted before it was learnt.")
    if remarks := [*replay.notes, *replay.summary.advice()]:
        yield tag("ul", *(tag("li", remark) for remark in remarks), class_="advice")
    yield _figures(replay)
    yield _alarms(replay)
    if not any(score.scored for score in replay.scores.values()):
        yield tag("p", "No prediction met a label, so there is nothing to draw.")
    elif replay.history is not None:
        yield from _pictures(replay, replay.history)
    yield _columns(replay)


def _figures(replay: Replay) -> Markup:
    scores = replay.scores | {f"{name} (baseline)": s for name, s in replay.baselines.items()}
    rows = ((name, *score.shown()) for name, score in scores.items())
    return table("figures", ["model", *(figure.title for figure in FIGURES.values())], rows)


def _pictures(replay: Replay, history: History) -> Iterator[Markup]:
    yield _section(
        "Accuracy over time",
        "The grey baselines say the commonest label so far, and the last label seen."
        + " Red lines are drift alarms." * bool(replay.drift),
        pictures.accuracy(history, list(replay.scores), replay.drift),
    )
    yield _section(
        "Each class",
        "Precision is the share of a class's predictions that were right. Recall is the share of"
        " its samples that were caught.",
        tag("div", *map(per_class, replay.scores, replay.scores.values()), class_="side-by-side"),
    )
    yield from _rarest(replay)
    for name, members in history.weights.items():
        yield _section(
            f"Weights of the members: {name}",
            "How much each member counted in the model's predictions.",
            pictures.weights(history.ends, members),
        )
    yield _section(
        "Confusion matrix",
        "Rows are true classes and columns are predictions. The shade is the share of the row.",
        tag("div", *map(confusion, replay.scores, replay.scores.values()), class_="side-by-side"),
    )
    yield _section(
        "Calibration",
        "Below the diagonal, a model is too sure of itself. Larger dots hold more predictions.",
        pictures.calibration(history),
    )
    yield _section(
        "The classes on the discriminant axes",
        f"{len(history.sample):,} samples, seen from where the numeric features part them best.",
        pictures.discriminants(history, replay.models),
    )


def _alarms(replay: Replay) -> Markup:
    rows = (
        (number, f"{alarm.event:,}", alarm.position, alarm.describe())
        for number, alarm in enumerate(replay.drift[:_MOST_ALARMS], 1)
    )
    some = f"The first {_MOST_ALARMS} of {len(replay.drift):,}." * (
        len(replay.drift) > _MOST_ALARMS
    )
    listing = table("alarms", ["alarm", "event", "position", "what changed"], rows)
    return _section("Drift", some, listing) if replay.drift else Markup()


def _rarest(replay: Replay) -> Iterator[Markup]:
    """A class of a handful of samples has no curve to speak of, so any other comes first."""
    counts = {label: row.support for label, row in replay.score.per_class.items() if row.support}
    if len(counts) > 1:
        rare = sorted(counts, key=counts.__getitem__)[:-1]
        label = next((label for label in rare if counts[label] >= _FEWEST_FOR_CURVE), rare[-1])
        parts = [pictures.precision_recall(replay.scores, label)]
        parts += [thresholds(name, score, label) for name, score in replay.scores.items()]
        yield _section(
            f"Precision against recall: {shorten(label, 40)}",
            f"This class has {counts[label]:,} of {replay.score.scored:,} samples. A dot is what a"
            " model decided. Each row is what an alert at that probability or more would do.",
            tag("div", *parts, class_="side-by-side"),
        )


def _columns(replay: Replay) -> Markup:
    columns = replay.summary.columns()
    rows = (
        (name, kind, f"{100 * missing:.3g}%" if missing else "", detail)
        for name, kind, missing, detail in columns[:_MOST_COLUMNS]
    )
    some = f"The first {_MOST_COLUMNS} of {len(columns):,}." * (len(columns) > _MOST_COLUMNS)
    listing = table("columns", ["column", "read as", "missing", "values"], rows)
    return _section("How the columns were read", some, listing)


def _section(title: str, explanation: str, content: Markup) -> Markup:
    return join([tag("h2", title), tag("p", explanation), content])
