"""Puts a program's globals in buffers, which keep their contents from call to call.

Upstream's bufferization takes a store for no read of its value, and lets a load see later stores.
"""

from __future__ import annotations

import re

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.effects import may_be_written
from mublaslt_passes.ir.functions import program_functions
from mublaslt_passes.ir.snapshots import snapshot
from mublaslt_passes.ir.traversal import (
    describe_location,
    is_resource,
    symbol_name,
    symbols_of,
    walk,
)
from mublaslt_passes.module_pass import ModulePass

_STORE = "ml_program.global_store"
_ACCESSES = {_STORE, "ml_program.global_load", "ml_program.global_load_const"}
_DATA = (ir.DenseElementsAttr, ir.FloatAttr, ir.IntegerAttr, ir.BoolAttr)


class BufferizeGlobals(ModulePass):
    """Puts each `ml_program.global` in a buffer, which keeps its contents from call to call."""

    name = "mublaslt-bufferize-globals"

    def run(self, module: ir.Operation) -> None:
        symbols = symbols_of(module)
        if any(op.name == "memref.global" for op in symbols.values()):
            _unprotect_written_constants(module, symbols)
        variables = {name: op for name, op in symbols.items() if op.name == "ml_program.global"}
        if not variables:
            return
        accesses = [(op, op.attributes["global"].value) for op in walk(module, _ACCESSES)]
        stored = {name for op, name in accesses if op.name == _STORE}
        buffers = {name: _declare(op, name in stored) for name, op in variables.items()}
        for op, name in accesses:
            with ir.InsertionPoint(op), op.location:
                symbol = ir.FlatSymbolRefAttr.get(name)
                buffer = builder.build("memref.get_global", buffers[name], name=symbol)
                if op.name == _STORE:
                    _store(op.operands[0], buffer)
                else:
                    op.result.replace_all_uses_with(_load(buffer, op.result.type, name in stored))
            op.erase()


def _unprotect_written_constants(module: ir.Operation, symbols: dict[str, ir.Operation]) -> None:
    """A constant lies in read-only memory, where a write would end the process."""
    functions = {symbol_name(function): function for function in program_functions(module)}
    for access in walk(module, {"memref.get_global"}):
        variable = symbols.get(access.attributes["name"].value)
        if variable is None or "constant" not in variable.attributes:
            continue
        if may_be_written(access.result, functions):
            del variable.attributes["constant"]


def _declare(variable: ir.Operation, is_stored: bool) -> ir.MemRefType:
    """Replaces `variable` with a `memref.global`, and returns its type."""
    what = f"{describe_location(variable.location)}: the global @{symbol_name(variable)}"
    of_type = variable.attributes["type"].value
    is_scalar = isinstance(of_type, ir.IntegerType | ir.IndexType | ir.FloatType)
    tensor = ir.RankedTensorType.get([], of_type) if is_scalar else of_type
    if not isinstance(tensor, ir.RankedTensorType) or not tensor.has_static_shape:
        raise CompileError(f"{what} is {of_type}, but must be a number or a tensor of static shape")
    buffer = ir.MemRefType.get(tensor.shape, tensor.element_type)
    if isinstance(tensor.element_type, ir.ComplexType):
        declared = _with_complex_value(variable, buffer)
    else:
        declared = _with_value(variable, buffer)
    if declared is None:
        raise CompileError(f"{what} must have an initial value of its own type, {of_type}")
    declared.attributes["sym_name"] = variable.attributes["sym_name"]
    declared.attributes["sym_visibility"] = ir.StringAttr.get("private")
    if not is_stored:
        declared.attributes["constant"] = ir.UnitAttr.get()
    ir.InsertionPoint(variable).insert(declared)
    variable.erase()
    return buffer


def _with_value(variable: ir.Operation, buffer: ir.MemRefType) -> ir.Operation | None:
    value = ir.UnitAttr.get()
    if "value" in variable.attributes:
        value = variable.attributes["value"]
        is_data = isinstance(value, _DATA) or is_resource(value)
        if not is_data or value.type != variable.attributes["type"].value:
            return None
        if not isinstance(value.type, ir.ShapedType):
            value = ir.DenseElementsAttr.get_splat(ir.RankedTensorType.get([], value.type), value)
    attributes = {"type": ir.TypeAttr.get(buffer), "initial_value": value}
    return ir.Operation.create(
        "memref.global", attributes=attributes, loc=variable.location, ip=False
    ).operation


def _with_complex_value(variable: ir.Operation, buffer: ir.MemRefType) -> ir.Operation | None:
    """By way of text, since the bindings cannot read an array of complex numbers."""
    data = "uninitialized"
    if "value" in variable.attributes:
        of_type = re.escape(str(variable.attributes["type"].value))
        text = str(variable.get_asm(use_local_scope=True))
        found = re.search(rf"\((dense<.*>) : {of_type}\)", text)
        if found is None:
            return _with_value(variable, buffer) if "(dense_resource<" in text else None
        data = found[1]
    return ir.Operation.parse(f"memref.global @unnamed : {buffer} = {data}").operation


def _load(buffer: ir.Value, of_type: ir.Type, may_change: bool) -> ir.Value:
    if not isinstance(of_type, ir.RankedTensorType):
        return builder.element_at(buffer)
    if not may_change:
        return builder.build("bufferization.to_tensor", of_type, buffer, restrict=True)
    return snapshot(buffer, of_type)


def _store(value: ir.Value, buffer: ir.Value) -> None:
    if isinstance(value.type, ir.RankedTensorType):
        builder.do("bufferization.materialize_in_destination", value, buffer, writable=True)
    else:
        builder.do("memref.store", value, buffer)
