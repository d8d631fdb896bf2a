"""Results of release 0.1.0 that later releases must repeat. A scenario is a function that returns a record.

`python -m tests.golden.scenarios` stores the scenarios that have no record yet. Given names, it stores those again,
which is right only for a result that was wrong. Only public names are used, so internal modules are free to move.
"""

import contextlib
import io
import json
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

import withstand as ws
from tests.golden import inputs
from tests.golden.inputs import BOX, FORMAT1, HELD_OUT, PERTURBATIONS, STORED, TRAINING
from tests.golden.records import RELATIVE, as_text, ordered, plain
from withstand import losses
from withstand.audits.stream import audit_chunks
from withstand.cli import main
from withstand.learners.ceiling import ceiling
from withstand.perturbations.cover import cover
from withstand.report.document import Report

RESULTS = STORED / "results.json"
FIGURES = ("clean", "average", "probabilistic", "worst_case", "certified")
OPTIMISER = 1e-4  # the tolerance for weights that SciPy's optimiser found


class Scenario(NamedTuple):
    compute: Callable
    models: tuple[str, ...] = ()
    tolerance: float = RELATIVE

    def fingerprints(self):
        """Of the models that rest on another library's fit."""
        return plain(
            {name: inputs.fingerprint(name) for name in self.models if name in inputs.FITTED_BY_A_LIBRARY}
        )

    def run(self):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return plain(self.compute())


def attributes(result, *names):
    return {name: getattr(result, name) for name in names}


def audit_record(audit):
    return {**attributes(audit, *FIGURES, "warnings"), "rows": audit.rows}


def mass_record(mass):
    return attributes(mass, "value", "lower", "upper", "draws")


def fragile_record(audit, count):
    """Changes become lists, since one more changed column is a difference and not an addition."""
    table = audit.fragile(count)
    changes = [sorted(each.items()) if isinstance(each, dict) else None for each in table["changes"]]
    return {"index": table.index, "becomes": table["becomes"], "changes": changes}


def certificate_record(certificate):
    """A reason is kept up to its first colon, which leaves out the advice."""
    found = attributes(certificate, "label", "verdict", "method", "draws", "scale")
    if not np.isnan(certificate.radius).all():
        found["radius"] = certificate.radius
    return {**found, "reasons": sorted({reason.split(":")[0] for reason in certificate.reason})}


def report_record(document):
    """Hashes depend on how libraries lay out their objects, so they go with the versions."""
    return {key: value for key, value in document.items() if key not in ("versions", "hashes")}


def examine(model, X, y, perturbation, draws=3000):
    audit = ws.audit(model, X, y, perturbation, rho=0.05, draws=draws)
    mass = ws.error_mass(model, X[:10], y[:10], perturbation, draws=draws // 6, random_state=1)
    found = {**audit_record(audit), "error_mass": mass_record(mass)}
    if not isinstance(perturbation, ws.Warp):  # under which every model is a black box, whatever its kind
        found["kind"] = audit.model.kind
    if audit.worst_case is not None:
        found["verify"] = attributes(ws.verify(model, X, y, perturbation), "verdict", "safe_scale")
        found["fragile"] = fragile_record(audit, 2)
    return found


def model_under(name, perturbation):
    return examine(inputs.model(name), *inputs.rows_of(name), PERTURBATIONS[perturbation])


def audit_of(name, perturbation, which=HELD_OUT, **settings):
    return ws.audit(inputs.model(name), *inputs.rows_of(name, which), PERTURBATIONS[perturbation], **settings)


def default_settings(name, perturbation):
    """The draws of 120 rows at the default ρ and α pin the rule for stopping."""
    audit = audit_of(name, perturbation)
    return {
        **attributes(audit, *FIGURES),
        "draws": audit.rows["draws"],
        "rows_needed": audit.rows_needed(0.1),
    }


def analyses(name, perturbation):
    audit = audit_of(
        name, perturbation, slice(200, 260), rho=0.05, draws=1000, confidence=0.9, random_state=3
    )
    risks = (losses.Average(), losses.Threshold(0.2), losses.Ramp(0.1, 0.01), losses.Squared())
    return {
        "curve": ordered(audit.curve([0.001, 0.05, 0.3], rows=50)),
        "features": ordered(audit.features(rows=40)),
        "sweep": ordered(audit.sweep([0.5, 2])),
        "by_class": ordered(audit.by_class()),
        "risk": [audit.risk(loss) for loss in risks],
    }


def comparison(first, second):
    found = ws.compare(audit_of(*first, draws=2000), audit_of(*second, draws=2000))
    differences = attributes(found, *FIGURES)
    return {**differences, "findings": [each and each.finding for each in differences.values()]}


def in_chunks(name, perturbation, copies, n_jobs):
    X, y = (pd.concat([part] * copies, ignore_index=True) for part in inputs.rows_of(name, HELD_OUT))
    X["area"] += np.arange(len(X)) % 101 / 1000
    groups, size = np.where(X["wear"] > 5, "worn", "new"), len(X) // 3 + 1
    chunks = ((X[at : at + size], y[at : at + size], groups[at : at + size]) for at in range(0, len(X), size))
    audit = audit_chunks(
        inputs.model(name), chunks, PERTURBATIONS[perturbation], rho=0.05, draws=1000, n_jobs=n_jobs
    )
    return {
        **attributes(audit, *FIGURES),
        "draws": audit.rows["draws"].sum(),
        "last rows": audit.rows.tail(5),
        "by_group": audit.by_group(),
        "curve": audit.curve([0.01, 0.2]),
        "fragile": fragile_record(audit, 4),
    }


def report(name, perturbation, baseline, brief):
    audit, other = (audit_of(each, perturbation, slice(200, 216), draws=1000) for each in (name, baseline))
    made = Report(
        audit,
        name="parts",
        baselines={"other": other},
        requirements=["clean>=0.3", "probabilistic>=90%"],
        groups=inputs.rows(slice(200, 216), ["shift"])[0]["shift"],
        brief=brief,
    )
    with tempfile.TemporaryDirectory() as folder:
        made.write(folder)
        written = pd.read_csv(Path(folder) / "rows.csv")
    return {**report_record(json.loads(made.json())), "rows.csv": ordered(written)}


def smoothed(name, perturbation, **settings):
    return ws.SmoothedClassifier(inputs.model(name), PERTURBATIONS[perturbation].scaled(0.25), **settings)


def certificates(name, perturbation, settings, keywords):
    model = smoothed(name, perturbation, **settings)
    return certificate_record(model.certify(inputs.rows_of(name)[0], **{"draws": 5000, **keywords}))


def hamming_certificates():
    model = ws.SmoothedClassifier(inputs.function_of_text, PERTURBATIONS["hamming"])
    return certificate_record(model.certify(inputs.rows_of("function of text")[0], draws=5000))


def smoothed_audit(name, settings):
    model = smoothed(name, "box", votes=128, **settings)
    return examine(model, *inputs.rows_of(name), model.perturbation, draws=240)


def votes_taken():
    """How many points each row's vote asks about. An exact column tells the model which row a point is from."""
    X, asked = inputs.rows(HELD_OUT)[0].assign(row=np.arange(120.0)), []

    def model(points):
        asked.append(points.copy())
        return inputs.function(points)

    labels = ws.SmoothedClassifier(model, BOX).predict(X)
    points = pd.concat([X, *asked]).drop_duplicates()
    return {"labels": labels, "votes": points.groupby("row").size() - 1}


def stored_smoothed(name):
    model, X = ws.load(FORMAT1 / f"{name}.withstand"), pd.read_csv(STORED / "boundaries" / f"{name}.csv")
    return {"predictions": model.predict(X), **certificate_record(model.certify(X[::2]))}


def predictions(model, X):
    found = {"labels": model.predict(X)}
    for method in ("decision_function", "predict_proba"):
        if hasattr(model, method):
            found[method] = getattr(model, method)(X[:4])
    return found


def fitted(learner, **form):
    model = clone(learner).fit(*inputs.rows(slice(120), **form))
    return predictions(model, inputs.rows(slice(200, 240), **form)[0])


def pickled_estimator(name):
    model = inputs.unpickled(name)
    X, y = inputs.rows_of(name) if name in inputs.MODELS else inputs.rows(inputs.AUDITED)
    settings = {key: repr(value) for key, value in clone(model).get_params(deep=False).items()}
    found = {
        "class": type(model).__name__,
        "settings": {key: text for key, text in settings.items() if "(" not in text},
        "classes": model.classes_,
        **predictions(model, X),
        "error_mass": ws.error_mass(model, X[:6], y[:6], BOX, draws=50).value,
    }
    if hasattr(model, "certify"):
        found["certify"] = certificate_record(model.certify(X, draws=5000))
    if hasattr(model, "risk_bound"):
        found |= {"risk_bound": model.risk_bound(0.05), **attributes(model, "size_", "blocks_")}
    return found


def pickled_near_boundary():
    model, X = inputs.unpickled("smoothed"), pd.read_csv(STORED / "boundaries" / "pickled.csv")
    return {"predictions": model.predict(X), **certificate_record(model.certify(X[::2]))}


def pickled_hypotheses():
    X, line = inputs.rows(inputs.AUDITED)[0].to_numpy(), np.linspace(-1, 7, 81)[:, None]
    return {
        name: model.predict(line if name in ("sine", "marked") else X)
        for name, model in inputs.unpickled("hypotheses").items()
    }


def pickled_perturbations():
    numbers, mixed = inputs.rows(slice(4))[0], inputs.rows(slice(8), inputs.MIXED)[0]
    images = np.linspace(0, 1, 25).reshape(1, 5, 5)
    rows = {"swaps": mixed, "hamming": mixed, "image": images, "warp": numbers.to_numpy()}
    return {
        name: perturbation.sample(rows.get(name, numbers), random_state=5)
        for name, perturbation in inputs.unpickled("perturbations").items()
    }


def pickled_losses():
    masses = np.array([0, 0.03, 0.05, 0.4, 1])
    found = {
        name: {"values": loss(masses), **attributes(loss, "lipschitz", "range")}
        for name, loss in inputs.unpickled("losses").items()
    }
    return {**found, "scorer": inputs.unpickled("scorer")(inputs.model("linear"), *inputs.rows(HELD_OUT))}


def ceilings_and_covers():
    X, y = inputs.rows(TRAINING)
    grids = {"box": cover(BOX, X, gamma=2.0), "ball": cover(PERTURBATIONS["l2 ball"], X, spacing=0.7)}
    return {
        "ceiling": [ceiling(X, y, PERTURBATIONS[name]) for name in ("box", "l1 ball", "steps", "gaussian")],
        **{
            name: ws.error_mass(inputs.function, *inputs.rows(inputs.AUDITED), grid).value
            for name, grid in grids.items()
        },
    }


SPEC = """
[columns]
area = { relative = 0.0531 }
heat = { radius = 0.3171 }
wear = { below = 1, above = 1, step = 1, min = 0 }
site = { swaps = { east = ["north"] }, probability = 0.1 }
shift = "exact"
"""


def command(line):
    """Run a command in a folder of small files. Its record has the exit status, and the JSON or CSV that it wrote."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for path in (STORED / "xgboost.json", STORED / "lightgbm.txt", *FORMAT1.glob("*.*")):
            shutil.copy(path, folder)
        for name, which in (("parts.csv", slice(80)), ("new.csv", inputs.AUDITED)):
            X, y = inputs.rows(which, inputs.MIXED, gaps=True)
            X.assign(passed=y).to_csv(name, index=False)
        pd.read_csv(STORED / "boundaries" / "compression.csv")[::4].to_csv("near.csv", index=False)
        Path("parts.toml").write_text(SPEC)
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            found = {"status": main(line.split())}
        if "--json" in line and found["status"] < 2:
            found |= report_record(json.loads(printed.getvalue()))
        if Path("out.csv").exists():
            found["out.csv"] = ordered(pd.read_csv("out.csv").drop(columns="reason", errors="ignore"))
        if Path("run/held_out.csv").exists():
            found["held out"] = pd.read_csv("run/held_out.csv")["area"]
            found["saved"] = ws.load("run/model.withstand").predict(pd.read_csv("new.csv")[inputs.MIXED])
            # The ordinary boosting beside the model is scikit-learn's fit.
            found["baselines"] = [each for each in found["baselines"] if "majority" in each["name"]]
        return found


MATRIX = {
    "tree": ("box", "l2 ball", "gaussian", "steps"),
    "forest": ("box", "l1 ball", "gaussian"),
    "gradient boosting": ("clipped box",),
    "histogram boosting": ("box", "steps"),
    "forest pipeline": ("swaps",),
    "xgboost": ("box", "l2 ball", "sigma rules", "finite", "warp"),
    "lightgbm": ("clipped box", "steps"),
    "linear": ("box", "clipped box", "l1 ball", "l2 ball", "gaussian"),
    "multiclass linear": ("box", "l2 ball"),
    "linear pipeline": ("box", "swaps"),
    "function": ("box", "l2 ball", "gaussian", "finite"),
    "function of text": ("swaps", "hamming"),
    "network": ("box", "l2 ball", "gaussian"),
    "robust tree": ("swaps",),
    "robust boosting": ("box",),
    "robust linear": ("box",),
}
NOISE = ws.Gaussian({"area": 0.4, "heat": 0.3, "wear": 0.5})
CERTIFIED = {  # the model, the perturbation, the settings of SmoothedClassifier, and those of certify
    "one tree": ("tree", "box", {}, {}),
    "a halfspace": ("linear", "l2 ball", {}, {}),
    "boosting": ("xgboost", "box", {"gamma": 2.0}, {}),
    "V-ball": ("function", "box", {}, {}),
    "shift": ("function", "l2 ball", {"gamma": 3.0}, {"alpha": 0.01}),
    "largest shift": ("function", "box", {"gamma": 4.0}, {"largest": True}),
    "Gaussian noise": ("function", "box", {"noise": NOISE}, {}),
    "largest radius": ("function", "gaussian", {"gamma": 4.0}, {}),
    "one radius": ("function", "gaussian", {"gamma": 4.0}, {"radius": 0.2}),
    "swaps": ("function of text", "swaps", {"gamma": 4.0}, {}),
    "a warp": ("function", "additive warp", {"gamma": 3.0}, {}),
    "a network": ("network", "box", {"noise": NOISE}, {}),
}
LEARNERS = {
    "tree": ws.RobustTreeClassifier(BOX),
    "worst-case tree": ws.RobustTreeClassifier(BOX, losses.WorstCase()),
    "boosting": ws.RobustBoostingClassifier(BOX, n_estimators=6, max_depth=3),
    "worst-case boosting": ws.RobustBoostingClassifier(BOX, losses.WorstCase(), n_estimators=6, max_depth=3),
    "linear": ws.RobustLinearClassifier(BOX, losses.Average()),
    "perturb and smooth": ws.PerturbAndSmoothClassifier(None, BOX.scaled(0.25), copies=2),
}
BOOSTER = "xgboost.json new.csv --target passed --drop site --drop shift"
COMMANDS = {
    "train": "train parts.csv --target passed --spec parts.toml --learner tree --out run --json --brief",
    "audit": f"audit {BOOSTER} --radius 5.31% --rho 0.05 --require clean>=0.99 --json --brief",
    "audit a stored model": "audit trained.withstand rows.csv --by site --json --brief",
    "compare": "compare boosting.withstand tree.withstand rows.csv --target grade --radius 1.37 --json --brief",
    "predict": "predict lightgbm.txt new.csv --drop passed --drop site --drop shift --radius 0.3171 --out out.csv",
    "predict by a vote": "predict compression.withstand near.csv --draws 20 --keep area --out out.csv",
}


def _all_scenarios():
    def on(name, function, *arguments):
        return Scenario(partial(function, name, *arguments), (name,))

    for name, perturbations in MATRIX.items():
        for perturbation in perturbations:
            yield f"{name} under {perturbation}", on(name, model_under, perturbation)
    for name, perturbation in (("xgboost", "box"), ("function", "box"), ("network", "gaussian")):
        yield f"default settings for {name}", on(name, default_settings, perturbation)
    for name, perturbation in (("xgboost", "box"), ("linear pipeline", "swaps"), ("function", "gaussian")):
        yield f"analyses of {name}", on(name, analyses, perturbation)
    yield "compare models", Scenario(partial(comparison, ("linear", "box"), ("function", "box")))
    yield "compare perturbations", Scenario(partial(comparison, ("xgboost", "l1 ball"), ("xgboost", "box")))
    yield "chunks of xgboost", on("xgboost", in_chunks, "box", 100, 2)
    yield "chunks of a function", on("function of text", in_chunks, "swaps", 2, 1)
    yield "full report", on("robust boosting", report, "swaps", "linear pipeline", False)
    yield "brief report", on("function", report, "gaussian", "linear", True)
    for title, (name, *arguments) in CERTIFIED.items():
        yield f"certify {title}", on(name, certificates, *arguments)
    yield "certify Hamming", Scenario(hamming_certificates)
    yield "audit a smoothed function", on("function", smoothed_audit, {})
    yield "audit smoothed boosting", on("xgboost", smoothed_audit, {"gamma": 2.0})
    yield "audit a smoothed tree", on("tree", smoothed_audit, {})
    yield "votes taken", Scenario(votes_taken)
    for name in ("smoothed", "perturb-and-smooth", "compression"):
        yield f"stored {name}", Scenario(partial(stored_smoothed, name))
    for name, learner in LEARNERS.items():
        compute = partial(fitted, learner, **inputs.TEXT_AND_GAPS)
        yield f"fit {name}", Scenario(compute, tolerance=OPTIMISER if name == "linear" else RELATIVE)
    for name in (
        *("robust tree", "robust boosting", "robust linear"),
        *("smoothed", "perturb and smooth", "compression", "network classifier"),
    ):
        yield f"pickled {name}", Scenario(partial(pickled_estimator, name))
    for compute in (pickled_near_boundary, pickled_hypotheses, pickled_perturbations, pickled_losses):
        yield compute.__name__.replace("_", " "), Scenario(compute)
    yield "ceilings and covers", Scenario(ceilings_and_covers)
    for name, line in COMMANDS.items():
        yield f"command {name}", Scenario(partial(command, line))


SCENARIOS = dict(_all_scenarios())


def stored_results():
    return json.loads(RESULTS.read_text(encoding="utf-8")) if RESULTS.exists() else {}


def store(names):
    results = stored_results()
    for name in names or [name for name in SCENARIOS if name not in results]:
        results[name] = SCENARIOS[name].run()
        if fingerprints := SCENARIOS[name].fingerprints():
            results[name]["fingerprints"] = fingerprints
        print("stored", name)
    RESULTS.write_text(as_text({name: results[name] for name in SCENARIOS}, 2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    store(sys.argv[1:])
