import itertools
import math

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC
from sklearn.utils import estimator_checks as checks

import withstand as ws

BOX = ws.Box(0.05)


def separable(count, seed=0, noise=0.0, shape="line"):
    """Rows of the square that lie more than 0.1 from the boundary in ℓ∞, with some labels flipped."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (3 * count, 2))
    gaps = (X @ [1, 0.6] - 0.1) / 1.6 if shape == "line" else np.abs(X).max(axis=1) - 0.6
    clear = np.flatnonzero(np.abs(gaps) > 0.1001)[:count]
    return X[clear], (gaps[clear] > 0) ^ (rng.random(count) < noise)


def robust_errors(model, X, y):
    certificate = model.certify(X)
    return int(np.sum(~certificate.certified | (certificate.label != y)))


def test_25000_separable_rows_get_no_errors_and_a_small_bound():
    X, y = separable(25_000)
    model = ws.CompressionClassifier(ws.RobustLinearClassifier(), BOX).fit(X, y)
    assert model.errors_ == robust_errors(model, X, y) == 0
    for corner in itertools.product([-0.05, 0.05], repeat=2):
        assert np.array_equal(model.predict(X + corner), y)
    (block,) = model.blocks_
    size = len(block)
    level = 0.05 / (3 * size * (size + 1) * math.comb(25_000, size))
    assert model.risk_bound(0.05) == pytest.approx(1 - level ** (1 / (25_000 - size)), rel=1e-4)
    assert model.risk_bound(0.05) < 0.01


@pytest.mark.parametrize(
    ("oracle", "shape", "noise"),
    [(None, "line", 0.1), (ws.RobustTreeClassifier(), "square", 0), (ws.RobustTreeClassifier(), "line", 0)],
    ids=["linear", "tree", "vote of trees"],
)
def test_the_blocks_alone_rebuild_the_model(oracle, shape, noise):
    X, y = separable(120, noise=noise, shape=shape)
    table, labels = pd.DataFrame(X, columns=["a", "b"]), np.where(y, "yes", "no")
    model = ws.CompressionClassifier(oracle, BOX).fit(table, labels)
    assert (
        model.errors_
        == robust_errors(model, table, labels)
        <= np.sum(y != separable(120, shape=shape)[1]) + 6
    )
    blocks = ws.CompressionClassifier(oracle, BOX).compress(table, labels)
    for (rows, given), positions in zip(blocks, model.blocks_, strict=True):
        assert rows.equals(table.iloc[positions]) and np.array_equal(given, labels[positions])
    rebuilt = ws.CompressionClassifier(oracle, BOX).decompress(blocks)
    points = pd.DataFrame(np.random.default_rng(1).uniform(-1, 1, (500, 2)), columns=["a", "b"])
    assert np.array_equal(rebuilt.predict(points), model.predict(points))
    with pytest.raises(ws.InputError, match="decompressed"):
        rebuilt.risk_bound()


def test_the_papers_full_number_of_rounds_leaves_no_errors():
    X, y = separable(6)
    model = ws.CompressionClassifier(None, BOX, full_rounds=True).fit(X, y)
    assert len(model.blocks_) == int(np.ceil(18 * np.log(2 * 6 * 3 * 4))) | 1
    assert model.errors_ == 0


def test_a_vote_is_not_certified_where_it_flips():
    X, y = separable(300)
    model = ws.CompressionClassifier(ws.RobustTreeClassifier(), BOX).fit(X, y)
    assert len(model.blocks_) > 1
    points = np.random.default_rng(1).uniform(-1, 1, (150, 2))
    certificate, offsets = model.certify(points, 1e-5, draws=2000), np.linspace(-0.0475, 0.0475, 20)
    window = np.array(list(itertools.product(offsets, repeat=2)))
    for corner in itertools.product([-1, 1], repeat=2):
        members = points + 0.05 * np.minimum(certificate.scale, 10)[:, None] * corner
        inputs = (members[:, None] + window).reshape(-1, 2)
        votes = np.mean([member.predict(inputs) for member in model.estimators_], axis=0) > 0.5
        shares = (votes.reshape(150, -1) == certificate.label[:, None]).mean(axis=1)
        assert shares[certificate.scale > 0].min() > 0.45
    assert 0.7 < certificate.certified.mean() < 1


def test_an_oracle_without_geometry_is_tested_by_sampling():
    X, y = separable(150, shape="square")
    model = ws.CompressionClassifier(SVC(C=1000), ws.Box(0.02), draws=4000).fit(X, y)
    assert model.errors_ <= 3
    assert set(model.certify(X[:20]).verdict) == {"certified"}


def test_rows_that_cannot_be_certified_count_as_errors():
    X = np.repeat([[0.0] * 30, [1.0] * 30], 20, axis=0)
    with pytest.warns(UserWarning, match="out of reach"):
        model = ws.CompressionClassifier(SVC(), BOX).fit(X, X[:, 0] > 0)
    assert (model.errors_, model.risk_bound()) == (40, 1)
    assert model.score(X, X[:, 0] > 0) == 1


def test_a_hamming_ball():
    y = np.arange(20) % 2 == 0
    bits = np.repeat(y[:, None], 5, axis=1).astype(float)
    model = ws.CompressionClassifier(None, ws.Hamming(1, dict.fromkeys(range(5), (0, 1))), draws=2000)
    assert model.fit(bits, y).errors_ == 0
    for flip in np.eye(5):
        assert np.array_equal(model.predict(np.abs(bits - flip)), y)


def test_three_classes_and_a_model_file(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=300)
    X = np.array([[0, 0], [1, 0], [0, 1]])[y] + rng.uniform(-0.3, 0.3, (300, 2))
    model = ws.CompressionClassifier(None, ws.Ball(0.05)).fit(X, y)
    ws.save(model, tmp_path / "model.withstand")
    loaded = ws.load(tmp_path / "model.withstand")
    assert loaded.risk_bound() == model.risk_bound() < 1
    assert robust_errors(loaded, X, y) == model.errors_ == 0


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_scikit_learn_accepts_it():
    """A few of its checks: all of them together fit it for most of a minute."""
    estimator = ws.CompressionClassifier(None, ws.Box(0.01))
    for check in (
        checks.check_no_attributes_set_in_init,
        checks.check_estimators_unfitted,
        checks.check_n_features_in_after_fitting,
        checks.check_fit2d_1sample,
        checks.check_estimators_pickle,
    ):
        check("CompressionClassifier", estimator)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda X, y: ws.CompressionClassifier(None, ws.Gaussian(1)).fit(X, y), "unbounded"),
        (lambda X, y: ws.CompressionClassifier(None, ws.Warp(np.add, BOX)).fit(X, y), "additive"),
        (lambda X, y: ws.CompressionClassifier("linear", BOX).fit(X, y), "fit and predict"),
        (lambda X, y: ws.CompressionClassifier(None, BOX, draws=0).fit(X, y), "draws"),
        (lambda X, y: ws.CompressionClassifier(None, BOX).fit(X, y).risk_bound(0), "delta"),
        (lambda X, y: ws.CompressionClassifier(None, BOX).decompress([]), "list of blocks"),
    ],
)
def test_bad_input_is_refused(attempt, cause):
    with pytest.raises(ws.InputError, match=cause):
        attempt(*separable(20))
