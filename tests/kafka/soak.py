"""A worker's memory and restart time must not grow with what it has read.

python -m tests.kafka.soak --client kafka-python
"""

import argparse
import tempfile
import time
from pathlib import Path

from tests.kafka.broker import Broker
from tests.kafka.harness import CLIENTS, Scene, label_of, labelled, sample_of, wait_until

ROUNDS = 10


def restart_seconds(kafka, flags):
    """From starting a process until it has restored every partition."""
    started = time.monotonic()
    worker = kafka.worker(*flags)
    worker.wait_for("reading partitions 0, 1")
    return time.monotonic() - started, worker


def soak(kafka, records):
    """Half of the records are samples, and half their labels, which come a little later."""
    kafka.create(2, kafka.topic, kafka.labels)
    flags = ["--labels-topic", kafka.labels, "--checkpoint-interval", 1]
    _, worker = restart_seconds(kafka, flags)
    restarts, memory, late, sent = [], [], [], 0
    for turn in range(ROUNDS):
        events = labelled(records // ROUNDS // 2, seed=turn, features=8)
        for start in range(0, len(events), 5000):
            fresh = events[start : start + 5000]
            kafka.send(map(sample_of, fresh))
            kafka.send(map(label_of, late), kafka.labels)
            sent, late = sent + len(fresh) + len(late), fresh
        wait_until(lambda sent=sent: kafka.committed() == sent, "the worker", patience=1200)
        memory.append(worker.megabytes())
        line = f"{sent:>10,} records {memory[-1]:5.0f} MB"
        if turn in (2, ROUNDS - 1):  # by the first of these, the remembered ids are at their bound
            worker.stop()
            seconds, worker = restart_seconds(kafka, flags)
            restarts.append(seconds)
            line += f", restarted in {seconds:.1f} s"
        print(line, flush=True)
    kafka.send(map(label_of, late), kafka.labels)
    kafka.wait_for_checkpoint(sent + len(late))
    worker.stop()
    assert kafka.export().samples == (sent + len(late)) // 2
    assert memory[-1] < 1.15 * memory[4], "memory grew"
    assert restarts[1] < 1.5 * restarts[0], "restarts became slower"


def main():
    parser = argparse.ArgumentParser(description="Check that memory and restart time stay flat.")
    parser.add_argument("--client", choices=CLIENTS, default=CLIENTS[0])
    parser.add_argument("--records", type=int, default=2_000_000)
    given = parser.parse_args()
    with (
        Broker() as broker,
        tempfile.TemporaryDirectory() as folder,
        Scene(broker, Path(folder), given.client) as kafka,
    ):
        soak(kafka, given.records)
    print("passed")


if __name__ == "__main__":
    main()
