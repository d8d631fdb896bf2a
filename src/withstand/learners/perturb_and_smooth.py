"""Tolerant learning around any learner: perturb the rows, fit once, and smooth."""

from typing import Any, Self

import numpy as np

from withstand.arrays import Labels
from withstand.data.schema import Schema
from withstand.errors import InputError, check_count
from withstand.learners.boosting import RobustBoostingClassifier
from withstand.learners.linear import RobustLinearClassifier
from withstand.learners.parts.input_checks import as_table, encode_labels
from withstand.learners.parts.robust_classifier import RobustClassifier
from withstand.learners.parts.selection import Folds
from withstand.learners.parts.smoothed_learner import SmoothedLearner, fitted, fresh_copy
from withstand.learners.tree import RobustTreeClassifier
from withstand.perturbations.base import Perturbation
from withstand.randomness import Stream, row_keys, seed_from

MOST_VALUES = 1_000_000_000  # in all the copies together
GAMMAS = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)

_SCORED = 2000  # rows that choose among our own learners, whose certificates are proofs
_SCORED_BY_DRAWS = 400
_CONSTANT = RobustTreeClassifier(max_depth=1)  # is shown one class only, and is a tree so that it has proofs


class PerturbAndSmoothClassifier(SmoothedLearner):
    """Algorithm 1 of Ashtiani, Pathak and Urner: one ordinary fit, on rows drawn from the grown set.

    Each row is replaced by `copies` uniform draws from its ball of radius (1 + γ)r. Predictions are the plurality
    of the estimator's labels over the ball of radius γr, and `certify` shows where that holds on the ball of radius
    r. `bounds.perturb_and_smooth` has the guarantee.

    Parameters
    ----------
    estimator : classifier, optional
        Anything with `fit` and `predict`, which is copied. None is a `RobustBoostingClassifier` with `rerm`, which
        copes with noisy labels. It is a tree on draws if you ask for `copies` or `noise`, or if the set has no
        worst case.
    perturbation : Perturbation, optional
        The set of radius r. None is no error.
    gamma : float or "auto", default 1.0
        The tolerance γ. "auto" chooses it by certified accuracy on folds of the training rows. With no `estimator`
        it also chooses among boosting, a tree, a linear model and a constant.
    copies : int, default 1
        Draws for each row.
    random_state : int, NumPy generator or None, default 0
        The seed. None takes a fresh one.
    rerm : bool, default False
        The estimator is a robust learner, and minimises the worst case on the grown set instead of fitting draws
        (`bounds.rerm_and_smooth`).
    noise : Perturbation, optional
        Smooth over this instead. With it, or with a Gaussian perturbation, the copies come from the noise itself.
    votes : int, default 1024
        The most draws for one prediction.
    n_jobs : int or None, default 1
        The number of threads, or −1 for all cores. Results do not depend on it.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels.
    estimator_ : classifier
        The fitted estimator.
    gamma_ : float
        The γ in use.
    selection_ : list of dict
        For each setting that was scored, its `estimator`, `gamma`, `certified` accuracy, and whether it was
        `chosen`.
    n_choices_ : int
        How many settings could have been chosen. A guarantee holds for the chosen one with δ divided by this.

    Examples
    --------
    >>> import numpy as np
    >>> import withstand as ws
    >>> X = np.linspace(-1, 1, 200)[:, None]
    >>> model = ws.PerturbAndSmoothClassifier(None, ws.Box(0.05), copies=10).fit(X, X[:, 0] > 0)
    >>> model.certify([[-0.5], [0.0]]).certified.tolist()
    [True, False]
    """

    estimator_: Any
    selection_: list[dict[str, Any]]
    n_choices_: int

    def __init__(
        self,
        estimator: Any = None,
        perturbation: Perturbation | None = None,
        gamma: float | str = 1.0,
        copies: int = 1,
        random_state: Any = 0,
        *,
        rerm: bool = False,
        noise: Perturbation | None = None,
        votes: int = 1024,
        n_jobs: int | None = 1,
    ) -> None:
        self.estimator = estimator
        self.perturbation = perturbation
        self.gamma = gamma
        self.copies = copies
        self.random_state = random_state
        self.rerm = rerm
        self.noise = noise
        self.votes = votes
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """Fit the estimator. A warning says if the model has collapsed to one label.

        Parameters
        ----------
        X : array or DataFrame
            The rows.
        y : array
            Each row's label.
        **fit_params
            They go to the estimator's `fit`, with a `sample_weight` repeated for the copies.

        Returns
        -------
        self
            The fitted estimator.
        """
        X = as_table(X)
        classes, codes = encode_labels(y, len(X))
        schema, seed = self._training_schema(X), seed_from(self.random_state)
        settled = self._with(random_state=seed)
        ladders = settled._ladders(schema)
        selection: list[dict[str, Any]] = []
        chosen, choices = ladders[0][0], sum(map(len, ladders))
        if choices > 1:
            chosen, selection = settled._choose(ladders, X, classes[codes], fit_params)
        chosen._fit(X, classes[codes], fit_params)
        self.estimator_, self.gamma_, self.seed_ = chosen.estimator_, chosen.gamma, chosen.seed_
        self.classes_, self.selection_, self.n_choices_ = classes, selection, choices
        self._remember_columns(schema)
        self._warn_of_collapse(X, codes)
        return self

    def _ladders(self, schema: Schema) -> list[list[Self]]:
        """The settings to choose among, the preferred first. Each list has one estimator, with γ rising."""
        if not self._is_auto:
            return [[self]]
        if self.noise is not None or not self._perturbation()._measure(schema).bounded:
            return [[self._with(gamma=1.0)]]  # γ sizes no noise, or there is no set to certify
        if not self._defaults_to_rerm():
            return [[self._with(gamma=gamma) for gamma in GAMMAS]]
        bases = [
            (_CONSTANT, GAMMAS[:1]),
            (RobustBoostingClassifier(), GAMMAS),
            (RobustTreeClassifier(), GAMMAS),
            (RobustLinearClassifier(), GAMMAS[:1]),  # smoothing does not change a plane
        ]
        return [
            [self._with(estimator=base, gamma=gamma, rerm=True) for gamma in gammas] for base, gammas in bases
        ]

    def _choose(
        self, ladders: list[list[Self]], X: Any, y: Labels, options: dict[str, Any]
    ) -> tuple[Self, list[dict[str, Any]]]:
        """Proofs are cheaper and steadier than draws, so the default learners get more rows and less patience."""
        rows, patience = (_SCORED, 1) if self._defaults_to_rerm() else (_SCORED_BY_DRAWS, 2)
        folds = Folds(X, y, options, rows, self.random_state)
        scored = [each for ladder in ladders for each in folds.climb(ladder, patience)]
        if not any(each.hits.any() for each in scored):  # `fit` or `certify` will say why
            return self._with(gamma=GAMMAS[1]), []
        chosen = folds.first_near_best(scored, 2)  # the best of many is flattered by luck
        if not chosen.learner._is_constant():
            chosen = folds.first_near_best(scored)
        return chosen.learner, [
            each.learner._summary() | {"certified": folds.accuracy(each), "chosen": each is chosen}
            for each in scored
        ]

    def _summary(self) -> dict[str, Any]:
        name = type(RobustTreeClassifier() if self.estimator is None else self.estimator).__name__
        return {"estimator": "constant" if self._is_constant() else name, "gamma": self.gamma}

    def _is_constant(self) -> bool:
        return self.estimator is _CONSTANT

    def _defaults_to_rerm(self) -> bool:
        return self.estimator is None and (self.rerm or (self.copies == 1 and self.noise is None))

    def _fit(self, X: Any, y: Labels, options: dict[str, Any]) -> Self:
        """One fit, at a γ that is a number."""
        schema, self.seed_ = self._training_schema(X), seed_from(self.random_state)
        self.estimator_, self.classes_ = self._fit_estimator(schema, X, y, options), np.unique(y)
        self._remember_columns(schema)
        return self

    def _fit_estimator(self, schema: Schema, X: Any, y: Labels, options: dict[str, Any]) -> Any:
        if self._is_constant():
            weights = np.ones(len(y)) if options.get("sample_weight") is None else options["sample_weight"]
            codes = np.unique(y, return_inverse=True)[1]
            options = options | {"sample_weight": weights * (codes == np.bincount(codes, weights).argmax())}
        if self._defaults_to_rerm():
            try:
                return self._fit_worst_case(RobustBoostingClassifier(), X, y, options)
            except InputError:  # the set has no worst case that boosting can train on, but it has draws
                if self.rerm:
                    raise
        learner = RobustTreeClassifier(max_depth=None) if self.estimator is None else self.estimator
        if self.rerm:
            return self._fit_worst_case(learner, X, y, options)
        copies = check_count("copies", self.copies, most=max(MOST_VALUES // (len(X) * schema.width), 1))
        if options.get("sample_weight") is not None:
            options = options | {"sample_weight": np.repeat(options["sample_weight"], copies)}
        draws = self._draws(schema, X, self.seed_)
        return fitted(fresh_copy(learner, self.seed_), draws, np.repeat(y, copies), **options)

    def _fit_worst_case(self, learner: Any, X: Any, y: Labels, options: dict[str, Any]) -> Any:
        if not isinstance(learner, RobustClassifier):
            raise InputError(
                f"rerm needs a robust learner such as RobustTreeClassifier(), not a {type(learner).__name__}"
            )
        return fitted(fresh_copy(learner, self.seed_, self._grown()), X, y, **options)

    def _draws(self, schema: Schema, X: Any, seed: int) -> Any:
        measure = self._grown()._measure(schema)
        if self.noise is not None or not measure.bounded:
            measure = self._noise()._measure(schema)
        keys = row_keys(seed, np.arange(len(X)), Stream.TRAINING)
        return schema.decode(measure.draw(schema.encode(X), keys, 0, self.copies).reshape(-1, schema.width))

    def _base_model(self) -> Any:
        return self.estimator_
