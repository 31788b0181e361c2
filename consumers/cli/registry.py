"""The options that name a schema registry."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from consumers.kafka.connection import read_secret, tls_context
from streamgda.errors import SettingsError

if TYPE_CHECKING:
    from consumers.kafka.registry import Registry

PASSWORD = "STREAMGDA_SCHEMA_REGISTRY_PASSWORD"
KEY_PASSWORD = "STREAMGDA_SCHEMA_REGISTRY_KEY_PASSWORD"


def _option(text: str, metavar: str, **more: Any) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel="Schema Registry", **more)


def _file(text: str) -> Any:
    return _option(text, "FILE", exists=True, dir_okay=False)


@dataclass(frozen=True)
class RegistryOptions:
    schema_registry: Annotated[
        str | None, _option("For Avro, Protobuf and JSON Schema.", "URL")
    ] = None
    schema_registry_username: Annotated[str | None, _option("Who logs in.", "NAME")] = None
    schema_registry_password_file: Annotated[Path | None, _file(f"Or set {PASSWORD}.")] = None
    schema_registry_ca: Annotated[Path | None, _file("Trusted certificates.")] = None
    schema_registry_certificate: Annotated[Path | None, _file("This client's certificate.")] = None
    schema_registry_key: Annotated[Path | None, _file("Its private key.")] = None
    schema_registry_key_password_file: Annotated[Path | None, _file(f"Or set {KEY_PASSWORD}.")] = (
        None
    )

    def build(self) -> "Registry | None":
        if self.schema_registry is None:
            if self != RegistryOptions():
                raise SettingsError("name the registry with --schema-registry URL")
            return None
        from consumers.kafka.registry import Registry

        login = tls = None
        if self.schema_registry_username:
            if not (password := read_secret(self.schema_registry_password_file, PASSWORD)):
                raise SettingsError(
                    f"the login needs {PASSWORD} or --schema-registry-password-file"
                )
            login = self.schema_registry_username, password
        ca, certificate = self.schema_registry_ca, self.schema_registry_certificate
        if self.schema_registry_key and not certificate:
            raise SettingsError("--schema-registry-key needs --schema-registry-certificate")
        if ca or certificate:
            key_password = read_secret(self.schema_registry_key_password_file, KEY_PASSWORD)
            tls = tls_context(ca, certificate, self.schema_registry_key, key_password)
        return Registry(self.schema_registry, login, tls)
