"""From a JAX function to linalg, by jaxlib's own passes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
from jaxlib.mlir import ir

from mublaslt_mlir.compiler.ingress.stablehlo import legalize_to_linalg, merge_equal_ops
from mublaslt_passes.ir.discardable import IN_PLACE

from .loops import close_loops
from .updates import replace_scatter_call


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
    module = to_stablehlo(function, avals)
    legalize_to_linalg(module)
    with module.context:
        close_loops(module)
        # Any earlier, an op of a loop's body could take the place of one after the loop.
        merge_equal_ops(module)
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
