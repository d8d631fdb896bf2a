"""A network as a scikit-learn learner."""

import copy
import math
from collections.abc import Callable
from numbers import Real
from typing import Any, Self

import numpy as np
import torch
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from withstand.arrays import Floats, Labels
from withstand.data.containers import label_array
from withstand.data.loaders import read_loader
from withstand.data.schema import Schema
from withstand.errors import InputError, check_count
from withstand.losses import Loss, WorstCase
from withstand.models.black_box import Seen, View
from withstand.models.importers.torch.view import with_geometry
from withstand.models.importing import black_box, own_view
from withstand.models.network import Network, import_network, kept_seeds
from withstand.perturbations.ball import Ball
from withstand.perturbations.base import Measure, Perturbation
from withstand.perturbations.box import Box
from withstand.perturbations.warp import Warp
from withstand.randomness import seed_from
from withstand.torch.training import CVaR, Minibatch

_GROWING = 0.6  # the share of the epochs over which an attack grows to its size


class NetworkClassifier(ClassifierMixin, BaseEstimator):
    """A PyTorch network as a scikit-learn classifier, which is trained with Adam.

    Parameters
    ----------
    module : torch.nn.Module or callable
        It gives logits, and a copy is trained. It may also be a function that makes a module, whose first weights
        then depend on `random_state` alone.
    perturbation : Perturbation, optional
        With one, training minimises `robust_loss`. Otherwise it minimises cross-entropy, as suits the learner of a
        `PerturbAndSmoothClassifier`.
    loss : Loss or CVaR, optional
        It needs a perturbation, and None is then ``Ramp(0.01)``. For `WorstCase`, a box, ball or warp grows to its
        size over the first 60% of the epochs.
    draws : int, default 8
        Perturbed copies of each input, in each step.
    epochs : int, default 20
        Passes over the rows.
    batch_size : int, default 128
        The most rows in one step.
    learning_rate : float, default 0.005
        The first rate, which falls to 0 along a cosine.
    random_state : int, NumPy generator or None, default 0
        The seed. None takes a fresh one.

    Attributes
    ----------
    module_ : torch.nn.Module
        The fitted copy, on the same device.
    classes_ : ndarray
        The label of each class.

    Examples
    --------
    >>> import torch
    >>> import withstand as ws
    >>> X, y = [[-2.0], [-1.0], [1.0], [2.0]], ["low", "low", "high", "high"]
    >>> model = ws.torch.NetworkClassifier(lambda: torch.nn.Linear(1, 2), ws.Box(0.1), learning_rate=0.5)
    >>> model.fit(X, y).predict([[-1.5], [1.5]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        module: nn.Module | Callable[[], nn.Module],
        perturbation: Perturbation | None = None,
        loss: Loss | CVaR | None = None,
        *,
        draws: int = 8,
        epochs: int = 20,
        batch_size: int = 128,
        learning_rate: float = 0.005,
        random_state: Any = 0,
    ) -> None:
        self.module = module
        self.perturbation = perturbation
        self.loss = loss
        self.draws = draws
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train a copy of the module. PyTorch's global seeds are kept.

        Parameters
        ----------
        X : array, Tensor, DataLoader or Dataset
            Inputs of any shape.
        y : array, optional
            Each input's label, unless `X` gives them.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._check_settings()
        if _is_loader(X):
            X, y = read_loader(X, y)
        schema, seed = Schema.of(X), seed_from(self.random_state)
        rows = schema.encode(X)
        labels = label_array(y, len(rows))
        with kept_seeds(torch.device("cpu")):
            torch.default_generator.manual_seed(seed)
            network = import_network(self._fresh_module(), schema, in_logits=True)
            classes = _classes(labels, network)
            with kept_seeds(network.device), torch.enable_grad():
                if network.device.type != "cpu":  # for dropout
                    state = torch.Generator(network.device).manual_seed(seed).get_state()
                    torch.get_device_module(network.device).set_rng_state(state, network.device)
                self._train(network, rows, torch.tensor(np.searchsorted(classes, labels)))
        self.module_, self.classes_, self.schema_ = network.source.eval(), classes, schema
        return self

    def predict(self, X: Any) -> Labels:
        """The class of each input.

        Parameters
        ----------
        X : array, Tensor, DataLoader or Dataset
            The inputs.

        Returns
        -------
        ndarray of shape (rows,)
        """
        network, rows = self._network_and_rows(X)
        return network.predict(rows)

    def predict_proba(self, X: Any) -> Floats:
        """The softmax of the logits. Robust training does not calibrate it.

        Parameters
        ----------
        X : array, Tensor, DataLoader or Dataset
            The inputs.

        Returns
        -------
        ndarray of shape (rows, classes)
            In the order of `classes_`.
        """
        network, rows = self._network_and_rows(X)
        return np.asarray(softmax(network.scores(rows), axis=1))

    def _describe(self) -> View:
        return own_view(self, self._as_model)

    def _as_model(self, measure: Measure, rows: Floats) -> Seen:
        check_is_fitted(self)
        schema, name = measure.schema, type(self).__name__
        if schema.shape != self.schema_.shape:
            raise InputError(f"each row should have shape {self.schema_.shape}, not {schema.shape}")
        if None not in (schema.names, self.schema_.names) and schema.names != self.schema_.names:
            return black_box(self, schema)  # `predict` puts the columns in order
        return with_geometry(Network(self.module_, schema, name, self.classes_), rows)

    def _network_and_rows(self, X: Any) -> tuple[Network, Floats]:
        check_is_fitted(self)
        rows = self.schema_.encode(read_loader(X)[0] if _is_loader(X) else X)
        return Network(self.module_, self.schema_, type(self).__name__, self.classes_), rows

    def _check_settings(self) -> None:
        check_count("epochs", self.epochs)
        check_count("batch_size", self.batch_size)
        if not (isinstance(self.learning_rate, Real) and 0 < float(self.learning_rate) < math.inf):
            raise InputError(f"learning_rate must be a number above 0, not {self.learning_rate!r}")
        if self.perturbation is None and self.loss is not None:
            raise InputError("a loss needs a perturbation")

    def _fresh_module(self) -> nn.Module:
        is_factory = callable(self.module) and not isinstance(self.module, nn.Module)
        module = self.module() if is_factory else copy.deepcopy(self.module)
        if not isinstance(module, nn.Module):
            raise InputError(
                f"module must be a torch.nn.Module or a function that makes one, not a {type(module).__name__}"
            )
        if not any(weight.requires_grad for weight in module.parameters()):
            raise InputError("the module has no weights to train")
        return module

    def _train(self, network: Network, rows: Floats, codes: Tensor) -> None:
        if network.threshold:
            raise InputError("the module must give logits: take away its last sigmoid")
        module, batches = network.source.train(), math.ceil(len(rows) / self.batch_size)
        optimiser = torch.optim.Adam(module.parameters(), self.learning_rate)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, self.epochs * batches)
        for epoch in range(self.epochs):
            perturbation = self._perturbation_in(epoch)
            # Batches of even size, since batch normalisation fails on a last batch of one.
            for batch in torch.randperm(len(rows), device="cpu").tensor_split(batches):
                optimiser.zero_grad()
                value = self._objective(
                    network, network.tensor(rows[batch.numpy()]), codes[batch], perturbation
                )
                value.backward()
                optimiser.step()
                schedule.step()
            if not value.isfinite():
                raise InputError("the training loss is not finite: fill in missing values, or lower the rate")

    def _perturbation_in(self, epoch: int) -> Perturbation | None:
        """An attack at full size from the start can hold a network at a constant label for good."""
        if isinstance(self.loss, WorstCase) and isinstance(self.perturbation, Box | Ball | Warp):
            return self.perturbation.scaled(min(1.0, (epoch + 1) / math.ceil(self.epochs * _GROWING)))
        return self.perturbation

    def _objective(
        self, network: Network, rows: Tensor, codes: Tensor, perturbation: Perturbation | None
    ) -> Tensor:
        if perturbation is None:
            return cross_entropy(network.logits(rows), codes.to(rows.device))
        batch = Minibatch.of(network.source, network.schema, rows, codes, perturbation)
        return batch.loss(self.loss, self.draws)


def _classes(labels: Labels, network: Network) -> Labels:
    """The sorted labels. Class numbers keep their outputs, even if the rows lack some of them."""
    assert network.classes is not None
    present, count = np.unique(labels), len(network.classes)
    if len(present) == count:
        return present
    if present.dtype.kind in "iu" and present[0] >= 0 and present[-1] < count:
        return np.arange(count)
    raise InputError(f"the module has {count} classes, but the labels have {len(present)}")


def _is_loader(X: Any) -> bool:
    return isinstance(X, torch.utils.data.DataLoader | torch.utils.data.Dataset)
