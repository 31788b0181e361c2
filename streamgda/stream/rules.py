"""How long samples wait, and the bounds that keep each partition's state small."""

from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Real

from streamgda.errors import SettingsError


@dataclass(frozen=True)
class Rules:
    max_wait: float = 7 * 24 * 3600.0  # seconds of record time that a sample waits for its label
    max_waiting: int = 1_000_000  # samples that wait at once; and labels that came early
    max_new_features: int = 128  # in one event, unless the stream already has more than that
    default_label: Hashable | None = None  # the label of a sample whose wait ends

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name != "default_label" and not (isinstance(value, Real) and float(value) >= 0):
                unit = " of seconds" * (name == "max_wait")
                raise SettingsError(f"{name} must be a number{unit}, zero or more, not {value!r}")
