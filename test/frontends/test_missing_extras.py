import importlib.machinery
import re
import sys
import types
from pathlib import Path

import pytest

import mublaslt_mlir as ml
from mublaslt_mlir.frontends import torch_dialect
from mublaslt_mlir.frontends.torch_backend import backend


@pytest.mark.parametrize(("extra", "frontend"), [("torch", "explain"), ("jax", "jit")])
def test_the_error_names_the_extra(monkeypatch, extra, frontend):
    for module in ("torch", "jax"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ml.Error, match=rf"pip install 'mublaslt-mlir\[{extra}\]'"):
        getattr(ml, frontend)(abs)


def install(monkeypatch, name, version):
    module = types.ModuleType(name)
    module.__spec__, module.__version__ = importlib.machinery.ModuleSpec(name, None), version
    monkeypatch.setitem(sys.modules, name, module)


def test_an_old_torch_is_named(monkeypatch):
    install(monkeypatch, "torch", "2.8.0+cpu")
    with pytest.raises(ml.Error, match=r"torch 2\.9 or newer, but this is 2\.8\.0.*\[torch\]"):
        ml.explain(abs)


def test_beside_torch_musa_no_error_advises_replacing_torch(monkeypatch):
    install(monkeypatch, "torch", "2.7.1")
    install(monkeypatch, "torch_musa", "2.7.1")
    with pytest.raises(ml.Error, match=r"this is 2\.7\.1.* Do not upgrade torch alone"):
        backend(None, [])
    monkeypatch.setitem(sys.modules, "torch_mlir.ir", None)
    with pytest.raises(ml.Error, match=r"pip install 'mublaslt-mlir\[musa\]'"):
        torch_dialect.lower("")


def test_the_musa_extra_is_the_torch_extra_without_torch():
    project = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    extras = {
        name: set(re.findall(r'"(.+?)"', listed))
        for name, listed in re.findall(r"(?m)^(torch|musa) = \[(.*)\]", project)
    }
    assert extras["torch"] - extras["musa"] == {"torch>=2.9"} and extras["musa"] < extras["torch"]
