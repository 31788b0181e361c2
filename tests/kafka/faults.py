"""Workers are killed and frozen, and the broker restarted, while samples and late labels arrive.

The tests run a short form. The long one is:

    python -m tests.kafka.faults --client kafka-python
"""

import argparse
import random
import signal
import tempfile
import time
from pathlib import Path

from tests.kafka.broker import Broker
from tests.kafka.harness import CLIENTS, Scene, assert_learnt, label_of, labelled, sample_of

PARTITIONS = 4
JUNK = [b'{"cut": ', b"\xff\xfe"]


def survive_faults(kafka, samples, kills, workers, seed):
    rng = random.Random(seed)
    faults = ["kill"] * kills + ["freeze", "restart"]
    rng.shuffle(faults)
    events = labelled(samples, seed)
    kafka.create(PARTITIONS, kafka.topic, kafka.labels)
    # With checkpoints this far apart, most kills destroy work that is not yet saved.
    flags = ["--labels-topic", kafka.labels, "--model", "qda", "--checkpoint-interval", 2]
    running = [kafka.worker(*flags) for _ in range(workers)]
    late = []
    for turn, fault in enumerate(faults):
        for worker in running:
            worker.wait_for("partitions")
        fresh = events[turn :: len(faults)]
        kafka.send([*map(sample_of, fresh), *JUNK])
        late += map(label_of, fresh)
        rng.shuffle(late)
        due, late = late[: len(late) // 2], late[len(late) // 2 :]
        kafka.send(due + due[:10], kafka.labels)
        time.sleep(rng.uniform(0, 0.3))
        victim = rng.randrange(workers)
        if fault == "kill":
            assert running[victim].popen.poll() is None, running[victim].log
            running[victim].kill()
            running[victim] = kafka.worker(*flags)
        elif fault == "freeze":
            _freeze(kafka, running[victim])
        else:
            kafka.broker.stop()
            kafka.broker.start()
    kafka.send(late, kafka.labels)
    kafka.wait_for_checkpoint(kafka.size(kafka.topic) + kafka.size(kafka.labels))
    for worker in running:
        worker.wait_for("partitions")
        worker.stop()
    assert_learnt(kafka.export(), events)
    return _check_outputs(kafka, junk=len(faults) * len(JUNK))


def _freeze(kafka, worker):
    """Until the others have taken over and read past it."""
    worker.popen.send_signal(signal.SIGSTOP)
    for partition in range(PARTITIONS):
        kafka.send([None], partition=partition)
    kafka.wait_for_checkpoint(kafka.size(kafka.topic) + kafka.size(kafka.labels))
    worker.popen.send_signal(signal.SIGCONT)


def _check_outputs(kafka, junk):
    """Every input has a prediction or a dead letter. Returns how many predictions were repeats."""
    inputs = {(r.partition, r.offset) for r in kafka.records(kafka.topic) if r.value is not None}
    predictions = kafka.documents(kafka.predictions)
    predicted = {(p["partition"], p["offset"]) for p in predictions}
    rejected = {(d["partition"], d["offset"]) for d in kafka.documents(kafka.dead_letters)}
    assert len(rejected) == junk
    assert predicted == inputs - rejected
    return len(predictions) - len(predicted)


def main():
    parser = argparse.ArgumentParser(description="The long form of the fault test.")
    parser.add_argument("--client", choices=CLIENTS, default=CLIENTS[0])
    parser.add_argument("--samples", type=int, default=100_000)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--workers", type=int, default=3)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    with (
        Broker() as broker,
        tempfile.TemporaryDirectory() as folder,
        Scene(broker, Path(folder), given.client) as kafka,
    ):
        repeats = survive_faults(kafka, given.samples, given.kills, given.workers, given.seed)
    print(
        f"passed: {given.samples:,} samples learnt exactly once through {given.kills} kills, "
        f"a freeze and a broker restart; {repeats:,} predictions were delivered again"
    )


if __name__ == "__main__":
    main()
