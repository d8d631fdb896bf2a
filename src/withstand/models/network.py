"""A PyTorch module as a model. This file imports PyTorch, so it is loaded only once a module has been met."""

import re
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from scipy.special import logit
from torch import Tensor, nn

from withstand.arrays import Floats, Labels
from withstand.data.schema import Schema
from withstand.errors import InputError, check_count, first_line, listing
from withstand.limits import MAX_CLASSES
from withstand.models.black_box import Asked, BlackBox
from withstand.models.guides import Guide
from withstand.models.unmasking import PastPreprocessing, StraightThrough
from withstand.perturbations.ball import NormBall, vector_norms
from withstand.perturbations.base import Measure

# The most inputs, and the most values in them, in one forward pass. A CPU is fastest within its cache.
_CPU_BATCH, _DEVICE_BATCH = (1024, 2**19), (8192, 2**24)
_LINEAR = re.compile("Addmm|Convolution|Mm|Mv")
_RESHAPE = re.compile("Alias|Cat|Clone|Reshape|Select|Slice|Squeeze|ToCopy|UnsafeView|Unsqueeze|View")

# Threads share a module, so the first to borrow it switches its mode and the last switches it back.
# Both tables are empty between calls.
_LOCK = threading.Lock()
_BORROWERS: Counter[int] = Counter()
_RESTORERS: dict[int, ExitStack] = {}


@dataclass(eq=False)
class Network(BlackBox):
    """A module whose largest output is its label. With one output, it is the second class above `threshold`."""

    kind: ClassVar[str] = "network"
    is_known_steady: ClassVar[bool] = True

    threshold: float = 0.0
    outputs_one: bool = False
    gives_chances: bool = False  # whether two outputs are probabilities already

    @property
    def device(self) -> torch.device:
        return placement(self.source)[0]

    @property
    def dtype(self) -> torch.dtype:
        return placement(self.source)[1]

    @property
    def batch_size(self) -> int:
        """How many inputs go through the module at once."""
        inputs, values = _CPU_BATCH if self.device.type == "cpu" else _DEVICE_BATCH
        return max(1, min(inputs, values // self.schema.width))

    def tensor(self, values: Floats) -> Tensor:
        """Values on the module's device, in its precision but at least single."""
        device, dtype = placement(self.source)
        return torch.tensor(values, dtype=torch.promote_types(dtype, torch.float32), device=device)

    @contextmanager
    def running(self, gradients: bool = False) -> Iterator[None]:
        """The block in which to call `logits`. The module's mode and the global seeds come out as they went in."""
        with _borrowed(self.source), torch.inference_mode(False), torch.set_grad_enabled(gradients):
            yield

    def logits(self, rows: Tensor) -> Tensor:
        """A score for each class of each flat row."""
        return class_scores(self.outputs(rows), self.threshold)

    def outputs(self, rows: Tensor) -> Tensor:
        """What the module gives, as a matrix. A batch that does not fit the device is halved."""
        try:
            # A copy, since some modules write to their input.
            inputs = rows.to(self.dtype, copy=True).reshape(len(rows), *self.schema.shape)
            return output_matrix(self.source(inputs), len(rows))
        except InputError:
            raise
        except Exception as error:
            if not isinstance(error, torch.OutOfMemoryError) or len(rows) == 1:
                raise InputError(
                    f"the network failed on inputs of shape {(len(rows), *self.schema.shape)}: "
                    f"{first_line(error)}"
                ) from error
        return torch.cat([self.outputs(half) for half in rows.chunk(2)])

    def as_scores(self, outputs: Tensor, are_logits: bool = False) -> Tensor:
        """Scores whose highest is the decision that is asked about, from outputs or from the logits behind them."""
        scores = class_scores(outputs, 0.0 if are_logits else self.threshold)
        if (cut := self.asked.threshold) is None:
            return scores
        if not are_logits and (self.threshold or (self.gives_chances and not self.outputs_one)):
            return class_scores(scores[:, 1:], cut)
        return class_scores(scores[:, 1:] - scores[:, :1], float(logit(cut)))

    def as_black_box(self, reason: str) -> Self:
        """It is still run on its device, and searched by gradients."""
        return replace(self, **vars(super().as_black_box(reason)))

    def guides(self) -> Sequence[Guide]:
        return [StraightThrough(self), PastPreprocessing(self)]

    def positions(self, rows: Tensor) -> Tensor:
        """Where each row's label stands in `classes`. A tie goes to the first."""
        return _checked(self.logits(rows)).argmax(dim=1)

    def number(self, rows: Floats) -> Labels:
        """One output is the number itself, if that is asked for. Under a threshold, a logit becomes a probability."""
        with self.running():
            outputs = torch.cat([_checked(self.outputs(part)) for part in self._parts(rows)])
        outputs = outputs.to(torch.promote_types(outputs.dtype, torch.float32)).cpu()
        if outputs.shape[1] == 2:
            return (outputs if self.gives_chances else outputs.softmax(dim=1))[:, 1].numpy()
        return (outputs if self.asked.number or self.threshold else outputs.sigmoid())[:, 0].numpy()

    def label(self, rows: Floats) -> Labels:
        assert self.classes is not None
        with self.running():
            return self.classes[torch.cat([self.positions(part) for part in self._parts(rows)]).cpu().numpy()]

    def scores(self, rows: Floats) -> Floats | None:
        if self.asked != Asked():
            return super().scores(rows)
        with self.running():
            return (
                torch.cat([_checked(self.logits(part)).cpu() for part in self._parts(rows)]).double().numpy()
            )

    def asking(self, asked: Asked) -> Self:
        """One output that is asked for as a number may be a prediction, so it has no classes."""
        model = super().asking(asked)
        if asked.number and self.outputs_one:
            model.classes = None
        return model

    def as_given(self, measure: Measure, rows: Floats, members: Floats) -> Floats:
        """In a box or a ball they are rounded to the module's type inwards, so that what it sees is in the set."""
        enclosure = measure.enclosure(rows[:0])
        if not (measure.projects and enclosure is not None and enclosure.product.continuous.all()):
            return members
        return measure.project(rows, _rounded_inwards(measure, rows, members, self.dtype))

    def check_labels(self, rows: Floats, labels: Labels) -> None:
        """Every label must be one of the module's, so that −1 and +1 are not taken for 0 and 1."""
        assert self.classes is not None
        if len(strangers := pd.unique(labels[self.codes(labels) < 0])):
            raise InputError(
                f"the labels {listing(strangers, 4)} are not among the network's ({listing(self.classes, 4)}): "
                "number them by its outputs, or give the module a classes_ attribute"
            )

    def _parts(self, rows: Floats) -> Iterator[Tensor]:
        size = self.batch_size
        return (
            self.tensor(self.schema.resolved(rows[first : first + size]))
            for first in range(0, len(rows), size)
        )


def import_network(
    module: nn.Module, schema: Schema, classes: Any = None, in_logits: bool = False
) -> Network:
    """The view of a module. Its classes are `classes`, its own `classes_`, or the positions of its outputs.

    `in_logits` says that a single output is a logit. Otherwise that is found out.
    """
    if schema.categories:
        column = schema.columns[min(schema.categories)]
        raise InputError(f"a network takes numbers, and column {column!r} holds categories")
    network = Network(module, schema, type(module).__name__)
    trials = np.random.default_rng(0).uniform(size=(4, schema.width))
    trials[2:] *= 4
    outputs = _steady_outputs(network, trials)
    count = check_count("the number of classes", max(2, outputs.shape[1]), most=MAX_CLASSES)
    names = np.asarray(getattr(module, "classes_", np.arange(count)) if classes is None else classes)
    if names.shape != (count,) or len(pd.unique(names)) != count:
        raise InputError(f"the network has {count} classes, which {listing(names.ravel())} do not name")
    is_chance = outputs.shape[1] == 1 and not in_logits and _gives_probability(network, trials[:2])
    gives_chances = bool(outputs.min() >= 0 and (outputs.sum(dim=1) - 1).abs().max() < 1e-3)
    return replace(
        network,
        classes=names,
        threshold=0.5 * is_chance,
        outputs_one=outputs.shape[1] == 1,
        gives_chances=gives_chances,
    )


def placement(module: nn.Module) -> tuple[torch.device, torch.dtype]:
    """The device and the type of a module's first real weight, or the defaults if it has none."""
    device = torch.device("cpu")
    for weight in chain(module.parameters(), module.buffers()):
        if weight.is_floating_point():
            return weight.device, weight.dtype
        device = weight.device
    return device, torch.get_default_dtype()


def output_matrix(output: Any, count: int) -> Tensor:
    """A module's output, which may be wrapped, with a row for each of `count` inputs."""
    if isinstance(output, Mapping):
        output = output.get("logits", output)
    output = getattr(output, "logits", output)
    if isinstance(output, tuple | list) and output:
        output = output[0]
    if not (isinstance(output, Tensor) and output.is_floating_point()):
        kind = output.dtype if isinstance(output, Tensor) else type(output).__name__
        raise InputError(f"the network must give real scores, as a tensor or as its .logits, not {kind}")
    if count == 1 and output.shape[:1] != (1,):  # it has squeezed the batch away
        output = output[None]
    if output.shape[:1] != (count,) or sum(side != 1 for side in output.shape[1:]) > 1:
        raise InputError(
            f"the network must give one row of scores an input, but gave shape {tuple(output.shape)} for {count}"
        )
    return output.reshape(count, -1)


def class_scores(outputs: Tensor, threshold: float = 0.0) -> Tensor:
    """Outputs with a column for each class, in at least single precision."""
    outputs = outputs.to(torch.promote_types(outputs.dtype, torch.float32))
    if outputs.shape[1] > 1:
        return outputs
    return torch.cat([torch.full_like(outputs, threshold), outputs], dim=1)


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Evaluation mode for a block, after which each submodule has its own mode back."""
    modes = [(part, part.training) for part in module.modules() if hasattr(part, "training")]
    switches = any(mode for _, mode in modes)
    try:
        if switches:
            with suppress(NotImplementedError):  # an exported module has its mode built in
                module.eval()
        yield
    finally:
        if switches:
            with suppress(NotImplementedError):
                module.train(modes[0][1])
            for part, mode in modes:
                part.training = mode


def kept_seeds(device: torch.device) -> Any:
    """A block after which the global generators of the CPU and of `device` are as they were."""
    if device.type == "cpu":
        return torch.random.fork_rng(devices=[])
    return torch.random.fork_rng(devices=[device], device_type=device.type)


@contextmanager
def _borrowed(module: nn.Module) -> Iterator[None]:
    name = id(module)
    with _LOCK:
        if name not in _RESTORERS:
            with ExitStack() as stack:
                stack.enter_context(evaluating(module))
                stack.enter_context(kept_seeds(placement(module)[0]))
                _RESTORERS[name] = stack.pop_all()
        _BORROWERS[name] += 1
    try:
        yield
    finally:
        with _LOCK:
            _BORROWERS[name] -= 1
            if not _BORROWERS[name]:
                del _BORROWERS[name]
                _RESTORERS.pop(name).close()


def to_host(values: Tensor) -> Floats:
    return values.detach().cpu().double().numpy()


def _rounded_inwards(region: Measure, rows: Floats, points: Floats, dtype: torch.dtype) -> Floats:
    """Each value moves to the next number of `dtype` on the side of its row, which keeps it in a box or ball.

    A row may not be of that type itself. A value with no such number before its row's takes the row's, rounded,
    and in a ball the other changes shrink to pay for that.
    """
    anchors, points = region.project(rows, rows), region.project(rows, points)
    own = to_host(torch.tensor(anchors).to(dtype))
    if isinstance(region, NormBall):
        costs = np.nan_to_num(own - anchors) / np.where(region.moving, region.radii, np.inf)
        shrink = np.maximum(1 - 1e-12 - vector_norms(costs, region.norm), 0)
        points = anchors + (points - anchors) * shrink[:, None]
    sides = np.sign(points - anchors)
    nearest = torch.tensor(points).to(dtype)
    inwards = torch.nextafter(nearest, torch.tensor(np.where(sides > 0, -np.inf, np.inf)).to(dtype))
    rounded = np.where((to_host(nearest) - points) * sides > 0, to_host(inwards), to_host(nearest))
    return np.where((rounded - anchors) * sides > 0, rounded, own)


def _checked(logits: Tensor) -> Tensor:
    if logits.isnan().any():
        raise InputError("the network gave NaN instead of a score")
    return logits


def _steady_outputs(network: Network, trials: Floats) -> Tensor:
    """Refuse a module whose label is no function of its input: nothing could be certified or replayed."""
    with network.running():
        first, again, other = (
            network.outputs(network.tensor(trials[picks])).float().nan_to_num(0, 0, 0)
            for picks in ([0, 1], [0, 1], [0, 2])
        )
    size = first.abs().max()
    if (first - again).abs().max() > 1e-3 * size:
        raise InputError("the network is random even in evaluation mode: turn off its dropout or noise")
    if (first - other)[0].abs().max() > 0.05 * size:
        raise InputError(
            "the network's scores for an input depend on the rest of the batch: "
            "give its batch normalisation running statistics, and export it after eval()"
        )
    return first


def _gives_probability(network: Network, trials: Floats) -> bool:
    """Whether a module's one output is a probability or a logit. The wrong guess would make the model constant.

    The last operation that autograd recorded may tell. If not, the outputs on small and large inputs do.
    """
    last = _last_operation(network, trials)
    if last.startswith("Sigmoid"):
        return True
    noise = np.random.default_rng(0).normal(size=(4, network.schema.width))
    least, most = np.inf, -np.inf
    for inputs in (trials, *(np.stack([row, -row]) * size for size in (1, 10, 1000) for row in noise)):
        with network.running(), suppress(InputError):  # the module need not work on any input
            outputs = to_host(network.outputs(network.tensor(inputs)))
            least, most = (
                np.fmin.reduce(outputs, None, initial=least),
                np.fmax.reduce(outputs, None, initial=most),
            )
        if (least < 0 or most > 1) and not last.startswith("LogSigmoid"):
            return False
    if 0 <= least < 0.5 < most <= 1 and not _LINEAR.match(last):
        return True
    raise InputError(
        f"the network's one output stays within {least:.3g} to {most:.3g}, so it cannot be told whether that is a "
        "probability or a logit: end the module in a sigmoid, or give it an output for each of the two classes"
    )


def _last_operation(network: Network, trials: Floats) -> str:
    step: Any = None
    with network.running(gradients=True), suppress(InputError):
        step = network.outputs(network.tensor(trials).requires_grad_()).grad_fn
    while step is not None and _RESHAPE.match(step.name()):
        step = step.next_functions[0][0]
    return "" if step is None else str(step.name())
