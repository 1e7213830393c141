"""Finds the ops that can write their result over an input that nothing else needs.

The result then lands in memory that is in the cache already.
"""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir

from mublaslt_dialect.interfaces import destinations
from mublaslt_passes.ir.discardable import MAY_OVERWRITE
from mublaslt_passes.ir.effects import WHOLE_VIEWS, base_of
from mublaslt_passes.ir.lifetimes import Lifetime
from mublaslt_passes.ir.traversal import ancestor_in, users


def successors(buffers: Sequence[Lifetime]) -> dict[int, int]:
    """Maps the index of each such input to that of the result which can take its place."""
    indices = {buffer.alloc.result: index for index, buffer in enumerate(buffers)}
    replaced: dict[int, int] = {}  # By result, since it can take only one place.
    for index, buffer in enumerate(buffers):
        op = buffer.last_user
        if MAY_OVERWRITE not in op.attributes:
            continue
        # The attribute counts from the first of `ins`, which follow a launch's grid.
        *inputs, output = list(op.operands)[2 if op.name == "mublaslt.launch" else 0 :]
        positions = [i for i, each in enumerate(inputs) if each in buffer.aliases]
        is_allowed = len(destinations(op)) == 1 and all(
            i in op.attributes[MAY_OVERWRITE]
            and base_of(inputs[i], WHOLE_VIEWS) == buffer.alloc.result
            for i in positions
        )
        is_fresh = output in indices and _is_first_user(op, output)
        if positions and is_allowed and is_fresh:
            replaced.setdefault(indices[output], index)
    return {spent: result for result, spent in replaced.items()}


def _is_first_user(writer: ir.Operation, buffer: ir.Value) -> bool:
    return not any(ancestor_in(writer.block, op).is_before_in_block(writer) for op in users(buffer))
