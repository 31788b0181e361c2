"""Streams in which only the positives are labelled, and rows that are updated."""

import numpy as np
import pytest

from streamgda import LDA, AdaptiveGDA, replay
from streamgda.errors import StreamGDAError
from streamgda.events.fields import Fields
from streamgda.stream.labels.clock import LOOKAHEAD
from streamgda.stream.rules import Rules
from tests.stream.streams import (
    assert_same_model,
    change,
    record,
    records,
    restarted,
    run,
    start,
    taught,
)

WAIT = 200
FINE = Rules(max_wait=WAIT, default_label="fine")


def payments(size, seed=0):
    rng = np.random.default_rng(seed)
    frauds = (rng.random(size) < 0.1).tolist()
    return [
        ({"u": rng.normal(3 * bad), "v": rng.normal()}, "fraud" if bad else "fine")
        for bad in frauds
    ]


def with_chargebacks(pairs, lateness=lambda n: n % 150):
    """A payment each second, and a label for each fraud."""
    stream = [record(x, n, 1000 * n) for n, (x, _) in enumerate(pairs)]
    frauds = [n for n, (_, y) in enumerate(pairs) if y == "fraud"]
    stream += [record({"label": "fraud"}, n, max(0, 1000 * (n + lateness(n)))) for n in frauds]
    return records(
        sorted((r for r in stream if r.timestamp < 1000 * len(pairs)), key=lambda r: r.timestamp)
    )


@pytest.mark.parametrize("size", [1, 37, 5000])
@pytest.mark.parametrize("lateness", [lambda n: n % 150, lambda n: -5], ids=["late", "early"])
def test_samples_are_learnt_once_and_in_order_whenever_their_label_came(size, lateness):
    pairs, done, journal = payments(700), start(LDA(half_life=100), rules=FINE), []
    stream = with_chargebacks(pairs, lateness)
    for begin in range(0, len(stream), size):
        done.feed(stream[begin : begin + size])
        if begin % 5 == 0:
            restarted(done, journal)
    ended = pairs[: 700 - WAIT - LOOKAHEAD - 1]
    assert_same_model(done.model, taught(LDA(half_life=100), ended))
    assert done.counters.defaulted == sum(y == "fine" for _, y in ended)
    assert (done.counters.expired, done.counters.rejected) == (0, 0)
    said = [prediction.label for prediction in done.predictions]
    hits = [one == y for one, (_, y) in zip(said, ended, strict=False) if one]
    assert done.partition.scores["lda"].accuracy == pytest.approx(np.mean(hits))


def test_batches_change_nothing():
    stream = with_chargebacks(payments(600))
    whole, cut = (run(stream, AdaptiveGDA(), size=size, rules=FINE) for size in (5000, 3))
    assert (cut.versions, cut.counters) == (whole.versions, whole.counters)
    assert cut.model.weights == pytest.approx(whole.model.weights)


def test_positives_that_carry_their_label_wait_like_the_rest():
    pairs = payments(500)
    rows = [x | {"label": y if y == "fraud" else None} for x, y in pairs]
    done = run([record(row, n, 1000 * n) for n, row in enumerate(rows)], rules=FINE)
    assert_same_model(done.model, taught(LDA(), pairs[: 500 - WAIT - LOOKAHEAD - 1]))
    assert_same_model(replay(rows, default_label="fine").models["lda"], taught(LDA(), pairs))


def test_a_label_after_the_default_is_rejected_and_a_repeat_is_not_learnt_again():
    pairs = [(x, "fine") for x, _ in payments(300)]
    after = [
        record({"label": "fraud"}, 50),
        record({"label": "fine"}, 51),
        record(pairs[52][0], 52),
    ]
    done = run([*with_chargebacks(pairs), *after], rules=FINE)
    [(offset, kind, reason)] = done.rejects
    assert (offset, kind, "default label" in reason) == (300, "late_label", True)
    assert (done.counters.duplicate_labels, done.counters.duplicate_samples) == (1, 1)
    assert done.model.counts == {"fine": 300 - WAIT - LOOKAHEAD - 1}
    done.feed([*(record({"u": 0}, time=10**9) for _ in range(30)), record({"label": "fraud"}, 5)])
    assert done.rejects[-1][1] == "late_label"


def test_an_evicted_sample_gets_no_label_and_its_own_is_rejected():
    pairs = payments(500)
    rules = Rules(max_wait=WAIT, max_waiting=50, default_label="fine")
    counters = run(with_chargebacks(pairs, lambda n: 1), rules=rules).counters
    assert (counters.learned, counters.evicted) == (0, 450)
    assert counters.reasons == {"evicted_sample": sum(y == "fraud" for _, y in pairs[:450])}


def test_a_waiting_sample_keeps_its_label_for_export_and_when_the_default_is_taken_away():
    stream = [record({"u": 1}, "a", 0), record({"label": "fraud"}, "a", 0)]
    done = run(stream, rules=FINE)
    assert list(done.partition.waiting.positions()) == [("events", 0, 0), ("events", 0, 1)]
    done.processor.rules = Rules(max_wait=WAIT)
    done.feed([record({"u": 1}, time=time) for time in [0] * 30 + [10**9] * 30])
    assert done.model.counts == {"fraud": 1}


def test_a_file_without_times_ends_every_wait_and_one_with_times_follows_them():
    pairs = payments(800)
    rows = [x | {"id": n, "at": 1_700_000_000 + n} for n, (x, _) in enumerate(pairs)]
    for n in reversed(range(800)):
        if pairs[n][1] == "fraud":
            rows.insert(n + 1, {"id": n, "label": "fraud"})
    result = replay(rows, ignore="at", default_label="fine", max_wait=WAIT)
    assert_same_model(result.models["lda"], taught(LDA(), pairs))
    assert "--time" in "".join(result.notes)
    result = replay(rows, time="at", default_label="fine", max_wait=WAIT)
    assert result.counters.never_labelled == WAIT + LOOKAHEAD + 1
    assert result.accuracy > 0.9
    with pytest.raises(StreamGDAError, match="shorter than --max-wait"):
        replay(rows, time="at", default_label="fine")
    assert replay(rows, time="at", max_wait=0).counters.expired == 0


def test_labels_of_one_class_are_pointed_out_unless_there_is_a_default():
    stream = with_chargebacks([({"u": n % 9}, "fraud" if n % 2 else "fine") for n in range(2300)])
    without, given = (replay(stream, max_wait=WAIT, default_label=y) for y in (None, "fine"))
    assert "--default-label" in "".join(without.notes)
    assert "are 'fraud'" in "".join(map(str, without.drift))
    assert (given.notes, given.drift) == ([], [])


def test_so_are_they_in_a_table_without_ids():
    rows = [x | {"label": y if y == "fraud" else None} for x, y in payments(200)]
    assert "--default-label" in "".join(replay(rows).notes)


def test_the_default_is_spelt_like_any_label():
    rows = [{"x": 1, "label": 1}, {"x": 2}, {"x": 3, "label": 0}]
    assert replay(rows, default_label="0").models["lda"].counts == {1: 1, 0: 2}


@pytest.mark.parametrize("size", [1, 100])
def test_a_row_is_learnt_once_with_the_features_that_were_predicted_on(size):
    stream = [change("r", 1, u=1, status="paid", label="fine"), change("c", 2, u=9, status="new")]
    stream += [change("u", 1, u=2, status="sent", label="fine"), change("u", 2, status="disputed")]
    stream += [change("u", 2, u=0, status="chargeback", label="fraud")] * 2
    stream += [change("r", 1, u=3, status="gone", label="fine"), change("r", 2, u=4, status="gone")]
    stream.append(change("u", 3, u=5, status="chargeback", label="fraud"))
    done = run([*stream[:5], *(change("c", n, u=0) for n in (7, 8)), *stream[5:]], size=size)
    assert {y: mean[-1] for y, mean in done.model.means.items()} == {"fine": 1, "fraud": 9}
    assert (done.model.samples, done.model.categories) == (2, {"status": ["paid", "new"]})
    assert (done.counters.predicted, done.counters.updates) == (4, 2)
    assert list(done.partition.waiting.labels.entries) == ["3"]


@pytest.mark.parametrize("default", [None, "fine"])
@pytest.mark.parametrize("most", [1000, 50], ids=["all remembered", "past the limit"])
def test_rows_are_learnt_once_in_a_table_larger_than_the_recent_ids(monkeypatch, most, default):
    monkeypatch.setattr("streamgda.stream.labels.waiting.MAX_BYTES", 2**18)
    monkeypatch.setattr("streamgda.stream.labels.learnt_rows.MAX_ROWS", most)
    monkeypatch.setattr("streamgda.stream.labels.learnt_rows._UNSORTED", 16)
    rounds = [("c", "fine"), ("u", None), ("u", "fraud")] + [("r", "fine")] * (most > 300)
    done, journal = start(rules=Rules(max_wait=1, default_label=default)), []
    for turn, (op, label) in enumerate(rounds):
        rows = [change(op, n, 1000 * (400 * turn + n), u=turn, label=label) for n in range(300)]
        rows += [record({"label": "fine"}, "none", 1000 * (400 * turn + 350))] * 30
        for begin in range(0, len(rows), 70):
            restarted(done.feed(records(rows[begin : begin + 70])), journal)
    assert (done.model.counts, done.counters.predicted) == ({"fine": 300}, 300)
    assert most < 300 or len(done.rejects) <= len(rounds)


def test_a_column_that_starts_as_the_default_may_change_while_its_row_waits():
    stream = [change("c", n, 1000 * n, u=n, label="fine") for n in range(300)]
    stream.insert(100, change("u", 20, 100_000, u=-1, label="fraud"))
    stream += [change("u", 30, 300_000, u=-1), change("u", 999, 300_000, u=-1)]
    done = run(stream, rules=FINE)
    assert done.model.counts == {"fine": 300 - WAIT - LOOKAHEAD, "fraud": 1}
    assert (done.model.means["fraud"][-1], done.counters.updates) == (20, 2)


@pytest.mark.parametrize("size", [1, 50, 5000])
def test_waits_that_end_together_are_learnt_in_turns_of_bounded_size(monkeypatch, size):
    monkeypatch.setattr("streamgda.stream.labels.join.MAX_RECALLED_CELLS", 0)
    stream = [record({"u": n}, n, 0) for n in range(2000)] + [record({"label": "fraud"}, 7, 0)]
    later = records(record({"u": 0}, f"later {n}", 10**9) for n in range(100))
    done, journal = run(stream, rules=FINE), []
    for begin in range(0, 100, size):
        restarted(done.feed(later[begin : begin + size]), journal)
    assert done.versions[2000:] == [0] * 10 + [512] * 38 + [1024] * 52
    assert max(len(result.table) for result in done.processor.flush(done.partition)) == 512
    assert done.model.counts == {"fine": 1999, "fraud": 1}


def test_records_without_timestamps_wait_by_their_time_field():
    stream = [record({"u": n, "at": 1_700_000_000 + n}, n, -1) for n in range(300)]
    done = run(stream, fields=Fields("label", time="at"), rules=FINE)
    assert done.counters.defaulted == 300 - WAIT - LOOKAHEAD - 1


def test_a_label_in_an_update_that_names_no_row_is_a_reject():
    stream = [change("c", 1, u=1), change("u", 1, u=2), change("u", 1, u=3, label="fraud")]
    for one in stream:
        one.key = None
    counters = run(stream).counters
    assert (counters.predicted, counters.updates, counters.reasons) == (1, 1, {"no_id": 1})
