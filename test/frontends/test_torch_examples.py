import runpy
from pathlib import Path

import pytest
import torch

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("0[2-7]_*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example(example, capsys):
    """Each asserts its own results."""
    if "jax" in example.name:
        pytest.importorskip("jax")
    torch.compiler.reset()
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out
