"""Writes small linalg programs on tensors. A NumPy array in place of a value is an argument."""

from typing import NamedTuple

import numpy as np

import mublaslt_mlir as ml
from mublaslt_mlir.probe.problem import DTYPES

ELEMENTS = {np.dtype(dtype): name for name, dtype in DTYPES.items()}
RELU = "%zero = arith.constant 0.0 : T \n %r = arith.maximumf %x, %zero : T"
GELU_ERF = """
  %half = arith.constant 0.5 : T
  %one = arith.constant 1.0 : T
  %root = arith.constant 1.41421354 : T
  %scaled = arith.divf %x, %root : T
  %erf = math.erf %scaled : T
  %gate = arith.addf %erf, %one : T
  %halved = arith.mulf %gate, %half : T
  %r = arith.mulf %x, %halved : T"""


class Value(NamedTuple):
    name: str
    shape: tuple
    element: str

    @property
    def type(self):
        return f"tensor<{''.join(f'{size}x' for size in self.shape)}{self.element}>"


def _loops(count):
    return ", ".join(f"d{axis}" for axis in range(count))


def _maps(count, results):
    return ", ".join(f"affine_map<({_loops(count)}) -> ({result})>" for result in results)


def _listed(values):
    return f"{', '.join(x.name for x in values)} : {', '.join(x.type for x in values)}"


class Program:
    def __init__(self, target):
        self.target, self.lines, self.parameters, self.arguments = target, [], [], []

    def _value(self, x):
        if isinstance(x, Value):
            return x
        self.parameters.append(Value(f"%arg{len(self.arguments)}", x.shape, ELEMENTS[x.dtype]))
        self.arguments.append(x)
        return self.parameters[-1]

    def _emit(self, text, shape, element):
        value = Value(f"%v{len(self.lines)}", tuple(shape), element)
        self.lines.append(f"{value.name} = {text.replace('RESULT', value.type)}")
        return value

    def _zeros(self, shape, element, over=None):
        out = (
            self._emit("tensor.empty() : RESULT", shape, element)
            if over is None
            else self._value(over)
        )
        zero = self._emit(f"arith.constant 0.0 : {element}", (), element)
        fill = f"linalg.fill ins({zero.name} : {element}) outs({_listed([out])}) -> RESULT"
        return self._emit(fill, shape, element)

    def matmul(self, a, b, element="f32", over=None):
        """`over` is what the result's buffer holds before it is zeroed."""
        a, b = self._value(a), self._value(b)
        out = self._zeros((a.shape[0], b.shape[1]), element, over)
        text = f"linalg.matmul ins({_listed([a, b])}) outs({_listed([out])}) -> RESULT"
        return self._emit(text, out.shape, element)

    def contract(self, a_axes, b_axes, axes, a, b, element="f32"):
        a, b = self._value(a), self._value(b)
        sizes = dict(zip(f"{a_axes}, {b_axes}".split(", "), a.shape + b.shape, strict=True))
        out = self._zeros([sizes[axis] for axis in axes.split(", ")], element)
        maps = _maps(len(sizes), (a_axes, b_axes, axes))
        operands = f"ins({_listed([a, b])}) outs({_listed([out])})"
        text = f"linalg.contract indexing_maps = [{maps}] {operands} -> RESULT"
        return self._emit(text, out.shape, element)

    def _generic(self, body, ins, maps, out):
        rank, body = len(ins[0].shape), body.replace(": T", f": {ins[0].element}")
        kinds = ", ".join(['"parallel"' if out.shape else '"reduction"'] * rank)
        block = ", ".join(f"%{n}: {x.element}" for n, x in zip("xyz", [*ins, out], strict=False))
        text = (
            f"linalg.generic {{indexing_maps = [{_maps(rank, maps)}], iterator_types = [{kinds}]}}"
            f" ins({_listed(ins)}) outs({_listed([out])}) {{\n^bb0({block}):\n"
            f"{body}\nlinalg.yield %r : {out.element}\n}} -> RESULT"
        )
        return self._emit(text, out.shape, out.element)

    def map(self, body, x, y=None, element=None):
        """The body takes %x and %y, of type T, to %r. `y` may be a pair of it and its axes."""
        ins = [self._value(x)]
        maps = [_loops(len(ins[0].shape))] * (2 if y is None else 3)
        if type(y) is tuple:
            y, maps[1] = y
        ins += [] if y is None else [self._value(y)]
        out = self._emit("tensor.empty() : RESULT", ins[0].shape, element or ins[0].element)
        return self._generic(body, ins, maps, out)

    def cast(self, x, element):
        x = self._value(x)
        if x.element == element:
            return x
        wider = np.dtype(DTYPES[element]).itemsize > np.dtype(DTYPES[x.element]).itemsize
        op = "arith.extf" if wider else "arith.truncf"
        return self.map(f"%r = {op} %x : T to {element}", x, element=element)

    def amax(self, x):
        body = "%size = math.absf %x : T \n %r = arith.maximumf %size, %y : T"
        return self._generic(body, [x], [_loops(len(x.shape)), ""], self._zeros((), x.element))

    def run(self, *results):
        parameters = ", ".join(f"{x.name}: {x.type}" for x in self.parameters)
        body = "\n".join([*self.lines, f"return {_listed(results)}"])
        types = ", ".join(x.type for x in results)
        function = ml.compile(
            f"func.func @main({parameters}) -> ({types}) {{\n{body}\n}}", self.target
        )
        values = function(*self.arguments)
        self.report, self.counters = function.report, function.counters()
        self.absorbed = {name for record in self.report for name in record.absorbed}
        return values
