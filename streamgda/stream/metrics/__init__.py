"""How good the predictions were. A new metric is one file here and one entry of `METRICS`."""

from streamgda.stream.metrics.score import FIGURES, Score, hashable, sorted_labels

__all__ = ["FIGURES", "Score", "hashable", "sorted_labels"]
