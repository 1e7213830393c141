"""Registers the op classes. The bindings look for a module that is named after the dialect."""

from mlir import ir
from mlir._mlir_libs import _mlir

from mublaslt_dialect.ops.attention_op import AttentionOp
from mublaslt_dialect.ops.launch_op import LaunchOp
from mublaslt_dialect.ops.matmul_op import MatmulOp
from mublaslt_dialect.ops.structured_ops import DgmmOp, SymmOp, TrsmOp


class _Dialect(ir.Dialect):
    DIALECT_NAMESPACE = "mublaslt"


_mlir.globals.append_dialect_search_prefix("mublaslt_dialect.ops")
_mlir.register_dialect(_Dialect)
for _op in (AttentionOp, LaunchOp, MatmulOp, TrsmOp, SymmOp, DgmmOp):
    _mlir.register_operation(_Dialect)(_op)
