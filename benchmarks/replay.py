"""`streamgda replay` as a whole process, beside River's own way to evaluate a file."""

import compileall
import gzip
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.timing import numeric_streams, show, with_mean
from tests import datasets

STREAMS = numeric_streams()
ROWS = 1_000_000
COMMAND = str(Path(sys.executable).with_name("streamgda"))
RIVER = """
import sys
from river import evaluate, metrics, stream, tree

path, *features = sys.argv[1:]
rows = stream.{}
print(evaluate.progressive_val_score(rows, tree.HoeffdingTreeClassifier(), metrics.Accuracy()))
"""
CSV = 'iter_csv(path, target="label", converters=dict.fromkeys(features, float))'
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
    """With the models compiled, and our modules too, as installing does and did for River's."""
    for package in ("streamgda", "consumers"):
        compileall.compile_dir(datasets.ROOT / package, quiet=1)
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
            river = measure([sys.executable, "-c", RIVER.format(CSV), path, *features], 2).seconds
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


def as_arff(samples: list[Any]) -> tuple[str, list[str]]:
    classes = ",".join(dict.fromkeys(f"c{y}" for _, y in samples))
    header = "".join(f"@attribute {name} numeric\n" for name in samples[0][0])
    rows = [",".join([*map(str, x.values()), f"c{y}\n"]) for x, y in samples]
    return f"@relation stream\n{header}@attribute label {{{classes}}}\n@data\n", rows


def as_libsvm(samples: list[Any]) -> tuple[str, list[str]]:
    codes = {y: n for n, y in enumerate(dict.fromkeys(y for _, y in samples))}
    pairs = (" ".join(f"{n}:{v}" for n, v in enumerate(x.values(), 1) if v) for x, _ in samples)
    return "", [f"{codes[y]} {text}\n" for text, (_, y) in zip(pairs, samples, strict=True)]


def arff_and_libsvm() -> None:
    formats = {'iter_arff(path, target="label")': as_arff, "iter_libsvm(path)": as_libsvm}
    size, rows = ROWS, []
    with scratch_file() as file:
        for name in STREAMS[:3]:
            rows.append([name])
            for reader, as_text in formats.items():
                path = write(file, *as_text(datasets.samples(name)), size)
                river = measure([sys.executable, "-c", RIVER.format(reader), path], 1).seconds
                ours = measure(replay(path), 2).seconds
                rows[-1] += [river, ours, river / ours]
    header = ["stream", "ARFF: River, s", "ours, s", "×", "libsvm: River, s", "ours, s", "×"]
    show(f"Replay of {size:,} rows of ARFF and libsvm, whole process", header, with_mean(rows))


def memory_by_format() -> None:
    samples = datasets.samples(STREAMS[0])
    _, header, table, objects = as_lines(STREAMS[0])
    texts = {"CSV": (header, table), "JSON Lines": ("", objects)}
    texts |= {"ARFF": as_arff(samples), "libsvm": as_libsvm(samples), "CSV, gzip": texts["CSV"]}
    rows = []
    with scratch_file() as file:
        for name, text in texts.items():
            rows.append([name])
            for size in (ROWS // 4, ROWS * 10 // 4):
                path = write(file, *text, size)
                if "gzip" in name:
                    file.write_bytes(gzip.compress(file.read_bytes(), 1))
                rows[-1].append(measure(replay(path), 1).megabytes)
    show("Peak MB of a replay", ["format", f"{ROWS // 4:,} rows", "ten times as many"], rows)


PARTS = [whole_process, by_option, arff_and_libsvm, memory_by_format]
