"""Registers the op classes. The bindings look for a module that is named after the dialect."""

from mlir import ir
from mlir._mlir_libs import _mlir

from mublaslt_dialect.ops.launch_op import LaunchOp
from mublaslt_dialect.ops.matmul_op import MatmulOp


class _Dialect(ir.Dialect):
    DIALECT_NAMESPACE = "mublaslt"


_mlir.globals.append_dialect_search_prefix("mublaslt_dialect.ops")
_mlir.register_dialect(_Dialect)
_mlir.register_operation(_Dialect)(LaunchOp)
_mlir.register_operation(_Dialect)(MatmulOp)
