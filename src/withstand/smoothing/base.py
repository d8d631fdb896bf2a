"""What every smoothed classifier does with its base model: vote, certify, and show itself to the engine."""

import math
import warnings
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from importlib import import_module
from numbers import Real
from typing import Any, cast

import numpy as np

from withstand.arrays import Bools, Floats, Labels
from withstand.data.column_types import Numbers
from withstand.data.containers import index_of
from withstand.data.inputs import Named, Signature
from withstand.data.schema import Schema
from withstand.engine import tripwire
from withstand.engine.driver import Driver
from withstand.engine.evidence import Batch, joined
from withstand.engine.problem import Problem, Progress
from withstand.errors import InputError, check_count, check_jobs, check_share, listing
from withstand.limits import MAX_DRAWS
from withstand.models.black_box import BlackBox, View
from withstand.models.classifier import TableClassifier
from withstand.models.cores.trees import Forest
from withstand.models.geometry import winners
from withstand.models.importers import signature_of
from withstand.models.importing import as_model, own_view
from withstand.perturbations.base import Measure, Perturbation, Region, check_perturbation
from withstand.perturbations.compound import Compound
from withstand.perturbations.independent import Independent
from withstand.perturbations.metric import check_radius
from withstand.randomness import Stream
from withstand.smoothing.certificate import Certificate
from withstand.smoothing.certifier import Certifier, certifier_for
from withstand.smoothing.evidence import DRAWS, Effort, Examined
from withstand.smoothing.importing import Importer
from withstand.smoothing.pairing import round_ball, sigmas
from withstand.smoothing.view import Smoothed
from withstand.smoothing.vote import has_exact_masses, is_its_own_smoothing, value_keys, vote, vote_with_test

_NOT_NESTED = (
    "smoothing cannot take {}, since its certificates need the same independent noise around every point of a set: "
    "train a robust learner and verify that, or smooth over a Box that holds these errors"
)
_TRIPWIRE_ROWS = 8  # fewer than for other models, since each probe costs a vote


class Smoothing(TableClassifier):
    """A classifier that predicts the plurality of a base model's labels under noise."""

    perturbation: Perturbation | None
    gamma: Any
    noise: Perturbation | None
    votes: int
    n_jobs: int | None

    @abstractmethod
    def _base_model(self) -> Any:
        """The fitted model that is smoothed."""

    @abstractmethod
    def _seed(self) -> int: ...

    def predict(self, X: Any) -> Labels:
        """The label with the most mass under the noise. A row's label does not depend on the other rows.

        It is exact for one tree under a box or a Gaussian, and for a halfspace. Otherwise it is a vote of up to
        `votes` draws. A label that trails the plurality by a mass of g wins that vote with probability at most
        exp(−votes·g²/2) + 10⁻⁶.

        Parameters
        ----------
        X : array or DataFrame
            The rows.

        Returns
        -------
        ndarray of shape (rows,)
        """
        problem = self._problem(X)[0]
        return np.concatenate(problem.map(self._vote, problem))

    def predict_or_abstain(
        self, X: Any, alpha: float = 0.001, *, draws: int | None = None, abstain: Any = None
    ) -> Labels:
        """The exact plurality, or an abstention: PREDICT of Cohen, Rosenfeld and Kolter.

        Parameters
        ----------
        X : array or DataFrame
            The rows.
        alpha : float, default 0.001
            The most that a row's chance can be of getting a label that is not the exact plurality.
        draws : int, optional
            For each row; by default `votes`. More draws abstain less. A vote that is exact never abstains.
        abstain : object, default None
            What stands for an abstention. It cannot be a label.

        Returns
        -------
        ndarray of object
            Each row's label, or `abstain`.

        Examples
        --------
        >>> import withstand as ws
        >>> smoothed = ws.SmoothedClassifier(lambda X: X[:, 0] > 0, ws.Gaussian(1.0))
        >>> smoothed.predict_or_abstain([[-2.0], [0.0], [2.0]]).tolist()
        [False, None, True]
        """
        alpha, problem = check_share("alpha", alpha), self._problem(X)[0]
        count = self.votes if draws is None else check_count("draws", draws, most=MAX_DRAWS)
        parts = problem.map(_vote_with_test, problem, count, alpha)
        labels, settled = (np.concatenate(each) for each in zip(*parts, strict=True))
        known = labels if problem.model.classes is None else problem.model.classes
        if not isinstance(abstain, Hashable) or abstain in set(known.tolist()):
            raise InputError(f"abstain must be one value that is not a label, such as None, not {abstain!r}")
        answers = labels.astype(object)
        answers[~settled] = abstain
        return answers

    def certify(
        self,
        X: Any,
        alpha: float = 0.001,
        *,
        radius: float | None = None,
        draws: int = DRAWS,
        largest: bool = False,
        progress: Progress = None,
    ) -> Certificate:
        """Each row's label, and whether the smoothed model keeps it on the whole of the row's set.

        Geometry proves what it can. Other rows are tested on draws that played no part in choosing the label. If no
        row can be certified, a warning says why before anything is drawn.

        Parameters
        ----------
        X : array or DataFrame
            The rows.
        alpha : float, default 0.001
            The most that each row's chance of a false certificate can be.
        radius : float, optional
            Under Gaussian noise, make the set the ℓ2 ball of this radius. A Gaussian perturbation has no set of its
            own, so without a `radius` each row gets the largest that its draws allow.
        draws : int, default 100000
            The most for one test of one row. A test stops once it is settled.
        largest : bool, default False
            Take all of the draws, to certify the largest scale.
        progress : callable, optional
            Is called with the number of rows just finished, which may be 0.

        Returns
        -------
        Certificate
        """
        effort = Effort(
            check_share("alpha", alpha), check_count("draws", draws, most=MAX_DRAWS), bool(largest)
        )
        problem, schema = self._problem(X)
        noise = problem.measure
        attack, has_set = self._attack(schema, noise, radius)
        effort = effort if has_set else replace(effort, largest=True)
        certifier = self._certifier(problem.model, noise, attack, problem.rows, effort)
        if cause := certifier.hopeless():
            warnings.warn(f"no row can be certified: {cause}", stacklevel=2)
        labels, parts = self._examine_all(problem, certifier, progress)
        if _trips(problem, attack, labels, joined([part.evidence for part in parts]).proved, self._vote):
            problem.driver = problem.driver.distrusting()
            warnings.warn(problem.model.caution, stacklevel=2)
            certifier = self._certifier(problem.model, noise, attack, problem.rows, effort)
            labels, parts = self._examine_all(problem, certifier, None)
        units = sigmas(noise)
        sigma = None if units is None else float(units[units > 0].min())
        return Certificate(labels, parts, effort.alpha, sigma, has_set, index_of(X))

    def _base_signature(self) -> Signature:
        return signature_of(self._base_model())

    def _signature(self) -> Signature:
        return replace(self._base_signature(), named=self._named())

    def _named(self) -> Named:
        return [*self._perturbation()._named(), *self._noise()._named()]

    def _describe(self) -> View:
        return own_view(self, self._as_model)

    def _as_model(self, measure: Measure, rows: Floats) -> BlackBox:
        schema = measure.schema
        noise = self._noise_on(schema.in_doubles())
        model = self._base_view(schema, noise, rows)
        name = f"{type(self).__name__} of {model.name}"
        if is_its_own_smoothing(model, noise):
            return replace(as_model(self._base_model(), measure, rows), schema=noise.schema, name=name)
        return Smoothed(
            self,
            model.schema,
            name,
            model.classes,
            certifier=lambda attack, effort: self._certifier(model, noise, attack, rows, effort),
        )

    def _base_view(self, schema: Schema, noise: Measure, rows: Floats) -> BlackBox:
        """Noise is added in doubles. A base model that refuses those gets the user's own floats."""
        importer: Importer = self.__dict__.setdefault("_importer", Importer())
        model = importer.view(self._base_model(), noise, rows)
        if schema.single_precision and not model.is_imported:
            try:
                model.predict(rows[:1])
            except InputError:
                return model.typed(schema)
        return model

    def _table(self, X: Any) -> Any:
        """The rows to predict, in a form that a `Schema` reads."""
        if type(X).__module__.startswith("torch.utils.data"):
            return import_module("withstand.data.loaders").read_loader(X, None)[0]
        return X

    def _perturbation(self) -> Perturbation:
        """The set that predictions are certified on, once the settings are checked."""
        return self._checked(self.perturbation)

    def _checked(self, perturbation: Any) -> Perturbation:
        self._gamma()
        check_jobs(self.n_jobs)
        check_count("votes", self.votes, most=MAX_DRAWS)
        if not isinstance(self.noise, Perturbation | None):
            raise InputError(f"the noise must be one such as Gaussian(0.25), not {self.noise!r}")
        check_perturbation(perturbation)
        if read := [*perturbation._reads(), *(self.noise._reads() if self.noise else ())]:
            raise InputError(_NOT_NESTED.format(f"errors that depend on column {listing(read)}"))
        return perturbation

    def _gamma(self) -> float:
        if not (isinstance(self.gamma, Real) and 0 < float(self.gamma) < math.inf):
            raise InputError(f"gamma must be a number above 0, not {self.gamma!r}")
        return cast(float, self.gamma)

    def _noise(self) -> Perturbation:
        perturbation = self._perturbation()
        return perturbation.scaled(self._gamma()) if self.noise is None else self.noise

    def _noise_on(self, schema: Schema) -> Measure:
        """Swaps do not nest, so the noise leaves them out and certificates try each."""
        noise = _without_swaps(self._noise()._measure(schema))
        if isinstance(noise, Compound):
            raise InputError(_NOT_NESTED.format(noise.name))
        for position, each in enumerate(schema.types):
            is_named = isinstance(each, Numbers) and each.marker != schema.input(position).marker
            if is_named and isinstance(noise, Region) and noise.moving[position]:
                raise InputError(
                    f"a swap names the model's missing marker in column {schema.columns[position]!r}, "
                    "so the noise of a smoothed model cannot move that column"
                )
        return noise

    def _problem(self, X: Any) -> tuple[Problem, Schema]:
        """The base model under the noise, whose labels are not known yet, and the schema of the user's own types."""
        X, signature = self._table(X), self._signature()
        schema = Schema.of(X, signature)
        if schema.ignored.any():  # those columns must not change a row's draws
            X = X[[schema.columns[position] for position in np.flatnonzero(~schema.ignored)]]
            schema = replace(Schema.of(X, signature), kept=~schema.ignored)
        noise, rows = self._noise_on(schema.in_doubles()), schema.encode(X)
        driver = Driver.of(self._base_view(schema, noise, rows), noise)
        positions = np.arange(len(rows))
        return Problem(driver, rows, positions, positions, self._seed(), self.n_jobs), schema

    def _attack(self, schema: Schema, noise: Measure, radius: float | None) -> tuple[Measure, bool]:
        """The set to certify, and whether there is one: Gaussian noise alone gives just the row."""
        attack, units = self._perturbation()._measure(schema), sigmas(noise)
        if radius is not None:
            check_radius(radius)
            if units is None:
                raise InputError(
                    "a radius needs Gaussian noise: any other noise certifies its perturbation's set"
                )
            return round_ball(noise, np.where(units > 0, radius, 0.0)), True
        if units is not None and sigmas(_without_swaps(attack)) is not None:
            return attack.scaled(
                attack.swapped.astype(float) if isinstance(attack, Independent) else 0.0
            ), False
        return attack, True

    def _certifier(
        self, model: BlackBox, noise: Measure, attack: Measure, rows: Floats, effort: Effort
    ) -> Certifier:
        return certifier_for(
            model, noise, attack, rows, effort, self._gamma() if self.noise is None else None
        )

    def _vote(self, batch: Batch, problem: Problem) -> Labels:
        return vote(problem.model, problem.measure, batch.rows, problem.seed, self.votes)

    def _examine_all(
        self, problem: Problem, certifier: Certifier, progress: Progress
    ) -> tuple[Labels, Sequence[Examined]]:
        labels, parts = zip(*problem.map(self._examine, problem, certifier, progress=progress), strict=True)
        return np.concatenate(labels), parts

    def _examine(self, batch: Batch, problem: Problem, certifier: Certifier) -> tuple[Labels, Examined]:
        labels = self._vote(batch, problem)
        keys = value_keys(problem.seed, problem.measure.schema, batch.rows, Stream.CERTIFICATION)
        rows = batch.rows.copy()  # scales are found later, when the user's own array may have changed
        return labels, certifier.examine(Batch(rows, labels, keys))


def _vote_with_test(batch: Batch, problem: Problem, draws: int, alpha: float) -> tuple[Labels, Bools]:
    return vote_with_test(problem.model, problem.measure, batch.rows, problem.seed, draws, alpha)


def _trips(
    problem: Problem, attack: Measure, labels: Labels, proved: Bools, vote: Callable[..., Labels]
) -> bool:
    """The tripwire: whether the vote strays at a probe of a proved set, or the base model from its import.

    One tree's vote comes from the import alone, so that is held against the tree itself, under the noise.
    """
    chosen = tripwire.tightest(
        problem.model, attack, problem.batch, proved, np.zeros(len(proved)), _TRIPWIRE_ROWS
    )
    if not len(chosen):
        return False
    owners, points = tripwire.probes(attack, problem.batch(chosen))
    probes = problem.batch(chosen[owners])._replace(rows=attack.schema.resolved(points))
    strays = bool(np.any(vote(probes, problem) != labels[chosen[owners]]))
    if strays or not has_exact_masses(problem.model, problem.measure):
        return strays
    model, draws = problem.model, problem.measure.draw(probes.rows, probes.keys, 0, 1)[:, 0]
    assert isinstance(model, Forest) and model.classes is not None
    imported = model.classes[winners(model.ensemble.scores(draws), model.ensemble.ties_to_last)]
    return bool(np.any(model.predict(draws) != imported))


def _without_swaps(measure: Measure) -> Measure:
    if isinstance(measure, Independent) and measure.swapped.any():
        return measure.scaled(np.where(measure.swapped, 0.0, 1.0))
    return measure
