"""The models as River estimators."""

import sys
import threading

import pytest
from river import checks, datasets, ensemble, evaluate, metrics, preprocessing

from streamgda import LDA, QDA
from streamgda.errors import SettingsError
from tests.datasets import as_dicts, clouds
from tests.models.support import all_models, assert_same_answers, single_models, taught


@all_models
@pytest.mark.slow
def test_rivers_checks_pass_with_no_skips(kind):
    assert not kind()._unit_test_skips()
    checks.check_estimator(kind())


@all_models
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: preprocessing.MaxAbsScaler() | model,
        lambda model: ensemble.BaggingClassifier(model, n_models=3, seed=1),
    ],
    ids=["alone", "pipeline", "bagging"],
)
def test_progressive_validation(kind, wrap):
    score = evaluate.progressive_val_score(datasets.Phishing(), wrap(kind()), metrics.Accuracy())
    assert score.get() > 0.86


@all_models
def test_the_evaluator_passes_weights(kind):
    model, stream = kind(), [({"x": 1.0}, "a", {"w": 3.0}), ({"x": 2.0}, "b", {"w": 0.5})]
    evaluate.progressive_val_score(stream, model, metrics.Accuracy())
    assert model.counts == {"a": 3.0, "b": 0.5}


@single_models
def test_a_mutated_setting_takes_effect(kind):
    matrix, labels = clouds(30, 3, 2)
    rows, changes = as_dicts(matrix), {"regularization": 9, "alpha": 5, "ddof": 0}
    model = taught(kind(), rows, labels, predicting=True)
    model.mutate(changes)
    assert_same_answers(model, taught(kind(**changes), rows, labels), rows)


def test_settings_that_shaped_the_statistics_cannot_change():
    model = QDA()
    model.half_life = 10
    model.learn_one({"x": 1}, "a")
    with pytest.raises(SettingsError, match="half_life cannot change"):
        model.half_life = 20
    assert model.half_life == 10


@pytest.mark.parametrize(
    "setting",
    [
        {"regularization": -1},
        {"alpha": float("nan")},
        {"ddof": 2},
        {"half_life": 0},
        {"shrinkage": 1.5},
        {"tails": "8"},
        {"priors": [0.5, 0.5]},
        {"priors": {"a": -1}},
        {"categorical": 3},
        {"sparse": "yes"},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(SettingsError, match=next(iter(setting))):
        QDA(**setting)


def test_an_empty_list_of_categorical_features_can_be_cloned():
    assert LDA(categorical=()).clone().categorical is None


@all_models
def test_threads_can_share_a_model_for_predicting(kind):
    matrix, labels = clouds(3000, 5, 4)
    rows = as_dicts(matrix)
    model = taught(kind(), rows, labels)
    expected, found = [*map(model.predict_proba_one, rows)], []
    threads = [
        threading.Thread(target=lambda: found.append([*map(model.predict_proba_one, rows)]))
        for _ in range(4)
    ]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert found == [expected] * 4


@pytest.mark.parametrize(("before", "after"), [(0, 0.4), (0.4, 0)])
def test_shrinkage_can_change_on_a_trained_model(before, after):
    matrix, labels = clouds(90, 4, 3)
    model = taught(QDA(shrinkage=before), matrix, labels)
    model.mutate({"shrinkage": after})
    assert_same_answers(model, taught(QDA(shrinkage=after), matrix, labels), matrix)
