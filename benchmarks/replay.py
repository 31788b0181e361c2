"""`streamgda replay` as a whole process, beside River's own way to evaluate a CSV file."""

import argparse
import json
import subprocess
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

from tests import datasets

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


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--data", default="elec2" if datasets.find("elec2") else "phishing")
    options = parser.parse_args(arguments or [])
    rows, samples = options.rows, datasets.samples(options.data)
    features = list(samples[0][0])
    header = ",".join([*features, "label\n"])
    table = [",".join(map(str, [*x.values(), y])) + "\n" for x, y in samples]
    objects = [json.dumps({**x, "label": y}) + "\n" for x, y in samples]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        csv = write(folder / "rows.csv", header, table, rows)
        measure(replay(write(folder / "warm.csv", header, table, 1000), "--model", "adaptive"), 1)
        commands = {
            "River, CSV": [sys.executable, "-c", RIVER, csv, *features],
            "CSV": replay(csv),
            "JSON Lines": replay(write(folder / "rows.jsonl", "", objects, rows)),
            "CSV, --delay 200": replay(csv, "--delay", "200"),
            "CSV, --model nb": replay(csv, "--model", "nb"),
            "CSV, --model qda": replay(csv, "--model", "qda"),
            "CSV, --model adaptive": replay(csv, "--model", "adaptive"),
        }
        costs = {name: measure(command, options.repeats) for name, command in commands.items()}
        longer = measure(replay(write(folder / "long.csv", header, table, 10 * rows)), 1)
    print(f"replay: {rows:,} rows of {options.data}, {len(features)} features, whole process\n")
    print("| run | seconds | CPU seconds | peak MB | times River's speed |")
    print("| --- | --- | --- | --- | --- |")
    for name, (seconds, cpu, megabytes) in costs.items():
        ratio = costs["River, CSV"].seconds / seconds
        print(f"| {name} | {seconds:.2f} | {cpu:.2f} | {megabytes:.0f} | {ratio:.1f} |")
    plain = costs["CSV"]
    print(f"\nJSON Lines takes {costs['JSON Lines'].seconds / plain.seconds:.2f}x the time of CSV.")
    print(
        f"Ten times the rows take {longer.seconds / plain.seconds:.1f}x the time "
        f"({longer.seconds:.1f} s) and {longer.megabytes / plain.megabytes:.2f}x the memory."
    )


if __name__ == "__main__":
    main(sys.argv[1:])
