"""Lets an argument that only library calls use arrive with any strides.

Kernels need packed data, so an entry packs the other arguments if they are not packed already.
"""

from __future__ import annotations

from mlir import ir

from mublaslt_passes.ir import builder
from mublaslt_passes.ir.effects import PLAIN_VIEWS, is_library_call
from mublaslt_passes.ir.functions import Entry, entry_block, uncalled_entries, update_function_type
from mublaslt_passes.ir.traversal import users
from mublaslt_passes.ir.types import packed_type, strided_type
from mublaslt_passes.module_pass import ModulePass
from mublaslt_passes.target.runtime_calls import arrays
from mublaslt_passes.target.runtime_calls.support import Body, Support


class RelaxLayouts(ModulePass):
    """Lets an argument that only library calls read arrive with any strides, and not be copied."""

    name = "mublaslt-relax-layouts"

    def run(self, module: ir.Operation) -> None:
        with Support(module) as support:
            for function in uncalled_entries(module):
                written = Entry.of(function).written
                for index, argument in enumerate(entry_block(function).arguments):
                    may_relax = index not in written and _takes_any_strides(argument)
                    if may_relax and argument.type == packed_type(argument.type):
                        _relax(argument, support)
                update_function_type(function)


def _takes_any_strides(memref: ir.Value) -> bool:
    return isinstance(memref.type, ir.MemRefType) and all(
        _takes_any_strides(op.result)
        if op.name in PLAIN_VIEWS
        else is_library_call(op) or op.name == "memref.dim"
        for op in users(memref)
    )


def _relax(memref: ir.Value, support: Support) -> None:
    memref.set_type(strided_type(memref.type))
    for op in users(memref):
        if op.name in ("memref.collapse_shape", "memref.expand_shape"):
            _relax(_reshape_at_run_time(op, support), support)
        elif op.name in PLAIN_VIEWS:
            _relax(op.result, support)


def _reshape_at_run_time(op: ir.Operation, support: Support) -> ir.Value:
    """Only the call's strides can tell whether the reshape is a view or needs a copy."""
    source, result = op.operands[0], strided_type(op.result.type)

    def write(body: Body, names: list[str]) -> list[str]:
        given = arrays.store_arrays(body, [arrays.view_of_memref(body, names[0], source.type)])
        sizes = arrays.fill_sizes(body, result, names[1:])
        wanted = arrays.store_arrays(
            body, [arrays.View(body.null(), result.element_type, sizes, sizes)]
        )
        body.runtime("reshape", body.call, given, wanted)
        view = arrays.load_array(body, wanted, result.element_type, result.rank)
        return [arrays.memref_of_view(body, view, result)]

    with ir.InsertionPoint(op), op.location:
        dynamic = list(op.operands)[1:]
        if op.name == "memref.collapse_shape":
            dynamic = builder.collapsed_dynamic_sizes(op)
        [reshaped] = support.call("reshape", [source, *dynamic], [result], write)
    builder.replace(op, reshaped)
    return reshaped
