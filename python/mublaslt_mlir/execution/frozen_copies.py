"""Keeps the copies of frozen arguments that cannot be read in place, so each is made once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mublaslt_mlir.execution import native_call
from mublaslt_mlir.execution.arguments import Array
from mublaslt_mlir.execution.device_array import HOST_DEVICE_TYPES, DeviceArray
from mublaslt_mlir.execution.frameworks import Framework, framework_of


class _Original:
    """An argument as it was when it was copied."""

    def __init__(self, value: Any, framework: Framework | None) -> None:
        self._value, self._framework = value, framework
        self._state = _state_of(value, framework)
        watch = framework.watch_memory if framework else None
        self._memory_is_gone = watch(value) if watch else lambda: False

    def is_still(self, value: Any) -> bool:
        if value is not self._value or self._memory_is_gone():
            return False
        return _state_of(value, self._framework) == self._state


@dataclass(frozen=True)
class _Conversion:
    original: _Original
    copy: Array
    is_captured: bool
    """A graph makes the copy when it runs, so it is of no use to another call."""


class FrozenCopies:
    def __init__(self, target: str) -> None:
        self._target = target
        self._conversions: dict[int, _Conversion] = {}
        self._uploads: dict[tuple[int, int], tuple[_Original, DeviceArray]] = {}

    def read(self, index: int, given: Any, read: Callable[[Any], Array]) -> Array:
        """What `read` makes of the argument, or made of it last time."""
        last = self._conversions.get(index)
        if last and not last.is_captured and last.original.is_still(given):
            return last.copy
        array = read(given)
        if array.value is given:
            self._conversions.pop(index, None)
            return array
        original = _Original(given, framework_of(type(given), self._target))
        on_device = None if array.on_host else array.framework
        is_captured = bool(on_device and on_device.is_capturing(array.device))
        self._conversions[index] = _Conversion(original, array, is_captured)
        return array

    def upload(self, index: int, array: Array, device: int) -> DeviceArray:
        original, copy = self._uploads.get((index, device), (None, None))
        if not (original and copy and original.is_still(array.value)):
            copy = DeviceArray(self._target, array.shape, array.type.element, device)
            self._uploads[index, device] = _Original(array.value, None), copy.upload(array.value)
        return copy

    def sources(self) -> object:
        """Keeps alive what a graph reads if it has captured the making of a copy."""
        return self._conversions.copy()


def _state_of(value: Any, framework: Framework | None) -> object:
    """What can change about an array, other than its data, while it stays the same object."""
    if framework is None:
        is_array = isinstance(value, np.ndarray)
        return (value.ctypes.data, value.shape, value.strides, value.dtype) if is_array else None
    layout = native_call.describe(framework, value)
    device_type, device = layout[2:4]
    lazy = [test(value) for test in (framework.is_negated, framework.is_conjugated) if test]
    # A framework's copy is ready, and is freed safely, only in the order of its own stream.
    stream_of = None if device_type in HOST_DEVICE_TYPES else framework.stream
    return layout, lazy, stream_of(device) if stream_of else None
