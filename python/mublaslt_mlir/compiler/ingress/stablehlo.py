"""StableHLO, by jaxlib's passes. Importing this needs JAX."""

from __future__ import annotations

import functools
import re
from typing import Any

from jax.interpreters.mlir import make_ir_context
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import stablehlo

from mublaslt_mlir.compiler.ingress.foreign import lowered_source, parse_with, plain_errors
from mublaslt_mlir.compiler.source import Source
from mublaslt_passes.ir.discardable import ALLOW_TF32

_DIALECTS = {"chlo", "mhlo", "sdy", "stablehlo", "vhlo"}
_PIPELINE = (
    "builtin.module(func.func(chlo-legalize-to-stablehlo),"
    "stablehlo-legalize-to-linalg,canonicalize)"
)
_NARROWER = {"f64": ("f32", "bf16", "f16"), "f32": ("bf16", "f16"), "bf16": ("f16",)}
_ONE_NARROW_PRODUCT = re.compile(
    r"lhs_precision_type = (tf32|bf16|f16)\b.*num_primitive_operations = 1\b"
)


@functools.cache
def _register_passes() -> None:
    stablehlo.register_stablehlo_passes()


def lower_stablehlo(source: Source) -> Source:
    """Takes text, bytecode, or a portable artefact."""
    with make_ir_context() as context, plain_errors(ir, source):
        if source.bytecode_dialect == "vhlo":
            module = stablehlo.deserialize_portable_artifact(context, source.data)
        else:
            module = parse_with(ir, source)
        legalize_to_linalg(module)
        merge_equal_ops(module)
        return lowered_source(ir, module, source, _DIALECTS, "jaxlib")


def legalize_to_linalg(module: Any) -> None:
    _register_passes()
    with module.context:
        module.operation.walk(_make_lowerable)
        passmanager.PassManager.parse(_PIPELINE).run(module.operation)


def merge_equal_ops(module: Any) -> None:
    with module.context:
        passmanager.PassManager.parse("builtin.module(cse)").run(module.operation)


def _make_lowerable(op: Any) -> Any:
    """Rewrites the forms of imported ops that jaxlib's lowering leaves alone."""
    if op.name == "stablehlo.dot_general":
        mark_precision(op)
        _cast_as_xla_does(op)
    elif op.name == "stablehlo.reduce" and not len(op.attributes["dimensions"]):
        for result, operand in zip(op.results, op.operands, strict=False):
            result.replace_all_uses_with(operand)
    elif op.name == "stablehlo.dynamic_slice" and len(op.operands) > 1:
        _slice_by_gather(op)
    return ir.WalkResult.ADVANCE


def _slice_by_gather(op: Any) -> None:
    """The host would have to fetch a slice's offsets from the device, but a kernel gathers."""
    source, *offsets = op.operands
    axes = list(range(len(offsets)))
    numbers = stablehlo.GatherDimensionNumbers.get(axes, [], [], [], axes, 0)
    with op.location, ir.InsertionPoint(op):
        single = ir.RankedTensorType.get([1], offsets[0].type.element_type)
        index = stablehlo.concatenate([stablehlo.reshape(single, each) for each in offsets], 0)
        gathered = stablehlo.gather(source, index, numbers, op.attributes["slice_sizes"])
    op.results[0].replace_all_uses_with(gathered)


def mark_precision(dot: Any) -> None:
    """jaxlib's lowering carries the mark to the linalg op."""
    attributes = dot.attributes
    levels = str(attributes["precision_config"]) if "precision_config" in attributes else ""
    if "algorithm" in attributes:
        allowed = bool(_ONE_NARROW_PRODUCT.search(str(attributes["algorithm"])))
        del attributes["algorithm"]  # That lowering would leave the op alone.
    elif "HIGH" in levels:
        allowed = "HIGHEST" not in levels
    else:
        return
    attributes[ALLOW_TF32] = ir.BoolAttr.get(allowed)


def _cast_as_xla_does(dot: Any) -> None:
    """XLA rounds the sum to a narrower type, where jaxlib's lowering would round the operands."""
    result = dot.results[0]
    wanted = result.type
    own, stored = dot.operands[0].type.element_type, wanted.element_type
    with dot.location, ir.InsertionPoint(dot):
        if str(stored) in _NARROWER.get(str(own), ()):
            result.set_type(ir.RankedTensorType.get(wanted.shape, own))
            convert = stablehlo.ConvertOp(wanted, result)
            convert.move_after(dot)
            result.replace_all_uses_except(convert.result, convert.operation)
        elif (str(own), str(stored)) == ("f16", "bf16"):
            # XLA ranks bf16 above f16, and jaxlib's lowering has no cast between the two.
            for index, operand in enumerate(dot.operands):
                shape = operand.type.shape
                wide = stablehlo.convert(ir.RankedTensorType.get(shape, ir.F32Type.get()), operand)
                dot.operands[index] = stablehlo.convert(
                    ir.RankedTensorType.get(shape, stored), wide
                )
