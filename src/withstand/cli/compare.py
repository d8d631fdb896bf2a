"""`withstand compare`: whether one saved model is really better than another."""

import typer

from withstand.cli import console, options
from withstand.data.tables.reading import Reading
from withstand.workflows.outputs import REPORTS, check_writable
from withstand.workflows.settings import Auditing, Question


@options.reads_table
@options.audits
@options.asks
def compare(
    context: typer.Context,
    first: options.ModelFile,
    second: options.ModelFile,
    data: options.Data,
    target: options.KnownTarget = None,
    out: options.OptionalFolder = None,
    radius: options.Radius = None,
    spec: options.Spec = None,
    allow_pickle: options.AllowPickle = False,
    classes: options.Classes = None,
    scheduler: options.Scheduler = None,
    *,
    question: Question,
    auditing: Auditing,
    reading: Reading,
) -> None:
    """Audit two models on the same rows, and give their paired differences with limits.

    Both get one perturbation: that of the options, or else the one that a model remembers.
    --require is about the first.

    Example: withstand compare run/model.withstand old.json run/held_out.csv
    """
    from withstand.data.tables.formats import open_table
    from withstand.storage.opening import open_model
    from withstand.workflows.auditor import Auditor, audit_models
    from withstand.workflows.radius import Request

    if out is not None:
        check_writable(out, REPORTS, [first, second, data, spec])
    with console.working():
        request, table = Request.of(radius, spec), open_table(data, reading)
        models = [(path, open_model(path, allow_pickle, classes, strict=False)) for path in (first, second)]
        rho = next((contents.rho for _, contents in models if contents.rho is not None), None)
        auditor = Auditor(auditing, out, context.obj, console.progress, rho, question=question)
        finished = audit_models(models, table, target, request, auditor, scheduler)
    console.deliver(finished)
