"""Each idiom asserts its own result, and its number of calls and kernels."""

import runpy
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "examples" / "idioms"


@pytest.mark.parametrize("where", ["host", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("number", range(1, 20))
def test_idiom(number, where, monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    [path] = FOLDER.glob(f"{number:02}_*.py")
    runpy.run_path(str(path))["IDIOM"].check(where)
