"""All the metrics of one model, and how they are stored."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from streamgda.data.steps import NO_LABEL
from streamgda.stream.metrics.base import Metric, Scored
from streamgda.stream.metrics.confusion import Confusion
from streamgda.stream.metrics.log_loss import LogLoss
from streamgda.stream.metrics.ranking import Curve, Ranking
from streamgda.stream.metrics.recent import Recent
from streamgda.stream.storage import compress, expand, hashable

# By the name under which each is stored.
METRICS: dict[str, type[Metric]] = {
    "confusion": Confusion,
    "log_loss": LogLoss,
    "recent": Recent,
    "ranking": Ranking,
}
FIGURES = {name: figure for kind in METRICS.values() for name, figure in kind.figures.items()}
CLASS_FIGURES = {name: x for kind in METRICS.values() for name, x in kind.class_figures.items()}

_BATCH = 1024  # predictions that are put together before they are counted
_WINDOW, _WINDOW_CELLS = 10_000, 2**21  # the latest predictions, and their probabilities


class ClassScore(dict[str, Any]):
    """One class's figures, as keys and as attributes."""

    def __getattr__(self, name: str) -> Any:
        return self[name] if name in self else object.__getattribute__(self, name)


class Score:
    """The predictions of one model that met their label. Each figure is an attribute.

    Figures are NaN until there is such a prediction.
    """

    def __init__(self, classes: Sequence[Hashable] = ()) -> None:
        self.classes = classes
        self._metrics = {name: kind() for name, kind in METRICS.items()}
        self._window: deque[Scored] = deque()
        self._pending: list[Scored] = []
        self._pending_rows = 0
        self._values: dict[str, Any] = {}

    def update(
        self,
        classes: Sequence[Hashable],
        labels: NDArray[np.int64],
        best: NDArray[np.int64],
        probabilities: NDArray[np.float64] | None = None,
    ) -> None:
        """Count predictions. From call to call `classes` may only grow, and the arrays are kept."""
        self.classes, self._values = classes, {}
        self._pending.append(Scored(labels, best, probabilities))
        self._pending_rows += len(labels)
        if self._pending_rows >= _BATCH:
            self._count_pending()

    def _count_pending(self) -> None:
        for metric in self._metrics.values():
            metric.reserve(len(self.classes))
        if any(len(scored.labels) for scored in self._pending):
            scored = _answered(self._pending, len(self.classes))
            for metric in self._metrics.values():
                metric.update(scored)
            if scored.probabilities is not None:
                self._remember(scored)
        self._pending, self._pending_rows = [], 0

    def _remember(self, scored: Scored) -> None:
        self._window.append(scored)
        excess = sum(len(one.labels) for one in self._window)
        excess -= min(_WINDOW, _WINDOW_CELLS // len(self.classes))
        while excess > 0:
            oldest: Any = self._window.popleft()
            if excess < len(oldest.labels):
                self._window.appendleft(Scored(*(column[excess:] for column in oldest)))
            excess -= len(oldest.labels)

    def latest(self) -> Score:
        """The score of the latest predictions since this one was made or loaded.

        It counts them only when it is read, which another thread may do.
        """
        self._count_pending()
        score = Score(list(self.classes))
        score._pending = [scored for scored in self._window if len(scored.labels)]
        return score

    @property
    def metrics(self) -> dict[str, Metric]:
        self._count_pending()
        return self._metrics

    def values(self) -> dict[str, Any]:
        if not self._values:
            self._values = {k: x for one in self.metrics.values() for k, x in one.value().items()}
        return self._values

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in (values := self.values()):
            raise AttributeError(f"a score has no figure {name!r}")
        return values[name]

    def shown(self) -> list[str]:
        """The `FIGURES` as text."""
        return [figure.show(getattr(self, name)) for name, figure in FIGURES.items()]

    def __repr__(self) -> str:
        return f"Score(scored={self.scored}, accuracy={self.accuracy:.4f})"

    def __add__(self, other: Score) -> Score:
        total = Score(list(dict.fromkeys([*self.classes, *other.classes])))
        index = {label: number for number, label in enumerate(total.classes)}
        for part in (self, other):
            numbers = np.array([index[label] for label in part.classes], np.int64)
            for name, metric in part.metrics.items():
                total.metrics[name].merge(metric, numbers)
        return total

    @property
    def labels(self) -> list[Hashable]:
        """The classes that occurred or were predicted."""
        counts = self.metrics["confusion"].sums
        seen = np.flatnonzero(counts.any(axis=0) | counts.any(axis=1))
        return sorted_labels(self.classes[number] for number in seen.tolist())

    @property
    def per_class(self) -> dict[Hashable, ClassScore]:
        """In the order of `labels`."""
        columns = {name: self.values()[name].tolist() for name in CLASS_FIGURES}
        return {
            label: ClassScore({name: column[number] for name, column in columns.items()})
            for label, number in zip(self.labels, self._order(), strict=True)
        }

    def class_table(self, most: int) -> tuple[str, list[str], list[list[str]]]:
        """A title, a header and rows of text."""
        classes, title = list(self.per_class.items()), "each class"
        if len(classes) > most:
            title = f"the {most} of {len(classes):,} classes with the lowest F1"
            classes = sorted(classes, key=lambda item: item[1].f1)[:most]
        shown = CLASS_FIGURES.items()
        rows = [[str(label), *(x.show(row[k]) for k, x in shown)] for label, row in classes]
        return title, ["class", *(figure.title for _, figure in shown)], rows

    def curve(self, label: Hashable) -> Curve:
        return cast(Ranking, self.metrics["ranking"]).curve(self.classes.index(label))

    def _order(self) -> list[int]:
        index = {label: number for number, label in enumerate(self.classes)}
        return [index[label] for label in self.labels]

    def matrix(self) -> NDArray[np.int64]:
        """Counts by true label (rows) and predicted label, in the order of `labels`."""
        order = np.array(self._order(), np.int64)
        return self.metrics["confusion"].sums[np.ix_(order, order)]

    @property
    def confusion(self) -> dict[tuple[Hashable, Hashable], int]:
        """Counts by (true, predicted)."""
        counts, name = self.metrics["confusion"].sums, self.classes
        return {(name[a], name[b]): int(counts[a, b]) for a, b in np.argwhere(counts).tolist()}

    def to_bytes(self) -> bytes:
        stored = {}
        for name, metric in self.metrics.items():
            cells = np.flatnonzero(metric.sums)
            stored[name] = metric.sums.shape, np.diff(cells, prepend=0), metric.sums.take(cells)
        return compress((self.classes, stored))

    @classmethod
    def from_bytes(cls, data: bytes) -> Score:
        """A metric that was not stored starts from nothing."""
        classes, stored = expand(data, tuple[list[Any], dict[str, Any]], "score")
        score = cls(hashable(classes))
        for name in stored.keys() & METRICS.keys():
            metric, (shape, steps, sums) = score._metrics[name], stored[name]
            metric.sums = np.zeros(shape, metric.dtype)
            metric.sums.put(steps.cumsum(), sums)
        return score

    @classmethod
    def from_version_1(cls, stored: Sequence[Any], classes: Sequence[Hashable]) -> Score:
        """`classes` are those of the score's partition."""
        pairs, counts, loss, hits, losses = stored
        score, index = cls(classes), {label: number for number, label in enumerate(classes)}
        for (true, predicted), count in zip(hashable(pairs), counts, strict=True):
            score.metrics["confusion"].sums[index[true], index[predicted]] = count
        score.metrics["log_loss"].sums[:] = loss, sum(counts) if losses else 0
        score.metrics["recent"].sums = np.array([[*hits], losses or [np.nan] * len(hits)], "<f4").T
        return score


def _answered(batches: Sequence[Scored], classes: int) -> Scored:
    """One batch, without the predictions that had no answer, and with a column for each class."""
    labels, best, probabilities = batches[0]
    if len(batches) > 1 or (probabilities is not None and probabilities.shape[1] < classes):
        all_labels, all_best, parts = zip(*batches, strict=True)
        labels, best = np.concatenate(all_labels), np.concatenate(all_best)
        if probabilities is not None:
            probabilities, start = np.zeros((len(labels), classes)), 0
            for part in parts:
                probabilities[start : start + len(part), : part.shape[1]] = part
                start += len(part)
    kept: Any = best != NO_LABEL if best.min() == NO_LABEL else slice(None)
    return Scored(labels[kept], best[kept], None if probabilities is None else probabilities[kept])


def sorted_labels(labels: Iterable[Hashable]) -> list[Hashable]:
    """Numbers by size, then the others by name."""
    return sorted(
        labels, key=lambda x: (0, x, "") if isinstance(x, int | float) else (1, 0, str(x))
    )
