"""Text, gaps, sparse input, priors and limits."""

import datetime
import enum
import tracemalloc
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline

from streamgda import LDA, QDA, NaiveBayes
from streamgda.data.limits import MAX_CATEGORIES, MAX_CLASSES, MAX_FEATURES
from streamgda.errors import BadValueError, DataWarning, LimitError
from tests.datasets import arrays, as_dicts, clouds, samples
from tests.models.support import (
    all_models,
    assert_same_answers,
    chances,
    one_feature,
    single_models,
    taught,
    with_gaps,
)


@single_models
def test_categories_match_scikit_learns_categorical_naive_bayes(kind):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=300)
    codes = (rng.integers(3, size=(300, 400)) + labels[:, None] * (np.arange(400) < 2)) % 4
    codes = np.array([np.unique(column, return_inverse=True)[1] for column in codes.T]).T
    peer = CategoricalNB(alpha=0.5, class_prior=np.bincount(labels) + 0.5).fit(codes, labels)
    model = kind(alpha=0.5, categorical=range(400))
    model.learn_many(codes, labels)
    np.testing.assert_allclose(
        chances(model, codes[:20]), peer.predict_proba(codes[:20]), atol=1e-10
    )


@single_models
def test_a_sample_that_no_class_can_explain_still_gets_an_answer(kind):
    model = taught(
        kind(alpha=0, regularization=0), [{"p": "u", "q": "u"}, {"p": "v", "q": "v"}], "ab"
    )
    assert model.predict_proba_one({"p": "u"}) == {"a": 1, "b": 0}
    assert model.predict_proba_one({"p": "u", "q": "v"}) == {"a": 0.5, "b": 0.5}


def test_numbers_of_every_type_are_numbers_and_booleans_are_not():
    level = enum.IntEnum("Level", "low high")
    numbers = [0, -1, -32, -33, 127, 128, 255, 256, -129, 65536, -40000, 2**32, -(2**40), 2**64 - 1]
    numbers += [2**70, np.int8(-3), np.uint64(7), np.float16(0.5), Decimal("2.5"), Fraction(1, 4)]
    model = taught(NaiveBayes(outliers="keep"), [{"p": 0.0, "q": 0.0}] * 2, "ab")
    for label, number in enumerate([*numbers, level.high]):
        model.learn_one({"p": 0.0, "q": 0.0}, label, 1e-300)
        model.learn_one({"p": number, "q": 1.0}, label)
        assert model.means[label].tolist() == [float(number), 1.0]
    with pytest.warns(DataWarning):
        model.learn_one({"p": True, "q": np.False_}, "a")
    assert model.categories == {"p": [True], "q": [False]}
    assert model.means["a"].tolist() == [0, 0]


@all_models
def test_an_odd_first_value_does_not_fix_a_features_kind(kind):
    model = kind()
    model.learn_one({"temp": "error"}, "cold")
    with pytest.warns(
        DataWarning, match="'temp' has both numbers and text, such as 'error'"
    ) as seen:
        taught(model, [{"temp": v} for v in (1, 2, 30, 31, "fault")], ["cold"] * 2 + ["hot"] * 3)
    assert len(seen) == 1
    assert model.means["cold"].tolist() == [1.5]


@pytest.mark.parametrize(("kind", "least"), [(LDA, 0.815), (QDA, 0.83), (NaiveBayes, 0.83)])
@pytest.mark.slow
def test_adult_is_learnt_as_it_is(kind, least):
    rows, labels = zip(*samples("adult"), strict=True)
    assert np.mean(kind().progressive_many(rows, labels) == np.array(labels)) >= least


@pytest.mark.parametrize(
    ("kind", "peer"), [(LDA, LinearDiscriminantAnalysis), (QDA, QuadraticDiscriminantAnalysis)]
)
def test_marginalising_beats_mean_imputation_on_satimage(kind, peer):
    matrix, labels = arrays("satimage")
    matrix = with_gaps(matrix, 0.2)
    imputing = make_pipeline(SimpleImputer(), peer()).fit(matrix[:4435], labels[:4435])
    model = kind()
    model.learn_many(matrix[:4435], labels[:4435])
    accuracy = np.mean(model.predict_many(matrix[4435:]) == labels[4435:])
    assert accuracy >= imputing.score(matrix[4435:], labels[4435:])


@single_models
@pytest.mark.parametrize("pattern", ["scattered", "mostly missing", "late"])
def test_gaps_do_not_bias_what_is_learnt(kind, pattern):
    matrix, labels = clouds(20_000, 4, 2, separation=0.5)
    gappy = with_gaps(matrix, {"scattered": 0.3, "mostly missing": 0.7, "late": 0}[pattern])
    gappy[: 15_000 if pattern == "late" else 0, 0] = np.nan
    model, complete = (taught(kind(), as_dicts(data), labels.tolist()) for data in (gappy, matrix))
    order = [model.features.index(name) for name in complete.features]
    for label in range(2):
        found, expected = (
            model.covariances[label][np.ix_(order, order)],
            complete.covariances[label],
        )
        assert np.linalg.eigvalsh(found).min() > 0
        np.testing.assert_allclose(found.diagonal(), expected.diagonal(), rtol=0.08)
        if pattern == "scattered":
            # Gaps taken as the mean would halve the covariances.
            np.testing.assert_allclose(found, expected, rtol=0.2, atol=0.03)
    # The variances that predictions use, too.
    singles = [{"x0000": value} for value in np.linspace(-3, 3, 7)]
    np.testing.assert_allclose(chances(model, singles), chances(complete, singles), atol=0.05)


@all_models
def test_sparse_input_is_dense_input_without_its_zeros(kind):
    rng = np.random.default_rng(0)
    matrix, labels = clouds(150, 8, 3)
    matrix[(rng.random(matrix.shape) < 0.7) | (np.arange(150)[:, None] < np.arange(8) * 12)] = 0
    dense = as_dicts(matrix)
    sparse = [{name: value for name, value in x.items() if value} for x in dense]
    expected = chances(taught(kind(), dense, labels.tolist()), dense)
    by_row, by_batch = taught(kind(sparse=True), sparse, labels.tolist()), kind(sparse=True)
    by_batch.learn_many(sparse[:60], labels[:60])
    by_batch.learn_many(sparse[60:], labels[60:])
    models = [by_row, by_batch]
    if kind in (LDA, QDA, NaiveBayes):
        parts = [
            taught(kind(sparse=True), sparse[p], labels[p]) for p in (slice(40), slice(40, None))
        ]
        models += [parts[0].copy().merge(parts[1]), parts[1].merge(parts[0])]
    for model in models:
        np.testing.assert_allclose(chances(model, sparse), expected, atol=1e-8)


@all_models
def test_priors_set_by_the_user(kind):
    data = {"a": [0, 1, 2, 3], "b": [2, 4]}
    assert one_feature(kind(priors="uniform"), **data).class_priors == pytest.approx(
        {"a": 0.5, "b": 0.5}
    )
    model = one_feature(kind(priors={"a": 1, "b": 3, "c": 0}), **data, c=[9])
    assert model.class_priors == pytest.approx({"a": 0.25, "b": 0.75, "c": 0})
    assert model.predict_one({"x": 9}) != "c"
    with pytest.raises(BadValueError, match="'d' is not among the priors"):
        model.learn_one({"x": 1}, "d")


@pytest.mark.slow
def test_lda_takes_two_thousand_features_with_a_thousand_classes():
    rng = np.random.default_rng(0)
    centres, labels = rng.normal(size=(1000, 2048)), np.arange(3000) % 1000
    model = LDA(regularization=100)
    model.learn_many(centres[labels] + rng.normal(size=(3000, 2048)), labels)
    for label in (3, 999):
        vector = centres[label] + rng.normal(size=2048)
        assert model.predict_one(vector) == label
        model.learn_one(vector, label)


@pytest.mark.parametrize(
    ("kind", "shape", "classes", "remedy"),
    [
        (NaiveBayes, (2, MAX_FEATURES + 1), 2, "select fewer"),
        (LDA, (MAX_CLASSES + 1, 1), MAX_CLASSES + 1, "bin it"),
        (QDA, (100, 2048), 100, "LDA keeps one"),
    ],
)
def test_a_limit_is_refused_before_allocating(kind, shape, classes, remedy):
    model, matrix = kind(), np.ones(shape)
    tracemalloc.start()
    with pytest.raises(LimitError, match=remedy):
        model.learn_many(matrix, np.arange(len(matrix)) % classes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    assert model.to_bytes() == kind().to_bytes()


def test_a_column_of_ids_stops_growing():
    size = MAX_CATEGORIES + 500
    frame = pd.DataFrame({"id": [f"u{i}" for i in range(size)], "x": np.arange(size) % 2})
    by_batch = NaiveBayes()
    with pytest.warns(DataWarning, match="'id' has more than 10,000 values"):
        by_batch.learn_many(frame, frame["x"])
    with pytest.warns(DataWarning, match="'id' has more than 10,000 values") as seen:
        by_row = taught(NaiveBayes(), frame.to_dict("records"), frame["x"].tolist())
    assert len(seen) == 1
    assert len(by_row.categories["id"]) == MAX_CATEGORIES
    assert by_row.categories == by_batch.categories
    assert_same_answers(by_row, by_batch, [{"id": "u5"}, {"id": f"u{size - 1}"}])


@pytest.mark.parametrize("kind", [LDA, QDA])
@pytest.mark.parametrize("regularization", [0, 0.01])
def test_gaps_do_not_need_regularisation(kind, regularization):
    matrix, labels = load_digits(return_X_y=True)
    model = kind(regularization=regularization)
    model.learn_many(with_gaps(matrix[:1200], 0.2), labels[:1200])
    assert np.mean(model.predict_many(matrix[1200:]) == labels[1200:]) > 0.8


def test_a_gap_in_sparse_input_is_not_a_zero_however_early_it_comes():
    rows = [{"a": None, "plan": None}, {"a": 4, "plan": "free"}, {"a": 8}, {}]
    by_row, by_batch = taught(NaiveBayes(sparse=True), rows, "kkkk"), NaiveBayes(sparse=True)
    by_batch.learn_many(rows[:1], ["k"])
    by_batch.learn_many(rows[1:], ["k"] * 3)
    for model in (by_row, by_batch):
        assert model.means["k"][model.features.index("a")] == 4
        assert model.notes == []


def test_codes_and_dates_have_one_spelling():
    model, day = NaiveBayes(categorical=["code"]), datetime.date(2020, 1, 2)
    days = [day, np.datetime64(day), np.datetime64(day, "ns"), datetime.datetime(2020, 1, 2)]
    for code, value in zip(["12e456", "1E3", "10E2", "1e+03"], days, strict=True):
        model.learn_one({"code": code, "day": value}, 0)
    assert model.categories == {"code": ["12e456", "1E3", "10E2", "1e+03"], "day": ["2020-01-02"]}


@pytest.mark.filterwarnings("ignore::streamgda.errors.DataWarning")
@pytest.mark.parametrize("order", [1, -1])
def test_text_leaves_a_sparse_features_number_at_zero_in_any_order(order):
    rows = [{"u": "a"}, {"u": "a"}, {"u": 4}, {"u": 8}][::order]
    by_row, by_batch = taught(NaiveBayes(sparse=True), rows, "kkkk"), NaiveBayes(sparse=True)
    by_batch.learn_many(rows, list("kkkk"))
    assert by_row.means["k"].tolist() == by_batch.means["k"].tolist() == [3]


@pytest.mark.parametrize("alpha", [1, 1e-200])
def test_many_classes_of_which_some_never_had_a_category(alpha):
    rng = np.random.default_rng(0)
    labels, codes = np.arange(190) % 19, rng.integers(4, size=(190, 300))
    has = (labels[:, None] + np.arange(300)) % 23 > 0
    rows = [
        {f: f"v{x[f]}" for f in np.flatnonzero(there)} for x, there in zip(codes, has, strict=True)
    ]
    model, expected = taught(NaiveBayes(alpha=alpha), rows, labels), np.zeros(19)
    for f, code in enumerate(codes[0]):
        for k in range(19):
            own = has[:, f] & (labels == k)
            values = codes[own if own.any() else has[:, f], f]
            expected[k] += np.log((np.sum(values == code) + alpha) / (len(values) + 4 * alpha))
    found = model.predict_log_proba_one({f: f"v{code}" for f, code in enumerate(codes[0])})
    np.testing.assert_allclose([*found.values()], log_softmax(expected), rtol=1e-12, atol=1e-12)
