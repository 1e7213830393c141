"""The formulas of the activations."""

from __future__ import annotations

import math

from mublaslt_passes.ir.builder.scalars import Scalar

GELU_CUBIC = 0.044715


def _gelu_curve(x: Scalar, form: str) -> Scalar:
    if form.endswith("erf"):
        return (x * math.sqrt(0.5)).apply("math.erf")
    return ((x + x * x * x * GELU_CUBIC) * math.sqrt(2 / math.pi)).apply("math.tanh")


def activate(x: Scalar, activation: str) -> Scalar:
    if activation == "relu":
        return x.apply("arith.maxsi" if x.type.startswith("i") else "arith.maximumf", 0)
    return x * ((_gelu_curve(x, activation) + 1) * 0.5)


def gelu_derivative(x: Scalar, form: str) -> Scalar:
    curve = _gelu_curve(x, form)
    if form.endswith("erf"):
        slope = (x * x * -0.5).apply("math.exp") * math.sqrt(2 / math.pi)
    else:
        slope = (curve * curve * -1 + 1) * (x * x * (3 * GELU_CUBIC) + 1) * math.sqrt(2 / math.pi)
    return (curve + 1 + x * slope) * 0.5
