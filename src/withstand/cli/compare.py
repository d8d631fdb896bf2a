"""`withstand compare`: whether one saved model is really better than another."""

from typing import TYPE_CHECKING

import typer

from withstand.cli import console, options
from withstand.cli.outputs import REPORTS, check_writable
from withstand.errors import InputError

if TYPE_CHECKING:
    from withstand.cli.inputs import Inputs
    from withstand.cli.radius import Request
    from withstand.perturbations.base import Perturbation


@options.reads_table
@options.audits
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
    auditing: options.Auditing,
    reading: options.Reading,
) -> None:
    """Audit two models on the same rows, and give their paired differences with limits.

    Both get one perturbation: that of the options, or else the one that a model remembers.
    --require is about the first.

    Example: withstand compare run/model.withstand old.json run/held_out.csv
    """
    from withstand.cli.auditor import Auditor
    from withstand.cli.cluster import workers
    from withstand.cli.inputs import Inputs
    from withstand.cli.model_files import file_hash, open_model
    from withstand.cli.radius import Request
    from withstand.data.tables.formats import open_table

    if out is not None:
        check_writable(out, REPORTS, [first, second, data, spec])
    with console.working() as stdout:
        request, table = Request.of(radius, spec), open_table(data, reading)
        models = [open_model(path, allow_pickle, classes, strict=False) for path in (first, second)]
        rho = models[0].rho if models[0].rho is not None else models[1].rho
        auditor = Auditor(auditing, context.obj, stdout, rho)
        auditor.notes += table.notes
        target = target or models[0].target or models[1].target
        inputs = [Inputs.labelled(contents, table, target, auditing.by) for contents in models]
        names = [path.name if first.name != second.name else str(path) for path in (first, second)]
        hashes = {"data": file_hash(data), "model": file_hash(first), "second model": file_hash(second)}
        cases = zip(inputs, _perturbations(inputs, request), names, strict=True)
        with workers(scheduler, auditing.jobs) as auditor.keywords["n_jobs"]:
            ours, theirs = (auditor.audit_file(*case, hashes["data"], one_of_several=True) for case in cases)
            auditor.deliver(ours, out, hashes, name=names[0], baselines={names[1]: theirs})


def _perturbations(inputs: list["Inputs"], request: "Request | None") -> list["Perturbation"]:
    """The same perturbation, for each model. One that comes from a model's file needs the same columns in both."""
    if request is not None and request.unit != "%range":
        return [each.perturbation(request) for each in inputs]
    if inputs[0].sources != inputs[1].sources:
        raise InputError(
            "the models take different columns, or take them in another order: give --spec, or a --radius that "
            "is not a share of the range"
        )
    # LightGBM stores names without their spaces and takes them either way, so it is the one to follow.
    leader, follower = sorted(
        inputs,
        key=lambda each: (
            each.contents.perturbation is None,
            all(" " not in str(c.name) for c in each.columns),
        ),
    )
    for own, other in zip(follower.columns, leader.columns, strict=True):
        own.name = other.name
    return [leader.perturbation(request)] * 2
