"""The gradients of a PyTorch module, with what masks them undone (Athalye, Carlini and Wagner, 2018).

The module runs under a mode that sees each of its calls of PyTorch. That changes its gradients, and not its outputs.
TorchScript makes no such calls, so its gradients stay as they are.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from withstand.arrays import Floats
from withstand.models.guides import Aim, Guide, Slopes

_STEPS = {"round", "floor", "ceil", "trunc", "fix", "sign", "sgn"}
_STEPS |= {"fake_quantize_per_tensor_affine", "fake_quantize_per_channel_affine"}
_CASTS = {"to", "type", "type_as", "to_copy", "byte", "char", "short", "int", "long"}
_SQUASHES = {"softmax", "sigmoid", "expit", "tanh", "exp", "hardsigmoid"}
_WEIGHTED = {"linear", "conv1d", "conv2d", "conv3d", "convolution", "matmul", "mm"}


class Runnable(Protocol):
    """What is needed of `models.network.Network`."""

    @property
    def batch_size(self) -> int: ...

    def running(self, gradients: bool = False) -> Any: ...

    def tensor(self, values: Floats) -> Tensor: ...

    def outputs(self, rows: Tensor) -> Tensor: ...

    def as_scores(self, outputs: Tensor, are_logits: bool = False) -> Tensor: ...


class _Watch(TorchFunctionMode):
    """Notes what goes into the functions that flatten out. `source` is the tensor whose gradient is wanted."""

    def __init__(self, source: Tensor) -> None:
        super().__init__()
        self.source, self.given = source, source
        self.squashed: list[Tensor] = []
        self.masks: set[str] = set()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not (args and isinstance(args[0], Tensor) and args[0].is_floating_point()):
            return function(*args, **(kwargs or {}))
        name = getattr(function, "__name__", "").removeprefix("special_").partition(".")[0]
        with torch.set_grad_enabled(self.source.requires_grad):  # also under its own no_grad
            if name.strip("_") in _SQUASHES:
                self.squashed = [*self.squashed[-1:], args[0].clone()]
            return self.call(name, lambda first: function(first, *args[1:], **(kwargs or {})), args[0])

    def call(self, name: str, function: Callable[[Tensor], Any], first: Tensor) -> Any:
        raise NotImplementedError


class _Through(_Watch):
    """Rounding, a cast to integers and `detach` pass the gradient on as it is."""

    def call(self, name: str, function: Callable[[Tensor], Any], first: Tensor) -> Any:
        if not first.requires_grad or (first.is_leaf and first is not self.source):
            return function(first)
        if name == "detach":
            return first
        if name.endswith("_") and name[:-1] in _STEPS:
            self.masks.add("it rounds values")
            function(first.data)
            return first
        result = function(first)
        is_cast = name.strip("_") in _CASTS and isinstance(result, Tensor)
        if name in _STEPS or (is_cast and not result.is_floating_point() and result.dtype != torch.bool):
            self.masks.add("it rounds values")
            return result.detach().to(first.dtype) + (first - first.detach())
        return result


class _Past(_Watch):
    """Whatever comes before the first layer with weights counts as the identity, even if it leaves PyTorch."""

    def __init__(self, source: Tensor) -> None:
        super().__init__(source)
        self.given, self._is_found = source.detach(), False

    def call(self, name: str, function: Callable[[Tensor], Any], first: Tensor) -> Any:
        if not self._is_found and name.strip("_") in _WEIGHTED and first.numel() == self.source.numel():
            self._is_found = True
            first = first.detach() + (self.source - self.source.detach()).reshape(first.shape).to(first.dtype)
        return function(first)


class _Watched(Guide):
    watch: type[_Watch]

    def __init__(self, network: Runnable) -> None:
        self.network = network
        self.rows_at_once = max(1, network.batch_size // 4)  # a backward pass keeps every layer's output

    def at(self, points: Floats, aim: Aim | None = None) -> Slopes:
        network = self.network
        with network.running(gradients=aim is not None):
            inputs = network.tensor(np.ascontiguousarray(points))
            with self.watch(inputs.nan_to_num().requires_grad_(aim is not None)) as watch:
                outputs = network.outputs(watch.given + (inputs - inputs))  # a missing value stays missing
            smooth = scores = network.as_scores(outputs)
            for logits in watch.squashed:
                if logits.numel() == outputs.numel():
                    candidate = network.as_scores(logits.reshape(outputs.shape), are_logits=True)
                    smooth = candidate if smooth is scores and _rank_alike(candidate, scores) else smooth
            if smooth is not scores and (outputs.amax(dim=1) == 1).float().mean() > 0.5:
                watch.masks.add("its outputs are saturated")
            found = Slopes(_on_host(scores), _on_host(smooth), None, frozenset(watch.masks))
            if aim is None:
                return found
            gradients = slopes(smooth * smooth.new_tensor(aim(found.smooth)), watch.source)
        return found._replace(gradients=np.zeros(points.shape) if gradients is None else _on_host(gradients))


class StraightThrough(_Watched):
    """Autograd's own gradients, of the logits behind a last softmax, and straight through any rounding."""

    watch = _Through
    remedy = "undid that"


class PastPreprocessing(_Watched):
    """The gradients at the first layer with weights."""

    watch = _Past
    remedy = "took them from its first layer with weights"


def slopes(values: Tensor, positions: Tensor) -> Tensor | None:
    """Each row's gradient, or None if autograd has none. The weights' own gradients are not touched."""
    with suppress(RuntimeError):
        return torch.autograd.grad(values.sum(), positions)[0]
    return None


def _rank_alike(logits: Tensor, scores: Tensor) -> bool:
    """Whether the best by the logits is among the best by the scores, in all but the odd row."""
    alike = scores.gather(1, logits.argmax(dim=1, keepdim=True))[:, 0] >= scores.amax(dim=1)
    return bool(alike.float().mean() > 0.9)


def _on_host(values: Tensor) -> Floats:
    return values.detach().cpu().double().numpy()
