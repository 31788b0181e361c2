"""What the Kafka commands share: connection options and a settings file."""

import logging
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

from typer import CallbackParam, Context, Option
from typer.core import TyperCommand

from consumers.cli.logs import Format, Level, start_log
from consumers.kafka import oauth
from consumers.kafka.connection import (
    KEY_PASSWORD,
    OAUTH_SECRET,
    SASL_PASSWORD,
    Client,
    Connection,
    Mechanism,
    SecurityProtocol,
    Start,
    read_secret,
)
from streamgda.errors import SettingsError, StreamGDAError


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
        format = ctx.params.get("log_format", "text")
        start_log(ctx.params.get("log_level", "info"), format)
        try:
            return super().invoke(ctx)
        except Exception as error:
            if format != "json":
                raise
            expected = isinstance(error, StreamGDAError | OSError)
            logging.getLogger(__name__).error("%s", error, exc_info=not expected)
            raise SystemExit(1) from None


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


def _pairs(text: str) -> Any:
    return _option(f"{text} Repeatable.", metavar="NAME=VALUE")


def _log(text: str) -> Any:
    return Option(help=text, rich_help_panel="Log")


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
    sasl_mechanism: Annotated[
        Mechanism | None, _option("Default: PLAIN with a user, OAUTHBEARER with a token.")
    ] = None
    sasl_username: Annotated[str | None, _option("Who logs in.", metavar="NAME")] = None
    sasl_password_file: Annotated[Path | None, _file(f"Or set {SASL_PASSWORD}.")] = None
    ssl_ca: Annotated[Path | None, _file("Trusted certificates. Default: the system's.")] = None
    ssl_certificate: Annotated[Path | None, _file("This client's certificate.")] = None
    ssl_key: Annotated[Path | None, _file("The certificate's private key.")] = None
    ssl_key_password_file: Annotated[Path | None, _file(f"Or set {KEY_PASSWORD}.")] = None
    oauth_token_file: Annotated[Path | None, _file("A token, read again for each login.")] = None
    oauth_token_url: Annotated[
        str | None, _option("Gives tokens for client credentials.", metavar="URL")
    ] = None
    oauth_client_id: Annotated[str | None, _option("Who asks for them.", metavar="NAME")] = None
    oauth_client_secret_file: Annotated[Path | None, _file(f"Or set {OAUTH_SECRET}.")] = None
    oauth_scope: Annotated[str | None, _option("The scope to ask for.", metavar="SCOPE")] = None
    oauth_extension: Annotated[list[str] | None, _pairs("Sent with the token.")] = None
    client_property: Annotated[list[str] | None, _pairs("A setting of the Kafka client.")] = None
    log_level: Annotated[Level, _log("debug adds the Kafka client's messages.")] = "info"
    log_format: Annotated[Format, _log("json writes one object on each line.")] = "text"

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
            token=self._token(),
            token_extensions=_read_pairs("--oauth-extension", self.oauth_extension),
            properties={
                name.replace("_", "."): value
                for name, value in _read_pairs("--client-property", self.client_property).items()
            },
        )

    def _token(self) -> Callable[[], str] | None:
        url, client = self.oauth_token_url, self.oauth_client_id
        if not (url or client):
            file = self.oauth_token_file
            return oauth.Tokens(oauth.from_file(file)).current if file else None
        if self.oauth_token_file:
            raise SettingsError("give --oauth-token-file or --oauth-token-url, and not both")
        secret = read_secret(self.oauth_client_secret_file, OAUTH_SECRET)
        if not (url and client and secret):
            raise SettingsError(
                "client credentials need --oauth-token-url, --oauth-client-id, "
                f"and {OAUTH_SECRET} or --oauth-client-secret-file"
            )
        fetch = oauth.from_endpoint(url, client, secret, self.oauth_scope, self.ssl_ca)
        return oauth.Tokens(fetch).current


def _read_pairs(flag: str, given: list[str] | None) -> dict[str, str]:
    pairs = [text.partition("=") for text in given or ()]
    if not all(name and sign for name, sign, _ in pairs):
        raise SettingsError(f"{flag} takes NAME=VALUE")  # the text may be a secret
    return {name.strip(): value for name, _, value in pairs}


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
