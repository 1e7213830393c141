"""Builds the `mublaslt.matmul` of a plan."""

from __future__ import annotations

from typing import Any

from mlir import ir

from mublaslt_dialect import ops
from mublaslt_dialect.attributes import Epilogue
from mublaslt_passes.conversion.linalg_to_mublaslt.decide.plan import Plan
from mublaslt_passes.conversion.linalg_to_mublaslt.rewrite.arrays import ArrayBuilder
from mublaslt_passes.conversion.linalg_to_mublaslt.rewrite.masks import packed_signs
from mublaslt_passes.conversion.linalg_to_mublaslt.rewrite.scalars import emit


def build_inputs(plan: Plan, arrays: ArrayBuilder) -> dict[str, Any]:
    inputs: dict[str, Any] = {name: arrays.supply(*item) for name, item in plan.inputs.items()}
    for name, factor in (("alpha", plan.host_alpha), ("beta", plan.host_beta)):
        if factor is not None:
            inputs[name] = emit([factor], {})[0]
    if plan.signs is not None:
        inputs["aux_in"] = packed_signs(arrays.supply(*plan.signs), plan.signs_pass_nan)
    return inputs


def build_call(
    plan: Plan, arrays: ArrayBuilder, inputs: dict[str, Any], d: ir.Value
) -> ops.MatmulOp:
    outputs = {name: arrays.empty(item.layout, item.type) for name, item in plan.outputs.items()}
    if plan.aux:
        outputs["aux"] = arrays.empty(plan.d_layout, plan.signature.d)
    epilogue = Epilogue("bias" in inputs, plan.activation, plan.aux is not None, plan.bias_grad)
    return ops.matmul(d=d, epilogue=epilogue, **plan.settings, **inputs, **outputs)
