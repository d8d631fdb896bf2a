"""`withstand plan`: the guarantees that apply to a problem, side by side."""

from __future__ import annotations

import json
import math
from contextlib import suppress
from enum import StrEnum
from itertools import chain, groupby
from typing import TYPE_CHECKING, Annotated, Any

import typer

from withstand.errors import InputError, check_count, check_share

if TYPE_CHECKING:
    from withstand.bounds import Guarantee
    from withstand.bounds.capacity import Capacity

    Groups = dict[str, list[Guarantee]]  # under a few words on which risk they bound, and by what

_CLASS, _PERTURBATION, _QUESTION = "The class of models", "The perturbation", "The question"


class Kind(StrEnum):
    """The classes whose capacity is known."""

    linear = "linear"
    tree = "tree"
    ensemble = "ensemble"
    stumps = "stumps"
    thresholds = "thresholds"
    intervals = "intervals"
    boxes = "boxes"
    finite = "finite"


def _option(text: str, panel: str) -> Any:
    return typer.Option(help=text, rich_help_panel=panel)


def plan(
    model: Annotated[Kind | None, _option("The class to learn; linear unless --vc is given.", _CLASS)] = None,
    dimension: Annotated[int | None, _option("The number of columns.", _CLASS)] = None,
    classes: Annotated[int, _option("The number of labels.", _CLASS)] = 2,
    depth: Annotated[int, _option("The depth of a tree, or of each in an ensemble.", _CLASS)] = 4,
    size: Annotated[int | None, _option("Trees in an ensemble, or models in a finite class.", _CLASS)] = None,
    vc: Annotated[int | None, _option("The VC dimension of a class of your own.", _CLASS)] = None,
    rho: Annotated[float | None, _option("The share of perturbations that may fail.", _PERTURBATION)] = None,
    rho_star: Annotated[
        float | None, _option("The stricter share to train at; ρ/2 if left out.", _PERTURBATION)
    ] = None,
    gamma: Annotated[
        float | None, _option("Compete at radius (1 + γ)r, be judged at r.", _PERTURBATION)
    ] = None,
    norm: Annotated[float, _option("The norm of the balls; inf for boxes.", _PERTURBATION)] = 2,
    maps: Annotated[int | None, _option("The number of maps, if it is finite.", _PERTURBATION)] = None,
    error: Annotated[float | None, _option("Find the rows that reach this excess risk.", _QUESTION)] = None,
    rows: Annotated[int | None, _option("Find the excess risk that these rows reach.", _QUESTION)] = None,
    confidence: Annotated[float, _option("The chance that each statement holds.", _QUESTION)] = 0.95,
    explain: Annotated[bool, typer.Option("--explain", help="State every claim and assumption.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")] = False,
) -> None:
    """Find the rows that a guarantee needs, or what the rows at hand guarantee.

    Example: withstand plan --model linear --dimension 30 --rho 0.01 --gamma 1 --error 0.1
    """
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
    kind = None if vc is not None else model or Kind.linear
    if dimension is None and kind in (Kind.thresholds, Kind.intervals):
        dimension = 1

    capacity = _capacity(kind, vc, dimension, classes, depth, size)
    groups = _general(capacity, size if kind is Kind.finite else None, maps)
    if rho is not None:
        groups |= _probabilistic(capacity, check_share("--rho", rho), rho_star)
    if gamma is not None:
        nice = kind in (Kind.linear, Kind.stumps, Kind.thresholds) and classes == 2
        groups |= _tolerant(capacity, _needed(dimension, "--dimension", "--gamma"), gamma, norm, nice)

    answer = _answer(capacity, groups, error, rows, delta)
    if as_json:
        print(json.dumps(answer, indent=2, allow_nan=False))
        return
    _show(answer)
    if explain:
        for guarantee in chain.from_iterable(groups.values()):
            print(f"\n{guarantee.describe(rows, delta)}")


def _needed(value: int | None, option: str, by: str) -> int:
    if value is None:
        raise InputError(f"{by} needs {option}")
    return check_count(option, value)


def _capacity(
    kind: Kind | None, vc: int | None, dimension: int | None, classes: int, depth: int, size: int | None
) -> Capacity:
    from withstand.bounds import capacity

    by = f"--model {kind}"
    if classes != 2 and kind not in (Kind.linear, Kind.tree, Kind.ensemble, Kind.finite):
        raise InputError(
            "--classes applies to linear, tree, ensemble and finite models; the others are binary"
        )
    match kind:
        case None:
            return capacity.as_capacity(_needed(vc, "--vc", "a class"))
        case Kind.finite:
            return capacity.finite(_needed(size, "--size", by))
        case Kind.thresholds:
            return capacity.thresholds()
        case Kind.intervals:
            return capacity.intervals()
    columns = _needed(dimension, "--dimension", by)
    match kind:
        case Kind.linear:
            return capacity.halfspaces(columns, classes)
        case Kind.tree:
            return capacity.trees(columns, depth, classes)
        case Kind.ensemble:
            return capacity.ensembles(columns, depth, _needed(size, "--size", by), classes)
    return capacity.stumps(columns) if kind is Kind.stumps else capacity.boxes(columns)


def _general(capacity: Capacity, size: int | None, maps: int | None) -> Groups:
    from withstand import bounds, losses

    groups = {"Average risk, above the best": [bounds.lipschitz_erm(capacity, losses.Average())]}
    if size is not None:
        groups["Any risk, above the best"] = [bounds.finite_class(size)]
    if maps is not None:
        groups["Worst or ρ-risk, above the best"] = [bounds.finite_maps(capacity, maps)]
    return groups


def _probabilistic(capacity: Capacity, rho: float, rho_star: float | None) -> Groups:
    from withstand import bounds, losses

    stricter, forms = rho / 2 if rho_star is None else rho_star, (False, True)
    return {
        "Ramp risk, above the best": [bounds.lipschitz_erm(capacity, losses.Ramp(rho))],
        "ρ-risk, above the best ρ*-risk": [bounds.prerm(capacity, rho, stricter, sharp) for sharp in forms],
        "ρ-risk, above the best worst case": [bounds.rerm(capacity, rho, sharp) for sharp in forms],
        "ρ-risk, with no training error": [bounds.rerm(capacity, rho, realizable=True)],
    }


def _tolerant(capacity: Capacity, dimension: int, gamma: float, norm: float, nice: bool) -> Groups:
    from withstand import bounds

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
    from withstand import bounds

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


def _show(answer: dict[str, Any]) -> None:
    from rich.console import Console
    from rich.table import Table

    error, rows, audit = answer["error"], answer["rows"], answer["audit"]
    table = Table("", "Source", box=None, pad_edge=False)
    held_out = ["  Audit of one model", "Exact binomial"]
    if error is not None:
        table.add_column(f"Rows for\n{error:g}", justify="right", no_wrap=True)
        held_out.append(f"{audit['rows_needed']:,}")
    if rows is not None:
        table.add_column(f"Excess at\n{rows:,}", justify="right", no_wrap=True)
        held_out.append(f"±{audit['half_width']:.3g}")
    for group, members in groupby(answer["guarantees"], key=lambda figures: figures["group"]):
        table.add_row(group, style="bold")
        for figures in members:
            table.add_row(*_cells(figures))
    table.add_row("Any accuracy, from held-out rows", style="bold")
    table.add_row(*held_out)

    console = Console(markup=False, highlight=False)
    console.print(f"Class: {answer['class']} (VC dimension at most {answer['vc']:,})")
    console.print(f"Confidence: {100 * answer['confidence']:g}% for each line")
    console.print(table, "", *_notes(answer), sep="\n")


def _cells(figures: dict[str, Any]) -> list[str]:
    cells = [f"  {figures['name']}", figures["source"]]
    if figures.get("log10_rows_needed", 0) is None:
        cells.append("too many")
    elif "rows_needed" in figures:
        small = figures["log10_rows_needed"] < 8
        cells.append(f"{figures['rows_needed']:,}" if small else _number(figures["log10_rows_needed"]))
    if "excess" in figures:
        cells.append("vacuous" if figures["vacuous"] else f"{figures['excess']:.3g}")
    return cells


def _notes(answer: dict[str, Any]) -> list[str]:
    notes = []
    if "log10_least_rho" in answer:
        least = answer["log10_least_rho"]
        reached = f"ρ ≈ {_number(least)}" if least < 0 else "no ρ below 1"
        notes.append(f"With {answer['rows']:,} rows, RERM has an excess of {answer['error']:g} at {reached}.")
    return [
        *notes,
        "A comparison with the best model assumes an exact minimiser.",
        "--explain states each claim in full, with its assumptions.",
    ]


def _number(log10_value: float) -> str:
    from withstand.bounds.logs import scientific

    return scientific(log10_value * math.log(10))
