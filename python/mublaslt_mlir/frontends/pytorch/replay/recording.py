"""One captured call of a graph."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import torch

from mublaslt_mlir.execution import runtime

from .capture import Pool
from .results import CapturedResults


class Recording:
    """It reads the `copied` arguments from buffers of its own, and the others where they lie."""

    def __init__(
        self,
        forward: Callable[..., Any],
        arguments: Sequence[Any],
        copied: Sequence[int],
        device: torch.device,
        stream: int,
    ) -> None:
        self.replays = 0
        self._copied = copied
        self._place = device.type.encode(), device.index, stream
        inputs = list(arguments)
        for index in copied:
            inputs[index] = inputs[index].new_empty_strided(
                inputs[index].shape, inputs[index].stride()
            )
        self._buffers = [inputs[index] for index in copied]
        self._pool, checks = Pool.of(device, stream), ctypes.c_int64()
        with self._pool.capture() as self._graph:
            captured = *self._place[:2], self._pool.capturing_stream
            runtime.run("watch_checks", *captured)
            results = forward(*inputs)
            runtime.run("captured_checks", *captured, ctypes.byref(checks))
        self._checks = checks.value
        self._results = CapturedResults(results, inputs)

    def replay(self, arguments: Sequence[Any]) -> tuple[Any, ...]:
        if self._copied:
            torch._foreach_copy_(self._buffers, [arguments[index] for index in self._copied])
        with self._pool.in_use:
            self._graph.replay()
            results = self._results.take(arguments)
        self.replays += 1
        if self._checks:
            runtime.run("collect_checks", *self._place, self._checks)
        return results
