"""Costs and thresholds pick the label, and leave the probabilities alone."""

import numpy as np
import pytest

from streamgda import LDA, replay
from streamgda.errors import SettingsError
from streamgda.models.catalogue import from_bytes
from tests.datasets import as_dicts, clouds
from tests.models.support import all_models, chances, taught

MATRIX, LABELS = clouds(300, 2, 3, separation=0.5)
ROWS = as_dicts(MATRIX)


def every_way(model):
    yield [*map(model.predict_one, ROWS)]
    yield model.predict_many(ROWS).tolist()
    yield [
        prediction.label
        for prediction in replay([*ROWS, ROWS[0] | {"label": 0}], model.copy()).predictions
    ][:-1]


@all_models
def test_the_label_has_the_least_expected_cost(kind):
    costs = {(0, 1): 6, (0, 2): 0.5, (2, 2): 0.2, ("never seen", 0): 99}
    model, plain = (taught(kind(costs=c), ROWS, LABELS.tolist()) for c in (costs, None))
    table = np.array([[0, 6, 0.5], [1, 0, 1], [1, 1, 0.2]])
    expected = (chances(plain, ROWS) @ table).argmin(axis=1).tolist()
    np.testing.assert_array_equal(chances(model, ROWS), chances(plain, ROWS))
    assert expected != [*map(plain.predict_one, ROWS)]
    assert list(every_way(from_bytes(model.to_bytes()))) == [expected] * 3


@all_models
@pytest.mark.parametrize("threshold", [0.15, 0.55])
def test_a_label_is_predicted_exactly_from_its_threshold_on(kind, threshold):
    model = taught(kind(), ROWS, LABELS.tolist())
    model.thresholds = {0: threshold}
    found = chances(model, ROWS)
    expected = np.where(found[:, 0] >= threshold, 0, 1 + found[:, 1:].argmax(axis=1)).tolist()
    assert list(every_way(model)) == [expected] * 3


def test_models_with_other_costs_merge_and_keep_their_own():
    ours = taught(LDA(costs={(0, 1): 9}), ROWS, LABELS.tolist())
    assert ours.merge(taught(LDA(), ROWS, LABELS.tolist())).costs == {(0, 1): 9}


@pytest.mark.parametrize(
    "setting",
    [
        {"costs": {0: 1}},
        {"costs": {(0, 1): -1}},
        {"thresholds": {0: 2}},
        {"outliers": "drop"},
        {"missing": [[]]},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(SettingsError, match=next(iter(setting))):
        LDA(**setting)
