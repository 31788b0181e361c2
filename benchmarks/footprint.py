"""Start-up time, and the memory of a model."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial

from benchmarks.replay import COMMAND
from benchmarks.timing import race, show
from streamgda import LDA, QDA, NaiveBayes
from tests.datasets import clouds

FIRST_PREDICTION = """
from streamgda import LDA
model = LDA()
model.learn_one({"x": 0, "y": 1}, "a")
model.learn_one({"x": 9, "y": 3}, "b")
assert model.predict_one({"x": 8, "y": 3}) == "b"
"""
EVERY_WAY_IN = """
import numpy as np
from streamgda import LDA, QDA, NaiveBayes, replay
X = np.random.default_rng(0).normal(size=(200, 4))
y = (X[:, 0] > 0).astype(int)
for kind in (NaiveBayes, LDA, QDA):
    model = kind()
    model.learn_many(X, y)
    model.predict_proba_many(X)
    model.learn_one(X[0], model.predict_one(X[0]))
    replay([(dict(zip("abcd", x)), label) for x, label in zip(X.tolist(), y.tolist())], kind())
"""
SHAPES = [
    (LDA, 400, 2),
    (LDA, 512, 100),
    (LDA, 2_048, 1_000),
    (QDA, 64, 40),
    (QDA, 256, 10),
    (NaiveBayes, 256, 300),
    (NaiveBayes, 2_048, 1_000),
]


def start_up():
    def run(*command, **variables):
        return partial(
            subprocess.run, command, env=os.environ | variables, check=True, capture_output=True
        )

    predict = partial(run, sys.executable, "-c", FIRST_PREDICTION)
    everything = partial(run, sys.executable, "-c", EVERY_WAY_IN)
    predict()()
    with tempfile.TemporaryDirectory() as folder:
        times = race(
            {
                "`streamgda --help`": partial(run, COMMAND, "--help"),
                "a first prediction, warm cache": predict,
                "rows, batches and replay, warm cache": everything,
                "rows, batches and replay, cold cache": lambda: everything(
                    NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=folder)
                ),
            }
        )
    show("Start-up, whole process", ["", "seconds"], list(times.items()))


def statistics_bytes(kind, features, classes):
    """Counts, means, and the covariances in full, as float64."""
    spread = {LDA: features**2, QDA: classes * features**2, NaiveBayes: classes * features}[kind]
    return 8 * (classes + classes * features + spread)


def memory():
    def learn_and_predict(kind, matrix, labels):
        model = kind()
        for x, y in zip(matrix, labels.tolist(), strict=True):
            model.learn_one(x, y)
        model.predict_one(matrix[0])
        return model

    rows = []
    for kind, features, classes in SHAPES:
        data = clouds(2 * classes, features, classes)
        learn_and_predict(kind, *data)  # loads the kernels, and the layouts that models share
        tracemalloc.start()
        model = learn_and_predict(kind, *data)
        held, needed = tracemalloc.get_traced_memory()[0], statistics_bytes(kind, features, classes)
        tracemalloc.stop()
        shape = f"{type(model).__name__}, {features:,}, {classes:,}"
        rows.append([shape, needed / 1e6, held / 1e6, held / needed])
    show("Memory", ["model, features, classes", "statistics, MB", "held, MB", "ratio"], rows)


PARTS = [start_up, memory]
