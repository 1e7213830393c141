"""Builds the `mublaslt.matmul` of a plan."""

from __future__ import annotations

import dataclasses
import inspect
from typing import Any

from mlir import ir

from mublaslt_dialect import ops
from mublaslt_dialect.attributes import Epilogue
from mublaslt_passes import index_math
from mublaslt_passes.matching.axes import shape_of
from mublaslt_passes.matching.decide.plan import Plan
from mublaslt_passes.matching.rewrite.arrays import ArrayBuilder
from mublaslt_passes.matching.rewrite.scalars import emit
from mublaslt_passes.matching.rewrite.sizes import shape_sizes

_MASK_BITS, _MASK_BYTES = 128, 16
_KEYWORDS = [name for name in inspect.signature(ops.matmul).parameters if name not in ("loc", "ip")]


def build_inputs(plan: Plan, arrays: ArrayBuilder) -> dict[str, Any]:
    inputs: dict[str, Any] = {name: arrays.supply(*item) for name, item in plan.inputs.items()}
    for name, factor in (("alpha", plan.host_alpha), ("beta", plan.host_beta)):
        if factor is not None:
            inputs[name] = emit([factor], {})[0]
    return inputs


def build_call(
    plan: Plan, arrays: ArrayBuilder, inputs: dict[str, Any], d: ir.Value
) -> ops.MatmulOp:
    outputs = {name: arrays.empty(item.layout, item.type) for name, item in plan.outputs.items()}
    if plan.aux:
        outputs["aux"] = arrays.empty(plan.d_layout, plan.signature.d)
    epilogue = Epilogue("bias" in inputs, plan.activation, plan.aux is not None, plan.bias_grad)
    return ops.matmul(d=d, epilogue=epilogue, **plan.settings, **inputs, **outputs)


def with_mask(forward: ops.MatmulOp, arrays: ArrayBuilder) -> ops.MatmulOp:
    """`forward` if it gives its ReLU's mask; else a call that does, which takes over its users."""
    if forward.epilogue.aux:
        return forward
    with ir.InsertionPoint(forward.operation), forward.location:
        *shape, columns = shape_of(forward.d)
        *sizes, width = shape_sizes(forward.d)
        if columns is None:
            padded = index_math.as_value(index_math.add(width, _MASK_BITS - 1))
            words = index_math.build(
                "arith.divui", padded.type, padded, index_math.constant(_MASK_BITS)
            )
            width = index_math.product([words, _MASK_BYTES])
        else:
            width = columns = -(-columns // _MASK_BITS) * _MASK_BYTES
        mask = arrays.sized([*shape, columns], [*sizes, width], ir.IntegerType.get_signless(8))
        settings = {name: getattr(forward, name) for name in _KEYWORDS}
        settings.update(aux=mask, epilogue=dataclasses.replace(forward.epilogue, aux=True))
        call = ops.matmul(**settings)
    forward.results[0].replace_all_uses_with(call.results[0])
    return call
