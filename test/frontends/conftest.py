import importlib.util
import sys

import pytest

_NEEDS = {"test_torch_*.py": "torch", "test_jax_*.py": "jax"}

collect_ignore_glob = [
    files for files, name in _NEEDS.items() if not importlib.util.find_spec(name)
]


@pytest.fixture(autouse=True)
def _seed():
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(0)


def pytest_itemcollected(item):
    # A fallback gives the right answer, and would hide a fault of the compiler's.
    item.add_marker(pytest.mark.filterwarnings("error:mublaslt leaves"))
