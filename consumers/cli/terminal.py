"""What the commands draw. Users' text always goes through `cell`, and so is never markup."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from time import monotonic
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from consumers.cli.text import plain

if TYPE_CHECKING:
    from streamgda.playback.column_summary import Column
    from streamgda.stream.counters import Counters
    from streamgda.stream.drift.alarms import Alarm
    from streamgda.stream.metrics import Score
    from streamgda.stream.results import Reject

Progress = Callable[[int, float | None], None]  # takes the events so far, and their share if known

MOST_ROWS = 60
_SECONDS_BETWEEN_LINES = 10  # of progress, where no bar can be drawn
_MOST_IN_MATRIX = 12
_MOST_CONFUSIONS = 10
_MOST_ALARMS = 20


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
def progress_bar(quiet: bool = False) -> Iterator[Progress]:
    out = console(stderr=True)
    if not out.is_terminal or quiet:
        yield (lambda events, share: None) if out.is_terminal else _progress_lines()
        return
    from rich import progress

    columns = progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn()
    with progress.Progress(
        *columns, "{task.description}", console=out, transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("starting", total=None)

        def draw(events: int, share: float | None) -> None:
            total = None if share is None else 1.001  # at the total, the clock would stop
            bar.update(task, total=total, completed=share, description=f"{events:,} events")

        yield draw


def _progress_lines() -> Progress:
    told = monotonic()

    def tell(events: int, share: float | None) -> None:
        nonlocal told
        if monotonic() - told > _SECONDS_BETWEEN_LINES:
            told = monotonic()
            say([f"{events:,} events" + ("" if share is None else f" ({share:.0%})")])

    return tell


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
    from streamgda.stream.metrics import FIGURES

    out = out or console()
    for name, score in scores.items():
        if score.scored:
            out.print(_confusion(name, score, out.width), "")
            title, header, rows = score.class_table(_MOST_IN_MATRIX)
            out.print(listing(f"{name}: {title}", header[:1], header[1:], rows), "")
    titles = [figure.title for figure in FIGURES.values()]
    table = grid("Results", ["model"], [*titles, *["events/s"] * bool(rates)])
    for name, score in scores.items():
        rate = [f"{rates[name]:,.0f}"] if rates else []
        table.add_row(cell(name, "bold"), *score.shown(), *rate)
    for name, score in (baselines or {}).items():
        table.add_row(f"{name} baseline", *score.shown(), style="dim")
    out.print(table, "")
    out.print(counters.describe(), soft_wrap=True)


def show_drift(alarms: Sequence[Alarm], out: Console) -> None:
    more = [f"{len(alarms) - _MOST_ALARMS:,} more, which --json lists"]
    say([*alarms[:_MOST_ALARMS], *more * (len(alarms) > _MOST_ALARMS)], "drift: ", out)


def _confusion(name: str, score: Score, width: int) -> Table:
    """The whole matrix if it fits, and else the commonest mistakes."""
    labels, matrix = score.labels, score.matrix()
    if len(labels) <= _MOST_IN_MATRIX:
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
    matrix.flat[:: len(labels) + 1] = 0
    for _ in range(_MOST_CONFUSIONS):
        true, predicted = divmod(int(matrix.argmax()), len(labels))
        if count := matrix[true, predicted]:
            table.add_row(cell(labels[true]), cell(labels[predicted]), f"{count:,}")
        matrix[true, predicted] = 0
    return table
