"""Exported files, in their own runtimes."""

import pickle
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import withstand as ws
from withstand.exporting import probes
from withstand.exporting.portable import Portable

lightgbm, onnxruntime = pytest.importorskip("lightgbm"), pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore:LightGBM reads")

STORED = Path(__file__).parents[1] / "storage" / "format1"
TEXT = ["site", "rushed", "tool"]
SWAPS = {"swaps": {"north": ["Köln"]}, "probability": 0.1}
ERRORS = ws.Columns({"heat C": {"radius": 0.2}, "label": {"relative": 0.05}, "site": SWAPS}, default="exact")
LEARNERS = {
    "boosting": lambda **settings: ws.RobustBoostingClassifier(ERRORS, n_estimators=12, draws=16, **settings),
    "tree": lambda **settings: ws.RobustTreeClassifier(ERRORS, max_depth=6, pruning=0, draws=16, **settings),
    "linear": lambda **settings: ws.RobustLinearClassifier(ERRORS, draws=8, **settings),
}
TASKS = {"two": (2, {}), "threshold": (2, {"threshold": 0.2}), "three": (3, {})}
CASES = [
    (learner, task, suffix)
    for learner in LEARNERS
    for task in TASKS
    for suffix in ("onnx", "txt")
    if (learner, suffix) != ("linear", "txt")
]


def table(rows, seed, classes=2):
    """Every column matters, and so does a missing value. One column has the name of an output."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "heat C": random.normal(size=rows),
            "site": random.choice(["north", "south", "Köln", None], rows),
            "label": random.uniform(1, 3, rows),
            "rushed": random.random(rows) < 0.4,
            "sign": random.choice([-1.0, 1.0], rows),
            "tool": random.choice([f"t{index:02}" for index in range(40)], rows),
        }
    )
    X.loc[random.random(rows) < 0.15, "label"] = np.nan
    score = X["heat C"] + X["label"].fillna(4) + X["rushed"] + X["sign"] / 2 + 3 * (X["tool"] == "t37")
    score += 2 * X["site"].isna() - (X["site"] == "north") + random.normal(0, 0.3, rows)
    return X, np.array(["fair", "good", "poor"])[pd.qcut(score, classes, labels=False)]


@cache
def fitted(learner, task):
    classes, settings = TASKS[task]
    return LEARNERS[learner](**settings).fit(*table(500, 0, classes))


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")

    @cache
    def path_of(learner, task, suffix):
        ws.export(fitted(learner, task), path := folder / f"{learner}-{task}.{suffix}")
        return path

    return path_of


RUN_ALONE = """
import pickle, sys
sys.modules["withstand"] = sys.modules["numba"] = sys.modules["sklearn"] = None
import lightgbm, numpy as np, onnxruntime

answers = []
for path, X, text, classes, threshold in pickle.load(sys.stdin.buffer):
    if path.endswith(".onnx"):
        session = onnxruntime.InferenceSession(path)
        feeds = {name: X[[name]].to_numpy(object if name in text else float) for name in X}
        answers.append(session.run(None, feeds))
    else:
        output = lightgbm.Booster(model_file=path).predict(X.astype(dict.fromkeys(text, "category")))
        chances = output if output.ndim == 2 else np.column_stack([1 - output, output])
        answers.append((classes[output.argmax(axis=1) if output.ndim == 2 else 1 * (output > threshold)], chances))
sys.stdout.buffer.write(pickle.dumps(answers))
"""


def test_without_withstand_the_runtimes_give_the_same_answers_on_rows_and_counterexamples(exported):
    jobs, expected = [], []
    for learner, task, suffix in CASES:
        model, X = fitted(learner, task), table(200, 1)[0]
        result = ws.verify(model, X, model.predict(X), ERRORS)
        found = result.counterexamples[result.verdict == "broken"]
        assert len(found) > 5
        X = pd.concat([X, found, X[:20].assign(tool="new", rushed=None)], ignore_index=True)
        X = pd.concat([X, X[:40].assign(site="new")]) if suffix == "onnx" else X
        jobs.append((str(exported(learner, task, suffix)), X, TEXT, model.classes_, model.threshold))
        expected.append((model.predict(X), model.predict_proba(X)))
    done = subprocess.run(
        [sys.executable, "-I", "-c", RUN_ALONE], input=pickle.dumps(jobs), capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    for case, theirs, ours in zip(CASES, pickle.loads(done.stdout), expected, strict=True):
        assert np.array_equal(theirs[0], ours[0]), case
        assert np.abs(theirs[1] - ours[1]).max() < 1e-6, case


@pytest.mark.parametrize(("learner", "task", "suffix"), CASES)
def test_an_audit_of_the_file_gives_the_same_verdicts(learner, task, suffix, exported):
    model, (X, y) = fitted(learner, task), table(100, 2, TASKS[task][0])
    loaded, ours = ws.load(exported(learner, task, suffix)), ws.verify(model, X, y, ERRORS).verdict
    if suffix == "onnx":
        theirs = ws.verify(loaded, X, y, ERRORS)
    else:
        X, y = X.astype(dict.fromkeys(TEXT, "category")), np.searchsorted(model.classes_, y)
        theirs = ws.verify(loaded, X, y, ERRORS, **TASKS[task][1])
    assert {"proved", "broken"} == set(ours) and np.array_equal(theirs.verdict, ours), theirs.model


@pytest.mark.parametrize("learner", ["boosting", "tree"])
def test_the_probes_end_in_every_leaf(learner):
    portable = Portable.of(fitted(learner, "two"))
    trees = portable.core.trees
    inputs = portable.encoding.expand(np.array(list(probes._around_splits(portable, portable.core))))
    nodes = np.tile(trees.roots, (len(inputs), 1))
    for _ in range(6):
        values = np.take_along_axis(inputs, trees.feature[nodes], axis=1)
        left = np.where(np.isnan(values), trees.missing_left[nodes], values <= trees.threshold[nodes])
        nodes = np.where(
            trees.feature[nodes] < 0, nodes, np.where(left, trees.left[nodes], trees.right[nodes])
        )
    assert np.array_equal(np.unique(nodes), np.flatnonzero(trees.feature < 0))


@pytest.mark.parametrize("suffix", ["onnx", "txt"])
@pytest.mark.parametrize("fault", ["threshold", "missing_left"])
def test_a_file_that_differs_at_one_split_is_not_written(suffix, fault, tmp_path, monkeypatch):
    model, of = fitted("boosting", "two"), Portable.of

    def faulty(model):
        portable = of(model)
        trees = portable.core.trees
        field = getattr(trees, fault).copy()
        node = np.flatnonzero(trees.feature == 0)[-1 if fault == "threshold" else 0]
        field[node] = np.nextafter(field[node], -np.inf) if fault == "threshold" else not field[node]
        portable.core.trees = trees._replace(**{fault: field})
        return portable

    monkeypatch.setattr(Portable, "of", faulty)
    (path := tmp_path / f"model.{suffix}").write_text("earlier")
    with pytest.raises(ws.InputError, match="nothing was written"):
        ws.export(model, path)
    assert path.read_text() == "earlier"


def test_lightgbm_explains_the_model_by_its_training_rows(exported):
    model, X = fitted("boosting", "threshold"), table(500, 0)[0]
    booster = lightgbm.Booster(model_file=exported("boosting", "threshold", "txt"))
    shap = booster.predict(X.astype(dict.fromkeys(TEXT, "category")), pred_contrib=True)
    logits = np.diff(np.log(model.predict_proba(X)))[:, 0]
    assert shap.sum(axis=1) == pytest.approx(logits)
    assert shap[0, -1] == pytest.approx(logits.mean(), abs=0.01)
    gains = booster.feature_importance("gain")
    assert gains / gains.sum() == pytest.approx(model.feature_importances_, abs=0.01)
    assert booster.dump_model()["feature_names"] == ["heat_C", *X.columns[1:]]


def test_what_lightgbm_cannot_tell_apart_is_said(tmp_path):
    with pytest.warns(UserWarning, match="never saw as missing.*'site'"):
        ws.export(fitted("tree", "two"), tmp_path / "model.txt")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", ["onnx", "txt"])
@pytest.mark.parametrize(
    ("X", "y"),
    [
        (np.array([[-1.0], [1.0]] * 9), [False, True] * 9),  # a threshold beside zero
        (np.zeros((4, 2)), [1.0, 2.0, 1.0, 2.0]),  # a constant whose classes tie
        (np.zeros((4, 2)), [5, 7, 7, 9]),
        (np.arange(72.0).reshape(18, 2, 2) * 1e200, [0] * 9 + [1] * 9),
        (np.array([["a", 1.0], ["b", np.nan]] * 9, dtype=object), ["x", "y"] * 9),
        (pd.DataFrame({"id": map(str, range(120)), "empty": None, 'a="b"': range(120)}), [0] * 60 + [1] * 60),
    ],
    ids=["zero", "tie", "constant", "images", "objects", "useless columns"],
)
def test_odd_tables(X, y, suffix, tmp_path):
    learners = [
        ws.RobustTreeClassifier(),
        ws.RobustBoostingClassifier(n_estimators=3),
        ws.RobustLinearClassifier(),
    ]
    for learner in learners[: 3 if suffix == "onnx" else 2]:
        assert "gave the model's answers" in ws.export(learner.fit(X, y), tmp_path / f"model.{suffix}")


def test_an_array_is_one_input(tmp_path):
    X = np.random.default_rng(0).normal(size=(60, 3))
    model = ws.RobustTreeClassifier().fit(X, 7 * (X[:, 1] > 0))
    ws.export(model, tmp_path / "model.onnx")
    labels, _ = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(
        ["label", "probabilities"], {"X": X}
    )
    assert np.array_equal(labels, model.predict(X))


@pytest.mark.parametrize("name", ["boosting.onnx", "boosting.txt", "tree.onnx", "tree.txt", "linear.onnx"])
def test_the_command_exports_stored_models(name, tmp_path):
    from tests.cli.conftest import run

    outcome = run("export", (STORED / name).with_suffix(".withstand"), "--out", tmp_path / name)
    assert (outcome.status, outcome.out) == (0, "")
    assert f"Wrote {tmp_path / name}" in outcome.err


@pytest.mark.parametrize(
    ("model", "name", "cause"),
    [
        (lambda: ws.load(STORED / "smoothed.withstand"), "m.onnx", "vote over noise"),
        (lambda: ws.load(STORED / "compression.withstand"), "m.txt", "vote over noise"),
        (lambda: ws.load(STORED / "linear.withstand"), "m.txt", "this model is linear"),
        (lambda: ws.load(STORED / "tree.withstand"), "m.json", "end it in .onnx"),
        (lambda: make_pipeline(ws.RobustTreeClassifier()), "m.onnx", "of the class Pipeline"),
        (ws.RobustTreeClassifier, "m.onnx", "not fitted"),
        (lambda: ws.RobustTreeClassifier().fit([[0.0]], ["only"]), "m.onnx", "only one class"),
        (
            lambda: ws.RobustTreeClassifier().fit(
                pd.DataFrame({"day": pd.date_range("2020", periods=2)}), [0, 1]
            ),
            "m.onnx",
            "'day' has the category",
        ),
    ],
)
def test_what_cannot_be_exported_is_refused_with_the_reason(model, name, cause, tmp_path):
    with pytest.raises(ws.InputError, match=cause):
        ws.export(model(), tmp_path / name)
    assert not list(tmp_path.iterdir())
