"""Modules that were lowered apart share one program."""

import ctypes
import subprocess

import numpy as np
import pytest
from mlir import ir
from mlir.runtime import get_ranked_memref_descriptor

from mublaslt_dialect import new_context
from mublaslt_mlir import passes
from mublaslt_mlir.compiler.codegen import emit_object
from mublaslt_mlir.execution import llvm, runtime
from mublaslt_passes.conversion.to_llvm import ConvertToLlvm

SOURCE = """!m = memref<2x2xf32>
func.func @NAME(%a: !m, %d: !m) attributes {llvm.emit_c_interface} {
  mublaslt.matmul ins(%a, %a : !m, !m) outs(%d : !m) {ATTRIBUTES}
  LAST
  return
}"""
MODULES = {"prefill": "epilogue = #mublaslt.epilogue<relu>", "decode": "alpha = 0.5"}


@pytest.mark.parametrize("is_whole", [False, True], ids=["calls alone", "whole pipeline"])
def test_each_module_keeps_its_epilogue(tmp_path, is_whole):
    steps = (
        [passes.Pipeline()] if is_whole else [passes.ConvertMublasltToRuntime(), ConvertToLlvm()]
    )
    # The whole pipeline makes a kernel of this, which has the same name in both.
    last = "linalg.negf ins(%d : !m) outs(%d : !m)\nlinalg.abs ins(%d : !m) outs(%d : !m)"
    for name, attributes in MODULES.items():
        text = SOURCE.replace("NAME", name).replace("ATTRIBUTES", attributes)
        module = ir.Module.parse(text.replace("LAST", last * is_whole), new_context())
        for step in steps:
            step(module.operation)
        (tmp_path / f"{name}.o").write_bytes(emit_object(module.operation, *llvm.host_cpu()))
    objects = [f"{name}.o" for name in MODULES]
    command = ["cc", "-shared", *objects, runtime.LIBRARY, "-o", "both.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    runtime.library()
    both = ctypes.CDLL(str(tmp_path / "both.so"))

    # A linker may give the program a copy of the descriptor, which must count as the same module.
    descriptor = (ctypes.c_int64 * 3).in_dll(both, "mublaslt_module")
    copy = type(descriptor)(*descriptor)
    both.mublasltrt_call_enter.restype = ctypes.c_void_p
    calls = [both.mublasltrt_call_enter(each) for each in (descriptor, copy)]
    for call in reversed(calls):
        both.mublasltrt_call_leave(ctypes.c_void_p(call))
    assert calls[0] == calls[1]

    a = np.float32([[1, 2], [-3, 4]])
    for name, expected in zip(MODULES, (np.maximum(a @ a, 0), a @ a / 2), strict=True):
        d = np.zeros_like(a)
        both[f"_mlir_ciface_{name}"](
            *(ctypes.byref(get_ranked_memref_descriptor(x)) for x in (a, d))
        )
        np.testing.assert_array_equal(d, abs(expected) if is_whole else expected)
