import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone

import withstand as ws
from withstand.perturbations.base import Region, bind
from withstand.randomness import content_keys, row_keys, uniforms

X = np.array([[1.0, -2.0, np.nan], [0.0, 3.0, 0.5]])
ALL = [
    ws.Box(0.5),
    ws.Box([0.5, 0, 1], relative=0.1, bounds=(-2, [1, 9, 9])),
    ws.Ball(1.5),
    ws.Ball([1, 2, 0], norm=1),
    ws.Gaussian(0.5),
    ws.Columns(
        {0: {"below": 0.25, "above": 1, "step": 0.25}, 1: {"swaps": {3: [7]}, "probability": 0.5}}, "exact"
    ),
    ws.Finite([np.negative, np.abs]),
    ws.Warp(np.add, over=ws.Box(1)),
]


def draws(perturbation, X, count, start=0):
    measure, rows = bind(perturbation, X)
    return measure.draw(rows, row_keys(0, np.arange(len(rows))), start, count)


@pytest.mark.parametrize("perturbation", ALL)
class TestEveryPerturbation:
    def test_draws_do_not_depend_on_their_batch(self, perturbation):
        assert np.array_equal(
            draws(perturbation, X, 50)[:1, 20:], draws(perturbation, X[:1], 30, 20), equal_nan=True
        )

    def test_a_missing_value_stays_missing(self, perturbation):
        assert np.all(np.isnan(draws(perturbation, X, 50)) == np.isnan(X)[:, None])

    def test_it_clones(self, perturbation):
        assert clone(perturbation) == perturbation == perturbation.scaled(1)


@pytest.mark.parametrize("perturbation", [each for each in ALL if isinstance(bind(each, X)[0], Region)])
def test_draws_are_members_and_scaling_commutes_with_binding(perturbation):
    measure, rows = bind(perturbation, np.repeat(X, 200, axis=0))
    keys = row_keys(0, np.arange(400))
    points, (lower, upper) = measure.draw(rows, keys, 0, 1)[:, 0], measure.hull(rows)
    assert np.array_equal(measure.project(rows, points), points, equal_nan=True)
    assert not np.any((points < lower) | (points > upper))
    for factor in (0, 0.5, 2):
        expected = bind(perturbation.scaled(factor), rows)[0].draw(rows, keys, 0, 1)
        assert measure.scaled(factor).draw(rows, keys, 0, 1) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("dimension", [2, 7, 200])
@pytest.mark.parametrize("order", [1, 1.5, 2, 5, 100])
def test_a_ball_is_uniform(order, dimension):
    points = draws(ws.Ball(3, order), np.zeros((1, dimension)), 3000)[0] / 3
    assert stats.kstest(np.linalg.norm(points, order, axis=1) ** dimension, "uniform").pvalue > 1e-3
    marginal = stats.beta(1 / order, (dimension - 1) / order + 1)
    assert stats.kstest(np.abs(points[:, 0]), lambda size: marginal.cdf(size**order)).pvalue > 1e-3
    assert stats.binomtest(int(np.sum(points[:, 0] * points[:, 1] > 0)), 3000).pvalue > 1e-3


def test_each_rule_has_its_distribution():
    frame = pd.DataFrame({"area": [-50.0], "heat": 0.25, "wear": 4, "shake": 1.0, "site": "A", "age": 30})
    rules = {
        "area": {"relative": 0.02},
        "heat": {"radius": 0.5, "min": 0},
        "wear": {"below": 0, "above": 3, "step": 1},
        "shake": {"sigma": 0.1},
        "site": {"swaps": {"A": ["B", "C"]}, "probability": 0.2},
        "age": "exact",
    }
    sample = ws.Columns(rules).sample(frame.loc[[0] * 20_000])
    assert stats.kstest(sample["area"], stats.uniform(-51, 2).cdf).pvalue > 1e-3
    assert stats.kstest(sample["shake"], stats.norm(1, 0.1).cdf).pvalue > 1e-3
    assert np.mean(sample["heat"] == 0) == pytest.approx(0.25, abs=0.01)
    assert dict(sample["wear"].value_counts(normalize=True)) == pytest.approx(
        dict.fromkeys(range(4, 8), 0.25), abs=0.01
    )
    assert dict(sample["site"].value_counts(normalize=True)) == pytest.approx(
        {"A": 0.8, "B": 0.1, "C": 0.1}, abs=0.01
    )
    assert abs(np.corrcoef(sample["area"], sample["shake"])[0, 1]) < 0.025
    assert sample.dtypes.equals(frame.dtypes) and set(sample["age"]) == {30}


def test_keys_give_independent_numbers():
    numbers = uniforms(row_keys(0, np.arange(3000)), 0, 3)
    other_stream = uniforms(row_keys(0, np.arange(3000), 1), 0, 1)
    correlations = np.corrcoef(np.column_stack([numbers, np.roll(numbers[:, 0], 1), other_stream]).T)
    assert np.abs(correlations - np.eye(5)).max() < 0.07
    keys = content_keys(0, np.array([[0.0, 1], [-0.0, 1], [1, 0]]), 0)
    assert keys[0] == keys[1] != keys[2]


def test_a_toml_file(tmp_path):
    path = tmp_path / "spec.toml"
    path.write_text('default = { radius = 1 }\n[columns]\nb = "exact"\n', encoding="utf-8-sig")
    assert ws.Columns.from_toml(path) == ws.Columns({"b": "exact"}, default={"radius": 1})
    path.write_text('[columns]\ndefault = { radius = 1 }\nb = "exact"\n')
    frame = pd.DataFrame({"a": [0.0], "b": 0.0, "c": "text"})
    assert (ws.Columns.from_toml(path).sample(frame) != frame).to_numpy().tolist() == [[True, False, False]]
    path.write_text("[columns\n")
    with pytest.raises(ws.InputError, match="line 1"):
        ws.Columns.from_toml(path)


def test_a_radius_for_each_channel_of_an_image():
    sample = ws.Box(np.array([0, 1]).reshape(2, 1, 1)).sample(np.zeros((3, 2, 4, 4), np.float32))
    assert not sample[:, 0].any() and sample[:, 1].all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ws.Box(-1), "radius must not be negative"),
        (lambda: ws.Box(1).set_params(radius=np.nan), "finite"),
        (lambda: ws.Box("5%"), "must be a number"),
        (lambda: ws.Box([1, 2, 3]), "shape"),
        (lambda: ws.Box(1, bounds=(1, 0)), "lower bound is above"),
        (lambda: ws.Box({"Heat": 1}), "did you mean 'heat'"),
        (lambda: ws.Ball(1, norm=0.5), "norm"),
        (lambda: ws.Columns({"haet": "exact", "site": "exact"}), "did you mean 'heat'"),
        (lambda: ws.Columns({"heat": "exact"}), "no rule for column 'site'"),
        (lambda: ws.Columns({"heat": {"raduis": 1}}), "did you mean 'radius'"),
        (lambda: ws.Columns({"site": {"radius": 1}}, "exact"), "holds categories"),
        (lambda: ws.Columns({"site": {"swaps": {"A": ["B"]}}}), "go together"),
        (
            lambda: ws.Columns({"site": {"swaps": {"a": ["B"]}, "probability": 1}}, "exact"),
            "did you mean 'A'",
        ),
        (lambda: ws.Finite([]), "one or more"),
        (lambda: ws.Finite([lambda X: X.assign(site="new")]), "not in the data"),
        (lambda: ws.Warp(lambda X, theta: X["absent"], ws.Box(1)), "failed: KeyError"),
    ],
)
def test_bad_perturbations_name_their_cause(make, message):
    with pytest.raises(ws.InputError, match=message):
        make().sample(pd.DataFrame({"heat": [1.0], "site": ["A"]}))
