"""How the stored inputs were made: the table, the boosters' files, the pickles, and rows near boundaries.

The pickles stand for those that users made with release 0.1.0, so no later release may write them again.
"""

import pickle

import numpy as np
import pandas as pd

import withstand as ws
from tests.golden import inputs
from tests.golden.inputs import BOX, FORMAT1, PERTURBATIONS, STORED, TRAINING
from withstand import losses, theory


def table():
    random, count = np.random.RandomState(1), 320
    X = pd.DataFrame(
        {
            "area": random.uniform(7.5, 12.5, count).round(3),
            "heat": random.uniform(-1.2, 1.2, count).round(3),
            "wear": random.randint(0, 11, count).astype(float),
            "site": random.choice(inputs.SITES, count),
            "shift": random.choice(inputs.SHIFTS, count),
        }
    )
    score = inputs.quality(X) + 0.5 * (X["site"] == "north") + random.normal(-0.3, 0.2, count)
    rank = np.digitize(score, [-0.7, 0.7])
    return X.assign(passed=(score > 0).astype(int), rank=rank, grade=np.array(["poor", "fair", "good"])[rank])


def write_boosters():
    import lightgbm
    import xgboost

    boosted = xgboost.XGBClassifier(n_estimators=8, max_depth=3, learning_rate=0.5, n_jobs=1)
    boosted.fit(*inputs.rows_of("xgboost", TRAINING)).save_model(STORED / "xgboost.json")
    boosted = lightgbm.LGBMClassifier(n_estimators=4, num_leaves=6, learning_rate=0.5, min_child_samples=8)
    boosted.fit(*inputs.rows_of("lightgbm", TRAINING)).booster_.save_model(STORED / "lightgbm.txt")


def objects_to_pickle():
    X, y = inputs.rows(TRAINING)
    mixed = inputs.rows(TRAINING, **inputs.TEXT_AND_GAPS)
    small, swaps = BOX.scaled(0.25), PERTURBATIONS["swaps"]
    boosting = ws.RobustBoostingClassifier(small, n_estimators=6, max_depth=2).fit(X, y)
    smoothed = ws.SmoothedClassifier(boosting, small, gamma=2.0)
    smoothed.predict(X)
    clear = X[inputs.quality(X).abs() > 0.5][:60]
    hard = theory.ShatteredLoss(m=3, rho=0.1)
    return {
        "robust tree": ws.RobustTreeClassifier(swaps).fit(*inputs.rows_of("robust tree", TRAINING)),
        "robust boosting": ws.RobustBoostingClassifier(BOX, n_estimators=8, max_depth=3).fit(*mixed),
        "robust linear": ws.RobustLinearClassifier(BOX, losses.WorstCase()).fit(*mixed),
        "smoothed": smoothed,
        "perturb and smooth": ws.PerturbAndSmoothClassifier(
            ws.RobustTreeClassifier(max_depth=5), ws.Ball(0.2137), copies=2
        ).fit(X, y),
        "compression": ws.CompressionClassifier(None, small, gamma=0.5).fit(clear, inputs.function(clear)),
        "network classifier": ws.torch.NetworkClassifier(inputs.network(), small, epochs=2).fit(X, y),
        "hypotheses": {
            "interval": theory.Interval(-0.5, 0.7, column=1, labels=("no", "yes")),
            "halfspace": theory.Halfspace(np.array([0.51, 1.13, -0.26]), -3.5),
            "stump": theory.rerm(theory.Stumps(), X.to_numpy(), y, ws.Box(0.2137)).model,
            "sine": theory.Sine(2.3),
            "marked": hard.hypothesis([0, 2]),
        },
        "perturbations": {
            **{name: PERTURBATIONS[name] for name in ("box", "clipped box", "l1 ball", "gaussian")},
            **{name: PERTURBATIONS[name] for name in ("swaps", "sigma rules", "hamming")},
            "finite": ws.Finite([np.positive, np.negative], weights=[0.6, 0.4]),
            "warp": ws.Warp(np.add, over=ws.Box([0.1, 0.2, 0.3])),
            "image": ws.Warp.image(rotation=15, shift=1, brightness=0.1, contrast=0.2, bounds=(0, 1)),
        },
        "losses": {
            "average": losses.Average(),
            "threshold": losses.Threshold(0.05),
            "ramp": losses.Ramp(0.1, 0.01),
            "hinge": losses.Hinge(),
            "squared": losses.Squared(),
            "exponential": losses.Exponential(),
            "lipschitz": losses.Lipschitz(np.sin, 0.5),
        },
        "scorer": ws.robust_scorer(BOX, losses.Ramp(0.1), draws=300),
    }


def near_boundary(model, X, columns, count=72):
    """Rows from 0.0005 to 1.5 away from where the label changes, between pairs of rows with different labels."""
    X, random = X.dropna().reset_index(drop=True), np.random.RandomState(2)
    first, second = (X.sample(20 * count, replace=True, random_state=random) for _ in range(2))
    start, end = first[columns].to_numpy(), second[columns].to_numpy()

    def at(points):
        return first.assign(**dict(zip(columns, points.T, strict=True)))

    keep = np.flatnonzero(model.predict(at(start)) != model.predict(at(end)))[:count]
    first, start, end = first.iloc[keep], start[keep], end[keep]
    label, direction = model.predict(first), (end - start) / np.abs(end - start).max(axis=1, keepdims=True)
    for _ in range(16):
        middle = (start + end) / 2
        same = (model.predict(at(middle)) == label)[:, None]
        start, end = np.where(same, middle, start), np.where(same, end, middle)
    distances = np.r_[np.geomspace(0.0005, 0.01, count // 3), np.linspace(0.05, 1.5, count - count // 3)]
    return at((start + direction * (distances * random.choice([-1, 1], count))[:, None]).round(5))


def main():
    if ws.__version__ != "0.1.0" or (STORED / "table.csv").exists():
        raise SystemExit("the stored inputs are made once, by release 0.1.0")
    for folder in ("pickles", "boundaries"):
        (STORED / folder).mkdir(parents=True, exist_ok=True)
    table().to_csv(STORED / "table.csv", index=False)
    write_boosters()
    objects = objects_to_pickle()
    for name, each in objects.items():
        (STORED / "pickles" / f"{name.replace(' ', '_')}.pickle").write_bytes(pickle.dumps(each, protocol=4))
    X = pd.read_csv(FORMAT1 / "rows.csv").drop(columns="grade")
    for name in ("smoothed", "perturb-and-smooth", "compression"):
        near = near_boundary(ws.load(FORMAT1 / f"{name}.withstand"), X, ["area", "wear"])
        near.to_csv(STORED / "boundaries" / f"{name}.csv", index=False)
    near = near_boundary(objects["smoothed"], inputs.rows(TRAINING)[0], inputs.NUMBERS)
    near.to_csv(STORED / "boundaries" / "pickled.csv", index=False)


if __name__ == "__main__":
    main()
