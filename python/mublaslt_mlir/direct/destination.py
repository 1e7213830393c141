"""`out=`: a result in the caller's own array."""

from __future__ import annotations

import math
import numbers
from typing import Any, NamedTuple

import numpy as np

from mublaslt_dialect.errors import ArgumentError
from mublaslt_mlir.direct.operands import Operands, device_of, read_in_place
from mublaslt_mlir.execution import native_call
from mublaslt_mlir.execution.arguments import Array
from mublaslt_mlir.execution.device_array import is_device
from mublaslt_mlir.execution.function import Function
from mublaslt_mlir.value_types import ELEMENT_TYPES

# What the frameworks' allocators promise, and so what compiled code may assume of a result.
_HOST_ALIGNMENT, _DEVICE_ALIGNMENT = 16, 256


class _Memory(NamedTuple):
    first: int
    """The address of the first element."""
    span: range
    axes: list[tuple[int, int]]
    """The size and the stride of each axis that is longer than 1."""

    @property
    def is_packed(self) -> bool:
        sizes = [size for size, _ in self.axes]
        return all(stride == math.prod(sizes[n + 1 :]) for n, (_, stride) in enumerate(self.axes))

    def may_overlap(self, other: _Memory) -> bool:
        return max(self.span.start, other.span.start) < min(self.span.stop, other.span.stop)


def _memory_of(function: Function, value: Any) -> _Memory:
    framework = function._framework_of(type(value))
    code, shape, _, _, _, first, strides = native_call.describe(framework, value)
    assert shape is not None and strides is not None
    axes = [axis for axis in zip(shape, strides, strict=True) if axis[0] != 1]
    width = ELEMENT_TYPES[code].itemsize
    reaches = [width * (size - 1) * stride for size, stride in axes]
    start, last = (first + sum(pick(0, x) for x in reaches) for pick in (min, max))
    return _Memory(first, range(start, last + width if all(shape) else start), axes)


def run_into(out: Any, function: Function, operands: Operands) -> tuple[Any, ...]:
    """Leaves D in `out`, and returns the other results."""
    array, values = _checked(out, function, operands), tuple(operands.values.values())
    framework, results = function._framework_of(type(out)), NotImplemented
    if array.value is out and (address := _usable_address(array, function, values)):
        results = function._call_on(framework, device_of(array), values, address)
    if results is NotImplemented:
        results = function(*values)
        d = operands.drop_added_axes(results[0] if isinstance(results, tuple) else results)
        if framework and framework.assign:
            framework.assign(out, d)
        else:
            out[...] = d
    if framework and framework.note_write:
        framework.note_write(out)
    return results[1:] if isinstance(results, tuple) else ()


def _checked(out: Any, function: Function, operands: Operands) -> Array:
    array, first = read_in_place(out, "out"), operands.first
    if array.type != operands.result_type:
        raise ArgumentError(f"out is {array.type}, but the result is {operands.result_type}")
    if array.place != first.place:
        raise ArgumentError(f"out is on {array.place}, but the operands are on {first.place}")
    # A result comes from the first operand that has a framework.
    makers = (function._framework_of(type(value)) for value in operands.values.values())
    maker, framework = next(filter(None, makers), None), function._framework_of(type(out))
    if framework and framework.finish:  # Its results are made elsewhere, and handed over.
        raise ArgumentError(f"out is {framework.name}'s, but must be NumPy's, PyTorch's or CuPy's")
    if framework is not maker:
        name = maker.name if maker else "NumPy"
        raise ArgumentError(f"out is a {type(out).__name__}, but the operands are {name}'s")
    if reason := framework.why_not_writable(out) if framework else _why_not_writable(out):
        raise ArgumentError(f"out {reason}")
    if all(array.shape) and any(not stride for _, stride in _memory_of(function, array.value).axes):
        raise ArgumentError("out has elements that overlap one another")
    return array


def _why_not_writable(out: Any) -> str | None:
    return None if isinstance(out, np.ndarray) and out.flags.writeable else "is read-only"


def _usable_address(out: Array, function: Function, values: tuple[Any, ...]) -> int:
    """0 if the result has to be computed elsewhere, and copied."""
    memory, on_device = _memory_of(function, out.value), is_device(function.target)
    alignment = _DEVICE_ALIGNMENT if on_device else _HOST_ALIGNMENT
    if on_device == out.on_host or memory.first % alignment or not memory.is_packed:
        return 0
    arrays = (x for x in values if not isinstance(x, numbers.Number | np.generic))
    return 0 if any(memory.may_overlap(_memory_of(function, x)) for x in arrays) else memory.first
