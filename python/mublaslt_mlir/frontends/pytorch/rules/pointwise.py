"""Elementwise ops. 16-bit floats are computed in f32, as PyTorch does."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import torch

from mublaslt_mlir.frontends.pytorch.emit.builder import Operand, RuntimeFloat, Value
from mublaslt_mlir.frontends.pytorch.emit.layout import full
from mublaslt_mlir.frontends.pytorch.emit.specs import SIGNED, UnsupportedError, wide

from .table import Call, is_integral, is_number, rule, scaled, widen

_UNARY = (
    *("abs", "relu", "sqrt", "rsqrt"),
    *("exp", "expm1", "log", "log1p", "tanh", "erf", "sin", "cos"),
)


def _numeric(call: Call, operand: Operand) -> Value:
    if call.result.dtype == torch.bool:
        raise UnsupportedError("it does arithmetic on booleans")
    return call.widened(operand)


def _unary(op: str, call: Call, x: Value) -> Value:
    if op in ("abs", "relu") and call.result.dtype in SIGNED:
        return x
    return _numeric(call, x).apply(op)


for _op in _UNARY:
    rule(_op)(functools.partial(_unary, _op))


@rule("neg")
def _neg(call: Call, x: Value) -> Value:
    return -_numeric(call, x)


@rule("add.Tensor", "add.Scalar")
def _add(call: Call, x: Operand, y: Operand, alpha: Operand) -> Value:
    return _numeric(call, x) + scaled(_numeric(call, y), alpha)


@rule("sub.Tensor", "sub.Scalar")
def _sub(call: Call, x: Operand, y: Operand, alpha: Operand) -> Value:
    return _numeric(call, x) - scaled(_numeric(call, y), alpha)


@rule("rsub.Tensor", "rsub.Scalar")
def _rsub(call: Call, x: Operand, y: Operand, alpha: Operand) -> Value:
    return _sub(call, y, x, alpha)


@rule("mul.Tensor", "mul.Scalar")
def _mul(call: Call, x: Operand, y: Operand) -> Value:
    if call.result.dtype == torch.bool:
        return _bitwise("and", call, x, y)
    return call.widened(x) * call.widened(y)


@rule("div.Tensor", "div.Scalar")
def _div(call: Call, x: Operand, y: Operand) -> Value:
    return call.widened(x) / call.widened(y)


@rule("reciprocal")
def _reciprocal(call: Call, x: Value) -> Value:
    return 1 / call.widened(x)


_POWERS: dict[float, Callable[[Value], Value]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: lambda x: x.apply("sqrt"),
    -0.5: lambda x: x.apply("rsqrt"),
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}


@rule("pow.Tensor_Scalar", "pow.Tensor_Tensor", "pow.Scalar")
def _pow(call: Call, x: Operand, exponent: Operand) -> Value:
    base = _numeric(call, x)
    if is_integral(base.dtype) and not any(is_number(exponent, n) for n in (1, 2, 3)):
        raise UnsupportedError("it is a power of integers")
    if isinstance(exponent, int | float) and exponent in _POWERS:
        return _POWERS[exponent](base)
    return base.apply("pow.Tensor_Tensor", call.widened(exponent))


def _promoted_type(x: Operand, y: Operand) -> torch.dtype:
    """PyTorch's rule: tensors outrank rank-0 tensors, and those numbers, within a category."""

    def standing(operand: Operand) -> tuple[int, torch.dtype]:
        if isinstance(operand, Value):
            return (2 if operand.shape else 1), operand.dtype
        if isinstance(operand, float | RuntimeFloat):
            return 0, torch.get_default_dtype()
        return 0, torch.bool if isinstance(operand, bool) else torch.int64

    def category(dtype: torch.dtype) -> int:
        return 2 if dtype.is_floating_point else int(dtype != torch.bool)

    (low_rank, low), (high_rank, high) = sorted(map(standing, (x, y)), key=lambda pair: pair[0])
    if low_rank == high_rank or category(low) > category(high):
        return torch.promote_types(low, high)
    return high


def _compare(predicate: str, call: Call, x: Operand, y: Operand) -> Value:
    dtype = _promoted_type(x, y)
    # As i1, true is -1 and would compare below false.
    ordered = torch.int32 if dtype == torch.bool else wide(dtype)
    left, right = (call.builder.tensor(operand, dtype).to(ordered) for operand in (x, y))
    return left.compare(predicate, right)


for _op in ("eq", "ne", "lt", "le", "gt", "ge"):
    rule(f"{_op}.Tensor", f"{_op}.Scalar")(functools.partial(_compare, _op))


def _bitwise(op: str, call: Call, x: Operand, y: Operand) -> Value:
    return call.builder.tensor(x, call.result.dtype).apply(f"bitwise_{op}.Tensor", y)


for _op in ("and", "or", "xor"):
    _names = f"bitwise_{_op}.Tensor", f"bitwise_{_op}.Scalar", f"logical_{_op}"
    rule(*_names)(functools.partial(_bitwise, _op))


@rule("bitwise_not", "logical_not")
def _not(call: Call, x: Value) -> Value:
    dtype = call.result.dtype
    return _bitwise("xor", call, x, torch.iinfo(dtype).max if dtype in SIGNED else -1)


@rule("isnan")
def _isnan(call: Call, x: Value) -> Value:
    return _compare("ne", call, x, x)


@rule("isinf")
def _isinf(call: Call, x: Value) -> Value:
    if is_integral(x.dtype):
        return full(call.builder, call.result, False)
    return widen(x).apply("abs").compare("eq", math.inf)


@rule("where.self")
def _where(call: Call, condition: Value, x: Value, y: Value) -> Value:
    return x.to(call.result.dtype).where(condition.to(torch.bool), y)


@rule("masked_fill.Scalar", "masked_fill.Tensor")
def _masked_fill(call: Call, x: Value, mask: Value, fill: Operand) -> Value:
    return call.builder.tensor(fill, x.dtype).where(mask, x)


def _extreme(predicate: str, x: Value, y: Value) -> Value:
    """x where it wins or is NaN, else y; so a NaN on either side comes through."""
    wins = x.compare(predicate, y)
    if not is_integral(x.dtype):
        wins = wins.apply("bitwise_or.Tensor", x.compare("ne", x))
    return x.where(wins, y)


@rule("minimum", "clamp_max", "clamp_max.Tensor")
def _minimum(call: Call, x: Operand, y: Operand) -> Value:
    return _clamp(call, x, None, y)


@rule("clamp", "clamp.Tensor", "hardtanh", "maximum", "clamp_min", "clamp_min.Tensor")
def _clamp(call: Call, x: Operand, low: Operand | None, high: Operand | None = None) -> Value:
    value = _numeric(call, x)
    if low is not None:
        value = _extreme("gt", value, call.widened(low))
    return value if high is None else _extreme("lt", value, call.widened(high))


@rule("sign", "sgn")
def _sign(call: Call, x: Value) -> Value:
    x = _numeric(call, x)
    return x.compare("gt", 0).to(x.dtype) - x.compare("lt", 0)


@rule("nan_to_num")
def _nan_to_num(
    call: Call, x: Value, nan: Operand | None, high: Operand | None, low: Operand | None
) -> Value:
    if is_integral(x.dtype):
        return x
    largest = torch.finfo(x.dtype).max
    result = x.where(widen(x).compare("eq", x), 0 if nan is None else nan)
    result = result.where(widen(x).compare("ne", math.inf), largest if high is None else high)
    return result.where(widen(x).compare("ne", -math.inf), -largest if low is None else low)
