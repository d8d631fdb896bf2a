"""Objects as JSON and arrays, and back.

A file calls a class by its bare name, which `_CLASSES` maps to today's module: nothing else can be built from
a file, and modules can move. An object is its constructor's arguments and its fitted attributes. Other
libraries' objects go through `foreign`.
"""

import dataclasses
import io
import math
from collections.abc import Callable, Mapping
from importlib import import_module
from types import FunctionType, MethodType
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from withstand.errors import InputError
from withstand.models.geometry import Ensemble, Trees, as_trees
from withstand.storage import foreign
from withstand.storage.foreign import UnknownPart as UnknownPart

_MODULES = {
    "withstand": "Ball Box Columns Empirical Finite Gaussian Hamming Warp CompressionClassifier SmoothedClassifier "
    "PerturbAndSmoothClassifier RobustBoostingClassifier RobustLinearClassifier RobustTreeClassifier",
    "withstand.losses": "Average Exponential Hinge Ramp Squared Threshold WorstCase",
    "withstand.learners.nearest_mean": "NearestMean",
    "withstand.learners.parts.encoding": "Encoding",
    "withstand.models.geometry": "Ensemble Linear Trees",
    "withstand.perturbations.cover": "FixedWarp Shift",
    "withstand.perturbations.images": "ImageWarp",
    "withstand.storage.contents": "Column Contents SeenRows",
    # These two hold other estimators and nothing else, so ours stay in our own terms inside them.
    "sklearn.frozen": "FrozenEstimator",
    "sklearn.pipeline": "Pipeline",
}
_CLASSES = {name: module for module, names in _MODULES.items() for name in names.split()}
_BLANKS = {"NA": pd.NA, "NaT": pd.NaT}


class Encoder:
    """Turns a value into JSON, and gathers the binary `members` that the JSON names."""

    def __init__(self) -> None:
        self.members: dict[str, bytes] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.bool_ | np.integer | np.floating | np.str_):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        name = type(value).__name__
        if name in _CLASSES and type(value) is _class(name):
            return self._object(value)
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        kind, content = self._tagged(value)
        return {kind: content}

    def _tagged(self, value: Any) -> tuple[str, Any]:
        if type(value) is tuple:
            return "tuple", self.encode(list(value))
        if isinstance(value, Mapping):
            return "dict", [self.encode(list(pair)) for pair in value.items()]
        if isinstance(value, np.ndarray) and value.dtype.hasobject:
            return "objects", [value.shape, self.encode(value.ravel().tolist())]
        if isinstance(value, np.ndarray):
            np.save(buffer := io.BytesIO(), value, allow_pickle=False)
            return "array", self._member("npy", buffer.getvalue())
        if isinstance(value, pd.Series):
            return "series", self.encode([value.tolist(), value.index.tolist()])
        if isinstance(value, pd.DataFrame):
            return "frame", self.encode([value.to_numpy(), value.index.tolist(), value.columns.tolist()])
        if isinstance(value, pd.CategoricalDtype):
            return "categorical", self.encode([value.categories.tolist(), value.ordered])
        if isinstance(value, np.dtype | pd.api.extensions.ExtensionDtype):
            return "dtype", str(value)
        if value is pd.NA or value is pd.NaT:
            return "blank", "NA" if value is pd.NA else "NaT"
        if isinstance(value, pd.Timestamp):
            return "timestamp", value.isoformat()
        if isinstance(value, FunctionType | MethodType):
            raise foreign.refusal([value.__qualname__])
        return "skops", self._member("skops", foreign.dumps(value))

    def _object(self, value: Any) -> dict[str, Any]:
        fitted = {}
        if isinstance(value, tuple):
            arguments = value._asdict()  # type: ignore[attr-defined]
        elif dataclasses.is_dataclass(value):
            arguments = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        elif type(value).__name__ == "Pipeline":
            arguments = {"steps": value.steps}
        else:
            arguments = value.get_params(deep=False)
            fitted = {name: item for name, item in vars(value).items() if _is_fitted_name(name)}
        return {
            "class": type(value).__name__,
            "arguments": {name: self.encode(item) for name, item in arguments.items()},
            "fitted": {name: self.encode(item) for name, item in fitted.items()},
        }

    def _member(self, extension: str, data: bytes) -> str:
        name = f"{len(self.members)}.{extension}"
        self.members[name] = data
        return name


class Decoder:
    """The inverse of `Encoder`. `member` reads a binary member by its name."""

    def __init__(self, member: Callable[[str], bytes]) -> None:
        decode = self.decode
        self._readers: dict[str, Callable[[Any], Any]] = {
            "float": float,
            "tuple": lambda items: tuple(decode(items)),
            "dict": lambda pairs: dict(decode(pairs)),
            "objects": lambda parts: np.fromiter(decode(parts[1]), dtype=object).reshape(parts[0]),
            "array": lambda name: np.load(io.BytesIO(member(name)), allow_pickle=False),
            "series": lambda parts: pd.Series(*decode(parts)),
            "frame": lambda parts: pd.DataFrame(*decode(parts)),
            "categorical": lambda parts: pd.CategoricalDtype(*decode(parts)),
            "dtype": pd.api.types.pandas_dtype,
            "blank": _BLANKS.__getitem__,
            "timestamp": pd.Timestamp,
            "skops": lambda name: foreign.loads(member(name)),
        }

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "class" in node:
            return self._object(node)
        ((kind, content),) = node.items()
        return self._readers[kind](content)

    def _object(self, node: dict[str, Any]) -> Any:
        if node["class"] not in _CLASSES:
            raise UnknownPart(f"this release has no {str(node['class'])[:60]!r}, so it may need an upgrade")
        made = _class(node["class"])
        arguments = {name: self.decode(item) for name, item in node["arguments"].items()}
        value: Any = as_trees(**arguments) if made is Trees else made(**arguments)
        for name, item in node["fitted"].items():
            if not (isinstance(value, BaseEstimator) and _is_fitted_name(name)):
                raise InputError(f"{name!r} is not a fitted attribute")
            vars(value)[name] = self.decode(item)
        if isinstance(core := vars(value).get("core_") if node["fitted"] else None, Ensemble):
            core._check(len(value.encoding_.columns))  # kernels trust these indices
        return value


def _class(name: str) -> Any:
    return getattr(import_module(_CLASSES[name]), name)


def _is_fitted_name(name: str) -> bool:
    """scikit-learn's convention. Anything else on an estimator is an argument, or is rebuilt on demand."""
    return name.endswith("_") and not name.startswith("__")
