"""The probe's child process. It gives each problem straight to the runtime, with no compile."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import json
import os
import sys
import time
from collections.abc import Iterator
from ctypes import POINTER, c_char_p, c_double, c_int32, c_int64, c_void_p
from typing import Any

import numpy as np

from mublaslt_dialect.attributes import Emulation
from mublaslt_dialect.errors import Error
from mublaslt_mlir.execution import runtime
from mublaslt_mlir.probe.formula import mismatch
from mublaslt_mlir.probe.problem import DTYPES, SCALES, Array, Problem
from mublaslt_passes.target import abi
from mublaslt_passes.target.abi import Attr, Operand

_OUT_OF_MEMORY = 4
_TIMED_CALLS = 8
_TYPE_CODES = {np.dtype(dtype): abi.TYPE_CODES[name] for name, dtype in DTYPES.items()}
_Describe = ctypes.CFUNCTYPE(c_int32, c_void_p)
_Entry = ctypes.CFUNCTYPE(c_int32, c_void_p, c_void_p, c_int32)


class _Busy(Exception):
    """Says nothing about what the device can do."""


class _Module(ctypes.Structure):
    _fields_ = (("abi", c_int32), ("flags", c_int32), ("target", c_char_p), ("describe", _Describe))


class _Array(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("type", c_int32),
        ("rank", c_int32),
        ("sizes", c_int64 * abi.MAX_RANK),
        ("strides", c_int64 * abi.MAX_RANK),
    )


@functools.cache
def _function(name: str, *prototype: Any) -> Any:
    return ctypes.CFUNCTYPE(*prototype)((f"mublasltrt_{name}", runtime.library()))


def _settings(problem: Problem) -> dict[Attr, int]:
    transposed = 2 if problem.conjugate else 1
    settings = {
        Attr.TRANSPOSE_A: problem.transpose_a * transposed,
        Attr.TRANSPOSE_B: problem.transpose_b * transposed,
        Attr.ACTIVATION: abi.ACTIVATIONS.index(problem.activation or None),
        Attr.BIAS_GRAD: abi.BIAS_GRADS.index(problem.bias_grad or None),
        Attr.COMPUTE_TYPE: abi.COMPUTE_TYPES.index(problem.compute or None),
        Attr.FILL_MODE: abi.FILL_MODES.index(problem.fill_mode),
        Attr.FAST_ACCUM: problem.fast_accum,
        Attr.ALPHA_VECTOR: problem.alpha == "vector",
        Attr.BETA_VECTOR: problem.beta == "vector",
    }
    for scale in SCALES:
        mode = getattr(problem, scale) or "scalar"
        settings[Attr[f"{scale.upper()}_MODE"]] = abi.SCALE_MODES.index(mode)
    if problem.emulation:
        emulation = Emulation.parse(problem.emulation)
        settings[Attr.EMULATION_KIND] = abi.EMULATION_KINDS.index(emulation.kind)
        settings[Attr.EMULATION_STRATEGY] = abi.EMULATION_STRATEGIES.index(emulation.strategy)
    return settings


def _describe(instance: int, problem: Problem) -> int:
    site = (None, c_void_p, c_int32)
    _function("matmul_create", *site, c_char_p)(instance, 0, b"the probe")
    for attribute, value in _settings(problem).items():
        _function("matmul_set", *site, c_int32, c_int64)(instance, 0, attribute, value)
    set_real = _function("matmul_set_real", *site, c_int32, c_double)
    for name in ("alpha", "beta"):
        if getattr(problem, name) == "constant":
            set_real(instance, 0, Attr[name.upper()], problem.constant(name).real)
            set_real(instance, 0, Attr[f"{name.upper()}_IMAG"], problem.constant(name).imag)
    return 0


def _role(problem: Problem, name: str) -> Operand:
    if name in ("alpha", "beta") and getattr(problem, name) == "host":
        return Operand[f"HOST_{name.upper()}"]
    return Operand[name.removesuffix("_in").upper()]


def _view(address: int, array: Array) -> _Array:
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
    def _placed(
        self, problem: Problem, arrays: dict[str, Array]
    ) -> Iterator[dict[Operand, _Array]]:
        with contextlib.ExitStack() as stack:
            operands = {}
            for name, array in arrays.items():
                role = _role(problem, name)
                on_host = role in (Operand.HOST_ALPHA, Operand.HOST_BETA)
                address = (
                    array.ctypes.data if on_host else stack.enter_context(self._uploaded(array))
                )
                operands[role] = _view(address, array)
            yield operands

    def _multiply(
        self, problem: Problem, operands: dict[Operand, _Array], repeats: int = 1
    ) -> float:
        """Returns the seconds that each of the `repeats` took."""
        describe = _Describe(lambda instance: _describe(instance, problem))
        module = _Module(abi.ABI_VERSION, 0, self._place[0], describe)
        instance = runtime.Instance(ctypes.addressof(module), self._place[1], module)
        views = (_Array * len(operands))(*(operands[role] for role in sorted(operands)))
        present = sum(1 << role for role in operands)
        matmul = _function("matmul", c_int32, c_void_p, c_int32, c_int64, POINTER(_Array))
        entry = _Entry(lambda call, _arguments, _count: matmul(call, 0, present, views))
        invoke = _function("invoke", c_int32, c_void_p, _Entry, *(c_void_p, c_int32) * 2, c_void_p)
        # The first call makes the plan, so it is not timed.
        for count in (1, repeats) if repeats > 1 else (1,):
            start = time.perf_counter()
            for _ in range(count):
                if status := invoke(instance.handle, entry, None, 0, None, 0, None):
                    error = runtime.error(status)
                    raise _Busy(error) if status == _OUT_OF_MEMORY else error
            runtime.run("synchronize", *self._place, None)
        return (time.perf_counter() - start) / repeats

    def check(self, problem: Problem) -> str:
        inputs, results = problem.inputs(), problem.outputs()
        with self._placed(problem, inputs | results) as operands:
            self._multiply(problem, operands)
            for name, array in results.items():
                source = operands[_role(problem, name)].data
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
