"""The integer arithmetic that makes position ids and masks."""

from __future__ import annotations

import sympy  # type: ignore[import-untyped]
import torch
from torch.utils._sympy.functions import FloorDiv

from mublaslt_mlir.frontends.pytorch.emit.builder import Operand, Value
from mublaslt_mlir.frontends.pytorch.emit.layout import expand, positions, reshape
from mublaslt_mlir.frontends.pytorch.emit.specs import Size, UnsupportedError, simplified

from .reductions import total
from .table import Call, axis_of, is_integral, rule

_RADIX = 16
_LAST_DYNAMIC_STRIDE = _RADIX**3


def _require_integers(call: Call) -> None:
    if not is_integral(call.result.dtype) or call.result.dtype == torch.bool:
        raise UnsupportedError("it is imported only for integers")


def _divided(call: Call, x: Operand, divisor: Operand) -> tuple[Value, Value]:
    """The quotient, rounded toward zero, and the remainder."""
    _require_integers(call)
    # Whether a division by zero is an error depends on the device.
    if not isinstance(divisor, int | sympy.Expr) or not sympy.sympify(divisor).is_nonzero:
        raise UnsupportedError("its divisor may be zero")
    dividend = call.widened(x)
    if not isinstance(divisor, int) and dividend.dtype.itemsize < 4:
        raise UnsupportedError(f"its divisor may not fit {dividend.dtype}")
    quotient = dividend.map("arith.divsi" if dividend.dtype.is_signed else "arith.divui", divisor)
    return quotient, dividend - quotient * divisor


def _was_rounded_up(remainder: Value, divisor: Operand) -> Value:
    return remainder.compare("gt" if sympy.sympify(divisor).is_negative else "lt", 0)


@rule("floor_divide", "floor_divide.Scalar")
def _floor_divide(call: Call, x: Operand, divisor: Operand) -> Value:
    quotient, remainder = _divided(call, x, divisor)
    return quotient - _was_rounded_up(remainder, divisor)


@rule("div.Tensor_mode", "div.Scalar_mode")
def _divide(call: Call, x: Operand, divisor: Operand, mode: str | None) -> Value:
    return _floor_divide(call, x, divisor) if mode == "floor" else _divided(call, x, divisor)[0]


@rule("remainder.Scalar")
def _remainder(call: Call, x: Operand, divisor: Operand) -> Value:
    _, remainder = _divided(call, x, divisor)
    return (remainder + divisor).where(_was_rounded_up(remainder, divisor), remainder)


@rule("fmod.Scalar")
def _fmod(call: Call, x: Operand, divisor: Operand) -> Value:
    return _divided(call, x, divisor)[1]


@rule("cumsum")
def _cumsum(call: Call, x: Value, dim: int, dtype: torch.dtype | None) -> Value:
    """A parallel scan: after each round, an element is the sum of 16 times as many.

    Floats would be added in another order than eager's, so they stay in PyTorch.
    """
    _require_integers(call)
    sums = x.to(call.result.dtype).to(torch.int64)
    axis, stride = axis_of(x, dim), 1
    length = x.shape[axis] if x.shape else 1
    is_static = isinstance(length, int)
    while stride * _RADIX < length if is_static else stride < _LAST_DYNAMIC_STRIDE:
        sums = _sum_of_earlier(sums, axis, _RADIX, stride)
        stride *= _RADIX
    rest = simplified(FloorDiv(length + stride - 1, stride))
    return sums if rest == 1 else _sum_of_earlier(sums, axis, rest, stride)


def _sum_of_earlier(x: Value, axis: int, count: Size, stride: int) -> Value:
    """For each element, the sum of up to `count` that lie `stride` apart and end with it."""
    builder, shape = x.builder, (count, *x.shape)
    places = positions(builder, shape, axis + 1) - positions(builder, shape, 0) * stride
    exists = places.compare("ge", 0)
    operands = [expand(x, shape), axis + 1, expand(places.where(exists, 0), shape), False]
    terms = builder.op("gather", operands, shape, x.dtype).where(exists, 0)
    return reshape(total(terms, [0]), x.shape)
