"""Draws the README's picture: LDA and QDA on two classes, and a third that joins late.

python examples/picture.py docs/classes.png
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from streamgda import LDA, QDA
from streamgda.plot import plot_classes

CLASSES = {
    "idle": ([38, 1.6], [[16, 0.5], [0.5, 0.12]]),
    "running": ([56, 3.0], [[70, 4.2], [4.2, 0.4]]),
    "worn": ([50, 4.7], [[22, -2.6], [-2.6, 0.8]]),
}


def main(path: str) -> None:
    rng = np.random.default_rng(0)
    labels = [*rng.choice(["idle", "running"], 120).tolist(), *rng.choice([*CLASSES], 330).tolist()]
    points = [rng.multivariate_normal(*CLASSES[label]) for label in labels]
    samples = [{"temperature": a, "vibration": b} for a, b in points]

    figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    for model, ax in zip([LDA(), QDA()], axes, strict=True):
        for x, y in zip(samples, labels, strict=True):
            model.learn_one(x, y)
        plot_classes(model, samples, labels, ax=ax).set_title(type(model).__name__)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "classes.png")
