"""What the Kafka commands share: connection options, a settings file, and the log."""

import logging
import tomllib
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

from typer import CallbackParam, Context, Option
from typer.core import TyperCommand

from consumers.cli.text import plain
from consumers.kafka.connection import (
    KEY_PASSWORD,
    SASL_PASSWORD,
    Client,
    Connection,
    Mechanism,
    SecurityProtocol,
    Start,
    read_secret,
)
from streamgda.errors import SettingsError


def _flags(command: Any) -> dict[str, Any]:
    return {p.opts[0][2:]: p for p in command.params if p.opts[0].startswith("--")}


class Configurable(TyperCommand):
    """Takes `--some-flag` from STREAMGDA_SOME_FLAG too, and logs to standard error."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for flag, parameter in _flags(self).items():
            parameter.envvar = f"STREAMGDA_{flag.upper().replace('-', '_')}"
            parameter.show_envvar = False

    def invoke(self, ctx: Any) -> Any:
        handler = logging.StreamHandler()
        handler.setFormatter(_OneLine("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        log = logging.getLogger("consumers")
        log.handlers = [handler]
        log.setLevel(logging.INFO)
        return super().invoke(ctx)


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return plain(super().format(record))


def _read_config(ctx: Context, param: CallbackParam, path: Path | None) -> Path | None:
    """Make a TOML file's values the defaults. One file can serve every Kafka command."""
    if path is None:
        return None
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise SettingsError(f"{path} is not TOML in UTF-8: {error}") from None
    root: Any = ctx.find_root().command
    known = {
        flag for c in root.commands.values() if isinstance(c, Configurable) for flag in _flags(c)
    }
    own = _flags(ctx.command)
    ctx.default_map = {}
    for key, value in table.items():
        flag = key.replace("_", "-")
        if flag not in known:
            hint = f"; did you mean {flag}-file?" if f"{flag}-file" in known else ""
            raise SettingsError(f"{path}: there is no setting {key!r}{hint}")
        if flag in own:
            ctx.default_map[own[flag].name] = _as_typed(path, key, value, own[flag].multiple)
    return path


def _as_typed(path: Path, key: str, value: Any, multiple: bool) -> str | list[str]:
    """The value as it would be typed after its flag, so that the same checks apply."""
    values = value if isinstance(value, list) and multiple else [value]
    if any(isinstance(one, dict | list) for one in values):
        raise SettingsError(
            f"{path}: {key} takes {'a list of values' if multiple else 'one value'}"
        )
    return [str(one) for one in values] if multiple else str(value)


def _option(text: str, *flags: str, **more: Any) -> Any:
    return Option(*flags, help=text, rich_help_panel="Connection", **more)


def _file(text: str, **more: Any) -> Any:
    return _option(text, metavar="FILE", exists=True, dir_okay=False, **more)


@dataclass(frozen=True)
class ConnectionOptions:
    bootstrap_servers: Annotated[str, _option("Brokers to ask first.", metavar="HOST:PORT,...")]
    config: Annotated[
        Path | None, _file("TOML settings, named as flags.", is_eager=True, callback=_read_config)
    ] = None
    client: Annotated[Client, _option("confluent is faster, and an extra.")] = "kafka-python"
    connect_timeout: Annotated[float, _option("Seconds to try at the start.", min=0.1)] = 10.0
    security_protocol: Annotated[
        SecurityProtocol | None, _option("Default: SASL_SSL with a user, SSL with a certificate.")
    ] = None
    sasl_mechanism: Annotated[Mechanism, _option("How to log in.")] = "PLAIN"
    sasl_username: Annotated[str | None, _option("Who logs in.", metavar="NAME")] = None
    sasl_password_file: Annotated[Path | None, _file(f"Or set {SASL_PASSWORD}.")] = None
    ssl_ca: Annotated[Path | None, _file("Trusted certificates. Default: the system's.")] = None
    ssl_certificate: Annotated[Path | None, _file("This client's certificate.")] = None
    ssl_key: Annotated[Path | None, _file("The certificate's private key.")] = None
    ssl_key_password_file: Annotated[Path | None, _file(f"Or set {KEY_PASSWORD}.")] = None

    def build(self) -> Connection:
        return Connection(
            servers=self.bootstrap_servers,
            client=self.client,
            security_protocol=self.security_protocol,
            sasl_mechanism=self.sasl_mechanism,
            sasl_username=self.sasl_username,
            sasl_password=read_secret(self.sasl_password_file, SASL_PASSWORD),
            ssl_ca=self.ssl_ca,
            ssl_certificate=self.ssl_certificate,
            ssl_key=self.ssl_key,
            ssl_key_password=read_secret(self.ssl_key_password_file, KEY_PASSWORD),
            timeout=self.connect_timeout,
        )


def read_time(flag: str, text: str) -> int:
    """Milliseconds since 1970, from an ISO 8601 time, which is in UTC unless it says otherwise.

    >>> read_time("--end", "1970-01-01T01:00:01+01:00"), read_time("--end", "1970-01-02")
    (1000, 86400000)
    """
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise SettingsError(
            f"{flag} takes a time such as 2026-03-01T12:00:00Z, not {text!r}"
        ) from None
    return round((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1000)


def read_start(text: str) -> Start:
    if text == "earliest":
        return "earliest"
    return "latest" if text == "latest" else read_time("--start, if not earliest or latest,", text)


StartOption = Annotated[str, Option(help="earliest, latest or an ISO 8601 time.", metavar="WHEN")]
StateTopic = Annotated[
    str | None,
    Option(help="Compacted. Default: GROUP-state.", metavar="TOPIC", rich_help_panel="Topics"),
]
