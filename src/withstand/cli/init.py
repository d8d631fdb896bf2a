"""`withstand init`: a perturbation file to start from."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from withstand.cli import console, options
from withstand.data.tables.reading import Reading
from withstand.errors import InputError, listing
from withstand.files import staged


@options.reads_table
def init(
    data: Annotated[
        Path | None, typer.Argument(help="A labelled table. With --repeats, it may be left out.")
    ] = None,
    target: Annotated[str | None, options.option(None, "The column of labels.", metavar="COL")] = None,
    out: Annotated[Path | None, options.option(None, "Write a new file instead.", metavar="FILE")] = None,
    repeats: Annotated[
        Path | None,
        options.option(None, "Repeated readings of some parts, to take the noise from.", metavar="FILE"),
    ] = None,
    by: Annotated[
        str | None, options.option(None, "The column of --repeats that names the part.", metavar="COL")
    ] = None,
    *,
    reading: Reading,
) -> None:
    """Print a perturbation file to edit, with a rule for each column.

    Example: withstand init parts.csv --target grade > parts.toml
    """
    from withstand.data.tables.formats import open_table
    from withstand.data.tables.labelled import Labelled
    from withstand.workflows.draft import draft_rules
    from withstand.workflows.repeats import Repeats

    if (repeats is None) != (by is None):
        raise InputError(
            "--repeats and --by go together: the file of readings, and its column that names the part"
        )
    if data is None and repeats is None:
        raise InputError("give a table and its --target, or --repeats and --by")
    if data is not None and target is None:
        raise InputError("give --target, the column of labels")
    if out is not None and out.exists():
        raise InputError(f"{out} exists, and may hold your edits: delete it, or give another --out")
    labelled = readings = None
    if data is not None and target is not None:
        table = open_table(data, reading)
        with console.progress(f"Reading {data.name}", 1.0) as meter:
            labelled = Labelled.read(table, target, meter.reach)
        reading = replace(reading, drop=None, text=None, sheet=None)  # those name parts of that table
    if repeats is not None and by is not None:
        readings = Repeats.read(open_table(repeats, reading), by, target)
    identifiers = labelled.identifiers() if labelled else []
    document = draft_rules(labelled, identifiers, readings).encode()  # TOML is UTF-8, whatever the locale
    if out is None:
        typer.echo(document, nl=False)
    else:
        with staged(out.parent) as scratch:
            (scratch / out.name).write_bytes(document)
    advice = f"These columns look like identifiers; --drop leaves one out: {listing(identifiers)}"
    notes = [note for each in (labelled, readings) if each for note in each.table.notes]
    console.tell(notes, [advice] if identifiers else [])
