"""Signs that an audit's figures do not mean what they seem to."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, NuSVC
from sklearn.tree import BaseDecisionTree

from withstand.audits import wording
from withstand.audits.classes import collapsed_to, majority
from withstand.audits.outcomes import unreached
from withstand.audits.record import Record
from withstand.engine.problem import Problem
from withstand.engine.unreached import why_unreached
from withstand.errors import listing
from withstand.models.importers import unwrapped
from withstand.perturbations.base import Perturbation

_LEAST_ROWS = 30  # fewer may match a model's records by chance


def warnings_about(record: Record, perturbation: Perturbation) -> list[str]:
    """Each sign that is there, as a sentence."""
    problem = record.problem
    found = problem.cautions(perturbation, record.streamed.census if record.streamed else None)
    if _was_fitted_on(record):
        found.append(
            "The model was trained on these rows, so the figures flatter it and the limits do not hold. "
            "Audit it on held-out rows."
        )
    if record.driver.prover is None and record.masses.exact.any():
        found.append(
            "The model could be imported for some chunks only. No proof is kept, but the error masses of those "
            "chunks come from the import."
        )
    short = record.outcomes.estimate[unreached(record.outcomes, record.settings)]
    found += why_unreached(record.driver, record.settings.rho, short, len(record))
    return [*found, *_about_the_labels(record)]


def trained_on(record: Record) -> bool:
    """Whether the rows are known to have trained the model, in which case no limit holds."""
    return bool(record.seen) or _was_fitted_on(record)


def _about_the_labels(record: Record) -> Iterator[str]:
    """A model that ignores its inputs withstands any error, and may well look accurate too."""
    commonest = majority(record)
    if commonest is None or commonest.value == 1:
        return
    if (favourite := collapsed_to(record)) is not None:
        kind = f"the {wording.MAJORITY}" if favourite == commonest.label else "one class"
        yield (
            f"The model has collapsed to {kind}: it gives {listing([favourite])} to nearly every row, "
            "so its figures say little. See the recall of each class."
        )
    if (right := float(record.outcomes.correct.mean())) <= commonest.value:
        yield (
            f"The model does no better than the {wording.MAJORITY}: it is right on {wording.percent(right)} of "
            f"these rows, and always giving {commonest.label!r} is right on {wording.percent(commonest.value)}."
        )


def _was_fitted_on(record: Record) -> bool:
    """Whether a scikit-learn model's own records of its training rows match all the audited rows."""
    if not len(record.problem.rows) == len(record) >= _LEAST_ROWS:
        return False
    try:
        return _records_match(record.problem)
    except Exception:  # this reads another library's internals, and an audit stands without the hint
        return False


def _records_match(problem: Problem) -> bool:
    model, count = unwrapped(problem.model.source), len(problem.rows)
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    if not any(_training_size(step) == count for step in steps):
        return False
    inputs = problem.model.present(problem.rows.copy())
    for step in map(unwrapped, steps):
        if _training_size(step) == count and _matches(step, inputs):
            return True
        if step is not unwrapped(steps[-1]) and hasattr(step, "transform"):
            inputs = step.transform(inputs)
    return False


def _first_tree(model: Any) -> Any:
    members = getattr(model, "estimators_", [model])
    is_ensemble = hasattr(model, "apply") and len(members)
    first = np.ravel(np.asarray(members[:1], dtype=object))[0] if is_ensemble else None
    return first if isinstance(first, BaseDecisionTree) else None


def _training_size(model: Any) -> int | None:
    if isinstance(model, StandardScaler):
        return int(np.max(model.n_samples_seen_)) if model.mean_ is not None else None
    if isinstance(model, KNeighborsClassifier):
        return int(model.n_samples_fit_)
    if isinstance(model, SVC | NuSVC):
        return int(model.shape_fit_[0])
    tree = _first_tree(model)
    return None if tree is None else round(tree.tree_.weighted_n_node_samples[0])


def _matches(model: Any, inputs: Any) -> bool:
    if isinstance(model, StandardScaler):
        means = np.nanmean(np.asarray(inputs, dtype=np.float64), axis=0)
        return bool(np.allclose(means, model.mean_, rtol=1e-7, atol=1e-9))
    if isinstance(model, KNeighborsClassifier):
        return bool(np.array_equal(model._fit_X, inputs))
    if isinstance(model, SVC | NuSVC):
        given = np.asarray(inputs, dtype=np.float64)[model.support_]
        return bool(np.array_equal(given, model.support_vectors_))
    # Each leaf of a tree records how many training rows fell into it.
    tree, leaves = _first_tree(model).tree_, model.apply(inputs)
    leaves = pd.Series(leaves.reshape(len(leaves), -1)[:, 0].astype(np.intp))
    drawn = leaves[model.estimators_samples_[0]] if hasattr(model, "estimators_samples_") else leaves
    is_leaf = tree.children_left < 0
    counts = np.bincount(drawn, minlength=tree.node_count)
    return bool(tree.n_leaves >= 4 and np.array_equal(counts[is_leaf], tree.weighted_n_node_samples[is_leaf]))
