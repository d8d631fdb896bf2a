import io
import json
import pickle
import zipfile

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import withstand as ws
from withstand.storage import archive

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(120, 3))
Y = (X[:, 0] + X[:, 1] > 0).astype(int)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"]).assign(site=RANDOM.choice(["x", "y", None], 120))
FRAME.loc[3, "a"] = np.nan
WORDS = np.array(["low", "mid", "high"])[np.digitize(X[:, 0], [-0.5, 0.5])]
RULES = ws.Columns({"site": {"swaps": {"x": ["y"]}, "probability": 0.1}}, {"radius": 0.1, "max": np.inf})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.withstand"


@pytest.fixture(scope="module")
def tree():
    return ws.RobustTreeClassifier(ws.Box(0.1), ws.losses.WorstCase()).fit(X, Y)


def rewrite(path, change):
    """Edit the file's members in place. `change` gets them by name, with the manifest parsed."""
    with zipfile.ZipFile(path) as file:
        members = {name: file.read(name) for name in file.namelist()}
    members["model.json"] = json.loads(members["model.json"])
    change(members)
    members["model.json"] = json.dumps(members["model.json"])
    with zipfile.ZipFile(path, "w") as file:
        for name, data in members.items():
            file.writestr(name, data)


def model_node(members):
    return members["model.json"]["contents"]["arguments"]["model"]


@pytest.mark.parametrize(
    "learner", [ws.RobustBoostingClassifier, ws.RobustTreeClassifier, ws.RobustLinearClassifier]
)
def test_our_learners_come_back_whole(learner, path):
    model = learner(RULES, ws.losses.Ramp(0.05, 0.01)).fit(FRAME, WORDS)
    ws.save(model, path)
    loaded = ws.load(path)
    assert np.array_equal(loaded.decision_function(FRAME), model.decision_function(FRAME))
    assert loaded.predict(FRAME).tolist() == model.predict(FRAME).tolist()
    assert loaded.get_params(deep=False) == model.get_params(deep=False)
    assert list(loaded.feature_names_in_) == list(FRAME)
    manifest = zipfile.ZipFile(path).read("model.json").decode()
    assert "withstand." not in manifest
    assert "skops" not in manifest


@pytest.mark.parametrize(
    "perturbation",
    [
        ws.Box(np.array([0.1, 0, 1e-300]), bounds=(-np.inf, [1, 2, 3])),
        ws.Box({0: 0.1}, relative=pd.Series([0.1, 0.2, 0.3])),
        ws.Ball(np.float32(0.5), norm=np.inf),
        ws.Gaussian(0.25),
        RULES,
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_perturbation_is_remembered(tree, path, perturbation):
    ws.save(tree, path, perturbation)
    assert archive.read(path).perturbation == perturbation


def mixed_pipeline(last):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), (OneHotEncoder(), ["site"])
    )
    return make_pipeline(columns, last)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "last",
    [
        LogisticRegression(),
        RandomForestClassifier(3),
        GradientBoostingClassifier(n_estimators=3),
        HistGradientBoostingClassifier(max_iter=3),
        SVC(),
        KNeighborsClassifier(),
        MLPClassifier([4], max_iter=5),
        xgboost.XGBClassifier(n_estimators=3, n_jobs=1),
        lightgbm.LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1),
        ws.RobustTreeClassifier(ws.Box(0.1), random_state=np.random.RandomState(0)),
    ],
    ids=lambda each: type(each).__name__,
)
def test_pipelines_of_other_libraries(last, path):
    model = mixed_pipeline(last).fit(FRAME, Y)
    ws.save(FrozenEstimator(model), path)
    assert np.array_equal(ws.load(path).predict(FRAME), model.predict(FRAME))


def test_equal_models_give_equal_bytes(tree, path, tmp_path):
    ws.save(tree, path)
    ws.save(ws.load(path), tmp_path / "again")
    assert path.read_bytes() == (tmp_path / "again").read_bytes()


def double(rows):
    return 2 * rows


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: make_pipeline(FunctionTransformer(lambda x: x), SVC()).fit(X, Y), "holds no code.*lambda"),
        (lambda: ws.RobustTreeClassifier(ws.Finite([double])).fit(X, Y), "holds no code.*double"),
        (lambda: GridSearchCV(SVC(), {"C": [1]}, cv=2).fit(X, Y), "best_estimator_"),
        (lambda: ws.RobustTreeClassifier(), "not fitted"),
    ],
)
def test_what_could_not_be_loaded_is_refused_and_the_earlier_file_stays(tree, path, make, cause):
    ws.save(tree, path)
    before = path.read_bytes()
    with pytest.raises(ws.InputError, match=cause):
        ws.save(make(), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_damage_anywhere_is_named_or_harmless(tree, path):
    ws.save(tree, path)
    whole, refusals = path.read_bytes(), 0
    cut = [whole[:length] for length in range(0, len(whole), 97)]
    flipped = [whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :] for at in range(0, len(whole), 13)]
    for damaged in cut + flipped:
        path.write_bytes(damaged)
        try:
            loaded = ws.load(path)
        except ws.InputError as error:
            assert str(path) in str(error)
            assert "\n" not in str(error)
            refusals += 1
        else:
            assert np.array_equal(loaded.decision_function(X), tree.decision_function(X))
    assert refusals > len(cut)


def test_a_newer_file_asks_for_an_upgrade(tree, path):
    ws.save(tree, path)
    rewrite(path, lambda members: members["model.json"].update(format=2, withstand="9.0", contents=None))
    with pytest.raises(ws.InputError, match=r"has format 2, from withstand 9\.0.*upgrade"):
        ws.load(path)


def test_a_file_past_the_limit_is_refused_unread(tree, path, monkeypatch):
    ws.save(tree, path)
    monkeypatch.setattr(archive, "MAX_MODEL_BYTES", 100)
    with pytest.raises(ws.InputError, match="the limit is 100"):
        ws.load(path)


class Marks:
    """Unpickling one creates a file, which shows that code ran."""

    def __init__(self, mark):
        self.mark = str(mark)

    def __reduce__(self):
        return open, (self.mark, "w")


def test_loading_runs_no_code(tree, path, tmp_path):
    from skops.io import dumps

    mark, array = tmp_path / "ran", io.BytesIO()
    np.save(array, np.array([Marks(mark)]), allow_pickle=True)
    changes = {
        "damaged": lambda members: members.update({"0.npy": array.getvalue()}),
        "has no 'Path'": lambda members: model_node(members).update({"class": "Path"}),
        "not a fitted attribute": lambda members: model_node(members)["fitted"].update(predict=1),
        "could run code": lambda members: (
            model_node(members)["fitted"].update(extra_={"skops": "x"}),
            members.update(x=dumps(FunctionTransformer(double))),
        ),
    }
    for cause, change in changes.items():
        ws.save(tree, path)
        rewrite(path, change)
        with pytest.raises(ws.InputError, match=cause):
            ws.load(path)
    path.write_bytes(pickle.dumps(Marks(mark)))
    with pytest.raises(ws.InputError, match="not a withstand model file"):
        ws.load(path)
    assert not mark.exists()


def test_trees_that_point_outside_themselves_are_refused(tree, path):
    def change(members):
        trees = model_node(members)["fitted"]["core_"]["arguments"]["trees"]["arguments"]
        trees["left"] = [10**6] * len(tree.core_.trees.left)

    ws.save(tree, path)
    rewrite(path, change)
    with pytest.raises(ws.InputError, match="damaged"):
        ws.load(path)
