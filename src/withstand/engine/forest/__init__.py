"""The solver for tree ensembles.

`single_tree` gives one tree's exact masses. For the rest, `pruning` cuts the forest down to a row's set,
`branching` settles its worst case, and `lanes` samples it.
"""

from withstand.engine.forest.solver import ForestSolver

__all__ = ["ForestSolver"]
