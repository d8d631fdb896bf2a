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
        columns = {
            "prediction": predictions,
            "verdict": "",
            "error_mass": mass.value,
            "error_mass_lower": mass.lower,
            "error_mass_upper": mass.upper,
            "exact": mass.exact,
            "safe_scale": np.nan,
        }
        if smoothed and self.perturbation == self.model.perturbation:
            columns |= self._certificates(frame, shared["progress"])
        elif bind(self.perturbation, frame)[0].bounded:
            found = verify(*problem, budget=self.budget, **shared)
            columns |= {"verdict": found.verdict, "safe_scale": np.nan if self.brief else found.safe_scale}
        else:
            advance(len(frame) / 3)
        advance(len(frame) / 3)
        return pd.DataFrame(columns).drop(columns=["safe_scale"] * self.brief)

    def _certificates(self, frame: pd.DataFrame, progress: Callable[[int], None]) -> dict[str, Any]:
        table = self.model.certify(frame, self.alpha, progress=progress).to_frame()
        return dict(table.drop(columns=["label", "draws"]).rename(columns={"scale": "safe_scale"}).items())
