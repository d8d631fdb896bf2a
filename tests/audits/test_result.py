"""An audit's rows and views, against closed forms and the model's own predictions."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import withstand as ws
from tests.audits.problems import RULES, STUMP, mixed_table, most_misses, pipeline, positive, rows_with_masses


@pytest.fixture(scope="module")
def mixed():
    model, (X, y) = pipeline(), mixed_table(300, seed=1)
    return model, X, y, ws.audit(model, X, y, RULES)


def test_rows_hold_the_known_masses():
    masses = [-0.25, 0.005, 0.2, 0.9]
    rows = ws.audit(STUMP, *rows_with_masses(masses), ws.Box(1), first_row=10).rows
    assert rows.index.tolist() == [10, 11, 12, 13]
    assert rows.error_mass.tolist() == pytest.approx([0, 0.005, 0.2, 0.9])
    assert rows.exact.all() and not rows.draws.any()
    assert rows.prediction.tolist() == [True, True, True, False]
    assert rows.robust.tolist() == [True, True, False, False]
    assert rows.verdict.tolist() == ["proved", "broken", "broken", "broken"]


def test_a_row_at_rho_is_undecided():
    audit = ws.audit(positive, *rows_with_masses([0.001, 0.01, 0.3]), ws.Box(1))
    rows = audit.rows
    assert rows.robust.tolist() == [True, pd.NA, False]
    assert np.all((rows.error_mass_lower < [0.001, 0.01, 0.3]) & (rows.error_mass_upper > [0.001, 0.01, 0.3]))
    assert "Undecided at rho, and counted against each limit: 1 of 3" in repr(audit)


def test_rows_and_counterexamples_keep_the_index(mixed):
    model, X, y, audit = mixed
    assert audit.rows.index.equals(X.index) and audit.counterexamples.index.equals(X.index)
    assert audit.rows.label.tolist() == y.tolist()
    assert audit.rows.prediction.tolist() == model.predict(X).tolist()
    broken = audit.rows.verdict == "broken"
    assert np.array_equal(model.predict(audit.counterexamples) != y, broken)
    pd.testing.assert_frame_equal(audit.counterexamples[~broken], X[~broken])


def test_polars_frames_give_the_same_rows(mixed):
    model, X, y, audit = mixed
    other = ws.audit(model, pl.DataFrame(X.to_dict("list")), pl.Series(y.tolist()), RULES)
    pd.testing.assert_frame_equal(other.rows, audit.rows.reset_index(drop=True))
    assert isinstance(other.counterexamples, pl.DataFrame)
    assert other.fragile().changes.tolist() == audit.fragile().changes.tolist()


def test_safe_scale_is_the_distance_to_the_threshold():
    audit = ws.audit(STUMP, [[0.5], [3.0], [-1.0]], [True] * 3, ws.Box(1))
    assert audit.safe_scale == pytest.approx([0.5, 3, 0], rel=2e-3)


def test_fragile_changes_are_allowed_and_flip_the_model(mixed):
    model, X, y, audit = mixed
    fragile, rows = audit.fragile(1000), audit.rows
    assert len(fragile) == np.sum((rows.label == rows.prediction) & (rows.verdict == "broken")) > 20
    assert fragile.error_mass.is_monotonic_decreasing
    assert audit.fragile(5).index.equals(fragile.index[:5])
    changed = X.loc[fragile.index].copy()
    for name, changes in fragile.changes.items():
        for column, (before, after) in changes.items():
            assert changed.loc[name, column] == before != after
            changed.loc[name, column] = after
    assert np.all((model.predict(changed) == fragile.becomes) & (fragile.becomes != y[fragile.index]))
    moves = (changed.drop(columns="site") - X.loc[fragile.index].drop(columns="site")).fillna(0)
    assert np.all(moves.area.abs() <= 0.05 * X.area[fragile.index] + 1e-12)
    assert moves.heat.abs().max() <= 0.3 + 1e-12 and moves.wear.isin([0, 1, 2]).all() and not moves.age.any()


def test_needless_changes_are_undone():
    X = np.array([[0.5, 0, 0, 0]])
    (changes,) = ws.audit(positive, X, [True], ws.Box(1)).fragile().changes
    assert list(changes) == [0] and -0.5 <= changes[0][1] <= 0


def test_gaussian_noise_has_masses_but_no_verdicts():
    audit = ws.audit(STUMP, [[1.0], [50.0]], [True, True], ws.Gaussian(1))
    assert audit.rows.verdict.isna().all()
    assert audit.fragile().error_mass.tolist() == pytest.approx([0.158655], abs=1e-6)
    assert "no worst case" in repr(audit)
    for name in ("counterexamples", "safe_scale"):
        with pytest.raises(ws.InputError, match="no worst case"):
            getattr(audit, name)


def test_groups_equal_audits_of_their_rows():
    model, (X, y) = pipeline(DecisionTreeClassifier(max_depth=4)), mixed_table(300, seed=1)
    audit, groups = ws.audit(model, X, y, RULES), X.site.where(X.site != "C")
    by_site, by_class = audit.by_group(groups), audit.by_class()
    assert (by_site.index.name, by_class.index.tolist()) == ("site", ["faulty", "sound"])
    for row, members in [
        (by_site.iloc[1], X.site == "B"),
        (by_site.iloc[2], groups.isna()),
        (by_class.iloc[0], y == "faulty"),
    ]:
        own = ws.audit(model, X[members], y[members], RULES)
        assert row.rows == members.sum()
        for name in ("clean", "average", "probabilistic", "worst_case"):
            figure, columns = getattr(own, name), [name, f"{name}_lower", f"{name}_upper"]
            assert row[columns].tolist() == pytest.approx([figure.value, figure.lower, figure.upper])


@pytest.mark.parametrize("model", [positive, STUMP])
def test_group_intervals_cover(model):
    populations = {
        "weak": np.array([0.045, 0.055, 0.6, -0.2]),
        "strong": np.array([-0.2, -0.2, -0.2, 0.0501]),
    }
    generator, misses, runs = np.random.default_rng(0), np.zeros((2, 4)), 100
    for seed in range(runs):
        groups = generator.choice(list(populations), 120, p=[0.7, 0.3])
        masses = np.where(groups == "weak", *(generator.choice(each, 120) for each in populations.values()))
        audit = ws.audit(
            model, *rows_with_masses(masses), ws.Box(1), 0.05, random_state=seed, draws=512, budget=0
        )
        table = audit.by_group(groups)
        for index, (group, known) in enumerate(populations.items()):
            truths = [
                np.mean(known < 0.5),
                1 - known.clip(0).mean(),
                np.mean(known <= 0.05),
                np.mean(known < 0),
            ]
            lower, upper = (table.loc[group].filter(like=side).to_numpy() for side in ("lower", "upper"))
            misses[index] += (lower > truths) | (upper < truths)
    assert misses.max() <= most_misses(runs)


def test_rows_needed_give_that_width():
    masses = np.tile([-0.2, -0.2, -0.2, -0.2, 0.3], 10_000)
    needed = ws.audit(STUMP, *rows_with_masses(masses[:500]), ws.Box(1)).rows_needed(0.02)
    figure = ws.audit(STUMP, *rows_with_masses(masses[:needed]), ws.Box(1)).probabilistic
    assert 0.018 < figure.upper - figure.lower <= 0.02


def test_unknown_rows_show_as_a_range_and_names_stay_text():
    def model(X):
        return positive(X)

    model.__name__ = "<b>\x1b[2J"
    audit = ws.audit(model, *rows_with_masses([-0.2, -0.2, -0.2, 0.3]), ws.Box(1))
    for view in (repr(audit), audit._repr_html_()):
        assert "at least 0.0%, at most 75.0%" in view and "because it is a function" in view
    assert "<b>" not in audit._repr_html_() and "\x1b" not in repr(audit)
    assert max(map(len, repr(audit).splitlines())) <= 100


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(max_depth=4),
        RandomForestClassifier(3, max_depth=4),
        GradientBoostingClassifier(n_estimators=3),
        KNeighborsClassifier(),
        SVC(),
        make_pipeline(StandardScaler(), LogisticRegression()),
    ],
)
def test_training_rows_get_a_warning(model):
    X = np.random.default_rng(0).normal(size=(120, 3))
    y = np.sin(3 * X[:, 0]) > X[:, 1]
    model.fit(X[:60], y[:60])
    settings = {"perturbation": ws.Box(0.01), "rho": 0.3, "budget": 0}
    assert "trained on these rows" in repr(ws.audit(model, X[:60], y[:60], **settings))
    assert ws.audit(model, X[60:], y[60:], **settings).warnings == []


def test_a_perturbation_that_changes_nothing_gets_a_warning():
    assert "changes no column" in ws.audit(STUMP, [[1.0]], [True], ws.Box()).warnings[0]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda audit: audit.by_group(), "group of each row"),
        (lambda audit: audit.by_group([1, 2]), "groups have shape"),
        (lambda audit: audit.fragile(0), "count must be"),
        (lambda audit: audit.rows_needed(0.1, "average"), "cannot be planned"),
        (lambda audit: audit.rows_needed(0.1, "worst_case"), "undecided"),
        (lambda audit: audit.rows_needed(5), "width must be"),
        (lambda audit: audit.curve([]), "one or more"),
        (lambda audit: audit.curve([2]), "each rho"),
        (lambda audit: audit.curve(rows=0), "rows must be"),
        (lambda audit: audit.sweep([-1]), "must not be negative"),
        (lambda audit: audit.sweep(2), "list of one or more"),
        (lambda audit: audit.risk("ramp"), "loss must be"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(ws.InputError, match=cause):
        call(ws.audit(positive, *rows_with_masses([-0.2, -0.2, 0.3]), ws.Box(1)))
