"""Text that takes memory from the runtime, and writes to it."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_passes.ir.types import element_bytes, packed_type
from mublaslt_passes.target import abi
from mublaslt_passes.target.runtime_calls import arrays
from mublaslt_passes.target.runtime_calls.support import Body


def allocate(body: Body, of_type: ir.MemRefType, sizes: Sequence[arrays.Number]) -> arrays.View:
    """Scratch memory laid out as `of_type` says. Strides that it leaves open nest inwards."""
    element, unknown = of_type.element_type, ir.ShapedType.get_dynamic_stride_or_offset()
    if of_type == packed_type(of_type):
        data = body.runtime("scratch", body.call, arrays.checked_bytes(body, element, sizes))
        return arrays.packed_view(body, data, element, sizes)
    strides: list[arrays.Number] = list(of_type.get_strides_and_offset()[0])
    if any(isinstance(stride, int) and unknown != stride < 0 for stride in strides):
        raise CompileError(f"cannot allocate {of_type}, which has a negative stride")
    span: arrays.Number = 1
    for axis in sorted(range(of_type.rank), key=lambda axis: (strides[axis] == unknown, -axis)):
        strides[axis] = span if strides[axis] == unknown else strides[axis]
        reach = arrays.checked_product(body, [strides[axis], sizes[axis]])
        # Two numbers below 2^63 cannot wrap past the sign, which is checked.
        span = arrays.checked_product(
            body, [body.value(f"arith.addi {body.i64(span)}, {reach} : i64")]
        )
    data = body.runtime("scratch", body.call, arrays.checked_bytes(body, element, [span]))
    return arrays.View(data, element, sizes, strides)


def store(body: Body, scalar: arrays.View, address: str, on_device: bool) -> None:
    """Writes a scalar that is on the stack to the target's memory."""
    if on_device:
        body.runtime("write", body.call, scalar.data, address, element_bytes(scalar.element))
        return
    stored = arrays.llvm_type(scalar.element)
    value = body.value(f"llvm.load {scalar.data} : {abi.PTR} -> {stored}")
    body.do(f"llvm.store {value}, {address} : {stored}, {abi.PTR}")


def allocate_result(body: Body, index: str | int, view: arrays.View) -> str:
    return body.runtime("result", body.call, index, arrays.store_arrays(body, [view]))
