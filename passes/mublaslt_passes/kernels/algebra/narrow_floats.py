"""Converts between f32 and floats of 8 or 16 bits, in integer arithmetic."""

from __future__ import annotations

import math

from mublaslt_passes.ir.elements import FORMATS, Format
from mublaslt_passes.kernels.algebra.nodes import Node, const, float_value, ordered
from mublaslt_passes.kernels.algebra.scalars import binary, call, cast, compare, either, select


def _bits(value: Node) -> Node:
    return cast("bitcast", value, "i32")


def _float(bits: Node) -> Node:
    return cast("bitcast", bits, "f32")


def _shift_to_nearest_even(bits: Node, shift: int) -> Node:
    odd = binary("andi", binary("shrui", bits, shift), 1)
    return binary("shrui", binary("addi", binary("addi", bits, (1 << shift - 1) - 1), odd), shift)


def expand(conversion: Node) -> Node:
    """Spells out an `encode` or a `decode` node."""
    format, operand = FORMATS[conversion.attr], conversion.args[0]
    if conversion.op == "encode":
        return cast("trunci", _encode(format, operand), conversion.type)
    return _decode(format, cast("extui", operand, "i32"))


def expand_for_a_sum(conversion: Node) -> Node | None:
    """A shorter `encode` for a value whose NaNs need only stay NaNs, if there is one.

    Arithmetic makes its NaNs from those of its operands. If these are bf16, the low half of a NaN
    is zero, and rounding leaves it alone.
    """
    (operand,) = conversion.args

    def operands(value: Node) -> tuple[Node, ...]:
        return value.args if value.op in ("addf", "subf", "mulf", "negf") else ()

    sources = (n for n in ordered([operand], children=operands) if not operands(n))
    if conversion.attr != "bf16" or not all(map(_has_only_bf16_nans, sources)):
        return None
    return cast("trunci", _shift_to_nearest_even(_bits(operand), 16), conversion.type)


def _has_only_bf16_nans(value: Node) -> bool:
    if value.op == "const":
        return not math.isnan(float_value(value))
    if value.op == "bitcast":
        return value.args[0].op == "shli" and value.args[0].args[1] is const("i32", 16)
    return value.op in ("sitofp", "uitofp")


def _encode(format: Format, value: Node) -> Node:
    nan = const("i32", format.nan)
    is_nan = compare("uno", value, value)
    if format is FORMATS["bf16"]:
        return select(is_nan, nan, _shift_to_nearest_even(_bits(value), 16))
    if not format.mantissa:
        code = binary("shrui", binary("addi", _bits(value), 1 << 22), 23)
        invalid = either(compare("ule", value, 0.0), compare("ugt", code, format.largest))
        return select(invalid, nan, code)
    size = call("absf", value)
    normal = _shift_to_nearest_even(_bits(size), 23 - format.mantissa)
    normal = binary("subi", normal, (127 - format.bias) << format.mantissa)
    # Adding this leaves the value, rounded to the subnormals' spacing, in the low bits.
    anchor = const("f32", 2.0 ** (24 - format.bias - format.mantissa))
    subnormal = binary("subi", _bits(binary("addf", size, anchor)), _bits(anchor))
    code = select(compare("olt", size, 2.0 ** (1 - format.bias)), subnormal, normal)
    overflow = const("i32", format.largest + 1) if format.has_infinity else nan
    code = select(is_nan, nan, select(compare("ugt", code, format.largest), overflow, code))
    sign = binary("andi", binary("shrui", _bits(value), 32 - format.sign.bit_length()), format.sign)
    signed = binary("ori", code, sign)
    return select(compare("eq", code, 0), code, signed) if format.nan == format.sign else signed


def _decode(format: Format, code: Node) -> Node:
    if format is FORMATS["bf16"]:
        return _float(binary("shli", code, 16))
    nan = const("f32", math.nan)
    if not format.mantissa:
        power = _float(binary("maxui", binary("shli", code, 23), 1 << 22))
        return select(compare("eq", code, format.nan), nan, power)
    size = binary("andi", code, format.sign - 1)
    normal = binary("addi", binary("shli", size, 23 - format.mantissa), (127 - format.bias) << 23)
    spacing = 2.0 ** (1 - format.bias - format.mantissa)
    subnormal = binary("mulf", cast("sitofp", size, "f32"), spacing)
    value = select(compare("ult", size, 1 << format.mantissa), subnormal, _float(normal))
    if format.nan == format.sign:
        value = select(compare("eq", code, format.nan), nan, value)
    else:
        value = select(compare("ugt", size, format.largest), nan, value)
    if format.has_infinity:
        value = select(compare("eq", size, format.largest + 1), const("f32", math.inf), value)
    sign = binary("shli", binary("andi", code, format.sign), 32 - format.sign.bit_length())
    return _float(binary("ori", _bits(value), sign))


def to_f32_for_rounding(value: Node) -> Node:
    """Narrows an f64 by rounding to odd, so that rounding it again gives the nearest value."""
    nearest = cast("truncf", value, "f32")
    if value.op == "const" and cast("extf", nearest, "f64") is value:
        return nearest
    back = cast("extf", nearest, "f64")
    too_far = compare("ogt", call("absf", back), call("absf", value))
    toward_zero = binary("subi", _bits(nearest), cast("extui", too_far, "i32"))
    return _float(binary("ori", toward_zero, cast("extui", compare("one", back, value), "i32")))
