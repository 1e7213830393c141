"""The extension module built from python/native. native_call.pyi documents it."""

from mublaslt_dialect.errors import Error
from mublaslt_mlir.value_types import ELEMENT_TYPES

try:
    from mublaslt_mlir._native.call import (
        Callable,
        borrow_tensor,
        call_before_exit,
        describe,
        is_writable,
        lend_to_graphs,
        set_element_types,
    )
except ImportError as error:
    raise Error(f"cannot load the native call path; reinstall mublaslt-mlir: {error}") from None

set_element_types(ELEMENT_TYPES)

__all__ = [
    "Callable",
    "borrow_tensor",
    "call_before_exit",
    "describe",
    "is_writable",
    "lend_to_graphs",
]
