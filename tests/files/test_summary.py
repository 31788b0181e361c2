import random

import pandas as pd
import pytest

from streamgda import LDA, NaiveBayes, replay
from streamgda.errors import DataWarning, StreamGDAError
from tests.datasets import require
from tests.files.reading import records


def table(**columns):
    """A CSV of 120 rows. Each column is a function of the row's number."""
    rng = random.Random(0)
    columns = {"x": lambda _: rng.random(), "label": lambda _: rng.choice("ab")} | columns
    rows = [columns, *([str(cell(i)) for cell in columns.values()] for i in range(120))]
    return "".join(",".join(row) + "\n" for row in rows)


@pytest.mark.filterwarnings("ignore::streamgda.errors.DataWarning")
def test_each_column_is_described_across_blocks(save, small_blocks):
    path = save(
        table(
            x=lambda i: "NA" if i % 4 == 0 else i % 7,
            label=lambda i: "" if i < 12 else "ab"[i % 2],
            id=lambda i: i,
            plan=lambda i: ["free", "paid", "?"][i % 3],
            temp=lambda i: "error" if i == 100 else i / 2,
            note=lambda _: "",
            skip=lambda _: 1,
        )
    )
    assert replay(path, LDA(), ignore="skip").summary.columns() == [
        ("x", "number", 0.25, "0 to 6"),
        ("label", "target", pytest.approx(0.1), "2 classes: a, b"),
        ("id", "id", None, ""),
        ("plan", "category", pytest.approx(1 / 3), "2 values: free, paid"),
        ("temp", "mixed", 0, "0 to 59.5, and 1 as text: error"),
        ("note", "empty", 1, ""),
        ("skip", "ignored", None, ""),
    ]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"row": lambda i: i + 1}, "'row' looks like a row counter"),
        ({"stamp": lambda i: i * i}, "'stamp' rises with every row"),
        ({"userId": lambda i: i * 7919 % 1000}, "'userId' looks like an id"),
        ({"name": lambda i: f"person {i}"}, "'name' has 120 different values"),
        ({"name": lambda i: f"call me at {i}"}, "--text"),
        ({"label": lambda i: "abc"[i // 40]}, "sorted by class"),
        ({"label": lambda i: ["Yes", "no", "yes"][i % 3]}, "'Yes' and 'yes' differ only in case"),
        ({"plan": lambda i: ["free", "free."][i % 2]}, "In 'plan', the values 'free' and 'free.'"),
    ],
)
def test_what_would_mislead_is_pointed_out(save, small_blocks, columns, expected):
    (advice,) = replay(save(table(**columns)), LDA()).summary.advice()
    assert expected in advice


@pytest.mark.parametrize(
    "columns",
    [
        {"hour": lambda i: i % 24},
        {"paid": lambda i: i * 7919 % 1000},
        {"id": lambda i: i},
        {"label": lambda i: "ab"[i // 10 % 2]},
        {"label": lambda i: ["B", "B+", "B-"][i % 3]},
    ],
)
def test_an_ordinary_file_gets_no_advice(save, columns):
    assert replay(save(table(**columns)), LDA()).summary.advice() == []


def test_a_table_and_its_records_give_the_same_predictions(save):
    text = table(price=lambda i: f'"{i * 37.5:,}"', plan=lambda i: ["free", " paid", ""][i % 3])
    direct, sent = replay(save(text), LDA()), replay(records(save(text)), LDA())
    assert direct.learned == 120
    assert [p.probabilities for p in sent.predictions] == [
        pytest.approx(p.probabilities) for p in direct.predictions
    ]


@pytest.mark.parametrize(
    ("name", "target", "also_text"),
    [
        ("winequality-red", "quality", []),
        ("penguins_raw", "Species", []),
        ("titanic", "Survived", ["Ticket"]),
    ],
)
def test_real_files_are_read_as_pandas_reads_them(name, target, also_text):
    path, model = require(name), LDA()
    frame = pd.read_csv(path, sep=None, engine="python")
    outcome = replay(path, model, target)
    assert (outcome.learned, list(model.categorical or ())) == (len(frame), also_text)
    for column in outcome.summary.columns():
        if column.name == "Date Egg":
            assert column.kind == "time"
            continue
        numeric = pd.api.types.is_numeric_dtype(frame[column.name])
        assert column.kind == (
            "target" if column.name == target else "number" if numeric else "category"
        )
        assert column.missing == pytest.approx(frame[column.name].isna().mean())


@pytest.mark.filterwarnings("ignore::streamgda.errors.DataWarning")
@pytest.mark.parametrize("settings", [{}, {"missing": [-999]}])
def test_a_sentinel_in_a_file_does_as_well_as_a_gap(save, settings):
    rng = random.Random(0)
    cells = [-999 if rng.random() < 0.05 else rng.gauss(20 + n % 2 * 5, 1) for n in range(1000)]
    text = "x,noise,label\n" + "".join(f"{x},{rng.random()},{n % 2}\n" for n, x in enumerate(cells))
    with_gaps = replay(save(text.replace("-999", "NA")), LDA()).accuracy
    assert replay(save(text), LDA(**settings)).accuracy > with_gaps - 0.01 > 0.94


def test_a_text_column_gets_no_advice(save):
    outcome = replay(save(table(body=lambda i: f"call me at {i}")), LDA(text=["body"]))
    assert (outcome.summary.columns()[-1].kind, outcome.summary.advice()) == ("text", [])


def test_a_wide_stream_is_told_once_that_a_covariance_is_slow(save, small_blocks, monkeypatch):
    monkeypatch.setattr("streamgda.playback.player._MANY_FEATURES", 20)
    path = save("".join(f"{n % 2} {n // 3}:1\n" for n in range(120)))
    with pytest.warns(DataWarning, match="features make lda slow.*--model nb") as caught:
        replay(path, [NaiveBayes(), LDA()])
    assert sum("slow" in str(warning.message) for warning in caught) == 1


def test_a_class_that_reads_as_missing_is_pointed_out(save):
    path = save(table(label=lambda i: ["NA", "EU", ""][i % 3]))
    assert any("'NA' counts as missing" in note for note in replay(path).notes)
    assert replay(path, LDA(categorical=["label"])).learned == 80


def test_a_file_whose_only_feature_is_left_out_is_told_why(save):
    with pytest.raises(StreamGDAError, match=r"no usable feature.*'x' is a timestamp"):
        replay(save(table(x=lambda i: f"2024-01-{i % 28 + 1:02}")))
