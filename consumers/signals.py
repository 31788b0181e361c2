"""Stopping cleanly on SIGTERM and Ctrl-C."""

import contextlib
import logging
import os
import signal
import threading
from collections.abc import Iterator

GRACE_SECONDS = 20

_active: list[threading.Event] = []


@contextlib.contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """An event that a signal sets. A second signal, or a stop that hangs, ends the process.

    A nested use shares the event, and so knows of a signal that came before it.
    """
    if _active:
        yield _active[0]
        return
    requested = threading.Event()
    deadline = threading.Timer(GRACE_SECONDS, _abandon)
    deadline.daemon = True

    def request(*_: object) -> None:
        if requested.is_set():
            _abandon()
        requested.set()
        deadline.start()

    before = {number: signal.signal(number, request) for number in (signal.SIGTERM, signal.SIGINT)}
    _active.append(requested)
    try:
        yield requested
    finally:
        _active.clear()
        deadline.cancel()
        for number, handler in before.items():
            signal.signal(number, handler)


def _abandon() -> None:
    # Both clients can block for as long as Kafka is away, and neither can be interrupted.
    try:
        logging.getLogger(__name__).error("stopped without waiting for Kafka any longer")
    finally:
        os._exit(1)
