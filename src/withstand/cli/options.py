"""The options that several commands share. Nothing heavy is imported, so that `--help` stays quick."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from withstand.data.tables.reading import Reading
from withstand.workflows.settings import Auditing, Images, Question

PERTURBATION, MODEL, AUDIT = "How far the inputs may be off", "The model", "The audit"
RUNNING, TABLE, IMAGES = (
    "Running",
    "Reading the table",
    "Networks and images (MODEL.pt2 or MODEL.onnx, and DATA.npz)",
)


def option(panel: str | None, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **more)


Data = Annotated[
    Path, typer.Argument(help="A table: CSV or TSV (gzipped too), Parquet, xlsx, ARFF or LIBSVM.")
]
ModelFile = Annotated[
    Path, typer.Argument(help="A model.withstand, or a saved XGBoost, LightGBM, CatBoost or ONNX model.")
]
Target = Annotated[str, option(None, "The column of labels.", metavar="COL")]
KnownTarget = Annotated[
    str | None, option(None, "The column of labels, unless the model remembers it.", metavar="COL")
]
Folder = Annotated[Path, option(None, "The folder to write to.", metavar="DIR")]
OptionalFolder = Annotated[Path | None, option(None, "The folder to write the reports to.", metavar="DIR")]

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

_SEED = option(RUNNING, "The same seed gives the same results.", min=0, max=2**32 - 1)
_JOBS = option(RUNNING, "Threads, or -1 for one on each core. Results do not depend on it.")
_ALPHA = option(AUDIT, "How often a sampled statement about one row may be wrong.")
_BUDGET = option(AUDIT, "Multiplies the effort on a row before it is given up as unknown.")
Seed = Annotated[int, _SEED]
Jobs = Annotated[int, _JOBS]
Alpha = Annotated[float, _ALPHA]
Budget = Annotated[float, _BUDGET]
Scheduler = Annotated[
    str | None, option(RUNNING, "Run on the Dask cluster that has this scheduler.", metavar="ADDRESS")
]

Command = Callable[..., None]


def group(name: str, settings: type, **flags: Any) -> Callable[[Command], Command]:
    """A decorator that offers each field of a dataclass as its flag, and passes the whole as `name`."""
    fields = [
        field.replace(kind=field.KEYWORD_ONLY, annotation=Annotated[field.annotation, flags[field.name]])
        for field in inspect.signature(settings).parameters.values()
    ]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_options(**given: Any) -> None:
            chosen = settings(**{field.name: given.pop(field.name) for field in fields})
            command(**given, **{name: chosen})

        parameters = [each for each in inspect.signature(command).parameters.values() if each.name != name]
        with_options.__signature__ = inspect.Signature(parameters + fields)  # type: ignore[attr-defined]
        with_options.__annotations__ = {each.name: each.annotation for each in parameters + fields}
        return with_options

    return decorate


reads_table = group(
    "reading",
    Reading,
    header=option(
        TABLE,
        "The file has no names: call its columns column1, column2, ….",
        " /--no-header",
        show_default=False,
    ),
    drop=option(TABLE, "Leave a column out. Repeatable.", metavar="COL"),
    text=option(TABLE, "Read a column as categories. Repeatable.", metavar="COL"),
    separator=option(TABLE, "One character, 'tab' or 'space'.", show_default="detected", metavar="CHAR"),
    decimal=option(TABLE, "The decimal mark.", show_default="detected"),
    encoding=option(TABLE, "Such as cp1252, for a file that is not Unicode.", metavar="NAME"),
    sheet=option(TABLE, "Of an xlsx file.", show_default="the first", metavar="NAME"),
)


audits = group(
    "auditing",
    Auditing,
    rho=option(
        AUDIT,
        "A row is robust if at most this share of its perturbations fail: 0.01, or 1e-9.",
        show_default="0.01",
    ),
    require=option(
        AUDIT, "Exit with 1 unless the lower limit meets this: 'probabilistic>=0.85'.", metavar="RULE"
    ),
    by=option(AUDIT, "Add the figures for each value of a column.", metavar="COL"),
    confidence=option(AUDIT, "The chance that each interval holds."),
    draws=option(AUDIT, "The most draws for one row.", show_default="10,000 or 100/rho"),
    alpha=_ALPHA,
    budget=_BUDGET,
    brief=option(AUDIT, "Leave the curve, the sweep and the columns to blame out of the report.", "--brief"),
    seed=_SEED,
    jobs=_JOBS,
    as_json=option(None, "Print report.json in place of the table.", "--json"),
)
QUESTION = "What counts as a failure"
THRESHOLD = option(
    QUESTION, "Decide for the second class where its probability is at least this.", metavar="P"
)
WITHIN = option(
    QUESTION,
    "A prediction or probability must stay within this of its target or, with none, of itself.",
    metavar="D",
)
asks = group(
    "question",
    Question,
    threshold=THRESHOLD,
    within=WITHIN,
    unlabelled=option(
        QUESTION, "There are no labels: each row's decision must stay as it is.", "--unlabelled"
    ),
)
reads_images = group(
    "images",
    Images,
    bounds=option(IMAGES, "Clip the perturbed values, such as to 0,1.", metavar="LOW,HIGH"),
    norm=option(IMAGES, "Make --radius that of a ball in this norm.", metavar="P"),
    sigma=option(IMAGES, "Gaussian noise, in place of --radius.", metavar="S"),
    rotation=option(IMAGES, "Turn by up to this many degrees.", metavar="DEGREES"),
    shift=option(IMAGES, "Move by up to this many pixels along each axis.", metavar="PIXELS"),
    brightness=option(IMAGES, "Add or take up to this much from all values.", metavar="B"),
    contrast=option(IMAGES, "Multiply the contrast by exp(-C) to exp(C).", metavar="C"),
    certify=option(
        IMAGES,
        "Also certify the network smoothed by --sigma, on this many draws a row.",
        metavar="DRAWS",
        min=1,
    ),
    resume=option(IMAGES, "With --certify, keep the rows that the log has already.", "--resume"),
    divide=option(IMAGES, "Divide the file's values first, such as by 255.", metavar="D"),
    shape=option(IMAGES, "Of an image, if the rows are flat: 28,28.", metavar="H,W"),
    rows=option(IMAGES, "Take a random sample of this many rows.", metavar="N", min=1),
)
