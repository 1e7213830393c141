"""Has a function compute its results straight into the caller's memory."""

from __future__ import annotations

import dataclasses

from mlir import ir

from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import Size
from mublaslt_passes.ir.effects import WHOLE_VIEWS
from mublaslt_passes.ir.functions import Entry, uncalled_entries
from mublaslt_passes.ir.traversal import children, defining_op, users
from mublaslt_passes.ir.types import packed_type
from mublaslt_passes.module_pass import ModulePass
from mublaslt_passes.target.runtime_calls import arrays
from mublaslt_passes.target.runtime_calls.memory import allocate_result
from mublaslt_passes.target.runtime_calls.support import Body, Support


class PlaceResults(ModulePass):
    """Has an entry compute its results straight into the caller's memory.

    The entry point copies those that it cannot place.
    """

    name = "mublaslt-place-results"

    def run(self, module: ir.Operation) -> None:
        with Support(module) as support:
            for function in uncalled_entries(module):
                if len(function.regions[0].blocks) == 1:
                    *_, terminator = children(function)
                    entry, returned = Entry.of(function), terminator.operands
                    placed = tuple(
                        i
                        for i in range(len(returned))
                        if i not in entry.tied
                        and _place(returned[i], entry.delivered_as(i), support)
                    )
                    dataclasses.replace(entry, placed=placed).store(function)


def _place(result: ir.Value, index: int, support: Support) -> bool:
    chain = [defining_op(result)]
    while chain[-1] is not None and chain[-1].name in WHOLE_VIEWS:
        chain.append(defining_op(chain[-1].operands[0]))
    *reshapes, alloc = chain
    if alloc is None or alloc.name != "memref.alloc" or not isinstance(result.type, ir.MemRefType):
        return False
    buffer, shape = alloc.result.type, result.type
    is_freed = any(user.name == "memref.dealloc" for user in users(alloc.result))
    if is_freed or buffer != packed_type(buffer):
        return False
    with ir.InsertionPoint(alloc), alloc.location:
        sizes = builder.mixed_sizes(buffer.shape, alloc.operands)
        for op in reversed(reshapes):
            assert op is not None
            if not all(_hoist(size, alloc) for size in list(op.operands)[1:]):
                return False
            sizes = _reshaped(op, sizes)
        dynamic, own = builder.dynamic_part(shape, sizes), list(alloc.operands)

        def write(body: Body, names: list[str]) -> list[str]:
            stored = arrays.fill_sizes(body, buffer, names[: len(own)])
            given = arrays.fill_sizes(body, shape, names[len(own) :])
            # The program's own check of a reshape may come after the buffer is written.
            totals = [arrays.checked_bytes(body, shape.element_type, s) for s in (stored, given)]
            equal = body.value(f"arith.cmpi eq, {totals[0]}, {totals[1]} : i64")
            body.fail_unless(
                equal, f"result {index}: its sizes do not multiply to those of its source"
            )
            wanted = arrays.packed_view(body, body.null(), shape.element_type, given)
            data = allocate_result(body, index, wanted)
            return [arrays.packed_memref(body, data, buffer, stored)]

        [placed] = support.call("result", [*own, *dynamic], [buffer], write, key=(index, shape))
    builder.replace(alloc, placed)
    return True


def _reshaped(op: ir.Operation, sizes: list[Size]) -> list[Size]:
    if op.name == "memref.collapse_shape":
        groups = builder.reassociation(op)
        return [builder.product([sizes[axis] for axis in group]) for group in groups]
    return builder.expanded_sizes(op) if op.name == "memref.expand_shape" else sizes


def _hoist(value: ir.Value, before: ir.Operation) -> bool:
    """Moves the arithmetic that gives `value` ahead of `before`, if it can be known there."""
    op = defining_op(value)
    if op is None or (op != before and op.is_before_in_block(before)):
        return True
    if not op.name.startswith(("arith.", "affine.apply", "memref.dim")):
        return False
    if not all(_hoist(operand, before) for operand in op.operands):
        return False
    op.move_before(before)
    return True
