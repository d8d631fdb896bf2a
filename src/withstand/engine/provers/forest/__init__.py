"""Tree ensembles. `pruning` cuts the forest down to a row's set, `branching` settles its worst case, and `lanes`
samples it."""
