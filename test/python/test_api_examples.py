"""The examples that need no framework, which check their own results."""

import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("01_mlp", "2 library calls and runs 0 kernels"),
        ("08_direct_matmul", "(64, 80)"),
        ("09_plan_and_autotune", "* "),
        ("10_structured_products", "largest residual"),
    ],
)
def test_example(name, shown, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert shown in capsys.readouterr().out
