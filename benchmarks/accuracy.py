"""Progressive accuracy beside River's classifiers. A row with no prediction counts as wrong."""

from functools import partial

import numpy as np
from river.dummy import NoChangeClassifier
from river.forest import ARFClassifier
from river.naive_bayes import GaussianNB
from river.tree import HoeffdingTreeClassifier

from benchmarks.timing import numeric_streams, show
from streamgda import LDA, QDA, AdaptiveGDA, NaiveBayes, replay
from tests import datasets

OURS = [NaiveBayes, LDA, QDA, AdaptiveGDA]
DELAY = 200


def percent_right(make, samples):
    model, right = make(), 0
    for x, y in samples:
        right += model.predict_one(x) == y
        model.learn_one(x, y)
    return 100 * right / len(samples)


def streams():
    extra = ["adult"] * bool(datasets.find("adult")) + list(datasets.RIVER_STREAMS)
    return list(dict.fromkeys([*numeric_streams(), *extra]))


def accuracy():
    rows = {}
    for name in streams():
        samples, text = datasets.complete_keys(name), datasets.text_features(name) or None
        makers = [
            NoChangeClassifier,
            None if text else GaussianNB,
            partial(HoeffdingTreeClassifier, nominal_attributes=text),
            partial(ARFClassifier, seed=1, nominal_attributes=text),
            *OURS,
        ]
        rows[name] = [percent_right(make, samples) if make else "" for make in makers]
    means = np.mean([rows[name] for name in numeric_streams()], axis=0).tolist()
    rows[f"mean of the first {len(numeric_streams())}"] = means
    header = ["stream", "last label", "GaussianNB", "tree", "forest", *(k.__name__ for k in OURS)]
    show("Accuracy in percent", header, [[name, *row] for name, row in rows.items()], ".1f")


def late_labels():
    rows = []
    for name in streams():
        samples = datasets.samples(name)
        scores = replay(samples, [kind() for kind in OURS], delay=DELAY, keep=False).scores
        rows.append([name, *(100 * s.accuracy * s.scored / len(samples) for s in scores.values())])
    header = ["stream", *(kind.__name__ for kind in OURS)]
    show(f"The same with labels {DELAY} events late", header, rows, ".1f")


PARTS = [accuracy, late_labels]
