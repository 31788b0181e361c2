"""Progressive accuracy beside the most accurate stream classifiers of MOA and River.

MOA's ensembles take a millisecond a sample, so `accuracy` takes about ten minutes. Set
STREAMGDA_BENCH_ROWS to use fewer rows of each stream.
"""

import os
import shutil
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import fmean

from benchmarks import peers
from benchmarks.timing import show, with_mean
from streamgda import LDA, MDA, QDA, AdaptiveGDA, NaiveBayes
from tests import datasets

ROWS = int(os.environ.get("STREAMGDA_BENCH_ROWS", "25000"))
OURS = [NaiveBayes, LDA, QDA, MDA, AdaptiveGDA]
MIXED_STREAMS = ["adult", "krvskp", "nursery", "hypothyroid", "telco"]
OTHER_STREAMS = ["phoneme", "pageblocks", "mammography"]
MOA = {"ARF": "meta.AdaptiveRandomForest", "SRP": "meta.StreamingRandomPatches"}
DELAY = 200


def streams():
    names = [*datasets.NUMERIC_STREAMS, *OTHER_STREAMS, *MIXED_STREAMS]
    return [*filter(datasets.find, names), *datasets.RIVER_STREAMS]


def ours(kind, samples, delay=0):
    peers.progressive(kind(), samples[:10])  # loads the kernels
    return peers.progressive(kind(), samples, delay)


def sam_knn(samples):
    return None if peers.text_features(samples) else peers.moa("lazy.SAMkNN", samples)


def _measure(entrants, name):
    samples = datasets.samples(name)[:ROWS]
    return {title: entrant(samples) for title, entrant in entrants.items()}


def measure(entrants):
    """(accuracy, microseconds) by stream and entrant, from two streams at a time."""
    with ProcessPoolExecutor(2) as pool:
        return dict(zip(streams(), pool.map(partial(_measure, entrants), streams()), strict=True))


def show_accuracy(title, results):
    rows = [[name, *(r[0] if r else "" for r in row.values())] for name, row in results.items()]
    means = ["" if "" in column else fmean(column) for column in list(zip(*rows, strict=True))[1:]]
    show(title, ["stream", *results[rows[0][0]]], [*rows, ["mean", *means]], ".1f")


def accuracy():
    entrants = {"River's forest": peers.river_forest, "AMF": peers.mondrian_forest}
    if with_moa := shutil.which("java") and shutil.which("mvn"):
        peers.fetch_moa()
        entrants |= {title: partial(peers.moa, learner) for title, learner in MOA.items()}
        entrants["SAM-kNN"] = sam_knn
    else:
        print("\nMOA is left out: it needs Java and Maven.")
    rivals = list(entrants)
    results = measure(entrants | {kind.__name__: partial(ours, kind) for kind in OURS})
    for row in results.values():
        row["best peer"] = max(row[title] for title in rivals if row[title])
    show_accuracy("Accuracy in percent", results)
    timed, rows = ["River's forest", "SRP"] if with_moa else ["River's forest"], []
    for name, row in results.items():
        own = row["AdaptiveGDA"][1]
        rows.append([name, own, *(row[title][1] / own for title in timed)])
    header = ["stream", "AdaptiveGDA, µs", *(f"× {title}" for title in timed)]
    show("CPU time of a predict and a learn, in the same runs", header, with_mean(rows))


def delayed_accuracy():
    entrants = {"River's forest": peers.river_forest, "regression": peers.regression}
    entrants |= {kind.__name__: partial(ours, kind) for kind in OURS}
    results = measure({title: partial(run, delay=DELAY) for title, run in entrants.items()})
    show_accuracy(f"Accuracy with labels {DELAY} events late", results)


PARTS = [accuracy, delayed_accuracy]
