"""What the commands draw. Users' text always goes through `cell`, and so is never markup."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import isnan
from time import monotonic
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from consumers.cli.text import plain

if TYPE_CHECKING:
    from streamgda.playback.column_summary import Column
    from streamgda.stream.metrics import Counters, Score
    from streamgda.stream.results import Reject

MOST_ROWS = 60
_SECONDS_BETWEEN_LINES = 10  # of progress, where no bar can be drawn
_MOST_IN_MATRIX = 12
_MOST_CONFUSIONS = 10
_COUNTERS = {
    "rejected": "rejected",
    "tombstones": "tombstones",
    "unanswered": "predicted before anything was learnt",
    "anonymous": "without a label or an id",
    "joined": "joined to a label by id",
    "early_labels": "labels came before their sample",
    "duplicate_labels": "repeated labels",
    "duplicate_samples": "repeated samples",
    "unmatched_labels": "labels found no sample",
    "expired": "waited too long for a label",
    "evicted": "pushed out of the waiting table",
    "never_labelled": "never got a label",
}


def console(stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = max(made.width, 160)
    return made


def cell(value: object, style: str = "", most: int = 60) -> Text:
    text = plain(value)
    return Text(text if len(text) <= most else f"{text[: most - 1]}…", style)


def grid(title: str, left: Sequence[object], right: Sequence[object] = ()) -> Table:
    """An empty table with columns of text and then columns of figures."""
    table = Table(
        title=cell(title, "bold", 200),
        title_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        min_width=min(len(title), 70),
        caption_justify="left",
    )
    for header in left:
        table.add_column(cell(header), overflow="fold")
    for header in right:
        table.add_column(cell(header), justify="right", overflow="fold")
    return table


def listing(
    title: str, left: Sequence[object], right: Sequence[object], rows: Sequence[Sequence[object]]
) -> Table:
    """A table of the first rows."""
    table = grid(title, left, right)
    for row in rows[:MOST_ROWS]:
        table.add_row(*(cell(value, most=200) for value in row))
    if len(rows) > MOST_ROWS:
        table.caption = f"and {len(rows) - MOST_ROWS:,} more"
    return table


def say(lines: Iterable[object], prefix: str = "", out: Console | None = None) -> None:
    """Print lines, by default on standard error."""
    out = out or console(stderr=True)
    for line in lines:
        out.print(Text.assemble((prefix, "yellow"), plain(line)), soft_wrap=True)


@contextmanager
def progress_bar(quiet: bool = False) -> Iterator[Callable[[int, float | None], None]]:
    """Gives a function to call with each batch's size and the share that is done, if known."""
    out = console(stderr=True)
    columns = (
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}"),
    )
    hidden = quiet or not out.is_terminal
    with Progress(
        *columns, console=out, transient=True, disable=hidden, redirect_stdout=False
    ) as bar:
        task, events = bar.add_task("starting (the first run compiles the models)", total=None), 0
        told = monotonic()

        def advance(size: int, share: float | None) -> None:
            nonlocal events, told
            events += size
            if not out.is_terminal and monotonic() - told > _SECONDS_BETWEEN_LINES:
                told = monotonic()
                say([f"{events:,} events" + ("" if share is None else f" ({share:.0%})")])
            total = None if share is None else 1.001  # at the total, the clock would stop
            bar.update(task, total=total, completed=share, description=f"{events:,} events")

        yield advance


def show_rejects(rejects: Sequence[Reject], total: int) -> None:
    say((f"{reject.position}: {reject.reason}" for reject in rejects), "rejected ")
    if total > len(rejects):
        say([f"{total - len(rejects):,} more; --rejects FILE lists them all"], "rejected ")


def show_columns(columns: Sequence[Column], out: Console) -> None:
    if len(columns) > MOST_ROWS:  # plain numbers are the ones to leave out
        columns = sorted(columns, key=lambda column: column.kind == "number")
    rows = [
        (c.name, c.kind, c.detail, f"{max(c.missing, 0.001):.1%}" if c.missing else "")
        for c in columns
    ]
    out.print(listing("Columns", ["name", "read as", "values"], ["missing"], rows), "")


def show_scores(
    counters: Counters,
    scores: Mapping[str, Score],
    baselines: Mapping[str, Score] | None = None,
    rates: Mapping[str, float] | None = None,
    out: Console | None = None,
) -> None:
    out = out or console()
    for name, score in scores.items():
        if score.scored:
            out.print(_confusion(name, score, out.width), "")
    table = grid(
        "Results", ["model"], ["accuracy", "macro F1", "log loss", *["events/s"] * bool(rates)]
    )
    for name, score in scores.items():
        rate = [f"{rates[name]:,.0f}"] if rates else []
        table.add_row(cell(name, "bold"), *_figures(score), *rate)
    for name, score in (baselines or {}).items():
        table.add_row(f"{name} baseline", *_figures(score), style="dim")
    out.print(table, "")
    out.print(describe(counters), soft_wrap=True)


def describe(counters: Counters) -> str:
    found = [f"{n:,} {text}" for name, text in _COUNTERS.items() if (n := getattr(counters, name))]
    return ", ".join([f"{counters.events:,} events", f"{counters.learned:,} learnt", *found])


def _figures(score: Score) -> list[str]:
    figures = (score.accuracy, ".2%"), (score.macro_f1, ".3f"), (score.log_loss, ".3f")
    return ["" if isnan(figure) else format(figure, form) for figure, form in figures]


def _confusion(name: str, score: Score, width: int) -> Table:
    """The whole matrix if it fits, and else the commonest mistakes."""
    labels = score.labels
    if len(labels) <= _MOST_IN_MATRIX:
        matrix = score.matrix()
        heads = [cell(label, most=14).plain for label in labels]
        if len(set(heads)) < len(heads):
            heads = [f"({number + 1})" for number in range(len(labels))]
            labels = [f"{head} {label}" for head, label in zip(heads, labels, strict=True)]
        names = [cell(label, most=45) for label in labels]
        digits = len(f"{matrix.max():,}")
        need = sum(max(Text(head).cell_len, digits) + 3 for head in heads)
        if need + max(4, *(text.cell_len for text in names)) + 2 <= width:
            table = grid(f"{name}: true class (rows) by predicted class", ["true"], heads)
            for row, counts in enumerate(matrix.tolist()):
                styles = ["bold green" if column == row else "" for column in range(len(counts))]
                table.add_row(names[row], *map(cell, map("{:,}".format, counts), styles))
            return table
    title = f"{name}: commonest mistakes among {len(labels):,} classes"
    table = grid(title, ["true", "predicted"], ["count"])
    mistakes = [(-n, str(a), str(b)) for (a, b), n in score.confusion.items() if a != b]
    for count, true, said in sorted(mistakes)[:_MOST_CONFUSIONS]:
        table.add_row(cell(true), cell(said), f"{-count:,}")
    return table
