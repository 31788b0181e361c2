"""The same data gives the same events, rejects and model from every kind of source."""

import datetime
import json

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamgda import NaiveBayes, replay
from streamgda.data.values import ValueRule
from streamgda.events.decoder import Decoder
from streamgda.events.events import read_id
from streamgda.events.fields import Fields
from streamgda.files.recording import write_recording
from streamgda.stream.diagnosis import UnusableStreamError
from tests.stream.streams import records, write_csv

pytestmark = pytest.mark.filterwarnings("ignore::streamgda.errors.DataWarning")


def typed_sources(rows, folder):
    table = pa.Table.from_pylist(rows)
    pq.write_table(table, folder / "rows.parquet")
    return {
        "dicts": rows,
        "arrow": table,
        "polars": pl.from_arrow(table),
        "pandas": table.to_pandas(types_mapper=pd.ArrowDtype),
        "parquet": folder / "rows.parquet",
    }


def sources(rows, folder):
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    with write_recording(folder / "recording", "events") as write:
        write(records(rows))
    found = {"jsonl": folder / "rows.jsonl", "recording": folder / "recording"}
    if not any(isinstance(value, dict | list) for row in rows for value in row.values()):
        found["csv"] = write_csv(folder / "rows.csv", rows)
    return typed_sources(rows, folder) | found | {"topic": records(rows)}


def outcome(source, model, **options):
    try:
        done = replay(source, model, **options)
    except UnusableStreamError:
        return "unusable"
    return {
        "predictions": [
            (read_id(p.id), p.label, {k: round(v, 7) for k, v in p.probabilities.items()})
            for p in done.predictions
        ],
        "rejects": [(reject.kind, reject.reason) for reject in done.rejects],
        "counters": done.counters,
        "counts": model.counts,
        "features": sorted(model.features),
        "categories": {name: set(values) for name, values in model.categories.items()},
    }


def one_outcome(found, settings=None, **options):
    outcomes = {k: outcome(v, NaiveBayes(**settings or {}), **options) for k, v in found.items()}
    for name, one in outcomes.items():
        assert one == outcomes["dicts"], name
    return outcomes["dicts"]


def maybe(*values):
    return st.sampled_from([*values, None])


FLAT = {
    "id": st.integers(2**60, 2**60 + 5),
    "x": maybe(0.0, 1.5, -2.25, 7.0, -999.0, 1e200),
    "n": maybe(0, 1, 2, -999),
    "on": maybe(True, False),
    "plan": maybe("free", " free", "gold", "n/a", "é"),
    "zone": maybe("7", "07", "NA", "1.10"),
    "w": maybe(1.0, 2.5, -1.0),
    "label": maybe("a", "b"),
}
NESTED = FLAT | {
    "user": st.none() | st.fixed_dictionaries({"age": maybe(20, 31)}),
    "at": st.none() | st.lists(maybe(0.5, 2.0), max_size=2),
}
FIRST = {"id": 1, "x": 0.5, "n": 3, "on": True, "plan": "gold", "zone": "7", "w": 1.0, "label": "a"}


@pytest.mark.slow
@pytest.mark.parametrize("shape", [FLAT, NESTED], ids=["flat", "nested"])
@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(data=st.data(), sparse=st.booleans(), missing=st.sampled_from([(), (-999,)]))
def test_every_source_gives_one_result(tmp_path_factory, shape, data, sparse, missing):
    rows = [dict.fromkeys(shape) | FIRST]
    rows += data.draw(st.lists(st.fixed_dictionaries(shape), min_size=3, max_size=12))
    model = {"categorical": ["zone"], "sparse": sparse, "missing": missing}
    one_outcome(sources(rows, tmp_path_factory.mktemp("rows")), model, weight="w")


SCALARS = maybe(0, 1, 2.5, -999, True, "7", "a", "", 2**63 + 1, 1e200)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.fixed_dictionaries(dict.fromkeys(["id", "x", "y", "label"], SCALARS)), min_size=1),
    st.builds(
        ValueRule,
        st.sampled_from([frozenset(), frozenset({"y", "label"})]),
        st.booleans(),
        st.sampled_from([frozenset(), frozenset({"x"})]),
        st.sampled_from([(), (-999, "a")]),
    ),
)
def test_the_shortcut_for_uniform_json_reads_as_the_general_path(rows, rule):
    def decoded(values):
        [events] = Decoder(Fields("label"), rule, None).decode(records(values))
        labels = [[*events.classes, None][code] for code in events.labels]
        return [
            (kind, events.problems.get(n) or events.table.row(n), labels[n], events.ids[n])
            for n, kind in enumerate(events.kinds[: len(rows)])
        ]

    assert decoded(rows) == decoded([*rows, None])  # a tombstone ends the uniformity


def test_an_event_without_the_root_is_rejected_from_every_source(tmp_path):
    rows = [{"x": n, "label": "ab"[n % 2]} for n in range(6)]
    assert one_outcome(sources(rows, tmp_path), root="payload") == "unusable"
    nested = [{"payload": row} for row in rows]
    for below in (nested, pd.json_normalize(nested).to_dict("records")):
        assert one_outcome(sources(below, tmp_path), root="payload")["counts"] == {"a": 3, "b": 3}


def test_a_sparse_row_of_nulls_is_no_sample_in_any_source(tmp_path):
    rows = [{"x": x, "y": x, "label": "a"} for x in (1, None, 0)]
    found = one_outcome(sources(rows, tmp_path), {"sparse": True})
    assert (found["counts"], [kind for kind, _ in found["rejects"]]) == ({"a": 2}, ["no_id"])


def test_durations_are_seconds_and_dates_have_one_spelling(tmp_path):
    day = datetime.date(2024, 1, 31)
    midnight = datetime.datetime(2024, 1, 31)
    row = {"wait": datetime.timedelta(seconds=1.5), "day": day, "at": midnight, "label": "a"}
    found = typed_sources([row, row], tmp_path) | {"numpy": pd.DataFrame([row, row])}
    result = one_outcome(found, {"categorical": ["day", "at"]})
    assert result["features"] == ["wait"]
    assert result["categories"] == {"day": {"2024-01-31"}, "at": {"2024-01-31"}}
    model = NaiveBayes()
    model.learn_many(found["numpy"][["wait"]], ["a", "a"])
    assert model.means["a"].tolist() == [1.5]
