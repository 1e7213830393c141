"""Finds the kernels that can write their result over an input that nothing else needs.

The result then lands in memory that is in the cache already.
"""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir

from mublaslt_passes.ir.discardable import MAY_OVERWRITE
from mublaslt_passes.ir.lifetimes import Lifetime
from mublaslt_passes.ir.traversal import ancestor_in, defining_op, users

_RESHAPES = ("memref.collapse_shape", "memref.expand_shape", "memref.cast")


def successors(buffers: Sequence[Lifetime]) -> dict[int, int]:
    """Maps the index of each such input to that of the result which can take its place."""
    indices = {buffer.alloc.result: index for index, buffer in enumerate(buffers)}
    replaced: dict[int, int] = {}  # By result, since it can take only one place.
    for index, buffer in enumerate(buffers):
        launch = buffer.last_user
        if MAY_OVERWRITE not in launch.attributes:
            continue
        (output,) = launch.opview.outputs
        positions = [i for i, each in enumerate(launch.opview.inputs) if each in buffer.aliases]
        is_allowed = all(
            i in launch.attributes[MAY_OVERWRITE]
            and _whole_of(launch.opview.inputs[i]) == buffer.alloc.result
            for i in positions
        )
        is_fresh = output in indices and _is_first_user(launch, output)
        if positions and is_allowed and is_fresh:
            replaced.setdefault(indices[output], index)
    return {spent: result for result, spent in replaced.items()}


def _whole_of(memref: ir.Value) -> ir.Value:
    while (op := defining_op(memref)) and op.name in _RESHAPES:
        memref = op.operands[0]
    return memref


def _is_first_user(launch: ir.Operation, buffer: ir.Value) -> bool:
    return not any(ancestor_in(launch.block, op).is_before_in_block(launch) for op in users(buffer))
