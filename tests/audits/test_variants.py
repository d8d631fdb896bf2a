"""Sweeps and gains, against whole audits under the changed perturbation."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import withstand as ws
from tests.audits.problems import RULES, STUMP, mixed_table, pipeline, positive, rows_with_masses


@pytest.fixture(
    scope="module", params=[None, DecisionTreeClassifier(max_depth=5), LogisticRegression(max_iter=999)]
)
def case(request):
    model, data = pipeline(request.param), mixed_table(150, seed=1)
    return lambda perturbation: ws.audit(model, *data, perturbation, draws=2000)


def test_a_sweep_equals_whole_audits(case):
    for scale, row in case(RULES).sweep([0, 0.5, 1, 2]).iterrows():
        audit = case(RULES.scaled(scale))
        for name in ("clean", "average", "probabilistic", "worst_case"):
            figure, columns = getattr(audit, name), [name, f"{name}_lower", f"{name}_upper"]
            assert row[columns].tolist() == pytest.approx([figure.value, figure.lower, figure.upper])


def test_gains_equal_those_of_whole_audits(case):
    audit = case(RULES)
    features = audit.features()
    assert features.index[0] == "heat" and set(features.index) == set(RULES.rules)
    assert not features.loc["age"].drop("rows").any()
    for column in ("heat", "wear", "site"):
        for change, factor in (("if_exact", 0), ("if_twice_as_precise", 0.5)):
            finer = case(ws.Columns({**RULES.rules, column: RULES.scaled(factor).rules[column]}))
            gain, row = ws.compare(finer, audit), features.loc[column]
            assert row[f"gain_{change}"] == pytest.approx(gain.probabilistic.value)
            limits = [row[f"gain_{change}_lower"], row[f"gain_{change}_upper"]]
            assert limits == pytest.approx([gain.probabilistic.lower, gain.probabilistic.upper], abs=0.01)
            assert row[f"worst_case_gain_{change}"] == pytest.approx(gain.worst_case.value)


@pytest.mark.parametrize("perturbation", [ws.Box(1), ws.Ball(1), ws.Ball([1, 1, 0], 1), ws.Gaussian(0.4)])
def test_a_black_box_blames_the_column_that_it_uses(perturbation):
    X = np.tile([[0.3, 0, 0], [5, 0, 0]], (20, 1))
    audit = ws.audit(positive, X, np.ones(40, bool), perturbation)
    features = audit.features()
    assert features.gain_if_exact.to_dict() == {0: 0.5, 1: 0, 2: 0}
    assert features.gain_if_exact_lower[0] > 0 and "worst_case_gain_if_exact" not in features
    assert audit.sweep([0, 1]).probabilistic.tolist() == [1, 0.5]


def test_a_large_audit_states_its_sample():
    masses = np.repeat([-0.2, 0.2], 15_000)  # sorted, so that the first rows would mislead
    audit = ws.audit(STUMP, *rows_with_masses(masses), ws.Box(1))
    features = audit.features().iloc[0]
    assert features.rows == 10_000 and features.gain_if_exact == pytest.approx(0.5, abs=0.02)
    assert audit.features(rows=30_000).gain_if_exact.item() == 0.5
    assert audit.sweep([1], rows=200).rows.item() == 200


def test_what_has_no_columns_or_no_size_says_so():
    data = [[0.5], [2.0]], [True, True]
    warp = ws.audit(positive, *data, ws.Warp(lambda X, theta: X + theta, ws.Box(1)))
    assert warp.sweep([0.25, 1]).probabilistic.tolist() == [1, 0.5]
    with pytest.raises(ws.InputError, match="no size for each column"):
        warp.features()
    with pytest.raises(ws.InputError, match="no radius to scale"):
        ws.audit(positive, *data, ws.Finite([np.negative])).sweep()
    with pytest.raises(ws.InputError, match="no columns to blame"):
        ws.audit(lambda X: X[:, 0, 0] > 0, np.ones((2, 3, 3)), [True, True], ws.Box(0.1)).features()
