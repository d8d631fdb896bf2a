"""What counts as a failure. To add a question, add a line to `EVENTS`."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from sklearn.base import is_regressor
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor


def label(fitted, X):
    return fitted.predict(X)


def chance(fitted, X):
    return fitted.model.predict_proba(fitted.table.own(X))[:, 1]


def number(fitted, X):
    return (label if is_regressor(fitted.model) else chance)(fitted, X).astype(np.float64)


@dataclass(frozen=True)
class Event:
    name: str
    labelled: bool = True
    entry: Callable = lambda entry: entry  # the model that it is asked of in a listed one's place, or None
    settled: Callable = lambda event, fitted, X, generator: event  # with the keywords that suit some rows
    output: Callable = label  # (fitted, X) -> what is judged, by the model's own methods
    keywords: dict = field(default_factory=dict)  # for `verify`, `error_mass` and `audit`

    def targets(self, fitted, X, generator):
        """A row that fails as it is tests little, so few do."""
        own = self.output(fitted, X)
        if not self.labelled:
            return own
        if "within" in self.keywords:
            return own + generator.choice([-1.1, -0.5, 0, 0, 0.25, 0.5], len(own)) * self.keywords["within"]
        return np.where(generator.random(len(own)) < 0.1, generator.choice(fitted.classes, len(own)), own)

    def is_tied(self, fitted, cells, targets):
        """Where the number lies within float32's rounding of the threshold or of the tolerance's end."""
        numbers = number(fitted, fitted.table.build(cells))
        if "threshold" in self.keywords:
            return np.isclose(numbers, self.keywords["threshold"], rtol=1e-5, atol=0)
        return np.isclose(
            np.abs(numbers - targets), self.keywords["within"], rtol=0, atol=1e-5 * np.abs(numbers).max()
        )

    def happened(self, fitted, X, targets):
        outputs = self.output(fitted, X)
        return (
            np.abs(outputs - targets) > self.keywords["within"]
            if "within" in self.keywords
            else outputs != targets
        )


def with_chances(entry):
    has_them = entry.make and not entry.fit and entry.imported and hasattr(entry.make(), "predict_proba")
    return replace(entry, binary=True) if has_them and entry.has_chances and not entry.multiclass else None


_REGRESSORS = {
    False: lambda: DecisionTreeRegressor(max_depth=2),
    True: Ridge,
}  # for a bag, by whether it is smooth


def as_regressor(entry):
    """The regressor of the same library, with the same settings."""
    if not (entry.make and not entry.fit and entry.imported):
        return None
    model = entry.make()
    library = sys.modules[type(model).__module__]
    name = type(model).__name__.replace("RidgeClassifier", "Ridge").replace("Classifier", "Regressor")
    if not (name != type(model).__name__ and hasattr(library, name)):
        return None
    twin = getattr(library, name)
    if "estimators" in model.get_params() or "AdaBoost" in name:  # a median of regressors is not imported
        return None
    if "estimator" in model.get_params():
        return replace(
            entry, make=lambda: twin(_REGRESSORS[entry.smooth](), 3, random_state=0), any_labels=False
        )
    settings = {
        key: value
        for key, value in model.get_params().items()
        if key not in ("criterion", "loss", "objective")
    }
    shared = {
        key: value
        for key, value in settings.items()
        if key in twin().get_params() or library.__name__.startswith(("lightgbm", "catboost"))
    }
    return replace(entry, make=lambda: twin(**shared), any_labels=False)


def at_a_threshold(event, fitted, X, generator):
    """Trees get one that a row's probability hits exactly. A product of matrices may depend on the batch."""
    chances = chance(fitted, X)
    inner = chances[(chances > 1e-3) & (chances < 1 - 1e-3)]
    threshold = (
        float(generator.choice(inner))
        if fitted.entry.splits and not fitted.entry.smooth and len(inner)
        else generator.choice([0.12, 0.7])
    )
    classes = fitted.model.classes_
    return replace(
        event,
        output=lambda fitted, X: classes[(chance(fitted, X) >= float(threshold)) * 1],
        keywords={"threshold": float(threshold)},
    )


def with_a_tolerance(event, fitted, X, generator):
    within = (np.ptp(number(fitted, X)) or 1.0) * generator.choice([0.0137, 0.137, 0.437])
    return replace(event, output=number, keywords={"within": float(within)})


EVENTS = [
    Event("wrong-label"),
    Event("unlabelled", labelled=False),
    Event("threshold", True, with_chances, at_a_threshold),
    Event("unlabelled-threshold", False, with_chances, at_a_threshold),
    Event("tolerance", True, as_regressor, with_a_tolerance),
    Event("drift-of-a-prediction", False, as_regressor, with_a_tolerance),
    Event("drift-of-a-probability", False, with_chances, with_a_tolerance),
]
