import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import withstand as ws


def positive(X):
    return X[:, 0] > 0


class Counter:
    def __init__(self):
        self.rows = 0

    def __call__(self, X):
        self.rows += len(X)
        return positive(X)


def by_site(X):
    return np.where(
        X["level"].fillna(5) > X["site"].map({"A": 0, "B": 1, "C": 2}).astype(float), "high", "low"
    )


def site_table(count=60):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"site": rng.choice(["A", "B", "C"], count), "level": rng.uniform(-1, 3, count)})
    table.loc[::10, "level"] = np.nan
    return table


SITES = ws.Columns(
    {"site": {"swaps": {"A": ["B"], "B": ["C"]}, "probability": 0.1}, "level": {"radius": 0.2}}
)


@pytest.mark.parametrize(
    "perturbation", [SITES, ws.Box(0.5), ws.Hamming(1, {"site": ["A", "B", "C"]})], ids=str
)
def test_a_rows_result_does_not_depend_on_the_batch(perturbation):
    table, smoothed = site_table(12), ws.SmoothedClassifier(by_site, perturbation, votes=3)
    whole = smoothed.certify(table, draws=300).to_frame()
    singly = pd.concat(
        [smoothed.certify(table[index : index + 1], draws=300).to_frame() for index in range(12)]
    )
    pd.testing.assert_frame_equal(singly.reset_index(drop=True), whole)
    assert np.array_equal(smoothed.set_params(n_jobs=2).predict(table[::-1]), whole["label"][::-1])


def test_the_sampled_vote_keeps_to_its_stated_error():
    rows = np.column_stack([np.full(2000, 0.2), np.arange(2000)])
    wrong = ~ws.SmoothedClassifier(positive, ws.Box([1, 0]), votes=101).predict(rows)
    assert wrong.mean() == pytest.approx(binom.cdf(50, 101, 0.6), abs=0.012)
    assert wrong.mean() < np.exp(-101 * 0.2**2 / 2)


def test_a_clear_row_takes_few_evaluations():
    counter = Counter()
    smoothed = ws.SmoothedClassifier(counter, ws.Gaussian(1.0))
    assert smoothed.certify([[5.0]], radius=0.5).certified.all()
    assert counter.rows < 100
    assert smoothed.certify([[5.0]], draws=5000).draws.tolist() == [5000]


@pytest.mark.parametrize("as_tree", [False, True])
def test_each_swap_is_tried_and_missing_values_stay_missing(as_tree):
    table, training = site_table(), site_table(3000)
    encoder = make_column_transformer(
        (OneHotEncoder(), ["site"]), (SimpleImputer(fill_value=5, strategy="constant"), ["level"])
    )
    base = (
        make_pipeline(encoder, DecisionTreeClassifier()).fit(training, by_site(training))
        if as_tree
        else by_site
    )
    certificate = ws.SmoothedClassifier(base, SITES).certify(table)
    own = table["site"].map({"A": 0, "B": 1, "C": 2})
    margins = np.maximum(table["level"].fillna(5) - np.minimum(own + 1, 2), own - table["level"].fillna(5))
    assert not certificate.certified[margins < 0.19].any()
    assert certificate.certified[margins > 0.25].all()
    assert set(certificate.verdict) == {"proved" if as_tree else "certified", "unknown"}


@pytest.mark.parametrize(
    "learner", [DecisionTreeClassifier(), RandomForestClassifier(15, random_state=0)], ids=str
)
def test_a_number_that_is_encoded_as_a_category_is_seen_at_every_step(learner):
    X = np.repeat(np.arange(12.0), 10)[:, None]
    base = make_pipeline(OneHotEncoder(handle_unknown="ignore"), learner).fit(X, np.isin(X[:, 0], [6, 7]))
    smoothed = ws.SmoothedClassifier(base, ws.Columns({0: {"radius": 1, "step": 1}}))
    assert [smoothed.certify([[value]]).certified[0] for value in (2.0, 4.0, 5.0)] == [True, True, False]


def test_an_audit_keeps_certified_apart_from_proved():
    X = np.linspace(-1, 1, 40)[:, None]
    y, box = X[:, 0] > 0, ws.Box(0.2)
    sampled = ws.SmoothedClassifier(positive, box)
    exact = ws.SmoothedClassifier(DecisionTreeClassifier().fit(X, y), box)
    for smoothed, word in ((sampled, "certified"), (exact, "proved")):
        verification = ws.verify(smoothed, X, y, box)
        assert np.array_equal(verification.verdict, np.where(np.abs(X[:, 0]) > 0.2, word, "broken"))
        broken = verification.verdict == "broken"
        assert (smoothed.predict(verification.counterexamples[broken]) != y[broken]).all()
        assert verification.model.kind == "smoothed"
        assert verification.safe_scale.any() == (word == "proved")
        audit = ws.audit(smoothed, X, y, box, rho=0.1)
        assert audit.worst_case.value == (0.8 if word == "proved" else 0)
        assert audit.clean.value == 1


@pytest.mark.parametrize(
    "other", [ws.Box(0.05), ws.Box(0.6), ws.Box(relative=0.9), ws.Box(0.1, bounds=(-1, -0.5))], ids=str
)
@pytest.mark.parametrize("as_tree", [False, True])
def test_verify_certifies_the_set_that_it_is_asked_about(other, as_tree):
    X = np.linspace(-1, 1, 40)[:, None]
    y = X[:, 0] > 0.3
    base = DecisionTreeClassifier().fit(X, y) if as_tree else lambda X: X[:, 0] > 0.308
    verdicts = ws.verify(ws.SmoothedClassifier(base, ws.Box(0.2)), X, y, other).verdict
    measure, rows = ws.perturbations.base.bind(other, X)
    lower, upper = measure.hull(rows)
    truly_safe = np.where(y, lower[:, 0] > 0.307, upper[:, 0] < 0.309)
    safe = np.isin(verdicts, ["proved", "certified"])
    assert safe.any()
    assert not (safe & ~truly_safe).any()


def test_verify_does_not_certify_the_wrong_label_or_a_foreign_set():
    X, smoothed = np.array([[3.0, 0], [3.0, 1]]), ws.SmoothedClassifier(positive, ws.Box([1, 0]))
    assert ws.verify(smoothed, X, [True, False], ws.Box([1, 0])).verdict.tolist() == ["certified", "broken"]
    for foreign in (
        ws.Box(0.1),
        ws.Warp(lambda X, theta: X + theta, ws.Box(0.1)),
        ws.Hamming(1, {1: [0, 1]}),
    ):
        assert ws.verify(smoothed, X, [True, True], foreign).verdict.tolist() == ["unknown"] * 2
    assert ws.verify(smoothed, X, [True, True], ws.Finite([np.abs])).verdict.tolist() == ["proved"] * 2


def test_out_of_reach_is_said_before_sampling_and_the_advice_works():
    counter, row = Counter(), np.full((1, 30), 50.0)
    with pytest.warns(UserWarning, match=r"out of reach.*gamma = 2\.94 or more.*Gaussian\(1\.45\)"):
        certificate = ws.SmoothedClassifier(counter, ws.Box(1)).certify(row)
    assert counter.rows == 32
    assert "gamma = 2.94" in certificate.reason[0]
    assert ws.SmoothedClassifier(positive, ws.Box(1), gamma=2.94).certify(row).certified.all()
    assert ws.SmoothedClassifier(positive, ws.Box(1), noise=ws.Gaussian(1.45)).certify(row).certified.all()
    with pytest.warns(UserWarning, match="gamma = 2.94"):
        assert not ws.SmoothedClassifier(positive, ws.Box(1), gamma=2.92).certify(row).certified.any()
    with pytest.warns(UserWarning, match=r"sigma = 0\.265"):
        ws.SmoothedClassifier(positive, ws.Gaussian(0.1)).certify(row, radius=1)


@pytest.mark.filterwarnings("error")
def test_only_columns_that_move_count():
    row = np.array([[5.0] + [np.nan] * 20 + [1.0] * 20])
    assert ws.SmoothedClassifier(positive, ws.Box([1] * 21 + [0] * 20)).certify(row).certified.all()


def scale(X, theta):
    return X * (1 + theta)


def shift(X, theta):
    return X + theta


shift.additive = True


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"perturbation": ws.Warp(scale, ws.Box(0.1))}, "additive"),
        ({"perturbation": ws.Warp(shift, ws.Box(0.1, bounds=(0, 1)))}, "bounds"),
        ({"perturbation": ws.Warp(shift, ws.Box(0.1)), "noise": ws.Warp(scale, ws.Box(0.5))}, "not made by"),
        ({"perturbation": ws.Finite([np.abs])}, "finite family"),
        ({"perturbation": ws.Columns({0: {"sigma": 1}, 1: {"radius": 1}})}, "unbounded"),
        ({"perturbation": ws.Box(0.1), "noise": ws.Columns({}, {"radius": 2, "step": 1})}, "between them"),
        ({"perturbation": ws.Box(0.1), "noise": ws.Hamming(1, {1: [5, 6]})}, "not a ball"),
    ],
)
def test_sets_that_do_not_nest_are_refused(settings, cause):
    with pytest.warns(UserWarning, match=cause):
        certificate = ws.SmoothedClassifier(positive, **settings).certify([[5.0, 5.0]])
    assert certificate.label.all()
    assert (certificate.verdict[0], certificate.scale[0]) == ("unknown", 0)
    assert cause in certificate.reason[0]


def test_an_additive_warp_has_a_radius_in_its_parameters():
    certificate = ws.SmoothedClassifier(positive, ws.Warp(shift, ws.Gaussian(1.0))).certify([[1.0, 0.0]])
    assert 0.95 < certificate.radius[0] <= 1


def test_a_grid_search_keeps_the_fitted_model():
    X = np.linspace(-1, 1, 40)[:, None]
    smoothed = ws.SmoothedClassifier(DecisionTreeClassifier().fit(X, np.abs(X[:, 0]) < 0.2), ws.Box(0.1))
    search = GridSearchCV(smoothed, {"perturbation__radius": [1.0, 0.01]}, cv=2).fit(X, np.abs(X[:, 0]) < 0.2)
    assert search.best_params_ == {"perturbation__radius": 0.01}
    assert smoothed.perturbation == ws.Box(0.1)
    assert clone(smoothed).fitted_model is smoothed.fitted_model


def test_a_fresh_seed_is_drawn_once():
    smoothed, X = (
        ws.SmoothedClassifier(positive, ws.Box(1), random_state=None, votes=1),
        np.linspace(0, 0.1, 99),
    )
    assert np.array_equal(smoothed.predict(X[:, None]), smoothed.predict(X[:, None]))


@pytest.mark.parametrize(
    ("settings", "arguments", "cause"),
    [
        ({"gamma": 0}, {}, "gamma"),
        ({"gamma": float("nan")}, {}, "gamma"),
        ({"votes": 0}, {}, "votes"),
        ({"noise": 0.5}, {}, "noise"),
        ({"perturbation": 0.5}, {}, "perturbation"),
        ({"fitted_model": DecisionTreeClassifier()}, {}, "not fitted"),
        ({"n_jobs": 0}, {}, "n_jobs"),
        ({}, {"alpha": 1}, "alpha"),
        ({}, {"draws": 0}, "draws"),
        ({}, {"radius": 1}, "Gaussian"),
        ({"noise": ws.Gaussian(1)}, {"radius": -1}, "negative"),
    ],
)
def test_bad_input_is_refused(settings, arguments, cause):
    with pytest.raises(ws.InputError, match=cause):
        smoothed = ws.SmoothedClassifier(**{"fitted_model": positive, "perturbation": ws.Box(1)} | settings)
        smoothed.certify([[1.0]], **arguments)


def test_a_tree_that_is_fitted_again_is_imported_again():
    tree = DecisionTreeClassifier().fit([[0.0], [2.0]], [0, 1])
    smoothed = ws.SmoothedClassifier(tree, ws.Box(0.5))
    assert smoothed.certify([[2.0]]).certified.all()
    tree.fit([[0.0], [3.8]], [0, 1])
    assert not smoothed.certify([[2.0]]).certified.any()


def test_the_base_model_gets_doubles_whatever_the_rows_are():
    def above_a_tenth(X):
        assert X.dtype == np.float64
        return X[:, 0] > 0.1

    X, smoothed = (
        np.linspace(-1, 1, 20, dtype=np.float32)[:, None],
        ws.SmoothedClassifier(above_a_tenth, ws.Box(0.2)),
    )
    certified = smoothed.certify(X).certified
    assert np.array_equal(
        ws.verify(smoothed, X, X[:, 0] > 0.1, ws.Box(0.2)).verdict == "certified", certified
    )


def test_a_network_is_certified_on_images():
    torch = pytest.importorskip("torch")
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(16, 1, bias=False))
    torch.nn.init.constant_(network[1].weight, 0.25)
    images = torch.full((2, 1, 4, 4), 0.25) * torch.tensor([1, -0.5]).reshape(2, 1, 1, 1)
    smoothed = ws.SmoothedClassifier(network, ws.Gaussian(0.5))
    certificate = smoothed.certify(torch.utils.data.TensorDataset(images), draws=20_000)
    assert certificate.label.tolist() == [1, 0]
    assert np.all((certificate.radius < [1, 0.5]) & (certificate.radius > [0.9, 0.45]))
    assert smoothed.certify(images, radius=0.7).certified.tolist() == [True, False]


def test_a_proved_row_has_no_error_mass_and_takes_no_draws():
    smoothed = ws.SmoothedClassifier(DecisionTreeClassifier().fit([[0.0], [2.0]], [0, 1]), ws.Box(0.5))
    mass = ws.error_mass(smoothed, [[2.0], [1.25], [2.0]], [1, 1, 0], ws.Box(0.5), draws=2000)
    assert mass.exact.tolist() == [True, False, False]
    assert mass.value == pytest.approx([0, 0.25, 1], abs=0.04)
    assert not ws.error_mass(smoothed, [[2.0]], [1], ws.Gaussian(0.5), draws=100).exact.any()
