"""Builds the peers that call oneDNN and cuBLASLt directly, and binds them to tensors."""

from __future__ import annotations

import ctypes
import functools
import importlib.metadata
import os
import subprocess
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch


def linear_gelu(x: Any, w: Any, b: Any) -> Callable[[], Any]:
    """The plan and the result's memory are made once, which no framework could do."""
    library = _library(x.is_cuda)
    plan = library.direct_create(*map(ctypes.c_int64, (len(x), *w.shape)))
    if not plan:
        raise SystemExit(f"the library has no plan for {tuple(x.shape)} and {tuple(w.shape)}")
    y = x.new_empty(len(x), len(w))
    addresses = [tensor.data_ptr() for tensor in (x, w, b, y)]
    run = functools.partial(library.direct_run, plan, *addresses)
    stream = torch._C._cuda_getCurrentRawStream if x.is_cuda else lambda _device: None

    def call() -> Any:
        if status := run(stream(0)):
            raise SystemExit(f"the direct call failed with status {status}")
        return y

    weakref.finalize(call, library.direct_destroy, ctypes.c_void_p(plan)).atexit = False
    return call


@functools.cache
def _library(on_gpu: bool) -> Any:
    source = Path(__file__).with_name("cublaslt_direct.cpp" if on_gpu else "onednn_direct.cpp")
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "direct.so")
        command = [os.environ.get("CXX", "c++"), "-std=c++17", "-O2", "-shared", "-fPIC", source]
        subprocess.run([*command, "-o", built, *(_cuda() if on_gpu else _onednn())], check=True)
        library = ctypes.CDLL(str(built))
    library.direct_create.restype = ctypes.c_void_p
    library.direct_run.argtypes = [ctypes.c_void_p] * 6
    return library


def _onednn() -> list[Any]:
    files = importlib.metadata.files("onednn-cpu-gomp") or []
    library = next(
        Path(str(f.locate())).resolve() for f in files if f.name.startswith("libdnnl.so")
    )
    return [f"-I{library.parents[1]}/include", library, f"-Wl,-rpath,{library.parent}"]


def _cuda() -> list[Any]:
    """The very libraries that PyTorch has loaded."""
    torch.cuda.current_blas_handle()
    mapped = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    libraries = [Path(path) for path in mapped if "/libcublasLt." in path or "/libcudart." in path]
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    folders = [toolkit, *(library.parents[1] for library in libraries)]
    return [*(f"-I{folder}/include" for folder in folders), *libraries]
