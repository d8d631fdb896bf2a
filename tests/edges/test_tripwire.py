"""A wrong import that passes its own check is caught on the user's model, and every proof of it is withdrawn.

The planted import puts the boundary at 1, and the model has it at 0. So rows just below 0 look safe, and are not.
"""

import joblib
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import withstand as ws
from tests.cli.conftest import run
from tests.property.claims import _WITHDRAWN
from withstand.audits.stream import audit_chunks
from withstand.data.tables import table
from withstand.engine import tripwire
from withstand.models import importing
from withstand.models.importers import sklearn as importer

WITHDRAWN = "Every proof of that import is withdrawn"
BOX = ws.Box(0.25)
FAR = -np.linspace(3, 9, 300)[:, None]
ROWS = np.vstack([FAR, [[-0.05]]])  # too many for each to be tried
LABELS = np.zeros(len(ROWS), dtype=int)
MODELS = {
    "tree": DecisionTreeClassifier,
    "forest": lambda: RandomForestClassifier(3, bootstrap=False),
    "linear": LogisticRegression,
}


@pytest.fixture(params=MODELS)
def model(request, monkeypatch):
    train, labels = np.array([[-2.0], [-1], [1], [2]]), [0, 0, 1, 1]
    true, shifted = (MODELS[request.param]().fit(train + shift, labels) for shift in (0, 1))
    geometry = importer.describe(shifted)
    monkeypatch.setitem(importer._GEOMETRIES, type(true), lambda model: geometry)
    monkeypatch.setattr(importing, "check_import", lambda *arguments: None)
    return true


def test_the_plant_gives_a_false_proof_without_the_tripwire(model, monkeypatch):
    monkeypatch.setattr(tripwire, "refutes_claims", lambda *arguments: False)
    assert set(ws.verify(model, ROWS, LABELS, BOX).verdict) == {"proved"}
    assert model.predict(ROWS[-1:] + 0.25) == 1


def test_the_properties_know_the_tripwires_words():
    assert all(map(_WITHDRAWN.search, [tripwire.REASON, tripwire.WITHDRAWN, tripwire.UNSTEADY]))


def test_verify(model):
    with pytest.warns(UserWarning, match=WITHDRAWN):
        result = ws.verify(model, ROWS, LABELS, BOX)
    assert result.verdict.tolist() == ["unknown"] * len(FAR) + ["broken"]
    assert result.model.kind == "black box"
    assert not result.safe_scale.any()


@pytest.mark.parametrize("examine", [ws.verify, ws.audit])
def test_safe_scale(model, examine):
    result = examine(model, FAR, LABELS[:-1], BOX)
    assert result.model.kind != "black box"
    with pytest.warns(UserWarning, match=WITHDRAWN):
        assert not result.safe_scale.any()
    assert set(result.verdict if examine is ws.verify else result.rows.verdict) == {"unknown"}
    assert WITHDRAWN in " ".join(result.warnings)


@pytest.mark.parametrize("noise", [BOX, ws.Gaussian(0.1)], ids=["box", "gaussian"])
def test_error_mass(model, noise):
    with pytest.warns(UserWarning, match=WITHDRAWN):
        mass = ws.error_mass(model, ROWS, LABELS, noise, draws=500)
    assert not mass.exact.any()
    assert mass.lower[-1] < (0.4 if noise is BOX else 0.3085) < mass.upper[-1]


def test_audit(model):
    audit = ws.audit(model, ROWS, LABELS, BOX, rho=0.1)
    assert WITHDRAWN in " ".join(audit.warnings)
    assert audit.rows.verdict.tolist() == ["unknown"] * len(FAR) + ["broken"]
    assert not audit.rows.exact.any()


@pytest.mark.parametrize("hit", [0, 1, 2])
def test_audit_chunks(model, hit):
    chunks = [(FAR[:20], LABELS[:20])] * 2
    chunks.insert(hit, (ROWS[-2:], LABELS[-2:]))
    audit = audit_chunks(model, chunks, BOX, rho=0.1)
    assert WITHDRAWN in " ".join(audit.warnings)
    assert audit.rows.verdict.value_counts().loc[lambda counts: counts > 0].to_dict() == {
        "unknown": 41,
        "broken": 1,
    }
    assert not audit.rows.exact.any()
    assert np.all(audit.rows.error_mass_upper > 0)
    assert audit.worst_case.lower == 0
    assert audit.rows.error_mass_upper.tolist()[: 20 * hit] == [1] * 20 * hit
    assert audit.probabilistic.lower < (41 - 20 * hit) / 42 < 41 / 42 + 1e-9 < audit.probabilistic.upper


def test_certify(model):
    with pytest.warns(UserWarning, match=WITHDRAWN):
        certificate = ws.SmoothedClassifier(model, BOX, gamma=0.5).certify(ROWS, draws=200)
    assert "proved" not in certificate.verdict
    assert not certificate.certified[-1]


@pytest.mark.parametrize("model", ["forest", "linear"], indirect=True)  # one tree's smoothing is its import
def test_verify_of_a_smoothed_model(model):
    smoothed = ws.SmoothedClassifier(model, BOX, gamma=0.5, votes=64)
    with pytest.warns(UserWarning, match=WITHDRAWN):
        result = ws.verify(smoothed, ROWS[-4:], LABELS[-4:], BOX, budget=0.05)
    assert "proved" not in result.verdict


def test_predict_command_hit_in_a_later_block(model, tmp_path, monkeypatch):
    monkeypatch.setattr(table, "BLOCK_CELLS", 120)
    joblib.dump(model, tmp_path / "model.joblib")
    pd.DataFrame(ROWS, columns=["x"]).to_csv(tmp_path / "rows.csv", index=False)
    outcome = run(
        *("predict", tmp_path / "model.joblib", tmp_path / "rows.csv", "--allow-pickle", "--radius", 0.25),
        *("--draws", 100, "--brief", "--out", tmp_path / "labels.csv"),
    )
    assert outcome.status == 0, outcome.err
    assert WITHDRAWN in " ".join(outcome.err.split())
    labels = pd.read_csv(tmp_path / "labels.csv")
    assert labels.verdict.tolist() == ["unknown"] * len(FAR) + ["broken"]
    assert not labels.exact.any()


def test_a_corner_that_rounding_takes_out_of_a_ball_trips_nothing():
    """The rows are one double from a threshold, and the ball at their safe scale just fails to hold the next one."""
    train = np.column_stack([[1.7e9, 1.7e9 + 100] * 5, np.arange(10) // 2])
    model = LGBMClassifier(n_estimators=1, min_child_samples=1, min_data_in_bin=1, verbose=-1)
    model.fit(train, train[:, 0] > 1.7e9)
    edge = model.booster_.dump_model()["tree_info"][0]["tree_structure"]["threshold"]
    rows = np.array([[edge, 1.0], [np.nextafter(edge, np.inf), 1.0]])
    result = ws.verify(model, rows, model.predict(rows), ws.Ball(0.2))
    assert np.all(result.safe_scale < 1e-5) and result.model.kind == "forest"
