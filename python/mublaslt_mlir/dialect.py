"""The `mublaslt` dialect, for programs that build or inspect IR with MLIR's bindings."""

from mublaslt_dialect import new_context, register
from mublaslt_dialect.attributes import Emulation, Epilogue
from mublaslt_dialect.ops import (
    AttentionOp,
    DgmmOp,
    MatmulOp,
    SymmOp,
    TrsmOp,
    attention,
    dgmm,
    matmul,
    symm,
    trsm,
)

__all__ = [
    "AttentionOp",
    "DgmmOp",
    "Emulation",
    "Epilogue",
    "MatmulOp",
    "SymmOp",
    "TrsmOp",
    "attention",
    "dgmm",
    "matmul",
    "new_context",
    "register",
    "symm",
    "trsm",
]
