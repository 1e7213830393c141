"""Puts a program's globals in buffers, which keep their contents from call to call.

Upstream's bufferization takes a store for no read of its value, and lets a load see later stores.
"""

from __future__ import annotations

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_passes import index_math as im
from mublaslt_passes.lowering.functions import program_functions
from mublaslt_passes.lowering.writes import may_be_written
from mublaslt_passes.traversal import describe_location, symbol_name, symbols_of, walk

_STORE = "ml_program.global_store"
_ACCESSES = {_STORE, "ml_program.global_load", "ml_program.global_load_const"}
_DATA = (
    ir.DenseElementsAttr,
    ir.DenseResourceElementsAttr,
    ir.FloatAttr,
    ir.IntegerAttr,
    ir.BoolAttr,
)


def lower_globals(module: ir.Operation) -> None:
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
            symbol = {"name": ir.FlatSymbolRefAttr.get(name)}
            buffer = ir.Operation.create("memref.get_global", [buffers[name]], [], symbol).result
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
    value = variable.attributes["value"] if "value" in variable.attributes else ir.UnitAttr.get()
    if not isinstance(value, ir.UnitAttr) and not (
        isinstance(value, _DATA) and value.type == of_type
    ):
        raise CompileError(f"{what} must have an initial value of its own type, {of_type}")
    if is_scalar and not isinstance(value, ir.UnitAttr):
        value = ir.DenseElementsAttr.get_splat(tensor, value)
    buffer = ir.MemRefType.get(tensor.shape, tensor.element_type)
    attributes = {
        "sym_name": variable.attributes["sym_name"],
        "sym_visibility": ir.StringAttr.get("private"),
        "type": ir.TypeAttr.get(buffer),
        "initial_value": value,
    }
    if not is_stored:
        attributes["constant"] = ir.UnitAttr.get()
    with ir.InsertionPoint(variable), variable.location:
        ir.Operation.create("memref.global", attributes=attributes)
    variable.erase()
    return buffer


def _load(buffer: ir.Value, of_type: ir.Type, may_change: bool) -> ir.Value:
    if not isinstance(of_type, ir.RankedTensorType):
        return im.build("memref.load", of_type, buffer)
    unit = ir.UnitAttr.get()
    if not may_change:
        return im.build("bufferization.to_tensor", of_type, buffer, restrict=unit)
    copy = im.allocate(ir.MemRefType(buffer.type), [])
    ir.Operation.create("memref.copy", [], [buffer, copy])
    return im.build("bufferization.to_tensor", of_type, copy, restrict=unit, writable=unit)


def _store(value: ir.Value, buffer: ir.Value) -> None:
    if isinstance(value.type, ir.RankedTensorType):
        attributes = {"writable": ir.UnitAttr.get()}
        ir.Operation.create(
            "bufferization.materialize_in_destination", [], [value, buffer], attributes
        )
    else:
        ir.Operation.create("memref.store", [], [value, buffer])
