"""CatBoost's models give the same scores once imported, and their verdicts are those of brute force."""

import itertools
import pickle
from pathlib import Path

import catboost
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import withstand as ws
from withstand.models.cores import diagrams
from withstand.models.importers import signature_of
from withstand.models.importers.catboost import categories, trees
from withstand.models.importers.catboost.hashing import Hashing
from withstand.models.importers.catboost.reading import Statistic, read
from withstand.models.importing import as_model
from withstand.perturbations.base import bind

pytestmark = pytest.mark.filterwarnings("ignore:The swaps name")

QUIET = {
    "iterations": 25,
    "depth": 4,
    "max_ctr_complexity": 4,
    "thread_count": 1,
    "verbose": 0,
    "allow_writing_files": False,
}
LEVELS = {
    "town": [
        "Zürich",
        "Oslo",
        " Oslo",
        "a name that is longer than the sixty-four bytes hashed at once " * 2,
        "",
    ],
    "grade": [-3, 7, 12, 2**40],
    "shift": ["day", "night"],
}
CATEGORIES = list(LEVELS)
SWAPS = {"town": {"Oslo": ["Zürich", "Atlantis"], "": [" Oslo"]}, "grade": {7: [12, 99], -3: [7]}}
RULES = ws.Columns(
    {name: {"swaps": swaps, "probability": 0.3} for name, swaps in SWAPS.items()}
    | {"load": {"radius": 1, "step": 1}, "heat": {"radius": 0.5, "step": 0.5}, "shift": "exact"}
)


def table(count=400, seed=0):
    generator = np.random.default_rng(seed)
    codes = {name: generator.integers(len(levels), size=count) for name, levels in LEVELS.items()}
    X = pd.DataFrame({name: pd.Series(LEVELS[name])[each].tolist() for name, each in codes.items()})
    X.insert(1, "load", generator.integers(8, size=count).astype(float))
    X["heat"] = generator.integers(-6, 6, size=count) / 2
    effects = np.random.default_rng(1).normal(size=(5, 4, 2))
    score = effects[codes["town"], codes["grade"], codes["shift"]] + np.sin(X["load"] * codes["town"])
    return X, np.asarray(score + X["heat"] / 2 + generator.normal(0, 0.2, count))


X, SCORE = table()
Y, THREE = np.where(SCORE > 0, "yes", "no"), np.digitize(SCORE, [-0.7, 0.7])
NUMBERS = X[["load", "heat"]].mask(np.random.default_rng(2).random((len(X), 2)) < 0.1)


def classifier(y=Y, data=X, **settings):
    usual = {"cat_features": CATEGORIES, "model_size_reg": 0, "learning_rate": 0.4}
    return catboost.CatBoostClassifier(**QUIET | usual | settings).fit(data, y)


@pytest.fixture(scope="module")
def model():
    return classifier()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def score_gap(model, data):
    """The largest difference between the imported scores and CatBoost's own."""
    measure, rows = bind(ws.Box(0), data, signature_of(model))
    forest = as_model(model, measure, rows)
    assert forest.kind == "forest", forest.reason
    ours, theirs = forest.ensemble.scores(rows), model.predict(data, prediction_type="RawFormulaVal")
    return np.abs((ours if theirs.ndim == 2 else ours[:, 1]) - theirs).max()


def neighbours(rows):
    """Every member of each row's set under `RULES`, and the row that it belongs to."""
    members = [
        (index, town, load, grade, row.shift, heat)
        for index, row in enumerate(rows.itertuples())
        for town in [row.town, *SWAPS["town"].get(row.town, ())]
        for grade in [row.grade, *SWAPS["grade"].get(row.grade, ())]
        for load in row.load + np.arange(-1, 2)
        for heat in row.heat + np.arange(-1, 2) / 2
    ]
    frame = pd.DataFrame(members, columns=["row", *rows.columns])
    return frame.pop("row"), frame


def check_verdicts(model, predict=None, rows=X[:60], given=lambda frame: frame, rules=RULES, **question):
    predict = predict or (lambda frame: np.ravel(model.predict(given(frame))))
    owners, members = neighbours(rows)
    own = predict(rows)
    moved = predict(members), own[owners]
    fails = np.abs(moved[0] - moved[1]) > question["within"] if "within" in question else moved[0] != moved[1]
    expected = np.where(pd.Series(fails).groupby(owners).any(), "broken", "proved")
    assert len(set(expected)) == 2
    result = ws.verify(model, given(rows), own, rules, **question)
    assert result.verdict.tolist() == expected.tolist(), result.model


@pytest.mark.parametrize(
    ("y", "settings", "statistics"),
    [
        (Y, {}, {Statistic.BORDERS, Statistic.COUNT}),
        (Y, {"one_hot_max_size": 4}, {Statistic.BORDERS}),
        (Y, {"one_hot_max_size": 9}, set()),
        (Y, {"grow_policy": "Depthwise"}, {Statistic.BORDERS}),
        (THREE, {"grow_policy": "Lossguide", "max_leaves": 9}, {Statistic.BORDERS}),
        (THREE, {"loss_function": "MultiClassOneVsAll"}, {Statistic.BORDERS}),
        (THREE, {"simple_ctr": "Buckets", "combinations_ctr": "Buckets:Prior=0.3"}, {Statistic.BUCKETS}),
        (
            THREE,
            {"simple_ctr": "BinarizedTargetMeanValue", "combinations_ctr": "BinarizedTargetMeanValue"},
            {Statistic.BINARISED_MEAN},
        ),
    ],
    ids=["default", "mixed", "one-hot", "depthwise", "lossguide", "one-vs-all", "buckets", "means"],
)
def test_scores_are_catboosts_for_every_combination_of_levels(y, settings, statistics):
    model = classifier(y, **settings)
    assert statistics <= {each.statistic for each in read(model._serialize_model()).counters}
    grid = itertools.product(
        [*LEVELS["town"], "Atlantis"],
        [np.nan, *range(8)],
        [*LEVELS["grade"], 99],
        ["day", "night", "dusk"],
        [-2, 0, 2],
    )
    assert score_gap(model, pd.DataFrame(grid, columns=X.columns)) < 1e-12


def test_the_models_of_these_tests_combine_categories_numbers_and_one_hot_splits(model):
    found = [
        each.combination
        for fitted in (model, classifier(one_hot_max_size=4))
        for each in read(fitted._serialize_model()).counters
    ]
    assert any(len(each.categories) > 1 for each in found)
    assert any(each.above for each in found) and any(each.equal for each in found)


@pytest.mark.parametrize("policy", ["SymmetricTree", "Lossguide"])
@pytest.mark.parametrize("mode", ["Min", "Max", "Forbidden"])
def test_numbers_are_compared_in_float32_at_every_border(mode, policy):
    data = (NUMBERS.fillna(0) if mode == "Forbidden" else NUMBERS).to_numpy() / 3
    model = classifier(data=data, cat_features=None, nan_mode=mode, grow_policy=policy)
    model.set_scale_and_bias(-0.3, 0.25)
    axes = []
    for borders in model.get_borders().values():
        with np.errstate(over="ignore"):
            middles = (np.array(borders) + np.nextafter(np.float32(borders), np.float32(np.inf))) / 2
        middles = middles[np.abs(middles) < 1e38]
        axes.append(
            [*borders, *middles, *np.nextafter(middles, 9), *np.nextafter(middles, -9), np.nan, 1e39, -1e39]
        )
    assert score_gap(model, np.array(list(itertools.product(*axes)))) < 1e-12


def test_verdicts_are_those_of_brute_force_with_swaps_to_unseen_levels(model):
    check_verdicts(model)
    check_verdicts(classifier(THREE))


def test_masses_are_those_of_the_models_own_draws(model):
    ours = ws.error_mass(model, X[:20], Y[:20], RULES)
    theirs = ws.error_mass(lambda frame: model.predict(frame), X[:20], Y[:20], RULES, draws=2000)
    assert "forest" in str(ours.model) and np.abs(ours.value - theirs.value).max() < 0.05


@pytest.mark.parametrize(
    "given",
    [
        lambda frame: frame.astype({"town": "category", "grade": "category"}),
        lambda frame: frame[["grade", "heat", "town", "shift", "load"]].astype({"load": np.float32}),
        lambda frame: pl.DataFrame(frame.to_dict("list")),
    ],
    ids=["categorical", "reordered", "polars"],
)
def test_frames_of_any_kind(model, given):
    check_verdicts(model, given=given)


@pytest.mark.parametrize("dtype", [object, np.int64])
def test_an_array_keeps_its_categories_whole_under_noise(dtype):
    data = X[["grade", "load"]].astype(np.int64).to_numpy(dtype)
    model = catboost.CatBoostRegressor(cat_features=[0], **QUIET).fit(data, SCORE)
    result = ws.verify(model, data[:40], None, ws.Box(0.75), within=0.05)
    moved = [model.predict(data[:40].astype(object) + np.array([0, step], object)) for step in (-0.75, 0.75)]
    broken = np.abs(moved - model.predict(data[:40])).max(axis=0) > 0.05
    assert result.verdict.tolist() == np.where(broken, "broken", "proved").tolist() and not broken.all()


def test_a_set_threshold_and_the_best_iteration_are_kept():
    held, score = table(100, seed=3)
    model = catboost.CatBoostClassifier(cat_features=CATEGORIES, learning_rate=1, **QUIET)
    model.fit(X, Y, eval_set=(held, np.where(score > 0, "yes", "no")))
    assert model.tree_count_ == model.best_iteration_ + 1 < QUIET["iterations"]
    model.set_probability_threshold(0.8)
    check_verdicts(model)
    check_verdicts(
        model, lambda frame: model.classes_[(model.predict_proba(frame)[:, 1] >= 0.3) * 1], threshold=0.3
    )


def test_a_score_of_zero_gives_the_first_class():
    model = classifier(data=X[["load"]], cat_features=None, iterations=2, depth=1)
    model.set_leaf_values(np.array([-1.0, -1, 1, 1]))
    model.set_scale_and_bias(1.0, 0.0)
    assert model.predict(X[["load"]][:2]).tolist() == ["no", "no"]
    assert ws.verify(model, X[["load"]][:2], ["no", "yes"], ws.Box(9)).verdict.tolist() == [
        "proved",
        "broken",
    ]


def test_classes_that_were_declared_but_never_seen():
    check_verdicts(classifier(2 * THREE, classes_count=6, loss_function="MultiClass"))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"loss_function": "Poisson"},
        {"simple_ctr": ["Borders:TargetBorderCount=3", "Borders:TargetBorderCount=2"]},
    ],
    ids=["squares", "poisson", "two-cuts-of-the-target"],
)
def test_regressors(settings):
    model = catboost.CatBoostRegressor(cat_features=CATEGORIES, **QUIET, **settings).fit(
        X, SCORE - SCORE.min()
    )
    within = model.predict(X).std() / 2
    check_verdicts(model, within=within)
    check_verdicts(make_pipeline(model), within=within)


def test_a_plain_object_classifies_or_regresses_as_its_loss_says():
    model = catboost.CatBoost({"loss_function": "Logloss", **QUIET}).fit(X, Y, cat_features=CATEGORIES)
    check_verdicts(model, lambda frame: model.predict(frame, prediction_type="Class"))
    assert type(model) is catboost.CatBoost
    check_verdicts(catboost.CatBoost(QUIET).fit(X, SCORE, cat_features=CATEGORIES), within=0.8)


def test_pipelines_and_thresholds():
    scaled = make_column_transformer(
        (StandardScaler(), ["heat", "load"]), (OneHotEncoder(), ["shift"]), remainder="passthrough"
    )
    native = make_pipeline(scaled, catboost.CatBoostClassifier(cat_features=[4, 5], **QUIET)).fit(X, Y)
    check_verdicts(native)
    encoded = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), CATEGORIES), remainder="passthrough"
    )
    plain = make_pipeline(encoded, catboost.CatBoostClassifier(**QUIET))
    check_verdicts(FixedThresholdClassifier(plain, threshold=0.4).fit(X, Y))


def test_a_missing_category_that_an_imputer_fills_in():
    data = X[["town", "load"]].assign(town=X["town"].mask(SCORE > 1))
    filled = make_column_transformer(
        (SimpleImputer(strategy="constant", fill_value="none"), ["town"]), remainder="passthrough"
    )
    model = make_pipeline(filled, catboost.CatBoostClassifier(cat_features=[0], **QUIET)).fit(data, Y)
    assert score_gap(model, data) < 1e-12
    rules = ws.Columns({"town": {"swaps": {"Oslo": [np.nan]}, "probability": 0.1}}, default="exact")
    broken = model.predict(data.assign(town=data["town"].mask(data["town"] == "Oslo"))) != model.predict(data)
    assert broken.any()
    assert (
        ws.verify(model, data, None, rules).verdict.tolist() == np.where(broken, "broken", "proved").tolist()
    )


@pytest.mark.parametrize("form", ["cbm", "json"])
def test_reloaded_models(model, form):
    model.save_model("model", form)
    assert type(ws.load("model")) is catboost.CatBoostClassifier
    check_verdicts(ws.load("model"), model.predict)
    check_verdicts(catboost.CatBoost().load_model("model", form), model.predict)
    regressor = catboost.CatBoostRegressor(loss_function="Poisson", **QUIET).fit(NUMBERS, THREE)
    regressor.save_model("model", form)
    assert ws.load("model").predict(NUMBERS) == pytest.approx(regressor.predict(NUMBERS))


def test_pickled_and_saved_models(model):
    check_verdicts(pickle.loads(pickle.dumps(model)))
    ws.save(model, "model.withstand", RULES)
    check_verdicts(ws.load("model.withstand"), model.predict)


@pytest.mark.parametrize("form", ["cbm", "json"])
def test_a_file_that_is_cut_short_is_refused(model, form):
    model.save_model("model", form)
    Path("model").write_bytes(Path("model").read_bytes()[:-200])
    with pytest.raises(ws.InputError, match="cannot load model as a CatBoost model"):
        ws.load("model")


def reason(model, data=X, y=None):
    result = ws.verify(model, data[:3], y, ws.Box(0.1))
    assert "black box" in str(result.model) and "proved" not in result.verdict
    return str(result.model)


def test_a_model_that_dropped_its_unused_inputs_is_given_all_the_columns():
    data = NUMBERS.assign(idle=0.0)[["idle", "load", "heat"]]
    model = classifier(data=data, cat_features=None, iterations=2)
    model.drop_unused_features()
    assert "before drop_unused_features" in reason(model, data.to_numpy())


def test_text_features_are_named_as_the_cause():
    data = X[["load"]].assign(note=np.where(SCORE > 0, "runs hot and loud", "runs well"))
    model = classifier(data=data, cat_features=None, text_features=["note"], iterations=2)
    assert "text features ('note')" in reason(model, data) and "fit it without them" in reason(model, data)


@pytest.mark.parametrize(
    ("module", "limit", "words"),
    [
        (categories, "MAX_TRUTH_TABLE", "max_ctr_complexity=1"),
        (diagrams, "MAX_NODES", "max_ctr_complexity=1"),
        (trees, "MAX_NODES", "smaller depth"),
    ],
)
def test_past_a_limit_it_says_what_would_cure_it(model, monkeypatch, module, limit, words):
    monkeypatch.setattr(module, limit, 10)
    assert words in reason(model)


def test_subclasses_and_replaced_methods_are_not_imported():
    class Own(catboost.CatBoostClassifier):
        pass

    model = classifier(data=NUMBERS, cat_features=None, iterations=2)
    assert "Own" in reason(Own().load_model(blob=model._serialize_model()), NUMBERS)
    patched = model.copy()
    patched.predict = model.predict
    assert "replaced" in reason(patched, NUMBERS)


def test_two_words_with_one_hash_are_one_category():
    first, second, other = Hashing(None).hashes(["w68636", "w11080", "w1"])
    assert first == second != other


def test_levels_that_it_never_saw_get_a_warning(model):
    with pytest.warns(UserWarning):
        warnings = ws.verify(model, X[:40].replace({"town": {"Zürich": "Zurich"}}), None, RULES).warnings
    assert [each.split(",")[0] for each in warnings if "the model" in each] == [
        "The swaps name 'Atlantis'",
        "The swaps name 99",
        "Column 'town' has 'Zurich'",
    ]


@pytest.mark.parametrize("names", [[5, 7], [0, 1], ["0", "1"], None])
def test_names_that_are_numbers_are_matched_as_catboost_does(names):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=names)
    y = (X.iloc[:, 0] > 0) * 1
    model = catboost.CatBoostClassifier(**QUIET).fit(X if names else X.to_numpy(), y)
    turned = X[X.columns[::-1]]
    result = ws.verify(model, turned, y, ws.Box(1e-9))
    assert np.array_equal(result.verdict == "proved", model.predict(turned) == y)
