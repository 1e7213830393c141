"""The table of element types, by their MLIR spelling, and which of them holds which.

It imports neither MLIR nor NumPy, so that loading a compiled program stays quick.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple


class Format(NamedTuple):
    """How a float is encoded."""

    mantissa: int
    bias: int
    largest: int  # The code of the largest finite value.
    nan: int
    has_infinity: bool = False

    @property
    def sign(self) -> int:
        return 1 << self.largest.bit_length()

    def nearest_normal(self, value: float) -> float:
        """Rounds a value well inside the normal range. Gives NaN for any other."""
        if not self.mantissa or not 2.0 ** (1 - self.bias) <= abs(value) <= 2.0 ** (self.bias - 1):
            return math.nan
        fraction, exponent = math.frexp(value)
        return math.ldexp(round(fraction * (2 << self.mantissa)), exponent - self.mantissa - 1)


@dataclass(frozen=True)
class Element:
    name: str
    bits: int
    """Of storage."""
    abi_name: str = ""
    """What follows `MUBLASLTRT_` in the header. Empty if the type cannot be passed."""
    dtype_name: str = ""
    """As NumPy, PyTorch and JAX spell it."""
    dlpack_code: int = -1
    format: Format | None = None


_TABLE = (
    Element("f32", 32, "F32", "float32", 2, Format(23, 127, 0x7F7F_FFFF, 0x7FC << 20, True)),
    Element("f64", 64, "F64", "float64", 2, Format(52, 1023, (0x7FF << 52) - 1, 0xFFF << 51, True)),
    Element("f16", 16, "F16", "float16", 2, Format(10, 15, 0x7BFF, 0x7E00, True)),
    Element("bf16", 16, "BF16", "bfloat16", 4, Format(7, 127, 0x7F7F, 0x7FC0, True)),
    Element("f8E4M3FN", 8, "F8E4M3", "float8_e4m3fn", 10, Format(3, 7, 0x7E, 0x7F)),
    Element("f8E5M2", 8, "F8E5M2", "float8_e5m2", 12, Format(2, 15, 0x7B, 0x7E, True)),
    Element("f8E8M0FNU", 8, "F8E8M0", "float8_e8m0fnu", 14, Format(0, 127, 0xFE, 0xFF)),
    Element("complex<f32>", 64, "C64", "complex64", 5),
    Element("complex<f64>", 128, "C128", "complex128", 5),
    Element("i1", 8, "BOOL", "bool", 6),
    *(Element(f"i{bits}", bits, f"I{bits}", f"int{bits}", 0) for bits in (8, 16, 32, 64)),
    *(Element(f"ui{bits}", bits, f"U{bits}", f"uint{bits}", 1) for bits in (8, 16, 32, 64)),
    Element("f8E4M3", 8, format=Format(3, 7, 0x77, 0x7C, True)),
    Element("f8E3M4", 8, format=Format(4, 3, 0x6F, 0x78, True)),
    Element("f8E4M3FNUZ", 8, format=Format(3, 8, 0x7F, 0x80)),
    Element("f8E5M2FNUZ", 8, format=Format(2, 16, 0x7F, 0x80)),
)
ELEMENTS = {element.name: element for element in _TABLE}
# The types that a compiled function can take and return.
PASSED = tuple(element for element in _TABLE if element.abi_name)
# Other spellings of the same bits.
ALIASES = {f"si{bits}": f"i{bits}" for bits in (8, 16, 32, 64)} | {"index": "i64"}
FORMATS = {element.name: element.format for element in _TABLE if element.format}

# The functions below know the types of products alone. They leave the other floats to kernels.
_FLOATS = FORMATS.keys() - {"f8E8M0FNU", "f8E3M4", "f8E5M2FNUZ"}
_INTEGERS = {element.name for element in _TABLE if element.dtype_name.startswith("int")}
# The floats that LLVM and every library compute in, the cheapest first.
COMMON_FLOATS = ("f16", "bf16", "f32", "f64")
# The library saturates when it stores these types.
FP8_LARGEST = {"f8E4M3FN": 448.0, "f8E5M2": 57344.0}


def is_float(name: str) -> bool:
    return name in _FLOATS


def is_integer(name: str) -> bool:
    return name in _INTEGERS


def is_complex(name: str) -> bool:
    return name in ELEMENTS and name.startswith("complex")


def bits(name: str) -> int:
    """The storage of one element; 0 for a type that no library knows."""
    return ELEMENTS[name].bits if name in _FLOATS or name in _INTEGERS or is_complex(name) else 0


def precision(name: str) -> int:
    """The significant bits of a float."""
    return FORMATS[name].mantissa + 1


def holds(wide: str, narrow: str) -> bool:
    """Whether every value of `narrow` is a value of `wide`."""
    if wide == narrow:
        return True
    if wide in _FLOATS and narrow in _FLOATS:
        gained, finer = bits(wide) - bits(narrow), precision(wide) - precision(narrow)
        return gained > 0 and 0 <= finer <= gained  # The other gained bits are of exponent.
    if narrow in _INTEGERS and wide in _FLOATS:
        return precision(wide) >= bits(narrow) - 1
    return narrow in _INTEGERS and wide in _INTEGERS and bits(wide) > bits(narrow)


def compute_type(name: str) -> str:
    """The type in which the library sums products of `name`."""
    if name in _INTEGERS:
        return "i32" if bits(name) <= 32 else name
    return "f32" if name in _FLOATS and name != "f64" else name
