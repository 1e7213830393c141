"""The passes in a PassManager of the user's, as docs/opt-tools.md shows them."""

import re
import shutil
from pathlib import Path

import pytest
from mlir import ir
from mlir.passmanager import PassManager

from mublaslt_dialect import register
from mublaslt_passes.pipeline import Pipeline

ROOT = Path(__file__).parents[2]
MODEL = ROOT / "test" / "corpus" / "linear_gelu_erf.mlir"


def test_the_documented_example(tmp_path, monkeypatch):
    page = (ROOT / "docs" / "opt-tools.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    shutil.copy(MODEL, tmp_path / "model.mlir")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(example, names)
    assert "#mublaslt.epilogue<bias, gelu_erf>" in str(names["module"])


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
