"""A model's head: from the gap between its core's two scores to a probability, a prediction or a decision."""

from dataclasses import replace
from typing import Any

import numpy as np

from withstand.arrays import Floats
from withstand.models.black_box import Asked, as_class_scores
from withstand.models.geometry import Combination, Cut, Ensemble, Geometry, Linear, Link, Opaque
from withstand.rounding import DOUBLE_EPSILON, GRID

# For a model with over two classes whose probabilities are neither its scores nor their softmax.
NO_SPREAD = Link("logistic", floor=np.inf)


def require_decision_function(geometry: Geometry) -> None:
    """A bag's scores are its members' mean probabilities, which say nothing of its decision function."""
    if isinstance(geometry.core, Combination) and geometry.spread.function == "identity":
        raise Opaque("a bag's decision_function is not imported, only its probabilities")


def as_asked(geometry: Geometry, asked: Asked) -> Geometry:
    """The geometry whose highest score is the decision that is asked about, or whose link gives the number.

    It keeps its link only if the answer rests on that, so that the import's check knows to try it.
    """
    if geometry.is_regression and not asked.number:
        raise Opaque("it is a regressor, and no tolerance was given with within=")
    cut = geometry.cut if asked.threshold is None else Cut(asked.threshold)
    if not asked.number and (cut is None or not cut.of_probability):
        geometry = replace(geometry, link=None)
    elif geometry.link is None:
        raise Opaque("its probability is no known function of its scores")
    link = geometry.link
    counts_votes = (
        isinstance(geometry.core, Ensemble)
        and link is not None
        and link.function == "identity"
        and not link.floor
    )
    if counts_votes and not geometry.is_regression:
        _require_shares(geometry)
    if asked.number or cut is None:
        return geometry
    return _votes_cut(geometry, cut) if counts_votes else _gap_cut(geometry, cut)


def _require_shares(geometry: Geometry) -> None:
    """One class's votes follow from the gap between the two only if each leaf's add up to 1."""
    assert isinstance(geometry.core, Ensemble)
    trees = geometry.core.trees
    if np.abs(trees.value[trees.feature < 0].sum(axis=1) - 1).max() > 4 * DOUBLE_EPSILON:
        raise Opaque("the shares in its leaves do not add up to 1")


def _gap_cut(geometry: Geometry, cut: Cut) -> Geometry:
    """The threshold becomes an offset of the second score. Within the link's rounding of it, only the source knows."""
    core, link = geometry.core, geometry.link
    if link is None:
        ends = np.array([cut.threshold])
    else:  # the first class's probability is taken from 1, which costs it an absolute error
        error = link.error(cut.threshold if cut.positive else 1.0)
        ends = link.gap(cut.threshold + np.array([-error, error]))
    if not np.isfinite(ends).all():
        raise Opaque(f"a threshold of {cut.threshold:g} is within rounding of the end of its probabilities")
    shift = np.array([0.0, ends.mean() if cut.positive else -ends.mean()])
    if isinstance(core, Linear):
        core = replace(core, bias=core.bias - shift, ties_to_last=bool(cut.positive))
    else:
        core = replace(core, base=core.base - shift, ties_to_last=bool(cut.positive))
    return replace(
        geometry,
        core=core,
        scores=lambda X: as_class_scores(geometry.scores(X)) - shift,
        link=link and link._replace(shift=link.shift + shift[1]),
        error=geometry.error + float(np.ptp(ends) + 4 * DOUBLE_EPSILON * abs(shift[1])),
    )


def _votes_cut(geometry: Geometry, cut: Cut) -> Geometry:
    """A forest's probability is its votes over its trees, so whole votes can hit the threshold exactly.

    The positive class's votes are set against the number that it needs. If that is a round one, the source's own
    division says who wins a tie.
    """
    core, link = geometry.core, geometry.link
    assert isinstance(core, Ensemble) and link is not None
    count = len(core.trees.roots)
    needed, wins_ties = cut.threshold * count, True
    nearest = round(needed * GRID) / GRID
    if abs(nearest - needed) <= 4 * DOUBLE_EPSILON * needed:
        needed, wins_ties = nearest, nearest / count >= cut.threshold
    own = np.arange(2) == cut.positive

    def scores(X: Any) -> Floats:
        return np.asarray((geometry.scores(X) - needed) * own)

    trees = core.trees._replace(value=core.trees.value * own)
    core = replace(core, trees=trees, base=-needed * own + 0.0, ties_to_last=wins_ties == bool(cut.positive))
    link = link._replace(shift=needed if cut.positive else count - needed, divisor=count)
    return replace(geometry, core=core, scores=scores, link=link)
