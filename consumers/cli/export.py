"""`streamgda export`"""

import logging
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from consumers.cli.kafka_options import ConnectionOptions, StateTopic
from consumers.worker.job import state_topic_of
from streamgda.errors import SettingsError

log = logging.getLogger(__name__)


def export(
    ctx: Context,
    kafka: ConnectionOptions,
    group: Annotated[str, Option("--group", help="The group that learns.", metavar="GROUP")],
    output: Annotated[
        list[Path], Option(help="The model file to write: one for each --model.", metavar="FILE")
    ],
    model: Annotated[
        list[str] | None,
        Option(help="Which of the group's models. Default: its first. Repeatable.", metavar="NAME"),
    ] = None,
    state_topic: StateTopic = None,
) -> None:
    """Write what a group had learnt at its last checkpoints to model files."""
    from consumers.kafka.cluster import Cluster
    from consumers.state.export import read_group

    # A settings file that `consume` shares lists all models, whichever are to be exported.
    source = ctx.get_parameter_source("model")
    if model and len(model) > len(output) and source and source.name == "COMMANDLINE":
        raise SettingsError("give one --output for each --model, in the same order")
    if len({path.resolve() for path in output}) < len(output):
        raise SettingsError("each --output needs a file of its own")
    with Cluster(kafka.build()) as cluster:
        models = read_group(cluster, group, state_topic or state_topic_of(group)).models
    names = (model or list(models))[: len(output)]
    if absent := [name for name in names if name not in models]:
        raise SettingsError(f"the group {group!r} learns {', '.join(models)}, and not {absent[0]}")
    if len(names) < len(output):
        raise SettingsError(f"there are more --output files than models: {', '.join(names)}")
    for name, path in zip(names, output, strict=True):
        for note in models[name].notes:
            log.warning("%s", note)
        models[name].save(path)
        log.info("wrote %s, learnt from %s samples, to %s", name, f"{models[name].samples:,}", path)
