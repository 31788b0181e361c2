"""`streamgda replay` as a whole process, beside River's own way to evaluate a CSV file."""

import json
import subprocess
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from tests import datasets

STREAMS = ["elec2", "weather", "letter", "insects"]  # narrow ones, many classes, many features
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


def measure(command: list[str], repeats: int) -> Cost:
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


def beside_river(names: list[str], folder: Path, rows: int, repeats: int) -> None:
    print("| stream | features | River, s | CSV, s | speed-up | JSON Lines, s | over CSV |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    ratios = []
    for name in names:
        features, header, table, objects = as_lines(name)
        path = write(folder / "rows", header, table, rows)
        river = measure([sys.executable, "-c", RIVER, path, *features], repeats).seconds
        csv = measure(replay(path), repeats).seconds
        jsonl = measure(replay(write(folder / "rows", "", objects, rows)), repeats).seconds
        ratios.append((river / csv, jsonl / csv))
        figures = f"{river:.2f} | {csv:.2f} | {river / csv:.1f}x | {jsonl:.2f} | {jsonl / csv:.2f}x"
        print(f"| {name} | {len(features)} | {figures} |", flush=True)
    speed_up, over = map(geometric_mean, zip(*ratios, strict=True))
    print(f"| geometric mean | | | | {speed_up:.1f}x | | {over:.2f}x |")


def by_option(name: str, folder: Path, rows: int, repeats: int) -> None:
    print(f"| {name}, CSV | seconds | CPU seconds | peak MB |")
    print("| --- | --- | --- | --- |")
    _, header, table, _ = as_lines(name)
    runs = [(rows, ""), (10 * rows, ""), (rows, "--delay 200")]
    runs += [(rows, f"--model {kind}") for kind in ("nb", "qda", "adaptive")]
    for size, options in runs:
        path = write(folder / "rows", header, table, size)
        seconds, cpu, megabytes = measure(replay(path, *options.split()), repeats)
        print(
            f"| {size:,} rows {options} | {seconds:.2f} | {cpu:.2f} | {megabytes:.0f} |", flush=True
        )


def main(rows: int = 1_000_000, repeats: int = 2) -> None:
    names = [name for name in STREAMS if datasets.find(name)] or ["phishing", "segments"]
    print(f"Replay of {rows:,} rows, a stream repeated to that length; whole process, LDA\n")
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        warm_up = write(folder / "rows", *as_lines(names[0])[1:3], 1000)
        measure(replay(warm_up, "--model", "lda", "--model", "adaptive"), 1)
        beside_river(names, folder, rows, repeats)
        print()
        by_option(names[0], folder, rows, repeats)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
