"""`streamgda record`"""

import logging
from typing import Annotated

from typer import Option

from consumers.cli.kafka_options import ConnectionOptions, StartOption, read_start, read_time
from consumers.cli.registry import RegistryOptions
from streamgda.errors import SettingsError

log = logging.getLogger(__name__)


def record(
    kafka: ConnectionOptions,
    schemas: RegistryOptions,
    topic: Annotated[str, Option("--topic", help="The topic to save.", metavar="TOPIC")],
    output: Annotated[
        str, Option(help="A name in .gz is compressed; - is standard output.", metavar="FILE")
    ],
    labels_topic: Annotated[
        str | None, Option(help="A topic of labels to save with it.", metavar="TOPIC")
    ] = None,
    partition: Annotated[
        list[int] | None, Option(help="Only this partition. Repeatable.", min=0)
    ] = None,
    start: StartOption = "earliest",
    end: Annotated[str | None, Option(help="Stop before this time.", metavar="TIME")] = None,
    start_offset: Annotated[int, Option(help="Start here in each partition.", min=0)] = 0,
    end_offset: Annotated[int | None, Option(help="Stop before this offset.", min=0)] = None,
    count: Annotated[int | None, Option(help="Stop after this many records.", min=1)] = None,
    wait: Annotated[
        bool, Option("--wait", help="Wait for new records, until a bound or Ctrl-C.")
    ] = False,
) -> None:
    """Save a topic to a file that `replay` and `produce` read."""
    from consumers.kafka.cluster import Cluster
    from consumers.signals import stop_requests
    from consumers.tools.record import Span, save_span
    from streamgda.files.recording import write_recording

    until = None if end is None else read_time("--end", end)
    span = Span(read_start(start), until, start_offset, end_offset, count, wait)
    if topic == labels_topic:
        raise SettingsError("--labels-topic must differ from --topic")
    registry = schemas.build()
    with Cluster(kafka.build()) as cluster:
        topics = [cluster.topic(name) for name in (topic, labels_topic) if name is not None]
        if partition and max(partition) >= topics[0].partitions:
            raise SettingsError(f"{topic} has partitions 0 to {topics[0].partitions - 1}")
        tps = [
            p
            for t in topics
            for p in t.topic_partitions
            if not partition or p.partition in partition
        ]
        recording = write_recording(output, topic, labels_topic, registry)
        with stop_requests() as stop, recording as write:
            saved = save_span(cluster, tps, span, stop, write, registry is not None)
    log.info("saved %s records to %s", f"{saved:,}", output)
