"""The package's shared libraries, and MLIR objects as the pointers that they take."""

from __future__ import annotations

import ctypes
import functools
from pathlib import Path
from typing import Any

# Importing the bindings loads the MLIR that our libraries are linked against, wherever it is.
import mlir.ir  # noqa: F401

from mublaslt_dialect.errors import Error

DIRECTORY = Path(__file__).parent / "_native"

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@functools.cache
def library(name: str, holds_gil: bool = True) -> ctypes.CDLL:
    """Loads `libNAME.so` from the package. Diagnostic handlers in Python need the GIL held."""
    loader = ctypes.PyDLL if holds_gil else ctypes.CDLL
    try:
        return loader(str(DIRECTORY / f"lib{name}.so"))
    except OSError as error:
        raise Error(f"cannot load the mublaslt dialect; reinstall mublaslt-mlir: {error}") from None


def pointer(mlir_object: Any) -> ctypes.c_void_p:
    """The C API handle of an object of the bindings."""
    capsule = mlir_object._CAPIPtr
    return ctypes.c_void_p(_capsule_pointer(capsule, _capsule_name(capsule)))
