"""`withstand predict`: each row's label, and how firmly it holds."""

from pathlib import Path
from typing import Annotated

from withstand.cli import console, options
from withstand.cli.options import AUDIT, option
from withstand.data.tables.reading import Reading
from withstand.errors import InputError
from withstand.workflows.outputs import check_writable


@options.reads_table
def predict(
    model: options.ModelFile,
    data: options.Data,
    out: Annotated[Path, option(None, "The CSV file to write, with a row for each row.", metavar="FILE")],
    keep: Annotated[
        list[str] | None, option(None, "Copy a column, such as an identifier. Repeatable.", metavar="COL")
    ] = None,
    radius: options.Radius = None,
    spec: options.Spec = None,
    allow_pickle: options.AllowPickle = False,
    classes: options.Classes = None,
    threshold: Annotated[float | None, options.THRESHOLD] = None,
    within: Annotated[float | None, options.WITHIN] = None,
    draws: Annotated[
        int | None,
        option(AUDIT, "For a row whose error mass is sampled.", show_default="10,000; 200 if smoothed"),
    ] = None,
    alpha: options.Alpha = 0.001,
    budget: options.Budget = 1.0,
    brief: Annotated[
        bool, option(AUDIT, "Leave out the safe scale, which takes longest.", "--brief")
    ] = False,
    seed: options.Seed = 0,
    jobs: options.Jobs = 1,
    scheduler: options.Scheduler = None,
    rho: Annotated[float | None, option(AUDIT, "Follow each error mass down to this, such as 1e-9.")] = None,
    *,
    reading: Reading,
) -> None:
    """Predict each row's label, and say whether a perturbation can change it, and how often one does.

    Example: withstand predict run/model.withstand new.csv --keep serial --out predictions.csv
    """
    from withstand.data.tables.formats import open_table
    from withstand.storage.opening import open_model
    from withstand.workflows.cluster import workers
    from withstand.workflows.labelling import Labelling, label_table
    from withstand.workflows.radius import Request

    if out.suffix.lower() in (".parquet", ".xlsx", ".gz", ".tsv", ".json"):
        raise InputError(f"predictions are written as CSV, so --out cannot be a {out.suffix} file")
    check_writable(out.parent, [out.name], [model, data, spec])
    request, contents = Request.of(radius, spec), open_model(model, allow_pickle, classes)
    table = open_table(data, reading)
    with console.working(), workers(scheduler, jobs) as threads:
        settings = Labelling(draws, alpha, budget, seed, threads, brief, threshold, within, rho)
        notes, warnings = label_table(contents, table, request, out, keep or [], settings, console.progress)
    console.tell(notes, warnings)
