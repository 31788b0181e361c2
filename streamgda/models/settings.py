"""What each setting of a model may be."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

from streamgda.errors import SettingsError

# These say how statistics are read. The others shape the statistics, so learning fixes them.
MUTABLE = frozenset({"regularization", "alpha", "ddof", "priors", "tails"})

_RANGES = {
    "regularization": (0, 1e12),
    "alpha": (0, 1e12),
    "ddof": (0, 1),
    "shrinkage": (0, 1),
    "half_life": (1e-3, 1e18),
    "tails": (1e-3, 1e12),
}
_OPTIONAL = {"half_life", "tails", "priors", "categorical"}
NAMES = frozenset({*_RANGES, *_OPTIONAL, "sparse"})


def check_setting(name: str, value: Any) -> Any:
    """The setting in the form that is kept. Raises if it is not valid."""
    if value is None and name in _OPTIONAL:
        return None
    if name in _RANGES:
        low, high = _RANGES[name]
        if not _is_number(value) or not low <= value <= high:
            raise SettingsError(
                f"{name} is {value!r}; it must be a number from {low:g} to {high:g}"
            )
        return value if isinstance(value, int) else float(value)
    if name == "priors":
        return _check_priors(value)
    if name == "categorical":
        if isinstance(value, str):
            return [value]
        if not isinstance(value, Iterable):
            raise SettingsError(f"categorical is {value!r}; it must be a list of feature names")
        return list(value) or None  # River cannot clone an empty tuple
    if not isinstance(value, bool):
        raise SettingsError(f"{name} is {value!r}; it must be True or False")
    return value


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _check_priors(priors: Any) -> Any:
    if isinstance(priors, str) and priors == "uniform":
        return priors
    if (
        not isinstance(priors, Mapping)
        or not all(_is_number(prior) and 0 <= prior < math.inf for prior in priors.values())
        or not any(priors.values())
    ):
        raise SettingsError(
            f"priors is {priors!r}; it must be 'uniform', or map each label to a number that is "
            "not negative, with at least one above zero"
        )
    return {label: float(prior) for label, prior in priors.items()}


def differences(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    def comparable(value: Any) -> Any:
        return set(value) if isinstance(value, list) else value

    return [
        f"{name} is {value!r} in one and {theirs[name]!r} in the other"
        for name, value in ours.items()
        if comparable(value) != comparable(theirs[name])
    ]
