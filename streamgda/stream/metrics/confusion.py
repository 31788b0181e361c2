"""Counts by true class (rows) and predicted class, and the figures that follow from them."""

from typing import ClassVar

import numpy as np

from streamgda.stream.metrics.base import Figure, Metric, Scored, Values, ratio


class Confusion(Metric):
    shape = (None, None)
    figures: ClassVar = {"accuracy": Figure("accuracy", ".2%"), "macro_f1": Figure("macro F1")}
    class_figures: ClassVar = {
        "precision": Figure("precision"),
        "recall": Figure("recall"),
        "f1": Figure("F1"),
        "support": Figure("support", ",d"),
    }

    def update(self, scored: Scored) -> None:
        np.add.at(self.sums.reshape(-1), scored.labels * len(self.sums) + scored.best, 1)

    def value(self) -> Values:
        hits, true, predicted = self.sums.diagonal(), self.sums.sum(axis=1), self.sums.sum(axis=0)
        f1 = ratio(2 * hits, true + predicted)
        known = np.sort(f1[~np.isnan(f1)])  # so that the order of the classes changes no digit
        return {
            "scored": int(true.sum()),
            "accuracy": float(ratio(hits.sum(), true.sum())),
            "macro_f1": float(ratio(known.sum(), len(known))),
            "precision": hits / np.maximum(predicted, 1),
            "recall": hits / np.maximum(true, 1),
            "f1": f1,
            "support": true,
        }
