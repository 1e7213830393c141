"""Activations and their gradients. 16-bit floats are computed in f32, as PyTorch does."""

from __future__ import annotations

import math
from typing import Any

from mublaslt_mlir.frontends.pytorch.emit.builder import Operand, Value

from .table import Call, rule, scaled, widen

_GELU_TANH_SCALE = math.sqrt(2 / math.pi)
_GELU_TANH_CUBIC = 0.044715


def logistic(x: Value) -> Value:
    return 1 / ((-x).apply("exp") + 1)


@rule("sigmoid")
def _sigmoid(call: Call, x: Value) -> Value:
    return logistic(call.widened(x))


@rule("silu")
def _silu(call: Call, x: Value) -> Value:
    return logistic(widen(x)) * widen(x)


@rule("leaky_relu", "_prelu_kernel")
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
    gate = logistic(widen(x))
    return widen(grad) * gate * (widen(x) * (1 - gate) + 1)


@rule("native_dropout_backward")
def _apply_mask(call: Call, x: Value, mask: Value, scale: Operand) -> Value:
    return call.widened(x) * mask * scale


@rule("elu")
def _elu(call: Call, x: Value, alpha: Operand, scale: Operand, input_scale: Operand) -> Value:
    x = widen(x)
    below = scaled(scaled(x, input_scale).apply("expm1"), alpha)
    return scaled(x.where(x.compare("gt", 0), below), scale)


@rule("celu")
def _celu(call: Call, x: Value, alpha: Operand) -> Value:
    return _elu(call, x, alpha, 1, 1 / call.widened(alpha))


@rule("elu_backward")
def _elu_backward(
    call: Call,
    grad: Value,
    alpha: Operand,
    scale: Operand,
    input_scale: Operand,
    is_result: bool,
    x: Value,
) -> Value:
    x, limit = widen(x), call.widened(alpha) * scale
    below = x + limit if is_result else scaled(x, input_scale).apply("exp") * limit
    return widen(grad) * scaled(below, input_scale).where(x.compare("le", 0), scale)


def _log_1_plus_exp(x: Value) -> Value:
    return x.apply("exp").apply("log1p")


@rule("softplus")
def _softplus(call: Call, x: Value, beta: Operand, threshold: Operand) -> Value:
    steep = scaled(widen(x), beta)
    return widen(x).where(steep.compare("gt", threshold), _log_1_plus_exp(steep) / beta)


@rule("softplus_backward")
def _softplus_backward(
    call: Call, grad: Value, x: Value, beta: Operand, threshold: Operand
) -> Value:
    grad, steep = widen(grad), scaled(widen(x), beta)
    return grad.where(steep.compare("gt", threshold), grad * logistic(steep))


@rule("mish")
def _mish(call: Call, x: Value) -> Value:
    return widen(x) * _log_1_plus_exp(widen(x)).apply("tanh")


@rule("mish_backward")
def _mish_backward(call: Call, grad: Value, x: Value) -> Value:
    x = widen(x)
    tanh = _log_1_plus_exp(x).apply("tanh")
    return widen(grad) * (tanh + x * logistic(x) * (1 - tanh * tanh))


def _decay(x: Value) -> Value:
    return (-x.apply("abs")).apply("exp")


def log_logistic(x: Value) -> Value:
    return x.where(x.compare("lt", 0), 0) - _decay(x).apply("log1p")


@rule("log_sigmoid_forward")
def _log_sigmoid(call: Call, x: Value) -> tuple[Value, Value]:
    """The second result is what PyTorch's own gradient reads on the CPU."""
    return log_logistic(widen(x)), _decay(widen(x))


@rule("log_sigmoid_backward")
def _log_sigmoid_backward(call: Call, grad: Value, x: Value, *_: Any) -> Value:
    return widen(grad) * logistic(-widen(x))


@rule("_prelu_kernel_backward")
def _prelu_backward(call: Call, grad: Value, x: Value, slope: Value) -> tuple[Value, Value]:
    by_slope = call.widened(0).where(widen(x).compare("gt", 0), widen(x) * grad)
    return _leaky_relu_backward(call, grad, x, slope), by_slope
