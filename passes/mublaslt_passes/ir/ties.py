"""Finds the result that is the new value of each tensor argument that is updated in place."""

from __future__ import annotations

from collections.abc import Mapping

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_dialect.interfaces import destinations
from mublaslt_passes.ir.discardable import IN_PLACE
from mublaslt_passes.ir.functions import entry_block, function_type, returns_of
from mublaslt_passes.ir.traversal import defining_op, reachable, symbol_name, walk

RESHAPES = frozenset(
    ("tensor.cast", "tensor.collapse_shape", "tensor.expand_shape", "tensor.reshape")
)
_LOOPS = frozenset(("scf.for", "scf.while", "scf.forall", "affine.for"))


def tie_results(function: ir.Operation, wanted: Mapping[int, int | None]) -> dict[int, int]:
    """The result of each argument in `wanted`, which gives it already where the source names it."""
    declared, arguments = function_type(function), entry_block(function).arguments
    inputs, results, name = declared.inputs, declared.results, f"@{symbol_name(function)}"
    tied: dict[int, int] = {}

    def fitting(argument: int) -> list[int]:
        free = (r for r in range(len(results)) if r not in tied.values())
        return [r for r in free if _may_be_equal(results[r], inputs[argument])]

    for argument, result in wanted.items():
        if result is not None and result not in fitting(argument):
            raise CompileError(
                f"argument {argument} of {name} has {IN_PLACE} = {result}, but that must be the "
                f"number of a result of type {inputs[argument]} that no other argument takes"
            )
        tied |= {} if result is None else {argument: result}
    if len(tied) == len(wanted):
        return tied

    returned = [{op.operands[r] for op in returns_of(function)} for r in range(len(results))]
    computed_from = [reachable(values, _read_alike) for values in returned]

    def is_old_value(argument: int, result: int) -> bool:
        """Whether the argument itself is returned beside what can only be its new value."""
        rivals = {arguments[a] for a in wanted if a != argument and a not in tied}
        return returned[result] == {arguments[argument]} and any(
            arguments[argument] in computed_from[r] and rivals.isdisjoint(computed_from[r])
            for r in fitting(argument)
            if returned[r] != returned[result]
        )

    for step in (earlier_states, _read_alike):
        behind = [reachable(values, step) for values in returned]
        count = -1
        while count < (count := len(tied)):
            for argument in (a for a in wanted if a not in tied):
                found = [r for r in fitting(argument) if arguments[argument] in behind[r]]
                found = [r for r in found if not is_old_value(argument, r)]
                if step is earlier_states:  # Only the last of a series of updates counts.
                    last = [r for r in found if all(returned[x] <= behind[r] for x in found)]
                    found = last[:1]
                tied |= {argument: found[0]} if len(found) == 1 else {}

    for argument in (a for a in wanted if a not in tied):
        found = fitting(argument)
        rivals = [a for a in wanted if a not in tied and fitting(a) == found]
        if len(found) != len(rivals):
            raise CompileError(_ambiguity(f"argument {argument} of {name}", found, len(rivals)))
        tied[argument] = found[0]
    return tied


def _ambiguity(what: str, results: list[int], arguments: int) -> str:
    if len(results) < arguments:
        return (
            f"in_place names {what}, but no result of its type is left to be its new value; "
            "a function on tensors must return what it updates"
        )
    return (
        f"in_place names {what}, but any of the results {results} could be its new value; "
        f"say which, as with the argument attribute {{{IN_PLACE} = {results[0]}}}"
    )


def _may_be_equal(a: ir.Type, b: ir.Type) -> bool:
    if not (isinstance(a, ir.RankedTensorType) and isinstance(b, ir.RankedTensorType)):
        return False
    is_alike = (a.element_type, a.rank) == (b.element_type, b.rank)
    return is_alike and all(x == y or min(x, y) < 0 for x, y in zip(a.shape, b.shape, strict=True))


def earlier_states(value: ir.Value) -> list[ir.Value]:
    """The tensors of which `value` is a later state."""
    op = defining_op(value)
    if op is None:
        return []
    number = ir.OpResult(value).result_number
    if op.name in RESHAPES:
        return [op.operands[0]]
    if op.name == "tensor.scatter":
        return [op.operands[1]]
    if op.name == "arith.select":
        return list(op.operands)[1:]
    if op.name == "scf.if":
        return [region.blocks[0].operations[-1].operands[number] for region in op.regions]
    if op.name in _LOOPS and len(op.operands) >= len(op.results):
        return [op.operands[len(op.operands) - len(op.results) + number]]
    return [op.operands[n] for n in destinations(op)[number : number + 1]]


def _read_alike(value: ir.Value) -> list[ir.Value]:
    """Also the tensors of its own type that it is computed from."""
    op = defining_op(value)
    operands = (operand for inner in (walk(op) if op else ()) for operand in inner.operands)
    return earlier_states(value) + [
        each for each in operands if _may_be_equal(each.type, value.type)
    ]
