"""Finding ops and their users, and running upstream passes."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterable, Iterator
from typing import TypeVar

from mlir import ir
from mlir.passmanager import PassManager

from mublaslt_dialect import native
from mublaslt_dialect.errors import CompileError
from mublaslt_dialect.ops import MatmulOp
from mublaslt_passes.ir.types import element_type

_Item = TypeVar("_Item")
_ESCAPE = re.compile(rb"\\(\\|[0-9A-F]{2})")
_UNKNOWN = "an unknown location"


def children(op: ir.Operation) -> Iterator[ir.Operation]:
    """The ops directly inside `op`, listed before any is yielded, so that they may be erased."""
    for region in op.regions:
        for block in region.blocks:
            yield from [child.operation for child in block.operations]


def yielded_in(op: ir.Operation) -> list[ir.Value]:
    """The operands of the last op of each of its blocks."""
    blocks = (block.operations for region in op.regions for block in region.blocks)
    return [value for ops in blocks if len(ops) for value in ops[-1].operands]


def walk(root: ir.Operation, names: Container[str] | None = None) -> list[ir.Operation]:
    """The ops in `root`, and `root` itself, in program order; only those in `names` if given."""
    found = []

    def visit(op: ir.Operation) -> ir.WalkResult:
        if names is None or op.name in names:
            found.append(op)
        return ir.WalkResult.ADVANCE

    try:
        root.walk(visit, ir.WalkOrder.PRE_ORDER)
    except RuntimeError as error:
        # The bindings keep only the text of what a callback raises.
        if "KeyboardInterrupt" in str(error):
            raise KeyboardInterrupt from None
        raise
    return found


def matmuls_in(root: ir.Operation) -> list[MatmulOp]:
    return [op.opview for op in walk(root, {MatmulOp.OPERATION_NAME})]


def address_of(op: ir.Operation) -> int:
    """A key for an op that may change. Its own hash follows its operands and attributes."""
    return native.pointer(op).value or 0


def defining_op(value: ir.Value) -> ir.Operation | None:
    """The op that defines `value`, or None for a block argument."""
    owner = value.owner
    return None if isinstance(owner, ir.Block) else owner.operation


def users(value: ir.Value) -> list[ir.Operation]:
    return [use.owner.operation for use in value.uses]


def reachable(
    starts: Iterable[_Item], neighbours: Callable[[_Item], Iterable[_Item]]
) -> set[_Item]:
    """The starts, and all that following `neighbours` leads to."""
    pending = list(starts)
    found = set(pending)
    while pending:
        fresh = set(neighbours(pending.pop())) - found
        found |= fresh
        pending += fresh
    return found


def final_uses(
    value: ir.Value, handed_on: Callable[[ir.Operation, int], Iterable[ir.Value] | None]
) -> Iterator[tuple[ir.Operation, int]]:
    """Follows `value` forwards, and gives each op and operand number at which it ends.

    `handed_on` gives the values that an operand turns up as, or None if it ends there.
    """
    pending, seen = [value], {value}
    while pending:
        for use in pending.pop().uses:
            op, number = use.owner.operation, use.operand_number
            if (following := handed_on(op, number)) is None:
                yield op, number
            fresh = [each for each in following or () if each not in seen]
            pending += fresh
            seen.update(fresh)


def find_ancestor_in(block: ir.Block, op: ir.Operation) -> ir.Operation | None:
    """The op of `block` that is `op`, or that holds it, if there is one."""
    while op.block != block:
        op = op.parent
        if op.parent is None:
            return None
    return op


def ancestor_in(block: ir.Block, op: ir.Operation) -> ir.Operation:
    found = find_ancestor_in(block, op)
    assert found is not None
    return found


def constant_parts(op: ir.Operation) -> list[float]:
    """The number of a scalar or splat constant, or the two parts of a complex one; else none."""
    if op.name == "complex.constant":
        return [part.value for part in op.attributes["value"]]
    # The bindings cannot read an array of complex numbers.
    if op.name != "arith.constant" or isinstance(element_type(op.result), ir.ComplexType):
        return []
    value = op.attributes["value"]
    if isinstance(value, ir.DenseElementsAttr) and value.is_splat:
        value = value.get_splat_value()
    return [value.value] if isinstance(value, ir.FloatAttr | ir.IntegerAttr | ir.BoolAttr) else []


def is_resource(value: ir.Attribute) -> bool:
    """The bindings give a resource as a plain `Attribute`."""
    try:
        ir.DenseResourceElementsAttr(value)
    except ValueError:
        return False
    return True


def symbol_name(op: ir.Operation) -> str:
    name = op.attributes["sym_name"]
    try:
        return bytes(name.value_bytes).decode()
    except UnicodeDecodeError:
        raise CompileError(
            f"{describe_location(op.location)}: the name @{name} is not UTF-8; rename it"
        ) from None


def symbols_of(module: ir.Operation) -> dict[str, ir.Operation]:
    return {symbol_name(op): op for op in children(module) if "sym_name" in op.attributes}


def unused_symbol(stem: str, number: int, taken: set[str]) -> str:
    """Takes the first name from `number` on that is free."""
    while (name := f"{stem}_{number}") in taken:
        number += 1
    taken.add(name)
    return name


def assertion_message(assertion: ir.Operation) -> str:
    """What a failure says. It starts with the place, which our own guards have put there."""
    message = bytes(assertion.attributes["msg"].value_bytes).decode(errors="replace")
    where = describe_location(assertion.location)
    return message if where == _UNKNOWN or message.startswith(where) else f"{where}: {message}"


def describe_location(location: ir.Location) -> str:
    """`file:line:column` where the location has one, else its name."""
    if location.is_a_file():
        return f"{_own_name(location)}:{location.start_line}:{location.start_col}"
    if location.is_a_name():
        child = location.child_loc
        return _own_name(location) if child == ir.Location.unknown() else describe_location(child)
    if location.is_a_callsite():
        return describe_location(location.callee)
    if location.is_a_fused() and location.locations:
        return describe_location(location.locations[0])
    return _UNKNOWN


def _own_name(location: ir.Location) -> str:
    """From the printed form, because the bindings' accessors abort on bytes that are not UTF-8."""
    escaped = str(location).split('"')[1].encode()
    name = _ESCAPE.sub(lambda m: m[1] if m[1] == b"\\" else bytes([int(m[1], 16)]), escaped)
    return name.decode(errors="replace")


def first_diagnostic(error: ir.MLIRError) -> str:
    """One line for an MLIR failure, without the dump of the IR."""
    for diagnostic in error.error_diagnostics:
        return f"{describe_location(diagnostic.location)}: {diagnostic.message}"
    return str(error.message)


def run_passes(root: ir.Operation, *passes: str) -> None:
    """Runs upstream passes. The module is verified by whoever runs ours, not after each one."""
    manager = PassManager.parse(f"{root.name}({','.join(passes)})", root.context)
    manager.enable_verifier(False)
    try:
        manager.run(root)
    except ir.MLIRError as error:
        raise CompileError(first_diagnostic(error)) from None


def verify(module: ir.Operation, what: str) -> None:
    try:
        module.verify()
    except ir.MLIRError as error:
        raise CompileError(f"{what}: {first_diagnostic(error)}") from None
