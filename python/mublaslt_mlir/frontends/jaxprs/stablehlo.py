"""From a JAX function to linalg, by jaxlib's own passes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import stablehlo

_PIPELINE = (
    "builtin.module(func.func(chlo-legalize-to-stablehlo),"
    "stablehlo-legalize-to-linalg,canonicalize,cse)"
)


@functools.cache
def _register_passes() -> None:
    stablehlo.register_stablehlo_passes()


def to_stablehlo(function: Callable[..., Any], avals: Sequence[Any]) -> Any:
    describe: Any = jax.ShapeDtypeStruct
    shapes = [describe(aval.shape, aval.dtype) for aval in avals]
    return jax.jit(function, keep_unused=True).lower(*shapes).compiler_ir("stablehlo")


def to_linalg(function: Callable[..., Any], avals: Sequence[Any]) -> str:
    """The text of a module whose `main` takes and returns flat tensors, with their locations."""
    _register_passes()
    module = to_stablehlo(function, avals)
    with module.context:
        module.operation.walk(_make_lowerable)
        passmanager.PassManager.parse(_PIPELINE).run(module.operation)
    return str(module.operation.get_asm(enable_debug_info=True))


def _make_lowerable(op: Any) -> Any:
    """Rewrites the forms of imported ops that jaxlib's lowering leaves alone."""
    if op.name == "stablehlo.dot_general" and "algorithm" in op.attributes:
        del op.attributes["algorithm"]  # Our products have full precision.
    elif op.name == "stablehlo.reduce" and not len(op.attributes["dimensions"]):
        for result, operand in zip(op.results, op.operands, strict=False):
            result.replace_all_uses_with(operand)
    return ir.WalkResult.ADVANCE
