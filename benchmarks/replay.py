"""`streamgda replay` as a whole process, beside River's own way to evaluate a CSV file."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import numeric_streams, show, with_mean
from tests import datasets

STREAMS = numeric_streams()
ROWS = 1_000_000
COMMAND = str(Path(sys.executable).with_name("streamgda"))
RIVER = """
import sys
from river import evaluate, metrics, stream, tree

path, *features = sys.argv[1:]
rows = stream.iter_csv(path, target="label", converters=dict.fromkeys(features, float))
print(evaluate.progressive_val_score(rows, tree.HoeffdingTreeClassifier(), metrics.Accuracy()))
"""
# A child's peak memory starts from its parent's, so a small process starts the one that counts.
MEASURE = """
import resource, subprocess, sys, time

started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
megabytes = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(time.perf_counter() - started, used.ru_utime + used.ru_stime, megabytes)
"""


class Cost(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float


def measure(command: list[str], repeats: int = 3) -> Cost:
    """The quickest of some runs."""
    runs = [
        subprocess.check_output([sys.executable, "-c", MEASURE, *command]) for _ in range(repeats)
    ]
    return min(Cost(*map(float, output.split())) for output in runs)


def write(path: Path, header: str, lines: list[str], rows: int) -> str:
    with path.open("w") as file:
        file.write(header)
        file.writelines(islice(cycle(lines), rows))
    return str(path)


def replay(path: str, *options: str) -> list[str]:
    return [COMMAND, "replay", path, "--target", "label", *options]


def as_lines(name: str) -> tuple[list[str], str, list[str], list[str]]:
    """A data set's features, its CSV header and rows, and its JSON lines."""
    samples = datasets.samples(name)
    features = list(samples[0][0])
    rows = [
        {k: int(v) if v == int(v) else v for k, v in x.items()} | {"label": y} for x, y in samples
    ]
    table = [",".join(map(str, row.values())) + "\n" for row in rows]
    return features, ",".join([*features, "label\n"]), table, [json.dumps(r) + "\n" for r in rows]


@contextmanager
def scratch_file() -> Iterator[Path]:
    """With the models compiled."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows")
        measure(replay(write(path, *as_lines(STREAMS[0])[1:3], 1000)))
        yield path


def whole_process() -> None:
    rows = []
    with scratch_file() as file:
        for name in STREAMS:
            features, header, table, objects = as_lines(name)
            path = write(file, header, table, ROWS)
            river = measure([sys.executable, "-c", RIVER, path, *features], repeats=2).seconds
            csv = measure(replay(path)).seconds
            jsonl = measure(replay(write(file, "", objects, ROWS))).seconds
            rows.append([name, river, csv, river / csv, jsonl, jsonl / csv])
    header = ["stream", "River, s", "CSV, s", "×", "JSON Lines, s", "÷ CSV"]
    show(f"Replay of a stream repeated to {ROWS:,} rows, whole process", header, with_mean(rows))


def by_option() -> None:
    _, header, table, _ = as_lines(STREAMS[0])
    runs = [(ROWS, ""), (10 * ROWS, ""), (ROWS, "--delay 200")]
    runs += [(ROWS, f"--model {kind}") for kind in ("nb", "qda", "adaptive")]
    rows = []
    with scratch_file() as file:
        for size, options in runs:
            cost = measure(replay(write(file, header, table, size), *options.split()))
            rows.append([f"{size:,} rows {options}".strip(), *cost])
    show(f"Replay of {STREAMS[0]} as CSV", ["", "seconds", "CPU seconds", "peak MB"], rows)


PARTS = [whole_process, by_option]
