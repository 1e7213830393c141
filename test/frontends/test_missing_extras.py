import sys

import pytest

import mublaslt_mlir as ml


@pytest.mark.parametrize(("extra", "frontend"), [("torch", "explain"), ("jax", "jit")])
def test_the_error_names_the_extra(monkeypatch, extra, frontend):
    for module in ("torch", "jax"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ml.Error, match=rf"pip install 'mublaslt-mlir\[{extra}\]'"):
        getattr(ml, frontend)(abs)
