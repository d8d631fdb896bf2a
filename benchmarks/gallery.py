"""Models as people build them: which are proved, how many rows stay unknown, and how long an audit takes.

Each is fitted with its defaults on 70% of german-credit and of ai4i, and audited on up to 1,000 of the other rows.
Every number may be off by 2% of its value, and one category may be swapped for any other.

    python benchmarks/gallery.py --data DIR [--only TEXT]
"""

import time
import warnings

import common
import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as with_sampler
from lightgbm import LGBMClassifier
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import FloatTensorType as Float
from skl2onnx.common.data_types import StringTensorType as Text
from sklearn import ensemble, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import withstand as ws

SWAPPED = {"german-credit": "housing", "ai4i": "type"}


class Exported:
    """A Pipeline that is deployed as ONNX, with an input for each column."""

    def __init__(self, pipeline):
        self.pipeline = pipeline

    def fit(self, X, y):
        types = [(name, (Text if X[name].dtype == "category" else Float)([None, 1])) for name in X]
        return convert_sklearn(self.pipeline.fit(X, y), initial_types=types)


def configurations(numbers, categories):
    """By name, a function that makes each model."""

    def columns(*steps, encoder=None, **settings):
        coded = encoder or OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        own = make_pipeline(*steps) if steps else "passthrough"
        return ColumnTransformer([("numbers", own, numbers), ("categories", coded, categories)], **settings)

    def scaled(*rest):
        return make_pipeline(columns(StandardScaler()), *rest)

    def behind(model, *steps, **settings):
        return make_pipeline(columns(*steps, **settings), model)

    def logistic():
        return LogisticRegression(max_iter=1000)

    def forest():
        return ensemble.RandomForestClassifier(random_state=0)

    def lightgbm(**settings):
        return LGBMClassifier(verbose=-1, n_jobs=1, **settings)

    def xgboost(**settings):
        return XGBClassifier(n_jobs=1, **settings)

    def catboost(**settings):
        return CatBoostClassifier(verbose=0, allow_writing_files=False, thread_count=1, **settings)

    def bins(**settings):
        return preprocessing.KBinsDiscretizer(**settings)

    def voting(how):
        return ensemble.VotingClassifier([("a", logistic()), ("b", forest()), ("c", xgboost())], voting=how)

    def crossed(frame):
        return frame.astype(str).agg("/".join, axis=1).str.len().to_frame()

    return {
        "LightGBM, native categories": lightgbm,
        "XGBoost, native categories": lambda: xgboost(enable_categorical=True),
        "HistGradientBoosting, native categories": ensemble.HistGradientBoostingClassifier,
        "CatBoost, one-hot in front": lambda: behind(catboost()),
        "CatBoost, `cat_features`": lambda: catboost(cat_features=categories),
        "XGBoost, dart": lambda: behind(xgboost(booster="dart", rate_drop=0.1)),
        "XGBoost, gblinear": lambda: scaled(xgboost(booster="gblinear")),
        "XGBoost, hinge": lambda: behind(xgboost(objective="binary:hinge")),
        "LightGBM, `zero_as_missing`": lambda: behind(lightgbm(zero_as_missing=True)),
        "SMOTE, forest, in imblearn's Pipeline": lambda: with_sampler(
            columns(), SMOTE(random_state=0), forest()
        ),
        "ONNX of a forest's Pipeline": lambda: Exported(behind(forest())),
        "ONNX of a logistic Pipeline": lambda: Exported(scaled(logistic())),
        "Power, logistic": lambda: behind(logistic(), preprocessing.PowerTransformer()),
        "Power, XGBoost": lambda: behind(xgboost(), preprocessing.PowerTransformer()),
        "Quantile, logistic": lambda: behind(
            logistic(), preprocessing.QuantileTransformer(n_quantiles=500, output_distribution="normal")
        ),
        "Quantile, LightGBM": lambda: behind(lightgbm(), preprocessing.QuantileTransformer(n_quantiles=500)),
        "`log1p`, logistic": lambda: behind(logistic(), FunctionTransformer(np.log1p), StandardScaler()),
        "`log1p`, forest": lambda: behind(forest(), FunctionTransformer(np.log1p)),
        "bins, logistic (a scorecard)": lambda: behind(logistic(), bins()),
        "bins, target encoding, logistic": lambda: behind(
            logistic(),
            bins(encode="ordinal"),
            preprocessing.TargetEncoder(),
            encoder=preprocessing.TargetEncoder(),
        ),
        "bins, gradient boosting": lambda: behind(
            ensemble.GradientBoostingClassifier(), bins(encode="onehot-dense")
        ),
        "Binarizer, logistic": lambda: scaled(preprocessing.Binarizer(), logistic()),
        "target encoding, XGBoost": lambda: behind(xgboost(), encoder=preprocessing.TargetEncoder()),
        "imputer of 0, clipping, logistic": lambda: behind(
            logistic(),
            SimpleImputer(missing_values=0),
            StandardScaler(),
            FunctionTransformer(np.clip, kw_args={"a_min": -2, "a_max": 2}),
        ),
        "weighted columns, logistic": lambda: behind(
            logistic(), StandardScaler(), transformer_weights={"numbers": 2}
        ),
        "a function of the categories, XGBoost": lambda: behind(
            xgboost(), encoder=FunctionTransformer(crossed)
        ),
        "PCA, logistic": lambda: scaled(PCA(0.95), logistic()),
        "PCA, forest": lambda: scaled(PCA(0.95), forest()),
        "PCA, XGBoost": lambda: scaled(PCA(0.95), xgboost()),
        "polynomial features, logistic": lambda: behind(
            logistic(), StandardScaler(), preprocessing.PolynomialFeatures(), StandardScaler()
        ),
        "sigmoid calibration of LinearSVC, 5 folds": lambda: CalibratedClassifierCV(scaled(LinearSVC())),
        "sigmoid calibration of XGBoost, 5 folds": lambda: behind(CalibratedClassifierCV(xgboost())),
        "isotonic calibration of a forest, 5 folds": lambda: behind(
            CalibratedClassifierCV(forest(), method="isotonic")
        ),
        "isotonic calibration of one LightGBM": lambda: CalibratedClassifierCV(
            lightgbm(), method="isotonic", ensemble=False
        ),
        "temperature scaling of XGBoost, 5 folds": lambda: behind(
            CalibratedClassifierCV(xgboost(), method="temperature")
        ),
        "sigmoid calibration of one CatBoost": lambda: CalibratedClassifierCV(
            catboost(cat_features=tuple(categories), iterations=200), ensemble=False, cv=2
        ),
        "soft vote of logistic, forest and XGBoost": lambda: scaled(voting("soft")),
        "hard vote of the same": lambda: scaled(voting("hard")),
        "bagging of trees": lambda: behind(ensemble.BaggingClassifier(random_state=0)),
        "bagging of logistic models": lambda: scaled(ensemble.BaggingClassifier(logistic(), random_state=0)),
        "AdaBoost": lambda: behind(ensemble.AdaBoostClassifier(random_state=0)),
        "one against the rest, XGBoost": lambda: behind(OneVsRestClassifier(xgboost())),
    }


def audits(path, only):
    table = pd.read_csv(path)
    X, y = table.iloc[:, :-1], pd.factorize(table.iloc[:, -1], sort=True)[0]
    numbers = list(X.select_dtypes("number"))
    categories = [name for name in X if name not in numbers]
    X = X.astype(dict.fromkeys(categories, "category"))
    X_fit, X_test, y_fit, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
    levels = list(X[SWAPPED[path.stem]].cat.categories)
    swaps = {level: [other for other in levels if other != level] for level in levels}
    rules = {name: {"relative": 0.02} for name in numbers} | {
        SWAPPED[path.stem]: {"swaps": swaps, "probability": 0.05}
    }
    for name, make in configurations(numbers, categories).items():
        if any(text in name for text in only):
            model, start = make().fit(X_fit, y_fit), time.process_time()
            audit = ws.audit(model, X_test[:1000], y_test[:1000], ws.Columns(rules, "exact"))
            unknown = np.mean(audit.rows.verdict == "unknown")
            yield name, audit.model, unknown, time.process_time() - start


def main():
    parser = common.arguments(__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="those whose names hold one of these")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(
        "| model | examined as | unknown: german-credit | ai4i | seconds: german-credit | ai4i |\n"
        + "|---" * 6
        + "|"
    )
    met = []
    with threadpool_limits(1):
        sets = (audits(next(arguments.data.rglob(f"{name}.csv")), arguments.only) for name in SWAPPED)
        for first, second in zip(*sets, strict=True):
            kinds = " or ".join(dict.fromkeys(each[1].reason or each[1].kind for each in (first, second)))
            cells = [
                first[0],
                kinds,
                f"{first[2]:.1%}",
                f"{second[2]:.1%}",
                f"{first[3]:.1f}",
                f"{second[3]:.1f}",
            ]
            print("| " + " | ".join(cells) + " |", flush=True)
            met.append(max(first[2], second[2]) < 0.05)
    print(f"\n{sum(met)} of {len(met)} leave under 5% of the rows unknown on both sets.")


if __name__ == "__main__":
    main()
