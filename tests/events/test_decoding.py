"""From records to events: bad values, nesting, framing and the field options."""

import numpy as np
import pytest

from streamgda import LDA, NaiveBayes, replay
from streamgda.errors import SettingsError
from streamgda.events.fields import Fields
from tests.stream.streams import assert_same_model, labelled, record, run, samples, taught

GOOD = {"x": 1.0, "label": "a"}


def test_bad_records_are_set_aside_and_the_rest_is_learnt():
    done = run([GOOD, b'{"x": 2, "lab', None, b"\xff\xfe\x00\x01", {"x": 3.0, "label": "a"}])
    assert (done.counters.learned, done.counters.tombstones) == (2, 1)
    assert [(offset, kind) for offset, kind, _ in done.rejects] == [
        (1, "not_json"),
        (3, "not_json"),
    ]
    assert "UTF-8" in done.rejects[1][2]
    assert done.model.means["a"].tolist() == [2.0]


@pytest.mark.parametrize(
    ("value", "kind", "words"),
    [
        (b"", "not_json", "not JSON"),
        (b"[1, 2]", "not_object", "a list"),
        (b"7", "not_object", "single value"),
        (b"{}", "empty", "no features"),
        (b'{"label": "a"}', "no_id", "id"),
        (b'{"x": 1e999, "label": "a"}', "bad_value", "'x'"),
        (b'{"x": Infinity, "label": "a"}', "bad_value", "'x'"),
        (b'{"x": 1' + b"0" * 400 + b', "label": "a"}', "bad_value", "'x'"),
        (b'{"x": 1, "label": Infinity}', "bad_label", "label"),
        (b'{"x": 1, "label": ["a"]}', "bad_label", "single value"),
        (b'{"x": 1, "label": {"name": "a"}}', "bad_label", "single value"),
        (b'{"x": "\\ud800", "label": "a"}', "not_json", "UTF-8"),
        (b'{"x": "\xe9", "label": "a"}', "not_json", "UTF-8"),
        (b'{"a.b": 1, "a": {"b": 2}, "label": "a"}', "bad_value", "a.b"),
        (b'{"x":' * 40 + b"1" + b"}" * 40, "too_deep", "nested"),
        (b'{"x":' * 50_000 + b"1" + b"}" * 50_000, "too_deep", "nested"),
        (b'{"' + b"k" * 100_000 + b'": [' + b"0," * 100_000 + b"0]}", "too_deep", "path"),
        (b"\0\0\0\0\x07\x02\x06foo", "not_json", "Avro or Protobuf"),
        (b"\0\0\0\0\x07\0\x08\x96\x01", "not_json", "schema 7"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_each_reject_names_its_cause(value, kind, words):
    done = run([GOOD, value, GOOD])
    [(offset, found, reason)] = done.rejects
    assert (offset, found) == (1, kind)
    assert words in reason
    assert done.model.counts == {"a": 2}
    assert done.model.features == ["x"]
    assert done.counters.reasons == {kind: 1}


@pytest.mark.parametrize(
    "value",
    [
        b'\0\0\0\0\x01{"x": 3, "label": "a"}',
        b'\xef\xbb\xbf{"x": 3, "label": "a"}',
        b'{"x": "3", "y": NaN, "label": " a "}',
        b'{"x": 3.0, "y": null, "z": [], "label": "a"}\r\n',
    ],
)
def test_other_spellings_of_one_event(value):
    assert_same_model(run([GOOD, value]).model, run([GOOD, {"x": 3, "label": "a"}]).model)


@pytest.mark.filterwarnings("ignore::streamgda.errors.DataWarning")
@pytest.mark.parametrize("name", ["u", "plan", "zone", "label", "id", "é", 'a"b'])
@pytest.mark.parametrize("odd", [2**63 + 1, 10**30, 1e200, 3, True, None, "7", "n/a", "x", [1], {}])
def test_a_batch_of_one_shape_reads_as_any_other(name, odd):
    events = [
        {"id": n, "zone": 2**63, name: 1, **x, "label": y} for n, (x, y) in enumerate(samples(4))
    ]
    events[2][name] = odd
    alike, broken_up = (
        run(values, LDA(categorical=["zone"])) for values in (events, [*events, None])
    )
    assert (alike.rejects, alike.predictions) == (broken_up.rejects, broken_up.predictions)
    assert alike.model.categories == broken_up.model.categories
    assert_same_model(alike.model, broken_up.model)


def test_a_number_is_one_class_however_it_is_written():
    done = run([{"x": 0, "label": label} for label in (1, 1.0, "1", "1.0", 2**60 + 1, 2**60)])
    assert done.model.counts == {1: 4, 2**60 + 1: 1, 2**60: 1}
    assert {type(label) for label in done.model.classes} == {int}


def test_a_saved_models_own_spelling_of_a_class_is_kept():
    model = taught(LDA(), [({"x": 0}, "0"), ({"x": 5}, "1")])
    done = run([{"x": 0, "label": 0}, {"x": 5, "label": "1"}], model)
    assert model.counts == {"0": 2, "1": 2}
    assert done.partition.scores["lda"].accuracy == 1


def test_objects_and_lists_flatten_to_dotted_names():
    event = {"user": {"age": 31, "tags": ["new"]}, "at": [1, 2], "truth": {"kind": "a"}}
    model = run([event], fields=Fields("truth.kind")).model
    assert sorted(model.features) == ["at.0", "at.1", "user.age"]
    assert model.categories == {"user.tags.0": ["new"]}
    assert model.classes == ["a"]


def test_a_root_reads_change_events_and_counts_deletions():
    values = [
        {"payload": {"op": "c", "after": GOOD}},
        {"payload": {"op": "d", "after": None}},
        GOOD,
    ]
    done = run(values, fields=Fields("label", root="payload.after"))
    assert (done.model.features, done.model.categories) == (["x"], {})
    assert (done.counters.learned, done.counters.tombstones) == (1, 1)
    assert done.rejects == [(2, "no_root", "nothing at the root 'payload.after'; found x, label")]


@pytest.mark.parametrize(
    ("options", "features"),
    [
        ({}, "a.b a.c ab n t w"),
        ({"id": "n", "time": "t", "weight": "w"}, "a.b a.c ab id"),
        ({"ignore": ("a", "t")}, "ab n w"),
        ({"only": ("a", "id"), "ignore": ("a.c",)}, "a.b id"),
    ],
)
def test_field_options_choose_the_features(options, features):
    event = {"id": 1, "n": 2, "t": 3, "w": 4, "a": {"b": 5, "c": 6}, "ab": 7, "label": "a"}
    assert (
        sorted(run([event], fields=Fields("label", **options)).model.features) == features.split()
    )


def test_one_field_cannot_have_two_jobs():
    with pytest.raises(SettingsError, match="different fields"):
        Fields("label", weight="label")


def test_a_weight_field_weighs_and_a_bad_weight_rejects():
    weights = [2, "0.5", None, -1, "heavy", 1e30, True]
    done = run([{**GOOD, "w": w} for w in weights], fields=Fields("label", weight="w"))
    assert done.model.counts == {"a": 3.5}
    assert [(offset, kind) for offset, kind, _ in done.rejects] == [
        (offset, "bad_weight") for offset in (3, 4, 5, 6)
    ]


def test_predictions_carry_the_id_or_else_the_key():
    done = run([record({**GOOD, "id": 7}, key="user"), record(GOOD, key="k"), GOOD])
    assert [prediction.id for prediction in done.predictions] == [7, "k", None]


@pytest.mark.filterwarnings("ignore::streamgda.errors.DataWarning")
def test_an_odd_first_value_does_not_fix_a_features_kind():
    values = [{"temp": "error", "label": "a"}]
    values += [{"temp": t, "label": "ab"[t > 20]} for t in (10, 30, 11, 31, 12, 32)]
    model = run(values).model
    assert model.means["b"].tolist() == [31]
    assert model.predict_one({"temp": 29}) == "b"
    [note] = model.notes
    assert "temp" in note
    assert "error" in note


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_sparse_events_match_the_model_fed_by_hand(size):
    pairs = [({k: v for k, v in x.items() if k != "plan"}, y) for x, y in samples(60, gaps=0.4)]
    done = run(labelled(pairs), NaiveBayes(sparse=True), size=size)
    assert_same_model(done.model, taught(NaiveBayes(sparse=True), pairs))


def test_text_that_cannot_be_stored_is_rejected_from_a_dict_too():
    done = replay([{"id": 1, "x": "\ud800"}, {"x": 1, "label": "\ud800"}, GOOD])
    assert [reject.kind for reject in done.rejects] == ["bad_value", "bad_label"]


@pytest.mark.parametrize("name", ["b\ud800", {"b\ud800": 1}])
def test_a_name_that_is_not_unicode_rejects_only_its_event(name):
    odd = {name: 1} if isinstance(name, str) else {"nested": name}
    events = [{"id": 1, "x": 1} | odd, {"id": 2, "x": 2}, {"id": 2, "label": "a"}]
    result = replay(events, model := LDA())
    assert [(reject.position.line, reject.kind) for reject in result.rejects] == [(1, "bad_value")]
    assert (result.learned, model.features) == (1, ["x"])


def test_a_sample_whose_names_came_from_an_array_can_wait():
    sample = dict(zip(np.array(["x", "y"]), [1.0, 2.0], strict=True)) | {np.int64(3): 3.0}
    replay([sample | {"id": 1}, {"id": 1, "label": "a"}], model := LDA())
    assert dict(zip(model.features, model.means["a"], strict=True)) == sample


def test_an_array_without_axes_is_its_one_value():
    replay([{"x": np.array(2.0), "label": np.array("a")}], model := LDA())
    assert model.means["a"].tolist() == [2.0]


def test_a_field_whose_name_only_begins_like_the_target_or_the_id_is_a_feature():
    done = run([{"id.x": 1, "label.1": 2, "id": 5, "label": "a"}])
    assert (done.model.features, done.rejects) == (["id.x", "label.1"], [])


def test_no_huge_text_stays_in_a_partition():
    huge = "x" * 600_000
    values = [{"u": 1, "label": huge}, {"u": 1, huge: 1, "label": "a"}]
    values += [{"id": f"{huge}{n}", "u": f"{huge}{n % 2}"} for n in range(4)]
    values += [{"id": f"{huge}{n}", "label": "ab"[n % 2]} for n in range(3)]
    done = run(values)
    assert [kind for _, kind, _ in done.rejects] == ["bad_label", "bad_value"]
    assert done.model.counts == {"a": 2, "b": 1}
    assert done.model.predict_one({"u": f"{huge}1"}) == "b"
    assert len(done.partition.to_bytes()) + len(done.partition.waiting.checkpoint()[0]) < 20_000
