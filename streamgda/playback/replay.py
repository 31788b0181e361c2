"""`streamgda.replay`: a recorded stream through models, as the daemon would run it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from streamgda.errors import SettingsError
from streamgda.events.fields import Fields
from streamgda.files.base import Dialect
from streamgda.models.base import Model
from streamgda.models.lda import LDA
from streamgda.playback.player import Player, Replay, Source
from streamgda.stream.processor import by_name
from streamgda.stream.results import Prediction, Reject, Result
from streamgda.stream.rules import Rules


def replay(
    source: Source,
    model: Model | Sequence[Model] | None = None,
    target: str | None = None,
    *,
    id: str | None = None,
    weight: str | None = None,
    time: str | None = None,
    root: str | None = None,
    only: Iterable[str] | None = None,
    ignore: Iterable[str] | None = None,
    calendar: Iterable[str] | None = None,
    delay: int = 0,
    labels_topic: str | None = None,
    max_wait: float = Rules.max_wait,
    max_waiting: int = Rules.max_waiting,
    max_new_features: int = Rules.max_new_features,
    default_label: Hashable | None = None,
    decimal: str | None = None,
    header: bool = True,
    encoding: str | None = None,
    sheet: str | None = None,
    keep: bool = True,
    history: bool = False,
) -> Replay:
    """Predict each event, score the prediction once its label is known, and then learn.

    `source` is a path, a data frame, or an iterable of dicts, (x, y) pairs, JSON or `Record`s.
    `model`, an LDA by default, is trained in place; a list runs several in one pass. The other
    arguments are the options of `streamgda replay`. Field options default to those that the model
    was last replayed with, and the target to "label", or to an ARFF file's last attribute.
    `header=False` is `--no-header`. Without `keep`, predictions and rejects are only counted, and
    memory stays flat. `history` collects what the HTML report draws.

    >>> events = [{"x": x, "label": "low" if x < 5 else "high"} for x in (1, 9, 2, 8, 1, 9)]
    >>> result = replay(events, LDA(), target="label")
    >>> result
    Replay(events=6, learned=6, rejected=0, accuracy=0.8000)
    >>> [prediction.label for prediction in result.predictions]
    [None, 'low', 'low', 'high', 'low', 'high']
    """
    chosen = list(model) if isinstance(model, Sequence) else [LDA() if model is None else model]
    if not chosen or not all(isinstance(one, Model) for one in chosen):
        raise SettingsError(
            "the model must be an LDA, QDA, NaiveBayes, MDA or AdaptiveGDA, or a list"
        )
    options: dict[str, Any] = {"target": target, "id": id, "weight": weight, "time": time}
    options |= {"root": root, "only": _names(only), "ignore": _names(ignore)}
    options["calendar"] = _names(calendar)
    given = {name: value for name, value in options.items() if value is not None}
    player = Player(
        by_name(chosen),
        replace(Fields.stored(chosen[0]) or Fields("label"), **given),
        Rules(max_wait, max_waiting, max_new_features, default_label),
        delay=delay,
        labels_topic=labels_topic,
        dialect=Dialect(decimal, header, encoding, sheet),
        history=history,
        target="chosen" if target or Fields.stored(chosen[0]) else "default",
    )
    predictions: list[Prediction] = []
    rejects: list[Reject] = []

    def collect(result: Result, _: float | None) -> None:
        if keep:
            predictions.extend(result.predictions())
            rejects.extend(result.rejects)

    return replace(player.play(source, collect), predictions=predictions, rejects=rejects)


def _names(names: Iterable[str] | None) -> tuple[str, ...] | None:
    return None if names is None else (names,) if isinstance(names, str) else tuple(names)
