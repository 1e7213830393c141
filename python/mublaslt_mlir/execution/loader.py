"""Links an object file into this process with LLVM's own linker, so none need be installed."""

from __future__ import annotations

import ctypes
import os
import weakref
from ctypes import byref, c_uint8, c_uint64, c_void_p

from mublaslt_dialect.errors import CompileError
from mublaslt_mlir.execution import llvm, runtime
from mublaslt_mlir.execution.constants import Constants
from mublaslt_mlir.execution.llvm import api

_Reporter = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)
_EXPORTED = 1


class _Symbol(ctypes.Structure):
    """An `LLVMOrcCSymbolMapPair`."""

    _fields_ = (("name", c_void_p), ("address", c_uint64), ("flags", c_uint8 * 2))


class LoadedCode:
    """The code stays mapped as long as this object lives."""

    def __init__(self, code: bytes, constants: Constants | None = None) -> None:
        runtime.library()
        self._jit = c_void_p()
        llvm.check(api.LLVMOrcCreateLLJIT(byref(self._jit), None), "start LLVM's linker")
        reasons: list[str] = []
        self._reasons = reasons
        reporter = _Reporter(lambda _user, error: reasons.append(llvm.take_error(error)))
        weakref.finalize(self, _dispose, self._jit, reporter).atexit = False
        session = api.LLVMOrcLLJITGetExecutionSession(self._jit)
        api.LLVMOrcExecutionSessionSetErrorReporter(session, reporter, None)

        # The runtime's handle also finds what it is linked to: libm and libgcc.
        symbols = c_void_p()
        path = os.fsencode(runtime.LIBRARY)
        error = api.LLVMOrcCreateDynamicLibrarySearchGeneratorForPath(
            byref(symbols), path, 0, None, None
        )
        llvm.check(error, "open the runtime")
        library = api.LLVMOrcLLJITGetMainJITDylib(self._jit)
        api.LLVMOrcJITDylibAddGenerator(library, symbols)
        self._constants = constants
        if constants:
            self._define(library, constants.addresses())
        buffer = api.LLVMCreateMemoryBufferWithMemoryRangeCopy(code, len(code), b"program")
        llvm.check(api.LLVMOrcLLJITAddObjectFile(self._jit, library, buffer), "load the program")

    def _define(self, library: int, addresses: dict[str, int]) -> None:
        symbols = (_Symbol * len(addresses))()
        for symbol, (name, address) in zip(symbols, addresses.items(), strict=True):
            symbol.name = api.LLVMOrcLLJITMangleAndIntern(self._jit, name.encode())
            symbol.address, symbol.flags[0] = address, _EXPORTED
        unit = api.LLVMOrcAbsoluteSymbols(symbols, len(symbols))
        llvm.check(api.LLVMOrcJITDylibDefine(library, unit), "load the program's constants")

    def address(self, symbol: str) -> int:
        found = c_uint64()
        if error := api.LLVMOrcLLJITLookup(self._jit, byref(found), symbol.encode()):
            outcome = llvm.take_error(error)
            raise CompileError(f"cannot link the program: {'; '.join(self._reasons) or outcome}")
        return found.value


def _dispose(jit: c_void_p, _reporter: object) -> None:
    llvm.check(api.LLVMOrcDisposeLLJIT(jit), "unload the program")
