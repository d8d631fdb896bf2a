"""The options that several commands share. Nothing heavy is imported, so that `--help` stays quick."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from withstand.cli.tables.sources import Reading

PERTURBATION, MODEL, AUDIT, RUNNING, TABLE = (
    "How far the inputs may be off",
    "The model",
    "The audit",
    "Running",
    "Reading the table",
)


def option(panel: str | None, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **more)


Data = Annotated[Path, typer.Argument(help="A table: CSV or TSV (gzipped too), Parquet or xlsx.")]
ModelFile = Annotated[Path, typer.Argument(help="A model.withstand, or a saved XGBoost or LightGBM model.")]
Target = Annotated[str, option(None, "The column of labels.", metavar="COL")]
KnownTarget = Annotated[
    str | None, option(None, "The column of labels, unless the model remembers it.", metavar="COL")
]
Folder = Annotated[Path, option(None, "The folder to write to.", metavar="DIR")]
AsJson = Annotated[bool, option(None, "Print report.json in place of the table.", "--json")]

Radius = Annotated[
    str | None,
    option(
        PERTURBATION,
        "For every numeric column: 0.5 (its units), 2% (of the reading) or 5%range (of its training range).",
        metavar="R",
    ),
]
Spec = Annotated[
    Path | None, option(PERTURBATION, "A rule for each column, as `withstand init` prints.", metavar="FILE")
]

AllowPickle = Annotated[
    bool, option(MODEL, "Load a pickle or joblib file, which can run any code.", "--allow-pickle")
]
Classes = Annotated[
    str | None,
    option(MODEL, "The labels of a model that predicts 0, 1, …, in that order.", metavar="A,B,…"),
]

Rho = Annotated[
    float | None,
    option(AUDIT, "A row is robust if at most this share of its perturbations fail.", show_default="0.01"),
]
Confidence = Annotated[float, option(AUDIT, "The chance that each interval holds.")]
Require = Annotated[
    list[str] | None,
    option(AUDIT, "Exit with 1 unless the lower limit meets this: 'probabilistic>=0.85'.", metavar="RULE"),
]
By = Annotated[str | None, option(AUDIT, "Also give the figures for each value of a column.", metavar="COL")]

Seed = Annotated[int, option(RUNNING, "The same seed gives the same results.", min=0, max=2**32 - 1)]
Jobs = Annotated[int, option(RUNNING, "Threads, or -1 for one on each core. Results do not depend on it.")]
Scheduler = Annotated[
    str | None, option(RUNNING, "Run on the Dask cluster that has this scheduler.", metavar="ADDRESS")
]

_READING = {
    "no_header": Annotated[bool, option(TABLE, "Name the columns column1, column2, ….", "--no-header")],
    "drop": Annotated[list[str] | None, option(TABLE, "Leave a column out. Repeatable.", metavar="COL")],
    "text": Annotated[
        list[str] | None, option(TABLE, "Read a column as categories. Repeatable.", metavar="COL")
    ],
    "separator": Annotated[
        str | None, option(TABLE, "One character, 'tab' or 'space'.", show_default="detected", metavar="CHAR")
    ],
    "decimal": Annotated[
        Literal[".", ","] | None, option(TABLE, "The decimal mark.", show_default="detected")
    ],
    "encoding": Annotated[
        str | None, option(TABLE, "Such as cp1252, for a file that is not Unicode.", metavar="NAME")
    ],
    "sheet": Annotated[
        str | None, option(TABLE, "Of an xlsx file.", show_default="the first", metavar="NAME")
    ],
}


def reads_table(command: Callable[..., None]) -> Callable[..., None]:
    """Offer the options for reading a table, and hand them to the command as its `reading`."""

    @functools.wraps(command)
    def with_options(**given: Any) -> None:
        settings = {name: value for name in _READING if (value := given.pop(name)) is not None}
        command(**given, reading=Reading(header=not settings.pop("no_header"), **settings))

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [each for name, each in inspect.signature(command).parameters.items() if name != "reading"]
    parameters += [
        inspect.Parameter(
            name, keyword, default=False if name == "no_header" else None, annotation=annotation
        )
        for name, annotation in _READING.items()
    ]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_options
