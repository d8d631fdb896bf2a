"""From a model's geometry to its graph."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import joblib
import numpy as np
from scipy import sparse
from scipy.special import expit

from withstand.arrays import Floats, Ints
from withstand.models.black_box import Asked, BlackBox
from withstand.models.cores.blocks import Layers
from withstand.models.cores.trees import Forest, rerouted
from withstand.models.geometry import (
    Combination,
    Ensemble,
    Geometry,
    Linear,
    Link,
    Member,
    Opaque,
    Stage,
    Trees,
    chained,
    rounding_to,
)
from withstand.models.graph.arithmetic import Affine, Scale
from withstand.models.graph.choices import Softmax, Winner
from withstand.models.graph.curves import Clip, Function
from withstand.models.graph.graph import Graph, Node
from withstand.models.graph.layers import LayerScores
from withstand.models.graph.lookups import Imputed, JointLookup, Lookup
from withstand.models.graph.operation import Operation, Span
from withstand.models.graph.trees import TreeSums
from withstand.models.heads import NO_SPREAD, as_asked, require_decision_function
from withstand.models.steps.composing import behind, in_turn
from withstand.models.steps.feature_map import FeatureMap
from withstand.models.steps.reach import combinations_in_reach
from withstand.models.steps.thresholds import staircases
from withstand.perturbations.base import Measure
from withstand.rounding import DOUBLE_EPSILON, SINGLE_EPSILON

_FROM_GAP = Affine(np.array([[0.0], [1.0]]))
BOTH_CHANCES = Affine(np.array([[-1.0], [1.0]]), np.array([1.0, 0.0]))  # from that of the second class


class Claim(NamedTuple):
    """Some of the graph's values, and the way to have the source give them on rows."""

    places: Ints
    source: Callable[[Floats], Floats]


class Builder:
    """Lays out the operations of a model and of all its members, on the user's columns."""

    def __init__(self, model: BlackBox, measure: Measure, rows: Floats) -> None:
        self.model, self.measure, self.rows = model, measure, rows
        self.width = self.count = model.schema.width
        self.in_single = model.schema.single_precision or model.schema.has_small_integers
        self.nodes: list[Node] = []
        self.mappings: list[FeatureMap] = []
        self.claims: list[Claim] = []
        self.tables: dict[int, Floats] = {}
        self.tree_inputs = list(
            range(self.width)
        )  # and then the features that no threshold is carried through
        self.tree_features: list[tuple[FeatureMap, int]] = []  # which those are
        self.forests: list[tuple[Ensemble, float, Ints]] = []  # each with its rounding bound and its outputs
        self._stages: dict[Stage, Ints] = {}
        self._heads: list[Node] = []  # which come after the trees

    def graph(self, geometry: Geometry) -> Graph:
        scores, nodes = self._scores(geometry), list(self.nodes)
        if self.forests:  # as early as can be, so that their splits are chosen with the others' pull in mind
            needed = [at for at, node in enumerate(nodes) if np.isin(node.outputs, self.tree_inputs).any()]
            nodes.insert(max(needed, default=-1) + 1, self._all_trees())
        return Graph(nodes + self._heads, self.width, self.count, scores, geometry.error)

    def _new(self, count: int) -> Ints:
        self.count += count
        return np.arange(self.count - count, self.count)

    def _add(self, operation: Operation, inputs: Any, in_single: bool = False) -> Ints:
        epsilon = SINGLE_EPSILON if in_single else DOUBLE_EPSILON
        return self._node(self.nodes, operation, np.asarray(inputs, dtype=np.intp), epsilon)

    def _head(self, operations: Sequence[Operation], values: Ints, epsilon: float = DOUBLE_EPSILON) -> Ints:
        for operation in operations:
            values = self._node(self._heads, operation, values, epsilon)
        return values

    def _node(self, nodes: list[Node], operation: Operation, inputs: Ints, epsilon: float) -> Ints:
        nodes.append(Node(operation, inputs, self._new(operation.outputs(len(inputs))), epsilon))
        return nodes[-1].outputs

    def _mapping(self, geometry: Geometry | Stage) -> FeatureMap:
        self.mappings.append(mapping := FeatureMap.of(geometry, self.model, self.measure, self.rows))
        self._keep_to(mapping.tables)
        return mapping

    def _keep_to(self, tables: dict[int, Floats]) -> None:
        for column, values in tables.items():
            self.tables[column] = np.intersect1d(values, self.tables.get(column, values))

    def _scores(self, geometry: Geometry) -> Ints:
        core = geometry.core
        if isinstance(core, Ensemble):
            return self._of_trees(geometry, core)
        if isinstance(core, Linear):
            mapping = self._mapping(geometry)
            features = self._features(mapping, np.arange(len(mapping.features)))
            sizes = None if core.sizes is None else np.tile(core.sizes, (len(core.bias), 1))
            epsilon = core.epsilon + SINGLE_EPSILON * (self.in_single or mapping.is_in_single())
            return self._node(self.nodes, Affine(core.weights, core.bias, sizes), features, epsilon)
        if isinstance(core, Layers):
            mapping = self._mapping(geometry)
            features = self._features(mapping, np.arange(len(mapping.features)))
            if len(features) != core.width:
                raise Opaque(f"its layers take {core.width:,} values, and are given {len(features):,}")
            return self._node(self.nodes, LayerScores(core), features, core.epsilon)
        shared = replace(geometry, transform=geometry.transform and _remembering(geometry.transform))
        results = [self._of_member(_given(member, shared), core) for member in core.members]
        scores = self._head(core.operations, np.concatenate(results), core.epsilon)
        return self._head([Affine(np.eye(len(core.base)), core.base)] * bool(core.base.any()), scores)

    def _of_member(self, member: Member, core: Combination) -> Ints:
        geometry = member.geometry
        classes = len(geometry.core.bias if isinstance(geometry.core, Linear) else geometry.core.base)
        if classes < 2:
            raise Opaque("one of its members knows a single class")
        if member.gives == "votes":
            geometry = as_asked(geometry, Asked())
            head: list[Operation] = [Winner(geometry.error)]
        elif member.gives == "scores":
            require_decision_function(geometry)
            head = [Affine(np.array([[-1.0, 1.0]]))] if classes == 2 else []
        elif classes == 2:
            link = as_asked(geometry, Asked(number=True)).link
            assert link is not None
            head = [Affine(np.array([[-1.0, 1.0]])), *_through(link)]
            head += [BOTH_CHANCES, Clip(0.0, np.inf)] if member.gives == "probabilities" else []
        elif geometry.spread == NO_SPREAD:
            raise Opaque("the probabilities of one of its members are no known function of its scores")
        else:
            head = [Affine(np.eye(classes) / geometry.spread.divisor)]
            head += [Softmax() if geometry.spread.function == "logistic" else Clip(0.0, np.inf)]
        values = self._head(head, self._scores(geometry), SINGLE_EPSILON)
        floats = self.model.typed(self.model.schema.in_floats())
        self.claims.append(Claim(values, lambda rows: member.answer(floats.present(rows.copy()))))
        return self._head(member.then, values, core.epsilon)

    def _of_trees(self, geometry: Geometry, core: Ensemble) -> Ints:
        """Thresholds are carried back to the columns wherever that is exact. Two classes need only their gap."""
        mapping = self._mapping(geometry)
        used = np.isin(np.arange(len(mapping.features)), core.trees.feature)
        used |= np.any(core.trees.feature >= len(used))  # a split that stands for a test may read any
        aside = np.flatnonzero(used & ~mapping.is_exact)
        mapping.aside = {index: place for place, index in enumerate(aside.tolist(), len(self.tree_inputs))}
        trees = rerouted(geometry, mapping)
        self.tree_inputs += self._features(mapping, aside).tolist()
        self.tree_features += [(mapping, index) for index in aside.tolist()]
        forest = Forest(**vars(self.model), ensemble=replace(core, trees=trees))
        error = forest.rounding_bound() + 2 * forest.rounding_bound(DOUBLE_EPSILON)
        self.forests.append((forest.ensemble, error, self._new(1 if len(core.base) == 2 else len(core.base))))
        return self._head([_FROM_GAP] * (len(core.base) == 2), self.forests[-1][2])

    def _all_trees(self) -> Node:
        parts, first = [], 0
        bases: list[float] = []
        errors: list[float] = []
        for ensemble, error, outputs in self.forests:
            trees, base = ensemble.trees, ensemble.base
            if len(base) == 2:
                trees, base = _gap_of(trees), np.diff(base)
            parts.append(trees._replace(first_class=trees.first_class + first))
            bases, errors, first = [*bases, *base], errors + [error] * len(base), first + len(outputs)
        sums = TreeSums(chained(parts), np.array(bases), np.array(errors), len(self.tree_inputs))
        outputs = np.concatenate([each[2] for each in self.forests])
        return Node(sums, np.array(self.tree_inputs), outputs, DOUBLE_EPSILON)

    def _features(self, mapping: FeatureMap, wanted: Ints) -> Ints:
        """The places of some features, which are read from tables or else worked out from formulas."""
        places = np.zeros(len(mapping.features), dtype=np.intp)
        groups: dict[tuple[Any, ...], list[int]] = {}
        for index in wanted.tolist():
            kind, feature = mapping.kinds[index], mapping.features[index]
            key = (kind, *mapping.sources(feature)) if kind in ("table", "stepped", "joint") else ("formula",)
            groups.setdefault(key, []).append(index)
        missing = mapping.of_missing() if groups else np.zeros(0)
        stairs = staircases(mapping) if mapping.are("stepped")[wanted].any() else {}
        for (kind, *columns), group in groups.items():
            if kind == "formula":
                places[group] = self._by_formula(mapping, group, missing[group])
            elif kind == "joint":
                places[group] = self._add(self._joint(mapping, columns, group), columns)
            else:
                ends, table = stairs[columns[0]] if kind == "stepped" else _as_stairs(mapping, columns[0])
                places[group] = self._add(Lookup(ends, np.vstack([table, missing])[:, group]), columns)
        self.claims.append(Claim(places[wanted], lambda rows: mapping.evaluate(rows)[:, wanted]))
        return np.asarray(places[wanted])

    def _joint(self, mapping: FeatureMap, columns: list[int], group: list[int]) -> JointLookup:
        cause = mapping.features[group[0]].cause or "it encodes values that another step has mixed"
        keys = combinations_in_reach(self.measure, self.rows, columns, cause)
        self._keep_to({at: np.unique(own[~np.isnan(own)]) for at, own in zip(columns, keys.T, strict=True)})
        rows = mapping.with_values(columns, keys)
        mapping.require_row_wise(rows, cause)
        return JointLookup(keys, mapping.evaluate(rows)[:, group])

    def _by_formula(self, mapping: FeatureMap, group: list[int], missing: Floats) -> Ints:
        features = [mapping.features[index] for index in group]
        if any(each.kind == "increasing" and each.stage is None for each in features):
            raise Opaque("it rounds or clips some values by no known formula")
        inputs = [
            each.column if each.stage is None else self._stage(each.stage)[each.output] for each in features
        ]
        scale = Scale(*mapping.affine_parts[:, group])
        places = self._add(scale, inputs, self.in_single or mapping.is_in_single())
        schema, columns = self.model.schema, mapping.columns[group]
        marked = np.array([each.marker is not None for each in features])
        apart = np.flatnonzero(
            ~mapping.are("mixed")[group] & (marked | np.isin(columns, mapping.with_missing))
        )
        if len(apart):
            ranges, imputed = np.full((2, len(group)), np.nan), np.zeros(len(group))
            for at in apart[marked[apart]].tolist():
                marker = schema.read(columns[at], features[at].marker)
                ranges[:, at] = rounding_to(marker, schema.float_sizes[columns[at]] < 8)
                imputed[at] = mapping.of_values(columns[at], np.array([marker]))[0, group[at]]
            operation = Imputed(missing[apart], Span(*ranges[:, apart]), imputed[apart])
            places = places.copy()
            places[apart] = self._add(operation, np.append(places[apart], columns[apart]))
        return places

    def _stage(self, stage: Stage) -> Ints:
        if stage not in self._stages:
            assert stage.operation is not None
            mapping, operation = self._mapping(stage), stage.operation
            sizes = [each.itemsize for each in mapping.own_types() if each.kind in "biu"]
            if min(sizes, default=8) < operation.least_integer_size:
                raise Opaque(
                    "one of its steps rounds small integers coarsely, or lets them wrap around, so give it floats"
                )
            if not operation.takes_sparse and issubclass(mapping.form(), sparse.sparray | sparse.spmatrix):
                raise Opaque(
                    "one of its steps leaves out the zeros of a sparse matrix, so give it a dense one"
                )
            inputs = self._features(mapping, np.arange(len(mapping.features)))
            self.in_single |= mapping.is_in_single()
            self._stages[stage] = self._add(operation, inputs, self.in_single)
        return self._stages[stage]


def _as_stairs(mapping: FeatureMap, column: int) -> tuple[Floats, Floats]:
    """A table in the form of `staircases`. A column that is missing throughout has one piece, which no box meets."""
    values = mapping.tables[column]
    return values[:-1], mapping.of_table(column) if len(values) else mapping.of_missing()[None]


def _remembering(transform: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Each member has the same rows put through the steps in front, which cost far more than a hash."""
    outputs: dict[str, Any] = {}

    def remembered(X: Any) -> Any:
        if (key := joblib.hash(X)) not in outputs:
            outputs[key] = transform(X)
        return copy.deepcopy(outputs[key])

    return remembered


def _given(member: Member, whole: Geometry) -> Member:
    """A member on the user's columns, behind whatever stands in front of the whole."""
    if whole.features is None or whole.transform is None:
        return member
    answer = in_turn(whole.transform, member.answer)
    assert answer is not None
    return member._replace(geometry=behind(member.geometry, whole.features, whole.transform), answer=answer)


def _through(link: Link) -> list[Operation]:
    line = Affine(np.array([[1 / link.divisor]]), link.shift / link.divisor)
    return (
        [line]
        if link.function == "identity"
        else [line, Function(expit if link.function == "logistic" else np.exp)]
    )


def _gap_of(trees: Trees) -> Trees:
    """Trees whose leaves hold their part in the second score less their part in the first."""
    if trees.value.shape[1] == 2:
        value = np.diff(trees.value, axis=1)
    else:
        signs = np.repeat(2.0 * trees.first_class - 1, np.diff([*trees.roots, len(trees.value)]))
        value = trees.value * signs[:, None]
    return trees._replace(value=value, first_class=np.zeros_like(trees.first_class))
