"""What the drift monitor, the class figures and the worker's metrics cost, in CPU time."""

import logging
import sys
import time
from contextlib import ExitStack
from functools import partial
from unittest import mock

from benchmarks import replay
from benchmarks.timing import numeric_streams, race, show, with_mean
from consumers.worker.status import Status
from streamgda import LDA
from streamgda.events.blocks import Record
from streamgda.events.fields import Fields
from streamgda.stream.drift.monitor import Monitor
from streamgda.stream.metrics.ranking import Ranking
from streamgda.stream.processor import Processor

WITHOUT = """
from consumers.cli import main
import consumers.cli.replay as command

def prepare_process(prepare=command.prepare_process):
    prepare()
    from streamgda.stream.drift.monitor import Monitor
    from streamgda.stream.metrics.ranking import Ranking
    Monitor.observe = Ranking.update = lambda *_: None

command.prepare_process = prepare_process
main()
"""


def monitoring_in_replay(rows=replay.ROWS):
    found = []
    with replay.scratch_file() as file:
        for name in numeric_streams():
            _, header, table, _ = replay.as_lines(name)
            options = replay.replay(replay.write(file, header, table, rows))[1:]
            programs = WITHOUT, "from consumers.cli import main; main()"
            bare, full = (replay.measure([sys.executable, "-c", p, *options], 2) for p in programs)
            found.append([name, bare.cpu, full.cpu, full.cpu / bare.cpu])
    header = ["stream", "without, CPU s", "with, CPU s", "÷"]
    show(f"Monitoring in a replay of {rows:,} rows, whole process", header, with_mean(found))


def _nothing(*_):
    pass


def _worker(records, batch, watched):
    """A worker's loop without Kafka, whose own work would hide part of the cost."""
    processor, status = Processor({"lda": LDA()}, Fields("label")), Status(1e9)
    parts = {0: processor.new_partition(seeded=True)}

    def work():
        with ExitStack() as stack:
            for owner, name in () if watched else ((Monitor, "observe"), (Ranking, "update")):
                stack.enter_context(mock.patch.object(owner, name, _nothing))
            for start in range(0, len(records), batch):
                for events in processor.decode(records[start : start + batch]):
                    result = processor.process(events, parts[0])
                    if watched:
                        status.served(result)
            status.update(parts, {})

    return work


def monitoring_in_worker():
    logging.getLogger("consumers").setLevel(logging.ERROR)
    found = []
    for name in numeric_streams()[::5]:
        values, now = [line.encode() for line in replay.as_lines(name)[3]], int(1000 * time.time())
        for batch, size in ((1, 1000), (30, 20_000), (2000, 100_000)):
            records = [Record("t", 0, n, now, None, values[n % len(values)]) for n in range(size)]
            entrants = {on: partial(_worker, records, batch, on) for on in (False, True)}
            bare, full = (
                1e6 * best / size for best in race(entrants, clock=time.process_time).values()
            )
            found.append([f"{name}, batches of {batch:,}", bare, full, full / bare])
    header = ["stream", "without, µs a record", "with", "÷"]
    show("Monitoring in a worker, leaving out Kafka and the output", header, found)


PARTS = [monitoring_in_replay, monitoring_in_worker]
