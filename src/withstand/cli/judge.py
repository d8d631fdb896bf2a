"""The columns that `predict` writes. With no true label to go by, each is about the row's own prediction."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from withstand.arrays import Labels
from withstand.engine.api import error_mass, verify
from withstand.perturbations.base import Perturbation, bind

_DRAWS, _SMOOTHED_DRAWS = 10_000, 200  # each of a smoothed model's predictions is itself a vote


@dataclass
class Judge:
    model: Any
    perturbation: Perturbation
    draws: int | None
    alpha: float
    budget: float
    seed: int
    jobs: int
    brief: bool  # whether to leave out the safe scale

    def findings(
        self, frame: pd.DataFrame, predictions: Labels, first_row: int, advance: Callable[[float], None]
    ) -> pd.DataFrame:
        """A row for each row. `advance` is called with amounts that add up to their number."""
        problem = (self.model, frame, predictions, self.perturbation)
        smoothed = hasattr(self.model, "certify")
        shared: dict[str, Any] = {
            "alpha": self.alpha,
            "random_state": self.seed,
            "n_jobs": self.jobs,
            "first_row": first_row,
            "progress": lambda rows: advance(rows / 3),
        }
        draws = self.draws if self.draws is not None else _SMOOTHED_DRAWS if smoothed else _DRAWS
        mass = error_mass(*problem, draws=draws, **shared)
        table = pd.DataFrame(
            {
                "prediction": predictions,
                "verdict": "",
                "error_mass": mass.value,
                "error_mass_lower": mass.lower,
                "error_mass_upper": mass.upper,
                "exact": mass.exact,
                "safe_scale": np.nan,
            }
        )
        certifies = smoothed and self.perturbation == self.model.perturbation
        bounded = bind(self.perturbation, frame)[0].bounded
        if bounded and certifies and not mass.exact.all():
            # A search costs a vote at each step, so only the draws that were made count as counterexamples.
            table["verdict"] = np.where(~mass.exact & (mass.lower > 0), "broken", "unknown")
            advance(len(frame) / 3)
        elif bounded:
            found = verify(*problem, budget=self.budget, **shared)
            table["verdict"] = found.verdict
            if not (self.brief or certifies):
                table["safe_scale"] = found.safe_scale
        else:
            advance(len(frame) / 3)
        if certifies:
            table = _with_certificates(table, self.model.certify(frame, self.alpha).to_frame())
        advance(len(frame) / 3)
        proved = table["verdict"] == "proved"
        table.loc[proved, ["error_mass", "error_mass_lower", "error_mass_upper"]] = 0.0
        table.loc[proved, "exact"] = True
        return table.drop(columns=["safe_scale"] * self.brief)


def _with_certificates(table: pd.DataFrame, certificates: pd.DataFrame) -> pd.DataFrame:
    """The verdict is the certificate's, unless an input was found that changes the prediction."""
    certificates = certificates.drop(columns=["label", "draws"]).rename(columns={"scale": "safe_scale"})
    broken = table["verdict"] == "broken"
    no_worst_case = table["verdict"] == ""  # Gaussian noise, where a certificate is only for its radius
    certificates["verdict"] = certificates["verdict"].mask(broken | no_worst_case, table["verdict"])
    withdrawn = broken & certificates["certified"]
    certificates.loc[withdrawn, ["certified", "method", "reason"]] = [False, "", "a counterexample was found"]
    certificates.loc[withdrawn, certificates.columns.intersection(["safe_scale", "radius"])] = 0.0
    return table.assign(**certificates)
