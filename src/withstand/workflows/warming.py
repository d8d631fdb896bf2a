"""Compiling the kernels ahead of time, by putting a tiny table through each kind of work."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from withstand.compiling import cache_folder, refusals
from withstand.errors import InputError
from withstand.learners.boosting import RobustBoostingClassifier
from withstand.learners.linear import RobustLinearClassifier
from withstand.learners.tree import RobustTreeClassifier
from withstand.losses import Average, Ramp, WorstCase
from withstand.perturbations.ball import Ball
from withstand.perturbations.box import Box, Gaussian
from withstand.perturbations.columns import Columns
from withstand.smoothing.classifier import SmoothedClassifier
from withstand.workflows.audit import audit
from withstand.workflows.settings import Stages


def warm_up(stages: Stages) -> str:
    """Returns the folder that holds the kernels. It is an error if they cannot be kept."""
    jobs = list(_jobs())
    with stages("Compiling", len(jobs)) as meter, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they would be about the made-up table
        for job in jobs:
            job()
            if refusals:
                raise InputError(
                    f"the compiled kernels cannot be kept ({refusals[0]}): set NUMBA_CACHE_DIR to a writable folder"
                )
            meter.advance(1)
    return cache_folder()


def _jobs() -> Iterator[Callable[[], Any]]:
    X = np.random.default_rng(0).normal(size=(60, 14))
    y = (X[:, 0] + X[:, 1] * X[:, 2] > 0).astype(int)
    box, ball = Box(0.3), Ball(0.5)
    steps = Columns({0: {"radius": 0.5, "step": 0.25}, 1: {"radius": 0.5}}, default="exact")
    noises = [box, ball, steps, Gaussian(0.2), Gaussian(cov=0.04 * (np.eye(X.shape[1]) + 1))]
    noises += [Columns({0: {"radius": 0.5, "sigma": 0.1}, 1: {"sigma": 0.1}}, default="exact")]

    def examine(model: Any, noise: Any, rho: float = 0.1) -> None:
        audit(model, X[:20], y[:20], noise, rho)

    def report(model: Any) -> None:
        with TemporaryDirectory() as folder:
            audit(model, X[:, :3], y, box, 0.1).save(folder)

    def certify(model: Any) -> None:
        SmoothedClassifier(model, box).certify(X[:2], draws=2000)

    for model in (
        RandomForestClassifier(3, random_state=0),
        DecisionTreeClassifier(random_state=0),
        LogisticRegression(),
    ):
        yield partial(model.fit, X, y)
        yield from (partial(examine, model, noise) for noise in noises)
        yield from (partial(examine, model, noise, 1e-9) for noise in (box, noises[-1]))
        yield partial(certify, model)
    vote = VotingClassifier(
        [("tree", DecisionTreeClassifier(random_state=0)), ("line", LogisticRegression())], voting="soft"
    )
    yield partial(examine, vote.fit(X, y), box)
    yield partial(report, LogisticRegression().fit(X[:, :3], y))
    for noise, loss in ((box, Ramp(0.1)), (box, Average()), (box, WorstCase()), (ball, Ramp(0.1))):
        for learner in (
            RobustBoostingClassifier(noise, loss, n_estimators=3),
            RobustTreeClassifier(noise, loss),
            RobustLinearClassifier(noise, loss),
        ):
            yield partial(learner.fit, X, y)
