"""The types of a compiled function's arguments and results, apart from MLIR."""

from __future__ import annotations

import functools
import importlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from mublaslt_passes.ir import elements
from mublaslt_passes.target.header import NUMBERS


@dataclass(frozen=True)
class ElementType(elements.Element):
    code: int = 0
    """The runtime's number."""

    @property
    def itemsize(self) -> int:
        return self.bits // 8

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        """Importing ml_dtypes can take a second, so it waits until NumPy must hold such a type."""
        if not self.is_builtin:
            importlib.import_module("ml_dtypes")  # It gives NumPy the names.
        return np.dtype(self.dtype_name)

    @property
    def is_integer(self) -> bool:
        return self.dtype_name.startswith(("int", "uint"))

    @property
    def is_complex(self) -> bool:
        return self.dtype_name.startswith("complex")

    @property
    def is_builtin(self) -> bool:
        """Whether NumPy itself knows the type, and so can store it in a file."""
        return not self.name.startswith(("bf", "f8"))


ELEMENT_TYPES = tuple(
    ElementType(**vars(element), code=NUMBERS[element.abi_name])
    for element in sorted(elements.PASSED, key=lambda element: NUMBERS[element.abi_name])
)
ELEMENTS = {element.name: element for element in ELEMENT_TYPES}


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
        same_bits = mine.bits == theirs.bits
        if mine != theirs and not (mine.is_integer and theirs.is_integer and same_bits):
            return False
        return len(self.shape) == len(given.shape) and all(
            size in (None, found) for size, found in zip(self.shape, given.shape, strict=True)
        )


@dataclass(frozen=True)
class Signature:
    name: str
    arguments: tuple[ValueType, ...]
    results: tuple[ValueType, ...]

    def __str__(self) -> str:
        arguments, results = (", ".join(map(str, t)) for t in (self.arguments, self.results))
        return f"@{self.name}({arguments}) -> ({results})"
