"""Functions as straight-line vector code, accurate to a few ulp over the whole range of a type.

The coefficients are minimax fits of relative error, lowest power first. Two operations
leave the target a choice: `muladd` may round once or twice, and `ratio` divides numbers of
moderate size, to within two ulp.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from mublaslt_passes.kernels.algebra.nodes import BITS, Node, const, node
from mublaslt_passes.kernels.algebra.scalars import (
    binary,
    call,
    cast,
    compare,
    either,
    select,
)

# (exp(r) - 1 - r) / r^2, for |r| <= log(2) / 2.
_EXP = {
    "f32": (0.49999994, 0.166665211, 0.041668389, 0.00836871564, 0.00138146011),
    "f64": tuple(1 / math.factorial(n) for n in range(2, 14)),
}
_EXPM1 = (0.5, 0.166666657, 0.0416663624, 0.00833338965, 0.00139406254, 0.000198458773)
# (log(1 + f) - f + f^2 / 2) / f^3, for 1 + f within a factor of sqrt(2) of 1.
_LOG = (
    0.333333313, -0.250008196, 0.200012267, -0.166233569,
    0.142017588, -0.13160187, 0.127615675, -0.0763447434,
)  # fmt: skip
# (sin(r) - r) / r^3 in r^2, for |r| <= pi / 2.
_SIN = (-0.166666672, 0.00833333097, -0.000198408525, 2.75245588e-06, -2.38740938e-08)
# The numerator and denominator of f(x) / x in x^2, and where f rounds to 1.
_ERF = (
    (1.12837911, 0.190406665, 0.0527487546, 0.00376562681, 0.000284883223, 2.05008928e-06),
    (1.0, 0.502076268, 0.114109196, 0.0149692362, 0.00116253842, 3.80917591e-05),
    3.92,
)
_TANH = (
    (1.0, 0.133797213, 0.00349403825, 2.05835368e-05, 1.33191431e-08),
    (1.0, 0.467130363, 0.0258710869, 0.000328309863, 7.76205013e-07),
    9.02,
)

_MANTISSA = {"f32": 23, "f64": 52}
_BIAS = {"f32": 127, "f64": 1023}
# Each in two parts. The first is short, so that its product with a whole number is exact.
_LOG_2 = {
    "f32": (0.693359375, math.log(2) - 0.693359375),
    "f64": (0.6931471803691238, 1.9082149292705877e-10),
}
_PI = (3.1415926534682512, 1.2154201013012384e-10)
_LARGEST_ANGLE = 1e6


def expand(value: Node) -> Node:
    """A `call` as arithmetic. The rarer functions are left to the C library."""
    function = _FUNCTIONS[value.type].get(value.attr)
    return function(*value.args) if function else value


def _muladd(a: Node, b: Node | float, c: Node | float) -> Node:
    args = tuple(x if isinstance(x, Node) else const(a.type, x) for x in (a, b, c))
    return node("muladd", a.type, args)


def _horner(x: Node, coefficients: Sequence[float]) -> Node:
    result = const(x.type, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = _muladd(result, x, coefficient)
    return result


def _bits(x: Node) -> Node:
    return cast("bitcast", x, f"i{BITS[x.type]}")


def _nearest(x: Node, scale: float) -> tuple[Node, Node]:
    """The whole number nearest to `x * scale`, as a float and as an integer."""
    anchor = const(x.type, 1.5 * 2.0 ** _MANTISSA[x.type])
    shifted = _muladd(x, scale, anchor)
    return binary("subf", shifted, anchor), binary("subi", _bits(shifted), _bits(anchor))


def _exponential(x: Node, base_2: bool = False) -> Node:
    type, unit = x.type, 1.0 if base_2 else math.log(2)
    # Underflow is chosen rather than computed, which some processors take very long over.
    vanishes = compare("olt", x, -(_BIAS[type] + _MANTISSA[type]) * unit)
    limit = const(type, (_BIAS[type] + 2) * unit)
    x = select(vanishes, const(type, 0.0), select(compare("ogt", x, limit), limit, x))
    whole, exponent = _nearest(x, 1 / unit)
    if base_2:
        rest = binary("mulf", binary("subf", x, whole), math.log(2))
    else:
        rest = _without_twos(x, whole)
    result = _horner(rest, (1.0, 1.0, *_EXP[type]))
    # Scaling in two steps reaches the subnormals and infinity.
    half = binary("shrsi", exponent, 1)
    for part in (half, binary("subi", exponent, half)):
        power = binary("shli", binary("addi", part, _BIAS[type]), _MANTISSA[type])
        result = binary("mulf", result, cast("bitcast", power, type))
    return select(vanishes, const(type, 0.0), result)


def _exponential_of_negative(x: Node, flushes: bool = False) -> Node:
    """With no overflow to allow for, one scaling reaches the subnormals.

    If it `flushes`, it gives 0 in their place, and is exact only beside 1, as a weight need be.
    """
    type, lift = x.type, -1 if flushes else _MANTISSA[x.type] + 2
    # At this limit the scale is exactly 0, so no underflow is computed for a masked score.
    limit = const(type, -(_BIAS[type] + lift) * math.log(2))
    x = select(compare("olt", x, limit), limit, x)
    anchor = const(type, 1.5 * 2.0 ** _MANTISSA[type] + _BIAS[type] + lift)
    shifted = _muladd(x, 1 / math.log(2), anchor)
    whole = binary("subf", shifted, anchor)
    rest = _muladd(whole, -math.log(2), x) if flushes else _without_twos(x, whole)
    lowered = _horner(rest, [each * 2.0**-lift for each in (1.0, 1.0, *_EXP[type])])
    power = cast("bitcast", binary("shli", _bits(shifted), _MANTISSA[type]), type)
    return binary("mulf", lowered, power)


def _without_twos(x: Node, count: Node) -> Node:
    """`x - count * log(2)`."""
    high, low = _LOG_2[x.type]
    return _muladd(count, -low, _muladd(count, -high, x))


def _expm1(x: Node) -> Node:
    small = binary("mulf", x, _horner(x, (1.0, *(_EXPM1 if x.type == "f32" else _EXP["f64"]))))
    is_small = compare("olt", call("absf", x), math.log(2) / 2)
    return select(is_small, small, binary("subf", _exponential(x), 1.0))


def _logarithm(x: Node, base_2: bool = False) -> Node:
    type, digits = x.type, _MANTISSA[x.type]
    is_subnormal = compare("olt", x, 2.0 ** (1 - _BIAS[type]))
    normal = _bits(select(is_subnormal, binary("mulf", x, 2.0**digits), x))
    exponent = binary("shrsi", binary("subi", normal, _bits(const(type, 0.5**0.5))), digits)
    mantissa = cast("bitcast", binary("subi", normal, binary("shli", exponent, digits)), type)
    exponent = select(is_subnormal, binary("subi", exponent, digits), exponent)
    whole, f = cast("sitofp", cast("trunci", exponent, "i32"), type), binary("subf", mantissa, 1.0)
    curve = _log_curve(f)
    if base_2:
        result = _muladd(binary("addf", curve, f), 1 / math.log(2), whole)
    else:
        high, low = _LOG_2[type]
        result = _muladd(whole, high, binary("addf", _muladd(whole, low, curve), f))
    result = select(compare("oeq", x, math.inf), x, result)
    result = select(compare("oeq", x, 0.0), const(type, -math.inf), result)
    return select(compare("ult", x, 0.0), const(type, math.nan), result)


def _log_curve(f: Node) -> Node:
    """`log(1 + f) - f`. In f64 it is the series of `2 * atanh(f / (2 + f))`."""
    if f.type == "f32":
        return binary("mulf", binary("mulf", f, f), _horner(f, (-0.5, *_LOG)))
    s = binary("divf", f, binary("addf", f, 2.0))
    square = binary("mulf", s, s)
    series = binary("mulf", square, _horner(square, [2 / n for n in range(3, 23, 2)]))
    return binary("mulf", s, binary("subf", series, f))


def _power(x: Node, y: Node) -> Node:
    wide = binary("mulf", _logarithm(cast("extf", x, "f64")), cast("extf", y, "f64"))
    is_special = either(compare("slt", _bits(x), 0), compare("uno", wide, wide))
    return node(
        "rarely", "f32", (is_special, cast("truncf", _exponential(wide), "f32"), x, y), "powf"
    )


def _wide_tanh(x: Node) -> Node:
    size = call("absf", x)
    grown = _expm1(binary("mulf", size, 2.0))
    ratio = binary("divf", grown, binary("addf", grown, 2.0))
    return call("copysign", select(compare("ogt", size, 20.0), const("f64", 1.0), ratio), x)


def _log1p(x: Node) -> Node:
    """The ratio makes up for the rounding of `1 + x`."""
    total = binary("addf", x, 1.0)
    ratio = binary("divf", x, binary("subf", total, 1.0))
    is_itself = either(compare("oeq", total, 1.0), compare("oeq", x, math.inf))
    return select(is_itself, x, binary("mulf", _logarithm(total), ratio))


def _saturating(x: Node, top: Sequence[float], bottom: Sequence[float], limit: float) -> Node:
    size, square, one = call("absf", x), binary("mulf", x, x), const("f32", 1.0)
    numerator = binary("mulf", size, _horner(square, top))
    ratio = node("ratio", "f32", (numerator, _horner(square, bottom)))
    ratio = select(compare("ogt", ratio, one), one, ratio)
    return call("copysign", select(compare("ogt", size, limit), one, ratio), x)


def _wave(x: Node, name: str) -> Node:
    """Takes out half turns in f64, which keeps the rest accurate near a zero."""
    angle = cast("extf", x, "f64")
    shifted = angle if name == "sin" else binary("addf", angle, math.pi / 2)
    turns, count = _nearest(shifted, 1 / math.pi)
    turns = turns if name == "sin" else binary("subf", turns, 0.5)
    rest = cast("truncf", _muladd(turns, -_PI[1], _muladd(turns, -_PI[0], angle)), "f32")
    result = binary("mulf", rest, _horner(binary("mulf", rest, rest), (1.0, *_SIN)))
    sign = binary("shli", cast("trunci", count, "i32"), 31)
    usual = cast("bitcast", binary("xori", _bits(result), sign), "f32")
    return node("rarely", "f32", (compare("ugt", call("absf", x), _LARGEST_ANGLE), usual, x), name)


_Function = Callable[..., Node]
_IN_BOTH_TYPES: dict[str, _Function] = {
    "exp": _exponential,
    "exp_of_negative": _exponential_of_negative,
    "exp_as_weight": lambda x: _exponential_of_negative(x, flushes=True),
    "exp2": lambda x: _exponential(x, base_2=True),
    "expm1": _expm1,
    "log": _logarithm,
    "log2": lambda x: _logarithm(x, base_2=True),
    "log1p": _log1p,
}
_IN_F32: dict[str, _Function] = {
    "erf": lambda x: _saturating(x, *_ERF),
    "tanh": lambda x: _saturating(x, *_TANH),
    "sin": lambda x: _wave(x, "sin"),
    "cos": lambda x: _wave(x, "cos"),
    "powf": _power,
}
_IN_F64: dict[str, _Function] = {"tanh": _wide_tanh}
_FUNCTIONS = {"f32": _IN_BOTH_TYPES | _IN_F32, "f64": _IN_BOTH_TYPES | _IN_F64}
