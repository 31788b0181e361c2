"""`predict_one` and `learn_one` beside River's classifiers, and beside plain NumPy on vectors."""

import csv
import gzip
import random
from functools import partial

import numpy as np
from river.feature_extraction import BagOfWords
from river.forest import ARFClassifier
from river.naive_bayes import MultinomialNB
from river.tree import HoeffdingTreeClassifier

from benchmarks.timing import mean_row, numeric_streams, race, show, with_mean
from streamgda import LDA, QDA, AdaptiveGDA, NaiveBayes
from tests import datasets

MODELS = [NaiveBayes, LDA, QDA]
NAMES = [kind.__name__ for kind in MODELS]
# rows, features, classes
SHAPES = [(20_000, 4, 2), (10_000, 16, 100), (5_000, 128, 10), (3_000, 512, 2), (3_000, 32, 1_000)]
FURTHER_STREAMS = ["phoneme", "pageblocks", "mammography", *datasets.RIVER_STREAMS]
HEADER = ["tree, µs", *(f"{name}, µs" for name in NAMES), *(f"{name}, ×" for name in NAMES)]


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
    times = race(entrants, rounds, patience=1)
    return {make: 1e6 * best / len(samples) for make, best in times.items()}


def synthetic(size, features, classes):
    matrix, labels = datasets.clouds(size, features, classes)
    return list(zip(datasets.as_dicts(matrix), labels.tolist(), strict=True))


def beside_the_tree(name, samples):
    tree, *ours = microseconds([HoeffdingTreeClassifier, *MODELS], samples).values()
    return [name, tree, *ours, *(tree / time for time in ours)]


def by_classes(title, size=None):
    """Every numeric stream, fewest classes first, since our lead grows with their number."""
    names = [*datasets.NUMERIC_STREAMS, *FURTHER_STREAMS]
    names = [name for name in names if name in datasets.RIVER_STREAMS or datasets.find(name)]
    classes = {name: len({y for _, y in datasets.samples(name)}) for name in names}
    rows = {
        name: beside_the_tree(f"{name}, {classes[name]}", datasets.samples(name)[:size])
        for name in sorted(names, key=classes.get)
    }
    groups = {
        "two classes": [name for name in names if classes[name] == 2],
        "the seven long streams": [name for name in names if name in datasets.NUMERIC_STREAMS],
        "all": names,
    }
    means = [
        mean_row([rows[name] for name in group], f"geometric mean, {label}")
        for label, group in groups.items()
        if group
    ]
    show(title, ["stream, classes", *HEADER], [*rows.values(), *means])


def tree():
    by_classes("A predict and a learn, beside the Hoeffding tree")


def first_rows():
    by_classes("The first 1,000 rows, beside the Hoeffding tree", 1_000)


def shapes():
    rows = [beside_the_tree(f"{d:,}, {k:,}", synthetic(n, d, k)) for n, d, k in SHAPES]
    header = ["features, classes", *HEADER]
    show("Synthetic shapes, beside the Hoeffding tree", header, with_mean(rows))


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


def free_text():
    path = datasets.DATA / "text" / "sms.csv.gz"
    if path.exists():
        with gzip.open(path, "rt", encoding="utf-8") as file:
            samples = [({"text": row["text"]}, row["label"]) for row in csv.DictReader(file)]
        makers = [lambda: BagOfWords(on="text") | MultinomialNB(), lambda: NaiveBayes(text="text")]
        peer, ours = microseconds(makers, samples).values()
        header = ["stream", "River, µs", "NaiveBayes, µs", "×"]
        title = "Free text, beside River's BagOfWords and MultinomialNB"
        show(title, header, [["sms", peer, ours, peer / ours]])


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


PARTS = [tree, first_rows, shapes, text_and_gaps, free_text, vectors, forest]
