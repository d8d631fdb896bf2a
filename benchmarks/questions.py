"""What a threshold, a tolerance or a score range costs beside a plain audit, and how many rows stay unknown.

Models have their libraries' defaults, and every number may be off by 2%. The plain audit of a regressor is that of
the same kind of classifier, for whether the target is above its median. The held-out rows are repeated, so that
the rows and not the import make up most of the time.
"""

import numpy as np
import pandas as pd
from common import arguments, timed
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import withstand as ws

REPEATS = 10
BOX = ws.Box(relative=0.02)
MODELS = {
    "XGBoost": (XGBClassifier(n_jobs=1), XGBRegressor(n_jobs=1)),
    "LightGBM": (LGBMClassifier(n_jobs=1, verbose=-1), LGBMRegressor(n_jobs=1, verbose=-1)),
    "random forest": (RandomForestClassifier(random_state=0), RandomForestRegressor(random_state=0)),
    "linear": (LogisticRegression(max_iter=1000), Ridge()),
}


def split(X, y):
    train, test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=0)
    return train, pd.concat([test] * REPEATS), y_train, pd.concat([y_test] * REPEATS)


def compare(title, plain, asked, X, model):
    base, (seconds, audit) = timed(plain, 2)[0], timed(asked, 2)
    ranged, found = timed(lambda: ws.score_range(model, X, BOX))
    slack = (found.upper - found.highest + found.lowest - found.lower) / np.ptp([found.lowest, found.highest])
    print(
        f"{title:42} unknown {np.mean(audit.rows.verdict == 'unknown'):6.2%}  {1e3 * seconds / len(X):6.2f} ms a row  "
        f"{seconds / base:5.2f}× a plain audit  score_range {ranged / base:5.1f}×, tight on {np.mean(slack < 1e-3):.1%}"
    )


def credit(folder):
    X = pd.read_csv(folder / "mixed/german-credit.csv")
    y = (X.pop("label") == "bad") * 1
    train, test, y_train, y_test = split(X, y)
    texts = list(X.select_dtypes(exclude="number"))
    for name, (classifier, _) in MODELS.items():
        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        model = make_pipeline(
            make_column_transformer((encoder, texts), remainder=StandardScaler()), classifier
        )
        model.fit(train, y_train)
        compare(
            f"german-credit at 0.12, {name}",
            lambda model=model: ws.audit(model, test, y_test, BOX),
            lambda model=model: ws.audit(model, test, y_test, BOX, threshold=0.12),
            test,
            model,
        )


def concrete(folder):
    X = pd.read_csv(folder / "mixed/concrete.csv")
    y = X.pop("strength")
    train, test, y_train, y_test = split(X, y)
    for name, (classifier, regressor) in MODELS.items():
        plain = classifier.fit(train, y_train > y.median())
        model = regressor.fit(train, y_train)
        compare(
            f"concrete within 5 MPa, {name}",
            lambda plain=plain: ws.audit(plain, test, y_test > y.median(), BOX),
            lambda model=model: ws.audit(model, test, y_test, BOX, within=5),
            test,
            model,
        )


if __name__ == "__main__":
    data = arguments(__doc__).parse_args().data
    credit(data)
    concrete(data)
