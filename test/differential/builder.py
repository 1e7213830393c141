"""Writes a function's text, and evaluates it as it goes."""

import math
import re
from dataclasses import dataclass

import numpy as np

from . import bounds, long_axis
from .bounds import DTYPES, Bounded

SIZES = (2, 3, 5, 4, 7, 1, 8, 6, 1, 16, 17, 33)


@dataclass(frozen=True)
class Library:
    """The errors that a library adds of its own, as docs/targets.md lists them."""

    tanh_error: float = 0
    early_rounding: float = 0
    sum_rounding: float = 0


@dataclass(frozen=True, eq=False)
class Axis:
    """Axes of equal size are still distinct."""

    size: int
    dynamic: bool = False


@dataclass(frozen=True, eq=False)
class Array:
    name: str
    element: str
    axes: tuple
    value: Bounded
    layout: str = ""


def shape(axes):
    return tuple(axis.size for axis in axes)


def aligned(value, axes, loops):
    """`value`, which has `axes`, as seen from each point of `loops`."""
    present = [axis for axis in loops if axis in axes]
    order = [axes.index(axis) for axis in present]
    order += [index for index in range(len(axes)) if index not in order]
    sizes = [axis.size if axis in axes else 1 for axis in loops]
    return value.view(lambda x: np.broadcast_to(x.transpose(order).reshape(sizes), shape(loops)))


def affine_map(loops, axes):
    """An axis that is no loop has size 1, and is indexed by 0."""
    results = (f"d{loops.index(axis)}" if axis in loops else "0" for axis in axes)
    return (
        f"affine_map<({', '.join(f'd{i}' for i in range(len(loops)))}) -> ({', '.join(results)})>"
    )


def literal(number, element):
    if bounds.is_integer(element):
        return str(int(number))
    stored = np.array(number).astype(DTYPES[element])
    if not np.isfinite(float(stored)):
        return "0x" + stored.tobytes()[::-1].hex().upper()
    return f"{float(stored):.17e}"


class Builder:
    def __init__(self, choose, library):
        self.choose, self.library = choose, library
        self.is_long = long_axis.draws_long_axis(choose)
        # The long axis, once it is drawn, and the largest size that it leaves another.
        self.long_axis, self.long_role, self._room = None, "", math.inf
        self.small_integers = self.is_long
        self.kind = "memref" if choose.one_in(6) else "tensor"
        self.numerics = "strict" if choose.one_in(6) else "default"
        self.dynamic = choose.one_in(4)
        # One NaN or one empty axis would hide all the terms of a long sum.
        self.special_data = choose.one_in(5) and not self.is_long
        self.may_be_empty = choose.one_in(12) and not self.is_long
        self.common_size = choose.pick(SIZES[:7]) if choose.one_in(4) and not self.is_long else None
        self.random = np.random.default_rng(choose.below(1000))
        self.lines, self.parameters, self.arguments, self.results = [], [], [], []
        self.contractions = 0
        self.in_place = {}
        self.arrays = []
        self._fills = {}
        self._names = 0

    def name(self):
        self._names += 1
        return f"%v{self._names}"

    def emit(self, text):
        name = self.name()
        self.lines.append(f"{name} = {text}")
        return name

    def axis(self, largest=33):
        sizes = [size for size in SIZES if size <= min(largest, self._room)]
        size = self.common_size or self.choose.pick(sizes)
        if largest == 33 and self._room >= 130 and not self.common_size and self.choose.one_in(16):
            size = self.choose.pick((64, 67, 130))
        if self.may_be_empty and self.choose.one_in(4):
            size = 0
        return Axis(size, self.dynamic and not self.choose.one_in(3))

    def product_axes(self, roles, largest):
        """The axes of the program's first product. Each role is a letter: b, m, n or k."""
        if not self.is_long:
            return tuple(self.axis(size) for size in largest)
        choose = self.choose
        long = choose.weighted({i: long_axis.ROLE_WEIGHTS[role] for i, role in enumerate(roles)})
        self.long_role = roles[long]
        self.long_axis = Axis(long_axis.draw_length(choose), self.dynamic or choose.one_in(4))
        self._room = long_axis.room_beside(self.long_role, self.long_axis.size)
        axes = {long: self.long_axis}
        for index in choose.shuffled(i for i in range(len(roles)) if i != long):
            axes[index] = self.axis(largest[index])
            self._room //= axes[index].size
        self._room = max(self._room, 2)
        return tuple(axes[index] for index in range(len(roles)))

    def affords(self, axes):
        """Whether an array with `axes` keeps the program cheap."""
        return not self.is_long or math.prod(shape(axes)) <= long_axis.MOST_ELEMENTS

    def type(self, array):
        return self.type_of(array.element, array.axes, array.layout)

    def type_of(self, element, axes, layout=""):
        sizes = "".join("?x" if axis.dynamic else f"{axis.size}x" for axis in axes)
        return f"{self.kind}<{sizes}{element}{layout}>"

    def operands(self, arrays):
        names, types = (x.name for x in arrays), (self.type(x) for x in arrays)
        return f"{', '.join(names)} : {', '.join(types)}"

    def define(self, name, element, axes, value, layout=""):
        self.arrays.append(Array(name, element, tuple(axes), value, layout))
        return self.arrays[-1]

    def data(self, element, sizes, finite=False):
        if self.small_integers:
            values = long_axis.SMALL_INTEGERS
            if bounds.is_complex(element):
                values = np.add.outer(values, 1j * values).ravel()
            picks = self.random.integers(values.size, size=sizes, dtype=np.uint8)
            return np.asarray(values.astype(DTYPES[element])[picks])
        if bounds.is_integer(element):
            return self.random.integers(-128, 128, sizes).astype(DTYPES[element])
        data = np.asarray(self.random.standard_normal(sizes))
        if bounds.is_complex(element):
            data = data + 1j * self.random.standard_normal(sizes)
        elif self.special_data and not finite and data.size and self.random.random() < 0.5:
            for _ in range(2):
                special = self.random.choice([np.nan, np.inf, -np.inf, 0.0])
                data.flat[self.random.integers(data.size)] = special
        return np.asarray(data).astype(DTYPES[element])

    def argument(self, element, axes, data=None):
        data = self.data(element, shape(axes)) if data is None else data
        name = f"%arg{len(self.arguments)}"
        self.parameters.append(f"{name}: {self.type_of(element, axes)}")
        self.arguments.append(self._stored(data))
        return self.define(name, element, axes, Bounded.exact(data))

    def sparse_argument(self, element, axes, count):
        """Zero but for `count` places along the long axis."""
        kept = np.zeros(self.long_axis.size, bool)
        kept[long_axis.landmarks(self.random, kept.size, count)] = True
        data = self.data(element, shape(axes))
        np.moveaxis(data, axes.index(self.long_axis), 0)[~kept] = 0
        return self.argument(element, axes, data)

    def scalar_argument(self, element, number):
        name = f"%arg{len(self.arguments)}"
        self.parameters.append(f"{name}: {element}")
        self.arguments.append(DTYPES[element](number))
        return name

    def _stored(self, data):
        """The same values, sometimes transposed, padded, spaced out or reversed in memory."""
        if not data.ndim or not self.choose.one_in(4):
            return data
        order = self.choose.shuffled(range(data.ndim))
        steps = [self.choose.pick((1, 1, 1, 1, 2, -1)) for _ in order]
        start = self.choose.below(2)
        sizes = [data.shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
        if math.prod(size + start for size in sizes) > 8 * long_axis.MOST_ELEMENTS:
            return data
        poison = 99 if data.dtype.kind == "i" else np.nan
        view = np.full([size + start for size in sizes], poison, data.dtype)
        view = view[(slice(start, None),) * data.ndim][tuple(slice(None, None, s) for s in steps)]
        view = view.transpose(np.argsort(order))
        view[...] = data
        return view

    def constant(self, number, element):
        if bounds.is_complex(element):
            part = element[8:-1]
            real, imag = (f"{literal(x, part)} : {part}" for x in (number.real, number.imag))
            return self.emit(f"complex.constant [{real}, {imag}] : {element}")
        return self.emit(f"arith.constant {literal(number, element)} : {element}")

    def extent(self, axis):
        if not axis.dynamic:
            return str(axis.size)
        holders = [array for array in self.arrays if axis in array.axes]
        if not holders:
            holders = [self.argument("f32", (axis,))]
        holder = self.choose.pick((holders[0], holders[-1]))
        index = self.emit(f"arith.constant {holder.axes.index(axis)} : index")
        return self.emit(f"{self.kind}.dim {holder.name}, {index} : {self.type(holder)}")

    def empty(self, element, axes):
        extents = ", ".join(self.extent(axis) for axis in axes if axis.dynamic)
        op = "tensor.empty" if self.kind == "tensor" else "memref.alloc"
        return Array(
            self.emit(f"{op}({extents}) : {self.type_of(element, axes)}"), element, axes, None
        )

    def into(self, out, text, value, arrow=True):
        """Emits a destination-style op. In `text`, OUTS stands for its destination."""
        text = text.replace("OUTS", f"outs({self.operands([out])})")
        if self.kind == "memref":
            self.lines.append(text)
            return self.define(out.name, out.element, out.axes, value)
        name = self.emit(f"{text} -> {self.type(out)}" if arrow else text)
        return self.define(name, out.element, out.axes, value)

    def is_scratch(self, buffer, live):
        """Whether `buffer` is ours, and may be overwritten while `live` and the results last."""
        kept = {self._owner(x.name) for x in (live, *self.results)}
        owned = self.kind == "memref" and not buffer.name.startswith("%arg")
        return owned and self._owner(buffer.name) == buffer.name and buffer.name not in kept

    def _owner(self, name):
        """The buffer that `name` is a view of."""
        text = next((line for line in self.lines if line.startswith(f"{name} = memref.")), "")
        source = re.match(r"\S+ = memref\.\w+ (%\w+)", text)
        return self._owner(source[1]) if source else name

    def filled(self, number, element, axes):
        """On tensors, one fill may serve several ops, as it does after CSE."""
        shared = self._fills.get((float(np.real(number)), element, axes))
        if shared in self.arrays and self.kind == "tensor" and not bounds.is_complex(element):
            return shared
        self._fills[float(np.real(number)), element, axes] = fill = self._fill(
            number, element, axes
        )
        return fill

    def _fill(self, number, element, axes):
        value = Bounded.exact(np.full(shape(axes), number, DTYPES[element]))
        scalar = self.constant(number, element)
        return self.into(
            self.empty(element, axes), f"linalg.fill ins({scalar} : {element}) OUTS", value
        )

    def generic(self, loops, ins, out, body, value):
        """`ins` pairs each array with the loops that index it. The body reads %inN and %out."""
        maps = [affine_map(loops, axes) for _, axes in ins] + [affine_map(loops, out.axes)]
        kinds = ", ".join('"parallel"' if axis in out.axes else '"reduction"' for axis in loops)
        inputs = f"ins({self.operands([x for x, _ in ins])})" if ins else ""
        block = [f"%in{i}: {x.element}" for i, (x, _) in enumerate(ins)] + [f"%out: {out.element}"]
        text = (
            f"linalg.generic {{indexing_maps = [{', '.join(maps)}], iterator_types = [{kinds}]}}"
            f" {inputs} OUTS {{\n  ^bb0({', '.join(block)}):\n    " + "\n    ".join(body) + "\n  }"
        )
        return self.into(out, text, value)

    def arranged(self, x, axes):
        """A copy of `x`, transposed or broadcast to `axes`."""
        out, value = self.empty(x.element, axes), aligned(x.value, x.axes, axes)
        kept = tuple(axis for axis in axes if axis in x.axes)
        ins = f"ins({self.operands([x])}) OUTS"
        named = not self.choose.one_in(3)
        if named and axes == x.axes:
            return self.into(out, f"linalg.copy {ins}", value)
        if named and len(kept) == len(axes) == len(x.axes):
            order = [x.axes.index(axis) for axis in axes]
            return self.into(out, f"linalg.transpose {ins} permutation = {order}", value, False)
        if named and kept == x.axes:
            added = [index for index, axis in enumerate(axes) if axis not in kept]
            return self.into(out, f"linalg.broadcast {ins} dimensions = {added}", value, False)
        return self.generic(axes, [(x, x.axes)], out, [f"linalg.yield %in0 : {x.element}"], value)

    def packed(self, x):
        return self.arranged(x, x.axes) if x.layout else x

    def collapsed(self, x, first, axis=None):
        """Merges axes `first` and `first + 1`."""
        x = self.packed(x)
        pair = x.axes[first : first + 2]
        axis = axis or Axis(math.prod(shape(pair)), any(part.dynamic for part in pair))
        axes = (*x.axes[:first], axis, *x.axes[first + 2 :])
        text = f"{self.kind}.collapse_shape {x.name} {_groups(len(axes), first)}"
        return self._reshaped(text, x, axes)

    def expanded(self, x, first, pair):
        """Splits axis `first` into `pair`."""
        x = self.packed(x)
        axes = (*x.axes[:first], *pair, *x.axes[first + 1 :])
        extents = ", ".join(self.extent(axis) for axis in axes)
        text = f"{self.kind}.expand_shape {x.name} {_groups(len(x.axes), first)}"
        return self._reshaped(f"{text} output_shape [{extents}]", x, axes)

    def _reshaped(self, text, x, axes):
        name = self.emit(f"{text} : {self.type(x)} into {self.type_of(x.element, axes)}")
        return self.define(name, x.element, axes, x.value.view(lambda v: v.reshape(shape(axes))))

    def sliced(self, x, axes, starts, steps):
        x = self.packed(x)
        extents = ", ".join(self.extent(axis) for axis in axes)
        op, layout = "tensor.extract_slice", ""
        if self.kind == "memref":
            op, layout = "memref.subview", _subview_layout(x.axes, starts, steps)
        result = self.type_of(x.element, axes, layout)
        name = self.emit(f"{op} {x.name}{starts} [{extents}] {steps} : {self.type(x)} to {result}")
        window = tuple(
            slice(start, start + axis.size * step, step)
            for axis, start, step in zip(axes, starts, steps, strict=True)
        )
        return self.define(name, x.element, axes, x.value.view(lambda v: v[window]), layout)

    def returns(self, x):
        self.results.append(self.packed(x))

    def text(self):
        types = ", ".join(self.type(x) for x in self.results)
        lines = "".join(
            f"  {line}\n" for line in [*self.lines, f"return {self.operands(self.results)}"]
        )
        return f"func.func @main({', '.join(self.parameters)}) -> ({types}) {{\n{lines}}}\n"


def _groups(count, first):
    return [[i] if i < first else [i, i + 1] if i == first else [i + 1] for i in range(count)]


def _subview_layout(axes, starts, steps):
    strides = [
        math.prod(math.nan if axis.dynamic else axis.size for axis in axes[i + 1 :])
        for i in range(len(axes))
    ]
    offset = sum(start * stride for start, stride in zip(starts, strides, strict=True) if start)
    scaled = [stride * step for stride, step in zip(strides, steps, strict=True)]
    return f", strided<{scaled}, offset: {offset}>".replace("nan", "?")
