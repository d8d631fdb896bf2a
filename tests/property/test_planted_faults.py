"""The properties can fail. Each fault is planted from outside: withstand gets a model or a perturbation that differs
slightly from the oracle's, and so answers as it would if it had that fault."""

import copy
from dataclasses import replace

import numpy as np
import pytest

import withstand as ws
from tests.property.cases import cases
from tests.property.claims import (
    check_audit,
    check_error_mass,
    check_safe_scale,
    check_smoothed,
    check_verify,
)
from tests.property.perturbations import PERTURBATIONS
from tests.property.running import run


def with_radius(change):
    def plant(case):
        radius = case.perturbation.radius
        if isinstance(radius, dict):
            return replace(case, perturbation=ws.Box({key: change(size) for key, size in radius.items()}))
        return replace(case, perturbation=ws.Box(change(np.array(radius)).tolist()))

    return plant


def with_rules(change):
    def plant(case):
        rules = {
            key: rule if rule == "exact" else change(rule) for key, rule in case.perturbation.rules.items()
        }
        return replace(case, perturbation=ws.Columns(rules, case.perturbation.default))

    return plant


def without_last_target(rule):
    if "swaps" not in rule:
        return rule
    return rule | {"swaps": {origin: to[:-1] or to for origin, to in rule["swaps"].items()}}


def less_likely(rule):
    return rule | {"probability": rule["probability"] * 0.999} if "swaps" in rule else rule


def longer_step(rule):
    return rule | {"step": float(np.nextafter(rule["step"], np.inf))} if "step" in rule else rule


def strictly_below(case):
    """The trees go left if x < t, where the user's go left if x ≤ t."""
    model = copy.deepcopy(case.model)
    for predictor in np.ravel(model._predictors):
        predictor.nodes["num_threshold"] = np.nextafter(predictor.nodes["num_threshold"], -np.inf)
    return replace(case, model=model)


def reversed_classes(case):
    model = copy.deepcopy(case.model)
    model.classes_ = model.classes_[::-1]
    return replace(case, model=model)


def hidden(case):
    return replace(case, model=lambda X: case.model.predict(X))


an_ulp_short = with_radius(lambda radius: np.nextafter(radius, 0))
an_ulp_long = with_radius(lambda radius: np.nextafter(radius, 2 * radius))

FAULTS = {
    "a set an ulp short": (an_ulp_short, "box", check_verify, "a proved row has a member that fails"),
    "a set an ulp short, in an audit": (
        an_ulp_short,
        "box",
        check_audit,
        "a proved row has a member that fails",
    ),
    "a set an ulp long": (an_ulp_long, "box", check_verify, "a counterexample is outside of its set"),
    "< for ≤": (
        strictly_below,
        "box",
        check_verify,
        "a proved row has a member|a counterexample does not fail",
    ),
    "classes out of order": (reversed_classes, "box", check_audit, "a prediction is not the model's"),
    "a lost swap": (
        with_rules(without_last_target),
        "swaps",
        check_verify,
        "a proved row has a member that fails",
    ),
    "a swap's chance": (with_rules(less_likely), "swaps", check_error_mass, "a mass is wrong"),
    "a step an ulp long": (with_rules(longer_step), "steps", check_error_mass, "a mass is wrong"),
    "a safe scale 1% too large": (with_radius(lambda r: r * 0.99), "box", check_safe_scale, "is not safe"),
    "a smoothed set too small": (with_radius(lambda r: r / 4), "box", check_smoothed, "a smoothed proof"),
    "a model that is not imported": (hidden, "box", check_verify, "not imported"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_planted_fault_is_caught(fault):
    plant, kind, check, claim = FAULTS[fault]
    kinds = [each for each in PERTURBATIONS if each.name == kind]
    strategy = cases(200, "histogram-boosting", "bare", "numpy-float64", kinds=kinds)
    with pytest.raises(AssertionError, match=claim):
        run(lambda case: check(plant(case)), strategy, 200, fault)
