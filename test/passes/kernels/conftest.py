import pytest

from mublaslt_passes.target import few_rows


@pytest.fixture
def any_layout(in_process, monkeypatch):
    """Plain weights of either layout get a kernel, also where the library is faster."""
    monkeypatch.setattr(few_rows, "_LIBRARY_IS_FASTER_ACROSS", set())
