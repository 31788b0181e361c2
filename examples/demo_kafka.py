"""A real stream through Apache Kafka and the daemon, and the model back out: `make demo-kafka`."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition

from examples.segments import write_segments
from streamgda import load
from tests.kafka.broker import Broker, NoBroker

SHOWN_EVERY = 100


def predictions(servers: str, worker: subprocess.Popen[bytes]) -> Iterator[dict[str, Any]]:
    with closing(KafkaConsumer(bootstrap_servers=servers, auto_offset_reset="earliest")) as reader:
        reader.assign([TopicPartition("demo-predictions", 0)])
        while worker.poll() is None:
            for records in reader.poll(200).values():
                yield from (json.loads(record.value) for record in records)
    sys.exit("the worker stopped early")


def demonstrate(servers: str, folder: Path, stack: ExitStack) -> None:
    def start(command: str, options: str) -> subprocess.Popen[bytes]:
        arguments = [command, *options.split(), "--bootstrap-servers", servers]
        print("\n$ streamgda", *arguments, flush=True)
        process = subprocess.Popen(
            [Path(sys.executable).with_name("streamgda"), *arguments], cwd=folder
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        return process

    rows = write_segments(folder / "segments.csv")
    with KafkaAdminClient(bootstrap_servers=servers) as admin:
        admin.create_topics(["segments", "demo-predictions"])
    worker = start("consume", "--topic segments --group demo --target segment --model adaptive")
    start("produce", "segments.csv --topic segments --rate 200")
    for count, prediction in enumerate(predictions(servers, worker), 1):
        if count % SHOWN_EVERY == 0:
            label = prediction["label"]
            chance = prediction["probabilities"][label]
            print(f"  offset {prediction['offset']:>5}: {label:<10} {chance:4.0%}", flush=True)
        if count == rows:
            break
    worker.terminate()
    if worker.wait() or start("export", "--group demo --output demo.gda").wait():
        sys.exit(1)
    model = load(folder / "demo.gda")
    print(f"\nload('demo.gda') has learnt {model.samples:,} samples of {', '.join(model.classes)}")


def main() -> None:
    print("Starting Apache Kafka on loopback. The first run downloads it.", flush=True)
    try:
        with Broker() as broker, tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            demonstrate(broker.address, Path(folder), stack)
    except NoBroker as reason:
        sys.exit(str(reason))


if __name__ == "__main__":
    main()
