"""Converts the arguments that the native path cannot take as they are, or says what is wrong."""

from __future__ import annotations

import numbers
import sys
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from mublaslt_dialect.errors import ArgumentError
from mublaslt_mlir.execution import native_call
from mublaslt_mlir.execution.device_array import HOST_DEVICE_TYPES, device_types
from mublaslt_mlir.execution.frameworks import Framework, framework_of
from mublaslt_mlir.value_types import ELEMENT_TYPES, ElementType, ValueType

_DEVICE_NAMES = {2: "cuda", 10: "rocm", 12: "musa", 13: "cuda"}


@dataclass(frozen=True)
class Array:
    """An array that the runtime can read where it lies."""

    value: Any
    framework: Framework | None
    """None for NumPy."""
    type: ValueType
    device_type: int
    device: int

    @property
    def shape(self) -> tuple[int, ...]:
        return cast(tuple[int, ...], self.type.shape)

    @property
    def on_host(self) -> bool:
        return self.device_type in HOST_DEVICE_TYPES

    @property
    def place(self) -> str:
        if self.on_host:
            return "the CPU"
        name = _DEVICE_NAMES.get(self.device_type, f"DLPack device type {self.device_type}")
        return f"{name}:{self.device}"


def read_argument(value: Any, wanted: ValueType, target: str, label: str) -> Array:
    """The result is in the target's memory, or else is a NumPy array."""
    if isinstance(value, numbers.Number | np.generic) and not wanted.shape:
        value = _from_number(value, wanted.element, label)
    array = read_array(value, target, label)
    if not wanted.accepts(array.type):
        raise ArgumentError(f"{label} is {array.type}, but must be {wanted}")
    if array.device_type in (HOST_DEVICE_TYPES if wanted.is_scalar else device_types(target)):
        return array
    if array.framework is None:
        return array
    if not wanted.shape and hasattr(array.value, "item"):
        # Frameworks keep single numbers wherever is handy.
        return read_array(np.array(array.value.item(), array.type.element.dtype), target, label)
    raise ArgumentError(
        f"{label} is on {array.place}, but the function was compiled for the target {target!r}"
    )


def read_array(value: Any, target: str, label: str) -> Array:
    """Copies `value` only if no layout describes it."""
    framework = framework_of(type(value), target)
    if framework is None:
        value = _plain_numpy(value, label)
    array, usable = _describe(value, framework, label)
    if not usable and framework is None:
        array, usable = _describe(value.copy(), None, label)
    elif not usable and framework and framework.materialize:
        array, usable = _describe(framework.materialize(value), framework, label)
    if not usable:
        raise ArgumentError(f"{label} is a {type(value).__name__} with no aligned data of its own")
    return array


def peek_array(value: Any, target: str, label: str) -> Array | None:
    """A framework's array as it lies, even if the runtime cannot read it there; else None."""
    framework = framework_of(type(value), target)
    return _describe(value, framework, label)[0] if framework else None


def _describe(value: Any, framework: Framework | None, label: str) -> tuple[Array, bool]:
    try:
        code, shape, device_type, device, usable, _, _ = native_call.describe(framework, value)
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise ArgumentError(f"cannot read {label}, a {type(value).__name__}: {reason}") from error
    if code < 0:
        raise ArgumentError(
            f"{label} has elements of type {getattr(value, 'dtype', 'unknown')}; "
            f"the types are: {', '.join(element.dtype_name for element in ELEMENT_TYPES)}"
        )
    if shape is None:
        raise ArgumentError(f"{label} has more axes than any function takes")
    found = ValueType(ELEMENT_TYPES[code], shape)
    return Array(value, framework, found, device_type, device), usable


def _plain_numpy(value: Any, label: str) -> NDArray[Any]:
    if isinstance(value, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
        raise ArgumentError(f"{label} is a masked array; fill it first, since masks are not read")
    if not isinstance(value, np.ndarray | np.generic):
        raise ArgumentError(
            f"{label} has type {type(value).__name__}, but must be a NumPy array or a DLPack tensor"
        )
    array = np.asarray(value)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _from_number(number: Any, element: ElementType, label: str) -> NDArray[Any]:
    """Rounds to a float type, but never drops a fraction, an imaginary part or high bits."""
    value = number.item() if isinstance(number, np.generic) else number
    if element.dtype.kind == "b":
        fits = isinstance(value, int) and value in (0, 1)
    elif element.is_integer:
        bits = 8 * element.itemsize
        least = 0 if element.dtype.kind == "u" else -(1 << bits - 1)
        fits = isinstance(value, int) and least <= value < 1 << bits
        if fits:
            return np.array(value % (1 << bits), f"u{bits // 8}").view(element.dtype)
    elif isinstance(value, int):
        fits = abs(value) <= sys.float_info.max
    else:
        fits = isinstance(value, numbers.Complex if element.is_complex else numbers.Real)
    if not fits:
        raise ArgumentError(f"{label} is {number!r}, which is no value of {element.name}")
    with np.errstate(over="ignore"):
        return np.array(complex(value) if element.is_complex else float(value)).astype(
            element.dtype
        )
