"""Decides, call by call, whether a graph is replayed, captured or run directly."""

from __future__ import annotations

import collections
import dataclasses
import threading
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch.autograd import profiler
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import has_free_symbols

from mublaslt_mlir.execution.frameworks import framework_of
from mublaslt_mlir.frontends.pytorch.emit.specs import is_dense
from mublaslt_mlir.frontends.pytorch.graph.nodes import aten_name, tensors_of, traced_value

from .recording import Recording
from .results import CapturedResults

_MOST_PROGRAMS = 8
_MISSES_REMEMBERED = 8
_FEWEST_MISSES, _MOST_MISSES = 2, 128
_REPLAYS_THAT_PAY = 16
# A device copies at least this much in the time that the host takes for one step.
_COPIED_BYTES_PER_STEP = 4 << 20


def warn_of_direct_run(reason: str) -> None:
    message = f"mublaslt runs a graph directly, in spite of reduce-overhead: {reason}"
    warnings.warn(message, RuntimeWarning, stacklevel=2)


@dataclasses.dataclass
class _Program:
    """The calls with one set of shapes and scalars, on one stream."""

    missed: collections.deque[list[int]] = dataclasses.field(
        default_factory=lambda: collections.deque(maxlen=_MISSES_REMEMBERED)
    )
    """The addresses of the last calls that ran directly."""
    misses: int = 0
    recording: Recording | None = None
    addresses: list[int] = dataclasses.field(default_factory=list)
    """Those that the recording holds, with 0 for the arguments that it copies."""
    moving: Sequence[int] = ()

    def recording_for(self, addresses: list[int]) -> Recording | None:
        return self.recording if self.without_moving(addresses) == self.addresses else None

    def without_moving(self, addresses: list[int]) -> list[int]:
        fixed = addresses.copy()
        for position in self.moving:
            fixed[position] = 0
        return fixed


class Replayer:
    """A graph holds addresses, so arguments that keep moving are copied, as are all results."""

    def __init__(
        self,
        forward: Callable[..., Any],
        graph: Graph,
        changed: Collection[Node],
        steps: int,
        device: torch.device,
    ) -> None:
        self._forward, self._device = forward, device
        self._most_copied_bytes = steps * _COPIED_BYTES_PER_STEP
        inputs = graph.find_nodes(op="placeholder")
        values = [traced_value(node) for node in inputs]
        tensors = [index for index, value in enumerate(values) if isinstance(value, torch.Tensor)]
        read = [index for index in tensors if inputs[index].users or inputs[index] in changed]
        self._scalars = [index for index in range(len(values)) if index not in tensors]
        self._dynamic = [index for index in read if has_free_symbols(values[index])]
        fixed = {*changed, *_without_faithful_copy(graph)}
        self._pinned = [index for index in read if inputs[index] in fixed]
        self._movable = [index for index in read if index not in self._pinned]
        framework = framework_of(torch.Tensor, device.type)
        assert framework and framework.stream
        self._stream, self._is_capturing = framework.stream, framework.is_capturing
        self._programs: collections.OrderedDict[object, _Program] = collections.OrderedDict()
        self._misses_before_capture = _FEWEST_MISSES
        self._has_failed = False
        self._in_use = threading.Lock()

    def __call__(self, *arguments: Any) -> Any:
        if (
            self._has_failed
            or profiler._is_profiler_enabled
            or self._is_capturing(self._device.index)
            or not self._in_use.acquire(blocking=False)
        ):
            return self._forward(*arguments)
        try:
            return self._run(arguments)
        finally:
            self._in_use.release()

    def _run(self, arguments: Sequence[Any]) -> Any:
        stream = self._stream(self._device.index)
        program = self._program_for(arguments, stream)
        addresses = [arguments[index].data_ptr() for index in self._movable]
        if recording := program.recording_for(addresses):
            return recording.replay(arguments)
        # A capture runs nothing. This run also leaves nothing to be planned or tuned in it.
        results = self._forward(*arguments)
        program.missed.append(addresses)
        program.misses += 1
        if program.misses >= self._misses_before_capture:
            try:
                self._capture(program, arguments, results, stream)
            except Exception as error:
                self._has_failed = True
                self._programs.clear()
                cause = str(error).partition("\n")[0]
                warn_of_direct_run(f"its capture failed ({type(error).__name__}: {cause})")
        return results

    def _program_for(self, arguments: Sequence[Any], stream: int) -> _Program:
        key = (
            stream,
            torch.is_inference_mode_enabled(),
            *(repr(arguments[index]) for index in self._scalars),  # 0.0 equals -0.0.
            *((arguments[index].shape, arguments[index].stride()) for index in self._dynamic),
            *(arguments[index].data_ptr() for index in self._pinned),
        )
        if key in self._programs:
            self._programs.move_to_end(key)
            return self._programs[key]
        if len(self._programs) == _MOST_PROGRAMS:
            self._drop_recording(self._programs.popitem(last=False)[1])
        return self._programs.setdefault(key, _Program())

    def _capture(
        self, program: _Program, arguments: Sequence[Any], results: Sequence[Any], stream: int
    ) -> None:
        program.misses = 0
        by_argument = zip(*program.missed, strict=True)
        moving = [position for position, seen in enumerate(by_argument) if len(set(seen)) > 1]
        copied = [self._movable[position] for position in moving]
        copied_bytes = sum(arguments[index].nbytes for index in copied)
        copied_bytes += CapturedResults(results, arguments).copied_bytes
        if copied_bytes > self._most_copied_bytes:
            self._wait_longer()
            return
        self._drop_recording(program)
        program.recording = Recording(self._forward, arguments, copied, self._device, stream)
        program.moving = moving
        program.addresses = program.without_moving(program.missed[-1])

    def _drop_recording(self, program: _Program) -> None:
        recording, program.recording = program.recording, None
        if recording and recording.replays >= _REPLAYS_THAT_PAY:
            self._misses_before_capture = max(self._misses_before_capture // 2, _FEWEST_MISSES)
        elif recording:
            self._wait_longer()

    def _wait_longer(self) -> None:
        self._misses_before_capture = min(self._misses_before_capture * 2, _MOST_MISSES)


def _without_faithful_copy(graph: Graph) -> list[Node]:
    """Inputs with gaps or repeats, and those whose storage `as_strided` may read anywhere."""
    addressed = {
        tensor.untyped_storage()
        for node in graph.nodes
        if (aten_name(node) or "").startswith("as_strided")
        for tensor in tensors_of(node.all_input_nodes[0])
    }
    return [
        node
        for node in graph.find_nodes(op="placeholder")
        for tensor in tensors_of(node)
        if node.users and (not is_dense(tensor) or tensor.untyped_storage() in addressed)
    ]
