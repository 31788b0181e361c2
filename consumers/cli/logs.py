"""The Kafka commands' log on standard error, as lines of text or of JSON."""

import json
import logging
from datetime import UTC, datetime
from typing import Literal

from consumers.cli.text import plain

Level = Literal["debug", "info", "warning", "error"]
Format = Literal["text", "json"]


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return plain(super().format(record))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": super().format(record),
        }
        return json.dumps(entry)


def start_log(level: Level, format: Format) -> None:
    handler = logging.StreamHandler()
    text = _Text("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
    handler.setFormatter(_Json() if format == "json" else text)
    own, client = logging.getLogger("consumers"), logging.getLogger("kafka")
    own.handlers = [handler]
    own.setLevel(level.upper())
    client.handlers = [handler if level == "debug" else logging.NullHandler()]
    # Never lower: kafka-python's own debug lines hold passwords, tokens and records.
    client.setLevel(logging.INFO if level == "debug" else logging.WARNING)
