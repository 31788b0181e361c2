"""A run's figures as plain data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from math import isnan
from typing import Any

from streamgda.stream.counters import Counters
from streamgda.stream.metrics import FIGURES, Score


def summarise(
    counters: Counters, scores: Mapping[str, Score], baselines: Mapping[str, Score] | None = None
) -> dict[str, Any]:
    """What `--json` prints. Figures at the top are the first model's; None if none was scored."""
    models = {name: _figures(score) for name, score in scores.items()}
    return {
        **asdict(counters),
        **next(iter(models.values()), {}),
        "models": models,
        "baselines": {name: _known(score.accuracy) for name, score in (baselines or {}).items()},
    }


def _figures(score: Score) -> dict[str, float | None]:
    return {name: _known(getattr(score, name)) for name in (*FIGURES, "scored")}


def _known(figure: float) -> float | None:
    return None if isnan(figure) else figure
