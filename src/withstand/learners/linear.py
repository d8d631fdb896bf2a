"""Halfspaces for any loss from the average case to the worst."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from withstand.arrays import Floats
from withstand.errors import check_positive
from withstand.learners.halfspaces.descent import Descent
from withstand.learners.halfspaces.row_sets import ConvexSets, PointSets, RowSets, Scaling
from withstand.learners.parts.robust_classifier import RobustClassifier
from withstand.learners.parts.threads import Threads
from withstand.learners.parts.training_set import Progress, TrainingSet
from withstand.losses import Loss, WorstCase
from withstand.models.geometry import Ensemble, Linear
from withstand.perturbations.base import Perturbation

_MEMORY = 100_000_000  # bytes that the default number of draws may take
_MOST_DRAWS = 128


class RobustLinearClassifier(RobustClassifier):
    """A linear classifier that stays right under a perturbation.

    It lowers a smooth surrogate of `loss`, so a fit is not promised to be the best; `true_loss` measures the loss
    itself. With ``WorstCase()`` it makes no error on a sample that some halfspaces get right on every whole set. It
    needs no scaler, and a missing number counts as its column's mean. Without a perturbation it is logistic
    regression.

    Parameters
    ----------
    perturbation : Perturbation, optional
        How far each input may be off, in the units of the `X` that reaches this estimator. None is no error.
    loss : Loss, optional
        What a row costs, given its error mass. None is ``Ramp(0.01)``.
    C : float, default 1.0
        The inverse strength of the ridge penalty, on standardised inputs.
    draws : int, optional
        For each row. By default 128, more for a ρ below 0.01, and fewer where they would pass 100 MB.
    gamma : float, default 0.0
        Train on the set grown by 1 + γ.
    cover : bool, default False
        Train on a finite cover of that grown set instead. It needs a `gamma` above 0, and a `Box`, `Ball` or
        `Warp`.
    class_weight : "balanced" or {label: weight}, optional
        Multiplies the weights of each class's rows. Probabilities are then those among rows so weighted.
    random_state : int, NumPy generator or None, default 0
        The seed. None takes a fresh one.
    n_jobs : int or None, default 1
        The number of threads, or −1 for all cores. Results do not depend on it.
    threshold : float, default 0.5
        For two classes: train for, and predict by, "the second class if its probability is above this".
    calibrate : bool, default True
        Fit the `temperature_` of `predict_proba` out of fold. Labels do not depend on it.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels.
    feature_importances_ : ndarray
        Each column's share of the variation in the scores over the training rows.
    temperature_ : float
        What the logits are divided by in `predict_proba`.
    threshold_ : float
        The threshold in use.

    Examples
    --------
    >>> import withstand as ws
    >>> X, y = [[0.0, 0.0], [0.1, 5.0]], ["low", "high"]
    >>> model = ws.RobustLinearClassifier(ws.Box(1.0), ws.losses.WorstCase()).fit(X, y)
    >>> model.true_loss(X, y)
    0.0
    """

    core_: Linear

    def __init__(
        self,
        perturbation: Perturbation | None = None,
        loss: Loss | None = None,
        *,
        C: float = 1.0,
        draws: int | None = None,
        gamma: float = 0.0,
        cover: bool = False,
        class_weight: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = 1,
        threshold: float = 0.5,
        calibrate: bool = True,
    ) -> None:
        self.perturbation = perturbation
        self.loss = loss
        self.C = C
        self.draws = draws
        self.gamma = gamma
        self.cover = cover
        self.class_weight = class_weight
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.threshold = threshold
        self.calibrate = calibrate

    @property
    def coef_(self) -> Floats:
        """The weights of the inputs in their own units, shaped as scikit-learn's are."""
        weights = self.core_.weights
        return weights[1:] - weights[:1] if len(weights) == 2 else weights

    @property
    def intercept_(self) -> Floats:
        """The intercepts, shaped as scikit-learn's are."""
        bias = self.core_.bias
        return bias[1:] - bias[:1] if len(bias) == 2 else bias

    def coefficients(self) -> pd.DataFrame:
        """`coef_` and `intercept_`, by the names of the user's own columns.

        Returns
        -------
        pandas.DataFrame
            A row for each number, each category of a text column, and the intercept. There is a column for each
            class, or with two classes one, for the second's lead. The weights are those of `decision_function`.

        Examples
        --------
        >>> import pandas as pd
        >>> import withstand as ws
        >>> X = pd.DataFrame({"wear": [1.0, 2.0, 8.0, 9.0], "line": ["a", "b", "a", "b"]})
        >>> table = ws.RobustLinearClassifier().fit(X, ["good", "good", "worn", "worn"]).coefficients()
        >>> table.index.tolist(), table.columns.tolist()
        (['wear', "line = 'a'", "line = 'b'", '(intercept)'], ['worn'])
        """
        check_is_fitted(self)
        weights = np.column_stack([self.coef_, self.intercept_]).T
        names = [*map(self.encoding_.input_name, range(len(weights) - 1)), "(intercept)"]
        return pd.DataFrame(weights, names, self.classes_[-weights.shape[1] :])

    def _temperature(self, core: Ensemble | Linear, data: TrainingSet, threads: Threads) -> float:
        is_logistic_regression = data.nothing_moves and not isinstance(data.loss, WorstCase)
        return 1.0 if is_logistic_regression else super()._temperature(core, data, threads)

    def _fit_core(self, data: TrainingSet, threads: Threads, progress: Progress) -> Linear:
        ridge = 1 / check_positive("C", self.C)
        chances = data.chances(self.draws, _MEMORY // (4 * data.width + 16 * data.classes), _MOST_DRAWS)
        data.encoding.fill = _means(data)
        if np.count_nonzero(data.class_shares) == 1:
            return Linear(np.zeros((data.classes, data.width)), data.class_shares)
        scaling = Scaling.of(data)
        sets: RowSets
        if data.by_hull:
            sets, chances = ConvexSets.of(data, scaling), np.ones(1)
        else:
            sets = PointSets.of(data, scaling, len(chances), threads)
        weights = Descent(data, sets, chances, ridge).fit(progress)
        return scaling.model(weights - weights[0] if data.classes == 2 else weights)


def _means(data: TrainingSet) -> Floats:
    inputs = data.encoding.expand(data.rows)
    present = np.maximum(data.weights @ ~np.isnan(inputs), 1e-300)
    means = data.weights @ np.nan_to_num(inputs) / present
    return np.asarray(np.where(np.ptp(inputs, axis=0) == 0, inputs[0], means))
