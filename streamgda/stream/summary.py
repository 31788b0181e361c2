"""A run's figures as plain data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from streamgda.stream.counters import Counters
from streamgda.stream.drift.alarms import Alarm
from streamgda.stream.metrics import FIGURES, Score


def summarise(
    counters: Counters,
    scores: Mapping[str, Score],
    baselines: Mapping[str, Score],
    drift: Iterable[Alarm] = (),
) -> dict[str, Any]:
    """What `--json` prints. Figures at the top are the first model's; None if none was scored."""
    models = {name: _figures(score) for name, score in scores.items()}
    return {
        **asdict(counters),
        **next(iter(models.values()), {}),
        "models": models,
        "baselines": _known({name: score.accuracy for name, score in baselines.items()}),
        "drift": [alarm.as_dict() for alarm in drift],
    }


def _figures(score: Score) -> dict[str, Any]:
    per_class = {
        label if isinstance(label, int | float) else str(label): _known(figures)
        for label, figures in score.per_class.items()
    }
    whole = {name: getattr(score, name) for name in (*FIGURES, "scored")}
    return _known(whole) | {"per_class": per_class}


def _known(figures: Mapping[str, float]) -> dict[str, Any]:
    return {name: figure if figure == figure else None for name, figure in figures.items()}
