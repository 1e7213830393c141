"""LLVM's C API, from the copy that MLIR's bindings have loaded.

MLIR's own execution engine can neither load an object file nor compile for another CPU.
"""

from __future__ import annotations

import ctypes
import functools
import platform
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from mlir import _mlir_libs

from mublaslt_dialect.errors import CompileError

_P = c_void_p
_ARCHITECTURES = {"x86_64": "X86", "aarch64": "AArch64"}
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "LLVMContextCreate": (_P,),
    "LLVMContextDispose": (None, _P),
    "LLVMContextSetDiscardValueNames": (None, _P, c_int),
    "LLVMCreateMemoryBufferWithMemoryRangeCopy": (_P, c_char_p, c_size_t, c_char_p),
    "LLVMCreatePassBuilderOptions": (_P,),
    "LLVMCreateTargetDataLayout": (_P, _P),
    "LLVMCreateTargetMachine": (_P, _P, c_char_p, c_char_p, c_char_p, c_int, c_int, c_int),
    "LLVMDisposeErrorMessage": (None, _P),
    "LLVMDisposeMemoryBuffer": (None, _P),
    "LLVMDisposeMessage": (None, _P),
    "LLVMDisposePassBuilderOptions": (None, _P),
    "LLVMDisposeTargetData": (None, _P),
    "LLVMDisposeTargetMachine": (None, _P),
    "LLVMGetBufferSize": (c_size_t, _P),
    "LLVMGetBufferStart": (_P, _P),
    "LLVMGetErrorMessage": (_P, _P),
    "LLVMGetHostCPUFeatures": (_P,),
    "LLVMGetHostCPUName": (_P,),
    "LLVMGetTargetFromTriple": (c_int, c_char_p, _P, _P),
    "LLVMOrcAbsoluteSymbols": (_P, _P, c_size_t),
    "LLVMOrcCreateDynamicLibrarySearchGeneratorForPath": (_P, _P, c_char_p, c_int, _P, _P),
    "LLVMOrcCreateLLJIT": (_P, _P, _P),
    "LLVMOrcDisposeLLJIT": (_P, _P),
    "LLVMOrcJITDylibAddGenerator": (None, _P, _P),
    "LLVMOrcJITDylibDefine": (_P, _P, _P),
    "LLVMOrcLLJITAddObjectFile": (_P, _P, _P, _P),
    "LLVMOrcLLJITGetExecutionSession": (_P, _P),
    "LLVMOrcExecutionSessionSetErrorReporter": (None, _P, _P, _P),
    "LLVMOrcLLJITGetMainJITDylib": (_P, _P),
    "LLVMOrcLLJITLookup": (_P, _P, _P, c_char_p),
    "LLVMOrcLLJITMangleAndIntern": (_P, _P, c_char_p),
    "LLVMPassBuilderOptionsSetLoopVectorization": (None, _P, c_int),
    "LLVMPassBuilderOptionsSetSLPVectorization": (None, _P, c_int),
    "LLVMRunPasses": (_P, _P, c_char_p, _P, _P),
    "LLVMSetModuleDataLayout": (None, _P, _P),
    "LLVMSetTarget": (None, _P, c_char_p),
    "LLVMTargetMachineEmitToMemoryBuffer": (c_int, _P, _P, c_int, _P, _P),
}

TRIPLE = f"{platform.machine()}-unknown-linux-gnu"


def _load() -> Any:
    # A library's handle also finds the symbols of the libraries that it needs.
    library = ctypes.CDLL(str(Path(_mlir_libs.__file__).with_name("libMLIRPythonCAPI.so")))
    for name, (result, *parameters) in _PROTOTYPES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, parameters
    # It keeps the GIL, without which a diagnostic that reaches Python would abort the process.
    translate = "mlirTranslateModuleToLLVMIR"
    setattr(library, translate, ctypes.PYFUNCTYPE(_P, _P, _P)((translate, library)))
    for part in ("TargetInfo", "Target", "TargetMC", "AsmPrinter", "AsmParser"):
        getattr(library, f"LLVMInitialize{_ARCHITECTURES[platform.machine()]}{part}")()
    return library


api = _load()


def take_message(message: int | None, dispose: Any = api.LLVMDisposeMessage) -> str:
    text = ctypes.string_at(message).decode(errors="replace") if message else ""
    dispose(message)
    return text


def take_error(error: int) -> str:
    return take_message(api.LLVMGetErrorMessage(error), api.LLVMDisposeErrorMessage)


def check(error: int | None, action: str) -> None:
    if error:
        raise CompileError(f"cannot {action}: {take_error(error)}")


@functools.cache
def host_cpu() -> tuple[str, str]:
    """This CPU's name and features."""
    return take_message(api.LLVMGetHostCPUName()), take_message(api.LLVMGetHostCPUFeatures())
