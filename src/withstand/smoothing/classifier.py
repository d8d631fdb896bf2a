"""Smoothing for a model that is fitted already."""

import copy
from numbers import Integral
from typing import Any, Self

from sklearn.base import clone

from withstand.arrays import Labels
from withstand.perturbations.base import Perturbation
from withstand.randomness import seed_from
from withstand.smoothing.base import Smoothing


class SmoothedClassifier(Smoothing):
    """The plurality of a fitted model's labels under noise, which can be certified row by row.

    `certify` tells for each row whether the plurality holds on the whole of `perturbation` (Ashtiani, Pathak and
    Urner, Definition 9 and Lemma 11). That is about the smoothed model: the model inside may still flip.

    Parameters
    ----------
    fitted_model : estimator, Pipeline, booster, ONNX model, PyTorch module or function
        Any classifier that `audit` takes. It is never fitted again.
    perturbation : Perturbation
        How far each input may be off, in the units of `X`.
    gamma : float, default 1.0
        The noise is the perturbation scaled by this.
    random_state : int, NumPy generator or None, default 0
        The seed. None takes a fresh one.
    noise : Perturbation, optional
        Smooth over this instead, such as a `Gaussian` (Cohen, Rosenfeld and Kolter).
    votes : int, default 1024
        The most draws for one prediction.
    n_jobs : int or None, default 1
        The number of threads, or −1 for all cores. Results do not depend on it.

    Examples
    --------
    >>> import withstand as ws
    >>> smoothed = ws.SmoothedClassifier(lambda X: X[:, 0] > 0, ws.Box(0.5), gamma=1.0)
    >>> smoothed.certify([[2.0], [0.1]]).verdict.tolist()
    ['certified', 'unknown']
    """

    def __init__(
        self,
        fitted_model: Any,
        perturbation: Perturbation,
        gamma: float = 1.0,
        random_state: Any = 0,
        *,
        noise: Perturbation | None = None,
        votes: int = 1024,
        n_jobs: int | None = 1,
    ) -> None:
        self.fitted_model = fitted_model
        self.perturbation = perturbation
        self.gamma = gamma
        self.random_state = random_state
        self.noise = noise
        self.votes = votes
        self.n_jobs = n_jobs

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Check the settings. The model is never fitted again, so a search over `gamma` keeps it as it is.

        Parameters
        ----------
        X, y : optional
            Ignored.

        Returns
        -------
        self
        """
        self._perturbation()
        return self

    @property
    def classes_(self) -> Labels:
        """The classes of `fitted_model`, if it has them."""
        return self.fitted_model.classes_

    @property
    def n_features_in_(self) -> int:
        """The number of columns of `fitted_model`, if it tells."""
        return self.fitted_model.n_features_in_

    @property
    def feature_names_in_(self) -> Labels:
        """The names of those columns, if it has them."""
        return self.fitted_model.feature_names_in_

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        self._seed()  # so that both have the same one
        twin = copy.copy(self)
        twin.perturbation, twin.noise = clone((self.perturbation, self.noise), safe=False)
        return twin

    def _base_model(self) -> Any:
        return self.fitted_model

    def _seed(self) -> int:
        """A generator or None gives a seed once, so that the model stays one function."""
        if isinstance(self.random_state, Integral):
            return seed_from(self.random_state)
        if "seed_" not in vars(self):
            self.seed_ = seed_from(self.random_state)
        return self.seed_
