"""Draws the README's picture: LDA, QDA and MDA on classes that are not ellipses.

python examples/picture.py docs/classes.png
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from streamgda import LDA, MDA, QDA
from streamgda.plot import plot_classes


def reading(label: str, rng: np.random.Generator) -> dict[str, float]:
    """Two interlocking arcs, and a class with two separate causes."""
    angle = rng.uniform(0, np.pi)
    x, y = {
        "idle": (np.cos(angle), np.sin(angle)),
        "running": (1 - np.cos(angle), 0.45 - np.sin(angle)),
        "worn": (-0.8, -0.7) if rng.random() < 0.5 else (1.8, 1.2),
    }[label] + rng.normal(0, 0.18 if label == "worn" else 0.11, 2)
    return {"temperature": 45 + 12 * x, "vibration": 3 + 1.5 * y}


def main(path: str) -> None:
    rng = np.random.default_rng(0)
    labels = rng.choice(["idle", "running", "worn"], 600, p=[0.4, 0.4, 0.2]).tolist()
    samples = [reading(label, rng) for label in labels]

    figure, axes = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
    for model, ax in zip([LDA(), QDA(), MDA(components=64)], axes, strict=True):
        right = np.mean(np.array(model.progressive_many(samples, labels)) == labels)
        plot_classes(model, samples, labels, ax=ax)
        ax.set_title(f"{type(model).__name__}: {right:.0%} right")
    for ax in axes[:2]:
        ax.set(xlim=axes[2].get_xlim(), ylim=axes[2].get_ylim())
        ax.get_legend().remove()
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "classes.png")
