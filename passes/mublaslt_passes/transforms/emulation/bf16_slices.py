"""f32 from three bf16 slices.

Of the nine products, the three smallest lie below f32's own rounding, and are left out.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from mublaslt_passes.ir.builder.control import on_host
from mublaslt_passes.ir.builder.scalars import Scalar, literal
from mublaslt_passes.ir.builder.snippet import Array, Loop, Snippet
from mublaslt_passes.target.decomposition.operands import Operands
from mublaslt_passes.target.decomposition.product import Route
from mublaslt_passes.transforms.emulation.slices import Slices, is_extreme, largest

SLICES = 3
# Matrix units truncate as they accumulate, so the leading product's error grows with its length.
_LEADING_CHUNK = 1024
# Within this range no slice, and no leading product, is a denormal or overflows.
_SMALLEST, _LARGEST = 2.0**-51, 2.0**60


def is_safe(code: Snippet, operands: Operands) -> Scalar:
    """Whether every element is zero or of moderate size, and so neither NaN nor infinite."""

    def unsafe(loop: Loop, array: Array) -> Scalar:
        extreme = is_extreme(abs(loop.read(array)), _SMALLEST, _LARGEST)
        return literal(1, "f32").where(extreme, 0)

    arrays = [operands.matrix(name) for name in "ab"]
    a, b = (largest(code, "f32", x.axes, functools.partial(unsafe, array=x)) for x in arrays)
    either = code.map("f32", (), lambda loop: loop.read(a) + loop.read(b))
    return on_host(either).compare("oeq", 0)


def multiply(code: Snippet, operands: Operands, route: Route, out: Array) -> Array:
    def cut(name: str, read: Callable[[Array], Scalar], number: Scalar) -> Scalar:
        rest = read(operands.matrix(name))
        chosen = rest
        for earlier in range(SLICES):
            piece = _round_to_bf16(rest)
            chosen = piece.where(number.compare("eq", earlier), chosen)
            rest -= piece
        return chosen

    slices = Slices(code, operands, route, SLICES, cut)
    zero, one, two = map(literal, range(SLICES))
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
    bits = x.bitcast("i32")
    odd = bits >> 16 & 1
    return ((bits + odd + 0x7FFF) & -0x10000).bitcast("f32")
