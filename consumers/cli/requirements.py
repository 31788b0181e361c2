"""`--fail-under`: figures that every model must reach."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from streamgda.data.values import read_label, read_number
from streamgda.errors import SettingsError
from streamgda.stream.metrics import CLASS_FIGURES, FIGURES, Score

_ALL = FIGURES | CLASS_FIGURES


class Requirement(NamedTuple):
    figure: str
    label: str | None  # without one, a figure of classes is required of each
    bound: float

    @classmethod
    def parse(cls, text: str) -> Requirement:
        """
        >>> Requirement.parse("0.9"), Requirement.parse("recall:>=50K=0.8").label
        (Requirement(figure='accuracy', label=None, bound=0.9), '>=50K')
        """
        subject, _, number = text.rpartition("=")
        name, named, label = (subject or "accuracy").partition(":")
        figure, bound = name.strip().lower().replace("-", "_"), read_number(number)
        if figure not in (CLASS_FIGURES if named else _ALL):
            raise SettingsError(
                f"--fail-under takes FIGURE=VALUE or FIGURE:CLASS=VALUE, not {text!r}. Models have "
                f"{', '.join(FIGURES)}; classes have {', '.join(CLASS_FIGURES)}"
            )
        is_share = figure != "support" and not _ALL[figure].is_loss
        if bound is None or not bound >= 0 or (is_share and bound > 1):
            wanted = "a share from 0 to 1, such as 0.85" if is_share else "a number from 0 up"
            raise SettingsError(f"--fail-under takes {wanted}, for {figure}, not {number!r}")
        return cls(figure, label if named else None, bound)

    def failures(self, score: Score) -> Iterator[str]:
        is_loss = _ALL[self.figure].is_loss
        for subject, value in self._values(score).items():
            if value != value:
                yield f"{subject} is unknown, as too little was scored"
            elif value > self.bound if is_loss else value < self.bound:
                yield f"{subject} {value:.4f} is {'over' if is_loss else 'under'} {self.bound:g}"

    def _values(self, score: Score) -> dict[str, float]:
        if self.figure in FIGURES:
            return {self.figure: getattr(score, self.figure)}
        classes = score.per_class
        chosen = [label for label in classes if self.label in (None, str(label))]
        chosen = chosen or [label for label in classes if label == read_label(self.label)]
        found = {f"{self.figure} of {label!r}": classes[label][self.figure] for label in chosen}
        which = "" if self.label is None else f" of {self.label!r}, a class never scored,"
        return found or {self.figure + which: float("nan")}
