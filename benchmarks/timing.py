"""What the benchmarks share: side-by-side timing, and tables in Markdown."""

import gc
import time
from statistics import geometric_mean

from tests import datasets


def race(entrants, rounds=5, patience=3.0, clock=time.perf_counter):
    """The best time of each entrant. Each is a function that sets up and returns the work to time.

    Rounds interleave the entrants, so that a busy moment is not held against one of them. An
    entrant sits out further rounds once it has used `patience` seconds.
    """
    best, spent = dict.fromkeys(entrants, float("inf")), dict.fromkeys(entrants, 0.0)
    for _ in range(rounds):
        for name, prepare in entrants.items():
            if spent[name] < patience:
                work = prepare()
                gc.collect(0)
                start = clock()
                work()
                elapsed = clock() - start
                best[name], spent[name] = min(best[name], elapsed), spent[name] + elapsed
    return best


def show(title, header, rows, form=".3g"):
    def cell(value):
        if isinstance(value, float):
            return format(value, ",.0f" if value >= 100 else form)
        return str(value)

    print(f"\n### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(cell, row)) + " |", flush=True)


def mean_row(rows, label="geometric mean"):
    """The geometric mean of each column but the first."""
    return [label, *(geometric_mean(column) for column in list(zip(*rows, strict=True))[1:])]


def with_mean(rows):
    return [*rows, mean_row(rows)]


def numeric_streams():
    """The real numeric streams at hand."""
    found = [name for name in datasets.NUMERIC_STREAMS if datasets.find(name)]
    return found or list(datasets.RIVER_STREAMS)
