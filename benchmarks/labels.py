"""What the processor costs a record, with labels that come along, late or by default."""

import json
import time
from functools import partial

from benchmarks.timing import race, show
from streamgda import LDA
from streamgda.events.blocks import Record
from streamgda.events.fields import Fields
from streamgda.stream.processor import Processor
from streamgda.stream.rules import Rules
from tests.datasets import as_dicts, clouds

LATENESS = 5000  # samples, which come one a second
BATCHES = (20, 500, 4000)


def _records(size, how):
    matrix, labels = clouds(size, 10, 2)
    labels, found = labels.tolist(), []

    def add(topic, n, key, value):
        data = json.dumps(value).encode()
        found.append(Record(topic, 0, len(found), 1000 * n, str(key).encode(), data))

    for n, x in enumerate(as_dicts(matrix.round(4))):
        add("events", n, n, x | {"label": labels[n]} if how == "in the event" else x)
        early = n - LATENESS
        if early >= 0 and (how == "late" or (how == "by default" and labels[early])):
            add("labels", n, early, {"label": labels[early]})
    return found


def _worker(records, batch, rules):
    """A worker's loop without Kafka: decode, process, and keep the journal for checkpoints."""
    processor = Processor({"lda": LDA()}, Fields("label"), rules, labels_topic="labels")
    partition = processor.new_partition(seeded=True)
    partition.waiting.checkpoint()

    def work():
        for start in range(0, len(records), batch):
            for events in processor.decode(records[start : start + batch]):
                processor.process(events, partition)

    return work


def late_labels(size=40_000):
    found = []
    for how in ("in the event", "late", "by default"):
        records = _records(size, how)
        rules = Rules(2 * LATENESS, default_label=0 if how == "by default" else None)
        entrants = {batch: partial(_worker, records, batch, rules) for batch in BATCHES}
        seconds = race(entrants, clock=time.process_time)
        found.append([how, *(1e6 * seconds[batch] / len(records) for batch in BATCHES)])
    header = ["labels", *(f"batches of {batch:,}" for batch in BATCHES)]
    show("CPU µs a record through the processor: LDA, 10 features, 2 classes", header, found)


PARTS = [late_labels]
