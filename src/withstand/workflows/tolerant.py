"""What `train` says of the two tolerant learners."""

import math
from typing import Any

from withstand.workflows.radius import Request


def choice(model: Any) -> list[str]:
    """What `gamma="auto"` settled on."""
    if not getattr(model, "selection_", None):
        return []
    chosen = next(each for each in model.selection_ if each["chosen"])
    return [f"Chose γ = {model.gamma_:g} around a {chosen['estimator']}, on folds of the training rows."]


def guarantee(model: Any, request: Request, left_out: bool, confidence: float) -> list[str]:
    """The compression bound, unless something but the stored rows was fitted to the data."""
    if not hasattr(model, "risk_bound"):
        return []
    causes = []
    if request.unit == "%range":
        causes.append("%range fits the radius to the training rows (give it in the columns' units)")
    if left_out:
        causes.append("the rows decided which columns to leave out (name those with --drop)")
    if causes:
        return [f"No compression bound is claimed, since {', and '.join(causes)}."]
    bound = math.ceil(1000 * model.risk_bound(1 - confidence)) / 1000
    claim = f"a worst-case error of at most {bound:.1%}" if bound < 1 else "nothing, with so few rows"
    return [
        f"From the training rows alone, the compression bound guarantees {claim}, at {100 * confidence:g}% "
        "confidence.",
        "It assumes that the perturbation was not taken from these rows, as a draft by init is.",
    ]
