"""Shows a compiled function, and each of its GEMMs and kernels, in `torch.profiler`."""

from __future__ import annotations

import contextlib
import ctypes
import threading
from collections.abc import Callable
from typing import Any

from torch._C._profiler import _RecordFunctionFast
from torch.autograd import profiler

from mublaslt_mlir.execution import runtime

_Observer = ctypes.CFUNCTYPE(None, ctypes.c_void_p, *[ctypes.c_char_p] * 3)
_thread = threading.local()


def with_events(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """While no profiler runs, the result costs one test of a flag."""

    # FX prints a call by this name.
    def mublaslt_region(*arguments: Any) -> Any:
        if not profiler._is_profiler_enabled:
            return function(*arguments)
        with _RecordFunctionFast(f"mublaslt::region {name}"), contextlib.ExitStack() as steps:
            _thread.steps = steps
            observe = runtime.function("observe")
            observe(_hear, None)
            try:
                return function(*arguments)
            finally:
                observe(None, None)

    return mublaslt_region


def _record(_user: int, kind: bytes | None, name: bytes, location: bytes) -> None:
    if kind is None:
        _thread.steps.close()
        return
    words = kind, name * (name != kind), location and b"at " + location
    label = b" ".join(filter(None, words)).decode(errors="replace")
    _thread.steps.enter_context(_RecordFunctionFast(f"mublaslt::{label}"))


_hear = _Observer(_record)
