"""The rule that says whether one value is a number, a category or missing."""

from __future__ import annotations

import datetime
import enum
import numbers
import re
import reprlib
import unicodedata
import uuid
from collections.abc import Hashable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from streamgda.errors import BadValueError

Category = str | bool

# Together these leave room to sum weighted squares over any stream within a float64.
LARGEST = 1e140
LARGEST_WEIGHT = 1e15

MISSING_TEXT = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "\\n", "?"})
_BOOLEAN_TEXT = {"true": True, "false": False}
_LETTERED_CODE = re.compile(r"e\d|inf")  # programs print an exponent with its sign
_NUMBER_TYPES = (float, int, numbers.Real, Decimal)
_PRINTED_TYPES = (datetime.date, datetime.time, datetime.timedelta, uuid.UUID)


@dataclass(frozen=True)
class ValueRule:
    """The settings that say how a model reads values."""

    categorical: frozenset[Hashable] = frozenset()
    sparse: bool = False

    def read(self, name: Hashable, value: Any) -> float | Category | None:
        return read_value(name, value, name in self.categorical)


PLAIN_RULE = ValueRule()


def is_missing_text(text: str) -> bool:
    return text.strip().lower() in MISSING_TEXT


def read_number(text: str) -> float | None:
    """The number that the text spells, if it spells one."""
    try:
        # Python would read the code "2024_01" as a number.
        return None if "_" in text else float(text)
    except ValueError:
        return None


def read_value(name: Hashable, value: Any, declared: bool = False) -> float | Category | None:
    """A float for a number, text or a boolean for a category, and None for a missing value.

    Numbers of a feature that is `declared` categorical become text, spelt one way.

    >>> [read_value("x", value) for value in (3, "2.5", " free", "TRUE", "n/a", float("nan"))]
    [3.0, 2.5, 'free', True, None, None]
    >>> {read_value("zone", value, declared=True) for value in (7, 7.0, "7", "7.0")}
    {'7'}
    """
    if type(value) is float and abs(value) <= LARGEST and not declared:
        return value
    if isinstance(value, str):
        text = unicodedata.normalize("NFC", value.strip())
        lowered = text.lower()
        if lowered in MISSING_TEXT:
            return None
        number = read_number(text)
        if number is None or (declared and _LETTERED_CODE.search(lowered)):
            return _BOOLEAN_TEXT.get(lowered, str(text))
        if declared and text.isdecimal():
            return text.lstrip("0") or "0"  # long codes differ past a float's last digit
        return _read_real(name, number, declared)
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        exact = value.astype(f"{value.dtype.kind}8[us]").item()  # as Python's own types spell it
        return None if np.isnat(value) else read_value(name, exact, declared)
    if isinstance(value, _NUMBER_TYPES):
        return _read_real(name, value, declared)
    if is_null(value):
        return None
    if isinstance(value, enum.Enum):
        return read_value(name, value.value, declared)
    if isinstance(value, _PRINTED_TYPES):
        return str(value).removesuffix(" 00:00:00")  # a DataFrame's dates are midnights
    raise BadValueError(
        f"feature {name!r} is {reprlib.repr(value)}, a {type(value).__name__}; "
        "give a number, text, a boolean or None"
    )


def _read_real(name: Hashable, value: Any, declared: bool) -> float | str | None:
    try:
        number = float(value)
    except OverflowError:
        number = float("inf")
    if number != number:
        return None
    if abs(number) > LARGEST:
        raise BadValueError(too_large(name, number))
    if declared:
        return str(int(value)) if number.is_integer() else repr(number)
    return number


def too_large(name: Hashable, number: float) -> str:
    return f"feature {name!r} is {number}; numbers must be finite and within ±{LARGEST:g}"


def is_null(value: Any) -> bool:
    """True for None and for the values that do not equal themselves: NaN, NaT and pandas' NA."""
    same = value == value
    return value is None or same is False or same is np.False_ or type(value).__name__ == "NAType"


def check_label(label: Any) -> None:
    if is_null(label):
        raise BadValueError(f"the label is {label}; a sample needs a label to be learnt")
    try:
        hash(label)
    except TypeError:
        raise BadValueError(
            f"the label is {reprlib.repr(label)}, a {type(label).__name__}; it must be hashable"
        ) from None


def check_weight(weight: Any) -> float:
    try:
        number = float(weight)
    except (TypeError, ValueError, OverflowError):
        number = float("nan")
    if not 0 <= number <= LARGEST_WEIGHT:
        raise BadValueError(
            f"the weight is {reprlib.repr(weight)}; "
            f"it must be a number from 0 to {LARGEST_WEIGHT:g}"
        )
    return number
