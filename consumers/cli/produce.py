"""`streamgda produce`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from consumers.cli.kafka_options import ConnectionOptions
from consumers.cli.playing import FileOptions
from consumers.cli.registry import RegistryOptions


def produce(
    file: Annotated[str, Argument(help="Anything that `replay` reads, or - for standard input.")],
    kafka: ConnectionOptions,
    schemas: RegistryOptions,
    reading: FileOptions,
    topic: Annotated[str, Option("--topic", help="Created if it is missing.", metavar="TOPIC")],
    labels_topic: Annotated[
        str | None,
        Option(help="Where a recording's labels go, or a dump's of that name.", metavar="TOPIC"),
    ] = None,
    key: Annotated[str | None, Option(help="Key records by this field.", metavar="NAME")] = None,
    partitions: Annotated[int, Option(help="Of a topic that has to be created.", min=1)] = 1,
    pace: Annotated[
        float | None, Option(help="1 plays a recording at its own pace, 2 twice as fast.")
    ] = None,
    rate: Annotated[float | None, Option(help="Records a second. Default: full speed.")] = None,
    new_timestamps: Annotated[
        bool, Option("--new-timestamps", help="Stamp a recording with the time of sending.")
    ] = False,
) -> None:
    """Send a file's rows to a topic as JSON, or play a recording back."""
    from consumers.kafka.cluster import Cluster
    from consumers.tools.produce import Pace, Sending, play, rehearse
    from streamgda.files.base import Expected
    from streamgda.files.source import open_source

    connection, dialect, registry = kafka.build(), reading.build(), schemas.build()
    if registry is not None:
        registry.patience = connection.timeout
    timing = Pace(pace, rate)
    sending = Sending(topic, labels_topic, key, partitions, new_timestamps, timing, registry)
    expected = Expected(header=[key], exact=[key]) if key else None
    if file != "-" and Path(file).is_file():  # sending half and then all would repeat records
        with open_source(file, dialect, expected) as source:
            rehearse(source, sending)
    with open_source(file, dialect, expected) as source, Cluster(connection) as cluster:
        play(source, cluster, sending)
