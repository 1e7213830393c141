"""What `compile` returns."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from mublaslt_dialect.errors import ArgumentError, Error, ExecutionError
from mublaslt_mlir.execution import frameworks, native_call, runtime
from mublaslt_mlir.execution.arguments import Array, read_argument
from mublaslt_mlir.execution.device_array import DeviceArray, device_types, is_device
from mublaslt_mlir.execution.frameworks import Framework
from mublaslt_mlir.execution.frozen_copies import FrozenCopies
from mublaslt_mlir.execution.loader import LoadedCode
from mublaslt_mlir.execution.program import Program
from mublaslt_mlir.value_types import Signature, ValueType
from mublaslt_passes.report import Report
from mublaslt_passes.target import abi


@dataclass(frozen=True)
class _Binding:
    """What the native path needs to know. The first three are addresses."""

    invoke: int
    last_error: int
    entry: int
    device_types: tuple[int, ...]
    parameters: tuple[ValueType, ...]
    results: tuple[ValueType, ...]
    frozen: tuple[int, ...]


class Function(native_call.Callable):
    """A compiled function. Any number of threads may call it at once.

    It takes NumPy arrays, DLPack tensors and, for scalars, numbers, and writes only to those in
    `in_place`. It returns an array of the same kind, or a tuple of several.
    """

    def __init__(self, program: Program, tune: bool = False) -> None:
        options = {runtime.Option.AUTOTUNE: 1} if tune else {}
        self._start(program, LoadedCode(program.code, program.constants), options)

    def _afresh(self, of_class: type[Function] | None = None) -> Function:
        """The same code, with nothing planned or packed."""
        function = Function.__new__(of_class or type(self))
        function._start(self._program, self._code, dict(self._options))
        return function

    def _start(
        self, program: Program, code: LoadedCode, options: dict[runtime.Option, int]
    ) -> None:
        self._program, self._code, self._options = program, code, options
        self._module = self._code.address(abi.MODULE_SYMBOL)
        self._instances: dict[int, runtime.Instance] = {}
        self._frozen_copies = FrozenCopies(self.target)
        self._bind(
            _Binding(
                runtime.address("invoke_with_allocator"),
                runtime.address("last_error"),
                self._code.address(abi.ENTRY_PREFIX + self.signature.name),
                device_types(self.target),
                self.signature.arguments,
                program.delivered,
                program.frozen,
            )
        )

    @property
    def report(self) -> Report:
        """One record per contraction in the source."""
        return self._program.report

    @property
    def target(self) -> str:
        return self._program.target

    @property
    def signature(self) -> Signature:
        return self._program.signature

    def counters(self) -> dict[str, int]:
        """Totals over all devices, such as `calls`, `gemm_calls` and `kernel_launches`."""
        totals: collections.Counter[str] = collections.Counter()
        for instance in list(self._instances.values()):
            totals.update(instance.counters())
        return totals

    def __repr__(self) -> str:
        return f"<mublaslt_mlir.Function {self.signature} for {self.target}>"

    def __deepcopy__(self, _memo: object) -> Function:
        return self

    def __copy__(self) -> Function:
        return self

    def _set_option(self, option: runtime.Option, value: int) -> None:
        self._options[option] = value
        for instance in list(self._instances.values()):
            instance.set_option(option, value)

    def _framework_of(self, array_type: type) -> Framework | None:
        return frameworks.framework_of(array_type, self.target)

    def _watch_memory(self, array: object) -> Callable[[], bool] | None:
        framework = self._framework_of(type(array))
        return framework.watch_memory(array) if framework and framework.watch_memory else None

    def _open(self, device: int, owners: object) -> runtime.Instance:
        owners = self._code, owners, self._frozen_copies.sources()
        instance = runtime.Instance(self._module, device, owners)
        for option, value in self._options.items():
            instance.set_option(option, value)
        self._instances[device] = instance
        return instance

    def _fail(
        self, status: int, message: bytes, cause: BaseException | None, framework: Framework | None
    ) -> NoReturn:
        if isinstance(cause, Error) or not isinstance(cause, Exception | None):
            raise cause
        if status != runtime.OUT_OF_MEMORY:
            raise runtime.error(status, message) from cause
        memory_error = framework.memory_error(cause) if framework else ExecutionError
        text = message.decode(errors="replace")
        raise memory_error(text + (f": {cause}" if cause else "")) from cause

    def _adapt(self, /, *values: Any, **keywords: Any) -> Any:
        runtime.require_target(self.target)
        name, wanted = f"@{self.signature.name}", self.signature.arguments
        if keywords:
            raise ArgumentError(f"{name} takes no keyword arguments, but got {', '.join(keywords)}")
        if len(values) != len(wanted):
            plural = "s" * (len(wanted) != 1)
            raise ArgumentError(f"{name} takes {len(wanted)} argument{plural}, not {len(values)}")
        arrays = [self._read(index, value) for index, value in enumerate(values)]
        self._check_arrays(values, arrays)
        framework, device = self._choose_place(arrays)
        passing = [
            index
            for index, array in enumerate(arrays)
            if self._needs_upload(index, array) and index not in self._program.frozen
        ]
        if passing and framework and framework.is_capturing(device):
            raise ArgumentError(
                f"argument {passing[0]} of {name} is in host memory, and its upload cannot be "
                "captured in a graph; move it to the device first"
            )
        placed = tuple(self._place(index, array, device) for index, array in enumerate(arrays))
        results = self._call_on(framework, device, placed)
        if results is NotImplemented:
            raise ArgumentError(f"an argument of {name} changed while it was being read")
        if passing and framework:
            # Our copies are freed next, and the framework's stream may still be reading them.
            stream = framework.stream(device) if framework.stream else None
            runtime.run("synchronize", self.target.encode(), device, stream)
        self._write_back(values, placed)
        return results

    def _check_arrays(self, given: tuple[Any, ...], arrays: list[Array]) -> None:
        """Runs before a call for which some arguments may be copied."""

    def _write_back(self, given: tuple[Any, ...], placed: tuple[Any, ...]) -> None:
        """Runs after such a call."""

    def _choose_place(self, arrays: list[Array]) -> tuple[Framework | None, int]:
        """Results come from the framework of the first argument that has one, on its device."""
        owned = [
            (index, array)
            for index, array in enumerate(arrays)
            if array.framework and not self.signature.arguments[index].is_scalar
        ]
        if not is_device(self.target):
            return (owned[0][1].framework if owned else None), 0
        if not owned:
            return frameworks.own_memory(self.target), 0
        first_index, first = owned[0]
        for index, array in owned:
            if (array.framework, array.device) != (first.framework, first.device):
                raise ArgumentError(
                    f"argument {first_index} is {_origin(first)} and argument {index} is "
                    f"{_origin(array)}, but a call takes one framework's arrays on one device"
                )
        return first.framework, first.device

    def _read(self, index: int, value: object) -> Array:
        read = functools.partial(
            read_argument,
            wanted=self.signature.arguments[index],
            target=self.target,
            label=f"argument {index} of @{self.signature.name}",
        )
        is_frozen = index in self._program.frozen
        return self._frozen_copies.read(index, value, read) if is_frozen else read(value)

    def _needs_upload(self, index: int, array: Array) -> bool:
        is_scalar = self.signature.arguments[index].is_scalar
        return is_device(self.target) and array.on_host and not is_scalar

    def _place(self, index: int, array: Array, device: int) -> object:
        if not self._needs_upload(index, array):
            return array.value
        if index in self._program.frozen:
            return self._frozen_copies.upload(index, array, device)
        return DeviceArray(self.target, array.shape, array.type.element, device).upload(array.value)


def _origin(array: Array) -> str:
    return f"{array.framework.name if array.framework else 'NumPy'}'s on {array.place}"
