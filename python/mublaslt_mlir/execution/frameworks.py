"""How each array library lends its arrays, names its stream and allocates results."""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
import sys
import types
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from mublaslt_dialect.errors import ArgumentError, ExecutionError
from mublaslt_mlir.execution import native_call, runtime
from mublaslt_mlir.execution.device_array import DeviceArray, is_device
from mublaslt_mlir.value_types import ELEMENT_TYPES

Shape = tuple[int, ...]
Arrays = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Framework:
    """The native call path reads these hooks. For speed they are functions in C where possible."""

    name: str
    export: Callable[[Any], object]
    """An array's DLPack capsule."""
    exchange: object = None
    """DLPack's table of C functions, which takes the place of `export`."""
    is_negated: Callable[[Any], bool] | None = None
    is_conjugated: Callable[[Any], bool] | None = None
    materialize: Callable[[Any], Any] | None = None
    """A plain, aligned copy of an array that cannot be read where it lies."""
    stream: Callable[[int], int] | None = None
    """The current stream of a device. Without it, calls go to the default stream."""
    using_stream: Callable[[Any, int], contextlib.AbstractContextManager[Any]] | None = None
    """Makes a stream, or a stream's handle, the current one of a device."""
    is_capturing: Callable[[int], bool] = lambda _device: False
    """Whether the current stream of a device is being captured in a graph."""
    allocator: Callable[[Shape, int, int], Callable[[], Any]] | None = None
    """From a shape, a type's code and a device, a maker of results. Without it NumPy makes them."""
    lends_scratch: bool = False
    """Whether `allocator` also gives scratch memory. It must reuse memory in the stream's order."""
    memory_error: Callable[[Exception | None], type[ExecutionError]] = lambda _cause: ExecutionError
    """The class to raise for a failed allocation, given the framework's own error if it had one."""
    finish: Callable[[Arrays, int], Arrays] | None = None
    """The last step on a call's results, given with their device."""
    watch_memory: Callable[[Any], Callable[[], bool]] | None = None
    """For arrays that can outlive their memory: a test of whether this one's is gone."""
    why_not_writable: Callable[[Any], str | None] = lambda _array: None
    """What keeps an array from being updated in place, if anything does."""
    note_write: Callable[[Any], object] | None = None
    """Tells the framework that an array has been updated in place."""
    assign: Callable[[Any, Any], object] | None = None
    """Copies the second array into the first, where `array[...] = other` would not do."""


def framework_of(array_type: type, target: str) -> Framework | None:
    """None for NumPy's types, and for those that are no array's."""
    if array_type is DeviceArray:
        return own_memory(target)
    for module, base, describe in _LIBRARIES:
        if issubclass(array_type, getattr(sys.modules.get(module), base, ())):
            return describe(target)
    if issubclass(array_type, sys.modules["numpy"].ndarray):
        return None
    if array_type.__module__.startswith("jaxlib.") and hasattr(array_type, "__dlpack__"):
        return _jax(target)
    return _other(array_type, target) if hasattr(array_type, "__dlpack__") else None


@functools.cache
def own_memory(target: str) -> Framework:
    """Results are computed in device memory of our own, and come back as NumPy arrays."""

    def allocator(shape: Shape, code: int, device: int) -> Callable[[], DeviceArray]:
        return functools.partial(DeviceArray, target, shape, ELEMENT_TYPES[code], device)

    return Framework("NumPy", DeviceArray.export, allocator=allocator, finish=_download)


def _download(results: Arrays, _device: int) -> Arrays:
    return tuple(result.download() for result in results)


@functools.cache
def _torch(target: str) -> Framework:
    from mublaslt_mlir.execution.torch_errors import OutOfMemoryError

    torch = sys.modules["torch"]
    kind = target if is_device(target) else "cpu"

    def allocator(shape: Shape, code: int, device: int) -> Callable[[], Any]:
        dtype = getattr(torch, ELEMENT_TYPES[code].dtype_name)
        # Inductor's allocators skip the dispatcher, but know only the current device.
        bindings = _musa_bindings() if kind == "musa" else torch._C._dynamo.guards
        quick = getattr(bindings, f"_empty_strided_{kind}", None)
        if quick and (kind == "cpu" or getattr(torch, kind).device_count() == 1):
            return functools.partial(quick, shape, _packed_strides(shape), dtype)
        place = torch.device("cpu") if kind == "cpu" else torch.device(kind, device)
        return functools.partial(torch.empty, shape, dtype=dtype, device=place)

    def using_stream(stream: Any, device: int) -> Any:
        backend = getattr(torch, kind)
        if isinstance(stream, torch.Stream):
            _require_device(stream.device.index, device)
        else:
            handle = _handle_of(stream)
            external = functools.partial(backend.ExternalStream, handle)
            stream = (external if handle else backend.default_stream)(device)
        return backend.stream(stream)

    def is_capturing(device: int) -> bool:
        ask = getattr(getattr(torch, kind), "is_current_stream_capturing", None)
        if kind == "cpu" or ask is None:
            return False
        with getattr(torch, kind).device(device):
            return bool(ask())

    def memory_error(cause: Exception | None) -> type[ExecutionError]:
        # A device's allocator also fails after a fault, which a smaller batch would not cure.
        is_fault = kind != "cpu" and not isinstance(cause, torch.OutOfMemoryError | None)
        return ExecutionError if is_fault else OutOfMemoryError

    def watch_memory(tensor: Any) -> Callable[[], bool]:
        storage = weakref.ref(tensor.untyped_storage())
        address = tensor.untyped_storage().data_ptr()
        # A storage gives its memory up when it is resized, as offloading does.
        return lambda: (held := storage()) is None or held.data_ptr() != address

    def why_not_writable(tensor: Any) -> str | None:
        is_tracked = tensor.requires_grad and torch.is_grad_enabled()
        return "requires grad; call it under torch.no_grad()" if is_tracked else None

    return Framework(
        "PyTorch",
        # Unlike `__dlpack__`, these two take a tensor that requires grad, and wait for no stream.
        export=torch._C._to_dlpack,
        exchange=getattr(torch.Tensor, "__dlpack_c_exchange_api__", None),
        is_negated=torch.Tensor.is_neg,
        is_conjugated=torch.Tensor.is_conj,
        materialize=lambda tensor: tensor.detach().resolve_conj().resolve_neg().clone(),
        stream=_torch_stream(torch, kind),
        using_stream=using_stream,
        is_capturing=is_capturing,
        allocator=allocator,
        lends_scratch=kind != "cpu",
        memory_error=memory_error,
        watch_memory=watch_memory,
        why_not_writable=why_not_writable,
        note_write=torch.autograd.graph.increment_version,
        # `data` has a version counter of its own, and the write is counted once, elsewhere.
        assign=lambda tensor, copy: tensor.data.copy_(copy),
    )


def _musa_bindings() -> Any:
    return getattr(sys.modules.get("torch_musa"), "_MUSAC", None)


def _torch_stream(torch: Any, kind: str) -> Callable[[int], int] | None:
    if kind == "cpu":
        return None
    bindings = torch._C if kind == "cuda" else _musa_bindings()

    def public(device: int) -> int:
        return int(getattr(getattr(torch, kind).current_stream(device), f"{kind}_stream"))

    return getattr(bindings, f"_{kind}_getCurrentRawStream", public)


def _handle_of(stream: Any) -> int:
    """Of a stream that is not the arrays' framework's own."""
    for name in ("cuda_stream", "musa_stream", "ptr"):
        stream = getattr(stream, name, stream)
    if not isinstance(stream, int):
        raise ArgumentError(f"stream is {stream!r}, but must be a stream or its handle")
    return stream


def _require_device(of_stream: int, of_arrays: int) -> None:
    if of_stream != of_arrays:
        raise ArgumentError(
            f"the stream is on device {of_stream}, but the arrays are on device {of_arrays}"
        )


def _packed_strides(shape: Shape) -> Shape:
    inner_first = (max(size, 1) for size in reversed(shape))
    return tuple(itertools.accumulate(inner_first, operator.mul, initial=1))[-2::-1]


@functools.cache
def _cupy(_target: str) -> Framework:
    cupy = sys.modules["cupy"]

    def empty(shape: Shape, code: int, device: int) -> Any:
        with cupy.cuda.Device(device):
            return cupy.empty(shape, ELEMENT_TYPES[code].dtype)

    def from_handle(handle: int, device: int) -> Any:
        # CuPy 14 deprecates the second way, and earlier versions lack the first.
        if hasattr(cupy.cuda.Stream, "from_external"):
            lender = types.SimpleNamespace(__cuda_stream__=lambda: (0, handle))
            return cupy.cuda.Stream.from_external(lender)
        return cupy.cuda.ExternalStream(handle, device)

    @contextlib.contextmanager
    def using_stream(stream: Any, device: int) -> Iterator[None]:
        if not isinstance(stream, cupy.cuda.Stream | cupy.cuda.ExternalStream):
            stream = from_handle(_handle_of(stream), device)
        elif stream.device_id >= 0:
            _require_device(stream.device_id, device)
        with cupy.cuda.Device(device), stream:
            yield

    def is_capturing(device: int) -> bool:
        stream = cupy.cuda.get_current_stream(device)
        return bool(stream.ptr and stream.is_capturing())

    return Framework(
        "CuPy",
        # The call joins CuPy's own stream, so there is nothing to wait for.
        export=operator.methodcaller("__dlpack__", stream=-1),
        materialize=operator.methodcaller("copy"),
        stream=lambda device: int(cupy.cuda.get_current_stream(device).ptr),
        using_stream=using_stream,
        is_capturing=is_capturing,
        allocator=lambda *request: functools.partial(empty, *request),
    )


@functools.cache
def _jax(target: str) -> Framework:
    jax = sys.modules["jax"]

    def export(array: Any) -> object:
        return array.block_until_ready().__dlpack__()

    def require_type(dtype: Any) -> None:
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise ArgumentError(f"a result is {dtype}, which JAX lacks without jax_enable_x64")

    def from_numpy(results: Arrays, _device: int) -> Arrays:
        for result in results:
            require_type(result.dtype)
        return tuple(jax.device_put(results, jax.local_devices(backend="cpu")[0]))

    on_host = Framework(
        "JAX",
        export,
        finish=from_numpy,
        watch_memory=operator.attrgetter("is_deleted"),
        why_not_writable=lambda _: "a JAX array is read-only; use ml.jit with donate_argnums",
    )
    if not is_device(target):
        return on_host

    def empty(shape: Shape, code: int, device: int) -> Any:
        [place] = [d for d in jax.local_devices(backend=target) if d.local_hardware_id == device]
        dtype = ELEMENT_TYPES[code].dtype
        require_type(dtype)
        # A reshape always makes a buffer of its own, where a scalar's might be shared.
        return jax.numpy.zeros(shape or (1,), dtype, device=place).reshape(shape)

    def wait(results: Arrays, device: int) -> Arrays:
        # JAX has no stream to join, and takes the results for finished.
        runtime.run("synchronize", target.encode(), device, None)
        return results

    return replace(
        on_host, allocator=lambda *request: functools.partial(empty, *request), finish=wait
    )


@functools.cache
def _other(array_type: type, target: str) -> Framework:
    """Any DLPack producer. Results come from its package's `from_dlpack` if it has one."""
    package = sys.modules.get(array_type.__module__.partition(".")[0])
    convert = getattr(package, "from_dlpack", lambda array: array)
    on_device = is_device(target)

    def export(array: Any) -> object:
        if isinstance(array, DeviceArray):
            return array.export()
        try:
            return array.__dlpack__(max_version=(1, 0))
        except TypeError:
            return array.__dlpack__()

    def finish(results: Arrays, device: int) -> Arrays:
        if not on_device:
            return tuple(map(convert, results))
        # A call that only updates its arguments has no download to wait for.
        runtime.run("synchronize", target.encode(), device, None)
        return _download(results, device)

    def why_not_writable(array: Any) -> str | None:
        is_writable = native_call.is_writable(export(array))
        return None if is_writable else "is read-only, or exports only a copy of itself"

    allocator = own_memory(target).allocator if on_device else None
    name = array_type.__name__
    return Framework(
        name, export, allocator=allocator, finish=finish, why_not_writable=why_not_writable
    )


_LIBRARIES = (("torch", "Tensor", _torch), ("cupy", "ndarray", _cupy))
