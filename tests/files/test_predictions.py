import csv
import gzip
import json

import pytest

from streamgda import LDA, NaiveBayes, replay
from streamgda.events.blocks import Record
from streamgda.events.fields import Fields
from streamgda.files.predictions import write_predictions
from streamgda.playback.player import Player

LATE_CLASS = "id,x,label\n" + "".join(
    f"r{i},{i % 2 + i / 100},{'c' if i > 70 else 'ab'[i % 2]}\n" for i in range(80)
)


def predict(source, path, **models):
    models = models or {"lda": LDA()}
    with write_predictions(path, list(models)) as write:
        Player(models, Fields("label")).play(source, lambda result, _: write(result))
    return path


def rows(path, **options):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, **options))


@pytest.mark.parametrize(("name", "separator"), [("out.csv", ","), ("out.TSV", "\t")])
def test_a_table_has_a_column_for_a_class_that_came_late(save, small_blocks, name, separator):
    source = save(LATE_CLASS)
    found = rows(predict(source, source.with_name(name)), delimiter=separator)
    assert list(found[0]) == ["line", "id", "actual", "prediction", "p(a)", "p(b)", "p(c)"]
    for row, expected in zip(found, replay(source, LDA()).predictions, strict=True):
        assert (int(row["line"]), row["id"]) == (expected.position.line, expected.id)
        assert row["prediction"] == (expected.label or "")
        assert {c: float(row[f"p({c})"]) for c in "abc" if row[f"p({c})"]} == expected.probabilities


def test_each_model_gets_its_own_columns(save):
    source = save(LATE_CLASS)
    last = rows(predict(source, source.with_name("out"), lda=LDA(), nb=NaiveBayes()))[-1]
    for name, model in [("lda", LDA()), ("nb", NaiveBayes())]:
        expected = replay(source, model).predictions[-1]
        assert float(last[f"{name} p(c)"]) == expected.probabilities["c"]


def test_json_lines_keep_the_type_of_a_label_and_the_place_of_a_record(tmp_path):
    values = [b'{"x": 0, "label": true}', b'{"x": 9, "label": 2}', b'{"x": 9}']
    records = [Record("t", 1, 5 + i, 0, b"k%d" % i, value) for i, value in enumerate(values)]
    data = gzip.decompress(predict(records, tmp_path / "out.jsonl.gz").read_bytes())
    first, _, last = map(json.loads, data.splitlines())
    assert (first["label"], first["probabilities"], first["actual"]) == (None, {}, True)
    assert set(last.pop("probabilities")) == {"true", "2"}
    place = {"topic": "t", "partition": 1, "offset": 7}
    assert last == place | {"id": "k2", "actual": None, "label": 2, "model_version": 2}


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("=1+1", "'=1+1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("+a", "'+a"),
        ("-1+1", "'-1+1"),
        ("a;=1+1", "a;'=1+1"),
        ("-1.5", "-1.5"),
        ('a-b, "c"', 'a-b, "c"'),
    ],
)
def test_text_never_becomes_a_formula(tmp_path, text, written):
    events = [{"id": text, "x": 1, "label": text}, {"x": 1, "label": text}]
    first, second = rows(predict(events, tmp_path / "out.csv"))
    assert [first["id"], first["actual"], second["prediction"]] == [written] * 3


def test_a_failed_run_writes_no_file(tmp_path):
    with pytest.raises(ValueError, match="label"):
        predict([{"x": 1}], tmp_path / "out.csv")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("odd", ["plain", 'a "quote"', "tab\there", "é"])
def test_any_class_name_is_written_as_json(tmp_path, odd):
    events = [{"x": n % 2 + n / 100, "label": [odd, "other"][n % 2]} for n in range(5000)]
    path = predict(events, tmp_path / "out.jsonl")
    written = [json.loads(line)["probabilities"] for line in path.read_text().splitlines()]
    assert written == [p.probabilities for p in replay(events, LDA(), target="label").predictions]
