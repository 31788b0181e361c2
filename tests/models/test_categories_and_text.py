"""Factors in LDA, declared categories, free text, and shrinkage that sets itself."""

import csv
import gzip

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import f1_score
from sklearn.naive_bayes import MultinomialNB

from streamgda import LDA, NaiveBayes
from streamgda.data import limits
from streamgda.errors import BadValueError, DataWarning
from streamgda.models.catalogue import from_bytes
from tests.datasets import DATA, clouds, samples
from tests.models.support import all_models, assert_same_answers, chances, single_models, taught


def related(size, values="ny"):
    """Eight noisy copies of one category that says little of the label."""
    rng = np.random.default_rng(0)
    labels = (rng.random(size) < 0.25).astype(int)
    hidden = rng.random(size) < 0.4 + 0.3 * labels
    copies = {f"c{n}": np.where(hidden ^ (rng.random(size) < 0.03), *values) for n in range(8)}
    return pd.DataFrame({"spend": rng.normal(0.7 * labels), **copies}), labels


def test_related_categories_count_once_as_one_hot_columns_do():
    frame, labels = related(3000)
    model, dummies, columns = LDA(), LDA(), pd.get_dummies(frame, dtype=float)
    assert np.mean(model.progressive_many(frame, labels) == labels) > 0.76
    dummies.learn_many(columns, labels)
    np.testing.assert_allclose(model.predict_proba_many(frame), dummies.predict_proba_many(columns))
    peer = LinearDiscriminantAnalysis().fit(columns, labels).predict_proba(columns)
    assert np.abs(model.predict_proba_many(frame)[[0, 1]].to_numpy() - peer).mean() < 0.01


def test_numeric_attributes_leave_the_factors_out():
    frame, labels = related(500)
    model, plain = LDA(regularization=1), LDA(regularization=1)
    model.learn_many(frame, labels)
    plain.learn_many(frame[["spend"]], labels)
    for name in ("means", "covariances", "coefficients", "intercepts"):
        np.testing.assert_allclose(*([*getattr(m, name).values()] for m in (model, plain)))
    assert model.novelty_one(frame.iloc[0]) == pytest.approx(plain.novelty_one(frame.iloc[0]))


def test_a_category_with_many_values_goes_by_counts_whatever_the_order():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=400)
    codes = np.sort(rng.integers(limits.MAX_LEVELS + 3, size=400) + labels)
    rows = [{"many": f"v{code}"} for code in codes]
    halves = [taught(LDA(), rows[part], labels[part]) for part in (slice(200), slice(200, None))]
    expected = taught(NaiveBayes(), rows, labels)
    for model in (taught(LDA(), rows, labels, predicting=True), halves[1].merge(halves[0])):
        assert_same_answers(model, expected, rows[::20])


def test_lda_on_telco():
    rows, labels = zip(*samples("telco"), strict=True)
    assert np.mean(LDA().progressive_many(rows, labels) == np.array(labels)) >= 0.79


@all_models
@pytest.mark.parametrize(
    "frame",
    [
        lambda codes: pd.DataFrame({"store": pd.Categorical(codes)}),
        lambda codes: pl.DataFrame({"store": [*map(str, codes)]}).cast(pl.Categorical),
        lambda codes: pa.table({"store": pa.array(codes).dictionary_encode()}),
    ],
)
def test_a_frames_category_type_is_kept_for_later_rows_and_files(kind, frame):
    codes = [*range(9)] * 30
    model = kind()
    model.learn_many(frame(codes), [code % 3 for code in codes])
    for one in (model, from_bytes(model.to_bytes())):
        assert [one.predict_one({"store": code}) for code in range(9)] == [0, 1, 2] * 3
        assert one.features == []


def test_few_samples_of_many_features_do_as_well_as_ledoit_and_wolf():
    matrix, labels = clouds(2200, 200, 40, separation=0.25)
    first = np.concatenate([np.flatnonzero(labels == label)[:5] for label in range(40)])
    rest, model = np.setdiff1d(range(2200), first), LDA()
    model.learn_many(matrix[first], labels[first])
    peer = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
    least = peer.fit(matrix[first], labels[first]).score(matrix[rest], labels[rest]) - 0.06
    assert np.mean(model.predict_many(matrix[rest]) == labels[rest]) > least


@pytest.mark.skipif(not (DATA / "text").exists(), reason="the text data is not at hand")
def test_five_embeddings_a_class():
    with np.load(DATA / "text" / "banking77.npz") as data:
        matrix, labels, rank = data["X"], data["label"], data["rank"]
    model = LDA()
    model.learn_many(matrix[rank < 5], labels[rank < 5])
    assert np.mean(model.predict_many(matrix[rank >= 15]) == labels[rank >= 15]) >= 0.76


def messages(size):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=size)
    texts = [
        " ".join(f"W{n}," for n in rng.poisson(9 + 2 * y, rng.integers(1, 12))) for y in labels
    ]
    return [{"body": text} for text in texts], labels


@single_models
def test_words_follow_the_multinomial_model(kind):
    rows, labels = messages(200)
    counts = CountVectorizer().fit_transform([x["body"] for x in rows])
    peer = MultinomialNB(class_prior=np.bincount(labels) + 1).fit(counts, labels)
    by_batch = kind(text="body")
    by_batch.learn_many(pd.DataFrame(rows), labels)
    merged = taught(kind(text="body"), rows[:70], labels[:70])
    merged.merge(from_bytes(taught(kind(text="body"), rows[70:], labels[70:]).to_bytes()))
    for model in (taught(kind(text="body"), rows, labels), by_batch, merged):
        np.testing.assert_allclose(chances(model, rows), peer.predict_proba(counts), atol=1e-10)
    found = by_batch.predict_proba_many(rows)[:, np.argsort(by_batch.classes)]
    np.testing.assert_allclose(found, peer.predict_proba(counts), atol=1e-10)


def test_rows_and_batches_read_two_texts_alike_and_take_no_list_for_words():
    rows, labels = messages(90)
    titles = ["", None, "free", "see you", 7, True, "a new word"]
    rows = [x | {"title": titles[n % 7], "size": n % 4} for n, x in enumerate(rows)]
    by_row, by_batch = NaiveBayes(text=["title", "body"]), NaiveBayes(text=["title", "body"])
    taught(by_row, rows[:60], labels[:60], predicting=True)
    by_batch.learn_many(rows[:60], labels[:60])
    found = [[*by_row.predict_proba_one(x).values()] for x in rows]
    np.testing.assert_allclose(found, by_batch.predict_proba_many(rows), atol=1e-12)
    with pytest.raises(BadValueError, match="title"):
        by_row.predict_one({"title": ["free"]})


@all_models
def test_words_stand_beside_numbers_and_categories_in_any_script(kind):
    spam = ["免费领取大奖", "รับรางวัลฟรี", "मुफ़्त इनाम", "FREE prize"]
    ham = ["明天一起吃饭", "พรุ่งนี้กินข้าว", "कल मिलते हैं", "lunch tomorrow"]
    rows = [
        {"body": text, "size": n % 3, "via": "ab"[n % 2]} for n, text in enumerate((spam + ham) * 9)
    ]
    model = taught(kind(text=["body"]), rows, "sssshhhh" * 9)
    asked = ["领取免费", "ฟรี", "इनाम", "Free!", "吃饭吗", "กินข้าว", "मिलते", "LUNCH"]
    assert [model.predict_one({"body": text, "size": 1}) for text in asked] == list("sssshhhh")


def test_words_fade_and_the_vocabulary_is_bounded(monkeypatch):
    model = NaiveBayes(text=["body"], half_life=10)
    taught(model, [{"body": "sale"}, {"body": "hello"}] * 150, "ab" * 120 + "ba" * 30)
    assert model.predict_one({"body": "sale"}) == "b"
    monkeypatch.setattr(limits, "MAX_WORDS", 5)
    with pytest.warns(DataWarning, match="more than 5 words"):
        model.learn_one({"body": "one two three four five"}, "a")
    assert model.categories == {"body": ["sale", "hello", "one", "two", "three"]}


@pytest.mark.skipif(not (DATA / "text").exists(), reason="the text data is not at hand")
def test_spam():
    with gzip.open(DATA / "text" / "sms.csv.gz", "rt", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    labels = [row.pop("label") for row in rows]
    predicted = NaiveBayes(text=["text"]).progressive_many(rows, labels)
    assert f1_score(np.array(labels) == "spam", predicted == "spam") >= 0.9


def test_a_sparse_model_at_its_limit_ignores_new_features():
    model = NaiveBayes(sparse=True)
    model.learn_one(dict.fromkeys(range(limits.MAX_FEATURES - 1), 1), "a")
    with pytest.warns(DataWarning, match="new features are ignored"):
        model.learn_one({"p": 1, "q": 1, "r": 1}, "b")
    model.learn_many([{"p": 1, "s": 1}], ["b"])
    assert (len(model.features), model.counts) == (limits.MAX_FEATURES, {"a": 1, "b": 2})
    assert model.predict_one({"p": 1, "t": 1}) == "b"
