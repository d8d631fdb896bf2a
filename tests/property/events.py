"""What counts as a failure. To add a question, add a line to `EVENTS`."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Event:
    name: str
    targets: Callable  # (fitted, X, generator) -> the y that withstand is given
    happened: Callable  # (fitted, X, targets) -> for each row, by the model's own methods
    keywords: dict = field(default_factory=dict)  # for `verify`, `error_mass` and `audit`


def mostly_predicted(fitted, X, generator):
    """A row that is wrong as it is tests little, so few are."""
    labels = fitted.predict(X)
    return np.where(
        generator.random(len(labels)) < 0.1, generator.choice(fitted.classes, len(labels)), labels
    )


EVENTS = [Event("wrong-label", mostly_predicted, lambda fitted, X, labels: fitted.predict(X) != labels)]
