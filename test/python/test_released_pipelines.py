"""The marks, options and runtime calls for a pipeline of one's own, as a release had them."""

import ctypes
from pathlib import Path

import numpy as np
import pytest
from mlir import ir
from mlir.runtime import get_ranked_memref_descriptor

from mublaslt_dialect import new_context
from mublaslt_mlir import passes
from mublaslt_mlir.compiler.codegen import emit_object
from mublaslt_mlir.execution import llvm
from mublaslt_mlir.execution.loader import LoadedCode
from mublaslt_passes.conversion.to_llvm import ConvertToLlvm
from mublaslt_passes.ir.traversal import run_passes

STORED = Path(__file__).parents[1] / "released" / "0.2.0"


def lower(module):
    passes.ConvertLinalgToMublaslt()(module)
    options = "stream=argument device=argument status"
    passes.ConvertMublasltToRuntime.from_options(options)(module)
    run_passes(module, "convert-linalg-to-loops")
    ConvertToLlvm()(module)


@pytest.mark.parametrize("name", ["own-pipeline.mlir", "own-pipeline.mlirbc"])
def test_it_runs_and_gives_its_status(name):
    module = ir.Module.parse((STORED / name).read_bytes(), new_context())
    if name.endswith(".mlir"):
        lower(module.operation)
    code = LoadedCode(emit_object(module.operation, *llvm.host_cpu()))
    function = ctypes.CFUNCTYPE(None)(code.address("_mlir_ciface_square_twice"))
    a = np.float32([[1, 2], [3, 4]])
    for device, expected in ((0, 0), (7, 1)):
        status, ours, theirs = np.zeros((), np.int32), np.zeros_like(a), np.zeros_like(a)
        cell, *arrays = (
            ctypes.byref(get_ranked_memref_descriptor(x)) for x in (status, a, ours, theirs)
        )
        function(cell, device, None, *arrays)
        assert status == expected
        np.testing.assert_array_equal(ours, a @ a * (expected == 0))
        np.testing.assert_array_equal(theirs, a @ a)
