"""`train`'s weights, threshold and budget, and what it says of its model against ordinary boosting."""

import json

import numpy as np
import pandas as pd
import pytest

import withstand as ws


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    """The arguments for a table whose rare class lies in a band that a radius of 1 covers."""
    folder, random = tmp_path_factory.mktemp("rare"), np.random.default_rng(0)
    table = pd.DataFrame(
        {"heat": random.uniform(0, 10, 400).round(2), "line": random.choice(["a", "b"], 400)}
    )
    table.assign(state=np.where(table["heat"].between(4, 5.5), "worn", "fine")).to_csv(
        folder / "t.csv", index=False
    )
    return "train", folder / "t.csv", "--target", "state", "--brief", "--out", folder / "run"


def test_lost_recall_is_told_and_weights_win_it_back(train, withstand):
    plain = withstand(*train, "--radius", "1", "--learner", "tree")
    assert "bought with the recall of 'worn': 0" in " ".join(plain.out.split())
    assert "Recall on clean rows, with ordinary boosting's in brackets: 'worn' 0" in plain.err
    weighted = withstand(*train, "--radius", "1", "--learner", "tree", "--class-weight", "Worn=12")
    assert "bought with the recall of 'worn'" not in weighted.out and "The tree:\nif heat" in weighted.out
    assert ws.load(train[-1] / "model.withstand").class_weight == {"fine": 1, "worn": 12}


def test_it_says_when_ordinary_boosting_wins(train, withstand):
    said = " ".join(withstand(*train, "--radius", "0.01", "--learner", "linear").out.split())
    assert "Ordinary boosting did better at rho" in said and "prefer the ordinary model" in said
    assert "did better" not in withstand(*train, "--radius", "1", "--learner", "linear").out


def test_a_threshold_and_a_budget_reach_the_model_and_its_file(train, withstand):
    options = (
        "--radius",
        "0.5",
        "--threshold",
        "0.3",
        "--class-weight",
        "balanced",
        "--max-clean-loss",
        "0.02",
    )
    outcome = withstand(*train, *options, "--json")
    model, first = ws.load(train[-1] / "model.withstand"), json.loads(outcome.out)
    assert (model.threshold, model.max_clean_loss) == (0.3, 0.02)
    assert model.class_weight["worn"] > 4 * model.class_weight["fine"]
    assert f"clean weight of {model.clean_weight_:g}" in outcome.err
    again = withstand("audit", train[-1] / "model.withstand", train[-1] / "held_out.csv", "--json", "--brief")
    assert all(json.loads(again.out)[name] == first[name] for name in ("clean", "worst_case"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--class-weight worm=2", "did you mean 'worn'"),
        ("--class-weight even", "takes balanced, or weights"),
        ("--class-weight worn=-1", "above 0"),
        ("--threshold 1.5", "threshold must be"),
        ("--threshold 0", "threshold must be"),
        ("--max-clean-loss 2", "--max-clean-loss must be"),
        ("--max-clean-loss 0.01 --learner tree", "is for --learner boosting"),
        ("--threshold 0.2 --learner compression", "are for --learner boosting, tree or linear"),
    ],
)
def test_bad_options_are_named(train, refusal, options, cause):
    assert cause in refusal(*train, "--radius", "1", *options.split())
