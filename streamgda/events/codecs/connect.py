"""Kafka Connect's logical types: decimals and times that only a schema can tell from others."""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Callable, Collection
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

from streamgda.events.codecs import UnusableError
from streamgda.events.times import EPOCH

Convert = Callable[[Any], Any]
_CONNECT, _DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium."
_LONGEST_DECIMAL = 1000  # bytes: far past the largest number that a model takes


def read_decimal(unscaled: Any, scale: int) -> Any:
    """From a big-endian signed integer, which JSON has in base64.

    >>> read_decimal("AOHS", 2), read_decimal(b"\\xff", 1)
    (Decimal('578.10'), Decimal('-0.1'))
    """
    if not isinstance(unscaled, str | bytes):
        return unscaled  # decimal.format=NUMERIC
    data = b64decode(unscaled, validate=True) if isinstance(unscaled, str) else unscaled
    if len(data) > _LONGEST_DECIMAL:
        raise ValueError(f"a decimal has {len(data):,} bytes")
    return Decimal(f"{int.from_bytes(data, signed=True)}e{-scale}")


def _instant(microseconds: float, count: int) -> datetime:
    try:
        return EPOCH + timedelta(microseconds=count * microseconds)
    except OverflowError:  # PostgreSQL's "infinity"
        return (datetime.max if count > 0 else datetime.min).replace(tzinfo=UTC)


INSTANTS: dict[str, Convert] = {
    f"{_CONNECT}Date": partial(_instant, 86_400_000_000),
    f"{_CONNECT}Timestamp": partial(_instant, 1000),
    f"{_DEBEZIUM}time.Date": partial(_instant, 86_400_000_000),
    f"{_DEBEZIUM}time.Timestamp": partial(_instant, 1000),
    f"{_DEBEZIUM}time.MicroTimestamp": partial(_instant, 1),
    f"{_DEBEZIUM}time.NanoTimestamp": partial(_instant, 0.001),
}
LOGICAL_TYPES: dict[str, Convert] = INSTANTS | {
    f"{_DEBEZIUM}data.VariableScaleDecimal": lambda it: read_decimal(it["value"], it["scale"])
}


class Envelopes:
    """Converts the payloads of `{"schema": ..., "payload": ...}`, as JsonConverter writes them."""

    def __init__(self, as_written: Collection[Any] = ()) -> None:
        """`as_written` are the features whose times stay numbers."""
        self._as_written = {str(name).rpartition(".")[2] for name in as_written}
        self._recent: list[tuple[Any, Convert | None]] = []

    @staticmethod
    def is_one(document: Any) -> bool:
        if not isinstance(document, dict) or document.keys() != {"schema", "payload"}:
            return False
        schema = document["schema"]
        return schema is None or (isinstance(schema, dict) and "type" in schema)

    def payload(self, envelope: dict[str, Any]) -> Any:
        try:
            return _apply(self._converter(envelope["schema"]), envelope["payload"])
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
            reason = f"the payload does not fit its Kafka Connect schema: {error}"
            raise UnusableError("bad_encoding", reason) from None
        except RecursionError:
            raise UnusableError("too_deep", "the schema is nested too deeply") from None

    def _converter(self, schema: Any) -> Convert | None:
        for known, convert in self._recent:
            if known == schema:
                return convert
        self._recent = [(schema, converter(schema, self._as_written)), *self._recent[:7]]
        return self._recent[0][1]


def converter(schema: Any, as_written: Collection[str] = ()) -> Convert | None:
    """What turns a value of a Connect schema into its logical types; None if it has none."""
    if not schema:
        return None
    name = schema.get("name")
    if name == f"{_CONNECT}Decimal":
        return partial(read_decimal, scale=int(schema["parameters"]["scale"]))
    if name in LOGICAL_TYPES:
        return (
            None if name in INSTANTS and schema.get("field") in as_written else LOGICAL_TYPES[name]
        )
    if each := converter(schema.get("items") or schema.get("values"), as_written):
        return partial(_each, each)
    found = {field["field"]: converter(field, as_written) for field in schema.get("fields", ())}
    fields = {name: convert for name, convert in found.items() if convert}
    return partial(_struct, fields) if fields else None


def _apply(convert: Convert | None, value: Any) -> Any:
    return value if convert is None or value is None else convert(value)


def _struct(fields: dict[str, Convert], value: dict[str, Any]) -> dict[str, Any]:
    return value | {k: _apply(convert, value[k]) for k, convert in fields.items() if k in value}


def _each(convert: Convert, values: Any) -> Any:
    if isinstance(values, dict):
        return {key: _apply(convert, value) for key, value in values.items()}
    return [_apply(convert, value) for value in values]
