"""What each of PyTorch's own operators does to a tape. Modules, functions and methods all come down to these."""

import math
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from withstand.arrays import Floats
from withstand.models.geometry import Opaque
from withstand.models.importers.tape import Tape


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These give another view of the same memory, and so of the same tags.
VIEWS = words(
    "alias as_strided detach expand lift_fresh permute reshape_alias select slice split split_with_sizes "
    "squeeze t transpose unbind unfold unsafe_split unsafe_view unsqueeze view"
)
# These copy numbers to new places, which they can do to the tags too.
MOVES = words(
    "cat constant_pad_nd flip index index_select reflection_pad1d reflection_pad2d repeat replication_pad1d "
    "replication_pad2d roll stack"
)
SHAPE_ONLY = words("empty_like full_like new_empty new_full new_ones new_zeros ones_like zeros_like")
ENDINGS = ("softmax", "log_softmax", "sigmoid")

# The other backends may take Winograd's or Fourier's transform, which round in another way than a sum does.
_DIRECT = ("Slow", "CudaDepthwise", "Mkldnn")
_SWITCHES = {
    "cpu": ("ONEDNN_DEFAULT_FPMATH_MODE", "DNNL_DEFAULT_FPMATH_MODE"),
    "cuda": ("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",),
}


class NotALayer(Exception):
    """An operator that is not imported, or not with such arguments."""


class Call(NamedTuple):
    """An operator that has just run."""

    tape: Tape
    arguments: dict[str, Any]  # by the names in its schema, with their defaults
    tagged: Callable[[Any], Floats | None]  # the tags of a tensor, or None if it does not depend on the input
    result: Tensor

    def varies(self, name: str) -> bool:
        return self.tagged(self.arguments[name]) is not None

    def tags(self, name: str = "self") -> Floats:
        if (found := self.tagged(self.arguments[name])) is None:
            raise NotALayer
        return found

    def constant(self, name: str, default: Any = None) -> Any:
        value = self.arguments.get(name)
        if self.tagged(value) is not None:
            raise NotALayer
        if isinstance(value, Tensor):
            return value.detach().cpu().double().numpy()
        return default if value is None else value


def _product(call: Call) -> Floats:
    """mm and mv, and their forms that add to `self`."""
    _require_full_precision(call.result, "matmul")
    left, right = [name for name in ("self", "mat1", "mat", "mat2", "vec") if name in call.arguments][-2:]
    if call.constant("alpha", 1) != 1 or call.constant("beta", 1) != 1:
        raise NotALayer
    return call.tape.dense(
        call.tags(left), call.constant(right), None if left == "self" else call.constant("self")
    )


def _convolution(call: Call) -> Floats:
    _require_full_precision(call.result, "conv")
    if call.constant("transposed"):
        raise NotALayer
    names = (
        "input",
        "weight",
        "bias",
        "stride",
        "padding",
        "dilation",
        "transposed",
        "output_padding",
        "groups",
    )
    backend = torch._C._select_conv_backend(*(call.arguments[name] for name in names)).name
    if not backend.startswith(_DIRECT):
        raise Opaque(
            f"its convolutions run on {backend}, whose rounding is not known: use oneDNN on the CPU, or turn off "
            "torch.backends.cudnn.enabled"
        )
    settings = map(call.constant, ("weight", "bias", "stride", "padding", "dilation", "groups"))
    return call.tape.convolution(call.tags("input"), call.result.shape, *settings)


def _require_full_precision(result: Tensor, kind: str) -> None:
    device = result.device.type
    if device not in _SWITCHES:
        raise Opaque(f"it runs on {device}, whose rounding is not known: move it to the CPU")
    if result.dtype != torch.float32:
        return
    backend = torch.backends.cuda.matmul if device == "cuda" else getattr(torch.backends.mkldnn, kind, None)
    # Before 2.9 there is one setting for all backends.
    precision = getattr(backend, "fp32_precision", None) or torch.get_float32_matmul_precision()
    if precision not in ("none", "ieee", "highest"):
        raise Opaque(
            f"it may multiply in less than float32 ({precision}): call torch.set_float32_matmul_precision('highest')"
        )
    for name in _SWITCHES[device]:
        if os.environ.get(name, "").lower() not in ("", "0", "strict"):
            raise Opaque(f"it may multiply in less than float32: unset {name}")


def _sum(call: Call, first: float, second: float) -> Floats:
    """first·self + second·other."""
    tape, terms = call.tape, {"self": first, "other": second}
    varying = [name for name in terms if call.varies(name)]
    if len(varying) == 2:
        return tape.sum(
            *(call.tags(n) if k == 1 else tape.normalisation(call.tags(n), scale=k) for n, k in terms.items())
        )
    if not varying:
        raise NotALayer
    (fixed,) = terms.keys() - varying
    return tape.normalisation(
        call.tags(varying[0]), scale=terms[varying[0]], shift=terms[fixed] * call.constant(fixed)
    )


def _times(call: Call) -> Floats:
    varying, fixed = ("self", "other") if call.varies("self") else ("other", "self")
    return call.tape.normalisation(call.tags(varying), scale=call.constant(fixed))


def _quotient(call: Call) -> Floats:
    if call.constant("rounding_mode"):
        raise NotALayer
    return call.tape.normalisation(call.tags(), deviation=call.constant("other"))


def _batch_norm(call: Call) -> Floats:
    if call.constant("training"):
        raise Opaque("it normalises by statistics of the input itself")
    return call.tape.batch_norm(
        call.tags("input"),
        call.constant("running_mean"),
        call.constant("running_var"),
        call.constant("eps", call.constant("epsilon")),
        call.constant("weight", 1.0),
        call.constant("bias", 0.0),
    )


def _clamp(call: Call) -> Floats:
    if (
        np.any(call.constant("min", 1) != 0)
        or call.constant("max") is not None
        or call.tags().shape != call.result.shape
    ):
        raise NotALayer
    return call.tape.rectifier(call.tags())


def _average_pool(call: Call, axes: int) -> Floats:
    window = np.broadcast_to(call.constant("kernel_size"), axes).tolist()
    if call.constant("divisor_override"):
        raise NotALayer
    settings = call.constant("stride") or window, call.constant("padding"), call.constant("count_include_pad")
    return call.tape.average_pool(call.tags(), call.result.shape, window, *settings)


def _adaptive_pool(call: Call) -> Floats:
    sides = call.constant("output_size")
    window, rest = np.divmod(call.tags().shape[-len(sides) :], sides)
    if rest.any():
        raise Opaque("its adaptive pooling has windows of different sizes")
    return call.tape.average_pool(call.tags(), call.result.shape, window.tolist())


def _mean(call: Call) -> Floats:
    tags = call.tags()
    return call.tape.mean(tags, call.result.shape, call.constant("dim") or range(tags.ndim))


def _total(call: Call) -> Floats:
    return call.tape.normalisation(_mean(call), scale=call.tags().size // math.prod(call.result.shape))


RULES: dict[str, Callable[[Call], Floats]] = {
    **dict.fromkeys(("mm", "mv", "addmm", "addmv"), _product),
    "convolution": _convolution,
    "add": lambda call: _sum(call, 1, call.constant("alpha")),
    "sub": lambda call: _sum(call, 1, -call.constant("alpha")),
    "rsub": lambda call: _sum(call, -call.constant("alpha"), 1),
    "neg": lambda call: call.tape.normalisation(call.tags(), scale=-1.0),
    "mul": _times,
    "div": _quotient,
    **dict.fromkeys(
        (
            "native_batch_norm",
            "native_batch_norm_legit",
            "native_batch_norm_legit_no_training",
            "cudnn_batch_norm",
        ),
        _batch_norm,
    ),
    "relu": lambda call: call.tape.rectifier(call.tags()),
    "leaky_relu": lambda call: call.tape.rectifier(call.tags(), call.constant("negative_slope")),
    "prelu_kernel": lambda call: call.tape.rectifier(call.tags(), call.constant("weight")),
    **dict.fromkeys(("clamp", "clamp_min"), _clamp),
    "avg_pool2d": lambda call: _average_pool(call, 2),
    "avg_pool3d": lambda call: _average_pool(call, 3),
    **dict.fromkeys(("adaptive_avg_pool2d", "adaptive_avg_pool3d"), _adaptive_pool),
    "mean": _mean,
    "sum": _total,
    **dict.fromkeys(("clone", "to_copy"), Call.tags),
    "copy": lambda call: call.tags("src"),
}
