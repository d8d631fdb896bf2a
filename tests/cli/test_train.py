import json
import subprocess
import sys
import tomllib

import numpy as np
import pandas as pd
import pytest

import withstand as ws
from tests.cli.conftest import parts
from withstand.report.document import Report

FIGURES = ("clean", "average", "probabilistic", "worst_case")


@pytest.fixture
def numbers(tmp_path):
    """Two well separated classes in two numeric columns."""
    random = np.random.default_rng(1)
    labels = random.integers(0, 2, 200)
    table = pd.DataFrame({"a": labels * 4 + random.uniform(-1, 1, 200), "b": random.uniform(0, 50, 200)})
    table.assign(label=labels).to_csv(tmp_path / "numbers.csv", index=False)
    return tmp_path / "numbers.csv"


def test_train_writes_the_model_and_its_reports(trained):
    written = {path.name for path in (trained / "run").iterdir()}
    assert written == {"model.withstand", "held_out.csv", "report.html", "report.json", "rows.csv"}
    report = json.loads((trained / "run/report.json").read_text())
    assert (report["format"], report["rows"], report["rho"]) == (1, 100, 0.02)
    assert all(report[name]["lower"] <= report[name]["value"] <= report[name]["upper"] for name in FIGURES)
    assert [each["name"] for each in report["baselines"]] == ["ordinary boosting", "majority class"]
    assert report["probabilistic"]["lower"] > report["baselines"][1]["probabilistic"]["value"]
    assert report["groups"]["name"] == "site"
    printed = (trained / "printed.txt").read_text(encoding="utf-8")
    assert "differs in nearly every row: 'serial'" in printed
    assert "Read as categories" in printed
    assert "collapsed" not in printed


def test_the_held_out_rows_give_the_same_audit_again(trained, withstand):
    again = withstand(
        "audit", trained / "run/model.withstand", trained / "run/held_out.csv", "--json", "--brief"
    )
    first, second = json.loads((trained / "run/report.json").read_text()), json.loads(again.out)
    assert [first[name] for name in FIGURES] == [second[name] for name in FIGURES]
    assert second["warnings"] == []
    assert first["hashes"]["model (SHA-256)"] == second["hashes"]["model (SHA-256)"]


def test_the_held_out_rows_are_the_users_and_no_formula(trained):
    held = pd.read_csv(trained / "run/held_out.csv").set_index("serial")
    original = parts(400).set_index("serial").loc[held.index]
    assert held["area"].equals(original["area"])
    assert set(held["site"].dropna()) == {"north", "'=south", "Köln"}
    report = json.loads((trained / "run/report.json").read_text())
    predictions = ws.load(trained / "run/model.withstand").predict(original.drop(columns="grade"))
    assert np.mean(predictions == original["grade"]) == report["clean"]["value"]


@pytest.mark.parametrize(
    ("options", "kind", "settings"),
    [
        ("--learner tree --worst-case", "RobustTreeClassifier", {"loss": ws.losses.WorstCase()}),
        ("--learner linear --gamma 0.5 --rho 0.1", "RobustLinearClassifier", {"loss": ws.losses.Ramp(0.1)}),
        ("--learner perturb-and-smooth --gamma 0.5", "PerturbAndSmoothClassifier", {"gamma": 0.5}),
        ("--learner perturb-and-smooth --base tree --copies 2", "PerturbAndSmoothClassifier", {"copies": 2}),
        ("--learner compression", "CompressionClassifier", {"gamma": "auto"}),
    ],
)
def test_each_learner_trains_saves_and_predicts(numbers, tmp_path, withstand, options, kind, settings):
    outcome = withstand(
        *f"train {numbers} --target label --radius 0.2 --out {tmp_path} --json --brief {options}".split()
    )
    assert json.loads(outcome.out)["worst_case"]["value"] > 0.9
    model = ws.load(tmp_path / "model.withstand")
    assert type(model).__name__ == kind
    assert {name: getattr(model, name) for name in settings} == settings
    withstand("predict", tmp_path / "model.withstand", tmp_path / "held_out.csv", "--out", tmp_path / "p.csv")
    predicted, held = pd.read_csv(tmp_path / "p.csv"), pd.read_csv(tmp_path / "held_out.csv")
    assert predicted["prediction"].tolist() == model.predict(held[["a", "b"]]).tolist()
    assert set(predicted["error_mass_upper"][predicted["verdict"] == "proved"]) == {0}
    assert ("certified" in predicted) == hasattr(model, "certify")
    if hasattr(model, "certify"):
        assert predicted["certified"].tolist() == model.certify(held[["a", "b"]]).certified.tolist()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("compression --radius 0.2 --drop serial", "the compression bound guarantees a worst-case error"),
        ("compression --radius 2%range --drop serial", "No compression bound is claimed, since %range"),
        ("compression --radius 0.2", "No compression bound is claimed, since the rows decided"),
        ("perturb-and-smooth --radius 0.2 --gamma auto", "Classifier, on folds of the training rows"),
    ],
)
def test_a_tolerant_learner_claims_only_what_holds(numbers, tmp_path, withstand, options, words):
    table = pd.read_csv(numbers)[:120]
    table.assign(serial=[f"part {row}" for row in table.index]).to_csv(tmp_path / "t.csv", index=False)
    line = f"train {tmp_path / 't.csv'} --target label --out {tmp_path} --brief --learner {options}"
    outcome = withstand(*line.split())
    printed = " ".join((outcome.out + outcome.err).split())
    assert words in printed and ("guarantees" in printed) == ("guarantees" in words)


def test_each_form_of_radius(numbers, tmp_path, withstand):
    def perturbation(radius):
        withstand(
            *f"train {numbers} --target label --learner tree --brief --out {tmp_path} --radius".split(),
            radius,
        )
        return ws.load(tmp_path / "model.withstand").perturbation

    assert perturbation("0.5") == ws.Box(0.5)
    assert perturbation("2%") == ws.Box(relative=0.02)
    radii = perturbation("5%range").radius
    table, held = pd.read_csv(numbers), pd.read_csv(tmp_path / "held_out.csv")
    training = table[~table["b"].isin(held["b"])]
    assert radii == pytest.approx({name: 0.05 * np.ptp(training[name]) for name in "ab"})


@pytest.mark.filterwarnings("default")
def test_flags_with_gaps_can_be_swapped_and_a_misspelt_category_is_named(tmp_path, withstand):
    table = parts(200)[["area", "site", "rushed"]]
    table["grade"] = table["rushed"]
    table["rushed"] = table["rushed"].astype(object).mask(table.index < 9)
    table.to_csv(tmp_path / "parts.csv", index=False)
    (tmp_path / "parts.toml").write_text(
        """default = "exact"
        [columns]
        rushed = { swaps = { true = ["false"], false = [true] }, probability = 0.25 }
        site = { swaps = { nroth = ["KÖLN"] }, probability = 0.5 }""",
        encoding="utf-8",
    )
    command = f"train {tmp_path}/parts.csv --target grade --spec {tmp_path}/parts.toml --out {tmp_path}"
    outcome = withstand(*command.split(), "--learner", "tree", "--rho", "0.9", "--json", "--brief")
    assert json.loads(outcome.out)["average"]["value"] == pytest.approx(0.75, abs=0.05)
    assert outcome.err.count("never saw") == 1
    assert "'nroth', which the model never saw in column 'site'; did you mean 'north'?" in outcome.err


def test_a_collapsed_model_gets_a_warning(numbers, tmp_path, withstand):
    command = (
        f"train {numbers} --target label --learner tree --worst-case --radius 100 --brief --out {tmp_path}"
    )
    assert "collapsed to the majority class" in withstand(*command.split()).out


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--target lable --radius 1", "no column 'lable'; did you mean 'label'?"),
        ("--radius 1", "--target"),
        ("--target label", "give --radius"),
        ("--target label --radius -1", "must not be negative"),
        ("--target label --radius 5percent", "such as 0.5, 2% or 5%range"),
        ("--target label --radius 1 --spec a.toml", "not both"),
        ("--target label --spec absent.toml", "cannot read the perturbation file"),
        ("--target label --radius 1 --rho 2", "rho"),
        ("--target label --radius 1 --rho many", "--rho"),
        ("--target label --radius 1 --draws 10", "draws"),
        ("--target label --radius 1 --draws 1000000000", "the limit is"),
        ("--target label --radius 1 --learner forest", "forest"),
        ("--target label --radius 1 --gamma -1", "gamma"),
        ("--target label --radius 1 --copies 3", "--copies is for"),
        ("--target label --radius 1 --holdout 0.999", "too few"),
        ("--target label --radius 1 --require robust>=0.9", "no figure 'robust'"),
        ("--target label --radius 1 --by site", "no column 'site'"),
        ("--target label --radius 1 --drop a --drop b", "no column to learn from"),
        ("--target label --radius 1 --jobs 0", "jobs"),
    ],
)
def test_bad_input_gets_one_line_and_no_output(numbers, tmp_path, refusal, options, cause):
    assert cause in refusal("train", numbers, "--out", tmp_path / "run", *options.split())
    assert not (tmp_path / "run").exists()


def test_an_input_is_never_overwritten(numbers, tmp_path, refusal):
    data = numbers.rename(tmp_path / "held_out.csv")
    command = ["train", data, "--target", "label", "--radius", "1", "--out"]
    assert "would be overwritten" in refusal(*command, tmp_path)
    assert "is a file" in refusal(*command, data / "run")


def test_an_interrupted_run_leaves_earlier_outputs_whole(numbers, tmp_path, withstand, monkeypatch):
    def interrupted(self, folder, write=Report.write):
        write(self, folder)
        raise KeyboardInterrupt

    out = tmp_path / "run"
    command = f"train {numbers} --target label --learner tree --brief --out {out} --radius".split()
    withstand(*command, "0.1")
    before = {path: path.read_bytes() for path in out.iterdir()}
    monkeypatch.setattr(Report, "write", interrupted)
    withstand(*command, "0.2", status=130)
    assert {path: path.read_bytes() for path in out.iterdir()} == before


def test_init_prints_a_file_that_fits_the_table(trained, tmp_path, withstand, refusal):
    command = ["init", trained / "parts.csv", "--target", "grade"]
    outcome = withstand(*command)
    rules = tomllib.loads(outcome.out)["columns"]
    assert list(rules) == list(parts(1).columns[:-1])
    assert (rules["area"], rules["site"]) == ({"radius": 0.1, "min": 0}, "exact")
    assert rules["wear"]["step"] == 1
    assert "identifiers; --drop leaves one out: 'serial'\n" in outcome.err
    withstand(*command, "--out", tmp_path / "parts.toml")
    moved = ws.Columns.from_toml(tmp_path / "parts.toml").sample(parts(50).drop(columns="grade"))
    assert 0 < np.abs(moved["area"] - parts(50)["area"]).max() <= 0.1
    assert "may hold your edits" in refusal(*command, "--out", tmp_path / "parts.toml")


def test_help_loads_no_numeric_library():
    command = [sys.executable, "-X", "importtime", "-m", "withstand", "--help"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in finished.stdout for name in ("demo", "init", "train", "audit", "predict", "plan"))
    imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert not imported & {"numpy", "pandas", "sklearn", "numba"}
