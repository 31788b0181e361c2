"""ROC AUC and average precision of each class, from histograms of its probability."""

from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgda.kernels.runtime.structs import AddressTable
from streamgda.kernels.tallies import SHIFT, Histograms, add_to_histograms
from streamgda.stream.metrics.base import Figure, Metric, Scored, Values, ratio

# Bins are even in asinh(log odds): fine near a half, and reaching to the least float. A table
# gives the bin of a probability below a half from its leading bits.
_HALF = 512
_STARTS = (np.arange(1 + (1022 << 52 - SHIFT)) << SHIFT).view(np.float64)  # from 0 to 1/2
_DEPTHS = np.arcsinh(np.log1p(-_STARTS) - np.log(np.maximum(_STARTS, 5e-324)))
_TABLE = (_HALF - np.ceil(_DEPTHS / _DEPTHS[0] * _HALF)).astype(np.int16)
_EDGES = _STARTS[np.searchsorted(_TABLE, np.arange(_HALF + 1))]
_THRESHOLDS = np.concatenate([1 - _EDGES[1:], _EDGES[-2::-1]])  # each bin's least, falling
_THRESHOLDS[_THRESHOLDS >= 1 - 2**-53] = 1  # a bin that holds some that have rounded
_ONES = int(np.count_nonzero(_THRESHOLDS == 1))


class Curve(NamedTuple):
    """What raising an alert from each threshold upwards would do. Thresholds fall."""

    thresholds: NDArray[np.float64]
    alerts: NDArray[np.int64]
    hits: NDArray[np.int64]


class Ranking(Metric):
    shape = (None, 2, 2 * _HALF)  # all predictions, and those where the class was the true one
    class_figures: ClassVar = {
        "roc_auc": Figure("ROC AUC"),
        "average_precision": Figure("average precision"),
    }

    def update(self, scored: Scored) -> None:
        if scored.probabilities is not None:
            job = AddressTable(
                Histograms,
                probabilities=np.ascontiguousarray(scored.probabilities),
                labels=np.ascontiguousarray(scored.labels),
                lower_bins=_TABLE[:-1],
                sums=self.sums[: scored.probabilities.shape[1]],
            )
            add_to_histograms(job, release_gil=True)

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
