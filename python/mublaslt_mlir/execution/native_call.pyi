from typing import Any

from mublaslt_mlir.execution.frameworks import Framework

class Callable:
    """Calls a compiled entry without running Python for each argument.

    A subclass supplies what is rare:

    - `_adapt(*arguments)` makes a call whose arguments need conversion, or are wrong;
    - `_framework_of(type)` gives an array type's `Framework`, or None;
    - `_watch_memory(array)` gives what the array's `Framework.watch_memory` does, or None;
    - `_open(device, owners)` gives a new object whose `handle` is a `mublasltrt_instance`, and
      which keeps the owners of the frozen arguments' memory;
    - `_fail(status, message, cause, framework)` raises the error of a failed call.
    """

    def __call__(self, *arguments: Any) -> Any: ...
    def _bind(self, binding: object) -> None: ...
    def _call_on(
        self,
        framework: Framework | None,
        device: int,
        arguments: tuple[Any, ...],
        address: int = 0,
        /,
    ) -> Any:
        """Takes results from `framework`. NotImplemented if an argument needs conversion.

        With an `address`, the first result is written there, packed, and comes back as None.
        """

def describe(
    framework: Framework | None, array: object
) -> tuple[int, tuple[int, ...] | None, int, int, bool, int, tuple[int, ...] | None]:
    """The element type's code or -1, the shape or None if the rank is too high, the DLPack device
    type, the device, whether the runtime can read the array where it lies, its address, and its
    strides."""

def is_writable(capsule: object) -> bool:
    """False if a DLPack capsule says that its memory is read-only, or is a copy."""

def lend_to_graphs(lends: bool) -> None:
    """Whether this thread's captured calls borrow, which is safe in the framework's own capture."""

def call_before_exit(function: Any, /, *arguments: object) -> Any:
    """Calls the function. The interpreter's exit waits for it, as for a compiled function."""

def borrow_tensor(
    address: int, shape: tuple[int, ...], dlpack_code: int, bits: int, device_type: int, device: int
) -> object:
    """A DLPack capsule over packed memory that the caller keeps alive."""
