"""The runtime's C ABI, for everything but the call itself."""

from __future__ import annotations

import ctypes
import enum
import functools
import json
import weakref
from ctypes import c_void_p
from pathlib import Path
from typing import Any, NamedTuple

from mublaslt_dialect.errors import ArgumentError, Error, ExecutionError, TargetError
from mublaslt_mlir.execution import native_call
from mublaslt_passes.target import header
from mublaslt_passes.target.header import NUMBERS

LIBRARY = Path(__file__).parents[1] / "_native" / "libmublasltrt.so"
OUT_OF_MEMORY = NUMBERS["OUT_OF_MEMORY"]

_ERRORS = {NUMBERS["INVALID_ARGUMENT"]: ArgumentError, NUMBERS["UNAVAILABLE"]: TargetError}
_C_TYPES: dict[str | None, Any] = {
    "i32": ctypes.c_int32,
    "i64": ctypes.c_int64,
    "f64": ctypes.c_double,
    "string": ctypes.c_char_p,
    "pointer": c_void_p,
    None: None,
}


class Option(enum.IntEnum):
    AUTOTUNE = NUMBERS["OPTION_AUTOTUNE"]
    PROFILE = NUMBERS["OPTION_PROFILE"]
    GRAPHS = NUMBERS["OPTION_GRAPHS"]
    WORKSPACE_LIMIT = NUMBERS["OPTION_WORKSPACE_LIMIT"]
    ALGORITHM_COUNT = NUMBERS["OPTION_ALGORITHM_COUNT"]
    IMPLEMENTATION_MASK = NUMBERS["OPTION_IMPLEMENTATION_MASK"]


class PlanCacheInfo(NamedTuple):
    plans: int
    capacity: int
    hits: int
    misses: int


@functools.cache
def library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(LIBRARY))
    except OSError as error:
        raise Error(f"cannot load the runtime; reinstall mublaslt-mlir: {error}") from None


@functools.cache
def function(name: str) -> Any:
    """The function `mublasltrt_NAME`."""
    parameters, result = header.prototype(name)
    of_type = ctypes.CFUNCTYPE(*(_C_TYPES[kind] for kind in (result, *parameters)))
    found = of_type((f"mublasltrt_{name}", library()))
    return functools.partial(native_call.call_before_exit, found)


def structure(name: str) -> Any:
    """The struct `mublasltrt_NAME`."""
    fields = [
        (field, _C_TYPES[kind] * length if length else _C_TYPES[kind])
        for field, kind, length in header.fields(name)
    ]
    return type(name, (ctypes.Structure,), {"_fields_": fields})


def address(name: str) -> int:
    return ctypes.cast(library()[f"mublasltrt_{name}"], c_void_p).value or 0


def error(status: int, message: bytes | None = None) -> Error:
    """The error for a status; by default with the thread's last message."""
    text = function("last_error")() if message is None else message
    return _ERRORS.get(status, ExecutionError)(text.decode(errors="replace"))


def run(name: str, *arguments: object) -> None:
    """Calls a function that returns a status."""
    if status := function(name)(*arguments):
        raise error(status)


def query(name: str, *arguments: object) -> Any:
    """Calls a function that returns JSON."""
    text = function(name)(*arguments)
    if text is None:
        raise error(-1)
    return json.loads(text.decode(errors="replace"))


@functools.cache
def require_target(target: str) -> None:
    """Raises a `TargetError` that says what is missing, unless the target can run here."""
    run("target_check", target.encode())


def plan_cache_info() -> PlanCacheInfo:
    """How many matmul plans the process keeps, and how often a call found its plan there."""
    info = query("plan_cache_info")
    return PlanCacheInfo(info["count"], info["capacity"], info["hits"], info["misses"])


def clear_plan_cache() -> None:
    """Drops every plan, and zeroes the hits and misses. Stored tuning results stay."""
    function("plan_cache_clear")()


def enable_plan_cache(enabled: bool = True) -> None:
    """With False the cache is cleared and stays empty, so each matmul keeps only its last plan."""
    if not isinstance(enabled, bool):
        raise ArgumentError(f"enabled is {enabled!r}, but must be True or False")
    function("plan_cache_enable")(enabled)


def release_memory() -> int:
    """Frees the scratch memory that no call is using, on every device. Returns its bytes."""
    freed = ctypes.c_int64()
    run("release_memory", ctypes.byref(freed))
    return freed.value


class Instance:
    """A module's plans, kernels and arenas on one device."""

    def __init__(self, module: int, device: int, owners: object) -> None:
        """`owners` own the memory of `module` and of the frozen arguments.

        They are kept until the instance is gone, with every graph that has captured its calls.
        """
        _destroy_unused()
        handle = c_void_p()
        run("instance_create", module, device, ctypes.byref(handle))
        self.handle = handle.value
        # At exit another thread may be inside a call, so nothing is freed then.
        weakref.finalize(self, _retire, self.handle, owners).atexit = False

    def set_option(self, option: Option, value: int) -> None:
        run("instance_set_option", self.handle, option, value)

    def select_algorithm(self, site: int, algorithm: int) -> None:
        run("instance_select_algorithm", self.handle, site, algorithm)

    def counters(self) -> dict[str, int]:
        return dict(query("instance_counters", self.handle))

    def matmuls(self) -> list[dict[str, Any]]:
        return list(query("instance_matmuls", self.handle))

    def take_profile(self) -> list[dict[str, Any]]:
        return list(query("instance_profile", self.handle))


# Instances that only users' graphs may still need, with their owners.
_retired: dict[int | None, object] = {}


def _retire(handle: int | None, owners: object) -> None:
    _retired[handle] = owners
    _destroy_unused()


def _destroy_unused() -> None:
    for handle in list(_retired):
        # Taking the entry out keeps other threads, and the garbage collector, away from it.
        owners = _retired.pop(handle, None)
        if owners is None:
            continue
        if function("instance_is_captured")(handle):
            _retired[handle] = owners
        else:
            function("instance_destroy")(handle)
