"""Parses bytecode, whose resources may ask for more alignment than a `bytes` has."""

from __future__ import annotations

import ctypes
import mmap
from ctypes import c_char_p, c_size_t, c_void_p

from mlir import ir

from mublaslt_dialect import native
from mublaslt_mlir.execution.llvm import api

# These keep the GIL, which a diagnostic handler needs.
_parse = ctypes.PYFUNCTYPE(c_void_p, c_void_p, c_void_p, c_size_t)(("mlirModuleCreateParse", api))
_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_MODULE_CAPSULE = b"mlir.ir.Module._CAPIPtr"


def parse_bytecode(data: bytes, context: ir.Context) -> ir.Operation:
    try:
        return ir.Module.parse(data, context).operation
    except ir.MLIRError as error:
        if "is not aligned" not in str(error):
            raise
    # The bindings take only `bytes`, so a copy that starts on a page goes to the C API.
    errors: list[ir.DiagnosticInfo] = []

    def collect(diagnostic: ir.Diagnostic) -> bool:
        errors.append(ir.DiagnosticInfo(diagnostic))
        return True

    with mmap.mmap(-1, len(data)) as pages, context.attach_diagnostic_handler(collect):
        pages.write(data)
        start = ctypes.addressof(ctypes.c_char.from_buffer(pages))
        module = _parse(native.pointer(context), start, len(data))
    if not module:
        raise ir.MLIRError("Unable to parse module assembly", errors)
    return ir.Module._CAPICreate(_capsule(module, _MODULE_CAPSULE, None)).operation
