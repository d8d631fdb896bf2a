import numpy as np
import pytest
from scipy.stats import binom
from sklearn.tree import DecisionTreeClassifier

import withstand as ws


def thirds(X):
    """Around 0 under Box(1), the three labels have masses 0.335, 0.3325 and 0.3325."""
    return np.digitize(X[:, 0], [-0.33, 0.335]) - 1


def test_a_label_that_is_not_the_plurality_comes_at_most_alpha_of_the_time():
    rows = np.column_stack([np.zeros(4000), np.arange(4000)])
    smoothed = ws.SmoothedClassifier(thirds, ws.Box([1, 0]), votes=200)
    answers = smoothed.predict_or_abstain(rows, alpha=0.2)
    assert 0 < np.sum((answers == 0) | (answers == 1)) <= binom.ppf(0.999, 4000, 0.2)
    assert np.mean(smoothed.predict(rows) != -1) > 0.5  # so a vote without the test would fail


def test_it_abstains_just_where_the_two_sided_test_does_not_reject():
    smoothed = ws.SmoothedClassifier(thirds, ws.Box(0.1))
    assert smoothed.predict_or_abstain([[-5.0]], 0.001, draws=10, abstain="?").tolist() == ["?"]
    assert smoothed.predict_or_abstain([[-5.0]], 0.001, draws=11).tolist() == [-1]  # 2·2⁻¹¹ ≤ α < 2·2⁻¹⁰


def test_an_exact_vote_never_abstains():
    smoothed = ws.SmoothedClassifier(DecisionTreeClassifier().fit([[-1], [1]], ["a", "b"]), ws.Box(1))
    assert smoothed.predict_or_abstain([[-1e-4], [1e-4]]).tolist() == ["a", "b"]


def test_an_abstention_cannot_look_like_a_label():
    with pytest.raises(ws.InputError, match="not a label"):
        ws.SmoothedClassifier(thirds, ws.Box(0.1)).predict_or_abstain([[-5.0]], abstain=-1)
