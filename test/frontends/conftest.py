import importlib.util
import sys

import pytest

import mublaslt_mlir as ml

_NEEDS = {"test_torch_*.py": "torch", "test_jax_*.py": "jax"}

collect_ignore_glob = [
    files for files, name in _NEEDS.items() if not importlib.util.find_spec(name)
]


@pytest.fixture(autouse=True)
def _seed():
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(0)


@pytest.fixture
def regions(monkeypatch):
    """The functions that the backend compiles."""
    functions, compile_ = [], ml.compile

    def noting(*args, **kwargs):
        functions.append(compile_(*args, **kwargs))
        return functions[-1]

    monkeypatch.setattr(ml, "compile", noting)
    return functions


def pytest_itemcollected(item):
    # A fallback gives the right answer, and would hide a fault of the compiler's.
    item.add_marker(pytest.mark.filterwarnings("error:mublaslt leaves"))
