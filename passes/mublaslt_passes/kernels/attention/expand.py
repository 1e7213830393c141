"""The pass that picks each attention's route."""

from __future__ import annotations

import dataclasses

from mlir import ir

from mublaslt_dialect.ops import AttentionOp
from mublaslt_passes import module_pass
from mublaslt_passes.ir.discardable import PRODUCT_STEP, RECORDS
from mublaslt_passes.ir.traversal import walk
from mublaslt_passes.kernels.algebra.nodes import expression_scope
from mublaslt_passes.kernels.attention.blocks.decomposition import decompose
from mublaslt_passes.kernels.attention.generating.problem import Reading
from mublaslt_passes.kernels.reading.block import Block
from mublaslt_passes.kernels.reading.values import Unsupported
from mublaslt_passes.module_pass import TargetPass
from mublaslt_passes.report.amendments import Amendment, amend, records_of
from mublaslt_passes.target.attention import block_scores, product_step
from mublaslt_passes.target.needs import element_of
from mublaslt_passes.target.numerics import Numerics

_NOTES = {
    None: "attention runs in blocks of queries, each two products and a softmax",
    "narrow": "attention runs as one kernel",
    "wide": "attention runs as one kernel",
    "scalar": "attention runs as one kernel, without matrix units",
    "few_queries": "attention runs as one kernel, whose threads share the keys",
    "matrix": "attention runs as one kernel, on matrix units",
}


@dataclasses.dataclass(frozen=True)
class ExpandAttention(TargetPass):
    """Picks a route for each `mublaslt.attention`, and spells out the one of library calls.

    An op that is to be one kernel stays, for `--mublaslt-outline-kernels`.
    """

    name = "mublaslt-expand-attention"

    vector_bits: int = module_pass.vector_bits_option()
    numerics: str = module_pass.numerics_option()

    def run(self, module: ir.Operation) -> None:
        capabilities, amendments = self.capabilities(), []
        numerics = Numerics.named(self.numerics)
        with module.context, expression_scope():
            for op in walk(module, {AttentionOp.OPERATION_NAME}):
                step = product_step(op.opview, capabilities, self.vector_bits)
                step = step if step and _is_readable(op.opview) else None
                operand = element_of(op.opview.value) if step == "matrix" else "f32"
                types = (operand, operand, "f32") if step else None
                amendments.append(Amendment(records_of(op), _NOTES[step], types=types))
                if step is None:
                    uses_tf32 = numerics.of(op).allows_tf32 and capabilities.has("tf32")
                    most_scores = block_scores(capabilities)
                    decompose(op.opview, most_scores, uses_tf32, numerics.drops_roundings)
                    continue
                op.attributes[PRODUCT_STEP] = ir.StringAttr.get(step)
                if RECORDS in op.attributes:
                    del op.attributes[RECORDS]
        amend(module, amendments)


def _is_readable(op: AttentionOp) -> bool:
    """One that is written by hand may have a type or a layout that kernels lack."""
    try:
        Reading(Block(strict=False, decisive=frozenset()), op, 0)
    except Unsupported:
        return False
    return True
