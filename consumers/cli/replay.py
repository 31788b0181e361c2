"""`streamgda replay`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from consumers.cli.options import AsJson, FieldOptions, LabelsTopic, ModelOptions, RuleOptions
from consumers.cli.playing import File, FileOptions, Rejects, check_outputs, play, prepare_process
from streamgda.errors import SettingsError, StreamGDAError

if TYPE_CHECKING:
    from consumers.cli.requirements import Requirement
    from streamgda.playback.player import Replay

_MOST_FAILURES = 10


def replay(
    file: File,
    model: ModelOptions,
    field: FieldOptions,
    reading: FileOptions,
    rules: RuleOptions,
    labels_topic: LabelsTopic = None,
    delay: Annotated[
        int, Option(help="Hold each label back for this many events.", metavar="N", min=0)
    ] = 0,
    as_json: AsJson = False,
    save: Annotated[Path | None, Option(help="Save the first model.", metavar="MODEL")] = None,
    predictions: Annotated[
        str | None, Option(help="Write predictions: .csv, .tsv, .jsonl or -.", metavar="FILE")
    ] = None,
    rejects: Rejects = None,
    report: Annotated[
        Path | None, Option(help="Write a page with pictures.", metavar="FILE.html")
    ] = None,
    fail_under: Annotated[
        list[str] | None,
        Option(
            help="Exit with 1 if a model does worse: an accuracy, or as in recall:fraud=0.8.",
            metavar="[FIGURE[:CLASS]=]VALUE",
        ),
    ] = None,
) -> None:
    """Run a file through models as a stream: predict each event, score it, then learn it."""
    if as_json and predictions == "-":
        raise SettingsError("--json and --predictions - cannot share standard output")
    check_outputs([file], save, predictions, rejects, report)
    check_outputs([*(model.from_model or ())], predictions, rejects, report)
    prepare_process()

    from consumers.cli.requirements import Requirement
    from streamgda.events.fields import Fields
    from streamgda.playback.player import Player

    requirements = [Requirement.parse(text) for text in fail_under or ()]
    models = model.build(field.target)
    named = field.target is not None or Fields.stored(next(iter(models.values())))
    player = Player(
        models,
        (field if named else replace(field, target="label")).build(models),
        rules.build(),
        delay=delay,
        labels_topic=labels_topic,
        dialect=reading.build(),
        history=report is not None,
        target="chosen" if named else "stand-in",
    )
    outcome = play(player, file, predictions, rejects)
    if as_json:
        _print_json(outcome)
    else:
        _print_tables(outcome, to_stderr=predictions == "-")
    if report:
        from streamgda.report.page import write_report

        write_report(outcome, report)
    _require(outcome, requirements, save)
    if save:
        next(iter(models.values())).save(save)


def _print_json(outcome: "Replay") -> None:
    from consumers.cli.terminal import say
    from streamgda.stream.summary import summarise

    advice = outcome.summary.advice()
    say(advice, "note: ")
    details = {
        "columns": [column._asdict() for column in outcome.summary.columns()],
        "notes": [*outcome.notes, *advice],
        "rejects": [reject.as_dict() for reject in outcome.rejects],
    }
    figures = summarise(outcome.counters, outcome.scores, outcome.baselines, outcome.drift)
    print(json.dumps(figures | details))


def _print_tables(outcome: "Replay", to_stderr: bool) -> None:
    from consumers.cli import terminal

    out = terminal.console(to_stderr)
    terminal.show_columns(outcome.summary.columns(), out)
    if advice := outcome.summary.advice():
        terminal.say(advice, "note: ", out)
        out.print()
    terminal.show_scores(outcome.counters, outcome.scores, outcome.baselines, outcome.rates, out)
    terminal.show_drift(outcome.drift, out)


def _require(outcome: "Replay", requirements: "list[Requirement]", save: Path | None) -> None:
    failures = [
        f"{name}: {failure}"
        for name, score in outcome.scores.items()
        for requirement in requirements
        for failure in requirement.failures(score)
    ]
    if failures:
        failures[_MOST_FAILURES:] = ["and more"] * (len(failures) > _MOST_FAILURES)
        raise StreamGDAError("; ".join(failures + [f"{save} was not written"] * bool(save)))
