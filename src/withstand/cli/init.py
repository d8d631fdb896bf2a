"""`withstand init`: a perturbation file to start from."""

from pathlib import Path
from typing import Annotated

import typer

from withstand.cli import console, options
from withstand.data.tables.reading import Reading
from withstand.errors import InputError, listing
from withstand.files import staged


@options.reads_table
def init(
    data: options.Data,
    target: options.Target,
    out: Annotated[Path | None, options.option(None, "Write a new file instead.", metavar="FILE")] = None,
    *,
    reading: Reading,
) -> None:
    """Print a perturbation file to edit, with a rule for each column.

    Example: withstand init parts.csv --target grade > parts.toml
    """
    from withstand.data.tables.formats import open_table
    from withstand.data.tables.labelled import Labelled
    from withstand.workflows.draft import draft_rules

    if out is not None and out.exists():
        raise InputError(f"{out} exists, and may hold your edits: delete it, or give another --out")
    table = open_table(data, reading)
    with console.progress(f"Reading {data.name}", 1.0) as meter:
        labelled = Labelled.read(table, target, meter.reach)
    identifiers = labelled.identifiers()
    document = draft_rules(labelled, identifiers).encode()  # TOML is UTF-8, whatever the locale
    if out is None:
        typer.echo(document, nl=False)
    else:
        with staged(out.parent) as scratch:
            (scratch / out.name).write_bytes(document)
    advice = f"These columns look like identifiers; --drop leaves one out: {listing(identifiers)}"
    console.tell(labelled.table.notes, [advice] if identifiers else [])
