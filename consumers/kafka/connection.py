"""Where Kafka is, and how to log in."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from streamgda.errors import SettingsError

Client = Literal["kafka-python", "confluent"]
SecurityProtocol = Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
Start = Literal["earliest", "latest"] | int  # or a time, in milliseconds since 1970

SASL_PASSWORD = "STREAMGDA_SASL_PASSWORD"
KEY_PASSWORD = "STREAMGDA_SSL_KEY_PASSWORD"
_SERVER = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(:(?P<port>\d{1,5}))?")


@dataclass(frozen=True)
class Connection:
    """The settings that every client shares. Its repr leaves out the passwords."""

    servers: str
    client: Client = "kafka-python"
    security_protocol: SecurityProtocol | None = None
    sasl_mechanism: Mechanism = "PLAIN"
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)
    ssl_ca: Path | None = None
    ssl_certificate: Path | None = None
    ssl_key: Path | None = None
    ssl_key_password: str | None = field(default=None, repr=False)
    timeout: float = 10.0

    def __post_init__(self) -> None:
        for server in self.server_list:
            match = _SERVER.fullmatch(server)
            if not match or int(match["port"] or 0) > 65535:
                # The text is not repeated: it could be a URL with a password in it.
                raise SettingsError("--bootstrap-servers takes HOST:PORT, separated by commas")
        if self.protocol.startswith("SASL") and not (self.sasl_username and self.sasl_password):
            raise SettingsError(
                f"SASL needs --sasl-username, and {SASL_PASSWORD} or --sasl-password-file"
            )
        if self.sasl_username and not self.protocol.startswith("SASL"):
            raise SettingsError(f"--sasl-username does not fit the protocol {self.protocol}")
        if (self.ssl_ca or self.ssl_certificate) and not self.protocol.endswith("SSL"):
            raise SettingsError(f"certificates do not fit the protocol {self.protocol}")
        if self.ssl_key and not self.ssl_certificate:
            raise SettingsError("--ssl-key needs --ssl-certificate")

    @property
    def server_list(self) -> list[str]:
        return [server.strip() for server in self.servers.split(",")]

    @property
    def protocol(self) -> SecurityProtocol:
        """A password goes out unencrypted only when that protocol is asked for by name."""
        if self.security_protocol:
            return self.security_protocol
        if self.sasl_username:
            return "SASL_SSL"
        return "SSL" if self.ssl_ca or self.ssl_certificate else "PLAINTEXT"


def read_secret(file: Path | None, variable: str) -> str | None:
    """The content of `file` without its line end, or else the environment variable."""
    if file is None:
        return os.environ.get(variable)
    try:
        return file.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise SettingsError(f"{file} is not UTF-8 text") from None
