"""A robust learner in the terms that both formats need, and what a format must offer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from withstand.arrays import Floats, Labels
from withstand.errors import InputError
from withstand.learners.parts.encoding import Encoding
from withstand.learners.parts.robust_classifier import RobustClassifier
from withstand.learners.tree import RobustTreeClassifier
from withstand.models.geometry import Ensemble, Linear

UNSEEN = -1.0  # in encoded rows, a category that the model does not know


@dataclass(eq=False)
class Portable:
    """The class with the highest of `core`'s scores wins, and the probabilities are softmax(scores + offsets)."""

    model: RobustClassifier
    core: Ensemble | Linear
    offsets: Floats

    @classmethod
    def of(cls, model: RobustClassifier) -> Self:
        core, offsets, scale = model.core_, model._offsets(len(model.classes_)), 1 / model.temperature_
        if isinstance(core, Linear):
            return cls(model, replace(core, weights=core.weights * scale, bias=core.bias * scale), offsets)
        if isinstance(model, RobustTreeClassifier) and model._holds_shares:  # which are tempered already
            scale = 1.0
        values = model._logits(core.trees.value) * scale
        trees = core.trees._replace(value=np.where(core.trees.feature[:, None] < 0, values, 0.0))
        return cls(model, replace(core, trees=trees, base=core.base * scale), offsets)

    def __post_init__(self) -> None:
        if len(self.model.classes_) < 2:
            raise InputError("the model knows only one class, so there is nothing to export")
        for column, known in self.encoding.categories.items():
            if odd := [each for each in known if not isinstance(each, str | int | float)]:
                remedy = "write every missing value as NaN" if odd[0] is None else "make it text"
                raise InputError(
                    f"column {self.encoding.column_name(column)!r} has the category {odd[0]!r}, which no exported "
                    f"file can hold: {remedy}, and fit again"
                )

    @property
    def encoding(self) -> Encoding:
        return self.model.encoding_

    @property
    def width(self) -> int:
        """The number of the user's columns."""
        return int(np.prod(self.encoding.shape))

    def leaf_scores(self) -> Floats:
        """For each node of the trees, what it adds to each class. The first tree also holds the base scores."""
        assert isinstance(self.core, Ensemble)
        trees, classes = self.core.trees, len(self.core.base)
        scores = np.zeros((len(trees.value), classes))
        scores[:, classes - trees.value.shape[1] :] = trees.value
        scores[next(self.spans())] += self.core.base
        return scores * (trees.feature < 0)[:, None]

    def spans(self) -> Iterator[slice]:
        """The nodes of each tree."""
        assert isinstance(self.core, Ensemble)
        starts = [*self.core.trees.roots.tolist(), len(self.core.trees.feature)]
        return map(slice, starts, starts[1:])

    def table(self, rows: Floats) -> pd.DataFrame:
        """Encoded rows as a user would have them, with an object column for each text column."""
        columns: dict[int, Any] = dict(enumerate(rows.T))
        for column, known in self.encoding.categories.items():
            unseen = "?" * (1 + max((len(str(each)) for each in known), default=0))
            choices = np.array([*known, np.nan, unseen], dtype=object)
            codes = np.nan_to_num(rows[:, column], nan=len(known)).astype(np.intp)
            columns[column] = pd.Series(choices[codes], dtype=object)
        return pd.DataFrame(columns).set_axis(list(self.encoding.names or columns), axis=1)


class Runtime(NamedTuple):
    """A file's contents, and those contents as their own library has read them back."""

    contents: bytes
    run: Callable[[pd.DataFrame], tuple[Labels, Floats]]  # from a table to its labels and probabilities
    as_read: Callable[[Floats], Floats]  # the encoded rows that the library takes some rows for
    usage: str  # how to feed the file and read its output, in a sentence or two
    cautions: list[str]  # where `as_read` changes an answer
