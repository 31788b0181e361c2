"""`/ready` and `/health` of a real worker."""

import sys
import time
import urllib.error

import pytest

from tests.kafka.broker import free_ports
from tests.kafka.harness import labelled, wait_until
from tests.kafka.test_scaling import fetch

IMPATIENT = """
from consumers.cli import main
from consumers.worker import status

status.STALLED_SECONDS = 2
main()
"""


def code(port, path):
    try:
        fetch(port, path)
    except urllib.error.HTTPError as error:
        return error.code
    return 200


@pytest.mark.slow
def test_through_an_outage_a_worker_is_healthy_but_not_ready(own_kafka):
    kafka, (port,) = own_kafka, free_ports(1)
    kafka.send(labelled(50))
    worker = kafka.worker("--health-port", port, program=[sys.executable, "-c", IMPATIENT])
    worker.wait_for("reading partitions")
    wait_until(lambda: code(port, "/ready") == 200, "readiness")
    kafka.broker.stop()
    try:
        wait_until(lambda: code(port, "/ready") == 503, "the outage to show")
        time.sleep(3)
        assert (code(port, "/health"), code(port, "/ready")) == (200, 503)
    finally:
        kafka.broker.start()
    wait_until(lambda: code(port, "/ready") == 200, "readiness")
    worker.stop()
