"""TOSA, which is part of MLIR."""

from __future__ import annotations

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_passes.ir.traversal import describe_location, run_passes, walk

_PASSES = (
    "func.func(tosa-optional-decompositions,canonicalize,tosa-infer-shapes,"
    "tosa-make-broadcastable,tosa-to-linalg-named,canonicalize,tosa-make-broadcastable,"
    "tosa-to-linalg,tosa-to-arith{include-apply-rescale},tosa-to-tensor,tosa-to-scf)",
    "tosa-to-mlprogram",
    "canonicalize",
    "cse",
)


def lower_tosa(module: ir.Operation) -> None:
    """Leaves a module that holds no TOSA as it is."""
    if not _tosa_ops(module):
        return
    run_passes(module, *_PASSES)
    for op in _tosa_ops(module):
        raise CompileError(f"{describe_location(op.location)}: MLIR cannot lower this {op.name}")


def _tosa_ops(module: ir.Operation) -> list[ir.Operation]:
    return [op for op in walk(module) if op.name.startswith("tosa.")]
