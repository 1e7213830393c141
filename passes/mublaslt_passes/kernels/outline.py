"""The pass that turns computations on tensors into kernel launches."""

from __future__ import annotations

import dataclasses
from typing import ClassVar

from mlir import ir

from mublaslt_dialect.ops import AttentionOp
from mublaslt_passes.ir.decisions import decisive_values
from mublaslt_passes.ir.discardable import KERNEL
from mublaslt_passes.ir.traversal import children
from mublaslt_passes.kernels.algebra.nodes import expression_scope
from mublaslt_passes.kernels.attention.generating.launches import (
    launch_attention,
    ops_for_attention,
)
from mublaslt_passes.kernels.fusion import fuse
from mublaslt_passes.kernels.launches import rewrite_block
from mublaslt_passes.kernels.library import Library
from mublaslt_passes.kernels.products.inlining import Definitions
from mublaslt_passes.kernels.products.launches import is_generated_product, launch_products
from mublaslt_passes.kernels.reading.reader import Reader, blocks_of
from mublaslt_passes.module_pass import ModulePass, option
from mublaslt_passes.target.numerics import Numerics
from mublaslt_passes.target.targets import capabilities


@dataclasses.dataclass(frozen=True)
class OutlineKernels(ModulePass):
    """Fuses linalg and tensor computations into kernels, each run by a `mublaslt.launch`.

    On tensors it fuses producers into their consumers and into row reductions. On memrefs each
    linalg op becomes a kernel of its own, as does each `mublaslt.attention`.
    An op that no kernel can express is left as it is.
    """

    name: ClassVar[str] = "mublaslt-outline-kernels"

    target: str = option("host", "The target that runs the kernels.")
    numerics: str = option("default", "strict, default, tf32 or fast.")

    def run(self, module: ir.Operation) -> None:
        strict = not Numerics.named(self.numerics).drops_roundings
        on_device = capabilities(self.target).device_memory
        with module.context, module.location, expression_scope():
            library = Library(module, on_device, strict)
            for op in children(module):
                if op.name == "func.func" and KERNEL not in op.attributes:
                    _outline(op, library, strict)


def _outline(function: ir.Operation, library: Library, strict: bool) -> None:
    decisive = decisive_values(function)
    for ops in blocks_of(function):
        if attention := [op for op in ops if op.name == AttentionOp.OPERATION_NAME]:
            block = attention[0].block
            launch_attention(Reader(ops_for_attention(ops), strict, decisive), attention, library)
            ops = [op.operation for op in block.operations]
        if any(map(is_generated_product, ops)):
            block = ops[0].block
            launch_products(Definitions(ops, strict, decisive), library)
            ops = [op.operation for op in block.operations]
        if any(_computes(op, op.name) for op in ops):
            reader = Reader(ops, strict, decisive)
            rewrite_block(reader, fuse(reader), library)


def _computes(op: ir.Operation, name: str) -> bool:
    if name.startswith(("linalg.", "tensor.")):
        return name != "tensor.parallel_insert_slice"
    is_arithmetic = name.startswith(("arith.", "math.")) and name != "arith.constant"
    return is_arithmetic and isinstance(op.results[0].type, ir.RankedTensorType)
