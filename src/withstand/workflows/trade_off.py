"""What `train` says in words about its model against ordinary boosting: what robustness cost, and who won."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from withstand.audits.compare import compare
from withstand.audits.result import AuditResult
from withstand.audits.wording import MOST_ROWS, percent
from withstand.losses import WorstCase
from withstand.workflows.learners import ClassWeights

_LOST_RECALL = 0.05  # that is worth a warning
_DEVIATIONS = 1.64  # by which the rows lost must outnumber those gained: a one-sided sign test at 5%


class TradeOff:
    """The two audits are of the same rows. The robust one is of `model`, which was trained with `weights`."""

    def __init__(
        self, robust: AuditResult, ordinary: AuditResult, model: Any, weights: ClassWeights | None
    ) -> None:
        self.robust, self.ordinary, self.model = robust, ordinary, model
        self.ours, self.theirs = robust.by_class(), ordinary.by_class()
        self.costs = pd.Series(
            [(weights or {}).get(label, 1.0) for label in self.ours.index], self.ours.index
        )
        if (threshold := getattr(model, "threshold", 0.5)) != 0.5:
            self.costs *= np.where(self.costs.index == model.classes_[1], 1 - threshold, threshold)

    def notes(self) -> Iterator[str]:
        """The recall of the classes that lost most, and what `--max-clean-loss` came to."""
        lost_most = (self.ours["clean"] - self.theirs["clean"]).sort_values(kind="stable").index[:MOST_ROWS]
        for figure, where in (("clean", "on clean rows"), ("probabilistic", "at rho")):
            recalls = (
                f"{label!r} {percent(self.ours[figure][label])} ({percent(self.theirs[figure][label])})"
                for label in lost_most.tolist()
            )
            yield f"Recall {where}, with ordinary boosting's in brackets: {', '.join(recalls)}."
        if getattr(self.model, "max_clean_loss", None) is not None:
            change = 0 - 100 * self.model.clean_loss_
            yield (
                f"--max-clean-loss led to a clean weight of {self.model.clean_weight_:g}, where 1 is ordinary "
                f"boosting. In cross-validation, clean accuracy changed by {change:+.1f} points."
            )

    def warnings(self) -> Iterator[str]:
        yield from self._lost_recall()
        yield from self._defeat()

    def _lost_recall(self) -> Iterator[str]:
        """Clean recall is the measure, since a model that gives up on a rare class still gains at ρ overall."""
        labels = self.robust._record.labels
        change = self.robust._record.outcomes.correct.astype(int) - self.ordinary._record.outcomes.correct
        for label in (self.ours["clean"] - self.theirs["clean"]).sort_values(kind="stable").index.tolist():
            own = change[labels == label]
            if -own.mean() >= _LOST_RECALL and -own.sum() >= _DEVIATIONS * math.sqrt(np.count_nonzero(own)):
                can_weigh = hasattr(self.model, "class_weight")
                yield (
                    f"Robustness was bought with the recall of {label!r}: {percent(self.ours['clean'][label])} on "
                    f"clean rows, where ordinary boosting has {percent(self.theirs['clean'][label])}."
                    + " If that class matters, see --class-weight, --threshold and --max-clean-loss."
                    * can_weigh
                )
                return

    def _defeat(self) -> Iterator[str]:
        """By the figure that the model was trained for, with each class weighted as it was in training."""
        is_worst_case = isinstance(getattr(self.model, "loss", None), WorstCase)
        figure, where = ("worst_case", "in the worst case") if is_worst_case else ("probabilistic", "at rho")
        weights = self.costs * self.ours["rows"]
        ours, theirs = (np.average(table[figure], weights=weights) for table in (self.ours, self.theirs))
        if theirs <= ours + 1e-12:
            return
        if self.costs.nunique() > 1:
            advice = "Each class is weighted here as it was in training."
        elif getattr(compare(self.robust, self.ordinary), figure).finding == "worse":
            advice = "That is more than chance, so prefer the ordinary model."
        else:
            advice = "Chance could explain that, but robust training has shown no gain here."
        yield f"Ordinary boosting did better {where}: {percent(theirs)} against {percent(ours)}. {advice}"
