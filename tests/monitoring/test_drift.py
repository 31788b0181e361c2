"""Each kind of change gets one alarm, and a stream that does not change gets none."""

import numpy as np
import pytest

from streamgda import LDA, DriftMonitor, NaiveBayes, replay
from streamgda.data.table import Table
from streamgda.events.fields import Fields
from streamgda.stream.drift.features import MAX_COLUMNS
from streamgda.stream.drift.monitor import Monitor, Traffic
from tests import datasets
from tests.stream.streams import record, records, start

AT = 2000
SHUFFLED = ["satimage", "covertype", "phoneme", "pageblocks", "mammography", "krvskp", "nursery"]
SHUFFLED += ["hypothyroid", "letter", "adult", "telco"]


def stream(change=None, size=4000, seed=0):
    random = np.random.default_rng(seed)
    for n in range(size):
        label = int(random.random() < 0.3)
        a, b, c = random.normal(size=3).tolist()
        event = {"heat": 50 + 2 * (a + 3 * label), "load": 1e9 + b, "hum": c * 1e-6, "label": label}
        event["site"] = "nnnnssew"[random.integers(8)]
        if change and n >= AT:
            event |= change(event)
        yield {name: value for name, value in event.items() if value is not None}


def watch(matrix, batch=20_000, monitor=None):
    monitor, none = monitor or Monitor(), np.arange(0)
    for first in range(0, len(matrix), batch):
        table = Table.from_numbers(range(matrix.shape[1]), matrix[first : first + batch])
        rows = np.arange(len(table))
        monitor.observe(Traffic(table, rows, rows < 0, none, none, none, []))
    return monitor.alarms


@pytest.mark.parametrize(
    ("change", "kinds", "words"),
    [
        (lambda e: {"load": e["load"] + 1}, {"load": "mean"}, "deviations"),
        (lambda e: {"heat": e["heat"] - 6}, {"heat": "mean"}, "the mean went from 5"),
        (lambda e: {"hum": e["hum"] * 3}, {"hum": "spread"}, "the deviation went"),
        (lambda e: {"heat": 51.5}, {"heat": "stuck"}, "stuck at 51.5"),
        (lambda e: {"site": e["site"].replace("n", "z")}, {"site": "categories"}, "the share of"),
        (lambda e: {"hum": None if e["hum"] > 0 else e["hum"]}, {"hum": "missing"}, "it was 0%"),
        (lambda e: {"heat": None}, {"heat": "vanished"}, "'heat' has vanished"),
        (lambda e: {"new": "x"}, {"new": "appeared"}, "'new' has appeared"),
        (lambda e: {"hum": "off"}, {"hum": None}, "between numbers and text"),
        (
            lambda e: {"heat": None, "load": None, "p": e["load"], "q": e["heat"]},
            {"heat": "vanished", "load": "vanished", "p": "appeared", "q": "appeared"},
            "'heat' has vanished, probably renamed to 'q'",
        ),
        (lambda e: {"label": 1 - e["label"]}, {None: "errors"}, "the error rate rose"),
        (lambda e: {"label": None}, {None: "labels_stopped"}, "no label for 200 samples"),
    ],
)
@pytest.mark.filterwarnings("ignore:feature 'hum' has both")
def test_an_episode_gives_one_prompt_alarm_that_names_what_changed(change, kinds, words):
    (alarm,) = replay(stream(change), keep=False).drift
    waited = 128 if "error" in words else 0  # for a feature to explain it
    assert AT < alarm.event - waited <= AT + 200
    assert alarm.position == f"line {alarm.event}"
    assert alarm.features == sorted(filter(None, kinds))
    assert all(kinds[one.feature] in (None, one.kind) for one in alarm.changes)
    assert words in str(alarm)


def test_the_size_of_a_change_is_in_deviations():
    (alarm,) = replay(stream(lambda e: {"load": e["load"] - 5})).drift
    (change,) = alarm.changes
    assert change.size == pytest.approx(-5, abs=0.7)
    assert (change.before - 1e9, change.after - 1e9) == pytest.approx((0, -5), abs=0.5)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("before", "after"), [(0.7, 0.3), (0.3, 0.7), (0.5, 0.2), (0.95, 0.7)])
def test_a_numeric_flag_that_changes_its_share_is_found(before, after, seed):
    flags = np.random.default_rng(seed).random(4000) < np.repeat([before, after], [3000, 1000])
    (alarm,) = watch(flags[:, None].astype(float))
    assert 3000 < alarm.event <= 3400


def test_a_stream_of_one_class_is_pointed_out():
    (alarm,) = replay(event | {"label": "ok"} for event in stream()).drift
    assert str(alarm) == "event 1,000 (line 1000): all of the first 1,000 labels are 'ok'"


def test_later_episodes_get_alarms_of_their_own():
    matrix = np.random.default_rng(0).normal(size=(9000, 5))
    matrix[2000:5000, 0] += 2
    matrix[2400:, 1] = 0
    found = [(alarm.event // 200 * 200, alarm.features) for alarm in watch(matrix)]
    assert found == [(2000, ["0"]), (2400, ["1"]), (5000, ["0"])]


@pytest.mark.parametrize("fault", [np.nan, 0, 5])
@pytest.mark.parametrize("length", [150, 300, 500])
def test_a_short_fault_gets_one_alarm_and_leaves_the_feature_watched(fault, length):
    matrix = np.random.default_rng(length).normal(size=(5000, 3))
    matrix[2000 : 2000 + length, 0] = fault
    matrix[4000:, 0] += 1
    assert [alarm.event // 200 * 200 for alarm in watch(matrix)] == [2000, 4000]


def test_wild_values_ids_clocks_and_sparse_labels_are_no_change():
    random, events = np.random.default_rng(1), list(stream(size=8000))
    for n, event in enumerate(events):
        event |= {"clock": n, "ticket": f"t{n}", "flag": int(random.random() < 0.003)}
        event["heat"] = 1e100 if random.random() < 0.001 else event["heat"]
        event["label"] = event["label"] if random.random() < 0.05 else None
    assert replay(events, NaiveBayes(), keep=False).drift == []


@pytest.mark.parametrize(("ignore", "told"), [((), [["hum"]]), (("hum",), [])])
def test_a_field_that_is_ignored_from_now_on_has_not_vanished(ignore, told):
    events = records([*stream(lambda _: {} if ignore else {"hum": None})])
    before, after = start().feed(events[:AT]), start(fields=Fields("label", ignore=ignore))
    after.partition = before.partition
    monitor = after.feed(events[AT:]).partition.monitor
    assert [alarm.features for alarm in monitor.alarms] == told
    assert ("hum" in monitor.missing_rates()) == bool(told)


def test_batch_cuts_and_restarts_change_no_alarm():
    def change(event):
        return {"load": None, "Load": event["load"], "site": "n", "heat": event["heat"] + 1.5}

    events = list(stream(change, size=8000))
    for event in events[5000:]:
        event["label"] = 1 - event["label"]
    labels = np.array([event.pop("label") for event in events])
    best, labels[7000:] = np.array([int(event["heat"] > 53) for event in events]), -1

    def run(sizes, restart):
        monitor = Monitor()
        while (first := monitor.events) < len(events):
            part = slice(first, first + next(sizes))
            table = Table.from_rows(events[part])[0]
            scored = np.flatnonzero(labels[part] >= 0)
            outcomes = labels[part] >= 0, scored, labels[part][scored], best[part][scored], [0, 1]
            monitor.observe(Traffic(table, np.arange(len(table)), *outcomes))
            monitor = Monitor.from_bytes(monitor.to_bytes()) if restart else monitor
        return monitor.alarms

    whole = run(iter([8000]), restart=False)
    assert [alarm.features for alarm in whole] == [["Load", "heat", "load", "site"], [], []]
    for restart in (False, True):
        assert run(iter(np.random.default_rng(0).geometric(0.02, 8000).tolist()), restart) == whole


def test_beside_a_model_it_raises_the_alarms_of_a_replay():
    events = list(stream(lambda e: {"label": 1 - e["label"]}, size=2500))
    expected = [(alarm.event, alarm.changes) for alarm in replay(events).drift]
    model, found = LDA(), []
    monitor = DriftMonitor(model)
    for x in events:
        y = x.pop("label")
        found += monitor.update(x, y, model.predict_one(x))
        model.learn_one(x, y)
    assert [(alarm.event, alarm.changes) for alarm in found] == expected != []
    assert monitor.alarms == found


def test_a_rejected_wide_event_takes_no_columns():
    events = list(stream(lambda e: {"new": 1}))
    events[500] |= {"junk": list(range(3000))}
    result = replay(events)
    assert (result.rejected, [alarm.features for alarm in result.drift]) == (1, [["new"]])


def test_default_labels_are_a_second_class():
    events = []
    for n, event in enumerate(stream()):
        events.append(event | {"id": n, "label": None})
        events += [{"id": n, "label": 1}] * event["label"]
    result = replay(events, default_label=0, max_waiting=5)
    assert (result.counters.joined > 1000, result.drift) == (True, [])


def test_columns_past_the_limit_are_left_out():
    matrix = np.random.default_rng(0).normal(size=(1200, MAX_COLUMNS + 50))
    matrix[800:, [3, -1]] += 3
    assert [alarm.features for alarm in watch(matrix, 500)] == [["3"]]


@pytest.mark.slow
def test_a_million_stationary_events_with_heavy_tails_raise_at_most_one_alarm():
    random, monitor = np.random.default_rng(0), Monitor()
    pool = np.hstack(
        [
            random.standard_cauchy((20_000, 50)) * random.lognormal(size=(20_000, 1)),
            random.pareto(0.7, (20_000, 50)),
            random.random((20_000, 50)) < np.geomspace(1e-4, 0.5, 50),
            np.where(random.random((20_000, 50)) < 0.1, np.nan, random.poisson(1, (20_000, 50))),
        ]
    )
    for _ in range(100):
        watch(pool[random.integers(len(pool), size=10_000)], monitor=monitor)
    assert monitor.events == 1_000_000
    assert len(monitor.alarms) <= 1


@pytest.mark.slow
@pytest.mark.parametrize("name", SHUFFLED)
def test_no_shuffled_set_raises_an_alarm(name):
    assert replay(datasets.require(name), keep=False).drift == []


@pytest.mark.slow
@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("fault", ["moved", "stuck", "gone"])
def test_faulty_satimage_sensors_are_named_within_200_events(fault, labelled):
    matrix, labels = datasets.arrays("satimage")
    sensors = [4, 17] if fault == "moved" else [17]
    moved = matrix[3000:, sensors] + matrix[:, sensors].std(axis=0)
    matrix[3000:, sensors] = {"moved": moved, "stuck": matrix[2999, 17], "gone": np.nan}[fault]
    if labelled:
        (alarm,) = replay(
            zip(map(dict, map(enumerate, matrix.tolist())), labels, strict=True)
        ).drift
    else:
        (alarm,) = watch(matrix)
    assert 3000 < alarm.event <= 3200
    assert alarm.features == sorted(map(str, sensors))


@pytest.mark.parametrize("size", [50, 700])
def test_labels_of_other_partitions_do_not_displace_an_alarm(size):
    """A task that shares labels reads many records that it does not count as its own."""
    values = []
    for event in stream(lambda e: {"heat": None}, size=2200):
        values += [event, record({"id": len(values), "label": 0}, topic="labels")]
    done, block = start(labels_topic="labels"), records(values)
    for first in range(0, len(block), size):
        (events,) = done.processor.decode(block[first : first + size])
        done.processor.process(events, done.partition, foreign=np.arange(len(events)) % 2 == 1)
    (alarm,) = done.partition.monitor.alarms
    assert (alarm.features, alarm.position) == (["heat"], f"events[0] offset {2 * 2047}")


def test_alone_it_watches_nested_fields():
    monitor = DriftMonitor()
    for event in stream(lambda e: {"heat": 51.5}, size=2200):
        monitor.update({"engine": event})
    assert [alarm.features for alarm in monitor.alarms] == [["engine.heat"]]
