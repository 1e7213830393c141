"""f32 from three bf16 slices.

Of the nine products, the three smallest lie below f32's own rounding, and are left out.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from mublaslt_passes.ir.control import Control
from mublaslt_passes.ir.scalars import Scalar
from mublaslt_passes.ir.snippet import Array, Loop
from mublaslt_passes.target.decomposition.operands import Operands
from mublaslt_passes.target.decomposition.product import Route
from mublaslt_passes.transforms.emulation.slices import Slices

SLICES = 3
# Matrix units truncate as they accumulate, so the leading product's error grows with its length.
_LEADING_CHUNK = 1024
# Within this range no slice, and no leading product, is a denormal or overflows.
_SMALLEST, _LARGEST = 2.0**-51, 2.0**60


def is_safe(control: Control, operands: Operands) -> Scalar:
    """Whether every element is zero or of moderate size, and so neither NaN nor infinite."""

    def unsafe(loop: Loop, array: Array) -> Scalar:
        size = loop.read(array).apply("math.absf")
        small = size.compare("olt", _SMALLEST).apply("arith.andi", size.compare("one", 0))
        return loop.number(1, "f32").where(
            small.apply("arith.ori", size.compare("ugt", _LARGEST)), 0
        )

    arrays = [operands.matrix(name) for name in "ab"]
    a, b = (control.largest("f32", x.axes, functools.partial(unsafe, array=x)) for x in arrays)
    code = control.code
    either = code.compute(code.empty("f32", ()), lambda loop: loop.read(a) + loop.read(b))
    return control.extract(either).compare("oeq", 0)


def multiply(control: Control, operands: Operands, route: Route, out: Array) -> Array:
    def cut(_loop: Loop, name: str, read: Callable[[Array], Scalar], number: Scalar) -> Scalar:
        rest = read(operands.matrix(name))
        chosen = rest
        for earlier in range(SLICES):
            piece = _round_to_bf16(rest)
            chosen = piece.where(number.compare("eq", earlier), chosen)
            rest = rest.apply("arith.subf", piece)
        return chosen

    slices = Slices(control, operands, route, SLICES, cut)
    zero, one, two = (control.host.number(number, "index") for number in range(SLICES))
    out = slices.multiply(two, zero, slices.length(two), out, adds=False)
    out = slices.multiply(one, zero, slices.length(one), out, adds=True)
    return slices.in_chunks(
        zero,
        _LEADING_CHUNK,
        out,
        lambda start, length, total: slices.multiply(zero, start, length, total, adds=True),
    )


def _round_to_bf16(x: Scalar) -> Scalar:
    """On the bits, because `numerics` may let a pair of casts cancel."""
    bits = x.body.emit(f"arith.bitcast {x.name} : f32 to i32", "i32")
    odd = bits.apply("arith.shrui", 16).apply("arith.andi", 1)
    rounded = (bits + odd + 0x7FFF).apply("arith.andi", -0x10000)
    return x.body.emit(f"arith.bitcast {rounded.name} : i32 to f32", "f32")
