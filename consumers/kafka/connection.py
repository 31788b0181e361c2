"""Where Kafka is, and how to log in."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from consumers.errors import BrokerError
from streamgda.errors import SettingsError

if TYPE_CHECKING:
    import ssl

Client = Literal["kafka-python", "confluent"]
SecurityProtocol = Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]
Start = Literal["earliest", "latest"] | int  # or a time, in milliseconds since 1970

SASL_PASSWORD = "STREAMGDA_SASL_PASSWORD"
KEY_PASSWORD = "STREAMGDA_SSL_KEY_PASSWORD"
OAUTH_SECRET = "STREAMGDA_OAUTH_CLIENT_SECRET"
_SERVER = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(:(?P<port>\d{1,5}))?")
# Client properties that the guarantees rest on, or that have a flag.
_RESERVED = re.compile(
    r"group\.(id|protocol)|transactional\.id|(request\.required\.)?acks|isolation\.level"
    r"|enable\.(auto\..*|idempotence|partition\.eof)|auto\.offset\.reset|allow\.auto\..*"
    r"|partitioner|partition\.assignment\.strategy|session\.timeout\.ms"
    r"|bootstrap\.servers|metadata\.broker\.list|security\.protocol"
)


@dataclass(frozen=True)
class Connection:
    """The settings that every client shares. Its repr leaves out the secrets."""

    servers: str
    client: Client = "kafka-python"
    security_protocol: SecurityProtocol | None = None
    sasl_mechanism: Mechanism | None = None
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)
    ssl_ca: Path | None = None
    ssl_certificate: Path | None = None
    ssl_key: Path | None = None
    ssl_key_password: str | None = field(default=None, repr=False)
    timeout: float = 10.0
    token: Callable[[], str] | None = field(default=None, repr=False)  # for OAUTHBEARER
    token_extensions: Mapping[str, str] = field(default_factory=dict)
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)  # named with dots

    def __post_init__(self) -> None:
        for server in self.server_list:
            match = _SERVER.fullmatch(server)
            if not match or int(match["port"] or 0) > 65535:
                # The text is not repeated: it could be a URL with a password in it.
                raise SettingsError("--bootstrap-servers takes HOST:PORT, separated by commas")
        if name := next(filter(_RESERVED.fullmatch, self.properties), None):
            raise SettingsError(f"--client-property cannot set {name}, which streamgda sets itself")
        self._check_login()
        if (self.ssl_ca or self.ssl_certificate) and not self.protocol.endswith("SSL"):
            raise SettingsError(f"certificates do not fit the protocol {self.protocol}")
        if self.ssl_key and not self.ssl_certificate:
            raise SettingsError("--ssl-key needs --ssl-certificate")

    def _check_login(self) -> None:
        if self.token and (self.sasl_username or self.mechanism != "OAUTHBEARER"):
            raise SettingsError("the --oauth options go with no other way to log in")
        if (self.mechanism or self._has_sasl_properties) and not self.protocol.startswith("SASL"):
            raise SettingsError(f"a login does not fit the protocol {self.protocol}")
        if self._has_sasl_properties:
            return
        if self.sasl_mechanism == "OAUTHBEARER" and not self.token:
            raise SettingsError("OAUTHBEARER needs --oauth-token-url or --oauth-token-file")
        has_login = self.token or (self.sasl_username and self.sasl_password)
        if self.protocol.startswith("SASL") and not has_login:
            raise SettingsError(
                f"SASL needs --sasl-username, and {SASL_PASSWORD} or --sasl-password-file"
            )

    @property
    def _has_sasl_properties(self) -> bool:
        """The client then logs in by itself, as with Kerberos."""
        return any(name.startswith("sasl.") for name in self.properties)

    @property
    def mechanism(self) -> Mechanism | None:
        if self.token or self.sasl_mechanism == "OAUTHBEARER":
            return self.sasl_mechanism or "OAUTHBEARER"
        return (self.sasl_mechanism or "PLAIN") if self.sasl_username else None

    @property
    def server_list(self) -> list[str]:
        return [server.strip() for server in self.servers.split(",")]

    @property
    def protocol(self) -> SecurityProtocol:
        """A secret goes out unencrypted only when that protocol is asked for by name."""
        if self.security_protocol:
            return self.security_protocol
        if self.mechanism or self._has_sasl_properties:
            return "SASL_SSL"
        return "SSL" if self.ssl_ca or self.ssl_certificate else "PLAINTEXT"

    def failure(self, cause: object, refused: bool) -> BrokerError:
        """Why there is no connection, in the same words for either client."""
        if refused:
            who = f"credentials of {self.sasl_username}" if self.sasl_username else "login"
            return BrokerError(f"Kafka at {self.servers} refused the {who}: {cause}")
        where = f"{self.servers} over {self.protocol}"
        return BrokerError(f"cannot reach Kafka at {where}: {cause or 'no answer'}")


def tls_context(
    ca: Path | None,
    certificate: Path | None = None,
    key: Path | None = None,
    password: str | None = None,
) -> ssl.SSLContext:
    """Trusts `ca`, or else the system's authorities."""
    import ssl

    try:
        tls = ssl.create_default_context(cafile=ca)
        if ca:
            # Python 3.13 would refuse an authority with no key usage, which Kafka's tools accept.
            tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if certificate:
            tls.load_cert_chain(certificate, key, password or "")  # None would prompt
    except OSError as error:
        raise SettingsError(
            f"cannot load the TLS files; check that they are PEM, and the key's password: {error}"
        ) from None
    return tls


def read_secret(file: Path | None, variable: str) -> str | None:
    """The content of `file` without its line end, or else the environment variable."""
    if file is None:
        return os.environ.get(variable)
    try:
        return file.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise SettingsError(f"{file} is not UTF-8 text") from None
