"""The properties: each takes a case, holds withstand's claims to the oracle, and counts what it checked."""

import re
import warnings
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd

import withstand as ws
from tests.property.sets import same

ALPHA = 1e-12  # so that a sampled limit fails by chance in no soak
DRAWS = 200
LARGEST_SCALE = 4.0  # a larger safe scale is checked at this one
_WITHDRAWN = re.compile("import had proved safe|different answers|answers vary")


class TooCautious(AssertionError):
    """No claim was false, but something was left open that could have been settled."""


def require(holds, case, rows, claim, **shown):
    """Fail with the first of `rows` at which a claim does not hold."""
    if not np.all(holds):
        first = np.argmin(holds)
        details = "".join(f", {name} {np.asarray(values)[first].tolist()}" for name, values in shown.items())
        raise AssertionError(
            f"{claim} ({np.sum(~holds)} of {len(holds)}): row {rows[first]}, "
            f"cells {case.cells[rows[first]].tolist()}, target {case.y[rows[first]]}{details}"
        )


@contextmanager
def no_withdrawal():
    """A withdrawn import would hide the fault that led to it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    for warning in caught:
        assert not _WITHDRAWN.search(str(warning.message)), f"an import was withdrawn: {warning.message}"


def happened(case, cells, owners, doubles=False):
    """Whether the event happens at each point, which the model gets in the user's types if those hold it."""
    found, held = np.zeros(len(cells), dtype=bool), case.table.holds(cells)
    for group in (held, ~held):
        if group.any():
            X = case.table.build(cells[group], doubles)
            found[group] = case.event.happened(case.fitted, X, case.y[owners[group]])
    return found


def failures(case, rows, scales=None):
    """The members of some rows' sets, with their rows, and whether each fails in each way that it may be read."""
    points = case.set.members(case.cells[rows], case.fitted, np.ones(len(rows)) if scales is None else scales)
    owners, readings = rows[points.owners], [False, True] if case.set.has_doubles else [False]
    return owners, points.cells, np.array([happened(case, points.cells, owners, each) for each in readings])


def proofs_hold(case, rows, claim, scales=None):
    if not len(rows):
        return 0
    owners, cells, failed = failures(case, rows, scales)
    require(~failed.any(axis=0), case, owners, claim, member=cells, **{"in own types and doubles": failed.T})
    return len(cells)


def counterexamples_hold(case, broken, found):
    rows, everything = np.flatnonzero(broken), np.arange(len(broken))
    assert not case.table.changed_types(found), f"counterexamples have {case.table.changed_types(found)}"
    if isinstance(case.X, pd.DataFrame):
        assert found.index.equals(case.X.index), "counterexamples have another index"
    cells = case.table.read(found)
    require(broken | same(cells, case.cells), case, everything, "an unbroken row was changed", to=cells)
    inside = case.set.contains(case.cells[rows], cells[rows])
    require(inside, case, rows, "a counterexample is outside of its set", point=cells[rows])
    failed = case.event.happened(case.fitted, found, case.y)
    require(failed[rows], case, rows, "a counterexample does not fail", point=cells[rows])


def as_examined(case, summary):
    """The model must be imported. If it rightly is not, the case no longer asks for its rows to be settled."""
    assert not _WITHDRAWN.search(summary.reason), f"an import was withdrawn: {summary.reason}"
    if case.has_geometry and summary.kind == "black box":
        if not is_rightly_refused(case, summary.reason):
            raise TooCautious(f"not imported: {summary.reason}")
        return replace(case, kind=replace(case.kind, geometric=False))
    return case


def is_rightly_refused(case, reason):
    """Whether the source computes something other than its trees or weights say, in the way that `reason` names."""
    columns = [case.table.columns[position] for position in case.table.having("number", "category")]
    if "its scores overflow" in reason:  # a weight and a value that are both near 1e30, in float32
        return case.fitted.may_overflow
    if "rounds an array of large integers" in reason:  # LightGBM does, whenever a step hands it one
        large = any(abs(column.levels[0]) > 2**24 for column in columns)
        return (
            case.fitted.entry.name.startswith("lightgbm")
            and (case.step.keeps_values or "imputer" in case.step.name)
            and large
        )
    if "small integers" in reason:
        return any(
            column.type.name.split("-")[-1].startswith(("uint8", "int16", "int32", "bool"))
            for column in case.table.columns
        )
    if "no known function of its scores" in reason or "a bag's decision_function" in reason:
        return case.fitted.entry.name.startswith(("one-against", "bagged"))
    if "too large to carry" in reason:  # through a clip, in float32
        return case.fitted.in_single and any(abs(column.levels[0]) > 1e30 for column in columns)
    if "turns a missing value" in reason:  # as np.asarray does with a frame of these and other integers
        return any(c.type.name == "pandas-category-integers" and repr(c.key) in reason for c in columns)
    return False


def rows_are_settled(case, verdicts):
    """Saying "unknown" is no way to pass. A row that fails in only one of float32 and doubles may stay so."""
    rows = np.flatnonzero(verdicts == "unknown")
    if not len(rows):
        return
    cells = case.cells[rows]
    plain = case.set.contains(cells, cells) & happened(case, cells, rows) & happened(case, cells, rows, True)
    require(~plain, case, rows, "a row that fails as it is was left unknown")
    # Where float32 is too coarse or too short for a column, a linear model's margins are all within rounding error.
    coarse = case.fitted.in_single and any(column.is_blurred for column in case.table.columns)
    has_sums = case.fitted.entry.splits is None or case.fitted.is_smooth or not case.step.affine
    blurred = has_sums and (coarse or case.fitted.may_overflow)
    blurred |= coarse and bool(
        case.event.keywords
    )  # a number also tells the two readings apart in more places
    blurred |= case.step.name == "neighbours"  # what it fills in after a swap to a missing value is not known
    if case.kind.exhaustive or (case.has_geometry and not blurred):
        owners, members, failed = failures(case, rows)
        if case.has_geometry and not case.set.has_doubles:  # a counterexample must fail in doubles even so
            failed = np.vstack([failed, happened(case, members, owners, True)])
        split = np.setdiff1d(owners[failed.any(axis=0)], owners[failed.all(axis=0)])
        left = np.setdiff1d(rows, split)
        if case.event.keywords and not case.kind.exhaustive:
            left = np.setdiff1d(left, owners[case.event.is_tied(case.fitted, members, case.y[owners])])
        elif (
            case.fitted.entry.splits is None and not case.kind.exhaustive
        ):  # so may one that rounding decides
            left = np.setdiff1d(left, owners[case.fitted.is_tied(members)])
        # Behind a projection, a reading on a grid can lie on a threshold, and a member's tie cannot be told either.
        if len(left) > 2 + len(verdicts) // (3 if case.fitted.is_smooth else 20):
            breakable = np.isin(left, owners[failed.any(axis=0)])
            raise TooCautious(
                f"too many rows are unknown: {len(left)}, of which {breakable.sum()} can be broken"
            )


def verdicts_hold(case, verdicts, counterexamples):
    proved, broken = np.flatnonzero(verdicts == "proved"), verdicts == "broken"
    members = proofs_hold(case, proved, "a proved row has a member that fails")
    counterexamples_hold(case, broken, counterexamples)
    rows_are_settled(case, verdicts)
    return Counter(proofs=len(proved), members=members, counterexamples=int(broken.sum()))


def masses_hold(case, lower, upper, exact):
    points = case.set.weighed(case.cells, case.fitted)
    if points is None:
        return Counter()
    truth = np.bincount(
        points.owners, points.masses * happened(case, points.cells, points.owners), len(lower)
    )
    slack, rows = case.set.rounding(case.cells) + 1e-9, np.arange(len(lower))
    inside = (
        (lower - slack <= truth) & (truth <= upper + slack) & (~exact | (upper - lower <= 1e-6 + 2 * slack))
    )
    require(inside, case, rows, "a mass is wrong", lower=lower, upper=upper, exact=exact, truth=truth)
    return Counter({"exact masses": int(exact.sum()), "sampled masses": int((~exact).sum())})


def check_verify(case):
    if not case.set.bounded:
        return check_error_mass(case)
    with no_withdrawal():
        result = ws.verify(*case.arguments, **case.event.keywords)
        case = as_examined(case, result.model)
        return Counter(rows=len(case.y)) + verdicts_hold(case, result.verdict, result.counterexamples)


def check_error_mass(case):
    with no_withdrawal():
        mass = ws.error_mass(*case.arguments, draws=DRAWS, alpha=ALPHA, **case.event.keywords)
        case = as_examined(case, mass.model)
        return Counter(rows=len(case.y)) + masses_hold(case, mass.lower, mass.upper, mass.exact)


def check_rare_mass(case):
    """A black box has no limits here but those of `check_error_mass`."""
    if not case.has_geometry:
        return Counter()
    no_estimates = patch(
        "withstand.engine.api.add_estimates", return_value=np.zeros(0)
    )  # which claim nothing
    with no_withdrawal(), no_estimates:
        mass = ws.error_mass(*case.arguments, draws=DRAWS, alpha=ALPHA, rho=1e-6, **case.event.keywords)
        counts = Counter({"rows": len(case.y), "counted masses": int(np.sum(mass.draws > DRAWS))})
        return counts + masses_hold(case, mass.lower, mass.upper, mass.exact)


def check_audit(case):
    with no_withdrawal():
        audit = ws.audit(*case.arguments, rho=0.25, draws=DRAWS, alpha=ALPHA, **case.event.keywords)
        case = as_examined(case, audit.model)
        assert not _WITHDRAWN.search(" ".join(audit.warnings)), f"an import was withdrawn: {audit.warnings}"
        table, rows, own = audit.rows, np.arange(len(case.y)), case.event.output(case.fitted, case.X)
        require(table.prediction.to_numpy() == own, case, rows, "a prediction is not the model's", own=own)
        if isinstance(case.X, pd.DataFrame):
            assert table.index.equals(case.X.index), "the rows have another index"
        limits = (table[name].to_numpy() for name in ("error_mass_lower", "error_mass_upper", "exact"))
        counts = Counter(rows=len(rows), predictions=len(rows)) + masses_hold(case, *limits)
        if case.set.bounded:
            counts += verdicts_hold(case, table.verdict.to_numpy(str), audit.counterexamples)
        return counts


def check_safe_scale(case):
    if not (case.set.bounded and case.kind.geometric):
        return Counter()
    with no_withdrawal():
        result = ws.verify(*case.arguments, **case.event.keywords)
        scales, verdicts = result.safe_scale, result.verdict
        agree = np.where(verdicts == "proved", scales >= 1, (scales < 1) | (verdicts == "unknown"))
        require(agree, case, np.arange(len(scales)), "a safe scale belies the verdict", scale=scales)
        rows = np.flatnonzero(scales > 0)
        members = proofs_hold(case, rows, "a safe scale is not safe", np.minimum(scales[rows], LARGEST_SCALE))
        return Counter({"rows": len(scales), "safe scales": len(rows), "members": members})


def check_smoothed(case):
    """A smoothed model's own `predict` keeps its label wherever `certify` or `verify` says "proved"."""
    with no_withdrawal():
        smoothed = ws.SmoothedClassifier(case.model, case.perturbation, gamma=0.5, votes=32)
        try:
            certificate = smoothed.certify(case.X, draws=64)
        except ws.InputError as refusal:
            if "list them as np.float32" not in str(refusal):
                raise
            return Counter({"refused cases": 1})
        own, rows = smoothed.predict(case.X), np.arange(len(case.y))
        require(certificate.label == own, case, rows, "a certificate's label is not the prediction", own=own)
        case = replace(case, fitted=replace(case.fitted, predictor=smoothed.predict), model=smoothed, y=own)
        result = ws.verify(*case.arguments, budget=0.01)
        proved = np.flatnonzero((certificate.verdict == "proved") | (result.verdict == "proved"))
        members = proofs_hold(case, proved, "a smoothed proof has a member that fails")
        counterexamples_hold(case, result.verdict == "broken", result.counterexamples)
        return Counter({"rows": len(rows), "smoothed proofs": len(proved), "members": members})


def check_all(case):
    """Every claim about the model itself."""
    counts = check_audit(case) + check_error_mass(case) + check_safe_scale(case)
    counts += check_verify(case) if case.set.bounded else Counter()
    counts["rows"] = len(case.y)
    return counts
