"""The daemon on a real broker: throughput beside its peers, latency, scaling and memory."""

import compileall
import contextlib
import functools
import gc
import itertools
import json
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

from benchmarks.timing import show
from consumers.kafka.clients import TopicPartition, open_consumer, open_producer
from consumers.kafka.compacted import ensure_compacted
from consumers.state.formats import Origin, Snapshot
from consumers.state.replicas import Replicas
from consumers.state.store import Checkpoint, SnapshotChain, WritableStore
from streamgda import LDA, QDA, AdaptiveGDA
from streamgda.events.blocks import Record
from streamgda.events.fields import Fields
from streamgda.stream.processor import Processor
from tests import datasets
from tests.kafka.broker import Broker, NoBroker
from tests.kafka.harness import CLIENTS, ROOT, STREAMGDA, Scene, label_of, sample_of

PEERS = Path(__file__).with_name("peers")
QUIX = ROOT / ".venv-quix"  # its pins do not fit ours
STREAM = "elec2" if datasets.find("elec2") else "phishing"
FEW = 1000  # a run this short is all start-up
MANY = 400_000
REPEATS = 3


def events(count):
    rows = itertools.islice(itertools.cycle(datasets.samples(STREAM)), count)
    return ({"id": n, **x, "label": str(y)} for n, (x, y) in enumerate(rows))


def clouds(count):
    matrix, labels = datasets.clouds(count, 16, 10)
    rows = zip(datasets.as_dicts(matrix.round(4)), labels.tolist(), strict=True)
    return ({"id": n, **x, "label": f"class {y}"} for n, (x, y) in enumerate(rows))


def on_a_broker(part):
    @functools.wraps(part)
    def run():
        try:
            broker = Broker()
        except NoBroker as reason:
            print(f"\nThe daemon's {part.__name__} was not measured. {reason}")
            return
        with (
            broker,
            tempfile.TemporaryDirectory() as folder,
            Scene(broker, Path(folder), "confluent") as kafka,
        ):
            part(kafka)

    return run


def cpu_seconds(*processes):
    """Wait for processes, and return the CPU time that they and their threads took."""
    total = 0.0
    for process in processes:
        _, status, usage = os.wait4(process.popen.pid, 0)
        assert status == 0, process.log
        total += usage.ru_utime + usage.ru_stime
    return total


def daemon(kafka, topic, group, client, *flags):
    given = ["--topic", topic, "--group", group, "--target", "label", "--client", client]
    return kafka.spawn([*STREAMGDA, "consume", *kafka.flags, *given, *flags])


def quix_python():
    python, ready = QUIX / "bin" / "python", QUIX / "ready"
    if not ready.exists():
        subprocess.run([sys.executable, "-m", "venv", QUIX], check=True)
        wanted = ["quixstreams==3.28.*", "river==0.28.*"]
        subprocess.run([python, "-m", "pip", "install", "-q", *wanted], check=True)
        ready.touch()
    return python


@on_a_broker
def throughput(kafka, size=MANY):
    title = f"Records per CPU second on {size:,} of {STREAM}"
    _compare(kafka, title, events, size, first=0)


@on_a_broker
def ten_classes(kafka, size=MANY // 2):
    title = f"Records per CPU second on {size:,} of 16 features and 10 classes"
    _compare(kafka, title, clouds, size, first=2)


def _compare(kafka, title, stream, size, first):
    """Runs of two lengths part the cost of a record from that of starting."""
    for package in ("streamgda", "consumers"):  # as installing does, and did for the peers
        compileall.compile_dir(ROOT / package, quiet=1)
    topics = {FEW: f"{kafka.topic}-few", size: f"{kafka.topic}-many"}
    for count, topic in topics.items():
        kafka.send(stream(count), topic)

    def ours(client, *flags):
        return lambda topic, name, _: daemon(kafka, topic, name, client, "--until-end", *flags)

    def peer(python, script):
        return lambda topic, name, count: kafka.spawn(
            [python, PEERS / script, kafka.broker.address, topic, f"{name}-predictions", count],
            cwd=kafka.folder,
        )

    runs = {
        "bare kafka-python loop": peer(sys.executable, "bare_loop.py"),
        "consume": ours("kafka-python"),
        "Quix Streams, Hoeffding tree": peer(quix_python(), "quix_tree.py"),
        "consume --client confluent": ours("confluent"),
        "the same, --model adaptive": ours("confluent", "--model", "adaptive"),
    }
    runs = dict(list(runs.items())[first:])
    seconds = {(label, count): [] for label in runs for count in topics}
    for _, label, count in itertools.product(range(REPEATS), runs, topics):
        name = secrets.token_hex(4)
        kafka.create(1, f"{name}-predictions")
        seconds[label, count].append(cpu_seconds(runs[label](topics[count], name, count)))
        assert kafka.size(f"{name}-predictions") == count, label
    rows = []
    for n, label in enumerate(runs, first):
        few, many = (statistics.median(seconds[label, count]) for count in topics)
        rates = np.array([(size - FEW) / (many - few), size / many])
        if n in (0, 2):
            peer_rates = rates
        cells = [
            f"{rate:,.0f} ({rate / of:.2f}x)" for rate, of in zip(rates, peer_rates, strict=True)
        ]
        rows.append([label, *cells])
    show(title, ["", "running", "with start-up"], rows)


@on_a_broker
def latency(kafka, seconds=30, rate=1000):
    rows = []
    gc.freeze()  # a full collection in this process would pass for the worker's delay
    for client in CLIENTS:
        name = secrets.token_hex(4)
        kafka.create(1, name)
        worker = daemon(kafka, name, name, client)
        worker.wait_for("reading partitions")
        delays = _delays(kafka, name, rate * (seconds + 2), rate)[2 * rate :] * 1000
        worker.stop()
        rows.append([client, *(f"{np.percentile(delays, p):.1f}" for p in (50, 99, 100))])
    title = f"Milliseconds from event to prediction, {rate:,} a second for {seconds} s"
    show(f"{title}", ["client", "median", "p99", "longest"], rows)


def _delays(kafka, name, count, rate):
    """From when each event was due to be sent until its prediction was read."""
    values = [json.dumps(event).encode() for event in events(count)]
    due, arrived = time.monotonic() + 1 + np.arange(count) / rate, []

    def feed():
        with contextlib.closing(open_producer(kafka.connection, 10**6)) as producer:
            for value, moment in zip(values, due, strict=True):
                time.sleep(max(0, moment - time.monotonic()))
                producer.send(name, 0, [(b"key", value)])
            producer.flush()

    feeder = threading.Thread(target=feed)
    feeder.start()
    with contextlib.closing(open_consumer(kafka.connection)) as consumer:
        consumer.start({TopicPartition(f"{name}-predictions", 0): 0})
        while len(arrived) < count:
            assert time.monotonic() < due[-1] + 60, "predictions stopped coming"
            for records in consumer.poll(0.1).values():
                arrived += [time.monotonic()] * len(records)
    feeder.join()
    return np.array(arrived) - due


@on_a_broker
def scaling(kafka, size=MANY):
    rows = []
    for client in CLIENTS:
        (few, _), (one, memory) = (_shared_run(kafka, client, 1, n) for n in (FEW, size))
        (few_two, _), (two, _) = (_shared_run(kafka, client, 2, n) for n in (FEW, size))
        costs = [f"{cpu / (size - FEW) * 1e6:.1f}" for cpu in (one - few, two - few_two)]
        rows.append([client, *costs, f"{memory:.0f}"])
    title = f"CPU µs a record on 4 partitions of {STREAM}"
    show(title, ["client", "one worker", "two workers", "one worker's MB"], rows)


def _shared_run(kafka, client, count, size):
    """The records come once all workers have partitions, so that each does its share."""
    name = secrets.token_hex(4)
    kafka.create(4, name)
    workers = [daemon(kafka, name, name, client) for _ in range(count)]
    for worker in workers:
        worker.wait_for("reading partitions")
    kafka.send(events(size), name)
    memory = workers[0].megabytes()
    while kafka.size(f"{name}-predictions") < size:
        time.sleep(0.2)
        memory = max(memory, workers[0].megabytes())
    for worker in workers:
        worker.popen.terminate()
    return cpu_seconds(*workers), memory


@on_a_broker
def keyed_apart(kafka, size=MANY // 4, partitions=4):
    stream, rows = list(events(size)), []
    cards = [b"%d" % (n % 997) for n in range(size)]
    for every in (1, 100):
        costs = []
        for keys in (None, cards):
            name = secrets.token_hex(4)
            kafka.create(partitions, name, f"{name}-labels")
            kafka.send(map(sample_of, stream), name, times=range(1, size + 1), keys=keys)
            labels, times = map(label_of, stream[::every]), range(1000, size + 1000, every)
            kafka.send(labels, f"{name}-labels", times=times)
            flags = "--labels-topic", f"{name}-labels", "--until-end"
            costs.append(cpu_seconds(daemon(kafka, name, name, "confluent", *flags)) / size)
        rows.append([f"1 in {every}", *(f"{cost * 1e6:.1f}" for cost in costs)])
    title = f"CPU µs a sample with late labels, on {partitions} partitions, with start-up"
    show(title, ["labelled", "keys agree", "keyed apart"], rows)


@on_a_broker
def following(kafka):
    shapes = [(LDA, 8, 2), (AdaptiveGDA, 8, 2), (QDA, 54, 7), (LDA, 512, 100)]
    rows = []
    for kind, features, classes in shapes:
        processor = Processor({"model": kind()}, Fields("label"))
        partition = processor.new_partition(seeded=True)
        matrix, labels = datasets.clouds(2000, features, classes)
        rows_with_labels = zip(datasets.as_dicts(matrix), labels.tolist(), strict=True)
        values = [json.dumps(x | {"label": y}).encode() for x, y in rows_with_labels]
        records = [Record("t", 0, n, n, None, value) for n, value in enumerate(values)]
        for batch in processor.decode(records):
            processor.process(batch, partition)
        part = partition.to_bytes()
        costs = [_follow(kafka, processor, part, records[:1], count) for count in (4, 16, 64)]
        shape = f"{kind.__name__}, {features} features, {classes} classes"
        rows.append([shape, f"{len(part) / 1000:,.0f}", *(f"{1000 * c:,.0f}" for c in costs)])
    title = "CPU ms for a worker to read and merge new snapshots of every partition (one in 5 s)"
    show(title, ["model", "snapshot kB", "4 partitions", "16", "64"], rows)


def _follow(kafka, processor, part, sample, partitions):
    name = secrets.token_hex(4)
    topic = ensure_compacted(kafka.cluster, name, 1)
    with (
        contextlib.closing(open_producer(kafka.connection, 10**6)) as producer,
        contextlib.closing(WritableStore(kafka.cluster, topic, name, producer, 10**6)) as store,
    ):
        store.begin(
            Origin(
                id="0",
                settings={},
                starts={},
                state_partitions=1,
                first_state=part,
                model_digest=None,
            )
        )
        chains, costs = [SnapshotChain(store.origin, n) for n in range(partitions)], []
        followed = Replicas(store)
        for turn in range(REPEATS):
            snapshot = Snapshot(origin="0", offsets={"t": turn}, state=part, waiting=[])
            store.save([Checkpoint(chain, snapshot, b"", True) for chain in chains])
            started = time.process_time()
            store.prune(chains)
            followed.refresh()
            processor.serve([replica.partition for replica in followed.values()])
            for batch in processor.decode(sample):  # the first prediction factorises the merge
                processor.process(batch, followed[0].partition)
            costs.append(time.process_time() - started)
    return statistics.median(costs)


PARTS = [throughput, ten_classes, latency, scaling, keyed_apart, following]
