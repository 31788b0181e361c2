"""What the monitor says."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from difflib import SequenceMatcher
from typing import Any

import numpy as np
from numpy.typing import NDArray

KINDS = {
    "mean": "{feature!r}: the mean went from {before:.4g} to {after:.4g}",
    "spread": "{feature!r}: the deviation went from {before:.3g} to {after:.3g}",
    "stuck": "{feature!r} is stuck at {after:.6g}; its mean was {before:.4g}",
    "categories": "{feature!r}: the share of {detail!r} went from {before:.0%} to {after:.0%}",
    "missing": "{feature!r} is missing from {after:.0%} of samples; it was {before:.0%}",
    "vanished": "{feature!r} has vanished",
    "appeared": "{feature!r} has appeared",
    "errors": "the error rate rose from {before:.1%} to {after:.1%}",
    "labels_stopped": "no label for {after:,.0f} samples; the longest wait had been {before:,.0f}",
    "one_class": "all of the first {after:,.0f} labels are {detail!r}",
}
_MOST_TOLD = 5
_MOST_PAIRS = 2500  # of names, compared in search of renames


@dataclass
class Change:
    kind: str  # one of KINDS
    feature: str | None
    before: float
    after: float
    # after - before. For mean, spread and stuck it is in earlier deviations, if there were any.
    size: float | None
    detail: str | None = None  # the category or class, or a vanished feature's likely new name

    def __str__(self) -> str:
        text = KINDS[self.kind].format(**vars(self))
        if self.kind == "mean" and self.size is not None:
            return f"{text} ({self.size:+.1f} deviations)"
        if self.kind != "vanished" or self.detail is None:
            return text
        if self.detail == self.feature:
            return f"{self.feature!r} has changed between numbers and text"
        return f"{text}, probably renamed to {self.detail!r}"


@dataclass
class Alarm:
    event: int  # its number in the stream, from 1
    changes: list[Change] = field(default_factory=list)
    position: str | None = None  # the event's line, or its topic, partition and offset

    @property
    def features(self) -> list[str]:
        return sorted({one.feature for one in self.changes if one.feature is not None})

    def describe(self) -> str:
        renamed = {one.detail for one in self.changes if one.kind == "vanished"}
        told = [str(c) for c in self.changes if c.kind != "appeared" or c.feature not in renamed]
        more = [f"and {len(told) - _MOST_TOLD:,} more"] * (len(told) > _MOST_TOLD)
        return "; ".join(told[:_MOST_TOLD] + more)

    def __str__(self) -> str:
        where = f" ({self.position})" if self.position else ""
        return f"event {self.event:,}{where}: {self.describe()}"

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"features": self.features, "message": self.describe()}


def of_presence(name: str, before: float, after: float) -> Change:
    """`before` and `after` are the shares of samples that lack the feature."""
    kind = "vanished" if after == 1 else "appeared" if before > 0.95 and after < before else None
    return Change(kind or "missing", name, before, after, after - before)


def of_numbers(name: str, mean: float, deviation: float, after: NDArray[np.float64]) -> Change:
    new_mean, new_deviation = moments(after)
    shift, widening = new_mean - mean, new_deviation - deviation
    if deviation and len(after) > 8 and after.min() == after.max():
        return Change("stuck", name, mean, float(after[0]), shift / deviation)
    if abs(shift) >= abs(widening):
        return Change("mean", name, mean, new_mean, shift / deviation if deviation else None)
    return Change(
        "spread", name, deviation, new_deviation, widening / deviation if deviation else None
    )


def of_categories(
    name: str, before: NDArray[np.float64], after: NDArray[np.float64], texts: Mapping[int, str]
) -> Change:
    """The category whose share moved most."""
    old, new = Counter(before.tolist()), Counter(after.tolist())
    shares = {code: (old[code] / len(before), new[code] / len(after)) for code in sorted(old | new)}
    code = max(shares, key=lambda code: abs(shares[code][1] - shares[code][0]))
    was, now = shares[code]
    return Change("categories", name, was, now, now - was, texts[int(code)])


def find_renames(changes: list[tuple[Change, tuple[float, float], NDArray[np.float64]]]) -> None:
    """Pair vanished features with new ones that are alike in name or in values."""
    gone = [(one, before) for one, before, _ in changes if one.kind == "vanished"]
    new = [(one, moments(after)) for one, _, after in changes if one.kind == "appeared"]
    pairs = []
    for old, (mean, deviation) in gone if len(gone) * len(new) <= _MOST_PAIRS else ():
        for other, (new_mean, new_deviation) in new:
            distance = abs(new_mean - mean) + abs(new_deviation - deviation)
            distance /= max(deviation, new_deviation) or 1  # heavy tails make either unsteady
            names = SequenceMatcher(None, str(old.feature)[-80:], str(other.feature)[-80:]).ratio()
            if distance < 1.5 or names > 0.6:
                pairs.append((np.fmin(distance, 1.5) / 3 - names, old, other))
    for _, old, other in sorted(pairs, key=lambda pair: pair[0]):
        if old.detail is None and all(one.detail != other.feature for one, _ in gone):
            old.detail = other.feature


def moments(values: NDArray[np.float64]) -> tuple[float, float]:
    """The mean and the deviation, with the two most extreme values at each end drawn in."""
    if not len(values):
        return np.nan, np.nan
    ordered, ends = np.sort(values), min(2, len(values) // 8)
    kept = ordered.clip(ordered[ends], ordered[-1 - ends]) - ordered[ends]
    return float(kept.mean() + ordered[ends]), float(kept.std())
