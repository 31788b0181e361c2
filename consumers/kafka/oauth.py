"""Tokens for OAUTHBEARER: from a file that something else renews, or by client credentials."""

from __future__ import annotations

import logging
import re
import threading
import time
from collections.abc import Callable
from pathlib import Path

from consumers.errors import BrokerError
from consumers.kafka.connection import read_secret, tls_context
from streamgda.errors import SettingsError, StreamGDAError

_TOKEN = re.compile(r"[\w.~+/=-]+", re.ASCII)  # RFC 6750
_HTTP_SECONDS = 5
_RETRY_SECONDS = 2

Fetch = Callable[[], tuple[str, float]]  # a token, and for how many seconds to reuse it

log = logging.getLogger(__name__)


class Tokens:
    """One token for all of a process's connections, which ask for it from their own threads."""

    def __init__(self, fetch: Fetch) -> None:
        self._fetch, self._lock = fetch, threading.Lock()
        self._token, self._due, self._failing = "", 0.0, False

    def current(self) -> str:
        """Only the first call can raise. Later, the last token stands until there is a new one."""
        with self._lock:
            if time.monotonic() >= self._due:
                try:
                    (self._token, seconds), self._failing = self._fetch(), False
                except (StreamGDAError, OSError) as error:
                    if not self._token:
                        raise
                    if not self._failing:
                        log.warning("%s; trying again, and using the last token until then", error)
                    seconds, self._failing = _RETRY_SECONDS, True
                self._due = time.monotonic() + seconds
            return self._token


def from_file(path: Path) -> Fetch:
    def fetch() -> tuple[str, float]:
        token = (read_secret(path, "") or "").strip()
        if not _TOKEN.fullmatch(token):
            raise SettingsError(f"{path} must hold an OAuth token and nothing else")
        return token, 0

    return fetch


def from_endpoint(url: str, client: str, secret: str, scope: str | None, ca: Path | None) -> Fetch:
    """The client credentials grant of RFC 6749. A token is renewed half-way through its life."""
    import base64
    import http.client
    import json
    from urllib import error, parse, request

    if not re.fullmatch(r"https?://[^\s/@]+(/\S*)?", url):
        raise SettingsError("--oauth-token-url takes https://HOST/PATH, with no user or password")
    login = base64.b64encode(f"{parse.quote_plus(client)}:{parse.quote_plus(secret)}".encode())
    form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
    tls = tls_context(ca)
    tls.load_default_certs()  # the provider is often public where the brokers are private

    def fetch() -> tuple[str, float]:
        post = request.Request(url, parse.urlencode(form).encode())
        post.add_unredirected_header("Authorization", f"Basic {login.decode()}")
        # What the endpoint says is never repeated, since it may hold a token or the secret.
        try:
            with request.urlopen(post, timeout=_HTTP_SECONDS, context=tls) as response:
                grant = json.load(response)
            if _TOKEN.fullmatch(grant["access_token"]):
                return grant["access_token"], float(grant.get("expires_in") or 60) / 2
            raise ValueError
        except error.HTTPError as refusal:
            cause = f"HTTP status {refusal.code}"
            cause += "; check the client's id, secret and scope" if refusal.code < 404 else ""
        except OSError as failure:
            cause = str(getattr(failure, "reason", failure))
        except (ValueError, LookupError, TypeError, http.client.HTTPException):
            cause = "the answer has no usable access_token"
        raise BrokerError(f"cannot get an OAuth token from {url.partition('?')[0]}: {cause}")

    return fetch
