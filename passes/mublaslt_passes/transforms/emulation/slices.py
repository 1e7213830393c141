"""Operands cut into narrow slices, and the products of those slices.

With A = a0 + a1 + ... and B = b0 + b1 + ..., the terms ai @ bj with i + j = g are of one size, and
form group g. A's slices lie along K in reverse and B's in order, so a whole group is one product
of two contiguous ranges.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mublaslt_passes.ir.builder.control import repeat
from mublaslt_passes.ir.builder.scalars import Scalar, literal
from mublaslt_passes.ir.builder.snippet import Array, Loop, Snippet, matmul
from mublaslt_passes.target.decomposition.operands import Operands
from mublaslt_passes.target.decomposition.product import Route, layouts

# Rows of this many elements start on 16 bytes in every type, which fast library kernels need.
_ALIGNMENT = 16

Cut = Callable[[str, Callable[[Array], Scalar], Scalar], Scalar]
"""One element of a slice, from the operand's name, a reader of arrays and the slice's number."""


def largest(
    code: Snippet, of_type: str, axes: Sequence[str], term: Callable[[Loop], Scalar]
) -> Array:
    """The largest of a term that is never negative, by rows first."""
    rows = code.maxima(code.zeros(of_type, axes[:-1]), axes[-1:], term)
    return code.maxima(code.zeros(of_type, ()), axes[:-1], lambda loop: loop.read(rows))


def is_extreme(size: Scalar, least: float, most: float) -> Scalar:
    """Whether a magnitude is NaN, or lies outside the range and is not zero."""
    return size.compare("olt", least) & size.compare("one", 0) | size.compare("ugt", most)


class Slices:
    def __init__(
        self, code: Snippet, operands: Operands, route: Route, count: Scalar | int, cut: Cut
    ) -> None:
        self.code, self.operands, self.route = code, operands, route
        self.code.sizes["slice"] = count if isinstance(count, int) else count.value
        self._padded = {
            "k": self._pad("k", max(_ALIGNMENT, route.support.multiple)),
            "n": self._pad("n", route.support.multiple),
        }
        self.axes = (*operands.batch, "m", self._padded["n"])
        self.count, self.width = code.size("slice"), code.size(self._padded["k"])
        self._a, self._b = (self._cut(name, cut) for name in "ab")

    def _pad(self, axis: str, multiple: int) -> str:
        """The name of the axis once it is padded to `multiple`."""
        size, padded = self.code.sizes[axis], f"{axis}_padded"
        if multiple == 1 or (isinstance(size, int) and size % multiple == 0):
            return axis
        if isinstance(size, int):
            self.code.sizes[padded] = size + -size % multiple
        else:
            blocks = (self.code.size(axis) + (multiple - 1)) // multiple
            self.code.sizes[padded] = (blocks * multiple).value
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
                number = self.code.size("slice") - (number + 1)
            if not padded:
                return cut(name, loop.read, number)
            inside = {
                axis: loop.index(to).compare("ult", self.code.size(axis))
                for axis, to in padded.items()
            }
            at = {axis: loop.index(to).where(inside[axis], 0) for axis, to in padded.items()}
            value = cut(name, lambda array: loop.gather(array, at), number)
            for condition in inside.values():
                value = value.where(condition, 0)
            return value

        out = self.code.empty(
            self.route.signature.a, [padded.get(a, a) for a in axes], source.broadcast
        )
        return self.code.compute(out, element).joined("slice", "ks")

    def length(self, group: Scalar) -> Scalar:
        return (group + 1) * self.width

    def multiply(
        self, group: Scalar, start: Scalar, length: Scalar, out: Array, adds: bool
    ) -> Array:
        """Writes, or adds to `out`, the `length` terms of `group` that begin at `start`."""
        skipped = (self.count - (group + 1)) * self.width
        a = self.code.window(self._a, "ks", skipped + start, length, "k")
        b = self.code.window(self._b, "ks", start, length, "k")
        keywords = layouts(a, b, self.operands.batch, self._padded["n"])
        return matmul(a, b, out, c=out.value if adds else None, **keywords)

    def in_chunks(
        self, group: Scalar, chunk: int, total: Array, add: Callable[[Scalar, Scalar, Array], Array]
    ) -> Array:
        """Has `add` take each run of at most `chunk` terms of `group`, by its start and length."""
        end = self.length(group)

        def step(start: Scalar, carried: Array) -> Array:
            return add(start, (end - start).apply("arith.minui", chunk), carried)

        return repeat(self.code, end, chunk, total, step)

    def cropped(self, product: Array) -> Array:
        if self._padded["n"] == "n":
            return product
        zero = literal(0)
        return self.code.window(product, self._padded["n"], zero, self.code.size("n"), "n")
