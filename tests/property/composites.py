"""Steps that bend, bin or mix the columns, and models that are made of others."""

from functools import partial

import numpy as np
import xgboost as xgb
from imblearn.pipeline import make_pipeline as with_sampler
from imblearn.under_sampling import RandomUnderSampler
from sklearn import ensemble, linear_model, preprocessing, svm, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler


def function(func, **arguments):
    return lambda: FunctionTransformer(func, kw_args=arguments)


def positive():
    return MinMaxScaler((5, 6))


def bins(encode):
    return lambda: preprocessing.KBinsDiscretizer(6, encode=encode, strategy="uniform")


def bin_edges(transformers):
    """As splits on what reaches the bins, which follow a scaler. A value on an edge goes right."""
    edges = enumerate(transformers[1].bin_edges_)
    return transformers[:1], [
        (at, np.nextafter(float(edge), -np.inf)) for at, own in edges for edge in own[1:-1]
    ]


def at_zero(transformers):
    return transformers[:1], [(at, 0.0) for at in range(transformers[1].n_features_in_)]


def by_target():
    return preprocessing.TargetEncoder(target_type="continuous")


class Ranked(preprocessing.OrdinalEncoder):
    """A user's own step, in which each column's output depends on all of them."""

    def transform(self, X):
        return np.cos(np.nan_to_num(super().transform(X)).cumsum(axis=1) * 1.7)


def own_step():
    return Ranked(handle_unknown="use_encoded_value", unknown_value=-1)


def weighted(table):
    keys = [table.columns[position].key for position in table.having("number", "flag")]
    parts = (StandardScaler(), keys[:1]), (StandardScaler(), keys[1:])
    weights = {"standardscaler-1": 3.0, "standardscaler-2": -0.5}
    return [make_column_transformer(*parts).set_params(transformer_weights=weights)]


def steps(Step, in_turn, by_role):
    def curve(name, *transformers, **fields):
        return Step(name, in_turn(*transformers), affine=False, **fields)

    def mixing(name, *transformers, **fields):
        return curve(name, *transformers, smooth=True, **{"takes_missing": False} | fields)

    def binned(name, *transformers, edges=bin_edges):
        return curve(name, StandardScaler, *transformers, takes_missing=False, edges=edges)

    def quantiles(**settings):
        return lambda: preprocessing.QuantileTransformer(n_quantiles=40, **settings)

    return [
        curve("yeo-johnson", preprocessing.PowerTransformer),
        curve("box-cox", positive, lambda: preprocessing.PowerTransformer("box-cox"), smooth=True),
        curve("quantiles", quantiles()),
        curve("normal-quantiles", StandardScaler, quantiles(output_distribution="normal")),
        curve("log-imputed", positive, function(np.log), SimpleImputer, StandardScaler, imputes=True),
        curve("cube-root", StandardScaler, function(np.cbrt)),
        curve("clipped", StandardScaler, function(np.clip, a_min=-1, a_max=0.5)),
        mixing("square", StandardScaler, function(np.square), takes_missing=True),
        binned("ordinal-bins", bins("ordinal")),
        binned("one-hot-bins", bins("onehot-dense")),
        binned("bins-by-target", bins("ordinal"), by_target),
        binned("binarizer", preprocessing.Binarizer, edges=at_zero),
        Step("by-target", by_role(StandardScaler, by_target), encodes=True),
        Step("own-step", by_role(StandardScaler, own_step), encodes=True),
        Step("weighted", weighted, affine=False, smooth=True),
        mixing("pca", StandardScaler, PCA),
        mixing(
            "imputed-whitened-pca",
            SimpleImputer,
            StandardScaler,
            lambda: PCA(2, whiten=True),
            imputes=True,
            takes_missing=True,
        ),
        Step(
            "one-hot-pca",
            lambda table: [*by_role(StandardScaler, one_hot)(table), TruncatedSVD(2, random_state=0)],
            encodes=True,
            takes_missing=False,
            affine=False,
            smooth=True,
        ),
        mixing("polynomial", StandardScaler, preprocessing.PolynomialFeatures, StandardScaler),
        mixing("union", StandardScaler, lambda: make_union(function(np.tanh)(), FunctionTransformer())),
        mixing("neighbours", StandardScaler, KNNImputer),
        Step("sampler", in_turn(StandardScaler), takes_missing=False, wrap=sampled),
    ]


def one_hot():
    return preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)


def sampled(pipeline):
    *transformers, model = (step for _, step in pipeline.steps)
    return with_sampler(*transformers, RandomUnderSampler(random_state=0), model)


def member_splits(xgboost_splits, model):
    """Those of all the trees inside. XGBoost goes left below its threshold, which is up to the float32 before."""
    if hasattr(model, "tree_"):
        inner = model.tree_.feature >= 0
        return list(zip(model.tree_.feature[inner], model.tree_.threshold[inner], strict=True))
    if isinstance(model, xgb.XGBModel):
        return [(at, np.nextafter(np.float32(cut), np.float32(-np.inf))) for at, cut in xgboost_splits(model)]
    members = [each.estimator for each in getattr(model, "calibrated_classifiers_", [])]
    members = members or np.ravel(np.array([*getattr(model, "estimators_", []), None], dtype=object)[:-1])
    subsets = getattr(model, "estimators_features_", [None] * len(members))
    return [
        (at if subset is None else subset[at], cut)
        for member, subset in zip(members, subsets, strict=True)
        for at, cut in member_splits(xgboost_splits, member)
    ]


def models(Model, single_at_most, xgboost_splits):
    def made_of(name, make, **fields):
        return Model(
            name,
            make,
            partial(member_splits, xgboost_splits),
            single_at_most,
            **{"takes_missing": False} | fields,
        )

    def with_logistic(name, make, **fields):
        return made_of(name, make, smooth=True, **fields)

    def logistic():
        return linear_model.LogisticRegression(max_iter=30)

    def forest():
        return ensemble.RandomForestClassifier(3, max_depth=3, random_state=0)

    def small_tree():
        return tree.DecisionTreeClassifier(max_depth=2, random_state=0)

    def booster():
        return xgb.XGBClassifier(n_estimators=3, max_depth=2, learning_rate=0.8, n_jobs=1)

    def calibrated(make, method, **settings):
        return lambda: CalibratedClassifierCV(make(), method=method, cv=2, **settings)

    def voting(how, *makes, **settings):
        return lambda: ensemble.VotingClassifier(
            [(str(at), make()) for at, make in enumerate(makes)], voting=how, **settings
        )

    def scaled():
        return make_pipeline(StandardScaler(), logistic())

    plain = {"families": frozenset({"plain"})}
    boosted = {**plain, "any_labels": False}
    return [
        made_of("calibrated-forest", calibrated(forest, "sigmoid"), takes_missing=True),
        made_of("isotonic-xgboost", calibrated(booster, "isotonic"), **boosted),
        made_of("isotonic-once", calibrated(forest, "isotonic", ensemble=False)),
        made_of("temperature-xgboost", calibrated(booster, "temperature"), **boosted),
        with_logistic("temperature-logistic", calibrated(scaled, "temperature"), **plain),
        with_logistic("calibrated-svc", calibrated(lambda: svm.LinearSVC(max_iter=100), "sigmoid")),
        with_logistic("soft-vote", voting("soft", scaled, forest, booster, weights=[1, 2, 1.5]), **plain),
        with_logistic("hard-vote", voting("hard", scaled, forest, booster, small_tree), **plain),
        made_of(
            "bagged-trees",
            lambda: ensemble.BaggingClassifier(small_tree(), 4, max_features=0.7, random_state=0),
        ),
        with_logistic(
            "bagged-ridge",
            lambda: ensemble.BaggingClassifier(linear_model.RidgeClassifier(), 3, random_state=0),
            **plain,
        ),
        made_of("ada-boost", lambda: ensemble.AdaBoostClassifier(n_estimators=6, random_state=0)),
        with_logistic(
            "ada-boost-logistic", lambda: ensemble.AdaBoostClassifier(logistic(), n_estimators=3), **plain
        ),
        made_of("one-against-rest-xgboost", lambda: OneVsRestClassifier(booster()), **plain),
        with_logistic("one-against-rest-logistic", lambda: OneVsRestClassifier(logistic())),
    ]
