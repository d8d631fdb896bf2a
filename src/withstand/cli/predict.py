"""`withstand predict`: each row's label, and how firmly it holds."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from withstand.cli import console, options
from withstand.cli.options import AUDIT, option
from withstand.cli.outputs import check_writable
from withstand.errors import InputError
from withstand.files import staged, write_csv

if TYPE_CHECKING:
    from withstand.cli.inputs import Inputs
    from withstand.cli.judge import Judge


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
    *,
    reading: options.Reading,
) -> None:
    """Predict each row's label, and say whether a perturbation can change it, and how often one does.

    Example: withstand predict run/model.withstand new.csv --keep serial --out predictions.csv
    """
    from withstand.cli.cluster import workers
    from withstand.cli.inputs import Inputs
    from withstand.cli.judge import Judge
    from withstand.cli.model_files import open_model
    from withstand.cli.radius import Request
    from withstand.data.tables.formats import open_table

    if out.suffix.lower() in (".parquet", ".xlsx", ".gz", ".tsv", ".json"):
        raise InputError(f"predictions are written as CSV, so --out cannot be a {out.suffix} file")
    check_writable(out.parent, [out.name], [model, data, spec])
    request, contents = Request.of(radius, spec), open_model(model, allow_pickle, classes)
    table = open_table(data, reading)
    kept = [table.find(name) for name in keep or ()]
    inputs = Inputs(contents, table, None, kept)
    perturbation = inputs.perturbation(request)
    with console.working(), workers(scheduler, jobs) as threads:
        verdicts = _write(
            out, inputs, kept, Judge(contents.model, perturbation, draws, alpha, budget, seed, threads, brief)
        )
    counts = "".join(f", {count:,} {verdict}" for verdict, count in sorted(verdicts.items()) if verdict)
    console.tell([*table.notes, f"Wrote {out}: {verdicts.total():,} rows{counts}."], inputs.warnings())


def _write(out: Path, inputs: "Inputs", kept: list[str], judge: "Judge") -> Counter[Any]:
    """Write the file a block at a time, and count the verdicts."""
    verdicts: Counter[Any] = Counter()
    with (
        console.progress("Predicting") as meter,
        staged(out.parent) as scratch,
        (scratch / out.name).open("w", encoding="utf-8", newline="") as file,
    ):
        for block, frame in inputs.blocks(meter):
            first_row = verdicts.total()
            findings = judge.findings(frame, inputs.predictions(frame), first_row, meter.advance)
            for position, name in enumerate(dict.fromkeys(kept)):
                findings.insert(position, f"input_{name}" if name in findings else name, block.columns[name])
            write_csv(findings, file, header=first_row == 0)
            verdicts.update(findings["verdict"])
    return verdicts
