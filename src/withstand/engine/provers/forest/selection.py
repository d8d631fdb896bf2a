"""The one operation on lanes, written out in vectors. As a loop it would spend most of its time getting started."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, overload

from withstand.kernels import INLINED

LANES = 256
_VECTOR = ir.VectorType(ir.IntType(16), 32)  # which the compiler splits to suit the processor


def select(numbers: Any, limit: Any, left: Any, right: Any, out: Any, adds: bool) -> None:
    """Give `out`, or add to it, `left` where a number is below the limit and `right` elsewhere.

    All are int16. `left` and `right` are each one value or a row of lanes, which may be `out` itself.
    """
    out[:] = np.where(numbers < limit, left, right) + (out if adds else 0)


@overload(select, jit_options=INLINED, strict=False)
def _select_in_a_kernel(numbers: Any, limit: Any, left: Any, right: Any, out: Any, adds: Any) -> Any:
    return lambda numbers, limit, left, right, out, adds: _select(numbers, limit, left, right, out, adds)  # type: ignore[call-arg]


@intrinsic
def _select(typing_context: Any, numbers: Any, limit: Any, left: Any, right: Any, out: Any, adds: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def address(position: int, vector: int) -> Any:
            data = context.make_array(signature.args[position])(context, builder, arguments[position]).data
            return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [ir.IntType(32)(vector)])

        def read(position: int, vector: int) -> Any:
            if isinstance(signature.args[position], types.Array):
                return builder.load(address(position, vector), align=2)
            first = builder.insert_element(_VECTOR(None), arguments[position], ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), _VECTOR.count)(None))

        with builder.if_else(arguments[5]) as branches:
            for branch, is_added in zip(branches, (True, False), strict=True):
                with branch:
                    for vector in range(LANES // _VECTOR.count):
                        below = builder.icmp_signed("<", read(0, vector), read(1, vector))
                        chosen = builder.select(below, read(2, vector), read(3, vector))
                        result = builder.add(chosen, read(4, vector)) if is_added else chosen
                        builder.store(result, address(4, vector), align=2)
        return context.get_dummy_value()

    return types.none(numbers, limit, left, right, out, adds), emit
