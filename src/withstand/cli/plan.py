"""`withstand plan`: the guarantees that apply to a problem, side by side."""

import json
import math
from itertools import groupby
from typing import Annotated, Any

import typer

from withstand.workflows.settings import ModelClass

_CLASS, _PERTURBATION, _QUESTION = "The class of models", "The perturbation", "The question"


def _option(text: str, panel: str) -> Any:
    return typer.Option(help=text, rich_help_panel=panel)


def plan(
    model: Annotated[
        ModelClass | None, _option("The class to learn; linear unless --vc is given.", _CLASS)
    ] = None,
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
    question = {name: value for name, value in locals().items() if name not in ("explain", "as_json")}
    from withstand.workflows import planning

    answer, guarantees = planning.plan(**question)
    if as_json:
        print(json.dumps(answer, indent=2, allow_nan=False))
        return
    _show(answer)
    if explain:
        for guarantee in guarantees:
            print(f"\n{guarantee.describe(rows, 1 - confidence)}")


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
