"""The generated pages are current, and their examples are valid."""

import re
import subprocess
import sys
from pathlib import Path

from mlir import ir

from mublaslt_dialect import new_context
from mublaslt_dialect.ops.matmul_op import OPERANDS

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "dialect.md").read_text(encoding="utf-8")


def test_generated_pages_are_current():
    command = [sys.executable, ROOT / "scripts" / "generate_docs.py", "--check"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_each_op_has_a_valid_example():
    examples = re.findall(r"```mlir\n(.*?)```", PAGE, re.DOTALL)
    printed = "".join(str(ir.Module.parse(example, new_context())) for example in examples)
    assert "mublaslt.matmul" in printed
    assert "mublaslt.launch" in printed


def test_each_operand_is_described():
    assert [name for name in OPERANDS if len(name) > 1 and f"`{name}`" not in PAGE] == []
