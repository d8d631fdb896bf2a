"""Opening a model file of any kind. Its first bytes say which."""

import re
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from withstand.arrays import Labels
from withstand.data.inputs import Signature
from withstand.errors import InputError, failure_named, listing
from withstand.extras import extras_named, optional
from withstand.models import importers
from withstand.models.black_box import classes_of
from withstand.models.geometry import Geometry
from withstand.models.importers.registry import geometry_of
from withstand.storage import archive
from withstand.storage.contents import Contents

MODEL_FILE = "model.withstand"  # what `train` calls it
# Pickle's own mark, and those of the compressors that joblib offers.
_PICKLED = (b"\x80", b"\x78", b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x5d\x00", b"\x04\x22\x4d\x18")
_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib")


def open_model(path: Path, allow_pickle: bool, classes: str | None = None, strict: bool = True) -> Contents:
    """The model, with its perturbation if it has one.

    `classes` renames the classes 0, 1, and so on. Unless `strict`, a model that has labels of its own keeps them.
    """
    contents = read_model(path, allow_pickle)
    contents.model = importers.as_classifier(contents.model)
    if not (hasattr(contents.model, "predict") or callable(contents.model)):
        raise InputError(f"{path} holds a {type(contents.model).__name__}, which is not a model")
    if contents.perturbation is None:  # not a Pipeline's last step's, whose units are those after the scalers
        contents.perturbation = getattr(contents.model, "perturbation", None)
    own = np.asarray(_classes_of(contents.model, ())).tolist()
    if classes is not None and (strict or own == list(range(len(own)))):
        contents.model = Relabelled(contents.model, [label.strip() for label in classes.split(",")])
    return contents


def read_model(path: Path, allow_pickle: bool) -> Contents:
    """A file's contents, with the model as its own library gives it."""
    if (path / MODEL_FILE).is_file():
        raise InputError(f"{path} is a folder: the model is {path / MODEL_FILE}")
    if not path.is_file():
        raise InputError(f"there is no model file {path}")
    archive.check_size(path, path.stat().st_size)
    with path.open("rb") as file:
        start = file.read(256)
    if not start:
        raise InputError(f"{path} is empty")
    suffix = path.suffix.lower()
    consent = "give --allow-pickle, or in Python allow_pickle=True, if you trust it"
    if suffix == ".pt2":
        if not allow_pickle:
            raise InputError(f"PyTorch loads {path} with pickle, which can run any code: {consent}")
        optional("torch", "an exported network")
        from withstand.storage.exported import load_exported

        return Contents(load_exported(path))
    if start.startswith(_PICKLED) or (suffix in _PICKLE_SUFFIXES and not start.startswith(b"PK")):
        if not allow_pickle:
            raise InputError(
                f"{path} is not a withstand model file but a pickle, which can run any code: {consent}"
            )
        with failure_named(path, "a pickle"), extras_named("it"):
            return Contents(joblib.load(path))
    if start.startswith(b"PK") or suffix == ".withstand":
        return archive.read(path)
    for importer in importers.IMPORTERS:
        if (model := importer.load(path, start)) is not None:
            return Contents(model)
    raise InputError(
        f"{path} is not a model file: those are withstand's own, XGBoost's JSON or UBJ, LightGBM's text, "
        "CatBoost's cbm or JSON, ONNX, and with --allow-pickle a .pkl or .joblib"
    )


def _classes_of(model: Any, default: Any) -> Any:
    classes = classes_of(model)
    return default if classes is None else classes


class Relabelled:
    """A model that predicts 0, 1, and so on, made to give the user's labels."""

    def __init__(self, model: Any, labels: list[str]) -> None:
        own = np.asarray(_classes_of(model, range(len(labels)))).tolist()
        if own != list(range(len(labels))) or len(set(labels)) < len(labels):
            raise InputError(
                f"--classes needs a label of its own for each of the classes 0, 1, and so on, but has "
                f"{listing(labels)} for {listing(own)}"
            )
        whole = all(re.fullmatch(r"-?\d{1,15}", label) for label in labels)
        self.model, self.classes_ = model, np.array(labels, dtype=np.int64 if whole else object)
        self.__name__ = type(model).__name__  # what reports call it

    def __getattr__(self, name: str) -> Any:
        if name in ("feature_names_in_", "n_features_in_", "decision_function", "predict_proba"):
            return getattr(self.model, name)
        raise AttributeError(name)

    def predict(self, X: Any) -> Labels:
        return self.classes_[np.asarray(self.model.predict(X)).astype(np.intp)]

    def _signature(self) -> Signature:
        return importers.signature_of(self.model)

    def _describe(self) -> Geometry:
        return geometry_of(self.model)
