"""`withstand audit`: how a saved model stands up on labelled rows."""

from typing import Annotated

import typer

from withstand.cli import console, options
from withstand.data.tables.reading import Reading
from withstand.errors import InputError
from withstand.workflows.outputs import REPORTS, check_writable
from withstand.workflows.settings import Auditing, Images, Question

LargestScale = Annotated[
    bool,
    options.option(
        options.AUDIT,
        "Find the largest multiple of the errors at which each --require is shown.",
        "--largest-scale",
    ),
]


@options.reads_images
@options.reads_table
@options.audits
@options.asks
def audit(
    context: typer.Context,
    model: options.ModelFile,
    data: options.Data,
    target: options.KnownTarget = None,
    out: options.OptionalFolder = None,
    radius: options.Radius = None,
    spec: options.Spec = None,
    allow_pickle: options.AllowPickle = False,
    classes: options.Classes = None,
    scheduler: options.Scheduler = None,
    largest_scale: LargestScale = False,
    *,
    question: Question,
    auditing: Auditing,
    reading: Reading,
    images: Images,
) -> None:
    """Audit a saved model on rows that it was not trained on.

    Example: withstand audit model.json test.csv --target grade --radius 2% --require 'probabilistic>=0.85'
    """
    from withstand.data.tables.formats import open_table
    from withstand.storage.opening import open_model
    from withstand.workflows.auditor import Auditor, audit_models
    from withstand.workflows.networks import audit_network, is_network
    from withstand.workflows.radius import Request

    if out is not None:
        check_writable(out, REPORTS, [model, data, spec])
    with console.working():
        if is_network(model, data):
            if auditing.by is not None or scheduler is not None or reading != Reading():
                raise InputError(
                    "--by, --scheduler and the options for reading a table do not apply to a network"
                )
            if spec is not None:
                raise InputError(
                    "--spec names a table's columns: for a network, give --radius, --sigma or a warp"
                )
            auditor = Auditor(
                auditing, out, context.obj, console.progress, question=question, largest_scale=largest_scale
            )
            finished = audit_network(model, data, images, auditor, radius, target, classes, allow_pickle)
        else:
            for name in (name for name, value in vars(images).items() if value is not None):
                raise InputError(f"--{name} is for an exported network and an .npz file, not for a table")
            request, contents = Request.of(radius, spec), open_model(model, allow_pickle, classes)
            auditor = Auditor(
                auditing,
                out,
                context.obj,
                console.progress,
                contents.rho,
                question=question,
                largest_scale=largest_scale,
            )
            table = open_table(data, reading)
            finished = audit_models([(model, contents)], table, target, request, auditor, scheduler)
    console.deliver(finished)
