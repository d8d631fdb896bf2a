"""The work of `demo`: what a test set does not tell about an ordinary model, and what training for the errors adds."""

import hashlib
import textwrap
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer

from withstand.audits.wording import WIDTH, level, limits, percent, text_table
from withstand.files import write_csv
from withstand.learners.boosting import RobustBoostingClassifier
from withstand.losses import WorstCase
from withstand.perturbations.box import Box
from withstand.storage import archive
from withstand.storage.contents import Contents
from withstand.storage.opening import MODEL_FILE
from withstand.workflows.audit import Audit, audit
from withstand.workflows.auditor import Auditor, Finished
from withstand.workflows.learners import ORDINARY, baselines
from withstand.workflows.outputs import HELD_OUT
from withstand.workflows.settings import Learning
from withstand.workflows.training import hold_out

# Shares of each reading. The demo shows all of them, so that none is picked for effect, and reports on the middle one.
SIZES = (0.01, 0.02, 0.05, 0.1, 0.2)
REPORTED = SIZES[len(SIZES) // 2]
_TARGET = "diagnosis"
_FIRST_LINE = 2  # of a row in a CSV file


class Trial(NamedTuple):
    """Both models' audits under errors of one size."""

    ordinary: Audit
    robust: Audit


def demo(auditor: Auditor) -> Finished:
    """Audit ordinary and robust boosting on scikit-learn's breast cancer table, split as `train` would."""
    bundle, seed = load_breast_cancer(as_frame=True), auditor.options.seed
    X, y = bundle.data, bundle.target_names[bundle.target]
    held = hold_out(y, Learning.holdout, seed)
    X_held, y_held = X[held].reset_index(drop=True), y[held]

    trials = {}
    with auditor.stages("Training and auditing", len(SIZES)) as meter:
        ordinary = baselines(X, seed)[ORDINARY].fit(X[~held], y[~held])
        for size in SIZES:
            errors = Box(relative=size)
            robust = RobustBoostingClassifier(errors, WorstCase(), calibrate=False, random_state=seed)
            models = ordinary, robust.fit(X[~held], y[~held])
            trials[size] = Trial(
                *(audit(each, X_held, y_held, errors, **auditor.keywords) for each in models)
            )
            meter.advance(1)

    packed = archive.pack(Contents(ordinary, Box(relative=REPORTED), target=_TARGET))

    def write_inputs(folder: Path) -> None:
        (folder / MODEL_FILE).write_bytes(packed)
        with (folder / HELD_OUT).open("w", encoding="utf-8", newline="") as file:
            write_csv(X_held.assign(**{_TARGET: y_held}), file)

    finished = auditor.finish(
        trials[REPORTED].ordinary,
        {"model": hashlib.sha256(packed).hexdigest()},
        write_inputs,
        name=ORDINARY,
        baselines={"robust boosting": trials[REPORTED].robust},
        data=HELD_OUT,
        target=_TARGET,
        lines=np.arange(len(X_held)) + _FIRST_LINE,
    )
    first = trials[REPORTED].ordinary
    parts = [_findings(first), _example(first, ordinary, X_held), _by_size(trials)]
    return replace(finished, text="\n\n".join(filter(None, parts)))


def _findings(result: Audit) -> str:
    rows = result.rows
    right = rows["label"] == rows["prediction"]
    verdicts = rows["verdict"][right].value_counts()
    meanings = {
        "proved": "are proved to stay right under every such error",
        "broken": "can be turned wrong, and withstand has the readings that do it",
        "unknown": "could not be settled",
    }
    counts = [f"{verdicts[name]:5}  {meaning}" for name, meaning in meanings.items() if name in verdicts]
    worst = result.worst_case
    assert worst is not None  # a box is bounded
    return "\n".join(
        [
            f"Ordinary boosting gets {right.sum()} of {len(rows)} held-out tumours right ({percent(right.mean())}). "
            "A test set tells you no more.",
            f"Now let each reading be off by up to {level(REPORTED)}. Of those {right.sum()} diagnoses,",
            *counts,
            f"Of new tumours, {limits(worst.lower, worst.upper)} would be right under every such error "
            f"({level(worst.confidence)} limits).",
        ]
    )


def _example(result: Audit, model: Any, X: pd.DataFrame) -> str:
    """The counterexample that changes the fewest readings, of those that still hold once rounded for print."""
    broken = result.fragile().query("verdict == 'broken'")
    for place, row in sorted(broken.iterrows(), key=lambda pair: len(pair[1]["changes"])):
        before = X.loc[place]
        after = {name: float(f"{new:.4g}") for name, (_, new) in row["changes"].items()}
        is_allowed = all(abs(new - before[name]) <= REPORTED * before[name] for name, new in after.items())
        if is_allowed and model.predict(X.loc[[place]].assign(**after))[0] == row["becomes"]:
            changes = (f'"{name}" reads {new:g} in place of {before[name]:g}' for name, new in after.items())
            return textwrap.fill(
                f"For example, the model rightly calls line {place + _FIRST_LINE} of {HELD_OUT} {row['label']}. "
                f"It says {row['becomes']} if {', and '.join(changes)}.",
                WIDTH,
            )
    return ""


def _by_size(trials: dict[float, Trial]) -> str:
    def proved(rows: pd.DataFrame) -> str:
        return percent((rows["verdict"] == "proved").mean())

    table = [["errors of up to", ORDINARY, "boosting trained for them", "its accuracy without errors"]]
    table += [
        [level(size), proved(ordinary.rows), proved(robust.rows), percent(robust.clean.value)]
        for size, (ordinary, robust) in trials.items()
    ]
    heading = (
        "Would a model that is trained for the errors hold up better? The share of these rows proved right:"
    )
    return "\n".join([heading, *(f"  {line}" for line in text_table(table))])
