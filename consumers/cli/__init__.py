"""The `streamgda` command."""

import gc
import os
import sys
import warnings

import typer

from consumers.cli import compile, consume, export, inspect, predict, produce, record, replay
from consumers.cli.kafka_options import Configurable
from consumers.cli.options import with_groups
from consumers.cli.text import plain
from streamgda.errors import DataWarning, StreamGDAError

app = typer.Typer(
    help="LDA, QDA and naive Bayes that learn one sample at a time, from files and Kafka.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, secrets among them
)
app.command(rich_help_panel="Setup")(compile.compile)
app.command(rich_help_panel="Files")(with_groups(replay.replay))
app.command(rich_help_panel="Files")(with_groups(predict.predict))
app.command(rich_help_panel="Files", cls=Configurable)(with_groups(inspect.inspect))
for command in (consume.consume, produce.produce, record.record, export.export):
    app.command(rich_help_panel="Kafka", cls=Configurable)(with_groups(command))


def main() -> None:
    warnings.simplefilter("ignore", DataWarning)  # commands show the models' notes themselves
    # A stream's matrices are small: BLAS threads would only spin, and slow the start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # Typer would search every package
    gc.set_threshold(50_000)  # importing makes many objects, and next to no garbage
    try:
        app()
    except StreamGDAError as error:
        sys.exit(f"error: {plain(error)}")
    except OSError as error:
        sys.exit(
            f"error: {plain(f'{error.filename}: {error.strerror}' if error.filename else error)}"
        )
    finally:
        gc.freeze()  # or the interpreter searches all of Numba for garbage as it shuts down
