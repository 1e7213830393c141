"""The types of a compiled function's arguments and results, apart from MLIR."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np


@dataclass(frozen=True)
class ElementType:
    code: int
    """The runtime's number."""
    name: str
    """As MLIR spells it."""
    dtype: np.dtype[Any]
    dlpack_code: int

    @property
    def is_integer(self) -> bool:
        return self.dtype.kind in "iu"

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    @property
    def is_builtin(self) -> bool:
        """Whether NumPy itself knows the type, and so can store it in a file."""
        return self.dtype.type.__module__ == "numpy"


ELEMENT_TYPES = tuple(
    ElementType(code, name, np.dtype(scalar), dlpack_code)
    for code, (name, scalar, dlpack_code) in enumerate(
        [
            ("f32", np.float32, 2),
            ("f64", np.float64, 2),
            ("f16", np.float16, 2),
            ("bf16", ml_dtypes.bfloat16, 4),
            ("f8E4M3FN", ml_dtypes.float8_e4m3fn, 10),
            ("f8E5M2", ml_dtypes.float8_e5m2, 12),
            ("f8E8M0FNU", ml_dtypes.float8_e8m0fnu, 14),
            ("complex<f32>", np.complex64, 5),
            ("complex<f64>", np.complex128, 5),
            ("i1", np.bool_, 6),
            ("i8", np.int8, 0),
            ("i16", np.int16, 0),
            ("i32", np.int32, 0),
            ("i64", np.int64, 0),
            ("ui8", np.uint8, 1),
            ("ui16", np.uint16, 1),
            ("ui32", np.uint32, 1),
            ("ui64", np.uint64, 1),
        ]
    )
)


@dataclass(frozen=True)
class ValueType:
    element: ElementType
    shape: tuple[int | None, ...] = ()
    """None stands for a dynamic size."""
    is_scalar: bool = False
    """A plain number, as opposed to a tensor or memref. It is passed in host memory."""

    def __str__(self) -> str:
        if self.is_scalar:
            return self.element.name
        sizes = "".join("?x" if size is None else f"{size}x" for size in self.shape)
        return f"tensor<{sizes}{self.element.name}>"

    def accepts(self, given: ValueType) -> bool:
        """Integers of one width match whatever their sign, since MLIR's have none."""
        mine, theirs = self.element, given.element
        same_bits = mine.dtype.itemsize == theirs.dtype.itemsize
        if mine != theirs and not (mine.is_integer and theirs.is_integer and same_bits):
            return False
        return len(self.shape) == len(given.shape) and all(
            size in (None, found) for size, found in zip(self.shape, given.shape, strict=True)
        )

    def to_json(self) -> list[Any]:
        return [self.element.code, self.shape, self.is_scalar]

    @staticmethod
    def from_json(fields: list[Any]) -> ValueType:
        code, shape, is_scalar = fields
        return ValueType(ELEMENT_TYPES[code], tuple(shape), is_scalar)


@dataclass(frozen=True)
class Signature:
    name: str
    arguments: tuple[ValueType, ...]
    results: tuple[ValueType, ...]

    def __str__(self) -> str:
        arguments, results = (", ".join(map(str, t)) for t in (self.arguments, self.results))
        return f"@{self.name}({arguments}) -> ({results})"
