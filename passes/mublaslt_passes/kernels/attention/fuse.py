"""The pass that forms `mublaslt.attention`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from mlir import ir

import mublaslt_dialect
from mublaslt_dialect.ops import MatmulOp
from mublaslt_passes import module_pass
from mublaslt_passes.ir.decisions import decisive_values
from mublaslt_passes.ir.discardable import ALLOW_TF32
from mublaslt_passes.ir.functions import program_functions
from mublaslt_passes.ir.traversal import describe_location, walk
from mublaslt_passes.kernels.algebra.nodes import expression_scope
from mublaslt_passes.kernels.attention.finding.dataflow import Dataflow
from mublaslt_passes.kernels.attention.finding.match import Refusal, match_attention
from mublaslt_passes.kernels.attention.finding.products import ProductReader
from mublaslt_passes.kernels.attention.finding.rewrite import erase_unused, rewrite
from mublaslt_passes.kernels.reading.reader import blocks_of
from mublaslt_passes.kernels.tensors import Tensor
from mublaslt_passes.module_pass import ModulePass
from mublaslt_passes.report.amendments import answer_for, records_of, revise
from mublaslt_passes.report.records import Record
from mublaslt_passes.target.needs import element_of
from mublaslt_passes.target.numerics import Numerics

_Changes = dict[int, Callable[[Record], Record]]


@dataclasses.dataclass(frozen=True)
class FuseAttention(ModulePass):
    """Turns two products with a softmax between them into one `mublaslt.attention`.

    The products may be linalg or `mublaslt.matmul`, and the scores may be changed by any
    elementwise function of themselves, their indices and other tensors. After the conversion it
    finds more, since that has taken factors and casts off the operands.
    """

    name = "mublaslt-fuse-attention"

    numerics: str = module_pass.numerics_option()

    def run(self, module: ir.Operation) -> None:
        numerics = Numerics.named(self.numerics)
        mublaslt_dialect.register(module.context)
        changes: _Changes = {}
        with module.context, module.location, expression_scope():
            for function in program_functions(module):
                if not walk(function, {"math.exp", "math.exp2", "linalg.softmax"}):
                    continue
                decisive = decisive_values(function)
                for ops in blocks_of(function):
                    _fuse_block(ProductReader(ops, False, decisive), numerics, changes)
        revise(module, changes)


def _fuse_block(block: ProductReader, numerics: Numerics, changes: _Changes) -> None:
    flow, matches = Dataflow(block), []
    for product in flow.products:
        try:
            match = match_attention(flow, product)
            if match and not numerics.drops_roundings:
                raise Refusal("strict_numerics", "attention is not fused", match.scores)
        except Refusal as refusal:
            changes.update(dict.fromkeys(_records(refusal.scores), _refused(refusal)))
            continue
        if match:
            numbers = [*_records(match.scores), *_records(product)]
            allows_tf32 = _allows_tf32(match.scores, product)
            attention = rewrite(block, match)
            answer_for(attention, numbers)
            if allows_tf32 not in (None, numerics.allows_tf32):
                attention.attributes[ALLOW_TF32] = ir.BoolAttr.get(allows_tf32)
            changes.update(dict.fromkeys(numbers, _fused))
            matches.append(match)
    if matches:
        erase_unused(block, matches)


def _allows_tf32(*products: Tensor) -> bool | None:
    """Whether all of the calls in f32 do. None if there is no such call."""
    calls = [MatmulOp(x.op) for x in products if x.op and x.op.name == MatmulOp.OPERATION_NAME]
    computes = {call.compute for call in calls if element_of(call.a) == "f32"}
    return computes == {"f32_fast_tf32"} if computes else None


def _refused(refusal: Refusal) -> Callable[[Record], Record]:
    user = refusal.user
    where = None if user is None else f"{user.name} at {describe_location(user.location)}"

    def change(record: Record) -> Record:
        if not record.lowered:
            return record
        return dataclasses.replace(
            record,
            reason=refusal.reason,
            detail=refusal.detail,
            stopped_at=where or record.stopped_at,
        )

    return change


def _records(product: Tensor) -> tuple[int, ...]:
    return records_of(product.op) if product.op else ()


def _fused(record: Record) -> Record:
    absorbed = record.absorbed | {"attention"}
    return dataclasses.replace(
        record, lowered=True, absorbed=absorbed, stopped_at=None, reason=None, detail=""
    )
