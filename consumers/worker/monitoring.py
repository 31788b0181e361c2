"""Prometheus metrics and a health check, over HTTP."""

from __future__ import annotations

import contextlib
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from consumers.worker.status import Reading, Status
from streamgda.errors import SettingsError
from streamgda.stream.counters import COUNTERS

STALLED_SECONDS = 60
Page = Callable[[Status], tuple[HTTPStatus, str, bytes]]


def _family(kind: Any, name: str, text: str, labels: str, values: Mapping[Any, float]) -> Metric:
    """`values` is keyed by tuples of label values."""
    family = kind(f"streamgda_{name}", text, labels=labels.split())
    for key, value in values.items():
        family.add_metric([str(part) for part in key], value)
    return family  # type: ignore[no-any-return]


class _Metrics(Collector):
    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        reading = self._status.reading
        yield from _counters(reading)
        age = time.monotonic() - self._status.checkpoint_time
        samples, labels = ({(n,): w[side] for n, w in reading.waiting.items()} for side in (0, 1))
        hits, losses = ({(m,): r[which] for m, r in reading.recent.items()} for which in (0, 1))
        for gauge in (
            ("records_per_second", "Over the last second", "", {(): reading.rate}),
            ("checkpoint_age_seconds", "Since the last checkpoint", "", {(): age}),
            ("lag", "Offsets still to read", "topic partition", reading.lags),
            ("waiting_samples", "Samples that wait for a label", "partition", samples),
            ("waiting_labels", "Labels that wait for a sample", "partition", labels),
            ("rolling_accuracy", "Of the latest scored predictions", "model", hits),
            ("rolling_log_loss", "Of the latest scored predictions", "model", losses),
        ):
            yield _family(GaugeMetricFamily, *gauge)


def _counters(reading: Reading) -> Iterator[Metric]:
    """They are part of a partition's state, and so move with it from worker to worker."""
    for name in [name for name in COUNTERS if name != "rejected"]:
        values = {(n,): getattr(counters, name) for n, counters in reading.counters.items()}
        yield _family(CounterMetricFamily, name, COUNTERS[name]["text"], "partition", values)
    rejects = {(n, why): k for n, c in reading.counters.items() for why, k in c.reasons.items()}
    yield _family(CounterMetricFamily, "rejected", "Records rejected", "partition reason", rejects)


def _metrics_page(status: Status) -> tuple[HTTPStatus, str, bytes]:
    return HTTPStatus.OK, CONTENT_TYPE_LATEST, generate_latest(_Metrics(status))


def _health_page(status: Status) -> tuple[HTTPStatus, str, bytes]:
    if time.monotonic() - status.beat_time > STALLED_SECONDS:
        return HTTPStatus.SERVICE_UNAVAILABLE, "text/plain", b"stalled\n"
    return HTTPStatus.OK, "text/plain", b"ok\n"


@contextlib.contextmanager
def serve_http(
    status: Status, host: str, metrics_port: int | None, health_port: int | None
) -> Iterator[None]:
    """Nothing listens unless a port is given."""
    pages: dict[int, dict[str, Page]] = {}
    if metrics_port:
        pages.setdefault(metrics_port, {})["/metrics"] = _metrics_page
    if health_port:
        pages.setdefault(health_port, {})["/health"] = _health_page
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
