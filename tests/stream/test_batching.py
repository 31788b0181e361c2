"""A result is a function of the records: batch sizes and restarts change nothing but rounding."""

import numpy as np
import pytest

from streamgda import LDA, MDA, QDA, AdaptiveGDA, NaiveBayes
from streamgda.events.fields import Fields
from streamgda.stream.rules import Rules
from tests.stream.streams import change, record, records, restarted, start

START = 1_700_000_000_000
JUNK = [b"{", None, b"[1]", b"{}", b'{"u": 1e999}', b'{"u": 1, "label": [1]}', b'{"label": "a"}']
WRONG = [lambda t: t + 40_000, lambda t: t * 1000, lambda t: t // 1000, lambda t: -1]


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def features(rng, n, k):
    """New fields, values and words keep coming, and half-way there is drift."""
    x = {
        "u": rng.normal(2 * k + 9 * (n > 600)),
        "v": rng.normal(-k),
        "flag": int(rng.random() < 0.1),
    }
    x |= {"plan": f"p{k + rng.integers(1 + n // 15) % 14}", "note": f"w{k} w{rng.integers(n + 1)}"}
    x |= {"later": rng.normal(k), "tier": pick(rng, "x", "y", 3)} if n > 50 else {}
    x |= {"v": pick(rng, -9999, "off", "2026-03-02", None)} if rng.random() < 0.03 else {}
    return {name: value for name, value in x.items() if rng.random() < 0.95}


def muddle(rng, size):
    """Late, early, lost and repeated labels, among gaps, wrong timestamps, junk and wide events."""
    timed, time, of_rows = [], START, rng.random() < 0.25
    own, wide = pick(rng, 0, 0.3, 1), pick(rng, 0, 0.3, 0.9)
    for n in range(size):
        time += pick(rng, 0, 500, 1000) if rng.random() < 0.98 else 100_000
        k, key = int(rng.integers(2 + min(n // 40, 2))), n - int(rng.integers(30) == 0)
        x, y = features(rng, n, k), "abcd"[k]
        if rng.random() < (wide if n < 8 else 0.02):
            x |= {f"k{j}": rng.normal() for j in range(pick(rng, 12, 30))}
        x |= {"label": y} if rng.random() < own else {}
        first = change(pick(rng, *"ccru"), key, time, **x) if of_rows else record(x, key, time)
        timed.append(first if rng.random() < 0.95 else record(x, None, time))
        for _ in range(pick(rng, 0, 1, 1, 1, 2)):
            late = time + pick(rng, -2000, 0, 3000, 15_000, 40_000)
            update = change("u", key, late, **x | {"label": pick(rng, y, y, None)})
            timed.append(update if of_rows else record({"label": y}, key, late))
        if rng.random() < 0.05:
            timed += [record(pick(rng, *JUNK), f"junk{n}", time) for _ in range(pick(rng, 1, 15))]
    timed.sort(key=lambda one: one.timestamp)
    for first in np.flatnonzero(rng.random(len(timed)) < 0.03):
        wrong = pick(rng, *WRONG)
        for one in timed[first : first + pick(rng, 1, 1, 1, 5, 40)]:
            one.timestamp = min(wrong(one.timestamp), 2**63 - 1)
    return records(timed)


def outcome(done):
    partition = done.partition
    done.rejects += [r[:3] for result in done.processor.flush(partition) for r in result.rejects]
    [score] = partition.scores.values()
    exact = done.counters, done.rejects, done.versions, [p[:2] for p in done.predictions]
    exact += [*partition.waiting.positions()], partition.monitor.alarms
    exact += tuple(score.confusion for score in partition.baselines.values())
    chances = [p.probabilities for p in done.predictions]
    return exact, [*chances, done.model.counts, {"loss": score.log_loss}]


def check(seed, size):
    rng = np.random.default_rng(seed)
    stream, kind = muddle(rng, size), (LDA, QDA, NaiveBayes, MDA, AdaptiveGDA)[seed % 5]
    model = kind(**pick(rng, {}, {"text": ["note"]}, {"sparse": True}, {"categorical": ["flag"]}))
    if kind in (LDA, QDA, NaiveBayes) and rng.random() < 0.3:
        model.half_life = 50
    fields = Fields("label", id=pick(rng, None, None, "id"))
    rules = Rules(pick(rng, 5, 20), pick(rng, 8, 1000), pick(rng, 1, 10), pick(rng, None, "a"))
    whole, cut = (start(model.clone(), fields, rules=rules, live=True) for _ in range(2))
    journal, begin = [], 0
    tolerance = 1e-4 if kind in (MDA, AdaptiveGDA) else 1e-7  # their distances are float32
    while begin < len(stream):
        end = begin + pick(rng, 1, 1, 2, 7, 60 if begin > 20 else 1)
        cut.feed(stream[begin:end])
        if rng.random() < 0.2:
            restarted(cut, journal)
        begin = end
    (exact, rounded), expected = outcome(cut), outcome(whole.feed(stream))
    for found, wanted in zip(exact, expected[0], strict=True):
        assert found == wanted
    for n, (found, wanted) in enumerate(zip(rounded, expected[1], strict=True)):
        assert found == pytest.approx(wanted, abs=tolerance, nan_ok=True), n


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(25))
def test_batch_sizes_and_restarts_change_nothing(seed):
    check(seed, 150)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(100, 104))
def test_nor_do_they_in_a_longer_stream_that_drifts(seed):
    check(seed, 900)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(5))
def test_the_short_way_to_join_agrees_with_the_general_one(monkeypatch, seed):
    stream, rules = muddle(np.random.default_rng(seed), 100), Rules(max_wait=20, max_waiting=8)
    short = start(rules=rules).feed(stream)
    monkeypatch.setattr("streamgda.stream.labels.join.Join.join_at_once", lambda *_: False)
    general = start(rules=rules).feed(stream)
    assert (short.counters, short.rejects) == (general.counters, general.rejects)
    assert short.predictions == general.predictions
