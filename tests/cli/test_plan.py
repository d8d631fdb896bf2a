import json
import math
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from withstand import InputError, bounds
from withstand.cli.plan import plan


def run(line):
    app = typer.Typer()
    app.command()(plan)
    return CliRunner().invoke(app, line.split(), catch_exceptions=False, env={"COLUMNS": "80"}).stdout


def by_source(line):
    answer = json.loads(run(f"{line} --json"))
    return answer, {(each["name"], each["source"]): each for each in answer["guarantees"]}


def test_rows_for_an_error():
    answer, found = by_source("--dimension 30 --rho 0.01 --gamma 1 --error 0.1")
    assert answer["vc"] == 31
    assert found["RERM", "RST 5.3 sharper"]["rows_needed"] == 117_250
    assert found["RERM-and-smooth", "RST 5.3, APU 11"]["rows_needed"] == 233_431
    assert answer["audit"] == {"rows_needed": bounds.rows_for_width(0.2)}


def test_the_error_that_rows_reach():
    answer, found = by_source("--vc 31 --rho 0.01 --rows 10000")
    assert found["RERM", "RST 5.3 sharper"]["excess"] == pytest.approx(0.314987, rel=1e-5)
    assert [found["RERM", source]["vacuous"] for source in ("RST 5.3", "RST 5.3 sharper")] == [True, False]
    assert answer["audit"]["half_width"] == pytest.approx(0.0098, abs=1e-4)


def test_rows_and_an_error_together_buy_a_rho():
    answer, _ = by_source("--vc 3 --rows 100000 --error 0.1")
    assert answer["log10_least_rho"] * math.log(10) == pytest.approx(-127.98, abs=0.005)


@pytest.mark.parametrize(
    ("model", "listed"),
    [
        ("linear", True),
        ("stumps", True),
        ("thresholds", True),
        ("linear --classes 3", False),
        ("intervals", False),
        ("boxes", False),
        ("tree", False),
        ("ensemble --size 100", False),
        ("finite --size 100", False),
    ],
)
def test_tolerant_rerm_is_listed_only_for_nice_classes(model, listed):
    _, found = by_source(f"--model {model} --dimension 2 --gamma 0.5 --maps 4 --rows 5000 --error 0.2")
    assert (("Tolerant RERM", "RST 5.4") in found) == listed


def test_the_table_fits_a_terminal_and_shows_numbers_beyond_floats():
    line = "--model tree --dimension 3000 --rho 0.01 --gamma 1 --rows 100000 --error 0.1"
    text = run(line)
    assert "…" not in text
    assert [row.split()[-2:] for row in text.splitlines() if "Perturb-and" in row] == [
        ["2.24e+909", "vacuous"]
    ]
    assert "Audit of one model" in text
    assert by_source(line)[1]["Perturb-and-smooth", "APU 10 sharper"]["rows_needed"] is None


def test_a_guarantee_out_of_all_reach_does_not_hide_the_others():
    lines = run("--dimension 1000000 --gamma 0.01 --error 0.1").splitlines()
    assert [line.split()[0] for line in lines if "too many" in line] == ["Perturb-and-smooth"]


def test_explain_states_the_assumptions():
    assert "exact minimiser of the worst-case loss" in run("--vc 3 --rho 0.1 --error 0.1 --explain")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--dimension 3", "--error"),
        ("--rows 100", "--model linear needs --dimension"),
        ("--vc 3 --gamma 1 --rows 100", "--gamma needs --dimension"),
        ("--vc 3 --model tree --rows 100", "not both"),
        ("--vc 3 --rho 1.5 --rows 100", "--rho must"),
        ("--vc 3 --rho 0.1 --rho-star 0.2 --rows 100", "below rho"),
        ("--vc 3 --rho-star 0.2 --rows 100", "needs --rho"),
        ("--dimension 3 --gamma 0 --rows 100", "gamma"),
        ("--dimension 3 --error 0", "--error must"),
        ("--dimension 3 --rows 0", "--rows must"),
        ("--dimension 3 --rows 10 --confidence 95", "--confidence must"),
        ("--model ensemble --dimension 3 --rows 10", "needs --size"),
        ("--model stumps --dimension 3 --classes 3 --rows 10", "binary"),
    ],
)
def test_bad_input_names_its_cause(line, cause):
    with pytest.raises(InputError, match=cause):
        run(line)


def test_importing_the_command_loads_nothing_heavy():
    code = "import sys, withstand.cli.plan; sys.exit(bool({'numpy', 'scipy', 'sklearn'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
