"""Any model, known only by its predictions. The kinds that show their geometry build on this."""

import copy
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from withstand.arrays import Floats, Ints, Labels
from withstand.data.inputs import Signature
from withstand.data.schema import Schema
from withstand.errors import InputError, check_count, first_line, listing
from withstand.limits import MAX_CLASSES
from withstand.models.cores.layered import Layered
from withstand.models.geometry import Geometry, Link
from withstand.models.graph.graph import Graph
from withstand.models.guides import Guide, OwnLayers
from withstand.perturbations.base import Measure
from withstand.progress import check_in


class Asked(NamedTuple):
    """What a model is asked for, if not its own label."""

    threshold: float | None = None  # the second class where its probability is at least this
    number: bool = False  # that probability itself, or a regressor's prediction


@dataclass(eq=False)
class BlackBox:
    """The user's model, called on encoded rows."""

    kind: ClassVar[str] = "black box"
    is_imported: ClassVar[bool] = False  # if so, it takes doubles too, where the user has narrower floats
    is_known_steady: ClassVar[bool] = False  # whether it has been seen to give the same answers every time

    source: Any  # has `predict`, or is a function
    schema: Schema
    name: str
    classes: Labels | None = None  # in the order of its scores, if it tells
    reason: str = ""  # why its geometry is not used
    order: list[int] | None = (
        None  # the schema's positions of the model's inputs, unless it takes all as they stand
    )
    names: tuple[Hashable, ...] | None = None  # to give an array, if the model wants named columns
    wants_array: bool = False
    asked: Asked = field(default_factory=Asked)
    link: Link | None = None  # from its imported scores to its number, if that is asked for
    caution: str = ""  # what was found to be amiss with it while it was examined
    is_steady: bool = True  # until it is seen to answer differently on the same rows
    tables: dict[int, Floats] = field(default_factory=dict)  # the values that it was imported for, by column
    graphs: tuple[
        Graph, ...
    ] = ()  # if it is proved by splitting: in the user's floats, and in doubles if those differ
    layers: Layered | None = None  # if it is a ReLU network: the first of those graphs, taken apart

    @classmethod
    def of(cls, source: Any, signature: Signature, schema: Schema, name: str) -> Self:
        """Wrap a model, once its columns are seen to match the data's."""
        if not (hasattr(source, "predict") or callable(source)):
            raise InputError(
                f"the model must have a predict method or be a function, and a {name} is neither"
            )
        classes = classes_of(source)
        model = cls(source, schema, name, None if classes is None else np.asarray(classes))
        if model.classes is not None:
            check_count("the number of classes", len(model.classes), most=MAX_CLASSES)
        order = signature.positions(schema.names, schema.shape, np.flatnonzero(schema.ignored).tolist())
        model.order = None if order == list(range(schema.shape[0])) else order
        if schema.names is not None and all(isinstance(column, str) for column in schema.names):
            is_booster = signature.by_position or signature.absent_is_missing
            has_codes = schema.categories or (is_booster and schema.has_categoricals)
            model.wants_array = signature.names is None and order is not None and not has_codes
        elif schema.container != "sparse":
            model.names = signature.names
        if schema.carried and model.order is None:
            model.order = list(range(schema.shape[0]))
        return model

    def present(self, rows: Floats) -> Any:
        """The rows as the model takes them, in the user's own types wherever those can hold them."""
        return self.arrange(self.schema.decode(self.schema.rounded(rows), self.order))

    def arrange(self, given: Any) -> Any:
        """The model's columns as an array or with names, whichever it was fitted on."""
        if self.wants_array:
            return given.to_numpy()
        if self.names is not None:
            return pd.DataFrame(given).infer_objects().set_axis(list(self.names), axis=1)
        return given

    def typed(self, schema: Schema) -> Self:
        """The model as it is when given the same columns in other types."""
        twin = copy.copy(self)
        twin.schema = schema
        return twin

    def as_black_box(self, reason: str) -> "BlackBox":
        """The model without what was imported of it."""
        kept = {each.name: getattr(self, each.name) for each in fields(BlackBox)}
        return replace(BlackBox(**kept), reason=reason, tables={}, link=None, graphs=(), layers=None)

    def predict(self, rows: Floats) -> Labels:
        """What the model is asked for, for each row. Its probability meets a threshold in its own floats."""
        if self.asked.number:
            return self.number(rows).astype(np.float64)
        if self.asked.threshold is None:
            return self.label(rows)
        assert self.classes is not None
        return np.asarray(self.classes[(self.number(rows) >= self.asked.threshold).astype(np.intp)])

    def asking(self, asked: Asked) -> Self:
        """The view that gives something else than the model's label. A function's classes are 0 and 1."""
        if asked == Asked():
            return self
        if self.classes is not None and len(self.classes) != 2:
            raise InputError(
                f"a probability is judged for two classes, and this model has {len(self.classes):,}"
            )
        model = copy.copy(self)
        model.asked = asked
        if self.classes is None and not asked.number:
            model.classes = np.arange(2)
        return model

    def number(self, rows: Floats) -> Labels:
        """The second class's probability, or what a regressor or a function gives."""
        method = getattr(self.source, "predict", self.source)
        if classes_of(self.source) is not None or hasattr(self.source, "predict_proba"):
            if not hasattr(self.source, "predict_proba"):
                raise InputError(
                    f"a {self.name} gives no probabilities: calibrate it, or pass a function of its score"
                )
            method = self.source.predict_proba
        values = self._call(method, rows)
        may_have_two = method != getattr(
            self.source, "predict", None
        )  # a column for each class, not for two targets
        if values.ndim == 2 and 1 <= values.shape[1] <= 1 + may_have_two:
            values = values[:, -1]
        if values.shape != (len(rows),) or values.dtype.kind not in "fiu":
            raise InputError(
                f"the model must give one number a row, not {values.dtype} {values.shape} for {len(rows)} rows"
            )
        if not np.isfinite(values).all():
            raise InputError("the model gave a missing or infinite number")
        return values

    def label(self, rows: Floats) -> Labels:
        """The model's own label for each row."""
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
        if self.asked.threshold is not None:
            return as_class_scores(self.number(rows) - self.asked.threshold)
        for method in ("decision_function", "predict_proba"):
            if self.classes is not None and hasattr(self.source, method):
                scores = as_class_scores(self._call(getattr(self.source, method), rows))
                if scores.shape == (len(rows), len(self.classes)):
                    return scores
        return None

    def as_given(self, measure: Measure, rows: Floats, members: Floats) -> Floats:
        """Members of the rows' sets, rounded as the model itself will round them."""
        return members

    def guides(self) -> Sequence[Guide]:
        """The ways to its gradients, if it has any, in the order in which a search should try them."""
        return () if self.layers is None else [OwnLayers(self.layers)]

    def own_methods(self) -> Sequence[Any]:
        """The provers and estimators that a view from above the engine brings with it."""
        return ()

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
            advice = "; for numbers, give within= or threshold=" if self.classes is None and fractions else ""
            raise InputError(
                f"the labels ({listing(own, 4)}) are not those that the model gives ({listing(given, 4)}){advice}"
            )

    def _call(self, method: Callable[[Any], Any], rows: Floats) -> Labels:
        """Rows that the user's types can hold go in a call of their own, so that no other row changes their type."""
        check_in()
        held = self.schema.held(rows)
        if held.all() or not held.any():
            return self._call_once(method, rows)
        answers = np.concatenate([self._call_once(method, rows[part]) for part in (held, ~held)])
        return answers[np.argsort(np.argsort(~held, kind="stable"))] if len(answers) == len(rows) else answers

    def _call_once(self, method: Callable[[Any], Any], rows: Floats) -> Labels:
        try:
            return np.asarray(
                method(self.present(rows.copy()))
            )  # a copy, since some models write to their input
        except Exception as error:
            floats = self.schema.in_floats(numpy_only=True)
            if [each.dtype for each in floats.types] != [each.dtype for each in self.schema.types]:
                return self.typed(floats)._call_once(method, rows)  # few models take decimals, say
            if isinstance(error, InputError):
                raise
            raise InputError(f"the model failed to predict: {first_line(error)}") from error


# A view. Beside it may come a function that finds its geometry, or raises `Opaque`.
Seen = BlackBox | tuple[BlackBox, Callable[[], Geometry]]
View = Callable[[Measure, Floats, Asked], Seen]  # makes it for some rows and their sets


def classes_of(model: Any) -> Any:
    """A model's `classes_`, or None. CatBoost's regressors have them too, but empty."""
    classes = getattr(model, "classes_", None)
    return None if classes is None or len(classes) == 0 else classes


def as_class_scores(scores: Any) -> Floats:
    """Scores with a column for each class. A binary model's one score is that of its second class."""
    matrix = np.asarray(scores, dtype=np.float64).reshape(len(scores), -1)
    return np.column_stack([np.zeros(len(matrix)), matrix]) if matrix.shape[1] == 1 else matrix


def _is_text(labels: list[Any]) -> bool:
    return any(isinstance(label, str) for label in labels)
