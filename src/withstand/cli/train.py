"""`withstand train`: a robust model from a labelled table, audited on rows that it did not see."""

import typer

from withstand.cli import console, options
from withstand.cli.options import MODEL, option
from withstand.data.tables.reading import Reading
from withstand.errors import InputError
from withstand.workflows.outputs import HELD_OUT, REPORTS, check_writable
from withstand.workflows.settings import Auditing, Learning, Question


@options.reads_table
@options.audits
@options.group(
    "learning",
    Learning,
    learner=option(MODEL, "boosting, tree, linear, perturb-and-smooth or compression.", metavar="NAME"),
    worst_case=option(MODEL, "Train for the worst case, not for --rho.", "--worst-case"),
    gamma=option(
        MODEL,
        "Train on a set 1 + γ times as large.",
        metavar="G",
        show_default="auto for the last two learners, else 0",
    ),
    base=option(
        MODEL,
        "What perturb-and-smooth or compression is built on.",
        show_default="chosen on the training rows",
    ),
    copies=option(
        MODEL, "Perturbed copies of each row, if perturb-and-smooth fits draws.", show_default="20"
    ),
    holdout=option(MODEL, "The share of the rows that is kept for the audit."),
    class_weight=option(
        MODEL, "balanced, or what a row of each class weighs: bad=5,good=1.", metavar="WEIGHTS"
    ),
    threshold=option(
        MODEL, "Train to decide for the second class, in sorted order, from this probability on.", metavar="P"
    ),
    max_clean_loss=option(
        MODEL,
        "Give up at most this much of ordinary boosting's clean accuracy: 0.01 is a point.",
        metavar="L",
    ),
)
def train(
    context: typer.Context,
    data: options.Data,
    target: options.Target,
    out: options.Folder,
    radius: options.Radius = None,
    spec: options.Spec = None,
    *,
    learning: Learning,
    auditing: Auditing,
    reading: Reading,
) -> None:
    """Train a robust model, and audit it on held-out rows beside an ordinary one and the majority class.

    Example: withstand train parts.csv --target grade --radius 5%range --rho 0.01 --out run
    """
    from withstand.data.tables.formats import open_table
    from withstand.storage.opening import MODEL_FILE
    from withstand.workflows import training
    from withstand.workflows.auditor import Auditor
    from withstand.workflows.radius import Request

    request = Request.of(radius, spec)
    if request is None:
        raise InputError("say how far the inputs may be off: give --radius, such as 5%range, or --spec")
    check_writable(out, [*REPORTS, MODEL_FILE, HELD_OUT], [data, spec])
    with console.working():
        table, question = open_table(data, reading), Question(learning.threshold)
        auditor = Auditor(auditing, out, context.obj, console.progress, question=question)
        finished = training.train(table, target, request, learning, auditor)
    console.deliver(finished)
