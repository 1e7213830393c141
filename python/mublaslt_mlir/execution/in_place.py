"""A compiled function that updates some of its arguments where they lie."""

from __future__ import annotations

from typing import Any

import numpy as np

from mublaslt_dialect.errors import ArgumentError
from mublaslt_mlir.execution.arguments import Array
from mublaslt_mlir.execution.device_array import DeviceArray
from mublaslt_mlir.execution.function import Function


class UpdatingFunction(Function):
    """For a frontend, which answers for the arrays. It returns no result that is an argument."""

    def _label(self, index: int) -> str:
        return f"argument {index} of @{self.signature.name} is in_place"

    def _check_arrays(self, given: tuple[Any, ...], arrays: list[Array]) -> None:
        """The runtime sees no overlap of arrays that it gets copies of."""
        for index in self._program.in_place:
            value, array = given[index], arrays[index]
            if not isinstance(value, np.ndarray):
                if array.framework is None:
                    raise ArgumentError(f"{self._label(index)}, but is not in the target's memory")
                continue
            if _may_repeat_elements(value):
                raise ArgumentError(f"{self._label(index)}, but its elements overlap one another")
            for other, each in enumerate(given):
                if other != index and isinstance(each, np.ndarray) and _overlap(value, each):
                    raise ArgumentError(
                        f"{self._label(index)}, but overlaps argument {other}; "
                        "pass a copy of one of them"
                    )

    def _write_back(self, given: tuple[Any, ...], placed: tuple[Any, ...]) -> None:
        for index in self._program.in_place:
            value, copy = given[index], placed[index]
            if copy is value:
                continue
            framework = self._framework_of(type(value))
            if framework and framework.assign:
                framework.assign(value, copy)
            else:
                value[...] = copy.download() if isinstance(copy, DeviceArray) else copy


class InPlaceFunction(UpdatingFunction):
    """A result that is the new value of an argument is that argument itself."""

    def __call__(self, /, *values: Any, **keywords: Any) -> Any:
        if keywords or len(values) != len(self.signature.arguments):
            return super().__call__(*values, **keywords)  # It says what is wrong.
        for index in self._program.in_place:
            if (reason := self._why_not_writable(values[index])) is not None:
                raise ArgumentError(f"{self._label(index)}, but {reason}")
        given = super().__call__(*values)
        results = list(given) if isinstance(given, tuple) else [] if given is None else [given]
        for index in self._program.in_place:
            framework = self._framework_of(type(values[index]))
            if framework and framework.note_write:
                framework.note_write(values[index])
        tied = sorted((r, index) for index, r in self._program.in_place.items() if r is not None)
        for result, index in tied:
            results.insert(result, values[index])
        return tuple(results) if len(results) > 1 else results[0] if results else None

    def _why_not_writable(self, value: Any) -> str | None:
        if isinstance(value, np.ndarray):
            return None if value.flags.writeable else "is read-only"
        framework = self._framework_of(type(value))
        if framework is None:
            return f"has type {type(value).__name__}, and only an array can be updated"
        return framework.why_not_writable(value)


def _may_repeat_elements(array: Any) -> bool:
    reach = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < reach:
            return bool(array.size)
        reach += stride * (size - 1)
    return False


def _overlap(a: Any, b: Any) -> bool:
    return bool(np.may_share_memory(a, b) and np.shares_memory(a, b))
