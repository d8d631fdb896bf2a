"""What a model offers to a search by gradients. It proves nothing, so a guide may be wrong at no risk."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from withstand.arrays import Floats
from withstand.models.cores.layered import Layered

Aim = Callable[[Floats], Floats]  # from smooth scores, the weights of the sum of them that is to grow


class Slopes(NamedTuple):
    """What a guide found, with a row for each point."""

    scores: Floats  # those that an event's margins are about
    smooth: Floats  # scores in the same order that do not flatten out, such as the logits behind a softmax
    gradients: Floats | None = None  # of the weighted smooth scores, if there was an aim
    masks: frozenset[str] = frozenset()  # what hid the model's own gradients, and was seen through


class Guide(ABC):
    """One way to get a model's gradients in its input."""

    remedy = "followed them"  # what it does about gradients that mislead, in words that follow "the search"
    rows_at_once = 256

    @abstractmethod
    def at(self, points: Floats, aim: Aim | None = None) -> Slopes:
        """Raises `InputError` if the model does not work in this way."""


class OwnLayers(Guide):
    """The gradients of an imported network's layers, which nothing masks."""

    def __init__(self, layers: Layered) -> None:
        self._layers = layers

    def at(self, points: Floats, aim: Aim | None = None) -> Slopes:
        scores, gradients = (
            self._layers.gradients(points, aim) if aim else (self._layers.scores(points), None)
        )
        return Slopes(scores, scores, gradients)
