"""A stand-in for torch_musa: PyTorch's PrivateUse1 device, named `musa`, over the test SDK.

It has the stream API, the DLPack code and the attention ops of the real one. Importing it changes
PyTorch for the whole process.
"""

import contextlib
import sys

import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from torch_musa import _MUSAC
from torch_musa.graphs import MUSAGraph, graph_pool_handle, is_current_stream_capturing  # noqa: F401


class Stream(torch.Stream):
    def __new__(cls, device=None):
        return cls._of(_MUSAC.create_stream())

    @classmethod
    def _of(cls, handle):
        kind = torch._C._autograd.DeviceType.PrivateUse1.value
        stream = torch.Stream.__new__(cls, stream_id=handle, device_index=0, device_type=kind)
        stream.musa_stream = handle
        return stream

    def synchronize(self):
        _MUSAC.synchronize(self.musa_stream)

    def wait_stream(self, other):
        _MUSAC.order_streams(other.musa_stream, self.musa_stream)


class ExternalStream(Stream):
    def __new__(cls, stream_ptr, device=None):
        return cls._of(stream_ptr)


def current_stream(device=None):
    return Stream._of(_MUSAC.current_stream)


def default_stream(device=None):
    return Stream._of(0)


@contextlib.contextmanager
def stream(chosen):
    previous, _MUSAC.current_stream = _MUSAC.current_stream, chosen.musa_stream
    try:
        yield
    finally:
        _MUSAC.current_stream = previous


def synchronize(device=None):
    _MUSAC.synchronize_device()


def device(_index):
    return contextlib.nullcontext()


def is_available():
    return True


def is_initialized():
    return True


def device_count():
    return 1


def current_device():
    return 0


def get_amp_supported_dtype():
    return [torch.float16, torch.bfloat16]


def _is_in_bad_fork():
    return False


# Random numbers are drawn on the CPU.
def manual_seed_all(seed):
    pass


def get_rng_state(device=None):
    return torch.get_rng_state()


def set_rng_state(state, device=None):
    torch.set_rng_state(state)


_setup_privateuseone_for_python_backend("musa", sys.modules[__name__])

from torch_musa import attention, ops  # noqa: E402, F401
