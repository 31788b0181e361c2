"""`streamgda inspect`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from consumers.cli.kafka_options import ConnectionOptions, StateTopic
from consumers.cli.options import AsJson
from consumers.worker.job import state_topic_of
from streamgda.errors import SettingsError

if TYPE_CHECKING:
    from rich.table import Table

    from streamgda.models.base import Model

_MOST_MEANS = 6  # classes whose means fit side by side
_MOST_VALUES = 5
_UNSHOWN = {"spellings", "positions", "origin"}  # of the metadata, which --json has whole


@dataclass(frozen=True)
class GroupConnection(ConnectionOptions):
    bootstrap_servers: Annotated[
        str, Option(help="With --group.", metavar="HOST:PORT,...", rich_help_panel="Connection")
    ] = ""


def inspect(
    kafka: GroupConnection,
    path: Annotated[Path | None, Argument(help="A saved model.", metavar="[MODEL]")] = None,
    group: Annotated[
        str | None, Option("--group", help="A group that learns, instead.", metavar="GROUP")
    ] = None,
    state_topic: StateTopic = None,
    as_json: AsJson = False,
) -> None:
    """Describe a saved model or a live group: its settings, classes and features."""
    from streamgda.models.catalogue import load

    if path:
        facts = _facts(load(path))
        _show(facts, _tables(facts), as_json)
    elif group and kafka.bootstrap_servers:
        _inspect_group(kafka, group, state_topic or state_topic_of(group), as_json)
    else:
        raise SettingsError("give a model file, or --group and --bootstrap-servers")


def _inspect_group(kafka: ConnectionOptions, group: str, state_topic: str, as_json: bool) -> None:
    from consumers.cli.terminal import listing, show_scores
    from consumers.kafka.cluster import Cluster
    from consumers.state.export import read_group
    from consumers.worker.status import recent_figures, totals
    from streamgda.stream.summary import summarise

    with Cluster(kafka.build()) as cluster:
        state = read_group(cluster, group, state_topic)
        topics = [topic for name in state.positions if (topic := cluster.find(name))]
        ends = cluster.ends(tp for topic in topics for tp in topic.topic_partitions)
    rows = []
    for tp, end in sorted(ends.items()):
        offset, waiting = state.positions[tp.topic].of(tp.partition)
        rows.append((*tp, offset, max(0, end - offset), len(waiting)))
    columns = ["topic", "partition", "offset", "lag", "waiting"]
    models = {name: _facts(model) for name, model in state.models.items()}
    scores, recent = totals(state.partitions), recent_figures(state.partitions)
    summary = summarise(*scores)
    facts = summary | next(iter(models.values())) | {"group": group}
    facts["models"] = {
        name: summary["models"][name] | models[name] | recent[name] for name in models
    }
    facts["partitions"] = [dict(zip(columns, row, strict=True)) for row in rows]
    title = f"The group {group}, at its last checkpoints"
    tables = [listing(title, columns[:1], columns[1:], rows)]
    tables += [table for one in models.values() for table in _tables(one)]
    latest = [
        (name, f"{figures['recent_accuracy']:.2%}", f"{figures['recent_log_loss']:.3f}")
        for name, figures in recent.items()
        if figures["recent_accuracy"] >= 0
    ]
    tables.append(listing("The latest predictions", ["model"], ["accuracy", "log loss"], latest))
    _show(facts, tables, as_json)
    if not as_json:
        show_scores(*scores)


def _show(facts: dict[str, Any], tables: "list[Table]", as_json: bool) -> None:
    import msgspec

    from consumers.cli.terminal import console

    if as_json:
        print(json.dumps(msgspec.json.decode(msgspec.json.encode(facts, enc_hook=str))))
    for table in () if as_json else tables:
        if table.row_count:
            console().print(table, "")


def _facts(model: "Model") -> dict[str, Any]:
    counts, means = model.counts, model.means
    settings = dict(model.settings)
    if isinstance(settings["priors"], dict):
        settings["priors"] = {str(label): p for label, p in settings["priors"].items()}
    return {
        "model": model.kind,
        "samples": model.samples,
        "settings": settings,
        "classes": model.classes,
        "counts": [float(counts[label]) for label in model.classes],
        "features": model.features,
        "means": [means[label].tolist() for label in model.classes],
        "categories": {str(name): list(values) for name, values in model.categories.items()},
        "weights": getattr(model, "weights", {}),
        "metadata": model.metadata,
        "notes": list(model.notes),
    }


def _tables(facts: dict[str, Any]) -> "list[Table]":
    from consumers.cli.terminal import listing
    from streamgda.events.documents import listed

    metadata = {name: value for name, value in facts["metadata"].items() if name not in _UNSHOWN}
    fields = metadata.pop("fields", None)
    options = facts["settings"] | (fields if isinstance(fields, dict) else {}) | metadata
    settings = [(name, value) for name, value in options.items() if value not in (None, [])]
    total = sum(facts["counts"]) or 1
    by_size = sorted(range(len(facts["classes"])), key=lambda k: -facts["counts"][k])
    classes = [(facts["classes"][k], facts["counts"][k]) for k in by_size]
    largest = by_size[:_MOST_MEANS]
    means = [
        (name, *(f"{facts['means'][k][slot]:.6g}" for k in largest))
        for slot, name in enumerate(facts["features"])
    ]
    some = "each class" if largest == by_size else "the largest classes"
    title = f"{facts['model']}: {facts['samples']:,} samples, {len(classes):,} classes"
    return [
        listing(title, ["setting", "value"], [], settings),
        listing(
            "Classes",
            ["label"],
            ["weight", "share"],
            [(label, f"{count:,.10g}", f"{count / total:.1%}") for label, count in classes],
        ),
        listing(
            f"Numbers: the mean in {some}",
            ["feature"],
            [c for c, _ in classes[:_MOST_MEANS]],
            means,
        ),
        listing(
            "Categories",
            ["feature", "values"],
            [],
            [(name, listed(values, _MOST_VALUES)) for name, values in facts["categories"].items()],
        ),
        listing(
            "Members",
            ["member"],
            ["weight"],
            [(k, f"{w:.1%}") for k, w in facts["weights"].items()],
        ),
        listing("Notes", ["note"], [], [(note,) for note in facts["notes"]]),
    ]
