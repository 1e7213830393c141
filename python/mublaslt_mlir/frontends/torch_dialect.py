"""Runs torch-mlir. This is a job of the worker process, so it must not import PyTorch."""

from __future__ import annotations

import re

from mublaslt_dialect.errors import CompileError
from mublaslt_mlir.extras import require, torch_extra

PIPELINE = (
    "builtin.module(torch-backend-to-linalg-on-tensors-backend-pipeline,"
    "resolve-shaped-type-result-dims,canonicalize,cse)"
)

_OP = re.compile(r'^\s*(?:%[^=\n]*= )?"?(([a-z_]+)\.[a-z_][\w.]*)', re.MULTILINE)
_UPSTREAM_DIALECTS = {"affine", "arith", "builtin", "cf", "func", "linalg", "math", "scf", "tensor"}


def lower(text: str) -> str:
    """Linalg text for a function in the `torch` dialect."""
    extra = torch_extra()
    ir = require("torch_mlir.ir", extra)
    passes = require("torch_mlir.passmanager", extra)
    with ir.Context() as context:
        context.enable_multithreading(False)
        require("torch_mlir.dialects.torch", extra).register_dialect(context)
        pipeline = passes.PassManager.parse(PIPELINE)
        # Only a run of the pipeline loads `torch_c`, which the text uses.
        pipeline.run(ir.Module.parse("").operation)
        try:
            module = ir.Module.parse(text)
            pipeline.run(module.operation)
        except ir.MLIRError as error:
            raise CompileError(f"torch-mlir failed: {error}") from None
        linalg: str = module.operation.get_asm(enable_debug_info=True)
    foreign = {op for op, dialect in _OP.findall(linalg) if dialect not in _UPSTREAM_DIALECTS}
    if foreign:
        raise CompileError(f"torch-mlir left {', '.join(sorted(foreign))}")
    return linalg
