"""The arguments through which a function gets its caller's stream, device or status."""

from __future__ import annotations

from collections.abc import Iterable

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.functions import (
    argument_attributes,
    entry_block,
    set_argument_attributes,
    update_function_type,
)
from mublaslt_passes.ir.traversal import address_of, children, describe_location, symbol_name, walk

_REFERENCES = {"func.call": "callee", "func.constant": "value"}


def function_around(op: ir.Operation) -> ir.Operation:
    function = op.parent
    while function is not None and function.name not in ("func.func", "builtin.module"):
        function = function.parent
    if function is None or function.name != "func.func":
        raise CompileError(
            f"{describe_location(op.location)}: {op.name} is in no func.func, so no argument can "
            "give it a stream, a device or a status"
        )
    return function


def provide(
    module: ir.Operation, ops: Iterable[ir.Operation], mark: str, of_type: ir.Type
) -> dict[int, ir.Value]:
    """By the address of the function around each op, its argument with the attribute `mark`.

    A function that has none gains a last argument, and so in turn do its callers.
    """
    references: dict[str, list[ir.Operation]] = {}
    for child in children(module):
        for op in walk(child, _REFERENCES) if child.name != "builtin.module" else ():
            references.setdefault(op.attributes[_REFERENCES[op.name]].value, []).append(op)
    arguments: dict[int, ir.Value] = {}
    pending, calls = [function_around(op) for op in ops], []
    while pending:
        if address_of(function := pending.pop()) in arguments:
            continue
        argument = _take_marked(function, mark, of_type)
        if argument is None:
            argument = _append(function, of_type)
            uses = references.get(symbol_name(function), [])
            calls += uses
            pending += map(function_around, uses)
        arguments[address_of(function)] = argument
    for call in calls:
        _pass_on(call, arguments[address_of(function_around(call))], mark)
    return arguments


def _take_marked(function: ir.Operation, mark: str, of_type: ir.Type) -> ir.Value | None:
    attributes = argument_attributes(function)
    pairs = zip(entry_block(function).arguments, attributes, strict=True)
    marked = [argument for argument, own in pairs if own.pop(mark, None) is not None]
    if not marked:
        return None
    if [argument.type for argument in marked] != [of_type]:
        found = " and ".join(str(argument.type) for argument in marked)
        raise CompileError(
            f"{describe_location(function.location)}: {mark} must be on one argument, of type "
            f"{of_type}, but is on {found}"
        )
    set_argument_attributes(function, attributes)
    return marked[0]


def _append(function: ir.Operation, of_type: ir.Type) -> ir.Value:
    attributes = argument_attributes(function)
    argument = entry_block(function).add_argument(of_type, function.location)
    update_function_type(function)
    set_argument_attributes(function, [*attributes, {}])
    return argument


def _pass_on(call: ir.Operation, argument: ir.Value, mark: str) -> None:
    if call.name != "func.call":
        raise CompileError(
            f"{describe_location(call.location)}: {call.attributes['value']} is used as a value, "
            f"so it cannot gain an argument; give it one that has the attribute {mark}"
        )
    with ir.InsertionPoint(call), call.location:
        longer = builder.rebuild(call, call.name, call.results.types, *call.operands, argument)
    builder.replace(call, *longer.results)
