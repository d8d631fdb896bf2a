import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, kstest, norm
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

import withstand as ws


class Threshold:
    """The least threshold that fits, which knows nothing of scikit-learn."""

    def fit(self, X, y):
        self.rows, self.labels, self.calls = X, y, getattr(self, "calls", 0) + 1
        self.cut = X[~y, 0].max()

    def predict(self, X):
        return X[:, 0] > self.cut


def two_intervals(count, gap, rng):
    """Uniform on [−1 − gap, −gap] and [gap, 1 + gap], labelled by sign."""
    y = rng.random(count) < 0.5
    return (np.where(y, 1, -1) * (gap + rng.random(count)))[:, None], y


def test_each_row_is_replaced_by_one_uniform_draw_from_the_grown_set():
    X, y = two_intervals(3000, 0.3, np.random.default_rng(0))
    learner = ws.PerturbAndSmoothClassifier(Threshold(), ws.Box(0.1), gamma=2).fit(X, y).estimator_
    assert learner.calls == 1
    assert np.array_equal(learner.labels, y)
    assert kstest((learner.rows - X)[:, 0], "uniform", (-0.3, 0.6)).pvalue > 1e-3


def test_gaussian_copies_come_from_the_noise():
    X, y = two_intervals(500, 0.3, np.random.default_rng(0))
    model = ws.PerturbAndSmoothClassifier(Threshold(), ws.Ball(1), copies=4, noise=ws.Gaussian(0.2)).fit(X, y)
    assert kstest((model.estimator_.rows - np.repeat(X, 4, axis=0))[:, 0], "norm", (0, 0.2)).pvalue > 1e-3


def test_theorem_10_holds():
    """A threshold is its own smoothing, so the worst-case risk has a closed form."""
    radius, gamma, count, delta, runs = 0.2, 0.25, 1500, 0.1, 100
    bound = ws.bounds.perturb_and_smooth(vc=1, dimension=1, gamma=gamma).excess(count, delta)
    risks = []
    for seed in range(runs):
        X, y = two_intervals(count, (1 + gamma) * radius, np.random.default_rng(seed))
        model = ws.PerturbAndSmoothClassifier(Threshold(), ws.Box(radius), gamma, random_state=seed).fit(X, y)
        risks.append(max(abs(model.estimator_.cut) - gamma * radius, 0) / 2)
    assert max(risks) > 0 and bound < 0.3
    assert np.sum(np.array(risks) > bound) <= binom.ppf(0.999, runs, delta)

    X, y = two_intervals(400, (1 + gamma) * radius, rng := np.random.default_rng(0))
    X[0], y[0] = model.estimator_.cut - radius * rng.random(), False
    certificate = model.certify(X)
    assert np.mean(certificate.certified & (certificate.label == y)) >= 1 - bound
    assert not certificate.certified[0]


def test_rerm_and_smooth_fits_the_worst_case_on_the_grown_set_and_meets_its_bound():
    rng = np.random.default_rng(0)
    X, y = two_intervals(20_000, 0.2, rng)
    y ^= rng.random(len(y)) < 0.1
    model = ws.PerturbAndSmoothClassifier(ws.RobustTreeClassifier(max_depth=1), ws.Box(0.1), rerm=True)
    model.fit(X[:10_000], y[:10_000])
    assert (model.estimator_.perturbation, model.estimator_.loss) == (ws.Box(0.2), ws.losses.WorstCase())
    certificate = model.certify(X[10_000:])
    risk = 1 - np.mean(certificate.certified & (certificate.label == y[10_000:]))
    assert risk < 0.11 < 0.1 + ws.bounds.rerm_and_smooth(2, 1, 1.0).excess(10_000, 0.05)


def noisy_cloud(count, seed=0, signal=1.0):
    """Two normal classes, one twice as common, whose first columns' means are 2·`signal` apart."""
    rng = np.random.default_rng(seed)
    y = rng.random(count) < 1 / 3
    return rng.normal(size=(count, 3)) + np.outer(2 * y - 1, [signal, 0, 0]), y


def certified_accuracy(model, X, y):
    certificate = model.certify(X)
    return np.mean(certificate.certified & (certificate.label == y))


@pytest.mark.parametrize("gamma", [1.0, "auto"])
def test_the_default_copes_with_noisy_labels(gamma, tmp_path):
    cuts = np.linspace(-1, 1, 201)
    best = np.max(norm.cdf(cuts + 0.7) * 2 / 3 + norm.sf(cuts - 0.7) / 3)
    model = ws.PerturbAndSmoothClassifier(None, ws.Box(0.3), gamma).fit(*noisy_cloud(400))
    X, y = noisy_cloud(2000, seed=1)
    assert certified_accuracy(model, X, y) > best - (0.05 if gamma == "auto" else 0.08) > 2 / 3
    assert model.gamma == gamma and model.estimator_.perturbation == ws.Box(0.3 * (1 + model.gamma_))
    assert model.n_choices_ == (14 if gamma == "auto" else 1)
    ws.save(model, tmp_path / "model.withstand")
    loaded = ws.load(tmp_path / "model.withstand")
    assert (loaded.gamma_, loaded.selection_) == (model.gamma_, model.selection_)
    assert np.array_equal(loaded.predict(X[:200]), model.predict(X[:200]))


def test_auto_falls_back_on_a_constant_and_says_so():
    X, y = noisy_cloud(100, signal=0)
    with pytest.warns(UserWarning, match="collapsed: it gives False"):
        model = ws.PerturbAndSmoothClassifier(None, ws.Box(0.01), "auto").fit(X, y)
    assert certified_accuracy(model, X, y) == np.mean(~y) == pytest.approx(model.selection_[0]["certified"])


@pytest.mark.filterwarnings("error")
def test_auto_climbs_until_a_black_box_is_within_reach_and_refits_on_all_rows():
    """Eight columns put the V-ball test beyond 10,000 draws until γ = 1."""
    X, y = two_intervals(40, 1.0, np.random.default_rng(0))
    X = np.tile(X, 8)
    model = ws.PerturbAndSmoothClassifier(Threshold(), ws.Box(0.01), "auto").fit(X, y)
    assert [each["certified"] for each in model.selection_[:3]] == [0, 0, 0]
    assert model.gamma_ >= 1 and model.n_choices_ == 6
    fixed = ws.PerturbAndSmoothClassifier(Threshold(), ws.Box(0.01), model.gamma_).fit(X, y)
    assert np.array_equal(model.estimator_.rows, fixed.estimator_.rows)


def test_auto_takes_no_constant_just_because_the_set_has_no_certificates():
    X, y = noisy_cloud(60, signal=3)
    model = ws.PerturbAndSmoothClassifier(None, ws.Warp(np.add, ws.Box([0.1] * 3)), "auto").fit(X, y)
    assert model.gamma_ == 0.1 and model.score(X, y) > 0.9


def test_the_default_fits_draws_where_the_set_has_no_worst_case():
    X, y = noisy_cloud(60)
    model = ws.PerturbAndSmoothClassifier(None, ws.Gaussian(0.1), "auto").fit(X, y)
    assert isinstance(model.estimator_, ws.RobustTreeClassifier) and model.gamma_ == 1


def test_the_seed_reaches_a_random_learner():
    X, y = two_intervals(200, 0.0, np.random.default_rng(0))
    first, second = (
        ws.PerturbAndSmoothClassifier(RandomForestClassifier(3), ws.Box(0.3)).fit(X, y).estimator_
        for _ in "ab"
    )
    assert np.array_equal(first.predict_proba(X), second.predict_proba(X))


def test_weights_are_repeated_for_the_copies():
    X, y = np.zeros((4, 1)), np.array([0, 0, 0, 1])
    model = ws.PerturbAndSmoothClassifier(DecisionTreeClassifier(), ws.Box(0), copies=3)
    assert model.fit(X, y, sample_weight=[1, 1, 1, 4]).predict(X[:1]) == [1]


def test_text_and_missing_values_survive_a_model_file(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"site": rng.choice(["A", "B", "C"], 400), "level": rng.normal(size=400)})
    y = np.where((table["level"] > 0) & (table["site"] != "C"), "yes", "no")
    table.loc[::9, "level"] = np.nan
    rules = {"site": {"swaps": {"A": ["B"]}, "probability": 0.2}, "level": {"radius": 0.1}}
    model = ws.PerturbAndSmoothClassifier(None, ws.Columns(rules), copies=5).fit(table, y)
    certificate = model.certify(table)
    assert np.mean(certificate.certified & (certificate.label == y)) > 0.8
    ws.save(model, tmp_path / "model.withstand")
    loaded = ws.load(tmp_path / "model.withstand").certify(table[["level", "site"]])
    pd.testing.assert_frame_equal(loaded.to_frame(), certificate.to_frame())


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_scikit_learn_accepts_it():
    results = check_estimator(ws.PerturbAndSmoothClassifier(None, ws.Box(0.01)), on_fail=None, on_skip=None)
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"copies": 0}, "copies"),
        ({"copies": 10**12}, "limit"),
        ({"gamma": -1}, "gamma"),
        ({"gamma": "best"}, 'or "auto"'),
        ({"estimator": SVC(C=-1), "gamma": "auto"}, "SVC failed to fit"),
        ({"estimator": SVC}, "fit and predict"),
        ({"estimator": SVC(), "rerm": True}, "robust learner"),
        ({"estimator": SVC(C=-1)}, "SVC failed to fit"),
        ({"perturbation": ws.Gaussian(1), "rerm": True}, "worst case"),
    ],
)
def test_bad_input_is_refused(settings, cause):
    with pytest.raises(ws.InputError, match=cause):
        ws.PerturbAndSmoothClassifier(**{"perturbation": ws.Box(0.1)} | settings).fit([[0.0], [1.0]], [0, 1])
