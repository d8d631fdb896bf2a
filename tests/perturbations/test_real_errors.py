"""Correlated, observed, derived and missing readings, against closed forms and brute force."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import withstand as ws
from withstand.perturbations.base import bind
from withstand.randomness import row_keys

LINES = ["line_a", "line_b", "line_c"]
ONE_HOT = {"line": {"columns": LINES, "swaps": {"line_a": ["line_b", "line_c"]}, "probability": 0.2}}
BOUNDED = {
    "torque": {"radius": "torque_error", "missing": 0.05},
    "speed": {"relative": 0.02},
    "power": {"derived": "torque * speed / 100"},
}


def machines(count, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"torque": random.uniform(20, 60, count), "speed": random.uniform(100, 200, count)})
    X["power"] = X.torque * X.speed / 100
    X[LINES] = np.eye(3, dtype=bool)[random.integers(0, 3, count)]
    X["torque_error"] = random.uniform(0, 2, count)
    return X, (X.power + 8 * X.line_b + random.normal(0, 2, count) > 62).to_numpy()


def halfspace(X, weights, bias):
    model = LogisticRegression().fit(
        np.vstack([X, X]) if isinstance(X, np.ndarray) else pd.concat([X, X]), [0, 1] * len(X)
    )
    model.coef_[:], model.intercept_[:] = weights, bias
    return model


def draws(perturbation, X, count):
    measure, rows = bind(perturbation, X)
    return measure.draw(rows, row_keys(0, np.arange(len(rows))), 0, count)


def test_normal_numbers_have_the_normal_law_far_into_its_tails():
    noise = draws(ws.Gaussian(cov=np.ones((2, 2))), np.zeros((1, 2)), 4_000_000)[0, :, 0]
    edges = np.r_[-np.inf, np.linspace(-4.4, 4.4, 177), np.inf]
    expected = len(noise) * np.diff(stats.norm.cdf(edges))
    assert stats.chisquare(np.histogram(noise, edges)[0], expected).pvalue > 1e-3
    assert abs(np.corrcoef(noise[1:], noise[:-1])[0, 1]) < 0.002


@pytest.mark.parametrize("rank", [1, 2, 4])
def test_correlated_noise_has_its_covariance_and_closed_form(rank):
    random = np.random.default_rng(rank)
    factor = random.normal(size=(4, rank)) * [[1], [1e-3], [1e3], [1]]
    cov, X = factor @ factor.T, random.normal(size=(30, 4))
    noise = draws(ws.Gaussian(cov=cov), np.zeros((1, 4)), 100_000)[0]
    units = np.sqrt(np.diag(cov))
    np.testing.assert_allclose(np.cov((noise / units).T), cov / np.outer(units, units), atol=0.02)
    assert np.linalg.matrix_rank(noise[:50] / units, tol=1e-9) == rank

    weights = random.normal(size=4) / units
    mass = ws.error_mass(halfspace(X, weights, 0.3), X * units, np.ones(30, int), ws.Gaussian(cov=cov))
    wanted = stats.norm.sf((X * units @ weights + 0.3) / np.sqrt(weights @ cov @ weights))
    assert mass.exact.all()
    np.testing.assert_allclose(mass.value, wanted, rtol=1e-7, atol=1e-12)


def test_noise_that_cancels_in_the_score_has_no_mass():
    X = np.array([[0.3, 0.2], [0.2, 0.3]])
    mass = ws.error_mass(halfspace(X, [1, -1], 0), X, [1, 1], ws.Gaussian(cov=np.ones((2, 2))))
    assert mass.exact.all() and mass.value.round(12).tolist() == [0, 1]


def test_a_frame_of_covariances_and_a_file_go_by_name(tmp_path):
    X = pd.DataFrame({"air": [0.0], "site": ["A"], "process": [0.0], "wear": [0.0]})
    cov = pd.DataFrame([[1.6, 1], [4, 1.6]], index=["air", "process"], columns=["process", "air"])
    (tmp_path / "p.toml").write_text(
        'default = "exact"\n[columns]\nair = {sigma = 1}\nprocess = {sigma = 2}\n[correlations]\nair = {process = 0.8}'
    )
    for given in (ws.Gaussian(cov=cov), ws.Columns.from_toml(tmp_path / "p.toml")):
        noise = draws(given.scaled(3), X, 100_000)[0] / 3
        np.testing.assert_allclose(
            np.cov(noise[:, [0, 2, 3]].T), [[1, 1.6, 0], [1.6, 4, 0], [0, 0, 0]], rtol=0.02
        )


def test_a_warp_can_have_correlated_parameters():
    warp = ws.Warp(lambda X, theta: X + theta, ws.Gaussian(cov=[[1, -1], [-1, 1]]))
    seen = warp.sample(np.zeros((20, 2)))
    assert seen.all() and np.allclose(seen.sum(axis=1), 0)


def test_a_draw_depends_on_its_row_and_its_number_alone():
    X = machines(5)[0]
    rules = BOUNDED | {
        "speed": {"radius": 1, "sigma": 2, "step": 0.5},
        "torque": {"sigma": 1, "missing": 0.3},
    }
    measure, rows = bind(ws.Columns(rules, "exact", {"speed": {"torque": 0.5}}, ONE_HOT), X)
    keys = row_keys(0, np.arange(5))
    np.testing.assert_array_equal(
        measure.draw(rows, keys, 0, 300)[2:, 131:], measure.draw(rows[2:], keys[2:], 131, 169)
    )


def test_a_bias_plus_noise_is_their_sum():
    seen = draws(ws.Columns({0: {"below": 1, "above": 3, "sigma": 0.5}}), np.zeros((1, 1)), 50_000)[0, :, 0]
    random = np.random.default_rng(0)
    assert stats.ks_2samp(seen, random.uniform(-1, 3, 50_000) + random.normal(0, 0.5, 50_000)).pvalue > 1e-3


def test_each_row_has_its_own_sigma():
    wanted, X = stats.norm.sf([2, 0.5]), pd.DataFrame({"error": [0.5, 2.0], "flow": [1.0, 1.0]})
    by_name, by_position = halfspace(X[["flow"]], 1, 0), halfspace(np.ones((2, 1)), 1, 0)
    for model, rows, given in [
        (by_name, X, ws.Columns({"flow": {"sigma": "error"}})),
        (by_position, X, ws.Columns({"flow": {"sigma": "error"}})),
        (by_name, X, ws.Columns({"flow": {"sigma": "error", "times": 0.25}}).scaled(4)),
        (by_name, X[["flow"]], ws.Gaussian(X[["error"]].set_axis(["flow"], axis=1))),
        (by_position, np.ones((2, 1)), ws.Gaussian([[0.5], [2.0]])),
    ]:
        mass = ws.error_mass(model, rows, [1, 1], given)
        assert mass.exact.all() and np.allclose(mass.value, wanted)
    mass = ws.error_mass(lambda X: X.sum(axis=1) > 0, np.ones((2, 1)), [1, 1], ws.Gaussian([[0.5], [2]]))
    assert np.all((mass.lower < wanted) & (wanted < mass.upper))


def test_a_table_of_radii_scales_and_leaves_no_trace():
    X, box = np.ones((3, 1)), ws.Box([[0.4], [0.6], [1.5]])
    audit = ws.audit(halfspace(X, 1, 0), X, [1, 1, 1], box)
    assert audit.rows.verdict.tolist() == ["proved", "proved", "broken"]
    assert audit.counterexamples.shape == box.sample(X).shape == (3, 1)
    np.testing.assert_allclose(audit.sweep([0.5, 2]).worst_case, [1, 1 / 3])


def test_a_linear_model_sees_every_step_that_a_row_allows():
    """The members of a column that it encodes depend on the row's own radius."""
    X = pd.DataFrame({"grade": [0, 1, 2, 3, 4] * 8, "doubt": 0})
    encoder = make_column_transformer((OneHotEncoder(), ["grade"]))
    model = make_pipeline(encoder, LogisticRegression(C=100)).fit(X[["grade"]], X.grade == 3)
    rows = pd.DataFrame({"grade": 1, "doubt": [0, 1, 2, 3]})
    found = ws.verify(model, rows, [False] * 4, ws.Columns({"grade": {"above": "doubt", "step": 1}}))
    assert found.model.kind == "halfspaces" and found.verdict.tolist() == ["proved"] * 2 + ["broken"] * 2


def test_observed_errors_are_all_tried():
    (X, y), errors = machines(80), np.random.default_rng(0).normal(0, 3, (50, 2))
    model = DecisionTreeClassifier(random_state=0).fit(*machines(300, 1))
    given = ws.Empirical(pd.DataFrame(errors, columns=["power", "torque"]))
    wrong = np.array(
        [model.predict(X.assign(power=X.power + a, torque=X.torque + b)) != y for a, b in errors]
    )
    audit = ws.audit(model, X, y, given)
    assert audit.rows.exact.all() and np.allclose(audit.rows.error_mass, wrong.mean(axis=0))
    assert ((audit.rows.verdict == "broken") == wrong.any(axis=0)).all()
    assert audit.features().index[0] == "power"


def test_repeats_give_the_true_spread_whatever_their_number():
    random = np.random.default_rng(0)
    parts = np.repeat(np.arange(30_000), np.resize([2, 1, 3, 2], 30_000))
    noise = random.multivariate_normal([0, 0], [[1, 1.2], [1.2, 4]], len(parts))
    readings = pd.DataFrame(noise + random.normal(0, 50, (30_000, 2))[parts], columns=["a", "b"])
    readings = readings.assign(part=[f"P{part}" for part in parts], size=parts * 0.1, operator="Kim")
    readings.loc[::50, "a"] = np.nan
    errors = ws.Empirical.from_repeats(readings.sample(frac=1, random_state=0), by="part").errors
    assert list(errors) == ["a", "b"]
    np.testing.assert_allclose(errors.cov(), [[1, 1.2], [1.2, 4]], rtol=0.04)
    from_array = ws.Empirical.from_repeats(readings[["a", "b"]].to_numpy(), by=parts).errors
    np.testing.assert_allclose(np.sort(from_array, axis=0), np.sort(errors, axis=0), atol=1e-9)


@pytest.mark.parametrize("linear", [False, True])
def test_masses_of_readings_that_drop_out_are_exact(linear):
    (X, y), (training, labels) = machines(60), machines(400, 1)
    X.loc[::7, "speed"] = np.nan
    last = LogisticRegression(max_iter=2000) if linear else DecisionTreeClassifier(random_state=0)
    model, chances = make_pipeline(SimpleImputer(), last).fit(training, labels), {"power": 0.1, "speed": 0.3}
    wanted = np.zeros(len(X))
    for pattern in itertools.product([False, True], repeat=2):
        lost = dict.fromkeys(itertools.compress(chances, pattern), np.nan)
        weight = np.where(pattern, [0.1, 0.3], [0.9, 0.7]).prod()
        wanted += weight * (model.predict(X.assign(**lost)) != y)
    given = ws.Columns({name: {"missing": chance} for name, chance in chances.items()}, "exact")
    rows = ws.audit(model, X, y, given).rows
    assert rows.exact.all() and np.allclose(rows.error_mass, wanted) and 0 < wanted.mean() < 0.2
    assert ((rows.verdict == "proved") == (wanted == 0)).all()
    opaque = ws.verify(lambda X: model.predict(X), X, y, given)
    assert ((opaque.verdict == "broken") == (wanted > 0)).all() and "proved" not in opaque.verdict


def assert_valid(X, seen):
    np.testing.assert_array_equal(seen.power, seen.torque * seen.speed / 100)
    assert (seen[LINES].sum(axis=1) == 1).all() and seen.dtypes.equals(X.dtypes)
    assert (X.line_a | (seen[LINES] == X[LINES]).all(axis=1)).all()
    assert not ((seen.torque - X.torque).abs() > X.torque_error * (1 + 1e-12)).any()
    assert (seen.torque_error == X.torque_error).all()


@pytest.fixture(scope="module")
def combined():
    (X, y), (training, labels) = machines(150), machines(600, 1)
    model = HistGradientBoostingClassifier(max_iter=20).fit(training.drop(columns="torque_error"), labels)
    return model, X, y, ws.audit(model, X, y, ws.Columns(BOUNDED, one_hot=ONE_HOT), draws=500, rho=0.1)


def test_the_rules_combine(combined):
    model, X, y, audit = combined
    verdicts = audit.rows.verdict.to_numpy()
    assert not audit.warnings and (verdicts == "proved").sum() > 30 and (verdicts == "unknown").sum() < 8
    assert_valid(X, audit.counterexamples)
    many, labels = X.loc[X.index.repeat(200)].reset_index(drop=True), y.repeat(200)
    seen = ws.Columns(BOUNDED, one_hot=ONE_HOT).sample(many)
    assert_valid(many, seen)
    assert seen.torque.isna().mean() == pytest.approx(0.05, abs=0.005)
    assert seen.line_c[many.line_a].mean() == pytest.approx(0.1, abs=0.01)
    masses = (model.predict(seen.drop(columns="torque_error")) != labels).reshape(-1, 200).mean(axis=1)
    assert not masses[verdicts == "proved"].any()
    assert masses.mean() == pytest.approx(1 - audit.average.value, abs=0.01)


def test_blame_and_sweeps_follow_the_sources(combined):
    audit = combined[-1]
    features = audit.features(rows=40)
    assert features.index[features.moves].sort_values().tolist() == [*LINES, "speed", "torque"]
    assert features.gain_if_exact[LINES].nunique() == 1 and features.gain_if_exact.torque > 0
    swept = audit.sweep([0, 1])
    assert swept.worst_case[0] == audit.clean.value > swept.worst_case[1]
    with pytest.raises(ws.InputError, match="no error of its own"):
        audit.largest_scale("worst_case>=0.1", column="power")


def test_the_report_words_each_rule():
    X = machines(20)[0]
    rules = BOUNDED | {
        "speed": {"radius": 1, "sigma": 2},
        "torque": {"sigma": "torque_error", "missing": 0.05},
    }
    given = ws.Columns(rules, correlations={"torque": {"speed": -0.5}}, one_hot=ONE_HOT)
    description = bind(given, X)[0].describe()
    assert not description.independent
    assert description.rules[:4] == [
        "Gaussian noise with standard deviation torque_error, correlated -0.5 with speed, "
        "or missing with probability 5%",
        "a bias of up to ±1, uniformly, plus Gaussian noise with standard deviation 2, correlated -0.5 with torque",
        "derived as torque * speed / 100",
        "one-hot for line: with probability 20%, 'line_a' becomes 'line_b', 'line_c'",
    ]


def test_a_narrowed_box_keeps_its_members_and_little_else():
    X, random = machines(40)[0].round(2), np.random.default_rng(0)
    X["load"] = (X.power / X.speed).round(2)
    rules = BOUNDED | {"torque": {"radius": 3, "step": 1}, "load": {"derived": "power / speed + line_b"}}
    given = ws.Columns(rules | {"speed": {"radius": 4, "step": 2}}, "exact", one_hot=ONE_HOT)
    X = X.astype(dict.fromkeys(LINES, int))
    (measure, rows), members = bind(given, X), draws(given, X, 2000)
    lower, upper = measure.hull(rows)
    assert np.all((lower[:, None] <= members) & (members <= upper[:, None]))
    emptied = 0
    for _ in range(60):
        cuts, sides = lower + random.random(rows.shape) * (upper - lower), random.integers(0, 6, rows.shape)
        low, high = np.where(sides == 0, cuts, lower), np.where(sides == 1, cuts, upper)
        ends = (low, high), measure.narrowed(rows, low, high)
        before, after = (np.all((a[:, None] <= members) & (members <= b[:, None]), axis=2) for a, b in ends)
        assert np.array_equal(before, after)
        emptied += np.any(ends[1][0] > ends[1][1], axis=1).sum() / np.sum(~before.any(axis=1))
    assert emptied / 60 > 0.4


def test_a_source_counts_although_the_model_does_not_take_it():
    X = pd.DataFrame({"side": [2.0, 3.0], "area": [4.0, 9.0]})
    given = ws.Columns({"side": {"radius": 0.5}, "area": {"derived": "side ** 2"}})
    audit = ws.audit(halfspace(X[["area"]], 1, -3), X, [1, 1], given)
    assert audit.rows.verdict.tolist() == ["broken", "proved"] and not any(
        "side" in each for each in audit.warnings
    )
    assert audit.rows.error_mass[0] == pytest.approx(3**0.5 - 1.5, abs=0.05)


@pytest.mark.parametrize("dtype", [int, bool, "category"])
def test_a_group_is_proved_where_its_columns_alone_would_fail(dtype):
    X = pd.DataFrame(np.eye(3, dtype=int), columns=LINES).astype(dtype)
    swaps = {"line_a": ["line_b"], "line_b": ["line_a", "line_c"]}
    given = ws.Columns({}, one_hot={"line": {"columns": LINES, "swaps": swaps, "probability": 0.05}})
    found = ws.verify(halfspace(X, [2, 2, 0], -1), X, [1, 1, 0], given)
    assert found.verdict.tolist() == ["proved", "broken", "proved"]
    pd.testing.assert_frame_equal(found.counterexamples, X.iloc[[0, 2, 2]].reset_index(drop=True))


def test_errors_that_cancel_through_a_formula_have_their_safe_scale():
    """The score is 1 + a − b, of which the box around the set knows only that it is within 1 ± 0.8."""
    X = pd.DataFrame({"a": [0.0], "b": [0.0], "total": [0.0]})
    given = ws.Columns({"a": {"radius": 0.1}, "b": {"radius": 0.1}, "total": {"derived": "a + b"}})
    found = ws.verify(halfspace(X, [-1, -3, 2], 1), X, [1], given)
    assert 1 / 0.8 < found.safe_scale[0] <= 1 / 0.2 and found.verdict[0] == "proved"


def test_a_formula_that_misses_the_data_gets_a_warning():
    X, y = machines(30)
    for text, count in (("torque * speed / 100", 0), ("torque * speed", 1)):
        given = ws.Columns({"torque": {"radius": 0.1}, "power": {"derived": text}}, "exact")
        warnings = ws.audit(lambda X: X.power > 62, X.round(1), y, given, draws=1000).warnings
        assert (
            sum("'power' is far from what its formula gives in 30 rows" in each for each in warnings) == count
        )


@pytest.mark.parametrize("learner", [ws.RobustTreeClassifier, ws.RobustLinearClassifier])
@pytest.mark.parametrize("missing", [0, 0.01])
def test_training_for_the_worst_case_withstands_the_errors(learner, missing):
    (X, y), (training, labels) = machines(200), machines(300, 1)
    rules = BOUNDED | {"torque": {"radius": "torque_error", "times": 3, "missing": missing}}
    given = ws.Columns(rules, one_hot=ONE_HOT)
    robust, plain = (learner(each, ws.losses.WorstCase()).fit(training, labels) for each in (given, None))
    proved = [np.mean(ws.verify(model, X, y, given).verdict == "proved") for model in (robust, plain)]
    assert proved[0] >= proved[1] + 0.03 * bool(missing) - 0.01 and proved[0] > 0.5


def test_perturbations_are_saved_cloned_and_pickled(tmp_path):
    X, y = machines(60)
    errors = X[["torque", "speed"]].diff().dropna() / 10
    for given in (ws.Columns(BOUNDED, one_hot=ONE_HOT), ws.Gaussian(cov=errors.cov()), ws.Empirical(errors)):
        model = ws.RobustLinearClassifier(given, draws=8).fit(X, y)
        ws.save(model, tmp_path / "model.withstand")
        for copy in (ws.load(tmp_path / "model.withstand"), clone(model), pickle.loads(pickle.dumps(model))):
            assert copy.perturbation == given and isinstance(given, ws.Perturbation)
            pd.testing.assert_frame_equal(copy.perturbation.sample(X), given.sample(X))
    assert ws.Empirical(errors) != ws.Empirical(errors.set_axis(["speed", "torque"], axis=1))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (ws.Gaussian(cov=[[1, 0.5], [0.5, 1]]), "correlated noise"),
        (ws.Columns({}, {"radius": 1, "sigma": 1}), "a bias plus noise"),
        (ws.Columns({}, {"radius": 1, "missing": 0.1}), "readings that drop out"),
        (ws.Columns({"torque": {"radius": "speed"}}), "column 'speed'"),
    ],
)
def test_smoothing_and_exact_learners_say_what_they_cannot_take(given, cause):
    X, y = machines(30)
    X = X[["torque", "speed"]]
    with pytest.raises(ws.InputError, match=f"smoothing cannot take .*{cause}"):
        ws.SmoothedClassifier(DecisionTreeClassifier().fit(X, y), given).predict(X)
    with pytest.raises(ws.InputError, match=f"smoothing cannot take .*{cause}"):
        ws.PerturbAndSmoothClassifier(DecisionTreeClassifier(), given).fit(X, y)
    with pytest.raises(ws.InputError, match="exact learners"):
        ws.theory.erm(ws.theory.Stumps(), X, y, given, ws.losses.Average())


def group(**changes):
    return ws.Columns({}, "exact", one_hot={"line": ONE_HOT["line"] | changes})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ws.Gaussian(1, cov=[[1]]), "either sigma or cov"),
        (lambda: ws.Gaussian(cov=[1, 2]), "square"),
        (lambda: ws.Gaussian(cov=[[1, 0.5], [0.4, 1]]), "symmetric"),
        (lambda: ws.Gaussian(cov=[[1, 2], [2, 1]]), "not positive semidefinite"),
        (lambda: ws.Gaussian(cov=np.eye(2)), "2 columns in cov, and 7 in the data"),
        (lambda: ws.Gaussian(cov=np.eye(7)), "'line_a' holds categories"),
        (lambda: ws.Gaussian(np.ones((3, 1))), "3 rows, and the data have 9"),
        (lambda: ws.Empirical([[1.0, np.nan]]), "none may be missing"),
        (lambda: ws.Empirical([1.0, 2.0]), "must be a table"),
        (lambda: ws.Empirical(pd.DataFrame({"torqe": [1.0]})), "did you mean 'torque'"),
        (lambda: ws.Empirical.from_repeats(machines(9)[0], "part"), "no column 'part'"),
        (lambda: ws.Empirical.from_repeats(machines(9)[0], "speed"), "no part has two"),
        (lambda: ws.Columns({"speed": {"sigma": "torque_eror"}}, "exact"), "did you mean 'torque_error'"),
        (lambda: ws.Columns({"speed": {"sigma": "0.5"}}), "must be a number"),
        (lambda: ws.Columns({"speed": {"sigma": "line_a"}}, "exact"), "no categories"),
        (lambda: ws.Columns({"speed": {"sigma": "torque"}}, "exact"), "is missing at row position 4"),
        (lambda: ws.Columns({"speed": {"sigma": 1, "times": 2}}), "times multiplies"),
        (lambda: ws.Columns({"speed": {"sigma": "power"}}, {"missing": 0.1}), "cannot go missing"),
        (lambda: ws.Columns({"speed": {"missing": 2}}), r"missing must be a number in \[0, 1\]"),
        (lambda: ws.Columns({"a": {"derived": "b"}, "b": {"derived": "a + c"}}), "derived from itself"),
        (lambda: ws.Columns({"a": {"derived": "b", "radius": 1}}), "no setting but missing"),
        (
            lambda: ws.Columns({"power": {"derived": "log(speed)"}}, {"below": 1e4}),
            "no finite value at speed = -",
        ),
        (lambda: ws.Columns({}, {"radius": 1}, {"speed": {"power": 0.5}}), "has no sigma"),
        (lambda: ws.Columns({}, {"sigma": 1}, {"speed": {"power": 1.5}}), "from -1 to 1"),
        (lambda: ws.Columns({}, {"sigma": 1}, {"a": {"b": 0.5}, "b": {"a": 0.4}}), "both 0.5 and 0.4"),
        (lambda: ws.Columns({}, {"sigma": 1}, {"a": {"b": 0.9, "c": 0.9}}), "no noise has .* 'a', 'b', 'c'"),
        (lambda: group(columns=[*LINES, "speed"]), "'speed' is neither 0 nor 1"),
        (lambda: group(swaps={"line_a": ["line_d"]}), "has no column 'line_d'"),
        (lambda: group(chance=0.1), "no setting 'chance'"),
        (lambda: ws.Columns({"line_a": {"radius": 1}}, one_hot=ONE_HOT), "has a rule of its own"),
    ],
)
def test_bad_rules_name_their_cause(make, message):
    X = machines(9)[0]
    X.loc[4, "torque"] = np.nan
    with pytest.raises(ws.InputError, match=message):
        make().sample(X)


def test_two_indicators_at_once_are_refused():
    with pytest.raises(ws.InputError, match="'line_a', 'line_b' are 1 together at row position"):
        group().sample(machines(9)[0].assign(line_a=True, line_c=False))


def test_many_readings_that_drop_out_are_searched_but_not_proved():
    X = np.random.default_rng(0).normal(size=(200, 11))
    model = DecisionTreeClassifier(random_state=0).fit(X, X[:, 0] > 0)
    found = ws.verify(model, X, X[:, 0] > 0, ws.Columns({}, {"missing": 1e-6}))
    assert "11 columns may drop out" in found.model.reason and "proved" not in found.verdict
    assert np.array_equal(found.verdict == "broken", model.predict(X * np.nan) != (X[:, 0] > 0))
    with pytest.raises(ws.InputError, match="may drop out is 6,000"):
        ws.Columns({}, {"missing": 0.1}).sample(np.zeros((1, 6000)))
