"""Finishes the updates that bufferization could not make where the argument lies."""

from __future__ import annotations

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import shaped
from mublaslt_passes.ir.effects import ALLOCATIONS, WHOLE_VIEWS, base_of, is_memref
from mublaslt_passes.ir.functions import (
    Entry,
    entry_block,
    entry_functions,
    function_type,
    returns_of,
    uncalled_entries,
)
from mublaslt_passes.ir.traversal import defining_op, symbol_name
from mublaslt_passes.module_pass import ModulePass


class WriteBack(ModulePass):
    """Copies each result that is tied to an argument into it, unless it lies there already."""

    name = "mublaslt-write-back"

    def run(self, module: ir.Operation) -> None:
        for function in entry_functions(module):
            ties = Entry.of(function).ties
            if not ties or not function_type(function).results:
                continue
            if function not in uncalled_entries(module):
                raise CompileError(
                    f"the program itself calls @{symbol_name(function)}, so in_place cannot "
                    "apply to it; call it from another function, and compile that"
                )
            arguments = list(entry_block(function).arguments)
            for op in returns_of(function):
                with ir.InsertionPoint(op), op.location:
                    _write_back(op, {r: arguments[a] for r, a in ties.items()}, set(arguments))


def _write_back(op: ir.Operation, ties: dict[int, ir.Value], arguments: set[ir.Value]) -> None:
    pending = {r: to for r, to in ties.items() if not _lies_in(op.operands[r], to)}
    if not pending:
        return
    untouched = arguments - set(pending.values())
    # Another result may be the old contents of an argument that is about to change.
    for number, result in enumerate(list(op.operands)):
        if not is_memref(result) or (number in ties and len(pending.keys() | {number}) == 1):
            continue
        base = base_of(result)
        maker = defining_op(base)
        if base not in untouched and not (maker and maker.name in ALLOCATIONS):
            saved = shaped.buffer_like(result)
            builder.do("memref.copy", result, saved)
            is_same = saved.type == result.type
            op.operands[number] = saved if is_same else shaped.cast(saved, result.type)
    for number, argument in pending.items():
        result = op.operands[number]
        builder.do("memref.copy", result, argument)
        if result.type == argument.type:
            op.operands[number] = argument


def _lies_in(result: ir.Value, argument: ir.Value) -> bool:
    """With dynamic sizes, a reshape might not give the argument's own shape."""
    is_static = result.type == argument.type and result.type.has_static_shape
    return bool((base_of(result, WHOLE_VIEWS) if is_static else result) == argument)
