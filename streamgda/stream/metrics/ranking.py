"""ROC AUC and average precision of each class, from histograms of its probability."""

from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgda.stream.metrics.base import Figure, Metric, Scored, Values, ratio

# Bins are even in asinh(log odds): fine near a half, and reaching to the least float. A table
# gives the bin of a probability up to a half from its leading bits. Above a half, the bin mirrors
# that of the other classes' sum, which still differs where the probability has rounded to 1.
_HALF, _SHIFT = 512, 46
_BINS = 2 * _HALF
_STARTS = (np.arange((np.array(0.5).view(np.int64).item() >> _SHIFT) + 1) << _SHIFT).view(
    np.float64
)
_DEPTHS = np.arcsinh(np.log1p(-_STARTS) - np.log(np.maximum(_STARTS, 5e-324)))
_TABLE = (_HALF - np.ceil(_DEPTHS / _DEPTHS[0] * _HALF)).astype(np.int64)
_EDGES = _STARTS[np.searchsorted(_TABLE, np.arange(_HALF + 1))]
_THRESHOLDS = np.concatenate([1 - _EDGES[1:], _EDGES[-2::-1]])  # each bin's least, falling
_THRESHOLDS[_THRESHOLDS >= 1 - 2**-53] = 1  # a bin that holds some that have rounded
_ONES = int(np.count_nonzero(_THRESHOLDS == 1))
_CELLS = 2**15  # binned at a time, so that they stay in the cache


class Curve(NamedTuple):
    """What raising an alert from each threshold upwards would do. Thresholds fall."""

    thresholds: NDArray[np.float64]
    alerts: NDArray[np.int64]
    hits: NDArray[np.int64]


class Ranking(Metric):
    shape = (None, 2, _BINS)  # all predictions, and those where the class was the true one
    class_figures: ClassVar = {
        "roc_auc": Figure("ROC AUC"),
        "average_precision": Figure("average precision"),
    }

    def update(self, scored: Scored) -> None:
        if scored.probabilities is None:
            return
        classes = scored.probabilities.shape[1]
        step, sums = max(1, _CELLS // classes), self.sums.reshape(-1)
        for start in range(0, len(scored.labels), step):
            labels = scored.labels[start : start + step]
            cells = _bins(np.ascontiguousarray(scored.probabilities[start : start + step]))
            cells += np.arange(classes) * 2 * _BINS
            np.add.at(sums, cells.reshape(-1), 1)
            np.add.at(sums, cells.take(np.arange(len(labels)) * classes + labels) + _BINS, 1)

    def value(self) -> Values:
        figures = np.array([self._figures(number) for number in range(len(self.sums))])
        return dict(zip(self.class_figures, figures.reshape(-1, 2).T, strict=True))

    def curve(self, number: int) -> Curve:
        """No threshold can part the probabilities that are 1, so those bins count as one."""
        alerts, hits = self.sums[number, :, ::-1].cumsum(axis=1)[:, _ONES - 1 :]
        used = np.diff(alerts, prepend=0) > 0
        return Curve(_THRESHOLDS[_ONES - 1 :][used], alerts[used], hits[used])

    def _figures(self, number: int) -> tuple[float, float]:
        every, true = self.sums[number].astype(float)
        false = every - true
        thresholds, alerts, hits = self.curve(number)
        added, found = np.diff(alerts, prepend=0), np.diff(hits, prepend=0)
        # Precision is taken half-way through a bin, but at its end where all are truly tied.
        back = (thresholds % 1 > 0) / 2
        precisions = (hits - back * (found - 1)) / (alerts - back * (added - 1))
        return (
            ratio(true @ (false.cumsum() - false / 2), true.sum() * false.sum()),
            ratio(found @ precisions, true.sum()),
        )


def _bins(probabilities: NDArray[np.float64]) -> NDArray[np.int64]:
    bins: NDArray[np.int64] = _TABLE.take(probabilities.view(np.int64) >> _SHIFT, mode="clip")
    likely = np.flatnonzero(bins == _HALF)
    rest = 1 - probabilities.take(likely)
    if (rounded := rest < 1e-12).any():
        rows = probabilities[likely[rounded] // probabilities.shape[1]]
        rest[rounded] = np.einsum("ij,ij->i", rows, rows < 0.5)
    bins.put(likely, _BINS - 1 - _TABLE[:-1].take(rest.view(np.int64) >> _SHIFT, mode="clip"))
    return bins
