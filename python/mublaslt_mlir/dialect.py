"""The `mublaslt` dialect, for programs that build or inspect IR with MLIR's bindings."""

from mublaslt_dialect import new_context, register
from mublaslt_dialect.attributes import Emulation, Epilogue
from mublaslt_dialect.ops import DgmmOp, MatmulOp, SymmOp, TrsmOp, dgmm, matmul, symm, trsm

__all__ = [
    "DgmmOp",
    "Emulation",
    "Epilogue",
    "MatmulOp",
    "SymmOp",
    "TrsmOp",
    "dgmm",
    "matmul",
    "new_context",
    "register",
    "symm",
    "trsm",
]
