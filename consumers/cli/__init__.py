"""The `streamgda` command."""

import gc
import os
import sys
import warnings
from collections.abc import Callable, Iterable
from importlib import import_module

from consumers.cli.text import plain
from streamgda.errors import DataWarning, StreamGDAError

# Each command is a function in the module of its name, and is listed in this panel of the help.
_COMMANDS = {"compile": "Setup", "replay": "Files", "predict": "Files", "inspect": "Files"}
_COMMANDS |= dict.fromkeys(["consume", "produce", "record", "export"], "Kafka")
_OFFLINE = ("compile", "replay", "predict")


def main() -> None:
    warnings.simplefilter("ignore", DataWarning)  # commands show the models' notes themselves
    # A stream's matrices are small: BLAS threads would only spin, and slow the start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # Typer would search every package
    gc.set_threshold(100_000)  # importing makes many objects, and next to no garbage
    try:
        _application([name for name in sys.argv[1:2] if name in _OFFLINE] or _COMMANDS)()
    except StreamGDAError as error:
        sys.exit(f"error: {plain(error)}")
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        sys.exit(f"error: {plain(cause)}")
    finally:
        gc.freeze()  # or the interpreter searches every module for garbage as it shuts down


def _application(commands: Iterable[str]) -> Callable[[], None]:
    """An offline command starts sooner alone. The others check --config against all their flags."""
    import typer

    from consumers.cli.options import with_groups

    app = typer.Typer(
        help="LDA, QDA and naive Bayes that learn one sample at a time, from files and Kafka.",
        callback=lambda: None,  # or a lone command would lose its name
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,  # they would print local variables, secrets among them
    )
    for name in commands:
        command = getattr(import_module(f"consumers.cli.{name}"), name)
        kind = (
            None if name in _OFFLINE else import_module("consumers.cli.kafka_options").Configurable
        )
        app.command(rich_help_panel=_COMMANDS[name], cls=kind)(with_groups(command))
    return app
