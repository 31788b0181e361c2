"""The daemon on Avro, Protobuf and JSON Schema, beside the same stream as plain JSON."""

import contextlib
import itertools
import json
import secrets

from benchmarks.daemon import FEW, cpu_seconds, daemon, on_a_broker
from benchmarks.timing import show
from consumers.kafka.clients import open_producer
from tests.kafka.apicurio import running_registry
from tests.kafka.serializers import FORMATS, as_json, payments, serialized


@on_a_broker
def formats(kafka, size=200_000):
    """Runs of two lengths part the cost of a record from that of starting."""
    events = payments(FEW)
    with running_registry() as url:
        streams = {"plain JSON": [(None, json.dumps(as_json(it)).encode()) for it in events]}
        for format in FORMATS:
            streams[format] = [(None, r.value) for r in serialized(events, format, format, url)]
        rates = {}
        for format, pairs in streams.items():
            few, many = (_seconds(kafka, pairs, count, url) for count in (FEW, size))
            rates[format] = (size - FEW) / (many - few)
    rows = [[name, f"{rate:,.0f}", rate / rates["plain JSON"]] for name, rate in rates.items()]
    title = f"Records per CPU second on {size:,} payments"
    show(title, ["values", "running", "÷ plain JSON"], rows)


def _seconds(kafka, pairs, count, url):
    name = secrets.token_hex(4)
    kafka.create(1, name)
    with contextlib.closing(open_producer(kafka.connection, 1_000_000)) as producer:
        producer.send(name, 0, list(itertools.islice(itertools.cycle(pairs), count)))
        producer.flush()
    flags = "--until-end", "--schema-registry", url
    seconds = cpu_seconds(daemon(kafka, name, name, "confluent", *flags))
    assert kafka.size(f"{name}-predictions") == count
    return seconds


PARTS = [formats]
