"""`streamgda replay`."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from streamgda import LDA, QDA, AdaptiveGDA, load, replay
from tests import datasets
from tests.stream.streams import assert_same_model, labelled, samples, taught, write_csv

REPLAY = "replay rows.csv --target label"
COMMAND = Path(sys.executable).with_name("streamgda")


def test_json_is_one_object_with_each_models_figures(streamgda):
    found = json.loads(streamgda(f"{REPLAY} --json --model qda --model adaptive --delay 9").out)
    expected = replay(samples(400), [QDA(), AdaptiveGDA()], delay=9)
    assert (found["events"], found["learned"], found["rejected"]) == (400, 400, 0)
    assert found["accuracy"] == found["models"]["qda"]["accuracy"] == expected.accuracy
    assert found["models"]["adaptive"]["accuracy"] == expected.scores["adaptive"].accuracy
    assert found["baselines"]["majority"] == expected.baselines["majority"].accuracy


def test_columns_come_before_the_results(streamgda):
    out = streamgda(REPLAY).out
    expected = replay(samples(400))
    rows = [line.split() for line in out.splitlines()]
    assert out.index("category") < out.index("predicted class") < out.index("macro F1")
    assert ["a", *map(str, expected.score.matrix()[0])] in rows
    assert ["lda", f"{expected.accuracy:.2%}"] in [row[:2] for row in rows]
    assert "majority baseline" in out
    assert "last label baseline" in out


def test_many_classes_show_the_commonest_mistakes(streamgda):
    write_csv("many.csv", [{"x": n % 39, "label": f"c{n % 40}"} for n in range(400)])
    assert "commonest mistakes among 40 classes" in streamgda("replay many.csv --target label").out


def test_model_options_reach_the_models_that_take_them(streamgda):
    options = "--half-life 50 --regularization 2 --alpha 0.5 --ddof 0 --tails 8 --shrinkage 0.5"
    line = f"{REPLAY} --model qda --model adaptive {options} --prior uniform --save m"
    assert streamgda(line).code == 0
    settings = {"half_life": 50, "regularization": 2, "alpha": 0.5, "ddof": 0, "tails": 8}
    expected = QDA(**settings, shrinkage=0.5, priors="uniform")
    assert load("m").settings == expected.settings
    assert_same_model(load("m"), taught(expected, samples(400)))


def test_a_saved_model_goes_on_where_it_stopped(streamgda):
    rows = labelled(samples(400))
    write_csv("first.csv", rows[:150])
    write_csv("second.csv", rows[150:])
    streamgda("replay first.csv --target label --ignore v --model qda --save m")
    assert streamgda("replay second.csv --from-model m --save m").code == 0
    assert_same_model(load("m"), replay(rows, QDA(), ignore=["v"]).models["qda"])
    assert (
        "leave out --half-life" in streamgda("replay second.csv --from-model m --half-life 9").err
    )
    beside = streamgda("replay second.csv --from-model m --model nb --json")
    assert set(json.loads(beside.out)["models"]) == {"qda", "nb"}


def test_fail_under_sets_the_exit_code_and_holds_the_model_back(streamgda):
    failed = streamgda(f"{REPLAY} --fail-under 0.99 --json --save m")
    assert failed.code == 1
    assert f"accuracy {json.loads(failed.out)['accuracy']:.4f} is under 0.99" in failed.err
    assert not Path("m").exists()
    assert streamgda(f"{REPLAY} --fail-under 0.2 --save m").code == 0
    assert load("m").samples == 400


def test_predictions_rejects_and_the_report_are_written(streamgda):
    Path("bad.csv").write_text("x,label\n" + "1,a\n2,b\ninf,a\n" * 30)
    files = "--predictions p.jsonl --rejects r.jsonl --report r.html"
    ended = streamgda(f"replay bad.csv --target label {files}")
    assert ended.code == 0
    assert "rejected line 4: feature 'x' is inf" in ended.err
    assert "10 more" in ended.err
    rejects = [json.loads(line) for line in Path("r.jsonl").read_text().splitlines()]
    assert [reject["line"] for reject in rejects] == list(range(4, 92, 3))
    said = [json.loads(line)["label"] for line in Path("p.jsonl").read_text().splitlines()]
    assert said == [prediction.label for prediction in replay("bad.csv").predictions]
    assert "<svg" in Path("r.html").read_text()


def test_a_refused_run_leaves_no_files(streamgda):
    ended = streamgda(
        "replay rows.csv --target u --save m --predictions p.csv --rejects r --report h"
    )
    assert "'u' is a quantity" in ended.err
    assert [path.name for path in Path().iterdir()] == ["rows.csv"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("replay rows.csv", "--target"),
        ("replay none.csv --target label", "none.csv: No such file"),
        ("replay . --target label", "Is a directory"),
        ("replay rows.csv --target kind", "the columns are u, v, plan, label"),
        (f"{REPLAY} --categorical zone", "no column is named 'zone'"),
        (f"{REPLAY} --predictions rows.csv", "named twice"),
        (f"{REPLAY} --save out --report out", "named twice"),
        (f"{REPLAY} --save no/m", "there is no folder"),
        (f"{REPLAY} --fail-under 85", "from 0 to 1"),
        (f"{REPLAY} --json --predictions -", "standard output"),
        (f"{REPLAY} --tails 5", "--tails does not apply to lda"),
        (f"{REPLAY} --half-life -1", "half_life"),
        (f"{REPLAY} --prior a", "LABEL=P"),
        (f"{REPLAY} --max-wait soon", "such as 90s"),
        (f"{REPLAY} --from-model rows.csv", "model"),
        ("inspect none", "No such file"),
    ],
)
def test_a_mistake_gets_one_line(streamgda, line, message):
    code, out, err = streamgda(line)
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert err.startswith("error: ")
    assert message in err


def test_users_text_stays_text(streamgda):
    labels = ["[bold]x[/red]", "\x1b[2Jy", ":smile:", "是"]
    rows = [{"[/a]\x07": n % 5, "label": labels[n % 4]} for n in range(40)]
    Path("odd.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for line in ("replay odd.jsonl --target label --save m", "inspect m"):
        out = streamgda(line).out
        assert all(
            text in out for text in ("[bold]x[/red]", "\\x1b[2Jy", ":smile:", "是", "[/a]\\x07")
        )
        assert "\x1b" not in out
    assert "\x07" not in streamgda("replay odd.jsonl --target kind").err


@pytest.mark.parametrize(
    ("name", "target", "kinds"),
    [
        ("winequality-red", "quality", {"alcohol": "number", "quality": "target"}),
        ("penguins_raw", "Species", {"Body Mass (g)": "number", "Sex": "category"}),
        ("titanic", "Survived", {"Age": "number", "Ticket": "category"}),
    ],
)
def test_files_as_saved_need_only_a_target(streamgda, name, target, kinds):
    Path("saved").write_bytes(datasets.require(name).read_bytes())
    found = json.loads(streamgda(f"replay saved --target {target} --json").out)
    assert found["learned"] == found["events"]
    assert found["accuracy"] > found["baselines"]["majority"]
    assert kinds.items() <= {column["name"]: column["kind"] for column in found["columns"]}.items()


@pytest.mark.slow
def test_the_installed_command_reads_standard_input(tmp_path):
    data = write_csv(tmp_path / "rows.csv", labelled(samples(50))).read_bytes()
    out = subprocess.check_output(
        [COMMAND, "replay", "-", "--target", "label", "--json"], input=data
    )
    assert json.loads(out)["accuracy"] == replay(samples(50), LDA()).accuracy


def test_the_command_line_loads_nothing_heavy():
    code = "import atexit, sys, consumers.cli; atexit.register(lambda: print(*sys.modules));"
    command = [sys.executable, "-c", f"{code} consumers.cli.main()", "--help"]
    loaded = set(subprocess.check_output(command, text=True).split())
    assert "consumers.cli.export" in loaded
    assert not loaded & {"numpy", "numba", "river", "polars", "kafka", "confluent_kafka"}


@pytest.mark.slow
def test_the_demo_shows_every_models_accuracy():
    out = subprocess.check_output([sys.executable, datasets.ROOT / "examples/demo.py"], text=True)
    rows = [line.split() for line in out[out.index("Results") :].splitlines()]
    accuracy = {row[0]: float(row[1][:-1]) for row in rows if row[1:] and row[1].endswith("%")}
    assert list(accuracy) == ["lda", "qda", "nb", "mda", "adaptive"]
    assert min(accuracy.values()) > 70


@pytest.mark.slow
def test_sigterm_leaves_no_file_behind(tmp_path):
    line = "replay - --target label --predictions p.csv --rejects r.jsonl"
    with subprocess.Popen([COMMAND, *line.split()], stdin=subprocess.PIPE, cwd=tmp_path) as run:
        while len(list(tmp_path.iterdir())) < 2:
            assert run.poll() is None
            time.sleep(0.02)
        run.terminate()
        assert run.wait() == 143
    assert list(tmp_path.iterdir()) == []


def test_file_options_reach_replay_and_predict(streamgda):
    Path("bare").write_bytes(
        "".join(f"{n % 2} {'éü'[n % 2]}\n" for n in range(20)).encode("cp1252")
    )
    write_csv("one.csv", [{"x": 1, "label": "a"}])
    options = "--no-header --encoding cp1252"
    replay("bare", model := LDA(), "column 2", header=False, encoding="cp1252")
    model.save("m")
    assert "accuracy 100.00%" in streamgda(f"predict m bare {options}").err
    assert (
        json.loads(streamgda(f"replay bare --from-model m --json {options}").out)["learned"] == 20
    )
    assert "leave out --sheet" in streamgda("replay one.csv --target label --sheet a").err


def test_arff_and_libsvm_need_no_target(streamgda):
    Path("a").write_text("@relation r\n@attribute x real\n@attribute y {a,b}\n@data\n1,a,\n2,b,\n")
    Path("s").write_text("1 1:0.5\n-1 2:1\n")
    assert [json.loads(streamgda(f"replay {n} --json").out)["learned"] for n in "as"] == [2, 2]


@pytest.fixture
def rare(streamgda):
    """A model cannot tell the one row in fifty that is 1, and a field is renamed half-way."""
    rows = [{"x" if n < 1500 else "X": n * 7 % 11, "label": int(n % 50 == 9)} for n in range(3000)]
    Path("rare.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return lambda options="": streamgda(f"replay rare.jsonl --target label {options}")


@pytest.mark.parametrize(
    ("bounds", "complaint"),
    [
        ("0.97 recall:0=0.9 support=50 log_loss=1", ""),
        ("0.97 recall:1=0.5", "lda: recall of 1 0.0000 is under 0.5"),
        ("F1=0.5", "f1 of 1 0.0000"),
        ("roc-auc:1.0=0.9 macro_f1=0.9", "is under 0.9; lda: macro_f1 0.49"),
        ("log_loss=0.01", "is over 0.01"),
        ("recall:2=0", "a class never scored"),
        ("accuracy:1=0.5", "classes have precision"),
        ("recall=nan", "from 0 to 1"),
    ],
)
def test_fail_under_takes_any_figure_for_any_class(rare, bounds, complaint):
    ended = rare(" ".join(f"--fail-under {bound}" for bound in bounds.split()))
    assert ended.code == bool(complaint)
    assert complaint in ended.err


def test_classes_and_alarms_are_in_the_tables_and_in_json(rare):
    found = json.loads(rare("--json").out)
    assert found["per_class"] == found["models"]["lda"]["per_class"]
    assert (found["per_class"]["1"]["recall"], found["per_class"]["1"]["support"]) == (0, 60)
    (alarm,) = found["drift"]
    assert (alarm["features"], 1500 < alarm["event"] < 1600) == (["X", "x"], True)
    shown = rare().out
    assert f"drift: event {alarm['event']:,} ({alarm['position']}): {alarm['message']}" in shown
    assert f"{found['per_class']['1']['roc_auc']:.3f}" in shown
