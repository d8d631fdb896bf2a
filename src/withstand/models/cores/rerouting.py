"""Rewriting trees on a model's features as trees on the user's columns.

A split that is not one threshold on a column, such as a test on a one-hot feature or on a set of categories, becomes
a chain of thresholds whose links share the split's two subtrees. The result is a graph without cycles, which a walk
unfolds as it goes.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.models.geometry import Opaque, Trees, as_trees, at_most_in_single, rounding_to
from withstand.models.steps.feature_map import FeatureMap
from withstand.models.steps.thresholds import pull_back, staircases

READS_CODES = "it reads a categorical by its codes, where it was fitted on numbers: give it numbers"


class Chains(NamedTuple):
    """Nodes as consecutive ranges of values, with an entry for each range. A node's last range ends at infinity."""

    nodes: Ints
    ends: Floats
    targets: Ints  # the node that the range leads to
    missing: Ints  # and that a missing value leads to


class CategorySplits(NamedTuple):
    """Splits that test whether a feature is one of some whole numbers, the codes of categories."""

    nodes: Ints
    owners: Ints  # the node of each of the `codes`
    codes: Ints
    members_go_left: bool
    below: Callable[[Ints], Floats]  # the greatest double that the library reads as less than a code


def with_category_splits(trees: Trees, splits: CategorySplits) -> tuple[Trees, Ints]:
    """Trees that make these splits by thresholds on the codes, and the node that each new one comes from."""
    order = np.lexsort((splits.codes, splits.owners))
    owners, codes = splits.owners[order], splits.codes[order]
    joined = (np.diff(owners) == 0) & (np.diff(codes) <= 1)
    first, last = np.append(True, ~joined)[: len(codes)], np.append(~joined, True)[: len(codes)]
    ranges = splits.below(codes[first]), splits.below(codes[last] + 1)
    return with_range_splits(trees, splits.nodes, owners[first], ranges, splits.members_go_left)


def with_range_splits(
    trees: Trees, nodes: Ints, owners: Ints, ranges: tuple[Floats, Floats], inside_goes_left: bool = True
) -> tuple[Trees, Ints]:
    """The same for `nodes` that test whether a value lies in one of their ranges, each open below and closed above."""
    inside, outside = (trees.left, trees.right) if inside_goes_left else (trees.right, trees.left)
    # Where one range ends and the next starts, the end comes first, and sorting keeps it so.
    parts = [
        (owners, ranges[1], inside),
        (owners, ranges[0], outside),
        (nodes, np.full(len(nodes), np.inf), outside),
    ]
    chains = [Chains(at, ends, side[at], _of_missing(trees, at)) for at, ends, side in parts]
    return _with_chains(trees, chains)


def blank_as_missing(trees: Trees, low: float, high: float, where: Bools | None = None) -> Trees:
    """Trees whose splits, or those that `where` marks, send the values from `low` to `high` the way of missing ones."""
    nodes = np.flatnonzero((trees.feature >= 0) & (True if where is None else where))
    return _with_chains(trees, [_around(trees, nodes, [(low, high, trees.missing_left[nodes])])])[0]


def on_columns(trees: Trees, mapping: FeatureMap) -> Trees:
    """The trees that make the same decisions straight from the user's columns, and from the features set `aside`."""
    splits = np.flatnonzero(trees.feature >= 0)
    if not len(splits):
        return trees
    columns, threshold, missing_left = trees.feature.copy(), trees.threshold.copy(), trees.missing_left.copy()
    places = mapping.columns
    places[list(mapping.aside)] = list(mapping.aside.values())
    columns[splits] = places[trees.feature[splits]]
    splits = splits[~np.isin(trees.feature[splits], list(mapping.aside))]
    features, cuts = trees.feature[splits], trees.threshold[splits]
    if mapping.model.schema.single_precision:
        narrow = splits[mapping.model.schema.float_sizes[columns[splits]] < 8]
        threshold[narrow] = at_most_in_single(threshold[narrow])
    if mapping.is_plain:
        return trees._replace(feature=columns, threshold=threshold)

    of_missing = mapping.of_missing()
    missing_left[splits] = _go_left(trees, of_missing[features], splits)
    scaled = mapping.is_scaled[features]
    if scaled.any():
        threshold[splits[scaled]] = pull_back(mapping, features[scaled], cuts[scaled])
    moved = trees._replace(feature=columns, threshold=threshold, missing_left=missing_left)

    is_stepped = np.isin(trees.feature, np.flatnonzero(mapping.are("stepped")))
    jumps: dict[int, list[tuple[float, float, Bools]]] = {}
    for column, marker in mapping.markers:
        low, high = rounding_to(marker, mapping.model.schema.float_sizes[column] < 8)
        imputed = mapping.of_values(column, np.array([marker]))[0]
        nodes = np.flatnonzero((columns == column) & ~is_stepped)
        jumps.setdefault(column, []).append(
            (low, high, _go_left(trees, imputed[trees.feature[nodes]], nodes))
        )
    chains = [_around(moved, np.flatnonzero((columns == at) & ~is_stepped), own) for at, own in jumps.items()]
    for column, (ends, table) in staircases(mapping).items():
        nodes = np.flatnonzero((columns == column) & is_stepped)
        go_left = _go_left(trees, table[:, trees.feature[nodes]], nodes)
        targets = np.where(go_left, trees.left[nodes], trees.right[nodes]).T
        chains.append(_merged(nodes, np.append(ends, np.inf), targets, _of_missing(moved, nodes)))

    # Splits in a row on one category become a single chain, or a chain on its codes would become a chain of chains.
    is_tabled = np.isin(columns, [column for column, values in mapping.tables.items() if len(values)])
    is_entry = _entries(moved)
    for column in np.unique(columns[is_tabled]).tolist():
        nodes = np.flatnonzero(is_entry & (columns == column))
        exits = _exits(trees, columns == column, nodes, np.vstack([mapping.of_table(column), of_missing]))
        chains.append(
            _merged(nodes, np.append(mapping.tables[column][:-1], np.inf), exits[:, :-1], exits[:, -1])
        )
    return _with_chains(moved, chains, dropped=is_tabled & ~is_entry)[0]


def without_categoricals(trees: Trees, mapping: FeatureMap) -> Trees:
    """`on_columns` for a booster that would take a categorical's codes for the numbers that it was fitted on."""
    if mapping.gives_categoricals():
        raise Opaque(READS_CODES)
    return on_columns(trees, mapping)


def _go_left(trees: Trees, values: Floats, nodes: Ints) -> Bools:
    return np.where(np.isnan(values), trees.missing_left[nodes], values <= trees.threshold[nodes])


def _of_missing(trees: Trees, nodes: Ints) -> Ints:
    return np.where(trees.missing_left[nodes], trees.left[nodes], trees.right[nodes])


def _entries(trees: Trees) -> Bools:
    """The nodes at which a walk can come to a column: roots, and the children of splits on other columns."""
    is_entry = np.zeros(len(trees.feature), dtype=bool)
    is_entry[trees.roots] = True
    splits = np.flatnonzero(trees.feature >= 0)
    for children in (trees.left[splits], trees.right[splits]):
        is_entry[children[trees.feature[children] != trees.feature[splits]]] = True
    return is_entry


def _exits(trees: Trees, is_inside: Bools, nodes: Ints, features: Floats) -> Ints:
    """For each node and each row of features, the first node on the way down that is not inside."""
    reached = np.repeat(nodes, len(features))
    walking = np.arange(len(reached))
    while len(walking):
        at = reached[walking]
        left = _go_left(trees, features[walking % len(features), trees.feature[at]], at)
        reached[walking] = np.where(left, trees.left[at], trees.right[at])
        walking = walking[is_inside[reached[walking]]]
    return reached.reshape(len(nodes), len(features))


def _around(trees: Trees, nodes: Ints, jumps: list[tuple[float, float, Bools]]) -> Chains:
    """Splits with closed ranges (low, high, which splits go left) that go their own way, where that changes them."""
    edges = [np.inf, *(edge for low, high, _ in jumps for edge in (np.nextafter(low, -np.inf), high))]
    threshold = trees.threshold[nodes, None]
    ends = np.sort(np.hstack([threshold, np.tile(edges, (len(nodes), 1))]), axis=1)
    go_left = ends <= threshold
    for low, high, left in jumps:
        go_left = np.where((ends >= low) & (ends <= high), left[:, None], go_left)
    changed = np.any(go_left != (ends <= threshold), axis=1)
    nodes = nodes[changed]
    targets = np.where(go_left[changed], trees.left[nodes, None], trees.right[nodes, None])
    return _merged(nodes, ends[changed], targets, _of_missing(trees, nodes))


def _merged(nodes: Ints, ends: Floats, targets: Ints, missing: Ints) -> Chains:
    """From a row of `targets` for each node. Neighbouring ranges with one target become one."""
    is_last = np.ones(targets.shape, dtype=bool)
    is_last[:, :-1] = targets[:, :-1] != targets[:, 1:]
    rows = is_last.nonzero()[0]
    return Chains(nodes[rows], np.broadcast_to(ends, targets.shape)[is_last], targets[is_last], missing[rows])


def _with_chains(trees: Trees, parts: Sequence[Chains], dropped: Any = False) -> tuple[Trees, Ints]:
    """Replace nodes by a link for each range, and say which node each new one comes from.

    Only a missing value passes the last link on its right. Nothing that is left may lead to a `dropped` node.
    """
    count = len(trees.feature)
    if not any(len(part.nodes) for part in parts):
        return trees, np.arange(count)
    chains = Chains(*map(np.concatenate, zip(*parts, strict=True)))
    order = np.lexsort((chains.ends, chains.nodes))
    nodes, ends, targets, missing = Chains._make(field[order] for field in chains)
    ranges = np.bincount(nodes, minlength=count)
    lengths = np.where(dropped, 0, np.maximum(ranges, 1))
    origins = np.repeat(np.arange(count), lengths)
    moved = np.append(np.cumsum(lengths) - lengths, -1)  # a leaf's child, −1, stays −1
    renumbered = trees._replace(left=moved[trees.left], right=moved[trees.right])
    fields = {name: getattr(renumbered, name)[origins] for name in Trees._fields[2:]}
    links = np.flatnonzero(ranges[origins])
    fields["threshold"][links] = ends
    fields["left"][links] = moved[targets]
    fields["right"][links] = np.where(np.diff(nodes, append=-1) == 0, links + 1, moved[missing])
    fields["missing_left"][links] = False
    return as_trees(roots=moved[trees.roots], first_class=trees.first_class, **fields), origins
