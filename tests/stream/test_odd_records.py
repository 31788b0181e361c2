"""No single record decides anything lasting: not its timestamp, its width or its label."""

import json
import tracemalloc

import numpy as np
import pytest

from streamgda import LDA, QDA, AdaptiveGDA, NaiveBayes, replay
from streamgda.data.limits import MAX_FEATURES
from streamgda.errors import LimitError, SettingsError
from streamgda.events.fields import Fields
from streamgda.stream.labels import waiting
from streamgda.stream.labels.clock import LOOKAHEAD, sorting_times
from streamgda.stream.rules import Rules
from tests.stream.streams import (
    assert_same_model,
    labelled,
    record,
    records,
    restarted,
    run,
    samples,
    start,
    taught,
)

SECOND, MINUTE, DAY = 1000, 60_000, 86_400_000
START = 1_700_000_000_000
WRONG = {
    "40 minutes ahead": lambda time: time + 40 * MINUTE,
    "30 days ahead": lambda time: time + 30 * DAY,
    "microseconds": lambda time: time * 1000,
    "seconds": lambda time: time // 1000,
    "unknown": lambda time: -1,
    "the largest": lambda time: 2**63 - 1,
}
QUARTER = Rules(max_wait=900)
LONG_LIST = {"u": 1, "v": 1, "trace": list(range(3000))}


def timed(pairs, lateness, first=0, begin=START):
    """A sample each second, and its label so many seconds later."""
    stream = []
    for n, (x, y) in enumerate(pairs):
        time = begin + n * SECOND
        stream.append(record(x, first + n, time))
        stream.append(record({"label": y}, first + n, time + lateness * SECOND + 1))
    return sorted(stream, key=lambda one: one.timestamp)


def unlabelled(size, begin):
    return [record({"u": n}, f"{begin}-{n}", begin + n * SECOND) for n in range(size)]


@pytest.mark.parametrize("wrong", WRONG)
@pytest.mark.parametrize(
    "places", [[0], [1], [700], [701], range(600, 600 + LOOKAHEAD), range(3, 1500, 50)], ids=str
)
def test_wrong_timestamps_expire_nothing_and_expiry_works_afterwards(wrong, places):
    stream = [*unlabelled(1, START), *timed(samples(800), 300), *unlabelled(1000, START + DAY)]
    for place in places:
        stream[place].timestamp = WRONG[wrong](stream[place].timestamp)
    done = run(stream, size=97, rules=QUARTER)
    assert (done.counters.learned, done.counters.rejected) == (800, 0)
    assert done.counters.expired == 1 + 1000 - 901 - LOOKAHEAD


@pytest.mark.parametrize("wrong", WRONG)
@pytest.mark.parametrize("count", [1, 3, 5])
def test_wrong_timestamps_on_the_very_first_samples_lose_no_label(wrong, count):
    stream = timed(samples(100), 50)
    for one in stream[:count]:
        one.timestamp = WRONG[wrong](one.timestamp)
    assert run(stream, size=7, rules=QUARTER).counters.learned == 100


def test_rejects_and_tombstones_do_not_move_the_clock():
    stream = timed(samples(400), 300)
    stream[350:350] = [record(value, time=START + 30 * DAY) for value in (b"{", None) * 100]
    assert run(stream, rules=QUARTER).counters.learned == 400


@pytest.mark.parametrize("size", [1, 1000])
def test_a_real_gap_expires_what_came_before_it_and_nothing_after(size):
    stream = [*unlabelled(50, START), *timed(samples(100), 60, begin=START + DAY)]
    counters = run(stream, size=size, rules=QUARTER).counters
    assert (counters.expired, counters.learned) == (50, 100)


@pytest.mark.parametrize("default", [None, "a"])
@pytest.mark.parametrize("gap", [20 * MINUTE, 45 * MINUTE, 10 * DAY])
@pytest.mark.parametrize("wrong", WRONG)
def test_wrong_timestamps_beside_a_gap_change_the_wait_of_no_other_sample(wrong, gap, default):
    for places in ([41], [45], [47], [49], [50], [51], [55], [42, 46], [46, 53], [50, 51, 52]):
        stream = [*unlabelled(50, START), *unlabelled(30, START + gap)]
        for place in places:
            stream[place].timestamp = WRONG[wrong](stream[place].timestamp)
        done = run(stream, rules=Rules(max_wait=900, default_label=default))
        waiting = {offset for *_, offset in done.partition.waiting.positions()}
        assert waiting >= set(range(50, 80)), places
        # The last may belong to either side, and so may one whose time falls near the gap's end.
        unclear = {49, *(n for n in places if abs(stream[n].timestamp - START - gap) < 15 * MINUTE)}
        assert waiting - set(range(50, 80)) <= unclear & set(places), places


def test_a_timestamp_that_is_behind_just_after_a_gap_loses_no_label():
    stream = [*unlabelled(50, START), *timed(samples(3), 0, begin=START + DAY)]
    stream += [record({"u": 1}, "slow", START + DAY - 40 * MINUTE), *unlabelled(30, START + DAY)]
    counters = run([*stream, record({"label": "a"}, "slow", START + DAY)], rules=QUARTER).counters
    assert (counters.learned, counters.expired) == (4, 50)


def test_slow_traffic_expires_nothing_early():
    stream = timed(samples(60), 0)
    for n, one in enumerate(stream):
        one.timestamp = START + (n // 2) ** 2 * MINUTE * 20 + n % 2 * 14 * MINUTE
    assert run(stream, rules=QUARTER).counters.learned == 60


def test_a_producer_of_labels_whose_clock_is_ahead_does_not_stop_the_join():
    stream = timed(samples(400), 0)
    for label in stream[1::2]:
        label.timestamp += 60 * MINUTE
    counters = run(stream, rules=QUARTER).counters
    assert (counters.learned, counters.expired) == (399, 1)  # at first it looks like a gap


def test_expiry_recovers_from_a_long_run_of_future_timestamps():
    stream = [*unlabelled(100, START * 1000), *unlabelled(3000, START)]
    assert run(stream, size=100, rules=QUARTER).counters.expired > 1900


@pytest.mark.parametrize("wrong", WRONG)
def test_a_wrong_timestamp_does_not_reorder_a_merge(wrong):
    stamps = [START + n * SECOND for n in range(60)]
    spoilt = [*stamps[:30], WRONG[wrong](stamps[30]), *stamps[31:]]
    assert sorting_times(spoilt) == [*stamps[:30], stamps[29], *stamps[31:]]


def test_a_label_that_finds_no_sample_is_rejected_with_its_record_and_the_cause():
    stream = [record({"u": 1}, "old", START), *unlabelled(30, START), record(b"{", "bad", START)]
    stream += [record({"label": "a"}, key, START + MINUTE) for key in ("bad", "never")]
    stream += [*unlabelled(200, START + DAY), record({"label": "a"}, "old", START + DAY)]
    stream.append(record({"label": "b", "by": None}, f"{START + DAY}-3", START + DAY))
    done, journal = start(rules=Rules(max_wait=900, max_waiting=100)), []
    for one in records(stream):
        done.feed([one])
        restarted(done, journal)
    assert [(offset, kind) for offset, kind, _ in done.rejects] == [
        (31, "not_json"),
        (32, "no_sample"),
        (33, "no_sample"),
        (234, "late_label"),
        (235, "evicted_sample"),
    ]
    kept = [(letter.key, letter.value) for letter in done.letters]
    assert kept == [(stream[at].key, stream[at].value) for at, *_ in done.rejects]
    for (*_, reason), words in zip(
        done.rejects[2:], ["'never'", "--max-wait", "room"], strict=True
    ):
        assert words in reason
    assert (done.counters.unmatched_labels, done.counters.rejected) == (4, 5)


def test_labels_that_still_wait_when_a_replay_ends_are_rejects():
    result = replay([{"id": 9, "label": "a"}, {"x": 1, "label": "a"}], LDA())
    assert [(r.position.line, r.kind) for r in result.rejects] == [(1, "no_sample")]


@pytest.mark.parametrize("size", [1, 2, 1000])
@pytest.mark.parametrize("place", [0, 1, 3, 19])
@pytest.mark.parametrize("late", [False, True])
def test_one_wide_event_among_the_first_does_not_fix_the_shape(size, place, late):
    pairs = samples(40)
    pairs.insert(place, (LONG_LIST, "a"))
    done = run(timed(pairs, 0) if late else labelled(pairs), size=size)
    del pairs[place]
    assert_same_model(done.model, taught(LDA(), pairs))
    assert done.rejects[0][:2] == (place * (1 + late), "too_wide")


@pytest.mark.parametrize("size", [1, 2, 1000])
@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("narrow_first", [False, True])
def test_a_wide_stream_is_learnt_from_its_first_sample(size, late, narrow_first):
    pairs = [(x | {f"k{n}": n * x["u"] for n in range(200)}, y) for x, y in samples(8)]
    pairs[:0] = samples(narrow_first)
    done, journal = start(NaiveBayes()), []
    stream = records(timed(pairs, 0) if late else labelled(pairs))
    for begin in range(0, len(stream), size):
        done.feed(stream[begin : begin + size])
        restarted(done, journal)
    assert_same_model(done.model, taught(NaiveBayes(), pairs))
    assert done.versions == list(range(len(pairs)))


def test_a_stream_of_one_wide_sample_is_learnt():
    assert replay([LONG_LIST | {"label": "a"}], NaiveBayes()).learned == 1


def test_a_label_outside_the_priors_is_rejected_and_its_sample_waits_on():
    stream = [{"x": 1, "label": "A"}, {"id": 1, "x": 2}, {"id": 1, "label": "A"}]
    done = run([*stream, {"id": 1, "label": 7}], LDA(priors={"7": 0.5, "b": 0.5}))
    assert [(at, kind) for at, kind, _ in done.rejects] == [(0, "bad_label"), (2, "bad_label")]
    assert done.model.counts == {"7": 1}


def test_a_live_processor_rejects_a_quantity_and_gives_its_verdict_when_asked():
    done = run([{"x": 1, "label": n + 0.5} for n in range(200)], live=True)
    assert (done.counters.learned, done.counters.reasons) == (24, {"not_a_class": 176})
    with pytest.raises(LimitError, match="is a quantity"):
        done.processor.diagnosis.check([done.partition])
    done.feed(records(labelled(samples(900))))
    done.processor.diagnosis.check([done.partition])


def test_a_live_processor_rejects_what_a_model_has_no_room_for():
    wide = dict.fromkeys(map(str, range(16_000)), 1)
    usual = labelled(samples(50))
    stream = [*usual[:30], wide | {"label": "a"}, *usual[30:]]
    done = run(stream, QDA(), rules=Rules(max_new_features=16_000), live=True)
    [(offset, kind, reason)] = done.rejects
    assert (offset, kind, done.counters.learned) == (30, "not_learnt", 50)
    assert "GiB" in reason
    assert_same_model(done.model, run(usual, QDA()).model)
    with pytest.raises(LimitError):
        run(stream, QDA(), rules=Rules(max_new_features=16_000))


@pytest.mark.slow
def test_words_past_the_limit_are_ignored_and_their_documents_learnt():
    documents = [
        {f"w{n}-{k}": 1 for k in range(100)} | {"ab"[n % 2]: 3, "label": n % 2} for n in range(200)
    ]
    result = replay(documents, NaiveBayes(sparse=True))
    assert (result.learned, result.counters.predicted, result.rejected) == (200, 200, 0)
    assert len(result.models["nb"].features) == MAX_FEATURES


@pytest.mark.parametrize("load", ["classes", "ids", "labels"])
def test_the_bound_counts_all_that_waits(monkeypatch, load):
    monkeypatch.setattr(waiting, "MAX_BYTES", 2**21)
    classes = 1000 if load == "classes" else 2
    done = start(taught(NaiveBayes(), [({"u": n}, n) for n in range(classes)]))
    done.feed(records([{"u": 0}] * 200))
    value = {"label": 0} if load == "labels" else {"u": 1}
    stream = records(record(value, f"{n}{'x' * 3000 * (load != 'classes')}") for n in range(1500))
    tracemalloc.start()
    for begin in range(0, len(stream), 100):
        [events] = done.processor.decode(stream[begin : begin + 100])
        done.processor.process(events, done.partition)
    del events
    done.partition.monitor.to_bytes()  # which lets go of the latest batches
    held, _ = tracemalloc.get_traced_memory()
    done.partition.waiting = waiting.Waiting()
    held -= tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert 0.4 * 2**21 < held < 2**21


@pytest.mark.parametrize("label", ["n/a", "c"])
def test_a_default_label_that_cannot_be_learnt_is_refused(label):
    with pytest.raises(SettingsError, match="the default label"):
        replay([{"x": 1}], LDA(priors={"a": 0.5, "b": 0.5}), default_label=label)


JUNK = [
    b"{",
    b"\xff\xfe\0",
    b"[1, 2]",
    b"{}",
    None,
    b'{"u": 1e999}',
    b'{"u": 1, "label": [1]}',
    b'{"u": 1, "label": 99999999999999999999999999}',
    b'{"label": "\\ud800"}',
    b'{"u": "\\ud800", "\\udc00": 1, "id": "\\ud800"}',
    b'{"id": 99999999999999999999999999, "u": 1}',
    b'{"id": {"a": 1}, "label": "a"}',
    b'{"u":' * 200 + b"1" + b"}" * 200,
    json.dumps(LONG_LIST | {"label": "a"}).encode(),
    json.dumps(LONG_LIST).encode(),
    b'{"label": "A"}',
    b'{"u": 1, "label": 2.5}',
    b'{"label": "a"}',
]


def spoilt(stream, rng):
    """The stream with wrong timestamps, and with junk alone and in bursts."""
    mixed, wrong = [], list(WRONG.values())
    for n, good in enumerate(stream):
        if rng.random() < 0.04:
            burst = rng.integers(len(JUNK), size=rng.choice([1, 1, 40]))
            for k, junk in enumerate(burst if n > 60 else burst[burst < 13] if n != 5 else [13]):
                time = wrong[rng.integers(len(wrong))](good.timestamp) if k < 3 else good.timestamp
                mixed.append(record(JUNK[junk], f"junk {n} {k}", time))
        if rng.random() < 0.02:
            good.timestamp = wrong[rng.integers(len(wrong))](good.timestamp)
        mixed.append(good)
    return records(mixed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_every_good_sample_with_a_good_label_is_learnt_once(seed):
    rng, pairs = np.random.default_rng(seed), samples(400, seed)
    priors = dict.fromkeys("abc", 1 / 3)
    stream = spoilt(timed(pairs, int(rng.choice([-30, 0, 50]))), rng)
    make = (LDA, QDA, NaiveBayes, AdaptiveGDA)[seed % 4]
    done = start(make(priors=priors), Fields("label"), rules=Rules(max_wait=100), live=True)
    journal, begin = [], 0
    while begin < len(stream):
        size = int(rng.choice([1, 7, 150]))
        done.feed(stream[begin : begin + size])
        restarted(done, journal)
        begin += size
    expected = taught(make(priors=priors), pairs)
    assert (done.counters.learned, done.model.counts) == (400, expected.counts)
    assert done.model.features == expected.features
    for label, mean in expected.means.items():
        assert done.model.means[label] == pytest.approx(mean)
    assert all(letter.key.startswith(b"junk") for letter in done.letters)


def test_a_wrong_timestamp_that_has_left_delays_no_wait_however_the_batches_fall():
    """The sample from the future is at the front when it is joined."""
    times = [10**12 + n + 100_000 * (n > 32) for n in range(48)]
    times[30] *= 2
    values = [record({"x": n}, key=n, time=time) for n, time in enumerate(times)]
    values.insert(46, record({"label": "a"}, key=30, time=times[45]))
    values.append(record({"label": "a"}, key=31, time=times[47]))
    for size in (60, 1):
        done = run(values, size=size, rules=Rules(5))
        assert (done.counters.joined, done.counters.reasons) == (1, {"late_label": 1})
