"""torch_musa's graph API, over the test SDK's capture."""

import ctypes

from torch_musa import _MUSAC

_THREAD_LOCAL = 1
_HostFunction = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
# A replay may still be queued when its graph is dropped.
_host_functions = []


def graph_pool_handle():
    return object()


def is_current_stream_capturing():
    return _MUSAC.capture is not None


class MUSAGraph:
    def capture_begin(self, pool=None, capture_error_mode="global"):
        self.pool = pool or graph_pool_handle()
        _MUSAC.call("musaStreamBeginCapture", _MUSAC.current_stream, _THREAD_LOCAL)
        _MUSAC.capture = self

    def capture_end(self):
        _MUSAC.capture = None
        graph, self._executable = ctypes.c_void_p(), ctypes.c_void_p()
        _MUSAC.call("musaStreamEndCapture", _MUSAC.current_stream, ctypes.byref(graph))
        _MUSAC.call("musaGraphInstantiate", ctypes.byref(self._executable), graph, 0)
        _MUSAC.calls["capture"] += 1

    def replay(self):
        _MUSAC.calls["replay"] += 1
        _MUSAC.call("musaGraphLaunch", self._executable, _MUSAC.current_stream)


def launch(work):
    """Queues a Python function, which plays a kernel."""
    _host_functions.append(_HostFunction(lambda _: work()))
    _MUSAC.call("musaLaunchHostFunc", _MUSAC.current_stream, _host_functions[-1], 0)
