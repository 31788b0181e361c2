"""`streamgda predict` and `streamgda inspect`."""

import csv
import json
from pathlib import Path

import pytest

from streamgda import LDA, AdaptiveGDA, load
from tests.stream.streams import samples, taught, write_csv


def table(text):
    return list(csv.DictReader(text.splitlines()))


def test_predict_answers_as_the_model_does_and_learns_nothing(streamgda):
    streamgda("replay rows.csv --target label --model qda --save m")
    before, rows = Path("m").read_bytes(), [x for x, _ in samples(30, seed=1, gaps=0.2)]
    write_csv("new.csv", rows)
    ended = streamgda("predict m new.csv")
    for row, x in zip(table(ended.out), rows, strict=True):
        assert row["prediction"] == load("m").predict_one(x)
        assert float(row["p(a)"]) == pytest.approx(load("m").predict_proba_one(x)["a"])
    assert ended.err == "30 of 30 events predicted\n"
    assert Path("m").read_bytes() == before


def test_predict_reads_with_the_saved_field_options(streamgda):
    events = [{"row": {"ref": n, "zone": n % 2, "kind": "ab"[n % 2]}} for n in range(20)]
    Path("e.jsonl").write_text("\n".join(map(json.dumps, events)))
    streamgda("replay e.jsonl --target kind --root row --id ref --categorical zone --save m")
    assert "accuracy 100.00% on the 20" in streamgda("predict m e.jsonl -o p.jsonl").err
    last = json.loads(Path("p.jsonl").read_text().splitlines()[-1])
    assert (last["id"], last["label"]) == (19, "b")


def test_predict_takes_a_model_from_python_whatever_its_features_are_called(streamgda):
    taught(LDA(), [({"id": n % 2, "label": n}, "ab"[n % 2]) for n in range(20)]).save("m")
    write_csv("new.csv", [{"id": 1, "label": 9}, {"id": 0, "label": 9}])
    ended = streamgda("predict m new.csv")
    assert [row["prediction"] for row in table(ended.out)] == ["b", "a"]
    assert "note" not in ended.err


def test_predict_says_which_features_a_file_lacks(streamgda):
    streamgda("replay rows.csv --target label --save m")
    write_csv("some.csv", [{"u": 1, "plan": "p0"}])
    assert "no event has v" in streamgda("predict m some.csv").err
    write_csv("other.csv", [{"a": 1, "b": 2}])
    code, out, err = streamgda("predict m other.csv")
    assert (code, out) == (1, "")
    assert "any of the model's features (u, v, plan); the fields are a, b" in err


def test_predict_does_not_take_a_feature_for_the_absent_target(streamgda):
    write_csv("old.csv", [{"x": 0, "y": n % 2, "Y": "ab"[n % 2]} for n in range(20)])
    write_csv("new.csv", [{"x": 0, "y": 1}, {"x": 0, "y": 0}])
    streamgda("replay old.csv --target Y --save m")
    assert [row["prediction"] for row in table(streamgda("predict m new.csv").out)] == ["b", "a"]


def test_predict_refuses_an_empty_model(streamgda):
    LDA().save("m")
    assert "has learnt nothing" in streamgda("predict m rows.csv").err
    assert "0 samples" in streamgda("inspect m").out


def test_inspect_describes_a_model(streamgda):
    model = taught(AdaptiveGDA(), samples(100))
    model.save("m")
    model.settle()
    facts = json.loads(streamgda("inspect m --json").out)
    assert (facts["model"], facts["samples"], facts["classes"]) == ("adaptive", 100, model.classes)
    assert facts["means"][0] == model.means[model.classes[0]].tolist()
    assert facts["weights"] == pytest.approx(model.weights)
    out = streamgda("inspect m").out
    assert "adaptive: 100 samples, 3 classes" in out
    assert all(str(name) in out for name in [*model.weights, "plan", f"{model.means['a'][0]:.6g}"])


def answers(streamgda, text):
    Path("new.csv").write_text(text)
    ended = streamgda("predict m new.csv")
    return [row["prediction"] for row in table(ended.out)] if ended.code == 0 else ended.err


def learn(streamgda, header, low, high):
    rows = (f"{(high if n % 2 else low).format(n // 2 % 10)};{'ab'[n % 2]}\n" for n in range(60))
    Path("old.csv").write_text(f"{header};label\n{''.join(rows)}")
    assert streamgda("replay old.csv --target label --save m").code == 0


def test_predict_reads_an_unclear_number_as_the_models_file_did(streamgda):
    learn(streamgda, "pay;rate", "1.{}00;0,5", "3.{}00;0,5")
    assert answers(streamgda, "pay;rate\n3.500;1\n1.200;1\n") == ["b", "a"]
    assert answers(streamgda, "PAY,Rate\n3500.5,1\n1200,1\n") == ["b", "a"]


def test_a_guessed_decimal_mark_is_kept_or_refused(streamgda):
    learn(streamgda, "pay;rate", "1.{}00;1", "3.{}00;1")
    assert answers(streamgda, "pay;rate\n3.500;0,5\n1.200;1\n") == ["b", "a"]
    assert "Learn it again with --decimal" in answers(streamgda, "pay;rate\n3.500,5;1\n")
    learn(streamgda, "pay;rate", "1{}00;1", "3{}00;1")
    assert "--decimal" in answers(streamgda, "pay;rate\n3.500;1\n")


def test_predict_keeps_to_the_models_unit(streamgda):
    learn(streamgda, "mass;age", "1{}.5 kg;1", "3{}.5 kg;1")
    assert answers(streamgda, "mass;age\n" + "34 kg;1\n" * 4) == ["b"] * 4
    assert "is in g, but the model learnt it in kg" in answers(streamgda, "mass;age\n9000 g;1\n")


def test_a_default_id_in_capitals_is_no_feature(streamgda):
    learn(streamgda, "ID;size", "1{};1", "2{};5")
    assert load("m").features == ["size"]


def test_predict_names_the_text_that_it_could_not_use(streamgda):
    learn(streamgda, "plan;size", "free;{}", "paid;{}")
    Path("new.csv").write_text("plan,size\nFREE,1\npaid,#DIV/0!\npaid,2\n")
    notes = streamgda("predict m new.csv").err
    assert "count as missing: FREE" in notes
    assert "count as missing: #DIV/0!" in notes


def test_a_config_file_may_hold_another_commands_settings(streamgda, tmp_path):
    (tmp_path / "shared.toml").write_text("partitions = 3\n")
    streamgda("replay rows.csv --target label --save model.gda")
    assert streamgda("inspect model.gda --config shared.toml").code == 0


def test_new_costs_are_not_overruled_by_a_saved_threshold(streamgda, tmp_path):
    (tmp_path / "two.csv").write_text("x,label\n" + "0,a\n1,a\n2,b\n3,b\n" * 5)
    (tmp_path / "new.csv").write_text("x\n1.3\n")
    streamgda("replay two.csv --target label --threshold b=0.9 --save model.gda")
    for option, label in [("", "a"), ("--cost b:a=1000", "b")]:
        answer = json.loads(streamgda(f"predict model.gda new.csv --format jsonl {option}").out)
        assert (answer["label"], answer["model_version"]) == (label, 20)
