"""`withstand export`: a trained model as a file that runs without withstand."""

from pathlib import Path
from typing import Annotated

import typer

from withstand.cli import console, options
from withstand.workflows.outputs import check_writable


def export(
    model: Annotated[Path, typer.Argument(help="A model.withstand with a boosting, tree or linear learner.")],
    out: Annotated[
        Path, options.option(None, "The file to write: .onnx, or .txt for LightGBM's format.", metavar="FILE")
    ],
    allow_pickle: options.AllowPickle = False,
) -> None:
    """Write a trained model as ONNX or in LightGBM's format, once that runtime has given the same answers.

    Example: withstand export run/model.withstand --out model.onnx
    """
    from withstand.exporting.writing import export
    from withstand.storage.opening import read_model

    check_writable(out.parent, [out.name], [model])
    with console.working():
        summary = export(read_model(model, allow_pickle).model, out)
    console.tell([summary])
