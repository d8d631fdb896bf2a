"""Compression that aims at its bound."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, norm
from sklearn.tree import DecisionTreeClassifier

import withstand as ws
from withstand.bounds.exact_tail import tail_limit
from withstand.learners.nearest_mean import NearestMean

pytestmark = pytest.mark.filterwarnings("ignore:the model has collapsed")
BOX = ws.Box(0.02)


def clouds(count, centre, seed):
    """Two equally common normal classes, around `centre` and its negative."""
    rng = np.random.default_rng(seed)
    y = rng.random(count) < 0.5
    return rng.normal(size=(count, len(centre))) + np.outer(2 * y - 1, centre), y


def risk_on_clouds(model, centre):
    """The exact worst-case risk of a lone halfspace, which is its own smoothing."""
    (member,) = model.estimators_
    if len(member.classes_) == 1 or not np.ptp(member.core_.weights, axis=0).any():
        return 0.5
    weights, bias = np.diff(member.core_.weights, axis=0)[0], np.diff(member.core_.bias)[0]
    margins = weights @ centre + np.array([bias, -bias]) - BOX.radius * np.abs(weights).sum()
    return norm.sf(margins / np.linalg.norm(weights)).mean()


def test_the_risk_bound_holds_with_the_search_and_would_not_without_its_price():
    """Few rows in many columns, where the search overfits most."""
    runs, delta, outcomes = 8, 0.2, []
    for seed in range(runs):
        centre = np.random.default_rng([seed, 1]).choice([-0.35, 0.35], 20)
        model = ws.CompressionClassifier(None, BOX, 0.1, seed).fit(*clouds(80, centre, seed))
        unpaid = tail_limit(model.errors_, 80 - model.size_, np.log(delta))
        outcomes.append((risk_on_clouds(model, centre), model.risk_bound(delta), unpaid))
    risks, limits, unpaid = np.transpose(outcomes)
    assert np.sum(risks > limits) <= binom.ppf(0.99, runs, delta) < np.sum(risks > unpaid)
    assert limits.mean() < 0.5  # the risk of any model that ignores its data


def test_the_bound_comes_near_the_best_risk_on_noisy_rows():
    centre = np.array([1.0, -0.5, 0.0])
    model = ws.CompressionClassifier(None, BOX, "auto").fit(*clouds(5000, centre, 0))
    best = norm.sf(np.linalg.norm(centre) - BOX.radius * np.abs(centre).sum() / np.linalg.norm(centre))
    assert best <= risk_on_clouds(model, centre) < model.risk_bound() < best + 0.05
    assert model.gamma_ == 0.1


@pytest.mark.parametrize(
    "oracle", [ws.RobustTreeClassifier(), DecisionTreeClassifier()], ids=["ours", "theirs"]
)
def test_any_oracle_can_search(oracle):
    X, y = clouds(400, np.array([1.3, 0.0]), 0)
    model = ws.CompressionClassifier(oracle, BOX, "auto", search=True).fit(X, y)
    certificate = model.certify(X)
    assert model.errors_ == np.sum(~certificate.certified | (certificate.label != y))
    assert model.size_ < 10 and norm.sf(1.3) < model.risk_bound() < 0.3


def mixed_table(count):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=count)
    table = pd.DataFrame(
        {
            "level": rng.normal(3 * y, 1),
            "exact": rng.normal(1e4, 1e3, count),
            "site": np.where(rng.random(count) < 0.2, rng.choice(list("ABCDEFG"), count), "H"),
            "code": pd.Categorical(rng.integers(30, size=count)),
        }
    )
    table.loc[::11, "level"] = np.nan
    return table, np.array(["low", "mid", "top"])[y]


def test_class_means_are_rebuilt_from_their_blocks_alone(tmp_path):
    table, y = mixed_table(300)
    rules = ws.Columns(
        {"level": {"radius": 0.1}, "site": {"swaps": {"A": ["B"]}, "probability": 0.1}}, "exact"
    )
    model = ws.CompressionClassifier(None, rules, "auto").fit(table, y)
    assert isinstance(model.estimators_[0], NearestMean) and len(model.blocks_) == 3
    assert model.errors_ < 0.25 * len(y)
    fresh = ws.CompressionClassifier(None, rules, "auto")
    blocks = fresh.compress(table, y)
    assert len(blocks[0][0]["code"].cat.categories) <= model.size_
    ws.save(model, tmp_path / "model.withstand")
    for twin in (fresh.decompress(blocks), ws.load(tmp_path / "model.withstand")):
        assert np.array_equal(twin.predict(table[:60]), model.predict(table[:60]))
    assert ws.load(tmp_path / "model.withstand").risk_bound() == model.risk_bound()


def test_blocks_of_a_vote_still_go_to_the_linear_oracle():
    X, y = clouds(6, np.array([3.0, 0.0]), 1)
    rebuilt = ws.CompressionClassifier(None, BOX).decompress([(X, y)])
    assert isinstance(rebuilt.estimators_[0], ws.RobustLinearClassifier)


def test_two_means_get_the_plane_between_their_boxes():
    """The boxes overlap in the last column, and their nearest corners are (1, 1) and (5, 3)."""
    model = NearestMean(ws.Box(1.0)).fit([[0, 0, 0], [6, 4, 1.5]], [0, 1])
    points = np.random.default_rng(0).uniform(-5, 10, (200, 3))
    assert np.array_equal(model.predict(points), (points[:, :2] - [3, 2]) @ [4, 2] > 0)


def test_a_constant_is_kept_where_nothing_can_be_learnt():
    X, _ = clouds(300, np.zeros(3), 0)
    with pytest.warns(UserWarning, match="collapsed"):
        model = ws.CompressionClassifier(None, ws.Box(0.5)).fit(X, np.arange(300) % 4 == 0)
    assert (model.size_, model.errors_) == (1, 75)


def test_a_search_cannot_have_the_papers_number_of_rounds():
    with pytest.raises(ws.InputError, match="full_rounds"):
        ws.CompressionClassifier(None, BOX, full_rounds=True, search=True).fit(*clouds(9, np.ones(2), 0))
