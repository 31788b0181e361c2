"""Schema Registry, over the REST interface that Confluent defined and others follow."""

from __future__ import annotations

import base64
import http.client
import logging
import math
import ssl
import time
import urllib.error
import urllib.request
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec

from consumers.errors import RegistryError, StoppedError
from consumers.signals import stop_requests
from streamgda.errors import SettingsError
from streamgda.events.blocks import Record
from streamgda.events.codecs import Reference, RegisteredSchema, Schemas
from streamgda.events.codecs.framing import KEY_HEADER, VALUE_HEADER, schema_ids

_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
_TIMEOUT = 10.0
_LONGEST_PAUSE = 5.0  # between attempts while the registry is down
_MOST_MISSES, _MISS_SECONDS = 20, 10.0  # unknown ids that are asked for within that time
_FLOOD_SECONDS = 0.5  # between requests, past that

log = logging.getLogger(__name__)


class _DownError(Exception):
    """The registry may answer later."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        """A redirect would take the password along to wherever it points."""


class Registry(Schemas):
    """Fetches each schema once. While the registry is down it waits, until a signal comes."""

    def __init__(
        self, url: str, login: tuple[str, str] | None = None, tls: ssl.SSLContext | None = None
    ) -> None:
        super().__init__()
        self.url = _checked(url, tls)
        self.patience = math.inf  # seconds
        self.is_down = False
        self._opener = urllib.request.build_opener(
            _NoRedirects, urllib.request.HTTPSHandler(context=tls)
        )
        self._headers = {"Accept": f"{_MEDIA_TYPE}, application/json", "Content-Type": _MEDIA_TYPE}
        if login:
            secret = base64.b64encode(":".join(login).encode()).decode()
            self._headers["Authorization"] = f"Basic {secret}"
        self._versions: dict[tuple[str, int], RegisteredSchema] = {}
        self._registered: dict[tuple[str, RegisteredSchema], int] = {}
        self._misses: dict[str, float] = {}  # when each id was found unknown
        self._listed = -math.inf

    def fetch(self, records: Sequence[Record]) -> None:
        now = time.monotonic()
        self._misses = {k: at for k, at in self._misses.items() if at > now - _MISS_SECONDS}
        values, keys = (self._new(schema_ids(records, it)) for it in (VALUE_HEADER, KEY_HEADER))
        for schema_id in [*values, *keys]:
            if len(self._misses) < _MOST_MISSES:
                self._fetch_id(schema_id)
        # Junk must not crowd out a real schema, so a flood is met by listing the topics' own.
        # Binary keys often begin like a frame, and are never worth a wait.
        if values := self._new(Counter(values)):
            time.sleep(max(0, self._listed + _FLOOD_SECONDS - time.monotonic()))
            self._fetch_id(values[0])
        if values or (self._new(Counter(keys)) and self._listed < now - _MISS_SECONDS):
            self._listed = time.monotonic()
            for topic in {record.topic for record in records}:
                self._fetch_subject(f"{topic}-value")
                self._fetch_subject(f"{topic}-key")

    def register(self, subject: str, schema: RegisteredSchema) -> int:
        """Register a schema and those that it refers to, unless they are there. Return its id."""
        if (subject, schema) not in self._registered:
            answer = self._post(f"subjects/{quote(subject, '')}/versions", subject, schema)
            self._registered[subject, schema] = answer["id"]
        return self._registered[subject, schema]

    def _post(self, path: str, subject: str, schema: RegisteredSchema) -> Any:
        references = []
        for it in schema.references:
            self.register(it.subject, it.schema)
            version = self._post(f"subjects/{quote(it.subject, '')}", it.subject, it.schema)
            references.append(
                {"name": it.name, "subject": it.subject, "version": version["version"]}
            )
        body = {"schemaType": schema.type, "schema": schema.text, "references": references}
        status, answer = self._ask(path, body)
        if status != 200:
            raise self._refusal(f"a schema for {subject}", status, answer)
        return answer

    def _new(self, ids: Counter[str]) -> list[str]:
        """The ids that are worth asking for, the commonest first."""
        new = (k for k, _ in ids.most_common() if k not in self and k not in self._misses)
        return [k for k in new if not k.isdecimal() or 0 < int(k) < 2**31]

    def _fetch_id(self, schema_id: str) -> None:
        kind = "ids" if schema_id.isdecimal() else "guids"
        status, answer = self._ask(f"schemas/{kind}/{schema_id}")
        if status == 200 and "schema" in answer:
            self[schema_id] = self._schema(answer)
        # Junk may name someone else's schema. Once one was given, the login is not at fault.
        elif (status == 403 and self) or (status == 404 and self._is_registry(answer)):
            self._misses[schema_id] = time.monotonic()
        else:
            raise self._refusal(f"the request for schema {schema_id}", status, answer)

    def _is_registry(self, not_found: dict[str, Any]) -> bool:
        """A wrong path gives 404 too, and would make a dead letter of every record."""
        known = self or self._misses or not_found.get("error_code") == 40403
        return bool(known) or self._ask("schemas/types")[0] == 200

    def _fetch_subject(self, subject: str) -> None:
        status, versions = self._ask(f"subjects/{quote(subject, '')}/versions")
        for version in versions if status == 200 else ():
            self._version(subject, version)

    def _version(self, subject: str, version: int) -> RegisteredSchema:
        if (subject, version) not in self._versions:
            path = f"subjects/{quote(subject, '')}/versions/{version}?deleted=true"
            status, answer = self._ask(path)
            if status == 404:  # whatever refers to it will be found unusable
                return RegisteredSchema("missing", "")
            if status != 200:
                raise self._refusal(f"the request for {subject}", status, answer)
            self._versions[subject, version] = schema = self._schema(answer)
            self.update({str(answer[key]): schema for key in ("id", "guid") if key in answer})
        return self._versions[subject, version]

    def _schema(self, answer: dict[str, Any]) -> RegisteredSchema:
        references = tuple(
            Reference(it["name"], it["subject"], self._version(it["subject"], it["version"]))
            for it in answer.get("references") or ()
        )
        return RegisteredSchema(answer.get("schemaType") or "AVRO", answer["schema"], references)

    def _refusal(self, what: str, status: int, answer: Any) -> RegistryError:
        if status in (401, 403):
            cause = "check --schema-registry-username and its password"
        elif status < 400 or status == 404:
            cause = "check the URL and its path"
        else:
            cause = f"{answer.get('message', 'it gave no reason'):.300}"
        return RegistryError(f"the registry at {self.url} refused {what} ({status}): {cause}")

    def _ask(self, path: str, body: Any = None) -> tuple[int, Any]:
        try:
            return self._request(path, body)
        except _DownError as error:
            cause = str(error)
        pause, deadline = 0.2, time.monotonic() + self.patience
        with stop_requests() as stop:
            log.warning("waiting for the registry at %s: %s", self.url, cause)
            self.is_down = True
            while not stop.wait(pause):
                if time.monotonic() > deadline:
                    raise RegistryError(f"cannot reach the registry at {self.url}")
                pause = min(2 * pause, _LONGEST_PAUSE)
                with suppress(_DownError):
                    answer, self.is_down = self._request(path, body), False
                    log.info("the registry answers again")
                    return answer
        raise StoppedError("stopped while waiting for the registry; nothing is lost")

    def _request(self, path: str, body: Any) -> tuple[int, Any]:
        data = None if body is None else msgspec.json.encode(body)
        request = urllib.request.Request(f"{self.url}/{path}", data, self._headers)
        try:
            try:
                response = self._opener.open(request, timeout=_TIMEOUT)
            except urllib.error.HTTPError as refusal:
                response = refusal
            with response:
                status, text = response.status, response.read()
        except (OSError, http.client.HTTPException) as error:
            cause = (
                getattr(error, "reason", None) if type(error) is urllib.error.URLError else error
            )
            if type(cause) in (ssl.SSLError, ssl.SSLCertVerificationError):
                raise RegistryError(
                    f"TLS with the registry at {self.url} failed: {cause}"
                ) from None
            raise _DownError(cause) from None
        if status >= 500 or status in (408, 429):
            raise _DownError(f"it answers {status}")
        try:
            return status, msgspec.json.decode(text, type=dict[str, Any] | list[Any])
        except ValueError:
            return status, {}


def _checked(url: str, tls: ssl.SSLContext | None) -> str:
    """The text is not repeated in errors: it could have a password in it."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or "@" in url or any(mark in url for mark in "?#, "):
        raise SettingsError(
            "--schema-registry takes one URL such as https://HOST:8081, with no login in it; "
            "give that with --schema-registry-username"
        )
    if tls and parts.scheme != "https":
        raise SettingsError("the registry's certificates need an https:// URL")
    return url.rstrip("/")
