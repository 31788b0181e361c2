"""How good the predictions were. A new metric is one file here and one entry of `METRICS`."""

from streamgda.stream.metrics.score import CLASS_FIGURES, FIGURES, Score, sorted_labels

__all__ = ["CLASS_FIGURES", "FIGURES", "Score", "sorted_labels"]
