"""Prometheus metrics and the health and readiness checks, over HTTP."""

from __future__ import annotations

import contextlib
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from consumers.worker.status import Status
from streamgda.errors import SettingsError

Page = Callable[[Status], tuple[HTTPStatus, str, bytes]]


def _metrics_page(status: Status) -> tuple[HTTPStatus, str, bytes]:
    return HTTPStatus.OK, CONTENT_TYPE_LATEST, generate_latest(status.metrics)


def _probe(check: Callable[[Status], bool], complaint: bytes) -> Page:
    good = HTTPStatus.OK, "text/plain", b"ok\n"
    bad = HTTPStatus.SERVICE_UNAVAILABLE, "text/plain", complaint
    return lambda status: good if check(status) else bad


@contextlib.contextmanager
def serve_http(
    status: Status, host: str, metrics_port: int | None, health_port: int | None
) -> Iterator[None]:
    """Nothing listens unless a port is given."""
    pages: dict[int, dict[str, Page]] = {}
    if metrics_port:
        pages.setdefault(metrics_port, {})["/metrics"] = _metrics_page
    if health_port:
        pages.setdefault(health_port, {})["/health"] = _probe(Status.is_healthy, b"stalled\n")
        pages[health_port]["/ready"] = _probe(Status.is_ready, b"not serving\n")
    with contextlib.ExitStack() as stack:
        for port, its_pages in pages.items():
            server = stack.enter_context(_listen(status, host, port, its_pages))
            threading.Thread(target=server.serve_forever, daemon=True).start()
            stack.callback(server.shutdown)
        yield


def _listen(status: Status, host: str, port: int, pages: Mapping[str, Page]) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            page = pages.get(self.path.partition("?")[0])
            code, kind, body = page(status) if page else (HTTPStatus.NOT_FOUND, "text/plain", b"")
            self.send_response(code)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            """Requests are not logged."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        return Server((host, port), Handler)
    except OSError as error:
        raise SettingsError(f"cannot listen on {host}:{port}: {error.strerror}") from None
