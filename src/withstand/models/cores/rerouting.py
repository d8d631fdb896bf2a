"""Rewriting trees on a model's features as trees on the user's columns.

A split that is not one threshold on a column, such as a test on a one-hot feature, becomes a chain of
thresholds whose links share the split's two subtrees. The result is a graph without cycles, which a walk
unfolds as it goes.
"""

from typing import NamedTuple

import numpy as np

from withstand.arrays import Bools, Floats, Ints
from withstand.models.geometry import Feature, Trees, as_trees, at_most_in_single, rounding_to
from withstand.models.steps.feature_map import FeatureMap


class Pieces(NamedTuple):
    """A split as consecutive ranges of values. The last range ends at infinity."""

    ends: Floats
    go_left: Bools


def blank_as_missing(trees: Trees, low: float, high: float) -> Trees:
    """Trees that send the values from `low` to `high` the way of missing ones."""
    chains = {
        node: pieces
        for node in np.flatnonzero(trees.feature >= 0).tolist()
        if (pieces := _around(trees.threshold[node], [(low, high, trees.missing_left[node])]))
    }
    return _with_chains(trees, chains)


def on_columns(trees: Trees, mapping: FeatureMap) -> Trees:
    """The trees that make the same decisions straight from the user's columns."""
    splits = np.flatnonzero(trees.feature >= 0)
    if not len(splits):
        return trees
    features, cuts = trees.feature[splits], trees.threshold[splits]
    columns, threshold, missing_left = trees.feature.copy(), trees.threshold.copy(), trees.missing_left.copy()
    columns[splits] = mapping.columns[features]
    if mapping.model.schema.single_precision:
        narrow = splits[mapping.model.schema.float_sizes[columns[splits]] < 8]
        threshold[narrow] = at_most_in_single(threshold[narrow])
    if mapping.is_plain:
        return trees._replace(feature=columns, threshold=threshold)

    def go_left(values: Floats, nodes: Ints | int) -> Bools:
        return np.where(np.isnan(values), trees.missing_left[nodes], values <= trees.threshold[nodes])

    missing_left[splits] = go_left(mapping.of_missing()[features], splits)
    unchanged = np.array([each._replace(marker=None) == Feature(each.column) for each in mapping.features])
    scaled = ~unchanged[features] & ~np.isin(columns[splits], list(mapping.tables))
    if scaled.any():
        threshold[splits[scaled]] = mapping.pull_back(features[scaled], cuts[scaled])
    jumps: dict[int, list[tuple[float, float, bool]]] = {}
    for column, marker in mapping.markers:
        low, high = rounding_to(marker, mapping.model.schema.float_sizes[column] < 8)
        imputed = mapping.of_values(column, np.array([marker]))[0]
        for node in np.flatnonzero(columns == column).tolist():
            jumps.setdefault(node, []).append((low, high, bool(go_left(imputed[trees.feature[node]], node))))
    chains = {node: pieces for node in jumps if (pieces := _around(threshold[node], jumps[node]))}
    for column, values in mapping.tables.items():
        table = mapping.of_table(column)
        for node in np.flatnonzero(columns == column).tolist() if len(values) else ():
            chains[node] = _merged(
                np.append(values[:-1], np.inf), go_left(table[:, trees.feature[node]], node)
            )
    return _with_chains(
        trees._replace(feature=columns, threshold=threshold, missing_left=missing_left), chains
    )


def _around(threshold: float, jumps: list[tuple[float, float, bool]]) -> Pieces | None:
    """A split with closed ranges (low, high, go left) that go their own way, or None if they change nothing."""
    edges = [edge for low, high, _ in jumps for edge in (np.nextafter(low, -np.inf), high)]
    ends = np.unique([*edges, threshold, np.inf])
    go_left = ends <= threshold
    for low, high, left in jumps:
        go_left[(ends >= low) & (ends <= high)] = left
    return _merged(ends, go_left) if np.any(go_left != (ends <= threshold)) else None


def _merged(ends: Floats, go_left: Bools) -> Pieces:
    last_of_run = np.append(go_left[:-1] != go_left[1:], True)
    return Pieces(ends[last_of_run], go_left[last_of_run])


def _with_chains(trees: Trees, chains: dict[int, Pieces]) -> Trees:
    """Replace nodes by a link for each piece. Only a missing value passes the last link on its right."""
    if not chains:
        return trees
    lengths = np.ones(len(trees.feature), dtype=np.int64)
    lengths[list(chains)] = [len(pieces.ends) for pieces in chains.values()]
    moved = np.append(np.cumsum(lengths) - lengths, -1)  # a leaf's child, −1, stays −1
    renumbered = trees._replace(left=moved[trees.left], right=moved[trees.right])
    fields = {name: np.repeat(getattr(renumbered, name), lengths, axis=0) for name in Trees._fields[2:]}
    for node, (ends, go_left) in chains.items():
        links = np.arange(moved[node], moved[node] + len(ends))
        left, right = renumbered.left[node], renumbered.right[node]
        fields["threshold"][links] = ends
        fields["left"][links] = np.where(go_left, left, right)
        fields["right"][links] = [*links[1:], left if trees.missing_left[node] else right]
        fields["missing_left"][links] = False
    return as_trees(roots=moved[trees.roots], first_class=trees.first_class, **fields)
