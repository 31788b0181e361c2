"""Timestamps: telling them from features, and reading the ones that are asked for."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Iterable
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from streamgda.data.table import MISSING, Coded, RawColumn, Reasons, Table, convert, encode, recode
from streamgda.data.values import read_value
from streamgda.errors import BadValueError

if TYPE_CHECKING:
    from streamgda.models.base import Model

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
_HOURS = [f"{hour:02}:00" for hour in range(24)]
_DAY = r"(0?[1-9]|[12]\d|3[01])"
_MONTH = r"(0?[1-9]|1[012])"
_YEAR = r"((1[89]|2[01])\d\d|0001|9999)"
_NAMED = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_CLOCK = r"(,? (at )?|[T:_])\d\d?:\d\d[\w:.,+ ()\[\]/-]{0,60}"
_DATES = (
    rf"{_YEAR}[-/.]({_MONTH}|{_NAMED})[-/.]{_DAY}",
    rf"{_DAY}[-/. ]({_DAY}|{_NAMED})[-/. ]{_YEAR}",
    rf"{_NAMED} {_DAY}(st|nd|rd|th)?,? {_YEAR}",
    rf"({_DAY}[-/ ]{_NAMED}[-/ ]|{_DAY}/{_DAY}/)\d\d",
)
_is_time_text = re.compile(
    rf"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(({'|'.join(_DATES)})(Z|{_CLOCK})?"
    rf"|({_DAY}[-.]{_DAY}[-.]\d\d|{_NAMED}  ?{_DAY}){_CLOCK})"  # only a clock makes these times
    rf"|{_YEAR}\d{{4}}T\d{{6}}[\d.Z+-]*",
    re.IGNORECASE,
).fullmatch
_COMPACT = re.compile(r"(?P<day>(19|20)\d\d[01]\d[0-3]\d)(?P<clock>\d{6})?(\.0)?")
_TIME_NAME = re.compile(
    r"(^|_)(t|ts|dt|at|when|(date|unix|event|c|m)?time|date|epoch|unix|stamp|(first|last)_seen"
    r"|(created|updated|modified|occurred)(_on)?)(_(utc|s|\w*secs?|seconds))?"
    r"(_(?P<unit>ms|us|ns|millis|micros|nanos))?$|timestamp|^date_"
)
_DATE_NAME = re.compile(r"(^|_)(date|when|datetime|timestamp)$|^date_")
_DURATION_NAME = re.compile(r"elapsed|duration|latency|response|cpu|wall|run|exec|wait|total")
_YEARS = np.array([6.32e8, 4e9])  # 1990 to 2096, in seconds since 1970
_SCALES = {None: (1, 1e3, 1e6, 1e9), "ms": (1e3,), "us": (1e6,), "ns": (1e9,)}
_SCALES |= {"millis": (1e3,), "micros": (1e6,), "nanos": (1e9,)}


def without_times(table: Table, kept: Collection[Hashable]) -> tuple[Table, list[Hashable]]:
    """The table with gaps for its timestamps, and the features that had any.

    Each value is judged alone, so that it makes no difference how a stream is cut into batches.
    """
    found = []
    for slot, name in enumerate(table.numeric):
        if (scales := _scales(name)) and name not in kept:
            column = table.numbers[:, slot]
            counts = [np.searchsorted(_YEARS * scale, column, "right") == 1 for scale in scales]
            counts += [_spell_dates(column)] if _DATE_NAME.search(_words(name)) else []
            if (times := np.any(counts, axis=0)).any():
                column[times] = np.nan
                found.append(name)
    categories = list(table.categories)
    for slot, (name, values) in enumerate(zip(table.textual, categories, strict=True)):
        if name not in kept and any(map(_is_time_text, map(str, values))):
            others = np.array([not _is_time_text(str(value)) for value in values])
            new_codes = np.where(others, others.cumsum() - 1, MISSING)
            table.codes[:, slot] = recode(table.codes[:, slot], new_codes)
            categories[slot] = [value for value, keep in zip(values, others, strict=True) if keep]
            found.append(name)
    if not found:
        return table, []
    gone: Any = np.isnan(table.numbers).all(axis=0)
    numeric = [n for n, name in enumerate(table.numeric) if not (gone[n] and name in found)]
    textual = [slot for slot, values in enumerate(categories) if values]
    return replace(
        table,
        numeric=[table.numeric[slot] for slot in numeric],
        numbers=table.numbers[:, numeric],
        textual=[table.textual[slot] for slot in textual],
        codes=table.codes[:, textual],
        categories=[categories[slot] for slot in textual],
    ), found


def _spell_dates(numbers: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Such as 20260302 and 20260302140500."""
    days = np.where(numbers > 1e13, numbers / 1e6, numbers)
    found: NDArray[np.bool_] = ((days >= 19_700_101) & (days < 21_000_000)) | (
        np.floor(days) == 99_991_231
    )
    if found.any():
        month, day = np.divmod(days[found].astype(int) % 10_000, 100)
        found[found] = (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    return found


def all_times(column: RawColumn) -> bool:
    """Whether a column has a date's type throughout, and so need not be read at all."""
    if not isinstance(column, list) or not column or not isinstance(column[0], date):
        return False
    return all(issubclass(kind, date | None) for kind in {*map(type, column)})


def learnt_times(models: Iterable[Model]) -> set[Hashable]:
    """The timestamps that models have learnt as they are, as those of version 0.1.0 did."""
    names: set[Hashable] = set()
    for model in models:
        names.update(k for k, seen in model.categories.items() if _are_times(seen))
        if timed := [(slot, name) for slot, name in enumerate(model.features) if _scales(name)]:
            means = model.means.values()
            names.update(name for slot, name in timed if any(m[slot] >= 1e7 for m in means))
    return names


def _are_times(categories: list[Any]) -> bool:
    return any(map(_is_time_text, map(str, categories[:10])))


def read_time(name: str, value: Any) -> datetime | None:
    """From ISO 8601 text, or from seconds, milliseconds and so on since 1970. UTC by default.

    >>> print(read_time("at", 1767226020000), read_time("at", "2026-01-01T09:07+09:00"))
    2026-01-01 00:07:00+00:00 2026-01-01 09:07:00+09:00
    """
    try:
        read = value if type(value) is datetime else read_value(name, value)
        if isinstance(read, float):
            scale = next((scale for scale in _SCALES[None] if abs(read) < 1e11 * scale), 1e9)
            return EPOCH + timedelta(seconds=read / scale)
        if read is None:
            return None
        moment = read if isinstance(read, datetime) else datetime.fromisoformat(str(read))
    except (ValueError, OverflowError):
        reason = f"{name!r} is {value!r:.60}, not a time such as 2026-03-01T12:00:00Z"
        raise BadValueError(reason) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _read_calendar_time(name: str, value: Any) -> datetime | None:
    """Here 20260302 is a date, and not a second of August 1970."""
    digits = _COMPACT.fullmatch(str(value))
    return read_time(name, f"{digits['day']}T{digits['clock'] or '00'}" if digits else value)


def milliseconds(name: str, column: RawColumn) -> NDArray[np.int64]:
    """Since 1970, and -1 where unknown."""
    (codes, moments, _), _ = convert(column, partial(read_time, name))
    counts = [round(1000 * moment.timestamp()) if moment else -1 for moment in moments]
    found: NDArray[np.int64] = np.array([*counts, -1], np.int64)[codes]
    return found


def calendar(name: str, column: RawColumn) -> tuple[dict[str, Coded], Reasons]:
    """The hour and the weekday as categories, on the clock that each time was written in."""
    (codes, moments, _), reasons = convert(column, partial(_read_calendar_time, name))
    hours = encode([moment and _HOURS[moment.hour] for moment in moments])
    days = encode([moment and _WEEKDAYS[moment.weekday()] for moment in moments])
    parts = {f"{name}.hour": hours, f"{name}.weekday": days}
    return {key: Coded(recode(codes, x.codes), x.values) for key, x in parts.items()}, reasons


def _words(name: Hashable) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z]+", "_", str(name)).lower().strip("_")


@lru_cache(2**15)
def _scales(name: Hashable) -> tuple[float, ...]:
    """The units in which a number under this name may count from 1970."""
    match = _TIME_NAME.search(words := _words(name))
    return _SCALES[match["unit"]] if match and not _DURATION_NAME.search(words) else ()
