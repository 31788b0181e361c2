"""Every model setting has a flag."""

import csv

import pytest

from streamgda import LDA, load
from tests.stream.streams import write_csv

REPLAY = "replay rows.csv --target label --save saved.gda"


@pytest.mark.parametrize(
    ("flags", "name", "value"),
    [
        ("--outliers keep", "outliers", "keep"),
        ("--missing -999 --missing unknown", "missing", [-999, "unknown"]),
        ("--text plan", "text", ["plan"]),
        ("--regularization 0", "regularization", 0),
        ("--regularization auto", "regularization", "auto"),
        ("--cost a:b=9 --cost 1:x\\:y=2", "costs", {("a", "b"): 9, (1, "x:y"): 2}),
        ("--threshold a=0.2", "thresholds", {"a": 0.2}),
        ("--categorical label --threshold 01=0.2", "thresholds", {"01": 0.2}),
    ],
)
def test_a_flag_gives_its_setting(streamgda, flags, name, value):
    assert streamgda(f"{REPLAY} {flags}").code == 0
    assert load("saved.gda").settings[name] == value


@pytest.mark.parametrize(
    "flags", ["--cost a=9", "--cost a:b:c=9", "--cost a:b=much", "--threshold a", "--components 9"]
)
def test_a_bad_value_names_its_flag(streamgda, flags):
    ended = streamgda(f"{REPLAY} {flags}")
    assert ended.code == 1
    assert flags.split()[0] in ended.err


def test_a_declared_missing_value_is_a_gap(streamgda, tmp_path):
    write_csv(tmp_path / "rows.csv", [{"x": x, "y": 1, "label": "a"} for x in (1, -9, 3, "-9.0")])
    assert streamgda(f"{REPLAY} --missing -9").code == 0
    assert load("saved.gda").means["a"].tolist() == [2, 1]


def test_a_threshold_finds_a_saved_models_own_spelling_of_its_class(streamgda, tmp_path):
    model = LDA()
    model.learn_many([{"x": 0}, {"x": 5}], ["0", "1"])
    model.save("start.gda")
    write_csv(tmp_path / "rows.csv", [{"x": 1, "label": 0}])
    assert streamgda(f"{REPLAY} --from-model start.gda --threshold 1=0.1").code == 0
    assert load("saved.gda").thresholds == {"1": 0.1}


@pytest.mark.parametrize("flags", ["--threshold A=0.2", "--cost b:A=9"])
def test_a_label_that_never_comes_is_pointed_out(streamgda, flags):
    assert "no label has been 'A'" in streamgda(f"{REPLAY} {flags}").err
    assert "no label has been" not in streamgda(f"{REPLAY} {flags.lower()}").err


def test_text_that_is_no_column_is_refused(streamgda):
    assert "no column is named 'body'" in streamgda(f"{REPLAY} --text body").err


def test_predict_decides_by_the_threshold_that_it_is_given(streamgda):
    streamgda(REPLAY)
    lines = streamgda("predict saved.gda rows.csv --threshold b=0").out.splitlines()
    assert {row["prediction"] for row in csv.DictReader(lines)} == {"b"}
    assert load("saved.gda").thresholds is None
