"""On complete rows, a model is a function of the set of rows alone."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamgda import LDA, QDA, NaiveBayes
from streamgda.models.catalogue import from_bytes
from tests.models.support import assert_same_answers, taught

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
every_variant = pytest.mark.parametrize(
    "make",
    [LDA, QDA, NaiveBayes, lambda: QDA(shrinkage=0.2, tails=6)],
    ids=["lda", "qda", "nb", "rda"],
)


@st.composite
def streams(draw):
    """Rows whose features are real, small integers, rare, constant, copied, or text."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    size, classes = draw(st.integers(1, 250)), draw(st.integers(1, 5))
    labels = rng.integers(classes, size=size)
    real = rng.normal(labels, 1 + labels / 2)
    makers = {
        "real": real * 10.0 ** draw(st.integers(-8, 8)),
        "offset": rng.normal(size=size) + 1e4,
        "integer": rng.integers(3, size=size) + labels,
        "rare": (rng.random(size) < 0.04) * 1.0,
        "constant": np.full(size, 0.1),
        "copy": 3 * real,
        "of the class": labels % 2 * 0.7,
        "text": rng.choice(list("pqr"), size),
        "flag": rng.random(size) < 0.3,
    }
    chosen = draw(st.lists(st.sampled_from(list(makers)), min_size=1, unique=True))
    frame = pd.DataFrame({name: makers[name] for name in chosen})
    cuts = sorted(draw(st.lists(st.integers(0, size), max_size=4)))
    return frame, labels, np.split(rng.permutation(size), cuts)


def one_pass(make, frame, labels):
    rows = frame.to_dict("records")
    return taught(make(), rows, labels.tolist(), predicting=True), rows[:25]


@every_variant
@quick
@given(streams())
def test_order_does_not_matter(make, stream):
    frame, labels, parts = stream
    order = np.concatenate(parts)
    shuffled, _ = one_pass(make, frame.iloc[order, ::-1], labels[order])
    assert_same_answers(shuffled, *one_pass(make, frame, labels))


@every_variant
@quick
@given(streams())
@pytest.mark.slow
def test_batches_do_not_matter(make, stream):
    frame, labels, parts = stream
    model = make()
    for index, part in enumerate(parts):
        learn = model.progressive_many if index % 3 == 2 else model.learn_many
        learn(frame.iloc[part], labels[part])
    reference, queries = one_pass(make, frame, labels)
    assert_same_answers(model, reference, queries)
    found = model.predict_proba_many(frame).to_dict("records")
    assert found[:25] == [pytest.approx(reference.predict_proba_one(x), abs=1e-8) for x in queries]


@every_variant
@quick
@given(streams())
def test_shards_merge_to_one_pass(make, stream):
    frame, labels, parts = stream
    merged = make()
    for part in parts:
        merged.merge(one_pass(make, frame.iloc[part], labels[part])[0])
    assert merged.samples == len(frame)
    assert_same_answers(merged, *one_pass(make, frame, labels))


@every_variant
@quick
@given(streams())
@pytest.mark.slow
def test_saving_and_loading_on_the_way_does_not_matter(make, stream):
    frame, labels, parts = stream
    model = make()
    for index, part in enumerate(parts):
        taught(model, frame.iloc[part].to_dict("records"), labels[part].tolist())
        model = pickle.loads(pickle.dumps(model)) if index % 2 else from_bytes(model.to_bytes())
    assert_same_answers(model, *one_pass(make, frame, labels))
