"""Captures with PyTorch's graph API, so that its allocator and its generator take part."""

from __future__ import annotations

import contextlib
import gc
import threading
import warnings
import weakref
from collections.abc import Iterator
from typing import Any

import torch

from mublaslt_mlir.execution import native_call

_one_capture_at_a_time = threading.RLock()
# Some releases of PyTorch keep a pointer to a graph whose capture did not end.
_unfinished_graphs: list[Any] = []
_pools: weakref.WeakValueDictionary[object, Pool] = weakref.WeakValueDictionary()


class Pool:
    """The memory of the graphs that are replayed on one stream. It lasts while one of them does.

    They must share it, since PyTorch keeps cuBLAS's workspace there for their capturing stream.
    """

    def __init__(self, device: torch.device, stream: int) -> None:
        self._device, self._stream = device, stream
        self._backend = getattr(torch, device.type)
        self._handle = self._backend.graph_pool_handle()
        self._side = self._backend.Stream(device.index)
        self.capturing_stream: int = getattr(self._side, f"{device.type}_stream")
        self.in_use = threading.RLock()
        """Held from a replay until its results are copied, or another could overwrite them."""

    @staticmethod
    def of(device: torch.device, stream: int) -> Pool:
        with _one_capture_at_a_time:
            known = _pools.get((device, stream))
            return known or _pools.setdefault((device, stream), Pool(device, stream))

    @contextlib.contextmanager
    def capture(self) -> Iterator[Any]:
        """Yields the graph. Unlike `torch.cuda.graph`, it never waits, and survives a failure."""
        backend, index = self._backend, self._device.index
        current = backend.current_stream(index)
        with _one_capture_at_a_time, contextlib.ExitStack() as after:
            # Beginning writes the generator's state, which earlier replays may still read.
            self._side.wait_stream(current)
            after.callback(current.wait_stream, self._side)
            after.enter_context(backend.device(index))
            after.enter_context(backend.stream(self._side))
            # Collecting an old graph would spoil the capture.
            if gc.isenabled():
                gc.disable()
                after.callback(gc.enable)
            native_call.lend_to_graphs(True)
            after.callback(native_call.lend_to_graphs, False)
            graph = self._new_graph()
            try:
                # Otherwise the generator's new tensors could not be written in training.
                with torch.inference_mode(False):
                    graph.capture_begin(pool=self._handle, capture_error_mode="thread_local")
                yield graph
            except BaseException:
                self._retire()
                # The first error names the cause, and this one would hide it.
                with contextlib.suppress(RuntimeError):
                    self._end(graph)
                raise
            self._end(graph)

    def _new_graph(self) -> Any:
        return getattr(self._backend, f"{self._device.type.upper()}Graph")()

    def _retire(self) -> None:
        """No capture may use a pool again that has lost all its graphs."""
        _pools.pop((self._device, self._stream), None)

    def _end(self, graph: Any) -> None:
        try:
            graph.capture_end()
        except RuntimeError:
            self._retire()
            _unfinished_graphs.append(graph)
            self._end_for_pytorch()
            raise

    def _end_for_pytorch(self) -> None:
        """Some releases leave the allocator and the generator waiting for a failed capture."""
        with contextlib.suppress(AttributeError, RuntimeError):
            for step in ("endAllocateToPool", "releasePool"):
                getattr(torch._C, f"_{self._device.type}_{step}")(self._device.index, self._handle)
        with contextlib.suppress(RuntimeError), torch.inference_mode(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of an empty graph.
            empty = self._new_graph()
            empty.capture_begin(capture_error_mode="thread_local")
            empty.capture_end()
