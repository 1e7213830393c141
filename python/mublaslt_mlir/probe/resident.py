"""Calls of a function on arrays that stay in the target's memory, as a framework's do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

from mublaslt_mlir.execution import runtime
from mublaslt_mlir.execution.device_array import DeviceArray, is_device
from mublaslt_mlir.execution.frameworks import Framework
from mublaslt_mlir.execution.function import Function
from mublaslt_mlir.probe.problem import Array


class ResidentCall:
    """For static shapes and one result. Every call has the same addresses, as a graph needs."""

    def __init__(self, function: Function, device: int) -> None:
        self._function, self._device = function, device
        self._on_device = is_device(function.target)
        signature = function.signature
        arrays = [
            DeviceArray(function.target, cast(tuple[int, ...], each.shape), each.element, device)
            for each in (*signature.arguments, *signature.results)
            if self._on_device
        ]
        self._arguments: tuple[Any, ...] = tuple(arrays[:-1])
        self._result: Any = None
        self._memory = Framework(
            "the probe", DeviceArray.export, allocator=lambda *_: lambda: arrays[-1]
        )

    def set_arguments(self, arrays: Sequence[Array]) -> None:
        if not self._on_device:
            self._arguments = tuple(arrays)
            return
        for argument, array in zip(self._arguments, arrays, strict=True):
            argument.upload(array)

    def run(self, calls: int = 1) -> None:
        """Waits for the last call."""
        memory = self._memory if self._on_device else None
        for _ in range(calls):
            self._result = self._function._call_on(memory, self._device, self._arguments)
        runtime.run("synchronize", self._function.target.encode(), self._device, None)

    def result(self) -> Array:
        return cast(Array, self._result.download() if self._on_device else self._result)
