"""f64 from exact products of small integers (the Ozaki scheme).

Each row of A and column of B is scaled by a power of two to below 1, and written in base 128 with
digits from -64 to 64. Those are exact in int8, f16 and bf16, and so are their sums.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace

from mublaslt_dialect.attributes import Emulation
from mublaslt_passes.ir.control import Control
from mublaslt_passes.ir.scalars import Scalar
from mublaslt_passes.ir.snippet import Array, Loop
from mublaslt_passes.target.decomposition.operands import MATRICES, Operands
from mublaslt_passes.target.decomposition.product import Route, layout_attributes
from mublaslt_passes.transforms.emulation.slices import Slices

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
_BIAS, _FRACTION_BITS = 1023, 52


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
    return bits.apply("arith.divui", _DIGIT_BITS) + 1


class FixedPoint:
    def __init__(self, control: Control, operands: Operands, emulation: Emulation) -> None:
        self.control, self.code, self.operands = control, control.code, operands
        self.emulation = emulation
        self.maxima = {name: self._maxima(operands.matrix(name)) for name in "ab"}

    def _maxima(self, array: Array) -> Array:
        kept = [axis for axis in array.axes if axis != "k" and axis not in array.broadcast]
        return self.control.row_maxima(
            "f64", kept, ["k"], lambda loop: loop.read(array).apply("math.absf")
        )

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
            count = loop.number(bit_limit(self.emulation), "i64")
            if self.emulation.mantissa_control == "dynamic":
                wanted = _exponent_above(worst) + (
                    _DYNAMIC_BASE_BITS + self.emulation.mantissa_bit_offset
                )
                count = wanted.apply("arith.maxsi", 1)
            return count.where(worst.compare("olt", 2.0**56), _MOST_BITS + 1)

        found = self.control.extract(self.code.compute(self.code.empty("i64", ()), bits))
        return self.control.host.emit(f"arith.index_cast {found.name} : i64 to index", "index")

    def _out_of_range(self, maxima: Array) -> Array:
        """Infinity if a row holds NaN or an infinity, or is huge or tiny; else 0."""

        def term(loop: Loop) -> Scalar:
            size = loop.read(maxima)
            tiny = size.compare("olt", 2.0**-_EXPONENT_RANGE).apply(
                "arith.andi", size.compare("one", 0)
            )
            unsafe = tiny.apply("arith.ori", size.compare("ugt", 2.0**_EXPONENT_RANGE))
            return loop.number(float("inf"), "f64").where(unsafe, 0)

        return self.control.row_maxima("f64", (), maxima.axes, term)

    def _cancellation(self, estimator: Route) -> Array:
        """How far the fixed-point error, which is absolute, could exceed f64's on any element.

        f64's is relative to |A| @ |B|, and one narrow product tells that closely enough.
        """

        def magnitude(loop: Loop, name: str) -> Scalar:
            size = self._scaled(name, loop.read).apply("math.absf")
            nonzero = loop.read(self.operands.matrix(name)).compare("one", 0)
            return size.apply("arith.maximumf", _MAGNITUDE_FLOOR).where(nonzero, 0).to("f32")

        arrays, attributes = [], []
        for name in "ab":
            source = self.operands.matrix(name)
            out = self.code.empty(estimator.signature.a, source.axes, source.broadcast)
            arrays.append(self.code.compute(out, functools.partial(magnitude, name=name)))
            attributes += layout_attributes(name, source, MATRICES[name], self.operands.batch)
        a, b = arrays
        out = self.code.empty("f32", (*self.operands.batch, "m", "n"))
        inputs = f"ins({a.name}, {b.name} : {a.type}, {b.type})"
        sums = self.code.into(
            out, f"mublaslt.matmul {inputs} outs({out}) {{{', '.join(attributes)}}}"
        )
        growth = as_float(self.control.size("k")).apply("math.sqrt")

        def ratio(loop: Loop) -> Scalar:
            total = loop.read(sums).to("f64")
            return (
                replace(growth, body=loop)
                .apply("arith.divf", total)
                .where(total.compare("ogt", 0), 0)
            )

        return self.control.largest("f64", sums.axes, ratio)

    def multiply(self, route: Route, count: Scalar, out: Array) -> Array:
        slices = Slices(self.control, self.operands, route, count, self._digit)

        def add_group(step: Scalar, total: Array) -> Array:
            group = count.apply("arith.subi", step + 1)  # The smallest first.
            weight = _power_of_two(_as_i64(group) * -_DIGIT_BITS + -2 * (_DIGIT_BITS - 1))

            def add(start: Scalar, length: Scalar, carried: Array) -> Array:
                empty = self.code.empty(route.signature.d, slices.axes)
                exact = slices.multiply(group, start, length, empty, adds=False)
                return self.code.generic(
                    carried, lambda loop, old: old + loop.read(exact).to("f64") * weight
                )

            return slices.in_chunks(group, _EXACT_TERMS[route.signature.d], total, add)

        total = self.control.repeat(count, 1, self.code.zeros("f64", slices.axes), add_group)
        total = slices.cropped(total)

        def unscaled(loop: Loop) -> Scalar:
            exponents = [_exponent_above(loop.read(maxima)) for maxima in self.maxima.values()]
            return loop.read(total) * _power_of_two(exponents[0] + exponents[1])

        return self.code.compute(out, unscaled)

    def _digit(
        self, _loop: Loop, name: str, read: Callable[[Array], Scalar], number: Scalar
    ) -> Scalar:
        shifted = self._scaled(name, read) * _power_of_two(
            _as_i64(number) * _DIGIT_BITS + (_DIGIT_BITS - 1)
        )
        above = (shifted * 2.0**-_DIGIT_BITS).apply("math.roundeven") * 2.0**_DIGIT_BITS
        digit = shifted.apply("math.roundeven").apply(
            "arith.subf", above.where(number.compare("ne", 0), 0)
        )
        return digit.to("f32")


def _as_i64(index: Scalar) -> Scalar:
    return index.body.emit(f"arith.index_cast {index.name} : index to i64", "i64")


def as_float(index: Scalar) -> Scalar:
    return _as_i64(index).to("f64")


def _exponent_above(size: Scalar) -> Scalar:
    """The least e with `size` < 2^e; 0 for a size of 0."""
    bits = size.body.emit(f"arith.bitcast {size.name} : f64 to i64", "i64")
    return (bits.apply("arith.shrui", _FRACTION_BITS) + (1 - _BIAS)).where(
        size.compare("one", 0), 0
    )


def _power_of_two(exponent: Scalar) -> Scalar:
    bits = (exponent + _BIAS).apply("arith.shli", _FRACTION_BITS)
    return bits.body.emit(f"arith.bitcast {bits.name} : i64 to f64", "f64")
