"""The `streamgda` command."""

import sys
import warnings
from importlib import import_module
from importlib.util import find_spec

import typer

from consumers.cli.options import with_groups
from consumers.cli.text import plain
from streamgda.errors import DataWarning, StreamGDAError

app = typer.Typer(
    help="LDA, QDA and naive Bayes that learn one sample at a time, from files and Kafka.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, secrets among them
)
for name in ("replay", "predict", "inspect", "consume", "produce", "record", "export"):
    if find_spec(f"consumers.cli.{name}"):
        cls = None
        if name in ("consume", "produce", "record", "export") and find_spec("consumers.cli.settings"):
            cls = import_module("consumers.cli.settings").Configurable
        app.command(cls=cls)(with_groups(getattr(import_module(f"consumers.cli.{name}"), name)))


def main() -> None:
    warnings.simplefilter("ignore", DataWarning)  # commands show the models' notes themselves
    try:
        app()
    except (StreamGDAError, OSError) as error:
        has_file = isinstance(error, OSError) and error.filename
        message = f"{error.filename}: {error.strerror}" if has_file else str(error)  # type: ignore[union-attr]
        sys.exit(f"error: {plain(message)}")
