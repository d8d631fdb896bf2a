"""Differentiable stand-ins for the losses of `withstand.losses`, for a training loop."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from withstand.arrays import Keys
from withstand.data.schema import Schema
from withstand.engine.attacks.climbing import is_continuous
from withstand.engine.device import UnitSets, device_draws, draws_on_device, unit_sets
from withstand.errors import InputError, check_count, check_share
from withstand.losses import Loss, Ramp, Threshold, WorstCase
from withstand.models.network import class_scores, evaluating, output_matrix, placement, to_host
from withstand.models.unmasking import slopes
from withstand.parameters import Parameters
from withstand.perturbations.base import Measure, Perturbation, Region, check_perturbation
from withstand.perturbations.finite import Family
from withstand.perturbations.warp import Warped
from withstand.randomness import row_keys, seed_from

_STEPS = 7
_KNOTS = 1024  # at which a loss of the error mass is tabulated


@dataclass(repr=False, eq=False)
class CVaR(Parameters):
    """The mean cross-entropy of the worst share of a row's draws, for `robust_loss`.

    It is min over a of a + E(cross-entropy − a)₊/ρ (Robey, Chamon, Pappas and Hassani, "Probabilistically Robust
    Learning"), with the minimum taken exactly.

    Parameters
    ----------
    rho : float
        That share, in (0, 1]. With 1/ρ draws or fewer, the loss is that of the worst draw.

    Examples
    --------
    >>> import torch
    >>> import withstand as ws
    >>> module, x, y = torch.nn.Linear(4, 3), torch.ones(2, 4), torch.tensor([0, 2])
    >>> ws.torch.robust_loss(module, x, y, ws.Box(0.1), ws.torch.CVaR(0.25), random_state=0).backward()
    """

    rho: float

    def __post_init__(self) -> None:
        check_share("rho", self.rho, one=True)


def robust_loss(
    module: nn.Module,
    x: Tensor,
    y: Tensor,
    perturbation: Perturbation,
    loss: Loss | CVaR | None = None,
    draws: int = 8,
    *,
    steps: int = _STEPS,
    random_state: Any = None,
) -> Tensor:
    """A scalar to minimise, so that `module` does well under `loss`. It is a surrogate, and certifies nothing.

    Parameters
    ----------
    module : torch.nn.Module
        It gives logits.
    x : Tensor
        A batch of inputs.
    y : Tensor
        Each input's class number.
    perturbation : Perturbation
        How far each input may be off, in the units of `x`.
    loss : Loss or CVaR, optional
        None is ``Ramp(0.01)``.
    draws : int, default 8
        Perturbed copies of each input. `Ramp` and `Threshold` need at least 2.
    steps : int, default 7
        For `WorstCase` and ``Threshold(0)``, the projected gradient steps of an attack on each input.
    random_state : int or NumPy generator, optional
        By default the noise is seeded from PyTorch's global generator, as dropout is.

    Returns
    -------
    Tensor
        A scalar with a gradient.

    Examples
    --------
    >>> import torch
    >>> import withstand as ws
    >>> module, x, y = torch.nn.Linear(4, 3), torch.ones(2, 4), torch.tensor([0, 2])
    >>> ws.torch.robust_loss(module, x, y, ws.Box(0.1), ws.losses.Ramp(0.01), random_state=0).backward()
    >>> module.weight.grad.shape
    torch.Size([3, 4])
    """
    if not isinstance(module, nn.Module):
        raise InputError(f"the module must be a torch.nn.Module, not a {type(module).__name__}")
    x = x if isinstance(x, Tensor) else torch.tensor(np.asarray(x), device=placement(module)[0])
    if x.ndim < 2 or not x.numel():
        raise InputError(f"x must be a batch of inputs, not of shape {tuple(x.shape)}")
    batch = Minibatch.of(module, Schema(tuple(x.shape[1:])), x.flatten(1), y, perturbation, random_state)
    return batch.loss(loss, draws, steps)


@dataclass
class Minibatch:
    """Flat rows with their class numbers and the keys to their noise."""

    module: nn.Module
    measure: Measure
    rows: Tensor
    labels: Tensor
    keys: Keys
    dtype: torch.dtype  # that the module is given

    @classmethod
    def of(
        cls,
        module: nn.Module,
        schema: Schema,
        rows: Tensor,
        y: Any,
        perturbation: Any,
        random_state: Any = None,
    ) -> Self:
        check_perturbation(perturbation)
        dtype = placement(module)[1]
        rows = rows.to(torch.promote_types(dtype, torch.float32))
        seed = (
            int(torch.randint(2**62, (), device="cpu")) if random_state is None else seed_from(random_state)
        )
        keys = row_keys(seed, np.arange(len(rows)))
        return cls(module, perturbation._measure(schema), rows, _class_numbers(y, rows), keys, dtype)

    def loss(self, loss: Loss | CVaR | None, draws: int, steps: int = _STEPS) -> Tensor:
        loss = Ramp(0.01) if loss is None else loss
        draws, steps = check_count("draws", draws), check_count("steps", steps)
        if not isinstance(loss, Loss | CVaR):
            raise InputError(
                f"the loss must be one such as Ramp(0.01), WorstCase() or CVaR(0.1), not {loss!r}"
            )
        if isinstance(loss, WorstCase) or (isinstance(loss, Threshold) and loss.rho == 0):
            return self.entropies(self.logits(_worst_inputs(self, draws, steps)[:, None])).mean()
        if isinstance(loss, Ramp | Threshold):
            if draws < 2:
                raise InputError(f"{loss!r} measures a spread over the draws, so it needs at least 2")
            return _quantile_loss(self.logits(self.draws(draws)), self.labels, _level(loss))
        entropies = self.entropies(self.logits(self.draws(draws)))
        return _tail_mean(entropies, loss.rho) if isinstance(loss, CVaR) else _mass_loss(entropies, loss)

    def draws(self, count: int, start: int = 0) -> Tensor:
        if draws_on_device(self.measure):
            return device_draws(self.measure, self.rows, self.keys, start, count)
        draws = self.rows.new_tensor(self.measure.draw(to_host(self.rows), self.keys, start, count))
        if isinstance(self.measure, Region):  # each change is added to its row, which so keeps its gradient
            return draws + (self.rows - self.rows.detach())[:, None]
        return draws

    def logits(self, copies: Tensor) -> Tensor:
        """From (rows, copies, columns) to (rows, copies, classes), in one forward pass."""
        inputs = copies.to(self.dtype, copy=True).reshape(-1, *self.measure.schema.shape)
        scores = class_scores(output_matrix(self.module(inputs), len(inputs)))
        if ((self.labels < 0) | (self.labels >= scores.shape[1])).any():
            raise InputError(f"y must hold class numbers from 0 to {scores.shape[1] - 1}")
        return scores.reshape(*copies.shape[:2], -1)

    def entropies(self, logits: Tensor) -> Tensor:
        """The cross-entropy of each copy of each row."""
        labels = self.labels.repeat_interleave(logits.shape[1])
        return cross_entropy(logits.flatten(0, 1), labels, reduction="none").reshape(logits.shape[:2])


def _class_numbers(y: Any, rows: Tensor) -> Tensor:
    try:
        labels = torch.as_tensor(y, device=rows.device)
    except (TypeError, ValueError) as error:
        raise InputError("y must hold class numbers") from error
    if labels.shape not in ((len(rows),), (len(rows), 1)):
        raise InputError(f"there are {len(rows):,} inputs, but y has shape {tuple(labels.shape)}")
    if labels.is_floating_point() and (labels != labels.round()).any():
        raise InputError("y must hold class numbers, not fractions")
    return labels.reshape(-1).long()


def _level(loss: Ramp | Threshold) -> float:
    """A ramp is the mean of the thresholds from ρ* to ρ, and is trained at the middle one."""
    return (loss.rho + loss.rho_star) / 2 if isinstance(loss, Ramp) else loss.rho


def _quantile_loss(logits: Tensor, labels: Tensor, level: float) -> Tensor:
    """Cross-entropy on each rival's gap at its upper `level` quantile, were the gap normal over the draws.

    A few draws never show an error of chance 0.01, but their mean and spread tell how near one is.
    """
    gaps = logits - logits.gather(2, labels[:, None, None].expand(-1, logits.shape[1], 1))
    means = gaps.mean(dim=1)
    spreads = ((gaps - means[:, None]).square().sum(dim=1) / (gaps.shape[1] - 1) + 1e-12).sqrt()
    return cross_entropy(means + max(-float(ndtri(level)), 0.0) * spreads, labels)


def _tail_mean(entropies: Tensor, rho: float) -> Tensor:
    share = rho * entropies.shape[1]
    weights = entropies.new_tensor(np.clip(share - np.arange(entropies.shape[1]), 0, 1) / share)
    return (entropies.sort(dim=1, descending=True).values * weights).sum(dim=1).mean()


def _mass_loss(entropies: Tensor, loss: Loss) -> Tensor:
    """f(p) = f(0) + p·(f(p) − f(0))/p at the softmax's error mass p, with the mean cross-entropy for the first p.

    That is an upper bound which keeps a slope on rows that are badly wrong. For `Average` it is augmentation.
    """
    knots = np.linspace(0, 1, _KNOTS + 1)
    values = loss(knots)
    secants = (values[1:] - values[0]) / knots[1:]
    table = entropies.new_tensor(np.concatenate([[2 * secants[0] - secants[1]], secants]))
    masses = -torch.expm1(-entropies).mean(dim=1)
    below = (masses.detach().nan_to_num() * _KNOTS).long().clamp(0, _KNOTS - 1)
    slope = torch.lerp(table[below], table[below + 1], masses * _KNOTS - below)
    return float(values[0]) + (slope * torch.where(slope > 0, entropies.mean(dim=1), masses)).mean()


def _worst_inputs(batch: Minibatch, draws: int, steps: int) -> Tensor:
    """Each row's input of greatest cross-entropy among those tried. They are tried in evaluation mode."""
    measure = batch.measure
    if not measure.bounded:
        raise InputError("Gaussian noise has no worst case: use a bounded perturbation, or another loss")
    with evaluating(batch.module), torch.no_grad():
        if isinstance(measure, Family):
            rows = to_host(batch.rows)
            return _worst_of(
                batch, lambda index: batch.rows.new_tensor(measure.apply(index, rows)), len(measure.functions)
            )
        space = (
            unit_sets(measure, batch.rows) if is_continuous(measure) or isinstance(measure, Warped) else None
        )
        if space is None:
            return _worst_of(batch, lambda index: batch.draws(1, index)[:, 0], draws)
        start = space.scattered(batch.keys, 0)
        if isinstance(measure, Warped):  # a warp's loss has many peaks, so start at the highest of some
            start = _worst_of(batch, lambda index: space.scattered(batch.keys, index), draws, space.inputs)
        return space.inputs(_ascend(batch, space, start, steps))


def _worst_of(
    batch: Minibatch,
    candidate: Callable[[int], Tensor],
    count: int,
    inputs: Callable[[Tensor], Tensor] = lambda candidates: candidates,
) -> Tensor:
    worst = candidate(0)
    highest = batch.entropies(batch.logits(inputs(worst)[:, None]))
    for index in range(1, count):
        trial = candidate(index)
        entropies = batch.entropies(batch.logits(inputs(trial)[:, None]))
        worst, highest = torch.where(entropies > highest, trial, worst), torch.maximum(entropies, highest)
    return worst


def _ascend(batch: Minibatch, space: UnitSets, positions: Tensor, steps: int) -> Tensor:
    """Projected gradient ascent (Madry and others), with steps that add up to 2.5 radii."""
    for _ in range(steps):
        with torch.enable_grad():
            entropies = batch.entropies(batch.logits(space.inputs(positions.requires_grad_())[:, None]))
            gradients = slopes(entropies, positions)
        if gradients is None:
            raise InputError("the worst case needs the module's gradient in its input, and autograd has none")
        positions = space.step(positions.detach(), gradients.nan_to_num(), 2.5 / steps)
    return positions
