"""Two audits of the same rows, side by side."""

import textwrap

import numpy as np

from withstand.audits import wording
from withstand.audits.accuracies import shown_names
from withstand.audits.differences import Side, difference
from withstand.audits.result import AuditResult
from withstand.engine.problem import Problem
from withstand.errors import InputError, check_share
from withstand.events import Event


class Comparison:
    """The first audit's accuracies minus the second's. `compare` makes one, and printing it shows them.

    Attributes
    ----------
    clean, average, probabilistic : Difference
        Each has a `value`, `lower`, `upper` and `finding`.
    worst_case : Difference or None
        None unless both audits have one.
    certified : Difference or None
        None unless both have a worst case, and either model is smoothed.
    models : (ModelSummary, ModelSummary)
        The first and the second.
    rho, confidence : float
        The ρ of both audits, and the chance that each pair of limits holds.

    Examples
    --------
    >>> import withstand as ws
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[-1.0], [1.0]], ["low", "high"])  # splits at 0
    >>> X, y = [[-2.0], [-0.5], [0.5], [2.0]], ["low", "low", "high", "high"]
    >>> comparison = ws.compare(ws.audit(model, X, y, ws.Box(0.25)), ws.audit(model, X, y, ws.Box(1.0)))
    >>> comparison.clean.value, comparison.probabilistic.value
    (0.0, 0.5)
    """

    def __init__(self, first: AuditResult, second: AuditResult, confidence: float) -> None:
        self.models, self.rho, self.confidence = (first.model, second.model), first.rho, confidence
        self._rows, self._event = len(first), first._record.event
        names = [name for name in first._figures if name in second._figures and name != "certified"]
        if "worst_case" in names and (first.certified or second.certified):
            names.append("certified")
        sides = _side(first), _side(second)
        self._figures = found = {name: difference(name, *sides, confidence) for name in names}
        self.clean, self.average, self.probabilistic = (
            found["clean"],
            found["average"],
            found["probabilistic"],
        )
        self.worst_case, self.certified = found.get("worst_case"), found.get("certified")

    def __repr__(self) -> str:
        heading, table = self._summary()
        lines = [f"  {line}" for line in wording.text_table(table)]
        return "\n".join([textwrap.fill(wording.printable(heading), wording.WIDTH), *lines])

    def _repr_html_(self) -> str:
        heading, table = self._summary()
        return wording.html_table(heading, [table], [])

    def _summary(self) -> tuple[str, list[list[str]]]:
        table = [
            [self._event.noun, "on these rows", f"{wording.level(self.confidence)} limits", "the first is"]
        ]
        for name in shown_names(self._figures, self._event):
            table.append(
                [wording.title(name, self.rho, "rho"), *wording.difference_cells(self._figures[name])]
            )
        first, second = (model.name for model in self.models)
        return f"{first} minus {second}, in percentage points, paired on {self._rows:,} rows", table


def compare(a: AuditResult, b: AuditResult, confidence: float | None = None) -> Comparison:
    """Each accuracy of `a` minus that of `b`, with limits for the population.

    Rows on which the audits agree cancel, so the limits are much closer than two separate intervals imply.
    Undecided rows count against each limit.

    Parameters
    ----------
    a, b : Audit
        Of the same rows, in the same order, at the same ρ and with the same `within`. Their models, perturbations
        and thresholds may differ.
    confidence : float, optional
        The chance that each pair of limits holds the population's value. By default it is that of `a`.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import withstand as ws
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[-1.0], [1.0]], ["low", "high"])  # splits at 0
    >>> X, y = [[-2.0], [-0.5], [0.5], [2.0]] * 10, ["low", "low", "high", "high"] * 10
    >>> fine, coarse = (ws.audit(model, X, y, ws.Box(radius)) for radius in (0.25, 1.0))
    >>> ws.compare(fine, coarse).worst_case.finding
    'better'
    """
    for audit in (a, b):
        if not isinstance(audit, AuditResult):
            raise InputError(f"compare takes two results of audit(), not a {type(audit).__name__}")
    if len(a) != len(b):
        raise InputError(f"a comparison needs the same rows, but the audits have {len(a):,} and {len(b):,}")
    ours, theirs = a._record.event, b._record.event
    if not _ask_the_same(ours, theirs):
        raise InputError(
            f"a comparison needs one kind of failure, but the audits ask {ours.describe()!r} and {theirs.describe()!r}"
        )
    # Without labels, each model is held to its own outputs.
    if ours.is_labelled and len(differing := np.flatnonzero(a._record.labels != b._record.labels)):
        raise InputError(
            f"a comparison needs the same rows in the same order, but the labels differ at position {differing[0]}"
        )
    if a.perturbation == b.perturbation and _other_inputs(a._record.problem, b._record.problem):
        raise InputError("a comparison needs the same rows in the same order, but the inputs differ")
    if a.rho != b.rho:
        raise InputError(f"a comparison needs one rho, but the audits have {a.rho:g} and {b.rho:g}")
    return Comparison(a, b, a.confidence if confidence is None else check_share("confidence", confidence))


def _ask_the_same(first: Event, second: Event) -> bool:
    """A threshold is part of how a model decides, so two may be compared. A tolerance is part of the question."""
    if first.has_classes and second.has_classes:
        return first.is_labelled == second.is_labelled
    return first == second


def _other_inputs(first: Problem, second: Problem) -> bool:
    """Whether the same columns hold other numbers. Two models may well take one row in two forms."""
    ours, theirs = first.measure.schema, second.measure.schema
    alike = (ours.shape, ours.names, ours.categories.keys()) == (
        theirs.shape,
        theirs.names,
        theirs.categories.keys(),
    )
    if not (alike and np.array_equal(first.positions, second.positions)):
        return False
    some = slice(None, None, max(1, first.rows.size // 2**20))
    before, after = (problem.rows[some][:, ours.numeric] for problem in (first, second))
    return not np.allclose(before, after, rtol=1e-3, equal_nan=True)


def _side(audit: AuditResult) -> Side:
    record = audit._record
    return Side(record.outcomes, record.settings, record.driver, audit._figures)
