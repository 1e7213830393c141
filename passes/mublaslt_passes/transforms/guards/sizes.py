"""The pass that refuses arrays too large for memory."""

from __future__ import annotations

from mlir import ir

from mublaslt_passes.ir.type_limits import check_sizes
from mublaslt_passes.module_pass import ModulePass


class CheckSizes(ModulePass):
    """Refuses a type whose static sizes or strides overflow.

    The pipeline runs it again after the conversion, since the windows of a convolution are larger
    than any array of the source.
    """

    name = "mublaslt-check-sizes"

    def run(self, module: ir.Operation) -> None:
        check_sizes(module)
