"""The dialect's ops. Walking IR gives these classes, and the functions build them."""

from mublaslt_dialect.ops import mublaslt  # noqa: F401
from mublaslt_dialect.ops.attention_op import AttentionOp, attention
from mublaslt_dialect.ops.launch_op import LaunchOp, launch
from mublaslt_dialect.ops.matmul_op import MatmulOp, matmul
from mublaslt_dialect.ops.structured_ops import DgmmOp, SymmOp, TrsmOp, dgmm, symm, trsm

__all__ = [
    "AttentionOp",
    "DgmmOp",
    "LaunchOp",
    "MatmulOp",
    "SymmOp",
    "TrsmOp",
    "attention",
    "dgmm",
    "launch",
    "matmul",
    "symm",
    "trsm",
]
