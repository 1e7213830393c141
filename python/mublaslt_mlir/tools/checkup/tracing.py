"""Writes a linalg function op by op, while NumPy computes what each op should give."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mublaslt_mlir.probe.problem import DTYPES, Array

_OPS: dict[str, Callable[..., Array]] = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "math.erf": np.vectorize(math.erf, otypes=[float]),
    "math.exp": np.exp,
    "math.rsqrt": lambda x: 1 / np.sqrt(x),
}


class Value(NamedTuple):
    name: str
    axes: str
    """A letter for each axis, as in einsum. Operands broadcast by these."""
    element: str
    expected: Array
    """In f64."""

    @property
    def type(self) -> str:
        return f"tensor<{'x'.join(map(str, (*self.expected.shape, self.element)))}>"


class Trace:
    def __init__(self, **sizes: int) -> None:
        """`sizes` are those of the axes, by their letters."""
        self._sizes, self._random = sizes, np.random.default_rng(0)
        self._lines: list[str] = []
        self.arguments: list[Value] = []

    def size(self, axes: str) -> int:
        return math.prod(self._sizes[axis] for axis in axes)

    def argument(self, axes: str, element: str, spread: float = 1) -> Value:
        shape = [self._sizes[axis] for axis in axes]
        data = self._random.uniform(-spread, spread, shape).astype(DTYPES[element])
        self.arguments.append(
            Value(f"%arg{len(self.arguments)}", axes, element, data.astype(float))
        )
        return self.arguments[-1]

    def apply(self, op: str, *operands: Value | float) -> Value:
        """An elementwise op on f32 values. The first has every axis."""
        values = [x for x in operands if isinstance(x, Value)]
        axes = values[0].axes
        arrays = (self._broadcast(x, axes) if isinstance(x, Value) else x for x in operands)
        blocks = (f"%x{n}" for n in range(len(values)))
        names = [next(blocks) if isinstance(x, Value) else self._constant(x) for x in operands]
        body = f"%y = {op} {', '.join(names)} : f32"
        return self._generic(values, axes, "f32", body, _OPS[op](*arrays))

    def cast(self, x: Value, element: str) -> Value:
        widening = "arith.sitofp" if x.element == "i8" else "arith.extf"
        op = "arith.truncf" if x.element == "f32" else widening
        rounded = x.expected.astype(DTYPES[element]).astype(float)
        return self._generic(
            [x], x.axes, element, f"%y = {op} %x0 : {x.element} to {element}", rounded
        )

    def sum(self, x: Value, axes: str) -> Value:
        """`axes` are those that stay."""
        expected = np.einsum(f"{x.axes}->{axes}", x.expected)
        return self._generic([x], axes, "f32", "%y = arith.addf %out, %x0 : f32", expected)

    def contract(self, a: Value, b: Value, axes: str) -> Value:
        """A product of f16 operands, summed in f32."""
        expected = np.einsum(f"{a.axes},{b.axes}->{axes}", a.expected, b.expected, optimize=True)
        body = """%a = arith.extf %x0 : f16 to f32
            %b = arith.extf %x1 : f16 to f32
            %p = arith.mulf %a, %b : f32
            %y = arith.addf %out, %p : f32"""
        return self._generic([a, b], axes, "f32", body, expected)

    def softmax(self, x: Value) -> Value:
        """Along the last axis."""
        powers = np.exp(x.expected - x.expected.max(-1, keepdims=True))
        out = self._define(f"tensor.empty() : {x.type}")
        name = self._define(
            f"linalg.softmax dimension({len(x.axes) - 1}) ins({x.name} : {x.type}) "
            f"outs({out} : {x.type}) -> {x.type}"
        )
        return x._replace(name=name, expected=powers / powers.sum(-1, keepdims=True))

    def source(self, result: Value) -> str:
        arguments = ", ".join(f"{x.name}: {x.type}" for x in self.arguments)
        head = f"func.func @main({arguments}) -> {result.type} {{"
        return "\n".join([head, *self._lines, f"return {result.name} : {result.type}", "}"])

    def _broadcast(self, x: Value, axes: str) -> Array:
        own = "".join(axis for axis in axes if axis in x.axes)
        shape = [self._sizes[axis] if axis in own else 1 for axis in axes]
        ordered: Array = np.einsum(f"{x.axes}->{own}", x.expected)
        return ordered.reshape(shape)

    def _define(self, text: str) -> str:
        self._lines.append(f"%{len(self._lines)} = {text}")
        return f"%{len(self._lines) - 1}"

    def _constant(self, number: float) -> str:
        return self._define(f"arith.constant {number:.9e} : f32")

    def _generic(
        self, inputs: list[Value], axes: str, element: str, body: str, expected: Array
    ) -> Value:
        result = Value("", axes, element, expected)
        loops = list(dict.fromkeys(axes + "".join(x.axes for x in inputs)))
        out = self._define(f"tensor.empty() : {result.type}")
        if len(loops) > len(axes):
            filled = f"ins({self._constant(0)} : f32) outs({out} : {result.type})"
            out = self._define(f"linalg.fill {filled} -> {result.type}")
        domain = ", ".join(loops)
        maps = (f"affine_map<({domain}) -> ({', '.join(x.axes)})>" for x in (*inputs, result))
        kinds = ('"parallel"' if loop in axes else '"reduction"' for loop in loops)
        blocks = ", ".join(f"%x{n}: {x.element}" for n, x in enumerate(inputs))
        name = self._define(f"""linalg.generic
            {{indexing_maps = [{", ".join(maps)}], iterator_types = [{", ".join(kinds)}]}}
            ins({", ".join(x.name for x in inputs)} : {", ".join(x.type for x in inputs)})
            outs({out} : {result.type}) {{
          ^bb0({blocks}, %out: {element}):
            {body}
            linalg.yield %y : {element}
          }} -> {result.type}""")
        return result._replace(name=name)
