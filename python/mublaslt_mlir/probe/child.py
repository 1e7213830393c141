"""The probe's child process. It gives each problem straight to the runtime, with no compile."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import sys
import time
from collections.abc import Iterator
from ctypes import c_int32, c_void_p
from typing import Any

import numpy as np

from mublaslt_dialect.attributes import Emulation
from mublaslt_dialect.errors import Error
from mublaslt_mlir.execution import runtime
from mublaslt_mlir.probe.formula import mismatch
from mublaslt_mlir.probe.problem import DTYPES, SCALES, Array, Problem
from mublaslt_mlir.probe.stopping import stop_when_asked
from mublaslt_passes.target import abi
from mublaslt_passes.target.header import NUMBERS

_TIMED_CALLS = 8
_TYPE_CODES = {np.dtype(dtype): abi.TYPE_CODES[name] for name, dtype in DTYPES.items()}
_Array, _Module = runtime.structure("array"), runtime.structure("module")
_Describe = ctypes.CFUNCTYPE(c_int32, c_void_p)
_Entry = ctypes.CFUNCTYPE(c_int32, c_void_p, c_void_p, c_int32)


class _Busy(Exception):
    """Says nothing about what the device can do."""


def _describe(instance: int, problem: Problem) -> int:
    transposed = 2 if problem.conjugate else 1
    settings: dict[str, str | float | None] = {
        "transpose_a": problem.transpose_a * transposed,
        "transpose_b": problem.transpose_b * transposed,
        "activation": problem.activation or None,
        "bias_grad": problem.bias_grad or None,
        "compute_type": problem.compute or None,
        "fill_mode": problem.fill_mode,
        "fast_accum": problem.fast_accum,
        **{f"{name}_mode": getattr(problem, name) or None for name in SCALES},
        **abi.emulation_settings(Emulation.parse(problem.emulation) if problem.emulation else None),
    }
    for name in ("alpha", "beta"):
        settings[f"{name}_vector"] = getattr(problem, name) == "vector"
        if getattr(problem, name) == "constant":
            factor = complex(problem.constant(name))
            settings |= {name: factor.real, f"{name}_imag": factor.imag}
    runtime.function("matmul_create")(instance, 0, b"the probe")
    for attribute, value in abi.site_attributes(settings).items():
        setter = "matmul_set_real" if isinstance(value, float) else "matmul_set"
        runtime.function(setter)(instance, 0, attribute, value)
    return 0


def _is_on_host(problem: Problem, name: str) -> bool:
    return name in ("alpha", "beta") and getattr(problem, name) == "host"


def _view(address: int, array: Array) -> Any:
    view = _Array(address, _TYPE_CODES[array.dtype], array.ndim)
    view.sizes[: array.ndim] = array.shape
    view.strides[: array.ndim] = [stride // array.itemsize for stride in array.strides]
    return view


class Device:
    def __init__(self, target: str, device: int) -> None:
        self._place = (target.encode(), device)

    @contextlib.contextmanager
    def _uploaded(self, array: Array) -> Iterator[int]:
        address = runtime.function("memory_allocate")(*self._place, array.nbytes)
        if not address:
            raise _Busy(runtime.error(-1))
        try:
            runtime.run(
                "memory_upload", *self._place, address, array.ctypes.data, array.nbytes, None
            )
            yield address
        finally:
            runtime.function("memory_free")(*self._place, address)

    @contextlib.contextmanager
    def _placed(self, problem: Problem, arrays: dict[str, Array]) -> Iterator[dict[int, Any]]:
        with contextlib.ExitStack() as stack:
            operands = {}
            for name, array in arrays.items():
                on_host = _is_on_host(problem, name)
                address = (
                    array.ctypes.data if on_host else stack.enter_context(self._uploaded(array))
                )
                operands[abi.operand(name, on_host)] = _view(address, array)
            yield operands

    def _multiply(self, problem: Problem, operands: dict[int, Any], repeats: int = 1) -> float:
        """Returns the seconds that each of the `repeats` took."""
        describe = _Describe(lambda instance: _describe(instance, problem))
        module = _Module(abi.ABI_VERSION, 0, self._place[0], ctypes.cast(describe, c_void_p))
        instance = runtime.Instance(ctypes.addressof(module), self._place[1], module)
        views = (_Array * len(operands))(*(operands[role] for role in sorted(operands)))
        present = sum(1 << role for role in operands)
        matmul, invoke = runtime.function("matmul"), runtime.function("invoke")
        entry = _Entry(lambda call, _arguments, _count: matmul(call, 0, present, views))
        # The first call makes the plan, so it is not timed.
        for count in (1, repeats) if repeats > 1 else (1,):
            start = time.perf_counter()
            for _ in range(count):
                if status := invoke(instance.handle, entry, None, 0, None, 0, None):
                    error = runtime.error(status)
                    raise _Busy(error) if status == NUMBERS["OUT_OF_MEMORY"] else error
            runtime.run("synchronize", *self._place, None)
        return (time.perf_counter() - start) / repeats

    def check(self, problem: Problem) -> str:
        inputs, results = problem.inputs(), problem.outputs()
        with self._placed(problem, inputs | results) as operands:
            self._multiply(problem, operands)
            for name, array in results.items():
                source = operands[abi.operand(name)].data
                runtime.run(
                    "memory_download", *self._place, array.ctypes.data, source, array.nbytes, None
                )
        wrong = mismatch(problem, inputs, results)
        return wrong and f"WRONG: {wrong}"

    def seconds(self, problem: Problem) -> float:
        """The time of a plain product whose B is transposed."""
        a, b = problem.but(m=101, n=103, k=107).inputs().values()
        arrays = {
            "a": np.resize(a, (problem.m, problem.k)),
            "b": np.resize(b, (problem.n, problem.k)),
            "d": np.zeros((problem.m, problem.n), DTYPES[problem.d]),
        }
        with self._placed(problem, arrays) as operands:
            return self._multiply(problem, operands, _TIMED_CALLS)

    def is_usable(self) -> bool:
        """A fault on a device spoils the process's context for good."""
        return not runtime.function("synchronize")(*self._place, None)


def main(target: str, device_number: int) -> None:
    # Whatever a library prints must not mix with the answers.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    stop_when_asked(target, device_number)
    device = Device(target, device_number)
    runtime.run("synchronize", target.encode(), device_number, None)
    print("ready", file=answers)
    for line in sys.stdin:
        print(
            json.dumps(_answer(device, json.loads(line)) | {"usable": device.is_usable()}),
            file=answers,
        )


def _answer(device: Device, request: dict[str, Any]) -> dict[str, Any]:
    fields = request["problem"]
    problem = Problem(**fields | {key: tuple(fields[key]) for key in ("batch", "per_batch")})
    try:
        if request["timed"]:
            return {"seconds": device.seconds(problem)}
        return {"failure": device.check(problem)}
    except _Busy as error:
        return {"failure": str(error), "busy": True}
    except Error as error:
        return {"failure": f"refused: {error}"}


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
