"""Real data for tests and benchmarks: the sets in STREAMGDA_DATA, and those that ship in River."""

import csv
import gzip
import os
from functools import cache
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("STREAMGDA_DATA", ROOT.parent / "shared" / "data"))
NUMERIC_STREAMS = ["elec2", "weather", "insects", "outdoor", "letter", "satimage", "covertype"]
RIVER_STREAMS = {"bananas": "Bananas", "phishing": "Phishing", "segments": "ImageSegments"}


def find(name):
    """The file of a data set, or None where the data folder does not have it."""
    places = [f"streams/{name}.csv.gz", f"textbook/{name}.csv", f"as-saved/{name}.csv"]
    return next((DATA / place for place in places if (DATA / place).exists()), None)


def require(name):
    """The file of a data set; the calling test is skipped without it."""
    import pytest

    return find(name) or pytest.skip(f"{name} is not in the folder that STREAMGDA_DATA names")


def _typed(text):
    try:
        return float(text)
    except ValueError:
        return None if text in ("", "?") else text


@cache
def samples(name):
    """A data set as a list of (features, label)."""
    if name in RIVER_STREAMS:
        from river import datasets

        return list(getattr(datasets, RIVER_STREAMS[name])())
    path = require(name)
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return [
            ({key: _typed(text) for key, text in row.items() if key != "label"}, row["label"])
            for row in csv.DictReader(file)
        ]


def complete_keys(name):
    """The same with missing values left out, which is how River's models need them."""
    return [({k: v for k, v in x.items() if v is not None}, y) for x, y in samples(name)]


def text_features(name):
    return sorted({k for x, _ in samples(name) for k, v in x.items() if isinstance(v, str)})


def arrays(name):
    """A numeric data set as a matrix and its labels."""
    rows = samples(name)
    return np.array([list(x.values()) for x, _ in rows], float), np.array([y for _, y in rows])


def clouds(size, features, classes, seed=0, separation=1.0):
    """Gaussian classes with correlated features and a spread of their own."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(size) % classes)
    mixing = np.eye(features) + rng.normal(size=(features, features)) / (2 * features**0.5)
    centres = rng.normal(size=(classes, features)) * separation
    spreads = rng.uniform(0.7, 1.4, size=(classes, features))
    return centres[labels] + (rng.normal(size=(size, features)) @ mixing) * spreads[labels], labels


def as_dicts(matrix):
    names = [f"x{column:04}" for column in range(matrix.shape[1])]
    return [dict(zip(names, row, strict=True)) for row in matrix.tolist()]
