"""Model files: a zip of JSON and NumPy arrays, which runs no code on loading."""

from os import PathLike
from pathlib import Path
from typing import Any

from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from withstand.errors import InputError
from withstand.models.importers import onnx
from withstand.perturbations.base import Perturbation, check_perturbation
from withstand.storage import archive
from withstand.storage.contents import Contents
from withstand.storage.opening import read_model

__all__ = ["load", "save"]


def save(model: Any, path: str | PathLike[str], perturbation: Perturbation | None = None) -> None:
    """Write a fitted model to a file that runs no code on loading.

    The file remembers the model's columns and its perturbation, so that ``withstand audit`` and
    ``withstand predict`` need neither. A failure leaves an earlier file whole.

    Parameters
    ----------
    model : estimator
        One of withstand's, or an estimator or Pipeline of scikit-learn or a boosting library. One that holds a
        Python function or a class of your own is refused.
    path : str or path
        The file to write, by custom ending in ``.withstand``.
    perturbation : Perturbation, optional
        For a model that has none of its own.

    Examples
    --------
    >>> import withstand as ws
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[-1.0], [1.0]], ["low", "high"])  # splits at 0
    >>> ws.save(model, "model.withstand", ws.Box(0.1))
    >>> ws.load("model.withstand").predict([[2.0]]).tolist()
    ['high']
    """
    if perturbation is not None:
        check_perturbation(perturbation)
    if isinstance(model, str | PathLike):
        raise InputError("save takes the model first, and then the path")
    if onnx.IMPORTER.matches(model):  # copying a session's state would end the process
        raise InputError("an ONNX model has a file of its own, which load opens: write it with onnx.save")
    if hasattr(model, "fit"):
        try:
            check_is_fitted(model)
        except NotFittedError:
            raise InputError(f"this {type(model).__name__} is not fitted: call fit before save") from None
    archive.write(Contents(model, perturbation), Path(path))


def load(path: str | PathLike[str], *, allow_pickle: bool = False) -> Any:
    """The model in any file that the commands open.

    Parameters
    ----------
    path : str or path
        A file that `save` or ``withstand train`` wrote, XGBoost's JSON or UBJ, LightGBM's text, CatBoost's cbm or
        JSON, or ONNX.
    allow_pickle : bool, default False
        Also open a pickle, a joblib file or a PyTorch ``.pt2``. These can run any code as they load.

    Returns
    -------
    object
        The model, which `audit` takes.

    Examples
    --------
    >>> import withstand as ws
    >>> ws.save(ws.RobustTreeClassifier(ws.Box(0.1)).fit([[0.0], [1.0]], ["low", "high"]), "tree.withstand")
    >>> ws.load("tree.withstand").perturbation
    Box(radius=0.1)
    """
    contents = read_model(Path(path), allow_pickle)
    if contents.seen is not None:
        contents.model._seen_rows = contents.seen  # by which an audit notices training rows
    return contents.model
