import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

from streamgda import LDA, MDA, QDA, AdaptiveGDA, NaiveBayes
from streamgda.errors import BadValueError
from streamgda.plot import plot_classes

X, y = load_iris(return_X_y=True, as_frame=True)
PAIR = list(X.columns[[3, 1]])


@pytest.fixture(autouse=True)
def _no_window():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def learnt(model, X=X, y=y):
    model.learn_many(X, y)
    return model


def test_samples_and_contours_lie_where_the_data_does():
    ax = plot_classes(learnt(QDA()), X, y, features=PAIR)
    np.testing.assert_allclose(ax.collections[-1].get_offsets(), X[PAIR])
    first = X[PAIR][y == 0]
    for deviations, ring in zip((1, 2), ax.lines, strict=False):
        offsets = ring.get_xydata() - first.mean().to_numpy()
        distances = np.einsum("ij,jk,ik->i", offsets, np.linalg.inv(first.cov()), offsets)
        np.testing.assert_allclose(distances, deviations**2)


def test_a_mixture_shows_its_components():
    ax = plot_classes(learnt(MDA()), features=PAIR)
    np.testing.assert_allclose(np.concatenate([line.get_xydata() for line in ax.lines]), X[PAIR])


@pytest.mark.parametrize("model", [LDA(), QDA(), NaiveBayes(), AdaptiveGDA(), LDA(sparse=True)])
def test_the_two_best_classes_tie_on_the_boundary(model):
    ax = plot_classes(learnt(model.clone()), features=PAIR)
    borders = [drawn for drawn in ax.collections if not getattr(drawn, "filled", True)]
    points = np.concatenate([border.get_paths()[0].vertices for border in borders])
    frame = pd.DataFrame(points, columns=PAIR).reindex(columns=X.columns)
    chances = np.sort(learnt(model.clone()).predict_proba_many(frame))
    assert np.median(chances[:, -1] - chances[:, -2]) < 0.01


def test_one_sample_with_a_label_like_a_formula_is_drawn():
    ax = plot_classes(learnt(LDA(), np.ones((1, 2)), ["$a^$"]), np.ones((1, 2)), ["$a^$"])
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["$a^$"]


def test_an_unknown_feature_is_named():
    with pytest.raises(BadValueError, match="height"):
        plot_classes(learnt(LDA()), features=["height", PAIR[0]])


def test_the_example_draws_its_picture(tmp_path):
    runpy.run_path(Path(__file__).parents[2] / "examples/picture.py")["main"](tmp_path / "a.png")
    assert plt.imread(tmp_path / "a.png").shape[:2] == (380, 1200)
