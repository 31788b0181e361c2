import contextlib
import os
import socket
from types import SimpleNamespace

import pytest

from tests.kafka.broker import Broker, NoBroker
from tests.kafka.harness import CLIENTS, Scene


@contextlib.contextmanager
def needing_kafka():
    try:
        yield
    except NoBroker as reason:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(reason))


@pytest.fixture(scope="session")
def own_broker():
    """Started by this run, so a test may restart it, and use its secure listener."""
    with needing_kafka(), Broker(secure=True) as broker:
        yield broker


@pytest.fixture(scope="session")
def broker(request):
    """The one that `make broker` runs, if STREAMGDA_BROKER_ADDRESS names it."""
    if address := os.environ.get("STREAMGDA_BROKER_ADDRESS"):
        return SimpleNamespace(address=address)
    return request.getfixturevalue("own_broker")


@contextlib.contextmanager
def shown_on_failure(scene):
    with scene:
        yield scene
        print(scene.logs)


@pytest.fixture(params=CLIENTS)
def client(request):
    """The test runs once on each client."""
    return request.param


@pytest.fixture
def kafka(broker, tmp_path, client):
    with shown_on_failure(Scene(broker, tmp_path, client)) as scene:
        yield scene


@pytest.fixture
def own_kafka(own_broker, tmp_path, client):
    with shown_on_failure(Scene(own_broker, tmp_path, client)) as scene:
        yield scene


@pytest.fixture
def silent_address():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"broker", "own_broker"} & set(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.kafka)
