"""Interrupts, lack of memory and threads leave a whole model."""

import itertools
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import streamgda
from streamgda import LDA, QDA, AdaptiveGDA, NaiveBayes
from streamgda.kernels.runtime import structs
from streamgda.models.catalogue import from_bytes
from tests.datasets import as_dicts, clouds
from tests.models.support import all_models, assert_same_answers, chances, taught, with_gaps

SOURCE = str(Path(streamgda.__file__).parent)
MATRIX, LABELS = clouds(60, 8, 8)
ROWS, LABELS = as_dicts(MATRIX), LABELS.tolist()
NEW = ROWS[0] | {"more": 1.0, "plan": "free", "body": "new words"}
QUERIES = [*ROWS[:3], NEW]

# Each needs a ninth class, a ninth feature or both, and so outgrows the model's room.
CHANGES = {
    "a row": lambda model: model.learn_one(NEW, "new"),
    "steps": lambda model: model.progressive_many([NEW, ROWS[1]], ["new", 0]),
    "a batch": lambda model: model.learn_many(ROWS, [label + 1 for label in LABELS]),
    "a merge": lambda model: model.merge(OTHERS[type(model)]),
    "a setting": lambda model: model.mutate({"priors": "uniform"}),
}
OTHERS = {}


def started(kind):
    if kind not in OTHERS:
        OTHERS[kind] = taught(kind(text=["body"]), [NEW, ROWS[1]], ["new", 0])
    return taught(kind(text=["body"]), ROWS, LABELS, predicting=True)


def interrupt_at(line, work):
    """Raise at the project's nth line, once for each place. False if there are not that many."""
    places = set()

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(SOURCE):
            return None
        if event == "line":
            places.add((frame.f_code, frame.f_lineno, frame.f_back.f_lineno))
            if len(places) > line:
                raise KeyboardInterrupt
        return trace

    def traced():  # a generator, whose exception state goes with it however it is left
        sys.settrace(trace)
        try:
            work()
        except KeyboardInterrupt:
            yield True
        finally:
            sys.settrace(None)

    return any([*traced()])


def assert_one_of(model, before, after):
    saved = from_bytes(model.to_bytes())
    done = (saved.samples, saved.settings) == (after.samples, after.settings)
    expected = after if done else before
    for one in (model, saved):
        assert (one.counts, one.features, one.categories, one.settings) == (
            expected.counts,
            expected.features,
            expected.categories,
            expected.settings,
        )
    assert_same_answers(model, expected, QUERIES)
    return done


@pytest.mark.slow
@pytest.mark.parametrize("kind", [LDA, AdaptiveGDA])
@pytest.mark.parametrize("name", CHANGES)
def test_an_interrupt_at_any_line_leaves_the_model_before_or_after(kind, name):
    before, after, change, outcomes = started(kind), started(kind), CHANGES[name], set()
    change(after)
    for line in itertools.count():
        model = before.copy()
        if not interrupt_at(line, lambda model=model: change(model)):
            break
        done = assert_one_of(model, before, after)
        outcomes.add(done)
        if not done:
            change(model)
            assert_same_answers(model, after, QUERIES)
    assert line > 50
    assert False in outcomes


@all_models
@pytest.mark.parametrize("name", CHANGES)
def test_running_out_of_memory_leaves_the_model_as_it_was(kind, name, monkeypatch):
    model, make = started(kind), structs.Arena.__init__
    before = model.to_bytes()
    for allowed in itertools.count():
        calls = itertools.count()

        def scarce(*arguments, calls=calls, allowed=allowed):
            if next(calls) == allowed:
                raise MemoryError
            make(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(structs.Arena, "__init__", scarce)
            try:
                CHANGES[name](model)
                break
            except MemoryError:
                pass
        assert model.to_bytes() == before
    assert allowed > 0


@pytest.mark.slow
@pytest.mark.parametrize("kind", [LDA, QDA, NaiveBayes])
def test_real_signals_never_split_a_sample(kind):
    model, rng, armed = kind(), np.random.default_rng(0), []

    def interrupt(*_):
        if armed and armed.pop():
            raise KeyboardInterrupt

    samples = [
        ({f"x{j}": rng.normal() for j in range(1 + n // 5)} | {"tag": f"t{n}"}, n // 8)
        for n in range(400)
    ]
    previous, interrupted = signal.signal(signal.SIGALRM, interrupt), 0
    try:
        while model.samples < len(samples):
            try:
                armed.append(True)
                signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 2e-3))
                model.learn_one(*samples[model.samples])
                armed.clear()
            except KeyboardInterrupt:
                interrupted += 1
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    rows, labels = zip(*samples, strict=True)
    assert interrupted
    assert_same_answers(from_bytes(model.to_bytes()), taught(kind(), rows, labels), rows[-9:])


def in_threads(*works):
    threads, interval = [threading.Thread(target=work) for work in works], sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)


@all_models
@pytest.mark.parametrize("missing", [0, 0.5])
def test_threads_that_predict_get_one_threads_answers_at_any_width(kind, missing):
    matrix, labels = clouds(300, 160, 3, separation=0.1)
    model, found = kind(), []
    model.learn_many(as_dicts(matrix), labels)
    queries = as_dicts(with_gaps(matrix[:70], missing))
    expected, fresh = chances(model.copy(), queries), model.copy()
    order = np.argsort(fresh.classes)
    by_row = [lambda: found.append(chances(fresh, queries))] * 3
    in_threads(*by_row, lambda: found.append(fresh.predict_proba_many(queries)[:, order]))
    np.testing.assert_allclose(found, [expected] * 4, atol=1e-9)


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
@all_models
@pytest.mark.slow
def test_threads_may_learn_and_predict_at_once(kind):
    rows = [
        {f"x{j}": float(n * j % 7) for j in range(1 + n // 20)} | {"tag": f"t{n}"}
        for n in range(400)
    ]
    labels, model, done = [n // 10 for n in range(400)], kind(), []

    def learn(part):
        for x, y in zip(rows[part::2], labels[part::2], strict=True):
            model.learn_one(x, y) if part else model.learn_many([x] * 70, [y] * 70, 1 / 70)
        done.append(part)

    def ask():
        while len(done) < 2:
            model.predict_many(rows[-70:])
            model.predict_proba_one(rows[0])
            model.predict_one(rows[-1])

    in_threads(lambda: learn(0), lambda: learn(1), ask)
    assert from_bytes(model.to_bytes()).counts == pytest.approx(dict.fromkeys(range(40), 10))
    assert (len(model.features), len(model.categories["tag"])) == (20, 400)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a row", "a merge"])
def test_a_signal_handler_may_save_at_any_line(name):
    model, after, saved = started(LDA), started(LDA), set()
    before = model.to_bytes()
    CHANGES[name](after)

    def save(frame, *_):
        if frame.f_code.co_filename.startswith(SOURCE):
            saved.add(model.to_bytes())
            return save
        return None

    sys.settrace(save)
    try:
        CHANGES[name](model)
    finally:
        sys.settrace(None)
    assert saved == {before, after.to_bytes()}
