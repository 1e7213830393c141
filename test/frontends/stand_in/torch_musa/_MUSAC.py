"""The test SDK's runtime and memory, and the two private functions that torch_musa has here."""

import collections
import ctypes
import math
import types
import weakref

import torch

_HOST_TO_DEVICE, _NON_BLOCKING = 1, 1
_library = ctypes.CDLL("libmusart.so")

# One for the process: a back end in Python cannot hand a stream to autograd's thread.
current_stream = 0
# While a graph is being captured, the `MUSAGraph`. Its memory serves nothing else.
capture = None
calls = collections.Counter()
_idle = collections.defaultdict(list)
memory = types.SimpleNamespace(allocated=0, peak=0, limit=math.inf)


def call(name, *arguments):
    sized = (ctypes.c_uint64(each) if isinstance(each, int) else each for each in arguments)
    if error := getattr(_library, name)(*sized):
        raise RuntimeError(f"{name} returned {error}")


def create_stream():
    handle = ctypes.c_void_p()
    call("musaStreamCreateWithFlags", ctypes.byref(handle), _NON_BLOCKING)
    return handle.value


def synchronize(stream):
    call("musaStreamSynchronize", stream)


def synchronize_device():
    call("musaDeviceSynchronize")


def order_streams(earlier, later):
    event = ctypes.c_void_p()
    call("musaEventCreate", ctypes.byref(event))
    call("musaEventRecord", event, earlier)
    call("musaStreamWaitEvent", later, event, 0)
    call("musaEventDestroy", event)


def allocate(size):
    """As in a caching allocator, memory is used again on its stream without a wait."""
    if memory.allocated + size > memory.limit:
        raise torch.OutOfMemoryError(f"MUSA out of memory. Tried to allocate {size} bytes")
    memory.allocated += size
    memory.peak = max(memory.peak, memory.allocated)
    idle, address = _idle[capture.pool if capture else current_stream, size], ctypes.c_void_p()
    if idle:
        address.value = idle.pop()
    else:
        call("musaMalloc", ctypes.byref(address), max(size, 1))
    storage = torch._C._construct_storage_from_data_pointer(
        address.value, torch.device("musa", 0), size
    )
    weakref.finalize(storage, _free, idle, address.value, size)
    return storage


def _free(idle, address, size):
    idle.append(address)
    memory.allocated -= size


def upload(storage, host_storage):
    """Queues the copy. It has not run until something waits for the current stream."""
    addresses = storage.data_ptr(), host_storage.data_ptr()
    call("musaMemcpyAsync", *addresses, storage.nbytes(), _HOST_TO_DEVICE, current_stream)


def download(storage):
    synchronize(current_stream)
    copy = torch.UntypedStorage(storage.nbytes())
    ctypes.memmove(copy.data_ptr(), storage.data_ptr(), storage.nbytes())
    return copy


def _musa_getCurrentRawStream(_device):
    calls["raw stream"] += 1
    return current_stream


def _empty_strided_musa(shape, strides, dtype):
    calls["quick allocation"] += 1
    return torch.empty_strided(shape, strides, dtype=dtype, device="musa")
