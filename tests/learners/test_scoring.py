import pickle

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import withstand as ws
from withstand.losses import Average, Hinge, Threshold, WorstCase

# A threshold at 0 gives these rows masses of 0, 1/4, 1/4 and 0.
X, y, BOX = np.array([[-300.0], [-50.0], [50.0], [300.0]]), [0, 0, 1, 1], ws.Box(100)


@pytest.mark.parametrize(
    ("loss", "score"),
    [(None, 0.5), (Threshold(0.3), 1), (Average(), 0.875), (Hinge(), 0.875), (WorstCase(), 0.5)],
)
def test_scores_are_in_the_units_ahead_of_the_scaler(loss, score):
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    scorer = pickle.loads(pickle.dumps(ws.robust_scorer(BOX, loss)))
    assert scorer(model, X, y) == pytest.approx(score, abs=1e-6)


def test_a_black_box_is_sampled_and_never_proved():
    model = KNeighborsClassifier(1).fit(X, y)
    assert ws.robust_scorer(BOX)(model, X, y, sample_weight=[3, 1, 1, 3]) == 0.75
    with pytest.raises(ws.InputError, match="nothing can be proved"):
        ws.robust_scorer(BOX, WorstCase())(model, X, y)
    with pytest.raises(ws.InputError, match=r"nothing can be proved .* of a Warp"):
        ws.robust_scorer(ws.Warp(np.add, BOX), WorstCase())(LogisticRegression().fit(X, y), X, y)


def test_bad_arguments_are_refused_before_a_search_starts():
    with pytest.raises(ws.InputError, match="such as Box"):
        ws.robust_scorer(0.1)
    with pytest.raises(ws.InputError, match="the loss must be"):
        ws.robust_scorer(BOX, 0.01)
