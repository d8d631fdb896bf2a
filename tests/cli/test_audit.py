import json
import pickle
import socket

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import withstand as ws
from tests.cli.conftest import parts
from withstand.data.tables import table as table_module
from withstand.workflows import cluster

FIGURES = ("clean", "average", "probabilistic", "worst_case")
NUMBERS = ["area", "temp C", "wear"]
TRAINING, NEW = parts(300, seed=1), parts(120, seed=2)
GOOD = (TRAINING["grade"] == "good").astype(int)


@pytest.fixture
def report(withstand):
    return lambda *arguments: json.loads(withstand("audit", *arguments, "--json", "--brief").out)


@pytest.fixture
def new(tmp_path):
    NEW.to_csv(tmp_path / "new.csv", index=False)
    return tmp_path / "new.csv"


@pytest.fixture
def model(trained):
    return trained / "run/model.withstand"


def assert_same_figures(report, audit):
    for name in FIGURES:
        figure = getattr(audit, name)
        found = [report[name][part] for part in ("value", "lower", "upper")]
        assert found == pytest.approx([figure.value, figure.lower, figure.upper], abs=1e-12), name


def test_requirements_set_the_exit_status(model, new, tmp_path, withstand, report):
    figure = report(model, new)["probabilistic"]
    command = ["audit", model, new, "--brief", "--out", tmp_path, "--require"]
    withstand(*command, f"probabilistic>={figure['lower'] - 0.001}")
    withstand(*command, "clean>=0.1", "--require", f"probabilistic>={figure['lower'] + 0.001}", status=1)
    assert figure["value"] > figure["lower"] + 0.001
    assert json.loads((tmp_path / "report.json").read_text())["passed"] is False


def test_blocks_and_threads_change_nothing(model, new, tmp_path, withstand, monkeypatch):
    NEW[:40].to_csv(new, index=False)

    def outputs(name, *options):
        withstand("audit", model, new, "--by", "site", "--brief", "--out", tmp_path / name, *options)
        withstand("predict", model, new, "--out", tmp_path / name / "p.csv", *options)
        return [(tmp_path / name / file).read_bytes() for file in ("rows.csv", "p.csv")]

    whole = outputs("whole")
    monkeypatch.setattr(table_module, "BLOCK_CELLS", 7 * 17)
    assert outputs("blocks", "--jobs", "2") == whole


def test_another_spelling_of_the_table_gives_the_same_audit(model, new, tmp_path, report):
    other = NEW.iloc[:, ::-1].rename(columns=lambda name: name.upper().replace(" ", "_")).assign(extra=1)
    other.to_csv(tmp_path / "other.csv", sep=";", decimal=",", na_rep="?", index=False)
    NEW.to_csv(tmp_path / "bare.csv", header=False, index=False)
    expected = report(model, new)
    for found in (
        report(model, tmp_path / "other.csv"),
        report(model, tmp_path / "bare.csv", "--no-header", "--drop", "column1", "--target", "column7"),
    ):
        assert [found[name] for name in FIGURES] == [expected[name] for name in FIGURES]


def test_training_rows_get_a_warning_and_new_rows_do_not(trained, model, new, tmp_path, report):
    assert "the file that the model was trained on" in report(model, trained / "parts.csv")["warnings"][0]
    pd.concat([parts(400)[:60], NEW]).to_parquet(tmp_path / "some.parquet")
    assert "was trained on about 2" in report(model, tmp_path / "some.parquet")["warnings"][0]
    assert report(model, new)["warnings"] == []


def test_rows_that_repeat_by_chance_get_no_warning(tmp_path, withstand, report):
    for seed in (0, 1):
        coarse = pd.DataFrame(np.random.default_rng(seed).integers(0, 6, (300, 3)), columns=["a", "b", "c"])
        coarse.assign(y=coarse["a"] > 2).to_csv(tmp_path / f"{seed}.csv", index=False)
    withstand(
        *f"train {tmp_path}/0.csv --target y --radius 0.1 --learner tree --brief --out {tmp_path}".split()
    )
    assert report(tmp_path / "model.withstand", tmp_path / "1.csv")["warnings"] == []


def test_what_is_new_to_the_model_is_named(model, tmp_path, report):
    odd = NEW.copy()
    odd.loc[:2, "site"], odd.loc[5, "grade"] = "west", "superb"
    odd.to_csv(tmp_path / "odd.csv", index=False)
    warnings = " ".join(report(model, tmp_path / "odd.csv")["warnings"])
    assert "'superb'" in warnings
    assert "'site' has 'west', new to the model, in 3 rows" in warnings


def early_stopping():
    model = xgboost.XGBClassifier(n_estimators=40, learning_rate=1.5, early_stopping_rounds=5, n_jobs=1)
    X = TRAINING[NUMBERS]
    return model.fit(X[:200], GOOD[:200], eval_set=[(X[200:], GOOD[200:])], verbose=False)


def lightgbm_booster(X):
    return lightgbm.train(
        {"objective": "binary", "verbose": -1, "num_threads": 1}, lightgbm.Dataset(X, GOOD), 8
    )


def xgboost_booster(X):
    data = xgboost.DMatrix(X, GOOD, enable_categorical=True)
    return xgboost.train({"objective": "binary:logistic", "nthread": 1}, data, 8)


def with_site(table):
    return table[[*NUMBERS, "site"]].astype({"site": "category"})


@pytest.mark.parametrize(
    ("name", "fit", "inputs"),
    [
        ("model.json", early_stopping, lambda table: table[NUMBERS]),
        ("model.ubj", xgboost_booster, lambda table: table[NUMBERS].to_numpy()),
        ("categories.json", xgboost_booster, with_site),
        ("model.txt", lightgbm_booster, lambda table: table[NUMBERS]),
        ("unnamed.txt", lightgbm_booster, lambda table: table[NUMBERS].to_numpy()),
        ("categories.txt", lightgbm_booster, with_site),
    ],
)
def test_a_saved_booster_is_audited_as_from_python(new, tmp_path, report, monkeypatch, name, fit, inputs):
    monkeypatch.setattr(table_module, "BLOCK_CELLS", 7 * 59)  # so that the last block lacks a category
    booster = fit() if fit is early_stopping else fit(inputs(TRAINING))
    booster.save_model(tmp_path / name)
    options = "--target grade --radius 0.2 --rho 0.1 --draws 200 --drop serial --drop site --drop rushed"
    found = report(tmp_path / name, new, *options.split(), "--classes=-poor,good")
    labels = (NEW["grade"] == "good").astype(int)
    expected = ws.audit(booster, inputs(NEW), labels, ws.Box(0.2), rho=0.1, draws=200)
    assert_same_figures(found, expected)
    assert expected.model.kind == "forest"


@pytest.mark.parametrize("dump", [joblib.dump, lambda model, path: path.write_bytes(pickle.dumps(model))])
def test_a_pickle_loads_only_with_its_flag(new, tmp_path, report, refusal, dump):
    columns = make_column_transformer((OneHotEncoder(), ["site"]), ("passthrough", [*NUMBERS, "rushed"]))
    X = TRAINING.drop(columns=["serial", "grade"]).fillna({"site": np.nan})
    pipeline = make_pipeline(columns, DecisionTreeClassifier(max_depth=4)).fit(X, TRAINING["grade"])
    dump(pipeline, tmp_path / "model.withstand")  # whatever it is called
    command = [tmp_path / "model.withstand", new, "--target", "grade", "--radius", "2%"]
    assert "--allow-pickle" in refusal("audit", *command)
    expected = ws.audit(pipeline, pd.read_csv(new)[X.columns], NEW["grade"], ws.Box(relative=0.02))
    assert_same_figures(report(*command, "--allow-pickle"), expected)


def test_a_model_saved_from_python_remembers_its_columns_and_perturbation(new, tmp_path, report):
    def inputs(table):
        return table[["rushed", "site", "area", "wear"]].astype({"wear": "category"})

    tree = ws.RobustTreeClassifier(ws.Box(0.3), max_depth=6).fit(inputs(TRAINING), TRAINING["grade"])
    ws.save(tree, tmp_path / "tree")
    expected = ws.audit(tree, inputs(NEW), NEW["grade"], ws.Box(0.3))
    assert_same_figures(report(tmp_path / "tree", new, "--target", "grade"), expected)
    ranged = report(tmp_path / "tree", new, "--target", "grade", "--radius", "5%range")
    assert "ranges in new.csv" in ranged["warnings"][0]
    assert_same_figures(ranged, ws.audit(tree, inputs(NEW), NEW["grade"], ws.Box(0.05 * np.ptp(NEW["area"]))))


def test_predict_agrees_with_the_closed_form(tmp_path, withstand):
    line = LogisticRegression().fit([[-1.0], [1.0]], ["down", "up"])
    line.intercept_[:] = 0
    ws.save(line, tmp_path / "line", ws.Box(1.0))
    (tmp_path / "rows.csv").write_text("name,x\n=1+1,0.5\nb,-3\n")
    withstand(
        "predict", tmp_path / "line", tmp_path / "rows.csv", "--keep", "name", "--out", tmp_path / "p.csv"
    )
    found = pd.read_csv(tmp_path / "p.csv")
    assert found[["name", "prediction", "verdict"]].to_numpy().tolist() == [
        ["'=1+1", "up", "broken"],
        ["b", "down", "proved"],
    ]
    assert found["error_mass"].tolist() == pytest.approx([0.25, 0])
    assert found["safe_scale"].tolist() == pytest.approx([0.5, 3], rel=2e-3)

    (tmp_path / "noise.toml").write_text("default = { sigma = 0.5 }")
    command = f"predict {tmp_path}/line {tmp_path}/rows.csv --drop name --spec {tmp_path}/noise.toml"
    withstand(*command.split(), "--out", tmp_path / "p.csv")
    noisy = pd.read_csv(tmp_path / "p.csv")
    assert noisy["error_mass"][0] == pytest.approx(0.158655, abs=1e-6)
    assert noisy["verdict"].isna().all()


def test_a_gaussian_certificate_has_a_radius_and_proves_no_worst_case(tmp_path, withstand):
    X = pd.DataFrame({"x": [-2.0, -1, 1, 2] * 10})
    tree = ws.RobustTreeClassifier(ws.Box(0.9), ws.losses.WorstCase()).fit(X, X["x"] > 0)
    ws.save(ws.SmoothedClassifier(tree, ws.Gaussian(1.0)), tmp_path / "smoothed")
    (tmp_path / "rows.csv").write_text("x\n0.5\n")
    withstand("predict", tmp_path / "smoothed", tmp_path / "rows.csv", "--out", tmp_path / "p.csv")
    row = pd.read_csv(tmp_path / "p.csv").iloc[0]
    assert row["radius"] == pytest.approx(0.5, abs=0.11)
    assert row["error_mass_lower"] < 0.31 < row["error_mass_upper"] + 0.04
    assert pd.isna(row["verdict"])


def test_a_late_mistake_leaves_the_earlier_predictions(model, new, tmp_path, refusal, monkeypatch):
    monkeypatch.setattr(table_module, "BLOCK_CELLS", 7 * 50)
    new.write_text(new.read_text(encoding="utf-8") + "P,wide,1,1,north,true,good\n", encoding="utf-8")
    (tmp_path / "p.csv").write_text("earlier")
    assert "line 122, column 'area'" in refusal("predict", model, new, "--out", tmp_path / "p.csv")
    assert (tmp_path / "p.csv").read_text() == "earlier"
    assert {path.name for path in tmp_path.iterdir()} == {"p.csv", "new.csv"}


def test_compare_gives_the_paired_difference(new, tmp_path, withstand, refusal, model):
    X, box = TRAINING[NUMBERS], ws.Box({"area": 0.5})
    first = DecisionTreeClassifier(max_depth=6).fit(X.to_numpy(), TRAINING["grade"])
    second = ws.RobustTreeClassifier(box).fit(X, TRAINING["grade"])
    ws.save(first, tmp_path / "first")
    ws.save(second, tmp_path / "second")
    options = [
        new,
        "--target",
        "grade",
        *["--drop", "serial", "--drop", "site", "--drop", "rushed", "--brief"],
    ]
    found = json.loads(withstand("compare", tmp_path / "first", tmp_path / "second", *options, "--json").out)
    expected = ws.compare(*(ws.audit(each, NEW[NUMBERS], NEW["grade"], box) for each in (first, second)))
    assert_same_figures(found["baselines"][0]["differences"], expected)
    assert "different columns" in refusal("compare", model, tmp_path / "second", *options)


def failing(rows):
    raise RuntimeError("no licence\nfor today")


@pytest.fixture
def files(tmp_path, model, new):
    """A folder with the trained model, new rows, and several files that are wrong."""
    (tmp_path / "model").write_bytes(model.read_bytes())
    (tmp_path / "cut").write_bytes(model.read_bytes()[:900])
    NEW.drop(columns="wear").to_csv(tmp_path / "narrow.csv", index=False)
    lightgbm_booster(TRAINING[NUMBERS].to_numpy()).save_model(tmp_path / "light.txt")
    (tmp_path / "cut.txt").write_text((tmp_path / "light.txt").read_text()[:2000])
    (tmp_path / "bent.txt").write_text(
        (tmp_path / "light.txt").read_text().replace("num_leaves", "leaves", 1)
    )
    (tmp_path / "other.json").write_text('{"rows": 3}')
    joblib.dump(failing, tmp_path / "failing.joblib")
    joblib.dump({"a": 1}, tmp_path / "dict.joblib", compress=3)
    (tmp_path / "typo.toml").write_text("default = 'exact'\n[columns]\naera = { radius = 1 }")
    return tmp_path


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent new.csv", "no model file absent"),
        ("model absent.csv", "no file absent.csv"),
        ("new.csv model", "new.csv is not a model file"),
        ("cut new.csv", "cut is damaged"),
        ("cut.txt new.csv", "cut short"),
        ("bent.txt new.csv", "as a LightGBM model"),
        ("other.json new.csv", "is not a model file"),
        ("dict.joblib new.csv --allow-pickle", "holds a dict"),
        ("failing.joblib new.csv --allow-pickle --target grade --radius 1", "no licence"),
        ("model narrow.csv", "no column 'wear'"),
        ("model new.csv --target area", "one of the model's inputs"),
        ("model new.csv --target serial", "the model gives '-poor', 'good'"),
        ("model new.csv --spec typo.toml", "did you mean 'area'"),
        ("model new.csv --classes a,b", "--classes"),
        ("model new.csv --rotation 5", "not for a table"),
        ("light.txt new.csv --radius 1", "give --target"),
        ("light.txt new.csv --target grade --radius 1", "takes 3 columns by position"),
        (
            "light.txt new.csv --target grade --drop serial --drop site --drop rushed",
            "give --radius or --spec",
        ),
        ("light.txt new.csv --target grade --drop serial --drop site --drop rushed --radius 1", "--classes"),
    ],
)
def test_bad_input_gets_one_line_and_no_output(files, refusal, monkeypatch, arguments, cause):
    monkeypatch.chdir(files)
    assert cause in refusal("audit", *arguments.split(), "--out", "out")
    assert not (files / "out").exists()


def test_two_dask_workers_give_identical_results(cluster, model, new, tmp_path, withstand):
    black_box = GaussianNB().fit(TRAINING[["area", "wear"]], TRAINING["grade"])
    ws.save(black_box, tmp_path / "black_box", ws.Box(0.3))
    commands = [
        ["audit", model, new, "--brief"],
        [
            "audit",
            tmp_path / "black_box",
            new,
            *["--target", "grade", "--rho", "0.1", "--draws", "300", "--brief"],
        ],
    ]
    for command in commands:
        withstand(*command, "--out", tmp_path / "here")
        withstand(*command, "--out", tmp_path / "there", "--scheduler", cluster.scheduler_address)
        assert (tmp_path / "here/rows.csv").read_bytes() == (tmp_path / "there/rows.csv").read_bytes()
    assert all(worker.state.executed_count > 0 for worker in cluster.workers.values())


def test_a_scheduler_that_does_not_answer_is_named(loopback, model, new, refusal, monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert f"cannot reach a Dask scheduler at {address}" in refusal(
            "audit", model, new, "--scheduler", address
        )
