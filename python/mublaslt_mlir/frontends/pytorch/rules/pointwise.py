"""Elementwise ops. 16-bit floats are computed in f32, as PyTorch does."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from ..builder import Operand, RuntimeFloat, Value
from ..layout import full
from ..specs import UnsupportedError, wide
from .table import Call, is_integral, is_number, rule, scaled, widen

_GELU_TANH_SCALE = math.sqrt(2 / math.pi)
_GELU_TANH_CUBIC = 0.044715


def _numeric(call: Call, operand: Operand) -> Value:
    if call.result.dtype == torch.bool:
        raise UnsupportedError("it does arithmetic on booleans")
    return call.widened(operand)


def _unary(op: str, call: Call, x: Value) -> Value:
    return _numeric(call, x).apply(op)


for _op in ("abs", "neg", "exp", "log", "sqrt", "rsqrt", "tanh", "erf", "sin", "cos", "relu"):
    rule(_op)(functools.partial(_unary, _op))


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
    return _bitwise("xor", call, x, -1)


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


@rule("maximum", "clamp_min", "clamp_min.Tensor")
def _maximum(call: Call, x: Operand, y: Operand) -> Value:
    return _extreme("gt", _numeric(call, x), _numeric(call, y))


@rule("minimum", "clamp_max", "clamp_max.Tensor")
def _minimum(call: Call, x: Operand, y: Operand) -> Value:
    return _extreme("lt", _numeric(call, x), _numeric(call, y))


@rule("clamp", "clamp.Tensor", "hardtanh")
def _clamp(call: Call, x: Value, low: Operand | None, high: Operand | None) -> Value:
    value = _numeric(call, x)
    if low is not None:
        value = _extreme("gt", value, call.widened(low))
    return value if high is None else _extreme("lt", value, call.widened(high))


def _logistic(x: Value) -> Value:
    return 1 / ((-x).apply("exp") + 1)


@rule("sigmoid")
def _sigmoid(call: Call, x: Value) -> Value:
    return _logistic(call.widened(x))


@rule("silu")
def _silu(call: Call, x: Value) -> Value:
    return _logistic(widen(x)) * widen(x)


@rule("leaky_relu")
def _leaky_relu(call: Call, x: Value, slope: Operand) -> Value:
    return widen(x).where(widen(x).compare("gt", 0), widen(x) * slope)


def _gelu_tanh_term(x: Value) -> Value:
    return ((x + x * x * x * _GELU_TANH_CUBIC) * _GELU_TANH_SCALE).apply("tanh")


def _normal_cdf(x: Value) -> Value:
    return ((x * math.sqrt(0.5)).apply("erf") + 1) * 0.5


@rule("gelu")
def _gelu(call: Call, x: Value, approximate: str) -> Value:
    # Written out, since torch-mlir's tanh form has 0.797724 for sqrt(2 / pi).
    x = widen(x)
    return x * ((_gelu_tanh_term(x) + 1) * 0.5 if approximate == "tanh" else _normal_cdf(x))


@rule("gelu_backward")
def _gelu_backward(call: Call, grad: Value, x: Value, approximate: str) -> Value:
    x = widen(x)
    if approximate == "tanh":
        tanh = _gelu_tanh_term(x)
        inner_slope = (x * x * (3 * _GELU_TANH_CUBIC) + 1) * _GELU_TANH_SCALE
        slope = (tanh + 1) * 0.5 + x * 0.5 * (1 - tanh * tanh) * inner_slope
    else:
        slope = _normal_cdf(x) + x * ((x * x * -0.5).apply("exp") * (1 / math.sqrt(2 * math.pi)))
    return widen(grad) * slope


@rule("threshold_backward")
def _threshold_backward(call: Call, grad: Value, x: Value, threshold: Operand) -> Value:
    return call.builder.tensor(0, grad.dtype).where(widen(x).compare("le", threshold), grad)


@rule("leaky_relu_backward")
def _leaky_relu_backward(call: Call, grad: Value, x: Value, slope: Operand, *_: Any) -> Value:
    return widen(grad).where(widen(x).compare("gt", 0), widen(grad) * slope)


@rule("tanh_backward")
def _tanh_backward(call: Call, grad: Value, y: Value) -> Value:
    return widen(grad) * (1 - widen(y) * widen(y))


@rule("sigmoid_backward")
def _sigmoid_backward(call: Call, grad: Value, y: Value) -> Value:
    return widen(grad) * (1 - widen(y)) * widen(y)


@rule("silu_backward")
def _silu_backward(call: Call, grad: Value, x: Value) -> Value:
    logistic = _logistic(widen(x))
    return widen(grad) * logistic * (widen(x) * (1 - logistic) + 1)


@rule("native_dropout_backward")
def _apply_mask(call: Call, x: Value, mask: Value, scale: Operand) -> Value:
    return widen(x) * mask * scale
