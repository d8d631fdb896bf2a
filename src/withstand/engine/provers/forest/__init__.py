"""Tree ensembles. `pruning` cuts the forest down to a row's set, `branching` and `descent` settle its worst case, and
`lanes` judges draws: those of `product_draws`, or the `given_draws` of any other measure."""
