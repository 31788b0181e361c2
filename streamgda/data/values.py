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
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgda.data.limits import LARGEST, LARGEST_WEIGHT, MAX_NAME_LENGTH
from streamgda.errors import BadValueError

Category = str | bool

MISSING_TEXT = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "\\n", "?"})
_BOOLEAN_TEXT = {"true": True, "false": False}
_LETTERED_CODE = re.compile(r"e\d|inf")  # programs print an exponent with its sign
_SURROGATE = re.compile("[\ud800-\udfff]")
_NUMBER_TYPES = (float, int, numbers.Real, Decimal)
_EXACT = 2**53  # up to here a float holds every whole number


@dataclass(frozen=True)
class ValueRule:
    """The settings that say how a model reads values.

    >>> rule = ValueRule(categorical=frozenset({"zone"}), missing=(-999,))
    >>> [rule.read("zone", value) for value in (7, 7.0, "07", "NA", "", "-999.0")]
    ['7', '7', '07', 'NA', None, None]
    """

    categorical: frozenset[Hashable] = frozenset()
    sparse: bool = False
    text: frozenset[Hashable] = frozenset()  # free text, carried as a category for the model
    missing: tuple[Any, ...] = ()  # further values that mean a missing feature
    exact_codes: bool = True  # off for models of format 1, which learnt "07" as "7"

    def read(self, name: Hashable, value: Any) -> float | Category | None:
        if self.missing and self._means_missing(value):
            return None
        if name in self.text:
            return _read_text(name, value)
        declared = name in self.categorical
        found: float | Category | None
        if declared and self.exact_codes and isinstance(value, str):
            text = _tidy(value)
            found = _BOOLEAN_TEXT.get(text.lower(), text) if text else None
        else:
            found = read_value(name, value, declared)
        return shortened(found) if type(found) is str and self.exact_codes else found

    def label(self, name: str, raw: Any) -> Hashable | None:
        """The class that a value of the target `name` stands for, or None if it is missing.

        >>> rule = ValueRule(categorical=frozenset({"code"}))
        >>> [rule.label("code", raw) for raw in (1.0, "1", "01", "1.1", "1.10", "NA")]
        [1, 1, '01', 1.1, '1.10', 'NA']
        """
        if not (name in self.categorical and self.exact_codes and isinstance(raw, str)):
            return read_label(raw, name)
        text = _tidy(raw)
        if is_missing_text(text):
            return None if not text or self._means_missing(text) else text
        with suppress(BadValueError):
            label = read_label(text, name)
            if isinstance(label, bool) or str(label) == text:
                return label
        return text

    def measures(self, name: Hashable) -> bool:
        """Whether the feature's numbers are read as numbers."""
        return name not in self.categorical and name not in self.text

    def blank(self, numbers: NDArray[Any]) -> NDArray[Any]:
        """The numbers, or a copy with NaN for those that mean missing."""
        if not self.missing_numbers:
            return numbers
        with np.errstate(over="ignore"):  # -999.9 is another number in float32
            codes = np.array(self.missing_numbers, np.result_type(numbers.dtype, 0.0))
        found = np.isin(numbers, codes)
        return np.where(found, np.nan, numbers) if found.any() else numbers

    def _means_missing(self, value: Any) -> bool:
        if isinstance(value, str | bool | np.bool_):
            text = _tidy(str(value)).lower()
            return text in self._missing_words or read_number(text) in self.missing_numbers
        number = float(value) if isinstance(value, Decimal) else value
        return isinstance(number, _NUMBER_TYPES) and number in self.missing_numbers

    @cached_property
    def _missing_words(self) -> list[str]:
        return [_tidy(str(value)).lower() for value in self.missing]

    @cached_property
    def missing_numbers(self) -> list[float]:
        codes = [number for number in map(read_number, self._missing_words) if number is not None]
        return codes + [float(np.float32(code)) for code in codes if code % 1 > 0]


PLAIN_RULE = ValueRule()


def _tidy(text: str) -> str:
    return str(unicodedata.normalize("NFC", _storable(text).strip()))


def shortened(text: str) -> str:
    """Text that is too long to keep becomes its start and a digest, so it stays distinct."""
    if len(text) <= MAX_NAME_LENGTH:
        return text
    return f"{text[:60]}…{blake2b(text.encode(errors='replace'), digest_size=16).hexdigest()}"


def is_unicode(text: str) -> bool:
    return text.isascii() or not _SURROGATE.search(text)


def _storable(text: str) -> str:
    if not is_unicode(text):
        raise BadValueError(f"{reprlib.repr(text)} is not Unicode text: it has a lone surrogate")
    return text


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
        text = _tidy(value)
        lowered = text.lower()
        if lowered in MISSING_TEXT:
            return None
        number = read_number(text)
        if number is None or (declared and _LETTERED_CODE.search(lowered)):
            return _BOOLEAN_TEXT.get(lowered, text)
        if declared and text.isdecimal():
            return text.lstrip("0") or "0"  # long codes differ past a float's last digit
        return _read_real(name, number, declared)
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, _NUMBER_TYPES) and not isinstance(value, np.timedelta64):
        return _read_real(name, value, declared)
    if is_null(value):
        return None
    if (scalar := plain(value)) is not value:
        return read_value(name, scalar, declared)
    raise BadValueError(
        f"feature {name!r} is {reprlib.repr(value)}, a {type(value).__name__}; "
        "give a number, text, a boolean or None"
    )


def plain(value: Any) -> Any:
    """The number or text that stands for a value of a type that JSON lacks, or else the value.

    >>> plain(datetime.timedelta(minutes=2)), plain(datetime.datetime(2024, 1, 31))
    (120.0, '2024-01-31')
    """
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, datetime.date | datetime.time | uuid.UUID):
        return str(value).removesuffix(" 00:00:00")  # a DataFrame's dates are midnights
    if type(value).__name__ in ("Interval", "Period"):  # pandas', as from `cut`
        return re.sub(r"\.0(?=[,)\]])", "", str(value))  # beside a gap, its bounds become floats
    if isinstance(value, bytes):  # some writers do not mark their text as such
        return value.decode(errors="backslashreplace")
    return value.value if isinstance(value, enum.Enum) else value


def read_label(raw: Any, name: str = "label") -> Hashable | None:
    """The class that a value stands for, or None if it is missing.

    >>> [read_label(raw) for raw in (1, 1.0, "1", "2.5", "spam", "TRUE", "n/a")]
    [1, 1, 1, 2.5, 'spam', True, None]
    """
    value = read_value(name, raw)
    if not isinstance(value, float) or not value.is_integer():
        return value
    if abs(value) < _EXACT:
        return int(value)
    with suppress(ValueError):
        value = int(raw)
    return int(value) if abs(value) < 2**63 else str(int(value))


def _read_text(name: Hashable, value: Any) -> str | None:
    if type(value) is str and value.isascii():
        return value.strip() or None
    if not isinstance(value, str):
        value = plain(value) if isinstance(value, bytes) else read_value(name, value, declared=True)
    return None if value is None else _storable(str(value)).strip() or None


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
