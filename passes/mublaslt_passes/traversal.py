"""Finding ops and their users, and running upstream passes."""

from __future__ import annotations

from collections.abc import Container, Iterator

from mlir import ir
from mlir.passmanager import PassManager

from mublaslt_dialect.errors import CompileError


def children(op: ir.Operation) -> Iterator[ir.Operation]:
    """The ops directly inside `op`, listed before any is yielded, so that they may be erased."""
    for region in op.regions:
        for block in region.blocks:
            yield from [child.operation for child in block.operations]


def walk(root: ir.Operation, names: Container[str] | None = None) -> list[ir.Operation]:
    """The ops in `root`, and `root` itself, in program order; only those in `names` if given."""
    found = []

    def visit(op: ir.Operation) -> ir.WalkResult:
        if names is None or op.name in names:
            found.append(op)
        return ir.WalkResult.ADVANCE

    root.walk(visit, ir.WalkOrder.PRE_ORDER)
    return found


def defining_op(value: ir.Value) -> ir.Operation | None:
    """The op that defines `value`, or None for a block argument."""
    owner = value.owner
    return None if isinstance(owner, ir.Block) else owner.operation


def users(value: ir.Value) -> list[ir.Operation]:
    return [use.owner.operation for use in value.uses]


def symbol_name(op: ir.Operation) -> str:
    return str(op.attributes["sym_name"].value)


def describe_location(location: ir.Location) -> str:
    """`file:line:column` where the location has one, else its name."""
    if location.is_a_file():
        return f"{location.filename}:{location.start_line}:{location.start_col}"
    if location.is_a_name():
        child = location.child_loc
        return (
            str(location.name_str) if child == ir.Location.unknown() else describe_location(child)
        )
    if location.is_a_callsite():
        return describe_location(location.callee)
    if location.is_a_fused() and location.locations:
        return describe_location(location.locations[0])
    return "an unknown location"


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
