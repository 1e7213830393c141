"""Element types, by their MLIR spelling, and which of them holds which."""

from __future__ import annotations

# Bits of storage, of precision and of exponent.
_FLOATS = {
    "f8E4M3FN": (8, 4, 4),
    "f8E4M3FNUZ": (8, 4, 4),
    "f8E4M3": (8, 4, 4),
    "f8E5M2": (8, 3, 5),
    "f16": (16, 11, 5),
    "bf16": (16, 8, 8),
    "f32": (32, 24, 8),
    "f64": (64, 53, 11),
}
_INTEGERS = {"i8": 8, "i16": 16, "i32": 32, "i64": 64}
_COMPLEX = {"complex<f32>": "f32", "complex<f64>": "f64"}

FP8_LARGEST = {"f8E4M3FN": 448.0, "f8E5M2": 57344.0}


def is_float(name: str) -> bool:
    return name in _FLOATS


def is_integer(name: str) -> bool:
    return name in _INTEGERS


def is_complex(name: str) -> bool:
    return name in _COMPLEX


def bits(name: str) -> int:
    """The storage of one element; 0 for a type that no library knows."""
    if name in _COMPLEX:
        return 2 * bits(_COMPLEX[name])
    return _FLOATS[name][0] if name in _FLOATS else _INTEGERS.get(name, 0)


def precision(name: str) -> int:
    """The significant bits of a float."""
    return _FLOATS[name][1]


def holds(wide: str, narrow: str) -> bool:
    """Whether every value of `narrow` is a value of `wide`."""
    if wide == narrow:
        return True
    if wide in _FLOATS and narrow in _FLOATS:
        first, second = _FLOATS[wide], _FLOATS[narrow]
        return first[0] > second[0] and first[1] >= second[1] and first[2] >= second[2]
    if narrow in _INTEGERS and wide in _FLOATS:
        return precision(wide) >= _INTEGERS[narrow] - 1
    return narrow in _INTEGERS and _INTEGERS.get(wide, 0) > _INTEGERS[narrow]


def compute_type(name: str) -> str:
    """The type in which the library sums products of `name`."""
    if name in _INTEGERS:
        return "i32" if _INTEGERS[name] <= 32 else name
    return "f32" if name in _FLOATS and name != "f64" else name
