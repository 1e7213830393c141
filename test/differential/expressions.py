"""Elementwise arithmetic, spelled as one generic, as many, or as named ops."""

from dataclasses import dataclass

import numpy as np

from . import bounds
from .bounds import DTYPES, Bounded
from .builder import Array, Axis, aligned, literal, shape

NAMED_OPS = {
    "arith.addf": "add",
    "arith.subf": "sub",
    "arith.mulf": "mul",
    "arith.divf": "div",
    "arith.maximumf": "max",
    "arith.minimumf": "min",
    "arith.negf": "negf",
    "arith.addi": "add",
    "arith.muli": "mul",
    "math.erf": "erf",
    "math.tanh": "tanh",
    "math.exp": "exp",
    "math.absf": "abs",
}
EXTREMES = {"maximumf": np.maximum, "minimumf": np.minimum, "maxnumf": np.fmax, "maxsi": np.maximum}


@dataclass(eq=False)
class Term:
    """An array, a scalar from outside the body, or an op on terms (`text`, with {} for each)."""

    space: "Space"
    element: str
    value: Bounded
    array: Array | None = None
    text: str = ""
    operands: tuple = ()

    def __add__(self, other):
        return self.space.arithmetic("add", self, other)

    def __sub__(self, other):
        return self.space.arithmetic("sub", self, other)

    def __mul__(self, other):
        return self.space.arithmetic("mul", self, other)

    def __truediv__(self, other):
        return self.space.arithmetic("div", self, other)

    def __neg__(self):
        if bounds.is_integer(self.element):
            return self * -1
        op = "complex.neg" if bounds.is_complex(self.element) else "arith.negf"
        return self.space.apply(op, bounds.negate(self.value), self)


class Space:
    """Terms over one iteration space."""

    def __init__(self, builder, axes, grain=None):
        self.builder, self.axes, self.choose = builder, tuple(axes), builder.choose
        # One op in `grain` ends a generic.
        self.grain = grain or self.choose.pick((1000, 1000, 1, 3))

    def read(self, array):
        return Term(self, array.element, aligned(array.value, array.axes, self.axes), array)

    def argument(self, element, axes, finite=False):
        """A new argument along `axes`, sometimes with unit axes or broadcast beforehand."""
        builder, form = self.builder, self.choose.pick(("plain", "plain", "units", "broadcast"))
        if form == "units":
            axes = tuple(axis if axis in axes else Axis(1) for axis in self.axes)
        array = builder.argument(element, axes, builder.data(element, shape(axes), finite))
        if form == "broadcast" and axes != self.axes:
            array = builder.arranged(array, self.axes)
        return self.read(array)

    def constant(self, number, element, stands_for=None):
        """A rounded constant may be read as the number that it `stands_for`."""
        builder = self.builder
        stored = bounds.widen(np.array(number).astype(DTYPES[element]))
        doubt = max(abs(stored - number), abs(stored - (stands_for or number)))
        value = Bounded(stored, np.array(doubt if builder.numerics != "strict" else 0.0))
        if bounds.is_integer(element):
            value = Bounded.exact(stored)
        value = aligned(value, (), self.axes)
        form = self.choose.weighted({"scalar": 6, "f64": 1, "rank 0": 1, "splat": 1, "fill": 1})
        real = element in ("f32", "f16", "bf16")
        if form == "f64" and real:
            wide = Term(self, "f64", value, text=builder.constant(number, "f64"))
            return Term(
                self, element, value, None, f"arith.truncf {{}} : f64 to {element}", (wide,)
            )
        if form == "fill":
            return Term(self, element, value, builder.filled(stored, element, self.axes))
        if form in ("rank 0", "splat") and real and builder.kind == "tensor":
            static = form == "splat" and not any(axis.dynamic for axis in self.axes)
            axes = self.axes if static else ()
            type_ = builder.type_of(element, axes)
            name = builder.emit(f"arith.constant dense<{literal(number, element)}> : {type_}")
            return Term(self, element, value, Array(name, element, axes, value))
        return Term(self, element, value, text=builder.constant(number, element))

    def factor(self, element, numbers=None):
        """A scalar that is known at compile time, or only at run time."""
        usual = (2, -1, 3, 0, 1) if bounds.is_integer(element) else (0.5, -1.5, 0.3, 2, 1, 0, -1)
        number = self.choose.pick(numbers or usual)
        if bounds.is_complex(element):
            number = complex(number, self.choose.pick((0, 0.75)))
        form = self.choose.weighted({"constant": 4, "rank 0": 1, "scalar": 1})
        if form == "rank 0":
            return self.read(self.builder.argument(element, (), np.array(number, DTYPES[element])))
        if form == "scalar" and element in ("f32", "f64", "i32"):
            value = aligned(Bounded.exact(DTYPES[element](number)), (), self.axes)
            return Term(self, element, value, text=self.builder.scalar_argument(element, number))
        return self.constant(number, element)

    def term(self, x, element):
        return x if isinstance(x, Term) else self.constant(x, element)

    def apply(self, op, value, *operands, element=None, types=None):
        element = element or operands[-1].element
        text = f"{op} {', '.join('{}' for _ in operands)} : {types or operands[-1].element}"
        term = Term(self, element, value, None, text, operands)
        if element != "i1" and self.choose.one_in(self.grain):
            self.store(term)
        return term

    def _rounded(self, value, element):
        # Quantising is the point of FP8, so no level of numerics may drop it.
        kept = self.builder.numerics == "strict" or element.startswith("f8")
        return bounds.rounded(value, element, kept)

    def arithmetic(self, name, x, y):
        element, y = x.element, self.term(y, x.element)
        unit = bounds.roundoff(element)
        if self.builder.numerics == "strict" and bounds.width(element) <= 2:
            unit = 0
        if not bounds.is_integer(element):
            unit += 2 * self.builder.library.early_rounding
        if name == "mul" and bounds.is_integer(element):
            # f64 would round the product of two large sums before it wraps.
            wide = x.value.centre.astype(np.int64) * y.value.centre.astype(np.int64)
            value = Bounded.exact(wide.astype(DTYPES[element]))
        elif name == "mul":
            value = bounds.multiply(x.value, y.value)
        elif name == "div":
            value = bounds.divide(x.value, y.value, unit)
        else:
            value = bounds.add(x.value, y.value if name == "add" else bounds.negate(y.value), unit)
        if name in ("add", "mul") and self.choose.one_in(2):
            x, y = y, x
        return self.apply(arithmetic_op(name, element), self._rounded(value, element), x, y)

    def extreme(self, name, x, y):
        y = self.term(y, x.element)
        value = bounds.monotonic(EXTREMES[name], x.value, y.value)
        return self.apply(f"arith.{name}", value, *self.choose.shuffled((x, y)))

    def function(self, name, x):
        approximation = self.builder.library.tanh_error * (name == "tanh" and x.element != "f64")
        value = self._rounded(
            bounds.transcendental(name, x.value, x.element, approximation), x.element
        )
        return self.apply(f"math.{name}", value, x)

    def magnitude(self, x):
        return self.apply("math.absf", Bounded(np.abs(x.value.centre), x.value.radius), x)

    def conjugate(self, x):
        return self.apply("complex.conj", Bounded(np.conj(x.value.centre), x.value.radius), x)

    def cube(self, x):
        if self.choose.one_in(2):
            return x * x * x
        value = x.value
        for _ in range(2):
            value = bounds.rounded(bounds.multiply(value, x.value), x.element, False)
        three = Term(self, "i64", None, text=self.builder.emit("arith.constant 3 : i64"))
        return self.apply(
            "math.fpowi", value, x, three, element=x.element, types=f"{x.element}, i64"
        )

    def where(self, predicate, left, right, x, y):
        right, x, y = (self.term(term, left.element) for term in (right, x, y))
        truth = bounds.compare(predicate, left.value, right.value)
        condition = self.apply(f"arith.cmpf {predicate},", truth, left, right, element="i1")
        return self.apply("arith.select", bounds.select(truth, x.value, y.value), condition, x, y)

    def cast(self, x, element):
        if x.element == element:
            return x
        op = cast_op(x.element, element)
        value = x.value if op == "arith.extf" else self._rounded(x.value, element)
        return self.apply(op, value, x, element=element, types=f"{x.element} to {element}")

    def store(self, term, into=None):
        """The term as an array over the whole space."""
        if term.array is None:
            out = into or self.builder.empty(term.element, self.axes)
            term.array = self._named(term, out) or self._generic(term, out)
        if term.array.axes != self.axes:
            return self.builder.arranged(term.array, self.axes)
        return term.array

    def _named(self, term, out):
        op = term.text.split(" ")[0]
        arrays = [operand.array for operand in term.operands]
        whole = all(array is not None and array.axes == self.axes for array in arrays)
        if op not in NAMED_OPS or not whole or not self.choose.one_in(2):
            return None
        ins, name = f"ins({self.builder.operands(arrays)}) OUTS", NAMED_OPS[op]
        form = self.choose.pick(("named", "elementwise", "map"))
        if form == "map":
            return self.builder.into(out, f"linalg.map {{ {op} }} {ins}", term.value, False)
        if form == "elementwise" and name not in ("max", "min"):
            name = f"elementwise kind=#linalg.elementwise_kind<{name}>"
        return self.builder.into(out, f"linalg.{name} {ins}", term.value)

    def _generic(self, root, out):
        ins, body, names = [], [], {}

        def visit(term):
            if term in names:
                return names[term]
            if term.array is not None:
                names[term] = f"%in{len(ins)}"
                ins.append((term.array, term.array.axes))
            elif not term.operands:
                names[term] = term.text
            else:
                text = term.text.format(*map(visit, term.operands))
                names[term] = self.builder.name()
                body.append(f"{names[term]} = {text}")
            return names[term]

        body.append(f"linalg.yield {visit(root)} : {root.element}")
        loops = self.choose.shuffled(self.axes) if self.choose.one_in(8) else self.axes
        return self.builder.generic(loops, ins, out, body, root.value)


def arithmetic_op(name, element):
    if bounds.is_complex(element):
        return f"complex.{name}"
    return f"arith.{name}{'i' if bounds.is_integer(element) else 'f'}"


def cast_op(source, target):
    wider = bounds.width(target) > bounds.width(source)
    if not bounds.is_integer(source):
        return "arith.extf" if wider else "arith.truncf"
    if not bounds.is_integer(target):
        return "arith.sitofp"
    return "arith.extsi" if wider else "arith.trunci"
