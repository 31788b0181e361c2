"""`streamgda export`"""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from consumers.cli.options import Kind
from consumers.cli.settings import ConnectionOptions, StateTopic
from consumers.worker.job import state_topic_of
from streamgda.errors import SettingsError

log = logging.getLogger(__name__)


def export(
    kafka: ConnectionOptions,
    group: Annotated[str, Option("--group", help="The group that learns.", metavar="GROUP")],
    output: Annotated[Path, Option(help="The model file to write.", metavar="FILE")],
    model: Annotated[
        list[Kind] | None, Option(help="Which of the group's models. Default: its first.")
    ] = None,
    state_topic: StateTopic = None,
) -> None:
    """Write what a group had learnt at its last checkpoints to a model file."""
    from consumers.kafka.cluster import Cluster
    from consumers.state.export import export_models, open_group

    topic = state_topic or state_topic_of(group)
    with Cluster(kafka.build()) as cluster, open_group(cluster, group, topic) as (store, origin):
        models = export_models(store, origin)
    name = model[0].value if model else next(iter(models))
    if name not in models:
        raise SettingsError(f"the group {group!r} learns {', '.join(models)}, and not {name}")
    for note in models[name].notes:
        log.warning("%s", note)
    models[name].save(output)
    log.info("wrote %s, learnt from %s samples, to %s", name, f"{models[name].samples:,}", output)
