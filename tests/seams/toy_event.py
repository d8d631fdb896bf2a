"""An event that the package has never heard of: a right answer also fails if it is a close call."""

from dataclasses import dataclass

import numpy as np

from withstand.events import Event, Margins


@dataclass(frozen=True)
class CloseCall(Event):
    """The score of the row's label, 0 or 1, is not ahead of the other by more than `lead`."""

    lead: float

    def observe(self, model, points):
        return np.diff(model.scores(points), axis=1)[:, 0]

    def fails(self, outputs, targets):
        return np.where(targets == 1, outputs, -outputs) <= self.lead

    def margins(self, model, targets):
        own = model.codes(targets)[:, None]
        return Margins.of(own, 1 - own, offset=-self.lead)
