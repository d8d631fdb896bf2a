"""scikit-learn's multi-layer perceptrons."""

import copy
from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor

from withstand.models.cores.layers import Wiring, tie_error
from withstand.models.geometry import Geometry, Link, Opaque
from withstand.models.importers import sklearn
from withstand.models.importers.registry import Importer
from withstand.models.stock import require_stock


def describe(model: Any) -> Geometry:
    """It computes in the wider of its weights' floats and its input's, so in float32 only if it was fitted in that."""
    require_stock([model], "sklearn")
    if model.activation not in ("relu", "identity"):
        raise Opaque(f"its activation is {model.activation}, and only networks of ReLUs are imported")
    regresses, head = type(model) is MLPRegressor, model.out_activation_
    if head != "softmax" and model.n_outputs_ != 1:
        raise Opaque("it has several targets")
    if not regresses and len(model.classes_) < 2:
        raise Opaque("it knows a single class")
    epsilon = max(float(np.finfo(each.dtype).eps) for each in (*model.coefs_, *model.intercepts_))
    wiring = Wiring([len(model.coefs_[0])], epsilon)
    values = wiring.input
    for depth, (weights, bias) in enumerate(zip(model.coefs_, model.intercepts_, strict=True)):
        values = wiring.rectifier(values) if depth and model.activation == "relu" else values
        values = wiring.dense(values, weights.T, bias)
    headless = copy.copy(model)
    headless.out_activation_ = "identity"
    return Geometry(
        wiring.core(values),
        headless._forward_pass_fast,
        link=None if head == "softmax" else Link(head, epsilon=epsilon),
        is_regression=regresses,
        error=0.0 if regresses else tie_error(epsilon),
    )


IMPORTER = Importer(lambda model: type(model) in (MLPClassifier, MLPRegressor), describe, sklearn.inputs)
