"""From the `torch` dialect to linalg, by torch-mlir or from the cache of its results."""

from __future__ import annotations

import re
from collections.abc import Sequence

from mublaslt_dialect.errors import CompileError
from mublaslt_mlir.cache import DiskCache

from ..extras import require
from .builder import SITE_PREFIX

_PIPELINE = (
    "builtin.module(torch-backend-to-linalg-on-tensors-backend-pipeline,"
    "resolve-shaped-type-result-dims,canonicalize,cse)"
)

# Nothing in a key depends on the machine, so the folder can be copied to one without torch-mlir.
_IMPORTS = DiskCache("imports")

_UPSTREAM_DIALECTS = {"affine", "arith", "builtin", "cf", "func", "linalg", "math", "tensor"}

_SITE = re.compile(rf'"{re.escape(SITE_PREFIX)}(\d+)"')


def to_linalg(text: str, locations: Sequence[str]) -> str:
    """Linalg text for a `torch` dialect function, with its numbered locations filled in."""
    key = (_PIPELINE.encode(), text.encode())
    linalg = _IMPORTS.read(key)
    if linalg is None:
        linalg = _run_torch_mlir(text).encode()
        _IMPORTS.write(key, linalg)
    return _SITE.sub(lambda site: locations[int(site[1])], linalg.decode())


def _run_torch_mlir(text: str) -> str:
    ir = require("torch_mlir.ir", "torch")
    passes = require("torch_mlir.passmanager", "torch")
    with ir.Context() as context:
        context.enable_multithreading(False)
        require("torch_mlir.dialects.torch", "torch").register_dialect(context)
        pipeline = passes.PassManager.parse(_PIPELINE)
        # Only a run of the pipeline loads `torch_c`, which the text uses.
        pipeline.run(ir.Module.parse("").operation)
        try:
            module = ir.Module.parse(text)
            pipeline.run(module.operation)
        except ir.MLIRError as error:
            raise CompileError(f"torch-mlir failed: {error}") from None
        linalg: str = module.operation.get_asm(enable_debug_info=True)
    foreign = set(re.findall(r'(?m)(?:^\s*|= )"?([a-z_]+)\.[a-z_]', linalg)) - _UPSTREAM_DIALECTS
    if foreign:
        raise CompileError(f"torch-mlir left ops of {', '.join(sorted(foreign))}")
    return linalg
