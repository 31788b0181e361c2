"""Workers and brokers fail, and the settings change, while samples, labels and odd records arrive.

The tests run a short form on one broker. The long one, on three, is:

    python -m tests.kafka.faults --client kafka-python [--keyed-apart]
"""

import argparse
import random
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.kafka.broker import Broker
from tests.kafka.harness import (
    CLIENTS,
    SOON_REPLACED,
    Scene,
    assert_learnt,
    label_of,
    labelled,
    sample_of,
    wait_until,
)

PARTITIONS = 4
FAULTS = ["kill", "broker", "freeze", "kill", "stop", "kill", "kill", "broker", "kill", "kill"]
JUNK = [b'{"cut": ', b"\xff\xfe"]
MINUTE = 60_000
LONGEST_DELAY, MAX_WAIT = 3, 10  # turns, each a minute on the stream's clock
DEFAULT = "a"


class Traffic:
    """Sends the stream turn by turn, and keeps what should come of it.

    Keyed apart, samples have a card as their key and labels their id, the topics are partitioned
    differently, and the default class is never labelled.
    """

    def __init__(self, kafka, rng, keyed_apart):
        self.kafka, self.rng, self.keyed_apart = kafka, rng, keyed_apart
        self.now = round(time.time() * 1000) - 24 * 60 * MINUTE
        self.late, self.bad_samples, self.bad_labels = [], 0, 0
        kafka.create(PARTITIONS)
        kafka.create(PARTITIONS - keyed_apart, kafka.labels)

    def turn(self, events, burst=0):
        self.now += MINUTE
        wide = {"id": f"wide-{self.now}", "x0": 0.5, "trace": list(range(3000))}
        bad = [*JUNK, wide, *[b"junk"] * burst]
        self._send(self.kafka.topic, [*map(sample_of, events)], bad)
        self.bad_samples += len(bad)
        for event in events:
            if not (self.keyed_apart and event["label"] == DEFAULT):
                delay = self.rng.randint(0, LONGEST_DELAY)
                self.late.append((self.now + delay * MINUTE, label_of(event)))
        due = [label for when, label in self.late if when <= self.now]
        self.late = [pair for pair in self.late if pair[0] > self.now]
        self.rng.shuffle(due)
        stray = {"id": f"nobody-{self.now}", "label": "b"}
        self._send(self.kafka.labels, due + due[:10], [b'{"cut": ', stray])
        self.bad_labels += 1

    def finish(self):
        """Send the last labels, and end every wait. Returns further samples that must be learnt.

        A wrong timestamp beside a gap counts as after it, so it takes a second gap to end its wait.
        """
        for _ in range(LONGEST_DELAY):
            self.turn([])
        if not self.keyed_apart:
            return []
        first, second = (labelled(100 * PARTITIONS, seed) for seed in (10**6, 10**6 + 1))
        for wave in (first, second):
            self.now += 2 * MAX_WAIT * MINUTE
            for start in range(0, len(wave), 100):  # too few at a time to get wrong timestamps
                self._send(self.kafka.topic, [*map(sample_of, wave[start : start + 100])], [])
        return [event | {"label": DEFAULT} for event in first]

    def _send(self, topic, good, bad):
        records = list(good)
        for record in bad:
            records.insert(self.rng.randint(0, len(records)), record)
        times = [self.now + (topic == self.kafka.labels)] * len(records)
        if len(good) > 100:  # far ahead, just past the wait, in microseconds and in seconds
            now = self.now
            for wrong in (now + 43_200 * MINUTE, now + 40 * MINUTE, now * 1000, now // 1000):
                times[self.rng.randrange(len(times))] = wrong
        keys = None
        if self.keyed_apart and topic == self.kafka.topic:
            keys = [f"card-{self.rng.randrange(500)}".encode() for _ in records]
        self.kafka.send(records, topic, times=times, keys=keys)


class Group:
    """The workers, and what can befall them."""

    def __init__(self, kafka, rng, size, flags):
        self.kafka, self.rng, self.flags = kafka, rng, flags
        self.workers = [kafka.worker(*flags) for _ in range(size)]
        self.down = None

    def wait(self):
        for worker in self.workers:
            worker.wait_for("partitions")
            assert worker.popen.poll() is None, worker.log

    def kill(self):
        self._replace(self.rng.randrange(len(self.workers)), "kill")

    def stop(self):
        self._mend()  # or the stop may be abandoned
        self._replace(self.rng.randrange(len(self.workers)), "stop")

    def _replace(self, number, how):
        assert self.workers[number].popen.poll() is None, self.workers[number].log
        getattr(self.workers[number], how)()
        self.workers[number] = self.kafka.worker(*self.flags)

    def freeze(self):
        """Until the others have taken over and read past it."""
        frozen = self.rng.choice(self.workers).popen
        frozen.send_signal(signal.SIGSTOP)
        for partition in range(PARTITIONS):
            self.kafka.send([None], partition=partition)
        self.catch_up()
        frozen.send_signal(signal.SIGCONT)

    def broker(self):
        """Kill the leader of a partition. In a cluster it stays down, and another takes over."""
        self._mend()
        topic = self.rng.choice([self.kafka.state, self.kafka.topic, "__consumer_offsets"])
        leader = self._partitions(topic)[0]["leader_id"]
        self.down = self.kafka.broker.nodes[leader - 1]
        self.kafka.broker.stop(self.down)
        if len(self.kafka.broker.nodes) == 1:
            self._mend()

    def _mend(self):
        if self.down:
            self.kafka.broker.start(self.down)
            self.down = None
            copies = len(self.kafka.broker.nodes)
            topics = self.kafka.state, self.kafka.topic, self.kafka.labels, "__consumer_offsets"
            wait_until(
                lambda: all(len(p["isr_nodes"]) == copies for p in self._partitions(*topics)),
                "every replica to catch up",
            )

    def _partitions(self, *topics):
        with self.kafka.admin() as admin:
            return [p for topic in admin.describe_topics(list(topics)) for p in topic["partitions"]]

    def catch_up(self):
        cluster = self.kafka.cluster
        ends = cluster.ends(cluster.topic(self.kafka.topic).topic_partitions)

        def is_saved():
            saved = cluster.committed(self.kafka.group, ends)
            return all(saved.get(tp, 0) >= end for tp, end in ends.items())

        wait_until(is_saved, "a checkpoint at the end")

    def finish(self):
        self._mend()
        self.catch_up()
        self.wait()
        for worker in self.workers:
            worker.stop()
        return self.kafka.consume(*self.flags)


def survive_faults(kafka, samples, faults, workers, seed, keyed_apart=False):
    """Returns how many predictions were delivered again."""
    rng = random.Random(seed)
    plan = [FAULTS[n % len(FAULTS)] for n in range(faults)]
    rng.shuffle(plan)
    events, traffic = labelled(samples, seed), Traffic(kafka, rng, keyed_apart)
    # With checkpoints this far apart, most kills destroy work that is not yet saved.
    flags = ["--labels-topic", kafka.labels, "--model", "qda", "--checkpoint-interval", 2]
    flags += ["--max-wait", f"{MAX_WAIT}m", *SOON_REPLACED]
    if keyed_apart:
        flags += ["--default-label", DEFAULT]
    group = Group(kafka, rng, workers, flags)
    for turn, fault in enumerate(plan):
        if turn == faults // 2:  # from here on, each worker that is replaced has the new settings
            group.flags = [*flags, "--model", "lda", "--regularization", 2]
            group.kill()
        group.wait()
        traffic.turn(events[turn::faults], burst=3000 * (turn == faults // 3))
        time.sleep(rng.uniform(0, 0.3))
        print(f"fault {turn + 1}: {fault}", flush=True)
        getattr(group, fault)()
    events += traffic.finish()
    summary = group.finish()
    model = kafka.export()
    assert_learnt(model, events)
    assert (model.regularization, list(summary["models"])) == (2, ["qda", "lda"])
    assert summary["learned"] == len(events)
    return _check_outputs(kafka, traffic)


def _check_outputs(kafka, traffic):
    """Each bad record has a dead letter, and each other sample a prediction."""
    inputs = {(r.partition, r.offset) for r in kafka.records(kafka.topic) if r.value is not None}
    predictions = kafka.documents(kafka.predictions)
    predicted = {(p["partition"], p["offset"]) for p in predictions}
    letters = {
        (d["topic"], d["partition"], d["offset"]): d["kind"]
        for d in kafka.documents(kafka.dead_letters)
    }
    rejected = {(partition, offset) for topic, partition, offset in letters if topic == kafka.topic}
    assert len(rejected) == traffic.bad_samples, Counter(letters.values())
    # Among a partition's first few, a wide sample is predicted before it proves to be odd.
    wide = {key[1:] for key, kind in letters.items() if kind == "too_wide" and key[2] < 20}
    assert predicted - wide == inputs - rejected
    kinds = Counter(kind for (topic, *_), kind in letters.items() if topic == kafka.labels)
    assert kinds["not_json"] == traffic.bad_labels, kinds
    return len(predictions) - len(predicted)


def main():
    parser = argparse.ArgumentParser(description="The long form of the fault test.")
    parser.add_argument("--client", choices=CLIENTS, default=CLIENTS[0])
    parser.add_argument("--samples", type=int, default=100_000)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--workers", type=int, default=3)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keyed-apart", action="store_true", help="and with a default label")
    given = parser.parse_args()
    with (
        Broker(nodes=3) as broker,
        tempfile.TemporaryDirectory() as folder,
        Scene(broker, Path(folder), given.client) as kafka,
    ):
        repeats = survive_faults(
            kafka, given.samples, given.faults, given.workers, given.seed, given.keyed_apart
        )
    print(
        f"passed: {given.samples:,} samples learnt exactly once through {given.faults} faults; "
        f"{repeats:,} predictions were delivered again"
    )


if __name__ == "__main__":
    main()
