"""The list of a model's settings, with what each may be."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

from streamgda.data.limits import MAX_COMPONENTS
from streamgda.errors import SettingsError


class Setting(NamedTuple):
    wanted: str
    read: Callable[[Any], Any]  # gives the form that is kept, or raises ValueError
    optional: bool = False
    mutable: bool = False  # says how statistics are read or added to, and does not shape them


def _number(value: Any, low: float = 0, high: float = 1e300) -> float:
    if not isinstance(value, Real) or isinstance(value, bool) or not low <= float(value) <= high:
        raise ValueError
    return value if isinstance(value, int) else float(value)


def _range(low: float, high: float, word: str = "", **flags: bool) -> Setting:
    def read(value: Any) -> Any:
        return (
            word if word and isinstance(value, str) and value == word else _number(value, low, high)
        )

    return Setting(
        f"a number from {low:g} to {high:g}" + f", or {word!r}" * bool(word), read, **flags
    )


def _one_of(*choices: Any) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if not any(type(value) is type(choice) and value == choice for choice in choices):
            raise ValueError
        return value

    return read


def _components(value: Any) -> int:
    if not isinstance(value, Integral):
        raise ValueError
    return int(_number(value, 1, MAX_COMPONENTS))


def _names(value: Any) -> list[Any] | None:
    if not isinstance(value, Iterable):
        raise ValueError
    return [value] if isinstance(value, str) else list(value) or None  # River cannot clone ()


def _codes(value: Any) -> list[Any] | None:
    codes = [value] if isinstance(value, Real) else _names(value)
    if not all(isinstance(code, str | Real) for code in codes or ()):
        raise ValueError
    return codes


def _by_key(value: Any, high: float = 1e300) -> dict[Any, float]:
    if not isinstance(value, Mapping):
        raise ValueError
    return {key: float(_number(number, 0, high)) for key, number in value.items()}


def _priors(value: Any) -> Any:
    if isinstance(value, str) and value == "uniform":
        return value
    priors = _by_key(value, math.nextafter(math.inf, 0))
    if not any(priors.values()):
        raise ValueError
    return priors


def _costs(value: Any) -> dict[Any, float] | None:
    costs = _by_key(value)
    if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in costs):
        raise ValueError
    return costs or None


SETTINGS = {
    "regularization": _range(0, 1e12, "auto", mutable=True),
    "alpha": _range(0, 1e12, mutable=True),
    "ddof": _range(0, 1, mutable=True),
    "shrinkage": _range(0, 1, mutable=True),
    "components": Setting(f"a whole number from 1 to {MAX_COMPONENTS:,}", _components),
    "half_life": _range(1e-3, 1e18, optional=True),
    "tails": _range(1e-3, 1e12, optional=True, mutable=True),
    "priors": Setting(
        "'uniform', or a dict from each label to a weight, with at least one above zero",
        _priors,
        optional=True,
        mutable=True,
    ),
    "categorical": Setting("a list of feature names", _names, optional=True),
    "text": Setting("a list of field names", _names, optional=True),
    "sparse": Setting("True or False", _one_of(True, False)),
    "missing": Setting("a list of numbers or text", _codes, optional=True, mutable=True),
    "outliers": Setting("'ignore' or 'keep'", _one_of("ignore", "keep"), mutable=True),
    "costs": Setting(
        "a dict from (true, predicted) to a cost that is not negative",
        _costs,
        optional=True,
        mutable=True,
    ),
    "thresholds": Setting(
        "a dict from a label to a probability",
        lambda v: _by_key(v, 1) or None,
        optional=True,
        mutable=True,
    ),
}
MUTABLE = frozenset(name for name, setting in SETTINGS.items() if setting.mutable)
DECIDING = frozenset({"costs", "thresholds"})  # only pick the label, so a merge keeps its own


def check_setting(name: str, value: Any) -> Any:
    """The setting in the form that is kept. Raises if it is not valid."""
    setting = SETTINGS[name]
    try:
        return None if value is None and setting.optional else setting.read(value)
    except (ValueError, OverflowError):
        raise SettingsError(f"{name} is {value!r}; it must be {setting.wanted}") from None


def differences(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    """What keeps two models from merging."""

    def comparable(value: Any) -> Any:
        if isinstance(value, list):
            return set(value)
        return 1 if value == "auto" else value  # so that models from 0.1.0 merge with new ones

    return [
        f"{name} is {value!r} in one and {theirs[name]!r} in the other"
        for name, value in ours.items()
        if name not in DECIDING and comparable(value) != comparable(theirs[name])
    ]
