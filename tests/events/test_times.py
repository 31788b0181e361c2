"""A timestamp is no feature, unless it is asked for."""

from datetime import UTC, date, datetime, timedelta, timezone
from pathlib import Path

import pytest

from streamgda import LDA, NaiveBayes, load, replay
from streamgda.events.fields import Fields
from tests.events.test_one_way_in import one_outcome, sources, typed_sources
from tests.stream.streams import labelled, run

START = datetime(2026, 3, 2, tzinfo=UTC)  # a Monday
FORMS = {
    "seen": lambda at: at.isoformat(),
    "day": lambda at: at.date().isoformat(),
    "us": lambda at: at.strftime("%m/%d/%Y %I:%M %p"),
    "german": lambda at: at.strftime("%d.%m.%Y"),
    "mail": lambda at: at.strftime("%a, %d %b %Y %H:%M:%S GMT"),
    "apache": lambda at: at.strftime("%d/%b/%Y:%H:%M:%S +0000"),
    "ctime": lambda at: at.ctime(),
    "tweet": lambda at: at.strftime("%a %b %d %H:%M:%S +0000 %Y"),
    "oracle": lambda at: at.strftime("%d-%b-%y").upper(),
    "short": lambda at: at.strftime("%m/%d/%y"),
    "order_date": lambda at: int(at.strftime("%Y%m%d")),
    "when": lambda at: int(at.strftime("%Y%m%d%H%M%S")),
    "last_seen": lambda at: at.replace(year=1998).timestamp(),
    "ts": lambda at: at.timestamp(),
    "createdAt": lambda at: int(at.timestamp() * 1000),
    "event_time_us": lambda at: int(at.timestamp()) * 10**6,
}


def stream(**forms):
    times = [START + timedelta(hours=5 * n) for n in range(40)]
    return [
        {"x": n % 5, **{k: form(at) for k, form in forms.items()}, "label": "ab"[at.hour < 12]}
        for n, at in enumerate(times)
    ]


def test_timestamps_are_left_out_of_every_source_with_a_note(tmp_path):
    typed = stream(at=lambda at: at, day=datetime.date)
    for rows, found in ((stream(**FORMS), sources), (typed, typed_sources)):
        result = one_outcome(found(rows, tmp_path))
        assert (result["features"], result["categories"]) == (["x"], {})
        noted = {note.split("'")[1] for note in replay(rows).notes if "timestamp" in note}
        assert noted == rows[0].keys() - {"x", "label"}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("population", 1_400_000_000),
        ("response_time", 1_500_000_000),
        ("time_ns", 1_500_000_000),
        ("time", 86_400),
        ("lifetime", 900_000_000),
        ("bytes_per_day", 1_500_000_000),
        ("load_time", 20_260_302),
        ("shift", "08:00:00"),
        ("version", "1.2.2024b"),
        ("part", "2024-56-78"),
        ("address", "10.1.20.30"),
    ],
)
def test_what_only_resembles_a_timestamp_is_learnt(name, value):
    model = run([{name: value, "x": 1, "label": "a"}]).model
    assert name in {*model.features, *model.categories}


def test_a_timestamp_that_the_user_names_is_kept():
    model = LDA(categorical=["day"])
    replay(stream(day=FORMS["day"], ts=FORMS["ts"]), model, only=["day", "ts"])
    assert (model.features, list(model.categories)) == (["ts"], ["day"])


@pytest.mark.parametrize("form", [FORMS["seen"], FORMS["ts"], FORMS["createdAt"], lambda at: at])
def test_the_hour_and_weekday_are_learnt_on_request(form):
    model = NaiveBayes()
    replay(stream(at=form), model, calendar="at")
    assert model.categories["at.hour"][:3] == ["00:00", "05:00", "10:00"]
    assert model.categories["at.weekday"][:2] == ["Mon", "Tue"]
    assert model.features == ["x"]


def test_the_hour_is_the_one_written_and_a_bad_time_is_rejected():
    values = [{"x": 1, "at": at, "label": "a"} for at in ("2026-03-02T23:30-05:00", "soon", None)]
    done = run(values, fields=Fields("label", calendar=("at",)))
    assert done.model.categories == {"at.hour": ["23:00"], "at.weekday": ["Mon"]}
    assert [(offset, kind) for offset, kind, _ in done.rejects] == [(1, "bad_value")]


def test_a_label_that_says_when_it_came_is_still_a_label():
    done = run([{"id": 1, "x": 1}, {"id": 1, "label": "a", "at": START.isoformat()}])
    assert (done.counters.joined, done.model.features) == (1, ["x"])


@pytest.mark.filterwarnings("ignore::streamgda.errors.DataWarning")
def test_a_model_that_has_learnt_a_timestamp_keeps_getting_it():
    model = LDA()
    model.learn_one({"ts": 1.7e9, "day": date(2026, 1, 1)}, "a")
    replay(labelled([({"ts": 1.8e9, "day": "2026-01-02", "created": 1.8e9}, "a")]), model)
    assert (model.features, model.means["a"].tolist()) == (["ts"], [1.75e9])
    assert model.categories == {"day": ["2026-01-01", "2026-01-02"]}


def test_a_model_of_version_1_keeps_its_timestamps_and_its_spelling_of_codes():
    """It learnt one event like this with 0.1.0, where `zone` was declared and "07" meant "7"."""
    model = load(Path(__file__).parents[1] / "samples" / "model-v1-times.gda")
    row = {"day": 20002, "seen": "2026-01-02T10:00:00Z", "zone": "07", "label": "a"}
    typed = [{"field": name, "name": "io.debezium.time.Date"} for name in ("day", "new")]
    event = {"schema": {"type": "struct", "fields": typed}, "payload": row | {"new": 5}}
    replay([event], [model, NaiveBayes(categorical=["zone"])])
    assert (model.features, model.means["a"].tolist()) == (["day"], [20001])
    assert model.categories == {"seen": ["2026-01-01T10:00:00Z", row["seen"]], "zone": ["7"]}


def test_a_waiting_sample_keeps_its_hour_whatever_else_is_chosen():
    events = [{"id": 1, "x": 1, "at": START.isoformat()}, {"id": 1, "label": "a"}]
    done = run(events, fields=Fields("label", time="at", only=("x",), calendar=("at",)), size=1)
    assert done.model.categories == {"at.hour": ["00:00"], "at.weekday": ["Mon"]}


def test_the_passing_hours_are_no_drift_but_a_time_that_vanishes_is():
    minutes = [START + timedelta(minutes=n) for n in range(4000)] + [None] * 500
    result = replay(
        ({"x": n % 2, "at": at, "label": n % 2} for n, at in enumerate(minutes)), calendar="at"
    )
    (alarm,) = result.drift
    assert (alarm.event // 200, alarm.features) == (20, ["at.hour", "at.weekday"])
    assert {c.name: c.detail for c in result.summary.columns()}["at.weekday"].startswith("3 values")


@pytest.mark.parametrize(
    ("at", "hour"), [(20260302, "00:00"), ("20260302", "00:00"), (20260302140500.0, "14:00")]
)
def test_a_date_in_digits_is_no_count_of_seconds(at, hour):
    done = run([{"x": 1, "at": at, "label": "a"}], fields=Fields("label", calendar=("at",)))
    assert done.model.categories == {"at.hour": [hour], "at.weekday": ["Mon"]}


def test_values_that_are_equal_are_still_read_apart():
    """True equals 1, and one instant equals itself on any clock."""
    later = START.astimezone(timezone(timedelta(hours=9)))
    result = replay(
        ({"x": 1, "at": at, "label": 0} for at in (1, True, START, later)), calendar="at"
    )
    assert [reject.position.line for reject in result.rejects] == [2]
    assert result.models["lda"].categories["at.hour"] == ["00:00", "09:00"]
