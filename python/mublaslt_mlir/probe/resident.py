"""Calls of a function on arrays that stay in the target's memory, as a framework's do."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any, cast

from mublaslt_mlir.execution import runtime
from mublaslt_mlir.execution.device_array import DeviceArray, is_device
from mublaslt_mlir.execution.frameworks import Framework, Shape
from mublaslt_mlir.execution.function import Function
from mublaslt_mlir.probe.problem import Array
from mublaslt_mlir.value_types import ELEMENT_TYPES


class ResidentCall:
    """For a function with one result. An array keeps its address, as a graph needs."""

    def __init__(self, function: Function, device: int) -> None:
        self._function, self._device = function, device
        self._on_device = is_device(function.target)
        self._arguments: dict[int, Any] = {}
        self._results: dict[Shape, DeviceArray] = {}
        self._result: Any = None
        self._memory = Framework("the probe", DeviceArray.export, allocator=self._allocator)

    def _allocator(self, shape: Shape, code: int, device: int) -> Callable[[], DeviceArray]:
        if shape not in self._results:
            target = self._function.target
            self._results[shape] = DeviceArray(target, shape, ELEMENT_TYPES[code], device)
        return lambda: self._results[shape]

    def set_arguments(self, arrays: Sequence[Array]) -> None:
        if not self._on_device:
            self._arguments = dict(enumerate(arrays))
            return
        for index, array in enumerate(arrays):
            if index not in self._arguments or self._arguments[index].shape != array.shape:
                element = self._function.signature.arguments[index].element
                place = self._function.target, array.shape, element, self._device
                self._arguments[index] = DeviceArray(*place)
            self._arguments[index].upload(array)

    def run(self, calls: int = 1) -> None:
        """Waits for the last call."""
        memory = self._memory if self._on_device else None
        arguments = tuple(self._arguments.values())
        for _ in range(calls):
            self._result = self._function._call_on(memory, self._device, arguments)
        runtime.run("synchronize", self._function.target.encode(), self._device, None)

    def seconds(self, calls: int) -> float:
        """Of each of that many calls in a row."""
        start = time.perf_counter()
        self.run(calls)
        return (time.perf_counter() - start) / calls

    def result(self) -> Array:
        return cast(Array, self._result.download() if self._on_device else self._result)
