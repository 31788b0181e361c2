"""Batches in the caller's types, and streams of steps."""

import enum
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamgda import LDA, MDA, QDA, AdaptiveGDA, NaiveBayes, replay
from streamgda.errors import BadValueError
from streamgda.models.core import bulk_predicting
from tests.datasets import as_dicts, clouds
from tests.models.support import all_models, assert_same_answers, single_models, taught, with_gaps

BACKENDS = {
    "pandas": (pd.DataFrame, pd.Series, list, lambda frame: frame.to_dict("records")),
    "nullable": (
        lambda rows: pd.DataFrame(rows).convert_dtypes(),
        pd.Series,
        list,
        lambda frame: frame.to_dict("records"),
    ),
    "polars": (pl.DataFrame, pl.Series, list, pl.DataFrame.to_dicts),
    "arrow": (
        pa.Table.from_pylist,
        lambda labels: pa.chunked_array([labels]),
        pa.ChunkedArray.to_pylist,
        pa.Table.to_pylist,
    ),
}


def records(mixed):
    matrix, labels = clouds(200, 3, 3)
    rows = as_dicts(matrix)
    for step, x in enumerate(rows):
        x["count"] = None if step % 7 == 3 else step % 5
        if mixed:
            x["plan"] = [None, "free", "paid", "gold"][(step + labels[step]) % 4]
            x["flag"] = None if step % 11 == 5 else bool(labels[step] == step % 2)
    return rows, [f"c{label}" for label in labels]


@all_models
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("mixed", [True, False])
def test_frames_give_the_rows_answers_in_their_own_type(kind, backend, mixed):
    to_frame, to_series, from_series, from_frame = BACKENDS[backend]
    rows, labels = records(mixed)
    frame, series = to_frame(rows), to_series(labels)
    reference, expected = kind(), []
    for x, y in zip(rows, labels, strict=True):
        expected.append(reference.predict_one(x))
        reference.learn_one(x, y)
    model, learner = kind(), kind()
    predicted = model.progressive_many(frame, series)
    assert type(predicted) is type(series)
    assert from_series(predicted) == expected
    learner.learn_many(frame, series)
    assert_same_answers(learner, reference, rows)
    probabilities = model.predict_proba_many(frame)
    assert type(probabilities) is type(frame)
    assert from_frame(probabilities) == [
        pytest.approx(reference.predict_proba_one(x)) for x in rows
    ]
    assert from_series(model.predict_many(frame)) == [*map(reference.predict_one, rows)]


def test_a_pandas_index_is_kept():
    frame = pd.DataFrame({"p": [0.0, 1, 8, 9], 7: [1, 0, 1, 2]}, index=list("wxyz"))
    model = LDA()
    answers = [model.progressive_many(frame, [0, 0, 1, 1])]
    for ask in ("predict", "predict_proba", "predict_log_proba", "novelty", "transform"):
        answers.append(getattr(model, f"{ask}_many")(frame))
    assert all(answer.index.equals(frame.index) for answer in answers)
    assert model.predict_proba_many(frame).columns.tolist() == [0, 1]


@single_models
@pytest.mark.parametrize("features", [3, 21, 150])
@pytest.mark.parametrize("layout", ["C", "F"])
def test_large_batches_agree_with_rows(kind, features, layout):
    matrix, labels = clouds(2500, features, 4, separation=features**-0.5)
    matrix[0] += 1e4  # a poor origin for the first class
    matrix[:, 1] += 1e5
    matrix[:, 2] = 0.1
    weights = np.random.default_rng(0).uniform(0.1, 3, 2500)
    weights[0] = 1e-7
    model = kind(outliers="keep")
    for part in (slice(1000), slice(1000, None)):
        model.learn_many(np.asarray(matrix[part], order=layout), labels[part], weights[part])
    reference = taught(model.clone(), matrix, labels.tolist(), weights)
    queries = np.asarray(with_gaps(matrix[1:700], 0.1 / features), order=layout)
    expected = np.array([list(reference.predict_proba_one(x).values()) for x in queries])
    np.testing.assert_allclose(model.predict_proba_many(queries), expected, rtol=0, atol=1e-8)
    assert model.predict_many(queries).tolist() == [*map(reference.predict_one, queries)]
    assert model.counts == pytest.approx(reference.counts)


@single_models
@pytest.mark.parametrize("features", [1, 6, 13])
@pytest.mark.parametrize("layout", ["C", "F"])
def test_a_batch_finds_a_wild_value_wherever_it_lies(kind, features, layout):
    matrix, labels = clouds(203, features, 3, separation=0.5)
    model = kind()
    model.learn_many(matrix, labels)
    for row in [*range(0, 203, 5), 202]:
        matrix[row, row % features] = (-1) ** row * 1e4
    expected = [[*model.predict_proba_one(x).values()] for x in matrix]
    found = model.predict_proba_many(np.asarray(matrix, order=layout))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10)


@single_models
def test_the_smallest_probabilities_of_a_batch_keep_their_digits(kind):
    matrix, labels = clouds(300, 2, 3)
    model = kind(outliers="keep")
    model.learn_many(matrix, labels)
    queries = matrix * np.geomspace(1, 1000, 300)[:, None]
    expected = np.exp(model.predict_log_proba_many(queries))
    assert ((expected > 1e-300) & (expected < 1e-100)).any()
    np.testing.assert_allclose(model.predict_proba_many(queries), expected, 1e-7, 1e-307)


def test_polars_numbers_of_any_width_are_read_as_they_are():
    dtypes = [pl.Int8, pl.UInt64, pl.Int64, pl.Float32]
    rows = [(1, 2**63, -(2**40), 0.5), (None, 2**62, 3, None), (-3, 7, None, 2.25)]
    model = NaiveBayes()
    model.learn_many(
        pl.DataFrame(rows, dict(zip("abcd", dtypes, strict=True)), orient="row"), [0] * 3
    )
    np.testing.assert_allclose(model.means[0], np.nanmean(np.array(rows, float), axis=0))


@single_models
def test_columns_are_matched_by_name(kind):
    matrix, labels = clouds(300, 4, 3)
    frame = pd.DataFrame(matrix, columns=list("dbca"))
    model = kind()
    model.learn_many(frame[:150], labels[:150])
    model.learn_many(frame[150:][list("acdb")], labels[150:])
    reference = taught(kind(), frame.to_dict("records"), labels.tolist())
    expected = pd.DataFrame(map(reference.predict_proba_one, frame.to_dict("records")))
    np.testing.assert_allclose(model.predict_proba_many(frame[list("cadb")]), expected, atol=1e-9)


@all_models
def test_an_empty_batch_and_an_empty_model(kind):
    model = kind()
    model.learn_many(np.empty((0, 2)), [])
    assert model.predict_many(np.ones((2, 2))).tolist() == [None, None]
    assert model.predict_proba_many(pd.DataFrame({"x": [1.0] * 99})).shape == (99, 0)
    model.learn_one([1.0, 2.0], "a")
    assert model.predict_proba_many(np.empty((0, 2))).shape == (0, 1)


@pytest.mark.parametrize("kind", [LDA, QDA, NaiveBayes])
@pytest.mark.parametrize("bad", [np.inf, -1e200, 1.001e140])
def test_a_bad_cell_in_a_large_array_is_found(kind, bad):
    matrix, labels = clouds(500, 3, 2)
    model = kind()
    model.learn_many(matrix, labels)
    before = model.to_bytes()
    matrix[321, 1:] = bad, -bad
    for call in (
        lambda: model.learn_many(matrix, labels),
        lambda: model.predict_proba_many(matrix),
        lambda: model.predict_many(matrix),
        lambda: model.predict_many(np.asfortranarray(matrix)),
    ):
        with pytest.raises(BadValueError, match="row 321: feature 1"):
            call()
    assert model.to_bytes() == before


def test_shapes_that_cannot_be_meant_are_refused():
    positional, named = LDA(), LDA()
    positional.learn_one(np.array([1, 2, 3], np.float32), "a")
    named.learn_one({"p": 1, "q": 2}, "a")
    refusals = {
        "has 2 features, but the model has learnt 3": lambda: positional.predict_one([1, 2]),
        "has 4 features, but the model has learnt 3": lambda: positional.learn_one(
            [1, 2, 3, 4], "a"
        ),
        "learnt from plain arrays": lambda: positional.predict_many(pd.DataFrame({"p": [1]})),
        "has named features": lambda: named.predict_many(np.ones((1, 2))),
        "3 rows, but 2 labels": lambda: positional.learn_many(np.ones((3, 3)), ["a", "b"]),
        "rows of equal length": lambda: positional.predict_many(np.ones(3)),
        "flat vector": lambda: positional.predict_one(np.ones((1, 3))),
        "two columns": lambda: named.predict_many(pd.DataFrame([[1, 2]], columns=["p", "p"])),
    }
    for message, call in refusals.items():
        with pytest.raises(BadValueError, match=message):
            call()


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series(["a", "b"]).array,
        pd.Categorical(["a", "b"]),
        pd.Index([3, 4]),
        [1, 2**63 + 1],
        np.array(["2020-01-01", "2020-01-02"], "M8[ns]"),
    ],
)
def test_labels_come_back_as_they_were_given(labels):
    model, matrix = LDA(), np.array([[0.0], [1.0]])
    model.learn_many(matrix, labels)
    assert model.predict_many(matrix).tolist() == list(labels)


def test_a_masked_label_is_missing():
    with pytest.raises(BadValueError, match="label is None"):
        LDA().learn_many(np.eye(2), np.ma.array([0, 1], mask=[False, True]))


def test_a_pandas_index_is_no_feature_after_arrow_or_parquet(tmp_path):
    frame = pd.DataFrame({"x": [1.0, 2, 3], "label": list("aba")}, index=[7, 2, 3])
    frame.to_parquet(tmp_path / "f.parquet")
    from_arrow, from_file = LDA(), LDA()
    from_arrow.learn_many(pa.Table.from_pandas(frame[["x"]]), frame["label"])
    replay(tmp_path / "f.parquet", from_file)
    assert from_arrow.features == from_file.features == ["x"]


@pytest.mark.parametrize("kind", [MDA, AdaptiveGDA])
@pytest.mark.parametrize("files", [1, 3])
def test_a_table_sorted_by_class_is_learnt_as_well_as_a_shuffled_one(kind, files):
    matrix, clumps = clouds(9000, 6, 24, separation=2)
    labels, unseen = clumps % 4, slice(4000, None)
    order = np.lexsort((matrix[:4000, 0], -labels[:4000], np.arange(4000) % files))
    shuffled, in_order = kind(), kind()
    shuffled.learn_many(matrix[:4000], labels[:4000])
    in_order.learn_many(matrix[order], labels[order])
    assert in_order.classes == [3, 2, 1, 0]
    right = [
        np.mean(m.predict_many(matrix[unseen]) == labels[unseen]) for m in (shuffled, in_order)
    ]
    assert right[1] > right[0] - 0.01


@pytest.mark.parametrize(
    ("settings", "labels"),
    [
        ({}, np.arange(600) // 40 % 2),
        ({}, np.arange(600) == 599),
        ({}, np.arange(150) // 50),
        ({"half_life": 100}, np.arange(600) // 300),
    ],
    ids=["long runs", "a rare class", "a short stretch", "a half-life"],
)
def test_what_may_be_a_stream_keeps_its_order(settings, labels):
    matrix, model = clouds(len(labels), 3, 2)[0], MDA(components=50, **settings)
    model.learn_many(matrix, labels)
    assert_same_answers(model, taught(model.clone(), matrix, labels.tolist()), matrix[:20])


@single_models
@pytest.mark.parametrize("seed", range(12))
def test_tiles_of_any_shape_agree_with_rows(kind, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    features, classes, size = rng.integers(1, [40, 11, 300])
    monkeypatch.setenv("OMP_NUM_THREADS", str(1 + seed % 3))
    monkeypatch.setattr(bulk_predicting, "THREAD_WORK", 1)
    matrix, labels = clouds(300, features, classes, seed, separation=features**-0.5)
    matrix[:, 0] = matrix[:, 0] if seed % 4 else 7.0
    columns = rng.permutation(features)
    model = kind(priors="uniform" if seed % 2 else None, half_life=None if seed % 3 else 90)
    model.learn_many(pd.DataFrame(matrix), labels)
    queries = with_gaps(matrix[:size], 0.05 / features, seed)
    rows = [dict(enumerate(x)) for x in queries.tolist()]
    logs = [[*model.predict_log_proba_one(x).values()] for x in rows]
    for layout in "CF":
        cells = np.asarray(queries[:, columns], order=layout)
        frame = pd.DataFrame(cells, columns=columns, copy=False)
        np.testing.assert_allclose(model.predict_log_proba_many(frame), logs, 1e-9, 1e-9)
        np.testing.assert_allclose(model.predict_proba_many(frame), np.exp(logs), 1e-8)
        assert model.predict_many(frame).tolist() == [*map(model.predict_one, rows)]


@single_models
def test_a_tie_falls_the_same_way_in_a_batch(kind):
    for shift in np.linspace(0.1, 7, 40):
        model = taught(kind(), np.array([[-3.0], [-1.0], [1.0], [3.0]]) + shift, "aabb")
        assert model.predict_many(np.array([[shift]]))[0] == model.predict_one([shift])


@pytest.mark.parametrize("declared", [False, True])
def test_text_columns_of_every_type_are_read_alike(declared):
    values, labels = ["b", None, "a\0x", "a\0y", "b", "é"], list("ppqqpq")
    text = pa.chunked_array([values[:2], values[2:]])
    columns = [text, text.cast(pa.large_string())]
    columns = [c.dictionary_encode() for c in columns] if declared else columns
    frames = [pa.table({"c": column}) for column in columns]
    frames += [pl.from_arrow(frames[0]), frames[0].to_pandas()]
    frames += [frames[0].to_pandas(types_mapper=pd.ArrowDtype), frames[-1].astype(object)]
    reference = taught(NaiveBayes(), [{"c": value} for value in values], labels)
    for frame in frames:
        model = NaiveBayes()
        model.learn_many(frame, pl.Series(labels))
        assert model.category_probabilities == reference.category_probabilities
    with pytest.raises(BadValueError, match="label is None"):
        NaiveBayes().learn_many(frames[0], text)


def test_a_polars_value_that_first_comes_late_is_kept():
    values, model = ["a", None] * 1000 + ["late", "b"], NaiveBayes()
    model.learn_many(pl.DataFrame({"c": values}), pl.Series([value or "-" for value in values]))
    assert (model.categories, model.classes) == ({"c": ["a", "late", "b"]}, ["a", "-", "late", "b"])


@pytest.mark.parametrize(
    "labels", [[1, "a"], ["a", 1], [(1, 2), (3,)], [*enum.Enum("Size", "S M")]]
)
def test_labels_of_no_one_type_are_objects_in_polars_and_text_in_arrow(labels):
    model, columns = taught(LDA(), [{"x": 0}, {"x": 9}], labels), {"x": [9, 0]}
    assert model.predict_many(pl.DataFrame(columns)).to_list() == labels[::-1]
    assert model.predict_many(pa.table(columns)).to_pylist() == [*map(str, labels[::-1])]


@pytest.mark.filterwarnings("ignore::streamgda.errors.DataWarning")
@pytest.mark.parametrize("seed", range(60))
def test_numeric_batches_with_a_few_odd_rows_agree_with_rows(seed):
    rng = np.random.default_rng(seed)
    size, features, classes = rng.integers([500, 2, 2], [1500, 70 if seed % 5 == 0 else 14, 6])
    matrix, labels = clouds(size, features, classes, seed, separation=features**-0.5)
    matrix[:, 0] = matrix[:, 0].round() if seed % 2 else matrix[:, 0]
    labels[rng.integers(size) :][::9] = classes  # a class that comes late
    for start in rng.integers(size, size=rng.integers(1, 6)):
        value = rng.choice([np.nan, np.nan, -9999, 3e5])
        length = rng.choice([1, 3, 40, 150])
        drift = np.arange(len(matrix[start : start + length])) * (value == 3e5)
        matrix[start : start + length, rng.integers(features)] = value + drift
    matrix[: rng.choice([0, 0, 200]), -1] = np.nan
    model = [LDA(), QDA(), NaiveBayes(), QDA(shrinkage=0.3)][seed % 4]
    weights, cut = rng.uniform(0.5, 2, size), rng.integers(50, size - 50)
    for part, layout in ((slice(cut), "C"), (slice(cut, None), "F")):
        model.learn_many(np.asarray(matrix[part], order=layout), labels[part], weights[part])
    reference = taught(model.clone(), matrix, labels.tolist(), weights)
    assert model.wild_values == reference.wild_values
    assert_same_answers(model, reference, matrix[::20], 1e-7)


@pytest.mark.parametrize(
    "column",
    [
        pd.cut(pd.Series([5, 30, None, 70, 8]), [0, 18, 65, 99]),
        pd.Series(["2020-01", "2020-02", None, "2020-03", "2020-01"], dtype="period[M]"),
    ],
    ids=["intervals", "periods"],
)
def test_pandas_own_values_are_categories(column):
    frame, labels = pd.DataFrame({"c": column}), list("abbca")
    reference = taught(NaiveBayes(), frame.to_dict("records"), labels)
    assert reference.categories == {"c": [str(value) for value in column.dropna().unique()]}
    for given in (frame, pa.Table.from_pandas(frame)):
        model = NaiveBayes()
        model.learn_many(given, labels)
        assert model.category_probabilities == reference.category_probabilities


@pytest.mark.slow
def test_a_large_batch_is_predicted_after_the_main_thread_has_ended():
    program = """
import threading, numpy as np, streamgda
model, matrix = streamgda.LDA(), np.random.default_rng(0).normal(size=(200_000, 20))
model.learn_many(matrix, matrix[:, 0] > 0)
def predict():
    threading.main_thread().join()
    print(len(model.predict_many(matrix)))
threading.Thread(target=predict).start()
"""
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment) == b"200000\n"
