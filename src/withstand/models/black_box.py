"""Any model, known only by its predictions. The kinds that show their geometry build on this."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from withstand.arrays import Bools, Floats, Ints, Labels
from withstand.errors import InputError, check_count, first_line, listing
from withstand.limits import MAX_CLASSES
from withstand.perturbations.base import Measure
from withstand.schema import Schema, match_columns


@dataclass(eq=False)
class BlackBox:
    """The user's model, called on encoded rows."""

    kind: ClassVar[str] = "black box"

    source: Any  # has `predict`, or is a function
    schema: Schema
    name: str
    classes: Labels | None = None  # in the order of its scores, if it tells
    reason: str = ""  # why its geometry is not used
    order: list[int] | None = None  # the schema's positions in the model's order, if they differ
    names: tuple[Hashable, ...] | None = None  # to give an array, if the model wants named columns
    wants_array: bool = False
    in_doubles: bool = False  # whether it is given doubles although the user has narrower floats

    @classmethod
    def of(cls, source: Any, schema: Schema, name: str) -> Self:
        """Wrap a model, once its columns are seen to match the data's."""
        if not (hasattr(source, "predict") or callable(source)):
            raise InputError(
                f"the model must have a predict method or be a function, and a {name} is neither"
            )
        classes = getattr(source, "classes_", None)
        model = cls(source, schema, name, None if classes is None else np.asarray(classes))
        if model.classes is not None:
            check_count("the number of classes", len(model.classes), most=MAX_CLASSES)
        expected = _fitted_names(source)
        width = getattr(source, "n_features_in_", None)
        named = schema.names is not None and all(isinstance(column, str) for column in schema.names)
        if expected is not None and named:
            order = _match(schema.columns, tuple(expected))
            model.order = None if order == sorted(order) else order
        elif width not in (None, schema.width) and len(schema.shape) == 1:
            raise InputError(
                f"the columns do not match the model's: it takes {width}, and the data have {schema.width}"
            )
        elif expected is not None:
            model.names = tuple(expected)
        else:
            model.wants_array = named and width is not None and not schema.categories
        return model

    def present(self, rows: Floats) -> Any:
        """The rows as the model takes them, in the user's own floats."""
        given = self.schema.decode(rows)
        if self.schema.single_precision and not self.in_doubles:
            given = self.schema.narrowed(given)
        return self.arrange(given)

    def arrange(self, given: Any) -> Any:
        """Inputs in the user's form, with the names and the order of columns that the model was fitted on."""
        if self.wants_array:
            return given.to_numpy()
        if self.names is not None:
            return pd.DataFrame(given).infer_objects().set_axis(list(self.names), axis=1)
        return given if self.order is None else given[[self.schema.columns[index] for index in self.order]]

    def doubled(self) -> Self:
        """The model as it is when given doubles, as it will be if the user adds noise to narrower floats."""
        twin = copy.copy(self)
        twin.in_doubles = True
        return twin

    def predict(self, rows: Floats) -> Labels:
        """The model's label for each row."""
        labels = self._call(getattr(self.source, "predict", self.source), rows)
        if labels.shape not in ((len(rows),), (len(rows), 1)):
            raise InputError(
                f"the model must give one label a row, but gave shape {labels.shape} for {len(rows)} rows"
            )
        if labels.dtype.kind in "fO" and pd.isna(labels).any():
            raise InputError("the model predicted a missing value instead of a label")
        return labels.reshape(len(rows))

    def scores(self, rows: Floats) -> Floats | None:
        """A score for each of `classes`, if the model gives them. They guide searches and prove nothing."""
        for method in ("decision_function", "predict_proba"):
            if self.classes is not None and hasattr(self.source, method):
                scores = as_class_scores(self._call(getattr(self.source, method), rows))
                if scores.shape == (len(rows), len(self.classes)):
                    return scores
        return None

    def wrong(self, rows: Floats, labels: Labels) -> Bools:
        """Where the model does not give a row its label."""
        return np.asarray(self.predict(rows) != labels) if len(rows) else np.zeros(0, dtype=bool)

    def codes(self, labels: Labels) -> Ints:
        """Each label's position among `classes`, or −1 if the model never gives it."""
        assert self.classes is not None
        positions = {label: position for position, label in enumerate(self.classes.tolist())}
        inverse, distinct = pd.factorize(labels)
        return np.array([positions.get(label, -1) for label in distinct.tolist()], dtype=np.int64)[inverse]

    def check_labels(self, rows: Floats, labels: Labels) -> None:
        """Refuse labels that are not of the model's kind, which would make every row look wrong."""
        own = pd.unique(labels).tolist()
        check_count("the number of classes", len(own), most=MAX_CLASSES)
        if self.classes is not None:
            given = self.classes.tolist()
            mismatch = not set(own) & set(given) and (len(own) > 1 or _is_text(own) != _is_text(given))
        else:
            given = pd.unique(self.predict(rows[:256])).tolist()
            fractions = any(isinstance(label, float) and not label.is_integer() for label in given)
            mismatch = not set(own) & set(given) and (fractions or _is_text(own) != _is_text(given))
        if mismatch:
            raise InputError(
                f"the labels ({listing(own, 4)}) are not those that the model gives ({listing(given, 4)})"
            )

    def _call(self, method: Callable[[Any], Any], rows: Floats) -> Labels:
        try:
            # A copy, since some models write to their input.
            return np.asarray(method(self.present(rows.copy())))
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"the model failed to predict: {first_line(error)}") from error


class SelfDescribed(ABC):
    """A model from a higher layer that makes its own view for the engine."""

    @abstractmethod
    def _as_model(self, measure: Measure, rows: Floats) -> BlackBox: ...


def as_class_scores(scores: Any) -> Floats:
    """Scores with a column for each class. A binary model's one score is that of its second class."""
    matrix = np.asarray(scores, dtype=np.float64).reshape(len(scores), -1)
    return np.column_stack([np.zeros(len(matrix)), matrix]) if matrix.shape[1] == 1 else matrix


def _fitted_names(model: Any) -> Any:
    """The column names that a model was fitted on. A Pipeline does not tell if it starts by passing through."""
    names = getattr(model, "feature_names_in_", None)
    steps = [
        step for _, step in getattr(model, "steps", ()) if step is not None and not isinstance(step, str)
    ]
    inner = steps[0] if steps else getattr(model, "best_estimator_", None)
    return _fitted_names(inner) if names is None and inner is not None else names


def _is_text(labels: list[Any]) -> bool:
    return any(isinstance(label, str) for label in labels)


def _match(given: tuple[Hashable, ...], expected: tuple[Hashable, ...]) -> list[int]:
    """LightGBM stores names with underscores for spaces."""
    joined = tuple(str(name).replace(" ", "_") for name in given)
    return match_columns(joined if set(joined) == set(expected) else given, expected)
