"""`withstand train`: a robust model from a labelled table, audited on rows that it did not see."""

from dataclasses import dataclass
from typing import Annotated, Literal

import typer

from withstand.cli import console, options
from withstand.cli.options import MODEL, option
from withstand.cli.outputs import HELD_OUT, MODEL_FILE, REPORTS, check_writable
from withstand.errors import InputError


@dataclass(frozen=True)
class Learning:
    """Which model to train, and on what."""

    learner: Annotated[
        Literal["boosting", "tree", "linear", "perturb-and-smooth", "compression"],
        option(MODEL, "boosting, tree, linear, perturb-and-smooth or compression.", metavar="NAME"),
    ] = "boosting"
    worst_case: Annotated[bool, option(MODEL, "Train for the worst case, not for --rho.", "--worst-case")] = (
        False
    )
    gamma: Annotated[
        float | None,
        option(
            MODEL, "Train on a set 1 + γ times as large.", show_default="1 for the last two learners, else 0"
        ),
    ] = None
    base: Annotated[
        Literal["boosting", "tree", "linear"] | None,
        option(MODEL, "What perturb-and-smooth or compression is built on.", show_default="tree; linear"),
    ] = None
    copies: Annotated[
        int | None, option(MODEL, "Perturbed copies of each row, for perturb-and-smooth.", show_default="20")
    ] = None
    holdout: Annotated[float, option(MODEL, "The share of the rows that is kept for the audit.")] = 0.25


@options.reads_table
@options.audits
@options.group("learning", Learning)
def train(
    context: typer.Context,
    data: options.Data,
    target: options.Target,
    out: options.Folder,
    radius: options.Radius = None,
    spec: options.Spec = None,
    *,
    learning: Learning,
    auditing: options.Auditing,
    reading: options.Reading,
) -> None:
    """Train a robust model, and audit it on held-out rows beside an ordinary one and the majority class.

    Example: withstand train parts.csv --target grade --radius 5%range --rho 0.01 --out run
    """
    from withstand.cli.auditor import Auditor
    from withstand.cli.radius import Request
    from withstand.cli.training import run
    from withstand.data.tables.formats import open_table

    request = Request.of(radius, spec)
    if request is None:
        raise InputError("say how far the inputs may be off: give --radius, such as 5%range, or --spec")
    check_writable(out, [*REPORTS, MODEL_FILE, HELD_OUT], [data, spec])
    with console.working() as stdout:
        run(open_table(data, reading), target, request, learning, Auditor(auditing, context.obj, stdout), out)
