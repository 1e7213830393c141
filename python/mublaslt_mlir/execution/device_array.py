"""Device memory of our own, for NumPy arrays that are given to a device target."""

from __future__ import annotations

import math
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mublaslt_mlir.execution import native_call, runtime
from mublaslt_mlir.value_types import ElementType

HOST_DEVICE_TYPES = (1, 3)
DEVICE_TYPES = {"cuda": (2, 13), "musa": (12,)}


def device_types(target: str) -> tuple[int, ...]:
    """The DLPack device types whose memory the target reads."""
    return DEVICE_TYPES.get(target, HOST_DEVICE_TYPES)


def is_device(target: str) -> bool:
    return target in DEVICE_TYPES


class DeviceArray:
    """A packed array."""

    def __init__(
        self, target: str, shape: tuple[int, ...], element: ElementType, device: int
    ) -> None:
        self.target, self.shape, self.element, self.device = target, shape, element, device
        self._place = (target.encode(), device)
        self._bytes = math.prod(shape) * element.itemsize
        self._address = runtime.function("memory_allocate")(*self._place, max(self._bytes, 1))
        if not self._address:
            raise runtime.error(-1)
        free = runtime.function("memory_free")
        weakref.finalize(self, free, target.encode(), device, self._address).atexit = False

    def upload(self, array: NDArray[Any]) -> DeviceArray:
        packed = np.ascontiguousarray(array)
        runtime.run(
            "memory_upload", *self._place, self._address, packed.ctypes.data, self._bytes, None
        )
        return self

    def download(self) -> NDArray[Any]:
        array = np.empty(self.shape, self.element.dtype)
        runtime.run(
            "memory_download", *self._place, array.ctypes.data, self._address, self._bytes, None
        )
        return array

    def export(self) -> object:
        bits = self.element.bits
        device_type = device_types(self.target)[0]
        return native_call.borrow_tensor(
            self._address, self.shape, self.element.dlpack_code, bits, device_type, self.device
        )
