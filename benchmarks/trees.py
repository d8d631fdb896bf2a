"""Audits of tree models, against NumPy Monte Carlo through the model's own predict and against Veritas.

Everything runs on one thread, through the public functions, so our times include importing and checking the
model. Models are fitted on the first fold's training rows. The audited rows are its test rows, repeated up to
`--rows`; the peers' cost for a row does not depend on the number of rows, so they get fewer.
"""

import numpy as np
import veritas
from common import arguments, folds, geometric_mean, load, radii, timed
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import withstand as ws

SETS = ("magic", "wine-quality", "banknote", "diabetes")
DRAWS = 10_000
TARGETS = {"exact mass": 2000, "sampled mass": 25, "audit": 500, "verify": 3}


def numpy_seconds(model, X, y, radius):
    """The time for one row of plain Monte Carlo, in single precision and ten rows to a call."""

    def monte_carlo():
        generator, masses = np.random.default_rng(0), []
        for first in range(0, len(X), 10):
            rows = X[first : first + 10, None].astype(np.float32)
            draws = generator.random((len(rows), DRAWS, X.shape[1]), dtype=np.float32)
            draws *= 2 * radius
            draws += rows - radius
            labels = model.predict(draws.reshape(-1, X.shape[1])).reshape(len(rows), DRAWS)
            masses.append((labels != y[first : first + 10, None]).mean(axis=1))
        return np.concatenate(masses)

    seconds, masses = timed(monte_carlo, repeats=2)
    assert np.abs(masses - ws.error_mass(model, X, y, ws.Box(radius)).value).max() < 0.04
    return seconds / len(X)


def veritas_verdicts(model, X, y, radius, patience):
    """Veritas at its fast setting, stopped as soon as the sign of the best margin is known."""
    ensemble = veritas.get_addtree(model, silent=True)
    against = {0: ensemble, 1: ensemble.negate_leaf_values()}
    verdicts = []
    for row, label in zip(X, y, strict=True):
        config = veritas.Config(veritas.HeuristicType.MAX_OUTPUT)
        config.focal_eps = 0.2
        config.stop_when_optimal = False
        config.ignore_state_when_worse_than = 0.0
        config.stop_when_atleast_bound_better_than = 0.0
        box = {column: veritas.Interval(value - radius, value + radius) for column, value in enumerate(row)}
        search = config.get_search(against[label], box)
        stop = veritas.StopReason.NONE
        while stop == veritas.StopReason.NONE and search.time_since_start() < patience:
            stop = search.steps(10)
        if search.num_solutions() and search.get_solution(0).output > 0:
            verdicts.append("broken")
        else:
            verdicts.append("proved" if stop == veritas.StopReason.NO_MORE_OPEN else "unknown")
    return np.array(verdicts)


def fitted(folder, name):
    X, y = load(folder, name)
    train, test = next(folds(X, y))
    tree = DecisionTreeClassifier(max_depth=8, random_state=0).fit(X[train], y[train])
    boosted = XGBClassifier(n_estimators=100, max_depth=4, n_jobs=1).fit(X[train], y[train])
    test = np.random.default_rng(0).permutation(test)
    return tree, boosted, X[test], y[test]


def compare(folder, name, radius, rows):
    """For each kind of work, the peer's and our seconds for one row."""
    tree, boosted, X, y = fitted(folder, name)
    box = ws.Box(radius)

    def ours(function, model, count):
        chosen = np.resize(np.arange(len(X)), count)
        many, labels = X[chosen], y[chosen]
        function(model, X[:2], y[:2], box)  # load the compiled kernels
        return timed(lambda: function(model, many, labels, box), repeats=3)[0] / count

    sampling = numpy_seconds(boosted, X[:60], y[:60], radius)
    searching, theirs = timed(lambda: veritas_verdicts(boosted, X[:1000], y[:1000], radius, 10.0), repeats=2)
    verdicts = ws.verify(boosted, X[:1000], y[:1000], box).verdict
    refuted = np.sum((theirs == "proved") & (verdicts == "broken"))
    fixed = timed(lambda: ws.audit(boosted, X[:1], y[:1], box), repeats=3)[0]
    print(
        f"{name}: {np.sum(theirs != verdicts)} of {len(theirs)} verdicts differ from Veritas, and {refuted} of "
        f"those are its proofs refuted by a replayed counterexample; a one-row audit takes {fixed * 1e3:.0f} ms"
    )
    return {
        "exact mass": (numpy_seconds(tree, X[:150], y[:150], radius), ours(ws.error_mass, tree, 25 * rows)),
        "sampled mass": (sampling, ours(ws.error_mass, boosted, rows)),
        "audit": (sampling, ours(ws.audit, boosted, rows)),
        "verify": (searching / len(theirs), ours(ws.verify, boosted, rows)),
    }


def hard_rows(folder):
    _, boosted, X, y = fitted(folder, "spambase")
    seconds, ours = timed(lambda: ws.verify(boosted, X, y, ws.Box(0.05)).verdict)
    theirs = veritas_verdicts(boosted, X[:200], y[:200], 0.05, 0.02)
    print(
        f"spambase at 0.05: {np.sum(ours == 'unknown')} of {len(X)} rows unknown (target 0), in "
        f"{seconds / len(X) * 1e3:.2f} ms a row; "
        f"Veritas leaves {np.mean(theirs == 'unknown'):.0%} open after 20 ms each"
    )


def main():
    parser = arguments(__doc__)
    parser.add_argument(
        "--rows", type=int, default=4000, help="rows to audit; the single tree gets 25 times as many"
    )
    options = parser.parse_args()
    threadpool_limits(1)
    times = {name: compare(options.data, name, radii(options.data)[name], options.rows) for name in SETS}
    for work, target in TARGETS.items():
        pairs = [times[name][work] for name in SETS]
        print(f"{work}: {geometric_mean([peer / own for peer, own in pairs]):,.1f}× (target {target:,}×)")
        for name, (peer, own) in zip(SETS, pairs, strict=True):
            print(
                f"    {name:13} peer {peer * 1e6:8.0f} µs a row, ours {own * 1e6:7.2f} µs, {peer / own:,.1f}×"
            )
    hard_rows(options.data)


if __name__ == "__main__":
    main()
