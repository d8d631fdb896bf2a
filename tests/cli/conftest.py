import contextlib
import io
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from withstand.cli import main

SPEC = """
[columns]
serial = "exact"
AREA = { relative = 0.02 }
"temp C" = { radius = 0.5 }
wear = { below = 0, above = 2, step = 1 }
site = { swaps = { north = ["=south"] }, probability = 0.05 }
rushed = { swaps = { false = ["true"] }, probability = 0.001 }
"""


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def run(*arguments):
    """Run a command in this process."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(argument) for argument in arguments])
    out.seek(0)
    lines = [line for line in err.getvalue().splitlines(keepends=True) if not line.startswith("Compiling")]
    return Outcome(status, out.read(), "".join(lines))


def parts(count, seed=0):
    """A mixed table whose grade follows from its columns, but for a little noise."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "serial": [f"P{seed}-{index}" for index in range(count)],
            "area": random.uniform(10, 20, count).round(3),
            "temp C": random.normal(20, 5, count).round(2),
            "wear": random.integers(0, 30, count),
            "site": random.choice(["north", "=south", "Köln"], count),
            "rushed": random.random(count) < 0.3,
        }
    )
    score = table["area"] - 15 + (table["temp C"] - 20) / 5 + (table["site"] == "north") - table["wear"] / 30
    table["grade"] = np.where(score + random.normal(0, 0.3, count) > 0, "good", "-poor")
    table.loc[random.random(count) < 0.05, "temp C"] = np.nan
    table.loc[random.random(count) < 0.05, "site"] = None
    return table


@pytest.fixture(scope="session")
def withstand():
    """Runs a command that must succeed, or exit with `status`."""

    def checked(*arguments, status=0):
        outcome = run(*arguments)
        assert outcome.status == status, outcome.err
        return outcome

    return checked


@pytest.fixture(scope="session")
def refusal(withstand):
    """Runs a command that must be refused in one line, and returns that line."""

    def refused(*arguments):
        outcome = withstand(*arguments, status=2)
        assert outcome.out == ""
        assert outcome.err.count("\n") == 1, outcome.err
        return outcome.err

    return refused


@pytest.fixture(scope="session")
def trained(tmp_path_factory, withstand):
    """A folder with parts.csv, parts.toml, and in run/ what `train` made of them."""
    folder = tmp_path_factory.mktemp("trained")
    parts(400).to_csv(folder / "parts.csv", index=False)
    (folder / "parts.toml").write_text(SPEC)
    outcome = withstand(
        *("train", folder / "parts.csv", "--target", "Grade", "--spec", folder / "parts.toml"),
        *("--rho", "0.02", "--by", "site", "--brief", "--out", folder / "run"),
    )
    (folder / "printed.txt").write_text(outcome.out + outcome.err, encoding="utf-8")
    return folder
