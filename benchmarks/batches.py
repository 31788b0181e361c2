"""`learn_many` and `predict_proba_many` beside scikit-learn's fastest solver, on equal threads."""

import warnings
from functools import partial

import pandas as pd
import polars as pl
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from benchmarks.timing import race, show, with_mean
from streamgda import LDA, MDA, QDA, NaiveBayes
from tests.datasets import NUMERIC_STREAMS, clouds, find

# rows, features, classes
SHAPES = [
    (2_000, 16, 3),
    (200_000, 4, 2),
    (100_000, 32, 10),
    (50_000, 128, 100),
    (20_000, 512, 10),
    (10_000, 2_048, 1_000),
]
PEERS = {
    LDA: [LinearDiscriminantAnalysis(solver=solver) for solver in ("svd", "lsqr", "eigen")],
    QDA: [QuadraticDiscriminantAnalysis(solver=solver) for solver in ("svd", "eigen")],
    NaiveBayes: [GaussianNB()],
}


def fit(model, features, labels, first_row):
    """Learn, and predict one row: inverting waits until then, and the peer's fit includes it."""
    model.learn_many(features, labels)
    model.predict_many(first_row)
    return model


def compare(kind, size, features, classes):
    matrix, labels = clouds(size, features, classes, separation=2 / features**0.5)
    names = [f"x{column:04}" for column in range(features)]
    inputs = {
        "array": matrix,
        "pandas": pd.DataFrame(matrix, columns=names),
        "polars": pl.DataFrame(matrix, schema=names, orient="row"),
    }
    # These two solvers make a d x d matrix for each class, which is hopeless at the largest shape.
    peers = PEERS[kind] if classes * features**2 < 2**30 else PEERS[kind][:1]
    peers = [clone(peer) for peer in peers]
    models = {name: fit(kind(), data, labels, data[:1]) for name, data in inputs.items()}
    learning = race(
        {
            index: lambda peer=peer: partial(peer.fit, matrix, labels)
            for index, peer in enumerate(peers)
        }
        | {
            name: lambda data=data: partial(fit, kind(), data, labels, data[:1])
            for name, data in inputs.items()
        },
        rounds=7,
        patience=1.5,
    )
    asked = slice(size if kind is not NaiveBayes or features * classes < 10**5 else 500)
    predicting = race(
        {
            index: lambda peer=peer: partial(peer.predict_proba, matrix[asked])
            for index, peer in enumerate(peers)
        }
        | {
            name: lambda name=name: partial(models[name].predict_proba_many, inputs[name][asked])
            for name in inputs
        },
        rounds=7,
        patience=1.5,
    )
    row = [f"{size:,} × {features:,}, {classes:,}"]
    for times in (learning, predicting):
        fastest = min(times[index] for index in range(len(peers)))
        row += [times["array"] * 1e3, fastest / times["array"]]
        row += [times[name] / times["array"] for name in ("pandas", "polars")]
    return row


def arrays_and_frames():
    warnings.simplefilter("ignore")
    columns = ["× peer", "pandas ÷ array", "Polars ÷ array"]
    for kind in PEERS:
        # scikit-learn's QDA needs more samples than features in each class.
        shapes = [shape for shape in SHAPES if kind is not QDA or shape[0] > shape[1] * shape[2]]
        rows = [compare(kind, *shape) for shape in shapes]
        header = ["rows × features, classes", "learn, ms", *columns, "predict, ms", *columns]
        show(f"Batches: {kind.__name__}", header, with_mean(rows))


def beside_neighbours(size, features, classes):
    matrix, labels = clouds(size + 10_000, features, classes, separation=2 / features**0.5)
    seen, asked = (matrix[:size], labels[:size]), matrix[size:]
    model, peer = fit(MDA(), *seen, asked[:1]), KNeighborsClassifier().fit(*seen)
    works = {
        "learn": lambda: fit(MDA(), *seen, asked[:1]),
        "fit": lambda: KNeighborsClassifier().fit(*seen),
        "predict": lambda: model.predict_proba_many(asked),
        "search": lambda: peer.predict_proba(asked),
    }
    learn, fitting, predict, search = race({k: lambda w=w: w for k, w in works.items()}, 3).values()
    right = [
        100 * (found == labels[size:]).mean()
        for found in (model.predict_many(asked), peer.predict(asked))
    ]
    speeds = (
        learn * 1e3,
        fitting / learn,
        predict * 1e3,
        search / predict,
        (fitting + search) / (learn + predict),
    )
    return [f"{size:,} × {features:,}, {classes:,}", *speeds, *right]


def nearest_neighbours():
    shapes = [
        (2_000, 16, 3),
        (100_000, 4, 2),
        (20_000, 32, 10),
        (100_000, 32, 10),
        (20_000, 128, 100),
    ]
    header = ["rows × features, classes", "learn, ms", "× peer", "predict 10,000, ms", "× peer"]
    header += ["both, × peer", "% right", "the peer's"]
    rows = with_mean([beside_neighbours(*shape) for shape in shapes])
    show("Batches: MDA beside KNeighborsClassifier", header, rows)


def beside_a_pipeline(name):
    frame = pd.read_csv(find(name), na_values=["?", " "])
    labels, texts = frame.pop("label"), frame.select_dtypes(exclude="number").columns
    peers = {
        LDA: LinearDiscriminantAnalysis(solver="lsqr"),
        QDA: QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=0.01, tol=0),
        NaiveBayes: GaussianNB(),
    }
    row = [name]
    for kind, peer in peers.items():
        if len(texts):
            encoder = OneHotEncoder(sparse_output=False), texts
            peer = make_pipeline(make_column_transformer(encoder, remainder=SimpleImputer()), peer)
        works = [
            lambda kind=kind: fit(kind(), frame, labels, frame[:1]),
            partial(peer.fit, frame, labels),
            partial(fit(kind(), frame, labels, frame[:1]).predict_proba_many, frame),
            partial(peer.predict_proba, frame),
        ]
        times = race({index: lambda work=work: work for index, work in enumerate(works)})
        row += [times[1] / times[0], times[3] / times[2]]
    return row


def real_frames():
    """pandas frames with labels as text. The peer gets one-hot columns, and means for gaps."""
    warnings.simplefilter("ignore")
    names = [name for name in (*NUMERIC_STREAMS, "mammography", "adult", "telco") if find(name)]
    header = [f"{kind.__name__} {verb}" for kind in PEERS for verb in ("learns", "predicts")]
    rows = [*map(beside_a_pipeline, names)]
    show("Batches: real frames, × scikit-learn", ["set", *header], rows and with_mean(rows))


PARTS = [nearest_neighbours, arrays_and_frames, real_frames]
