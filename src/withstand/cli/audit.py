"""`withstand audit`: how a saved model stands up on labelled rows."""

from pathlib import Path
from typing import Any

import typer

from withstand.cli import console, options
from withstand.cli.images import ImageOptions, audit_images, is_network, reads_images
from withstand.cli.outputs import REPORTS, check_writable
from withstand.errors import InputError


@reads_images
@options.reads_table
@options.audits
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
    *,
    auditing: options.Auditing,
    reading: options.Reading,
    images: ImageOptions,
) -> None:
    """Audit a saved model on rows that it was not trained on.

    Example: withstand audit model.json test.csv --target grade --radius 2% --require 'probabilistic>=0.85'
    """
    from withstand.cli.auditor import Auditor
    from withstand.cli.cluster import workers
    from withstand.cli.inputs import Inputs
    from withstand.cli.model_files import file_hash, open_model
    from withstand.cli.radius import Request
    from withstand.data.tables.formats import open_table

    if out is not None:
        check_writable(out, REPORTS, [model, data, spec])
    with console.working() as stdout:
        if is_network(model, data):
            if auditing.by is not None or scheduler is not None or reading != options.Reading():
                raise InputError(
                    "--by, --scheduler and the options for reading a table do not apply to a network"
                )
            if images.certify is not None and out is None:
                raise InputError("--certify writes files, so it needs --out")
            auditor = Auditor(auditing, context.obj, stdout)
            choices: dict[str, Any] = {"radius": radius, "spec": spec, "target": target, "classes": classes}
            result = audit_images(
                model,
                data,
                images,
                out=out or Path(),
                allow_pickle=allow_pickle,
                **choices | auditor.keywords,
            )
            auditor.deliver(
                result, out, name=model.name, hashes={"data": file_hash(data), "model": file_hash(model)}
            )
            return
        images.refuse_for_tables()
        request, contents = Request.of(radius, spec), open_model(model, allow_pickle, classes)
        auditor, table = Auditor(auditing, context.obj, stdout, contents.rho), open_table(data, reading)
        inputs = Inputs.labelled(contents, table, target, auditing.by)
        perturbation = inputs.perturbation(request)
        hashes = {"data": file_hash(data), "model": file_hash(model)}
        auditor.notes += table.notes
        with workers(scheduler, auditing.jobs) as auditor.keywords["n_jobs"]:
            result = auditor.audit_file(inputs, perturbation, model.name, hashes["data"])
            auditor.deliver(result, out, name=model.name, hashes=hashes)
