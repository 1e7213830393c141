"""Programs of the kinds that users run, in f16, each with the result that NumPy gives."""

from __future__ import annotations

import math
from collections.abc import Callable

from mublaslt_mlir.probe.problem import Problem
from mublaslt_mlir.tools.checkup.tracing import Trace, Value

# The axes are: t, tokens; s, keys; d, the model's width; h, heads; e, a head's width; f, the
# feed-forward width.
_LARGE = {"t": 256, "s": 256, "d": 1024, "h": 16, "e": 64, "f": 4096}
_SMALL = {"t": 24, "s": 24, "d": 64, "h": 4, "e": 16, "f": 160}


class Model(Trace):
    def __init__(self, is_large: bool, **sizes: int) -> None:
        super().__init__(**(_LARGE if is_large else _SMALL) | sizes)
        self.products: list[Problem] = []
        """Those of its weights, as plain calls of the library."""

    def linear(self, x: Value, axes: str, weights: Value | None = None) -> Value:
        """The first of `axes` is the rows', and all of x's others are summed."""
        outputs, inputs = axes[1:], x.axes[1:]
        m, n, k = map(self.size, (axes[0], outputs, inputs))
        self.products.append(Problem("f16", "f16", "f32", m, n, k, transpose_b=True))
        weights = weights or self.argument(outputs + inputs, "f16", math.sqrt(3 / k))
        return self.contract(x, weights, axes)

    def biased(self, x: Value) -> Value:
        return self.apply("arith.addf", x, self.argument(x.axes[1:], "f32"))

    def half(self, x: Value) -> Value:
        return self.cast(x, "f16")

    def mean(self, x: Value) -> Value:
        return self.apply("arith.divf", self.sum(x, "t"), self.size("d"))

    def rms_norm(self, x: Value) -> Value:
        power = self.apply("arith.addf", self.mean(self.apply("arith.mulf", x, x)), 1e-5)
        unit = self.apply("arith.mulf", x, self.apply("math.rsqrt", power))
        return self.half(self.apply("arith.mulf", unit, self.argument("d", "f32", 2)))

    def layer_norm(self, x: Value) -> Value:
        return self.rms_norm(self.apply("arith.subf", x, self.mean(x)))

    def gelu(self, x: Value) -> Value:
        erf = self.apply("math.erf", self.apply("arith.divf", x, math.sqrt(2)))
        gate = self.apply("arith.mulf", self.apply("arith.addf", erf, 1), 0.5)
        return self.apply("arith.mulf", x, gate)

    def silu(self, x: Value) -> Value:
        power = self.apply("math.exp", self.apply("arith.mulf", x, -1))
        return self.apply("arith.divf", x, self.apply("arith.addf", power, 1))

    def attention(self, query: Value, key: Value, value: Value) -> Value:
        scores = self.apply("arith.mulf", self.contract(query, key, "hts"), self.size("e") ** -0.5)
        return self.half(self.contract(self.half(self.softmax(scores)), value, "the"))


def _transformer_layer(is_large: bool) -> tuple[Model, Value]:
    model = Model(is_large)
    x = model.cast(model.argument("td", "f16"), "f32")
    normal = model.layer_norm(x)
    query, key, value = (model.half(model.biased(model.linear(normal, "the"))) for _ in "qkv")
    mixed = model.attention(query, key._replace(axes="she"), value._replace(axes="she"))
    x = model.apply("arith.addf", model.biased(model.linear(mixed, "td")), x)
    hidden = model.half(model.gelu(model.biased(model.linear(model.layer_norm(x), "tf"))))
    return model, model.half(model.apply("arith.addf", model.biased(model.linear(hidden, "td")), x))


def _decoding_step(is_large: bool) -> tuple[Model, Value]:
    """One token attends to a cache, and passes a gated feed-forward block."""
    model = Model(is_large, t=1, s=2047 if is_large else 75)
    x = model.cast(model.argument("td", "f16"), "f32")
    query = model.half(model.linear(model.rms_norm(x), "the"))
    mixed = model.attention(query, model.argument("hse", "f16", 4), model.argument("hse", "f16", 4))
    x = model.apply("arith.addf", model.linear(mixed, "td"), x)
    normal = model.rms_norm(x)
    gate, up = (model.linear(normal, "tf") for _ in range(2))
    hidden = model.half(model.apply("arith.mulf", model.silu(gate), up))
    return model, model.half(model.apply("arith.addf", model.linear(hidden, "td"), x))


def _int8_weights(is_large: bool) -> tuple[Model, Value]:
    """The weights have a scale for each output."""
    model = Model(is_large, t=4)
    x, weights = model.argument("td", "f16"), model.argument("fd", "i8", 128)
    product = model.linear(x, "tf", model.half(weights))
    scaled = model.apply("arith.mulf", product, model.argument("f", "f32", 0.01))
    return model, model.half(model.biased(scaled))


SAMPLES: dict[str, Callable[[bool], tuple[Model, Value]]] = {
    "transformer layer": _transformer_layer,
    "decoding step": _decoding_step,
    "int8 weights": _int8_weights,
}
"""Each takes whether it is to have a real model's sizes, and gives its result."""
