"""The guarantees that apply to a problem, side by side."""

import math
from contextlib import suppress
from typing import Any

from withstand import bounds, losses
from withstand.bounds import Guarantee
from withstand.bounds.capacity import Capacity
from withstand.errors import InputError, check_count, check_share
from withstand.workflows.settings import ModelClass

Groups = dict[str, list[Guarantee]]  # under a few words on which risk they bound, and by what


def plan(
    *,
    model: ModelClass | None,
    dimension: int | None,
    classes: int,
    depth: int,
    size: int | None,
    vc: int | None,
    rho: float | None,
    rho_star: float | None,
    gamma: float | None,
    norm: float,
    maps: int | None,
    error: float | None,
    rows: int | None,
    confidence: float,
) -> tuple[dict[str, Any], list[Guarantee]]:
    """The figures, in a form that JSON can hold, and the guarantees that they come from."""
    if error is None and rows is None:
        raise InputError(
            "give --error for the rows that it needs, or --rows for the error that they guarantee"
        )
    if error is not None:
        check_share("--error", error)
    if rows is not None:
        check_count("--rows", rows, most=10**12)
    if model is not None and vc is not None:
        raise InputError("give --model or --vc, not both")
    if rho is None and rho_star is not None:
        raise InputError("--rho-star needs --rho")
    delta = 1 - check_share("--confidence", confidence)
    kind = None if vc is not None else model or ModelClass.linear
    if dimension is None and kind in (ModelClass.thresholds, ModelClass.intervals):
        dimension = 1

    capacity = _capacity(kind, vc, dimension, classes, depth, size)
    groups = _general(capacity, size if kind is ModelClass.finite else None, maps)
    if rho is not None:
        groups |= _probabilistic(capacity, check_share("--rho", rho), rho_star)
    if gamma is not None:
        nice = kind in (ModelClass.linear, ModelClass.stumps, ModelClass.thresholds) and classes == 2
        groups |= _tolerant(capacity, _needed(dimension, "--dimension", "--gamma"), gamma, norm, nice)

    return _answer(capacity, groups, error, rows, delta), [
        each for group in groups.values() for each in group
    ]


def _needed(value: int | None, option: str, by: str) -> int:
    if value is None:
        raise InputError(f"{by} needs {option}")
    return check_count(option, value)


def _capacity(
    kind: ModelClass | None, vc: int | None, dimension: int | None, classes: int, depth: int, size: int | None
) -> Capacity:
    by = f"--model {kind}"
    if classes != 2 and kind not in (
        ModelClass.linear,
        ModelClass.tree,
        ModelClass.ensemble,
        ModelClass.finite,
    ):
        raise InputError(
            "--classes applies to linear, tree, ensemble and finite models; the others are binary"
        )
    match kind:
        case None:
            return bounds.capacity.as_capacity(_needed(vc, "--vc", "a class"))
        case ModelClass.finite:
            return bounds.capacity.finite(_needed(size, "--size", by))
        case ModelClass.thresholds:
            return bounds.capacity.thresholds()
        case ModelClass.intervals:
            return bounds.capacity.intervals()
    columns = _needed(dimension, "--dimension", by)
    match kind:
        case ModelClass.linear:
            return bounds.capacity.halfspaces(columns, classes)
        case ModelClass.tree:
            return bounds.capacity.trees(columns, depth, classes)
        case ModelClass.ensemble:
            return bounds.capacity.ensembles(columns, depth, _needed(size, "--size", by), classes)
    return bounds.capacity.stumps(columns) if kind is ModelClass.stumps else bounds.capacity.boxes(columns)


def _general(capacity: Capacity, size: int | None, maps: int | None) -> Groups:
    groups = {"Average risk, above the best": [bounds.lipschitz_erm(capacity, losses.Average())]}
    if size is not None:
        groups["Any risk, above the best"] = [bounds.finite_class(size)]
    if maps is not None:
        groups["Worst or ρ-risk, above the best"] = [bounds.finite_maps(capacity, maps)]
    return groups


def _probabilistic(capacity: Capacity, rho: float, rho_star: float | None) -> Groups:
    stricter, forms = rho / 2 if rho_star is None else rho_star, (False, True)
    return {
        "Ramp risk, above the best": [bounds.lipschitz_erm(capacity, losses.Ramp(rho))],
        "ρ-risk, above the best ρ*-risk": [bounds.prerm(capacity, rho, stricter, sharp) for sharp in forms],
        "ρ-risk, above the best worst case": [bounds.rerm(capacity, rho, sharp) for sharp in forms],
        "ρ-risk, with no training error": [bounds.rerm(capacity, rho, realizable=True)],
    }


def _tolerant(capacity: Capacity, dimension: int, gamma: float, norm: float, nice: bool) -> Groups:
    problem = capacity, dimension, gamma
    proper = [bounds.tolerant_rerm(capacity, dimension=dimension, gamma=gamma, norm=norm)] if nice else []
    return {
        f"Worst case, above the best at {1 + gamma:g}r": [
            *proper,
            bounds.rerm_and_smooth(*problem),
            bounds.compression(*problem),
        ],
        "Worst case, with no training error": [
            bounds.perturb_and_smooth(*problem),
            bounds.compression(*problem, realizable=True),
        ],
    }


def _answer(
    capacity: Capacity, groups: Groups, error: float | None, rows: int | None, delta: float
) -> dict[str, Any]:
    audit: dict[str, Any] = {}
    answer = {
        "class": capacity.name,
        "vc": capacity.vc,
        "confidence": 1 - delta,
        "error": error,
        "rows": rows,
    }
    if error is not None:
        audit["rows_needed"] = bounds.rows_for_width(2 * error, 1 - delta) if error < 0.5 else 1
    if rows is not None:
        audit["half_width"] = bounds.width_for_rows(rows, 1 - delta) / 2
    if error is not None and rows is not None:
        answer["log10_least_rho"] = bounds.rho_for_rows(capacity, rows, error, delta, log=True) / math.log(10)
    guarantees = [
        {"group": group} | _figures(guarantee, error, rows, delta)
        for group, members in groups.items()
        for guarantee in members
    ]
    return answer | {"guarantees": guarantees, "audit": audit}


def _figures(guarantee: Guarantee, error: float | None, rows: int | None, delta: float) -> dict[str, Any]:
    """A figure that JSON's numbers cannot hold is null, and its logarithm stands beside it."""
    figures = {name: getattr(guarantee, name) for name in ("name", "source", "claim", "assumptions")}
    if error is not None:
        figures |= {"rows_needed": None, "log10_rows_needed": None}
        with suppress(InputError):  # one guarantee that is out of all reach must not hide the others
            needed = guarantee.rows_needed(error, delta)
            figures |= {
                "rows_needed": needed if needed < 2**53 else None,
                "log10_rows_needed": math.log10(needed),
            }
    if rows is not None:
        values = {
            "excess": guarantee.excess(rows, delta),
            "log10_excess": guarantee.log_excess(rows, delta) / math.log(10),
        }
        figures |= {name: value if value < math.inf else None for name, value in values.items()}
        figures["vacuous"] = guarantee.vacuous(rows, delta)
    return figures
