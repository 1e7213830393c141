"""The passes in a PassManager of the user's."""

from pathlib import Path

import pytest
from mlir import ir
from mlir.passmanager import PassManager

from mublaslt_dialect import register
from mublaslt_passes.pipeline import Pipeline

ROOT = Path(__file__).parents[2]
MODEL = ROOT / "test" / "corpus" / "linear_gelu_erf.mlir"


def test_a_failure_is_raised_and_the_context_still_works():
    def run(target):
        module = ir.Module.parse(MODEL.read_text())
        manager = PassManager()
        manager.add(Pipeline(target=target), Pipeline.name)
        manager.run(module.operation)
        return str(module)

    with ir.Context() as context:
        register(context)
        with pytest.raises(ir.MLIRError, match="no target 'tpu'"):
            run("tpu")
        assert "@mublasltrt_matmul(" in run("host")
