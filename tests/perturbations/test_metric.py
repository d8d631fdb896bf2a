import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chisquare
from sklearn.tree import DecisionTreeClassifier

import withstand as ws
from withstand.perturbations.base import bind
from withstand.randomness import row_keys

SIZES = {0: [0, 1], 1: [0, 1, 2], 2: [0], 3: [0, 1, 2, 3]}


class Arc(ws.MetricBall):
    def sample_ball(self, X, radius, rng):
        return (X + min(radius, np.pi) * rng.uniform(-1, 1, X.shape)) % (2 * np.pi)

    def log_volume_ratio(self, outer, inner):
        return np.log(min(outer, np.pi) / min(inner, np.pi))


def members(row, radius):
    return [each for each in itertools.product(*SIZES.values()) if np.sum(np.array(each) != row) <= radius]


@pytest.mark.parametrize("radius", [1, 2, 2.9, 7])
def test_hamming_draws_are_uniform_on_the_ball(radius):
    row = [1, 2, 0, 0]
    seen, counts = np.unique(ws.Hamming(radius, SIZES).sample([row] * 20_000), axis=0, return_counts=True)
    assert list(map(tuple, seen)) == members(row, radius)
    assert chisquare(counts).pvalue > 1e-4


def test_hamming_volumes_count_the_members():
    row = [0, 0, 0, 0]
    inner, outer = (bind(ws.Hamming(radius, SIZES), [row])[0] for radius in (1, 2))
    assert np.exp(outer.log_ratio(inner)) == pytest.approx(len(members(row, 2)) / len(members(row, 1)))


def test_hamming_keeps_missing_values_and_other_columns():
    table = pd.DataFrame({"site": ["A", None] * 50, "level": 1.5})
    draws = ws.Hamming(1, {"site": ["A", "B", "C"]}).sample(table)
    assert set(draws["site"][::2]) == {"A", "B", "C"}
    assert draws["site"][1::2].isna().all()
    assert (draws["level"] == 1.5).all()


@pytest.mark.parametrize("perturbation", [ws.Hamming(2, SIZES), Arc(1.0)], ids=["hamming", "arc"])
def test_a_draw_depends_on_its_key_and_number_alone(perturbation):
    measure, rows = bind(perturbation, np.zeros((2, 4)))
    keys = row_keys(0, np.arange(2))
    whole = measure.draw(rows, keys, 0, 9000)
    for start, count in ((0, 1), (1, 40), (4000, 200), (8191, 3)):
        assert np.array_equal(
            measure.draw(rows[1:], keys[1:], start, count)[0], whole[1, start : start + count]
        )
    assert not np.array_equal(whole[0], whole[1])


def test_hamming_certificates_agree_with_enumeration():
    bits = np.array(list(itertools.product([0, 1], repeat=7)))
    labels = (bits.sum(axis=1) > 1) ^ (np.random.default_rng(0).random(128) < 0.03)
    near = (bits[:, None] != bits).sum(axis=2) <= 1
    plurality = near @ labels.astype(int) > 4
    smoothed = ws.SmoothedClassifier(
        DecisionTreeClassifier().fit(bits, labels), ws.Hamming(1, dict.fromkeys(range(7), (0, 1)))
    )
    certificate = smoothed.certify(bits, 1e-5, draws=5000)
    assert 30 < certificate.certified.sum() < 128
    for row in np.flatnonzero(certificate.certified):
        assert (plurality[near[row]] == certificate.label[row]).all()


def test_a_users_metric_is_learned_and_certified():
    angles = np.concatenate([np.linspace(-0.8, 0.8, 100) % (2 * np.pi), np.linspace(2, 4, 100)])[:, None]
    model = ws.PerturbAndSmoothClassifier(DecisionTreeClassifier(), Arc(0.2), copies=5)
    model.fit(angles, np.arange(200) < 100)
    certificate = model.certify([[0.0], [6.2], [3.0], [1.4]])
    assert certificate.label[:3].tolist() == [True, True, False]
    assert certificate.method.tolist() == ["V-ball"] * 3 + [""]


class Careless(Arc):
    def log_volume_ratio(self, outer, inner):
        return -1


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: ws.Hamming(-1, SIZES), "negative"),
        (lambda: ws.Hamming([1], SIZES), "one number"),
        (lambda: ws.Hamming(1, ["site"]), "its categories"),
        (lambda: ws.Hamming(1, {"site": "AB"}), "distinct categories"),
        (lambda: ws.Hamming(1, {"site": ["A", "A"]}), "distinct categories"),
        (lambda: ws.Hamming(1, {0: ["A"]}).sample([[1.0]]), "holds numbers"),
        (lambda: ws.Hamming(1, {"site": ["A"]}).sample(pd.DataFrame({"site": ["Z"]})), "holds 'Z'"),
        (lambda: Arc(float("inf")), "finite"),
        (lambda: ws.SmoothedClassifier(lambda X: X[:, 0] > 1, Careless(0.1)).certify([[0.5]]), "at least 0"),
    ],
)
def test_bad_input_is_refused(attempt, cause):
    with pytest.raises(ws.InputError, match=cause):
        attempt()


def test_a_smoothed_model_says_how_to_list_float32_categories():
    held = np.float32([0.1, 0.4, 0.7])
    X = np.random.default_rng(0).choice(held, (60, 2))
    tree = DecisionTreeClassifier().fit(X, X[:, 0] > 0.2)
    with pytest.raises(ws.InputError, match=r"list them as np\.float32"):
        ws.SmoothedClassifier(tree, ws.Hamming(1, {1: [0.1, 0.4, 0.7]})).predict(X)
    smoothed = ws.SmoothedClassifier(tree, ws.Hamming(1, {1: list(held)}))
    assert smoothed.certify(X, draws=200).certified.all()
