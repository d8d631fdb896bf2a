"""Each warning reaches the user through every way in."""

import itertools
import warnings

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import withstand as ws
from withstand.audits.stream import audit_chunks


def in_halves(model, X, y, perturbation):
    half = len(X) // 2
    return audit_chunks(model, [(X[:half], y[:half]), (X[half:], y[half:])], perturbation)


@pytest.fixture(params=[ws.verify, ws.error_mass, ws.audit, in_halves], ids=lambda each: each.__name__)
def warned(request):
    """The warnings of a result, as one text. Those of `verify` and `error_mass` must be raised too."""

    def text(*arguments):
        with warnings.catch_warnings(record=True) as raised:
            warnings.simplefilter("always")
            kept = request.param(*arguments).warnings
        if request.param in (ws.verify, ws.error_mass):
            assert [str(each.message) for each in raised if each.filename == __file__] == kept
        return "\n".join(kept)

    return text


@pytest.fixture(scope="module")
def plant():
    X = pd.DataFrame({"line": ["east", "west"] * 200, "heat": np.arange(400.0) % 9, "wear": np.arange(400.0)})
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["line"]), remainder="passthrough"
    )
    y = (X.heat > 4).to_numpy()
    return make_pipeline(steps, DecisionTreeClassifier()).fit(X, y), X, y


def test_sound_inputs_get_no_warning(warned, plant):
    assert warned(*plant, ws.Box(0.1)) == ""


def test_a_column_without_values(warned, plant):
    model, X, y = plant
    assert "Column 'wear' has no values" in warned(model, X.assign(wear=np.nan), y, ws.Box(0.1))
    assert warned(model, X.assign(wear=X.wear.where(X.wear == 399)), y, ws.Box(0.1)) == ""


def test_a_swap_that_no_row_can_make(warned, plant):
    model, X, y = plant
    rule = ws.Columns({"line": {"swaps": {"west": ["east"]}, "probability": 0.1}}, default="exact")
    assert "No row has 'west' in column 'line'" in warned(model, X.assign(line="east"), y, rule)
    assert warned(model, X.assign(line=["west"] + ["east"] * 399), y, rule) == ""


def test_new_categories_are_counted_in_full(warned, plant):
    model, X, y = plant
    lines = X.line.mask(X.index % 4 == 1, "new " + X.index.astype(str)).mask(X.index % 40 == 0, "north")
    text = warned(model, X.assign(line=lines), y, ws.Box(0.1))
    assert "Column 'line' has 'north', " in text
    assert f"new to the model, in {np.sum(~lines.isin(['east', 'west']))} rows" in text


def test_lightgbm_given_its_columns_in_another_order(warned):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["heat", "wear"])
    y = (X.heat > 0).to_numpy()
    model = lgb.LGBMClassifier(n_estimators=4, verbose=-1, n_jobs=1).fit(X, y)
    assert model.score(X[["wear", "heat"]], y) < 0.7 < model.score(X, y)
    text = warned(model, X[["wear", "heat"]], y, ws.Box(0.1))
    assert "reads a frame by position" in text
    assert "the order 'heat', 'wear'" in text
    assert warned(model, X, y, ws.Box(0.1)) == ""


def at_random():
    """Steady below 0, and a coin above."""
    generator = np.random.default_rng(0)
    return lambda X: (X[:, 0] > 0) & (generator.random(len(X)) < 0.5)


def by_batch():
    return lambda X: X[:, 0] > X[:, 0].mean()


UNSTEADY_ROWS, UNSTEADY_LABELS = np.linspace(-3, 3, 40)[:, None], np.arange(40) % 2 == 0
SETS = [ws.Box(0.01), ws.Finite([lambda X: X - 0.01, lambda X: X + 0.01])]


@pytest.mark.parametrize(("make", "perturbation"), list(itertools.product([at_random, by_batch], SETS)))
def test_a_model_whose_answers_vary(warned, make, perturbation):
    assert "different answers on the same rows" in warned(
        make(), UNSTEADY_ROWS, UNSTEADY_LABELS, perturbation
    )


@pytest.mark.filterwarnings("ignore:The model gave different answers")
@pytest.mark.parametrize("order", [1, -1], ids=["steady at first", "steady at last"])
@pytest.mark.parametrize("perturbation", SETS, ids=["box", "finite"])
def test_nothing_is_settled_about_a_model_whose_answers_vary(perturbation, order):
    arguments = at_random(), UNSTEADY_ROWS[::order], UNSTEADY_LABELS, perturbation
    result = ws.verify(*arguments)
    assert set(result.verdict) == {"unknown"}
    assert np.array_equal(result.counterexamples, arguments[1])
    assert not result.safe_scale.any()
    assert not ws.error_mass(*arguments, draws=100).exact.any()
    for audit in (ws.audit(*arguments), in_halves(*arguments)):
        assert set(audit.rows.verdict) == {"unknown"}
        assert not audit.rows.exact.any()


def test_too_few_draws_are_named_as_what_stands_in_the_way():
    smoothed, row = ws.SmoothedClassifier(lambda X: X[:, 0] > 0, ws.Gaussian(0.5)), [[20.0]]
    for radius, too_few, enough in [(None, 9, 10), (0.25, 10, 19), (0.25, 18, 19), (1.0, 10, 331)]:
        with pytest.warns(UserWarning, match=f"no row can be certified.*; try {enough} draws$"):
            assert not smoothed.certify(row, radius=radius, draws=too_few).certified.any()
        with pytest.warns(UserWarning, match="no row can be certified"):
            assert not smoothed.certify(row, radius=radius, draws=enough - 1).certified.any()
        with warnings.catch_warnings(action="error"):
            assert smoothed.certify(row, radius=radius, draws=enough).certified.all()
    with pytest.warns(UserWarning, match=r"try 239,99\d draws, or noise with sigma"):
        smoothed.certify(row, radius=2.0)
