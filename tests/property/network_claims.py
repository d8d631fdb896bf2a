"""The properties of random networks, each of which takes a seed."""

from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
from scipy.stats import binom

import withstand as ws
from tests.property.claims import TooCautious, no_withdrawal
from tests.property.networks import IMPORTER, RandomNetwork
from withstand.engine import tripwire
from withstand.engine.estimators.layer_tails import mass_bounds
from withstand.engine.problem import Problem
from withstand.engine.provers.layers.search import LayerSearch
from withstand.models.importers import IMPORTERS

SOLVER = 1e-5  # the integer program's own tolerance


@contextmanager
def unaided():
    """The importer of random networks, and bounds that no search for counterexamples or tripwire can make up for."""
    IMPORTERS.insert(0, IMPORTER)
    try:
        with (
            no_withdrawal(),
            patch.object(LayerSearch, "_try", lambda *_: None),
            patch.object(tripwire, "refutes_claims", lambda *_: False),
            patch.object(tripwire, "refutes_scales", lambda *_: False),
        ):
            yield
    finally:
        IMPORTERS.remove(IMPORTER)


def check_against_integer_program(seed, rows=3):
    """At the largest scale that is proved, the least margin is positive. A little further out it is not."""
    random = np.random.default_rng(seed)
    model = RandomNetwork(seed, width=random.choice([4, 6]), depth=random.choice([1, 2, 2, 3]))
    X, radii, in_diamond = random.normal(size=(rows, 3)), random.uniform(0.01, 0.03, 3), seed % 3 == 0
    y, loose = model.predict(X), 0
    with unaided():
        problem = Problem.of(model, X, y, ws.Ball(radii, 1) if in_diamond else ws.Box(radii))
        scales = problem.driver.safe_scales(problem.batch(np.arange(rows)), 20)
    for row, label, scale in zip(X, y, np.minimum(scales, 200), strict=True):
        inner, outer = (row + np.outer([-1, 1], radii * scale * share) for share in (1, 1.1))
        least = model.least_margin(*inner, label, in_diamond)
        assert least > -SOLVER or not scale, (
            f"seed {seed}: {row} is proved at {scale}, with a margin of {least}"
        )
        loose += scale < 200 and model.least_margin(*outer, label, in_diamond) > 1e-3
    if loose > rows // 2:
        raise TooCautious(f"seed {seed}: {loose} of {rows} safe scales are over a tenth too small")
    return Counter({"rows": rows, "integer programs": rows})


def _noises(columns):
    covariance = 0.7 + 0.3 * np.eye(columns)
    return [
        ws.Box(0.25),
        ws.Box(0.4, bounds=(-0.3, 0.5)),
        ws.Ball(0.4),
        ws.Gaussian(0.1),
        ws.Columns({}, {"sigma": 0.2, "min": -0.3, "max": 0.5}),
        ws.Gaussian(cov=0.01 * covariance),
        ws.Columns(
            {0: {"radius": 0.1, "step": 0.1}, 1: {"below": 0.5, "above": 0.1}}, {"radius": 0.1, "sigma": 0.05}
        ),
    ]


NOISES = len(_noises(2))


def check_against_simulation(seed, rows=100, draws=2000):
    """Bounds that are wide enough for draws to tell: the errors must be likely under both."""
    random = np.random.default_rng(seed)
    model = RandomNetwork(seed, columns=8, width=random.choice([0, 10, 10]), classes=random.choice([2, 3]))
    X, noise = random.normal(0, 0.6, (rows, 8)), _noises(8)[seed % NOISES]
    y = np.where(random.random(rows) < 0.2, 0, model.predict(X))
    with unaided(), patch("withstand.engine.estimators.layer_tails._CLEAR", 0):
        problem = Problem.of(model, X, y, noise)
        low, high = mass_bounds(problem.driver.case, problem.batch(np.arange(rows)), 0.05, small=seed % 2)
    points = noise.sample(np.repeat(X, draws, axis=0), random_state=seed)
    errors = (model.predict(points).reshape(rows, draws) != y[:, None]).sum(axis=1)
    chance = np.minimum(binom.sf(errors - 1, draws, high), binom.cdf(errors, draws, low))
    worst = chance.argmin()
    assert chance[worst] > 1e-12, f"seed {seed}: {errors[worst]} errors belie {low[worst]} to {high[worst]}"
    return Counter({"rows": rows, "bounded masses": int(np.sum((high - low < 0.2) & (errors % draws > 0)))})
