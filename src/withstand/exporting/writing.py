"""Writing an export, once its own runtime has read it back and given the model's answers."""

import warnings
from os import PathLike
from pathlib import Path
from typing import Any

from withstand.errors import InputError
from withstand.exporting import lightgbm, onnx, probes
from withstand.exporting.portable import Portable
from withstand.files import staged
from withstand.learners.parts.robust_classifier import RobustClassifier
from withstand.models.importers import unwrapped
from withstand.models.stock import alteration
from withstand.smoothing.base import Smoothing

_FORMATS = {".onnx": onnx.written, ".txt": lightgbm.written}


def export(model: Any, path: str | PathLike[str]) -> str:
    """Write a robust boosting, tree or linear model as a file that runs without withstand.

    ONNX Runtime or LightGBM first reads the file back, and is tried on both sides of every threshold. Unless it
    gives the same labels, and probabilities within 1e-6, nothing is written and an earlier file stays whole.

    Parameters
    ----------
    model : RobustBoostingClassifier, RobustTreeClassifier or RobustLinearClassifier
        A fitted one, or a fitted search whose best it is.
    path : str or path
        Its ending picks the format: ``.onnx``, or ``.txt`` for LightGBM's text format, which holds trees only. They
        need ``withstand[onnx]`` and ``withstand[lightgbm]``.

    Returns
    -------
    str
        What was checked, what the file takes, and what it returns.

    Examples
    --------
    >>> import withstand as ws
    >>> model = ws.RobustTreeClassifier(ws.Box(0.1)).fit([[0.0], [1.0]], ["low", "high"])
    >>> print(ws.export(model, "model.onnx"))
    Wrote model.onnx, which gave the model's answers on ...
    """
    if not isinstance(path, str | PathLike):
        raise InputError("export takes the model first, and then the path")
    path = Path(path)
    if path.suffix.lower() not in _FORMATS:
        raise InputError(
            f"cannot tell a format from {path.name!r}: end it in .onnx, or in .txt for LightGBM's"
        )
    portable = Portable.of(_learner(unwrapped(model)))
    runtime = _FORMATS[path.suffix.lower()](portable)
    tried = probes.compare(portable, runtime)
    with staged(path.parent) as scratch:
        (scratch / path.name).write_bytes(runtime.contents)
    for caution in runtime.cautions:
        warnings.warn(caution, stacklevel=2)
    return f"Wrote {path}, which gave the model's answers on {tried:,} rows around its boundaries. {runtime.usage}"


def _learner(model: Any) -> RobustClassifier:
    name = type(model).__name__
    if isinstance(model, Smoothing):
        raise InputError(
            f"a {name} cannot be exported: it predicts by a vote over noise, which neither format can hold, and its "
            "certificates are not about the model inside it"
        )
    if not isinstance(model, RobustClassifier):
        raise InputError(
            f"only withstand's boosting, tree and linear learners can be exported, and this is of the class {name}"
        )
    if cause := alteration([model], "withstand"):
        raise InputError(f"the model cannot be exported: {cause}")
    if not hasattr(model, "core_"):
        raise InputError(f"this {name} is not fitted: call fit before export")
    return model
