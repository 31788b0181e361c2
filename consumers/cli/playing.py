"""What `replay` and `predict` share: their file options, and playing a file into other files."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from streamgda.errors import SettingsError

if TYPE_CHECKING:
    from streamgda.files.base import Dialect
    from streamgda.playback.player import Player, Replay
    from streamgda.stream.results import Reject, Result

SHOWN_REJECTS = 20

File = Annotated[
    str,
    Argument(
        help="A table, JSON, Parquet, Excel, ARFF, libsvm or a dump; - is standard input.",
        metavar="FILE",
    ),
]
Rejects = Annotated[
    Path | None, Option(help="List every rejected event, as JSON Lines.", metavar="FILE")
]


def _file(text: str, *flags: str, **more: Any) -> Any:
    return Option(*flags, help=text, rich_help_panel="File", show_default=False, **more)


@dataclass(frozen=True)
class FileOptions:
    no_header: Annotated[
        bool,
        _file('The first line is data. Columns are named "column 1" and so on.', "--no-header"),
    ] = False
    encoding: Annotated[str | None, _file("Such as cp1252. Default: UTF-8.", metavar="NAME")] = None
    sheet: Annotated[str | None, _file("Of an Excel workbook.", metavar="NAME")] = None
    decimal: Annotated[
        str | None, _file("A table's decimal mark, if it does not show it.", metavar=".|,")
    ] = None

    def build(self) -> "Dialect":
        from streamgda.files.base import Dialect

        return Dialect(self.decimal, not self.no_header, self.encoding, self.sheet)


def check_outputs(inputs: list[str | Path], *outputs: str | Path | None) -> None:
    """Refuse, before any work, an output that cannot be written or would replace another file."""
    taken = {Path(path).resolve() for path in inputs}
    for path in (Path(output) for output in outputs if output and output != "-"):
        if path.resolve() in taken:
            raise SettingsError(f"{path} is named twice, and writing it would destroy the other")
        if path.is_dir():
            raise SettingsError(f"{path} is a folder: name a file")
        if not path.parent.is_dir():
            raise SettingsError(f"{path}: there is no folder {path.parent}")
        taken.add(path.resolve())


def prepare_process() -> None:
    if os.cpu_count() == 2:  # leave a core to the model
        os.environ.setdefault("POLARS_MAX_THREADS", "1")
    # Once glibc has freed this much, it keeps a block's arrays for the next, not mapping them anew.
    bytes(30 << 20)
    # An exit by exception removes the outputs that are half written.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


def play(
    player: "Player",
    file: str,
    predictions: str | None,
    rejects: Path | None,
    format: str | None = None,
) -> "Replay":
    """Play a file under a progress bar, and report its rejects and notes on standard error."""
    from consumers.cli import terminal

    shown: list[Reject] = []
    events = 0
    with ExitStack() as stack:
        writers: list[Callable[[Result], None]] = []
        if predictions:
            from streamgda.files.predictions import write_predictions

            names = list(player.models)
            writers.append(stack.enter_context(write_predictions(predictions, names, format)))
        if rejects:
            writers.append(_rejects_writer(rejects, stack))
        advance = stack.enter_context(terminal.progress_bar(quiet=predictions == "-"))

        def watch(result: "Result", share: float | None) -> None:
            nonlocal events
            for write in writers:
                write(result)
            shown.extend(result.rejects[: SHOWN_REJECTS - len(shown)])
            advance(events := events + len(result.events), share)

        outcome = replace(player, warn=lambda it: terminal.say([it], "note: ")).play(file, watch)
    outcome.rejects = shown
    terminal.show_rejects(shown, outcome.rejected)
    terminal.say(outcome.notes, "note: ")
    return outcome


def _rejects_writer(path: Path, stack: ExitStack) -> "Callable[[Result], None]":
    import msgspec

    from streamgda.atomic import replace_atomically

    file, encoder = stack.enter_context(replace_atomically(path)), msgspec.json.Encoder()

    def write(result: "Result") -> None:
        file.write(encoder.encode_lines([reject.as_dict() for reject in result.rejects]))

    return write
