"""The `mublaslt` dialect, for programs that build or inspect IR with MLIR's bindings."""

from mublaslt_dialect import new_context, register
from mublaslt_dialect.attributes import Emulation, Epilogue
from mublaslt_dialect.ops import MatmulOp, matmul

__all__ = ["Emulation", "Epilogue", "MatmulOp", "matmul", "new_context", "register"]
