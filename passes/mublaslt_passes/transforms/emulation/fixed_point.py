"""f64 from exact products of small integers (the Ozaki scheme).

Each row of A and column of B is scaled by a power of two to below 1, and written in base 128 with
digits from -64 to 64. Those are exact in int8, f16 and bf16, and so are their sums.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from mublaslt_dialect.attributes import Emulation
from mublaslt_passes.ir.builder.control import on_host, repeat
from mublaslt_passes.ir.builder.scalars import Scalar, literal
from mublaslt_passes.ir.builder.snippet import Array, Loop, Snippet, matmul
from mublaslt_passes.ir.elements import FORMATS
from mublaslt_passes.target.decomposition.operands import Operands
from mublaslt_passes.target.decomposition.product import Route, layouts
from mublaslt_passes.transforms.emulation.slices import Slices, is_extreme, largest

_DIGIT_BITS = 7
# A product of digits is at most 2^12, so these many sum exactly, with a bit to spare.
_EXACT_TERMS = {"i32": 1 << 18, "f32": 1 << 11}
# With rows of at most this exponent, and this many bits, no scale leaves f64's normal range.
_EXPONENT_RANGE = 400
_MOST_BITS = 400
_DEFAULT_FIXED_BITS = 55
_DEFAULT_DYNAMIC_LIMIT = 111
_DYNAMIC_BASE_BITS = 56
# A floor under the magnitudes, so that no product of two that are not zero underflows in f32.
_MAGNITUDE_FLOOR = 2.0**-62
_F64 = FORMATS["f64"]


def least_slices(emulation: Emulation) -> int:
    """How many slices the best data needs."""
    is_fixed = emulation.mantissa_control == "fixed"
    dynamic = max(_DYNAMIC_BASE_BITS + emulation.mantissa_bit_offset, 1)
    return (bit_limit(emulation) if is_fixed else dynamic) // _DIGIT_BITS + 1


def bit_limit(emulation: Emulation) -> int:
    is_fixed = emulation.mantissa_control == "fixed"
    default = _DEFAULT_FIXED_BITS if is_fixed else _DEFAULT_DYNAMIC_LIMIT
    return min(emulation.max_mantissa_bits or default, _MOST_BITS)


def slices_for(bits: Scalar) -> Scalar:
    return bits // _DIGIT_BITS + 1


class FixedPoint:
    def __init__(self, code: Snippet, operands: Operands, emulation: Emulation) -> None:
        self.code, self.operands, self.emulation = code, operands, emulation
        self.maxima = {name: self._maxima(operands.matrix(name)) for name in "ab"}

    def _maxima(self, array: Array) -> Array:
        kept = [axis for axis in array.axes if axis != "k" and axis not in array.broadcast]
        zeros = self.code.zeros("f64", kept)
        return self.code.maxima(zeros, ["k"], lambda loop: abs(loop.read(array)))

    def _scaled(self, name: str, read: Callable[[Array], Scalar]) -> Scalar:
        exponent = _exponent_above(read(self.maxima[name]))
        return read(self.operands.matrix(name)) * _power_of_two(exponent * -1)

    def needed_bits(self, estimator: Route) -> Scalar:
        """An index, which is over the limit if fixed point cannot serve this data."""
        terms = [self._out_of_range(maxima) for maxima in self.maxima.values()]
        if self.emulation.mantissa_control == "dynamic":
            terms.append(self._cancellation(estimator))

        def bits(loop: Loop) -> Scalar:
            worst = functools.reduce(Scalar.__add__, (loop.read(term) for term in terms))
            count = literal(bit_limit(self.emulation), "i64")
            if self.emulation.mantissa_control == "dynamic":
                base = _DYNAMIC_BASE_BITS + self.emulation.mantissa_bit_offset
                count = (_exponent_above(worst) + base).at_least(1)
            return count.where(worst.compare("olt", 2.0**56), _MOST_BITS + 1)

        return on_host(self.code.map("i64", (), bits)).to("index")

    def _out_of_range(self, maxima: Array) -> Array:
        """Infinity if a row holds NaN or an infinity, or is huge or tiny; else 0."""

        def term(loop: Loop) -> Scalar:
            unsafe = is_extreme(loop.read(maxima), 2.0**-_EXPONENT_RANGE, 2.0**_EXPONENT_RANGE)
            return literal(float("inf"), "f64").where(unsafe, 0)

        return self.code.maxima(self.code.zeros("f64", ()), maxima.axes, term)

    def _cancellation(self, estimator: Route) -> Array:
        """How far the fixed-point error, which is absolute, could exceed f64's on any element.

        f64's is relative to |A| @ |B|, and one narrow product tells that closely enough.
        """

        def magnitude(loop: Loop, name: str) -> Scalar:
            size = abs(self._scaled(name, loop.read))
            nonzero = loop.read(self.operands.matrix(name)).compare("one", 0)
            return size.at_least(_MAGNITUDE_FLOOR).where(nonzero, 0).to("f32")

        arrays = []
        for name in "ab":
            source = self.operands.matrix(name)
            out = self.code.empty(estimator.signature.a, source.axes, source.broadcast)
            arrays.append(self.code.compute(out, functools.partial(magnitude, name=name)))
        a, b = arrays
        out = self.code.empty("f32", (*self.operands.batch, "m", "n"))
        sums = matmul(a, b, out, **layouts(a, b, self.operands.batch))
        growth = self.code.size("k").to("f64").apply("math.sqrt")

        def ratio(loop: Loop) -> Scalar:
            total = loop.read(sums).to("f64")
            return (growth / total).where(total.compare("ogt", 0), 0)

        return largest(self.code, "f64", sums.axes, ratio)

    def multiply(self, route: Route, count: Scalar, out: Array) -> Array:
        slices = Slices(self.code, self.operands, route, count, self._digit)

        def add_group(step: Scalar, total: Array) -> Array:
            group = count - (step + 1)  # The smallest first.
            weight = _power_of_two(group.to("i64") * -_DIGIT_BITS + -2 * (_DIGIT_BITS - 1))

            def add(start: Scalar, length: Scalar, carried: Array) -> Array:
                empty = self.code.empty(route.signature.d, slices.axes)
                exact = slices.multiply(group, start, length, empty, adds=False)
                return self.code.generic(
                    carried, lambda loop, old: old + loop.read(exact).to("f64") * weight
                )

            return slices.in_chunks(group, _EXACT_TERMS[route.signature.d], total, add)

        total = repeat(self.code, count, 1, self.code.zeros("f64", slices.axes), add_group)
        total = slices.cropped(total)

        def unscaled(loop: Loop) -> Scalar:
            exponents = [_exponent_above(loop.read(maxima)) for maxima in self.maxima.values()]
            return loop.read(total) * _power_of_two(exponents[0] + exponents[1])

        return self.code.compute(out, unscaled)

    def _digit(self, name: str, read: Callable[[Array], Scalar], number: Scalar) -> Scalar:
        scaled = self._scaled(name, read)
        shifted = scaled * _power_of_two(number.to("i64") * _DIGIT_BITS + (_DIGIT_BITS - 1))
        above = (shifted * 2.0**-_DIGIT_BITS).apply("math.roundeven") * 2.0**_DIGIT_BITS
        digit = shifted.apply("math.roundeven") - above.where(number.compare("ne", 0), 0)
        return digit.to("f32")


def _exponent_above(size: Scalar) -> Scalar:
    """The least e with `size` < 2^e; 0 for a size of 0."""
    exponent = (size.bitcast("i64") >> _F64.mantissa) + (1 - _F64.bias)
    return exponent.where(size.compare("one", 0), 0)


def _power_of_two(exponent: Scalar) -> Scalar:
    return (exponent + _F64.bias).apply("arith.shli", _F64.mantissa).bitcast("f64")
