"""`streamgda predict`."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from consumers.cli.options import Cost, FieldOptions, ModelOptions, Threshold
from consumers.cli.playing import File, FileOptions, Rejects, check_outputs, play, prepare_process
from streamgda.errors import SettingsError

if TYPE_CHECKING:
    from streamgda.events.fields import Fields
    from streamgda.models.base import Model


class Format(StrEnum):
    CSV = "csv"
    TSV = "tsv"
    JSONL = "jsonl"


def predict(
    model: Annotated[Path, Argument(help="A saved model.", metavar="MODEL")],
    file: File,
    field: FieldOptions,
    reading: FileOptions,
    output: Annotated[
        str, Option("--output", "-o", help="Where to write; - is standard output.", metavar="FILE")
    ] = "-",
    format: Annotated[
        Format | None, Option(help="Default: by the output's extension, else csv.")
    ] = None,
    rejects: Rejects = None,
    cost: Cost = None,
    threshold: Threshold = None,
) -> None:
    """Score a file with a saved model, which learns nothing."""
    check_outputs([model, file], output, rejects)
    prepare_process()

    from consumers.cli.terminal import say
    from streamgda.playback.player import Player
    from streamgda.stream.diagnosis import unmet_labels

    options = ModelOptions(from_model=[model], cost=cost, threshold=threshold)
    (saved,) = options.build(field.target).values()
    if not saved.classes:
        raise SettingsError(f"{model} has learnt nothing, so it cannot predict")
    player = Player(
        {saved.kind: saved}, _fields(saved, field), learn=False, dialect=reading.build()
    )
    outcome = play(player, file, output, rejects, format and format.value)
    summary = f"{outcome.counters.predicted:,} of {outcome.events:,} events predicted"
    if scored := outcome.score.scored:
        summary += f"; accuracy {outcome.accuracy:.2%} on the {scored:,} with a label"
    say(unmet_labels([saved]), "note: ")
    say([summary])


def _fields(model: "Model", options: FieldOptions) -> "Fields":
    """A model that was trained from Python has no field options, so none may hide its features."""
    from streamgda.events.fields import DEFAULT_ID, Fields

    if not Fields.stored(model):
        features = [str(name) for name in (*model.features, *model.categories)]
        target = "label"
        while target in features:
            target += "_"
        only = features if DEFAULT_ID in features and options.id != DEFAULT_ID else None
        options = replace(options, target=options.target or target, only=options.only or only)
    return options.build({model.kind: model})
