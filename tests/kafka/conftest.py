import os

import pytest

from tests.kafka.broker import Broker, NoBroker
from tests.kafka.harness import CLIENTS, Scene


@pytest.fixture(scope="session")
def broker():
    try:
        ready = Broker(secure=True)
    except NoBroker as reason:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(reason))
    with ready:
        yield ready


@pytest.fixture(params=CLIENTS)
def kafka(request, broker, tmp_path):
    """The test runs once on each client."""
    with Scene(broker, tmp_path, request.param) as scene:
        yield scene
        print(scene.logs)  # pytest shows it if the test failed


def pytest_collection_modifyitems(items):
    for item in items:
        if "broker" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.kafka)
