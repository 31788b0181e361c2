"""Fraud alerts from payments and their late chargebacks, on Apache Kafka: `make demo-kafka`.

docs/fraud.md walks through the same commands.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition

from examples.payments import PARTITIONS, PAYMENTS, write_payments
from tests.kafka.broker import Broker, NoBroker

TOPICS = "--topic payments --labels-topic chargebacks"
JOB = "--target outcome --default-label fine --max-wait 8s"
ALERTS_SHOWN = 10


def predictions(servers: str, *processes: subprocess.Popen[bytes]) -> Iterator[dict[str, Any]]:
    with closing(KafkaConsumer(bootstrap_servers=servers, auto_offset_reset="earliest")) as reader:
        reader.assign([TopicPartition("fraud-predictions", n) for n in range(PARTITIONS)])
        while not any(process.poll() for process in processes):
            for records in reader.poll(200).values():
                yield from (json.loads(record.value) for record in records)
    sys.exit("a command failed")


def watch(stream: Iterator[dict[str, Any]], frauds: set[str]) -> None:
    """Show the first alerts, and then how they compare with the frauds that were made up."""
    alerts, seen = set(), set()
    for prediction in islice(stream, PAYMENTS):
        if prediction["label"] is not None:  # as it is until the first waits end
            seen.add(prediction["id"])
        if prediction["label"] == "fraud":
            alerts.add(prediction["id"])
            if len(alerts) <= ALERTS_SHOWN:
                chance = prediction["probabilities"]["fraud"]
                print(f"  ALERT {prediction['id']}: {chance:.0%} likely to be fraud", flush=True)
    print(
        f"\nOnce it had begun to learn, the model saw {len(seen):,} payments with "
        f"{len(seen & frauds)} frauds. It raised {len(alerts)} alerts, and "
        f"{len(alerts & frauds)} of them were frauds.\n"
    )


def demonstrate(servers: str, threshold: str, folder: Path, stack: ExitStack) -> None:
    def start(command: str) -> subprocess.Popen[bytes]:
        arguments = [*command.split(), "--bootstrap-servers", servers]
        print("\n$ streamgda", *arguments, flush=True)
        program = Path(sys.executable).with_name("streamgda")
        process = stack.enter_context(subprocess.Popen([program, *arguments], cwd=folder))
        stack.callback(process.kill)
        return process

    frauds = write_payments(folder / "payments.jsonl")
    partitions = {"payments": PARTITIONS, "chargebacks": 1, "fraud-predictions": PARTITIONS}
    with KafkaAdminClient(bootstrap_servers=servers) as admin:
        admin.create_topics({name: {"num_partitions": n} for name, n in partitions.items()})
    worker = start(f"consume {TOPICS} --group fraud {JOB} --threshold fraud={threshold}")
    feeder = start(f"produce payments.jsonl {TOPICS} --pace 1 --new-timestamps")
    watch(predictions(servers, worker, feeder), frauds)
    worker.terminate()
    if worker.wait() or start("export --group fraud --output fraud.gda").wait():
        sys.exit(1)


def main(threshold: str = "0.2") -> None:
    print("Starting Apache Kafka on loopback. The first run downloads it.", flush=True)
    try:
        with Broker() as broker, tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            demonstrate(broker.address, threshold, Path(folder), stack)
    except NoBroker as reason:
        sys.exit(str(reason))


if __name__ == "__main__":
    main(*sys.argv[1:])
