"""Exact learners on small classes, measures of complexity, and the papers' counterexamples. See docs/theory.md.

>>> import withstand as ws
>>> fit = rerm(Thresholds(), [[0.0], [1.0], [3.0], [4.0]], [-1, -1, 1, 1], ws.Box(0.5))
>>> round(fit.model.lower, 9), fit.training_loss
(2.0, 0.0)
"""

from withstand.perturbations.cover import cover
from withstand.theory.complexity import rademacher_complexity
from withstand.theory.constructions import ProperFailure, ShatteredLoss, Unlearnable
from withstand.theory.finite import FiniteClass
from withstand.theory.halfspaces import Halfspaces
from withstand.theory.hypotheses import Halfspace, Interval
from withstand.theory.learners import erm, largest_realizable, prerm, rerm, tolerant_rerm
from withstand.theory.metric import niceness, smallest_cover
from withstand.theory.rules import Intervals, Stumps, Thresholds
from withstand.theory.shattering import largest_shattered, shatters, vc_dimension
from withstand.theory.sines import Sine, Sines

__all__ = [
    "FiniteClass",
    "Halfspace",
    "Halfspaces",
    "Interval",
    "Intervals",
    "ProperFailure",
    "ShatteredLoss",
    "Sine",
    "Sines",
    "Stumps",
    "Thresholds",
    "Unlearnable",
    "cover",
    "erm",
    "largest_realizable",
    "largest_shattered",
    "niceness",
    "prerm",
    "rademacher_complexity",
    "rerm",
    "shatters",
    "smallest_cover",
    "tolerant_rerm",
    "vc_dimension",
]
