"""LDA, QDA and naive Bayes that learn one sample at a time."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamgda.models.adaptive import AdaptiveGDA
    from streamgda.models.catalogue import load
    from streamgda.models.lda import LDA
    from streamgda.models.mda import MDA
    from streamgda.models.naive_bayes import NaiveBayes
    from streamgda.models.qda import QDA
    from streamgda.playback.replay import replay
    from streamgda.stream.drift.standalone import DriftMonitor

__all__ = ["LDA", "MDA", "QDA", "AdaptiveGDA", "DriftMonitor", "NaiveBayes", "load", "replay"]

# Imported on first use, so that the command line starts without NumPy and Numba.
_HOMES = {
    "LDA": "models.lda",
    "MDA": "models.mda",
    "QDA": "models.qda",
    "NaiveBayes": "models.naive_bayes",
    "AdaptiveGDA": "models.adaptive",
    "DriftMonitor": "stream.drift.standalone",
    "load": "models.catalogue",
    "replay": "playback.replay",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'streamgda' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"streamgda.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
