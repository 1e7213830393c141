"""From the LLVM dialect to an object file."""

from __future__ import annotations

import contextlib
import ctypes
from ctypes import byref, c_void_p

from mlir import ir

from mublaslt_dialect import native
from mublaslt_dialect.errors import CompileError
from mublaslt_mlir.compiler import bf16_rounding
from mublaslt_mlir.execution import llvm
from mublaslt_mlir.execution.llvm import api

_PASSES = b"default<O2>"
_DEFAULT_LEVEL, _POSITION_INDEPENDENT, _DEFAULT_CODE_MODEL, _OBJECT_FILE = 2, 2, 0, 1


def emit_object(module: ir.Operation, cpu: str, features: str) -> bytes:
    """The GIL is released for most of the time."""
    code = _compile(module, cpu, features)
    # Only the object tells: LLVM may round a bf16 that the program merely moves.
    if bf16_rounding.is_called_by(code):
        bf16_rounding.define_in(module)
        return _compile(module, cpu, features)
    return code


def _compile(module: ir.Operation, cpu: str, features: str) -> bytes:
    with contextlib.ExitStack() as cleanup:
        machine = _target_machine(cpu, features)
        cleanup.callback(api.LLVMDisposeTargetMachine, machine)
        context = api.LLVMContextCreate()
        cleanup.callback(api.LLVMContextDispose, context)  # It owns the translated module.
        api.LLVMContextSetDiscardValueNames(context, True)
        translated = _translate(module, context, machine)
        _optimize(translated, machine)
        return _emit(translated, machine)


def _target_machine(cpu: str, features: str) -> int:
    triple, target, message = llvm.TRIPLE.encode(), c_void_p(), c_void_p()
    if api.LLVMGetTargetFromTriple(triple, byref(target), byref(message)):
        raise CompileError(f"LLVM cannot compile for this CPU: {llvm.take_message(message.value)}")
    settings = _DEFAULT_LEVEL, _POSITION_INDEPENDENT, _DEFAULT_CODE_MODEL
    machine = api.LLVMCreateTargetMachine(
        target, triple, cpu.encode(), features.encode(), *settings
    )
    return int(machine)


def _translate(module: ir.Operation, context: int, machine: int) -> int:
    reasons = []

    def collect(diagnostic: ir.Diagnostic) -> bool:
        reasons.append(diagnostic.message)
        return True

    with module.context.attach_diagnostic_handler(collect):
        translated = api.mlirTranslateModuleToLLVMIR(native.pointer(module), context)
    if not translated:
        raise CompileError(f"cannot translate the program to LLVM IR: {'; '.join(reasons)}")
    layout = api.LLVMCreateTargetDataLayout(machine)
    api.LLVMSetTarget(translated, llvm.TRIPLE.encode())
    api.LLVMSetModuleDataLayout(translated, layout)
    api.LLVMDisposeTargetData(layout)
    return int(translated)


def _optimize(module: int, machine: int) -> None:
    options = api.LLVMCreatePassBuilderOptions()
    api.LLVMPassBuilderOptionsSetLoopVectorization(options, True)
    api.LLVMPassBuilderOptionsSetSLPVectorization(options, False)
    error = api.LLVMRunPasses(module, _PASSES, machine, options)
    api.LLVMDisposePassBuilderOptions(options)
    llvm.check(error, "optimize the program")


def _emit(module: int, machine: int) -> bytes:
    message, buffer = c_void_p(), c_void_p()
    if api.LLVMTargetMachineEmitToMemoryBuffer(
        machine, module, _OBJECT_FILE, byref(message), byref(buffer)
    ):
        raise CompileError(f"cannot generate code: {llvm.take_message(message.value)}")
    try:
        contents = ctypes.c_char * api.LLVMGetBufferSize(buffer)
        return bytes(contents.from_address(api.LLVMGetBufferStart(buffer)))
    finally:
        api.LLVMDisposeMemoryBuffer(buffer)
