"""One call of a graph, captured with PyTorch's graph API so that its allocator takes part."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from mublaslt_mlir.execution import runtime

from .results import CapturedResults

_one_capture_at_a_time = threading.RLock()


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
        side, checks = _side_stream(device, stream), ctypes.c_int64()
        with _one_capture_at_a_time, _running_on(side, device), _capture(device) as self._graph:
            results = forward(*inputs)
            handle = getattr(side, f"{device.type}_stream")
            runtime.run("captured_checks", *self._place[:2], handle, ctypes.byref(checks))
        self._checks = checks.value
        self._results = CapturedResults(results, inputs)

    def replay(self, arguments: Sequence[Any]) -> tuple[Any, ...]:
        if self._copied:
            torch._foreach_copy_(self._buffers, [arguments[index] for index in self._copied])
        self._graph.replay()
        self.replays += 1
        results = self._results.take(arguments)
        if self._checks:
            runtime.run("collect_checks", *self._place, self._checks)
        return results


@functools.cache
def _side_stream(device: torch.device, _replayed_on: int) -> Any:
    """PyTorch gives each stream one workspace, so graphs that may overlap need different ones."""
    return getattr(torch, device.type).Stream(device.index)


@contextlib.contextmanager
def _running_on(side: Any, device: torch.device) -> Iterator[None]:
    """Beginning a capture writes the generator's state, which earlier replays may still read."""
    backend = getattr(torch, device.type)
    current = backend.current_stream(device.index)
    side.wait_stream(current)
    with backend.device(device.index), backend.stream(side):
        yield
    current.wait_stream(side)


@contextlib.contextmanager
def _capture(device: torch.device) -> Iterator[Any]:
    """Unlike `torch.cuda.graph`, it does not wait for the device, and it survives a failure."""
    backend = getattr(torch, device.type)
    new_graph = getattr(backend, f"{device.type.upper()}Graph")
    graph, pool = new_graph(), backend.graph_pool_handle()
    graph.capture_begin(pool=pool, capture_error_mode="thread_local")
    try:
        try:
            yield graph
        except BaseException:
            # The first error names the cause, and this one would hide it.
            with contextlib.suppress(RuntimeError):
                graph.capture_end()
            raise
        graph.capture_end()
    except BaseException:
        _forget_failed_capture(new_graph(), device, pool)
        raise


def _forget_failed_capture(empty: Any, device: torch.device, pool: Any) -> None:
    """Some releases of PyTorch leave the allocator and the generator waiting for its end."""
    with contextlib.suppress(AttributeError, RuntimeError):
        getattr(torch._C, f"_{device.type}_endAllocateToPool")(device.index, pool)
    with contextlib.suppress(RuntimeError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        empty.capture_begin(capture_error_mode="thread_local")
        empty.capture_end()
