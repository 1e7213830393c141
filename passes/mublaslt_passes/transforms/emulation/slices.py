"""Operands cut into narrow slices, and the products of those slices.

With A = a0 + a1 + ... and B = b0 + b1 + ..., the terms ai @ bj with i + j = g are of one size, and
form group g. A's slices lie along K in reverse and B's in order, so a whole group is one product
of two contiguous ranges.
"""

from __future__ import annotations

from collections.abc import Callable

from mublaslt_passes.ir.control import Control
from mublaslt_passes.ir.scalars import Scalar
from mublaslt_passes.ir.snippet import Array, Loop
from mublaslt_passes.target.decomposition.operands import Operands
from mublaslt_passes.target.decomposition.product import Route, layout_attributes

# Rows of this many elements start on 16 bytes in every type, which fast library kernels need.
_ALIGNMENT = 16

Cut = Callable[[Loop, str, Callable[[Array], Scalar], Scalar], Scalar]
"""One element of a slice, from the operand's name, a reader of arrays and the slice's number."""


class Slices:
    def __init__(
        self, control: Control, operands: Operands, route: Route, count: Scalar | int, cut: Cut
    ) -> None:
        self.control, self.code, self.operands, self.route = control, control.code, operands, route
        self.code.sizes["slice"] = count if isinstance(count, int) else count.name
        self._padded = {
            "k": self._pad("k", max(_ALIGNMENT, route.support.multiple)),
            "n": self._pad("n", route.support.multiple),
        }
        self.axes = (*operands.batch, "m", self._padded["n"])
        self.count, self.width = control.size("slice"), control.size(self._padded["k"])
        self._a, self._b = (self._cut(name, cut) for name in "ab")

    def _pad(self, axis: str, multiple: int) -> str:
        """The name of the axis once it is padded to `multiple`."""
        size, padded = self.code.sizes[axis], f"{axis}_padded"
        if multiple == 1 or (isinstance(size, int) and size % multiple == 0):
            return axis
        if isinstance(size, int):
            self.code.sizes[padded] = size + -size % multiple
        else:
            blocks = (self.control.size(axis) + (multiple - 1)).apply("arith.divui", multiple)
            self.code.sizes[padded] = (blocks * multiple).name
        return padded

    def _cut(self, name: str, cut: Cut) -> Array:
        source = self.operands.matrix(name)
        axes = list(source.axes)
        # Libraries that take int8 in other layouts are many times slower on them.
        if self.route.signature.a == "i8":
            axes.sort(key=lambda axis: axis == "k")
        padded = {axis: to for axis, to in self._padded.items() if axis in axes and to != axis}
        axes.insert(axes.index("k"), "slice")

        def element(loop: Loop) -> Scalar:
            number = loop.index("slice")
            if name == "a":
                number = self.control.size("slice", loop).apply("arith.subi", number + 1)
            if not padded:
                return cut(loop, name, loop.read, number)
            inside = {
                axis: loop.index(to).compare("ult", self.control.size(axis, loop))
                for axis, to in padded.items()
            }
            at = {axis: loop.index(to).where(inside[axis], 0) for axis, to in padded.items()}
            value = cut(loop, name, lambda array: loop.gather(array, at), number)
            for condition in inside.values():
                value = value.where(condition, 0)
            return value

        out = self.code.empty(
            self.route.signature.a, [padded.get(a, a) for a in axes], source.broadcast
        )
        return self.control.join(self.code.compute(out, element), "slice", "ks")

    def length(self, group: Scalar) -> Scalar:
        return (group + 1) * self.width

    def multiply(
        self, group: Scalar, start: Scalar, length: Scalar, out: Array, adds: bool
    ) -> Array:
        """Writes, or adds to `out`, the `length` terms of `group` that begin at `start`."""
        skipped = self.count.apply("arith.subi", group + 1) * self.width
        a = self.control.window(self._a, "ks", skipped + start, length, "k")
        b = self.control.window(self._b, "ks", start, length, "k")
        attributes = layout_attributes("a", a, ("m", "k"), self.operands.batch)
        attributes += layout_attributes("b", b, ("k", self._padded["n"]), self.operands.batch)
        inputs = f"ins({a.name}, {b.name} : {a.type}, {b.type})" + f" c({out})" * adds
        return self.code.into(
            out, f"mublaslt.matmul {inputs} outs({out}) {{{', '.join(attributes)}}}"
        )

    def in_chunks(
        self, group: Scalar, chunk: int, total: Array, add: Callable[[Scalar, Scalar, Array], Array]
    ) -> Array:
        """Has `add` take each run of at most `chunk` terms of `group`, by its start and length."""
        end = self.length(group)

        def step(start: Scalar, carried: Array) -> Array:
            return add(start, end.apply("arith.subi", start).apply("arith.minui", chunk), carried)

        return self.control.repeat(end, chunk, total, step)

    def cropped(self, product: Array) -> Array:
        if self._padded["n"] == "n":
            return product
        zero = self.control.host.number(0, "index")
        return self.control.window(product, self._padded["n"], zero, self.control.size("n"), "n")
