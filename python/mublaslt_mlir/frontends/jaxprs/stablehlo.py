"""From a JAX function to linalg, by jaxlib's own passes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import stablehlo

from mublaslt_passes.ir.discardable import IN_PLACE

from .updates import replace_scatter_call

_PIPELINE = (
    "builtin.module(func.func(chlo-legalize-to-stablehlo),"
    "stablehlo-legalize-to-linalg,canonicalize,cse)"
)
_NARROWER = {"f64": ("f32", "bf16", "f16"), "f32": ("bf16", "f16"), "bf16": ("f16",)}


@functools.cache
def _register_passes() -> None:
    stablehlo.register_stablehlo_passes()


def to_stablehlo(function: Callable[..., Any], avals: Sequence[Any]) -> Any:
    describe: Any = jax.ShapeDtypeStruct
    shapes = [describe(aval.shape, aval.dtype) for aval in avals]
    return jax.jit(function, keep_unused=True).lower(*shapes).compiler_ir("stablehlo")


def to_linalg(
    function: Callable[..., Any], avals: Sequence[Any], in_place: Mapping[int, int]
) -> str:
    """The text of a module whose `main` takes and returns flat tensors, with their locations.

    `in_place` has the result that takes the memory of each of those arguments.
    """
    _register_passes()
    module = to_stablehlo(function, avals)
    with module.context:
        module.operation.walk(_make_lowerable)
        passmanager.PassManager.parse(_PIPELINE).run(module.operation)
    with module.context:
        module.operation.walk(replace_scatter_call)
        if in_place:
            _mark_in_place(ir.SymbolTable(module.operation)["main"], len(avals), in_place)
    return str(module.operation.get_asm(enable_debug_info=True))


def _mark_in_place(function: Any, arguments: int, results: Mapping[int, int]) -> None:
    i64 = ir.IntegerType.get_signless(64)
    marks: dict[int, Any] = {
        index: {IN_PLACE: ir.IntegerAttr.get(i64, r)} for index, r in results.items()
    }
    each = [ir.DictAttr.get(marks.get(index, {})) for index in range(arguments)]
    function.attributes["arg_attrs"] = ir.ArrayAttr.get(each)


def _make_lowerable(op: Any) -> Any:
    """Rewrites the forms of imported ops that jaxlib's lowering leaves alone."""
    if op.name == "stablehlo.dot_general":
        if "algorithm" in op.attributes:
            del op.attributes["algorithm"]  # Our products have full precision.
        _cast_as_xla_does(op)
    elif op.name == "stablehlo.reduce" and not len(op.attributes["dimensions"]):
        for result, operand in zip(op.results, op.operands, strict=False):
            result.replace_all_uses_with(operand)
    return ir.WalkResult.ADVANCE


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
