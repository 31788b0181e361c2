"""`predict_one` and `learn_one` beside River's classifiers, and beside plain NumPy on vectors."""

import random
from functools import partial

import numpy as np
from river.forest import ARFClassifier
from river.naive_bayes import GaussianNB
from river.tree import HoeffdingTreeClassifier

from benchmarks.timing import mean_row, numeric_streams, race, show, with_mean
from streamgda import LDA, QDA, AdaptiveGDA, NaiveBayes
from tests import datasets

MODELS = [NaiveBayes, LDA, QDA]
NAMES = [kind.__name__ for kind in MODELS]
# rows, features, classes
SHAPES = [(20_000, 4, 2), (10_000, 16, 100), (5_000, 128, 10), (3_000, 512, 2), (3_000, 32, 1_000)]
WIDEST = (2_000, 2_048, 1_000)  # QDA would take 63 GiB
FOR_SLOW_PEERS = 3_000  # rows


def step_through(model, samples):
    predict, learn = model.predict_one, model.learn_one
    for x, y in samples:
        predict(x)
        learn(x, y)


def microseconds(makers, samples, rounds=7):
    """For a predict and a learn, from a newly made model, by maker."""
    for make in makers:
        step_through(make(), samples[:5])  # compiles
    entrants = {make: lambda make=make: partial(step_through, make(), samples) for make in makers}
    return {make: 1e6 * best / len(samples) for make, best in race(entrants, rounds).items()}


def synthetic(size, features, classes):
    matrix, labels = datasets.clouds(size, features, classes)
    return list(zip(datasets.as_dicts(matrix), labels.tolist(), strict=True))


def beside_the_tree(name, samples, kinds=MODELS):
    times = microseconds([HoeffdingTreeClassifier, *kinds], samples)
    tree = times[HoeffdingTreeClassifier]
    return [name, tree, *(times[kind] for kind in kinds), *(tree / times[kind] for kind in kinds)]


def tree():
    header = ["tree, µs", *(f"{name}, µs" for name in NAMES), *(f"{name}, ×" for name in NAMES)]
    rows = [beside_the_tree(name, datasets.samples(name)) for name in numeric_streams()]
    show("A predict and a learn, beside the Hoeffding tree", ["stream", *header], with_mean(rows))
    rows = [beside_the_tree(f"{d:,}, {k:,}", synthetic(n, d, k)) for n, d, k in SHAPES]
    name, peer, nb, lda, *ratios = beside_the_tree("2,048, 1,000", synthetic(*WIDEST), MODELS[:2])
    widest = [name, peer, nb, lda, "", *ratios, ""]
    show("The same on synthetic shapes", ["features, classes", *header], [*with_mean(rows), widest])


def gaussian_nb():
    def learn(model, samples):
        for x, y in samples:
            model.learn_one(x, y)
        return model

    def predict(model, samples):
        for x, _ in samples:
            model.predict_one(x)

    ratios = {"both": [], "learn alone": [], "predict alone": []}
    kinds = [GaussianNB, *MODELS]
    for name in numeric_streams():
        samples = datasets.samples(name)[:FOR_SLOW_PEERS]
        learning = race({k: lambda k=k, s=samples: partial(learn, k(), s) for k in kinds})
        asking = {k: lambda k=k, s=samples: partial(predict, learn(k(), s), s) for k in kinds}
        times = microseconds(kinds, samples, 3), learning, race(asking, 3, patience=1)
        for rows, found in zip(ratios.values(), times, strict=True):
            rows.append([name, *(found[GaussianNB] / found[kind] for kind in MODELS)])
    means = [mean_row(rows, label) for label, rows in ratios.items()]
    show("Times as fast as River's GaussianNB, geometric mean", ["", *NAMES], means)


def roughened(samples):
    """A tenth of the values missing, and a quarter of the features turned into three-way text."""
    chance, names = random.Random(0), list(samples[0][0])
    cuts = {n: np.quantile([x[n] for x, _ in samples], [1 / 3, 2 / 3]) for n in names[::4]}

    def spell(name, value):
        return ["low", "mid", "high"][cuts[name].searchsorted(value)] if name in cuts else value

    return [
        ({name: spell(name, value) for name, value in x.items() if chance.random() >= 0.1}, y)
        for x, y in samples
    ]


def text_and_gaps():
    rows = []
    for name in numeric_streams():
        clean = datasets.samples(name)
        forms = {"clean": clean, "rough": roughened(clean)}
        times = race(
            {
                (kind, form): lambda kind=kind, data=data: partial(step_through, kind(), data)
                for kind in MODELS
                for form, data in forms.items()
            }
        )
        rows.append([name, *(times[kind, "rough"] / times[kind, "clean"] for kind in MODELS)])
    show("With text and 10% gaps: times as slow", ["stream", *NAMES], with_mean(rows))
    if datasets.find("adult"):
        samples = datasets.complete_keys("adult")
        peer = partial(HoeffdingTreeClassifier, nominal_attributes=datasets.text_features("adult"))
        times = microseconds([peer, *MODELS], samples)
        row = ["adult", times[peer], *(times[peer] / times[kind] for kind in MODELS)]
        show("Times as fast as the tree on mixed records", ["", "tree, µs", *NAMES], [row])


class SolveEachTime:
    """Streaming LDA in plain NumPy, which solves for the sample after every update."""

    def __init__(self, features, classes):
        self.counts, self.means = np.zeros(classes), np.zeros((classes, features))
        self.scatter = np.eye(features)

    def predict_one(self, x):
        slopes = np.linalg.solve(self.scatter, self.means.T) * (self.counts.sum() + 1)
        scores = x @ slopes - 0.5 * np.einsum("kd,dk->k", self.means, slopes)
        return np.argmax(scores + np.log(self.counts + 1))

    def learn_one(self, x, y):
        delta = x - self.means[y]
        self.counts[y] += 1
        self.means[y] += delta / self.counts[y]
        self.scatter += np.outer(delta, x - self.means[y])


def vectors():
    """Early in a stream the regulariser's scales still move, and each move is one more update."""
    matrix, labels = datasets.clouds(4_000, 512, 100)
    samples = list(zip(matrix, labels.tolist(), strict=True))
    early, late, peer = samples[:2_000], samples[2_000:], partial(SolveEachTime, 512, 100)

    def after_the_early_ones(make):
        model = make()
        for x, y in early:
            model.learn_one(x, y)
        return model

    later = [partial(after_the_early_ones, make) for make in (peer, LDA)]
    runs = {"the first 2,000": ([peer, LDA], early), "the next 2,000": (later, late)}
    rows = []
    for name, run in runs.items():
        numpy, ours = microseconds(*run).values()
        rows.append([name, numpy, ours, numpy / ours])
    show("Vectors of 512 features, 100 classes", ["samples", "NumPy, µs", "LDA, µs", "×"], rows)


def forest():
    rows, peer = [], partial(ARFClassifier, seed=1)
    for name in numeric_streams():
        times = microseconds([peer, AdaptiveGDA], datasets.samples(name))
        rows.append([name, times[peer], times[AdaptiveGDA], times[peer] / times[AdaptiveGDA]])
    header = ["stream", "forest, µs", "AdaptiveGDA, µs", "×"]
    show("A predict and a learn, beside the adaptive random forest", header, with_mean(rows))


PARTS = [tree, gaussian_nb, text_and_gaps, vectors, forest]
