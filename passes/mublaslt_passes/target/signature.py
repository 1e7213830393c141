"""What a public function takes and gives when it is called as an entry."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_passes.ir.discardable import IN_PLACE
from mublaslt_passes.ir.effects import may_be_written
from mublaslt_passes.ir.functions import (
    argument_attributes,
    entry_block,
    function_type,
    program_functions,
    returns_of,
)
from mublaslt_passes.ir.ties import tie_results
from mublaslt_passes.ir.traversal import symbol_name
from mublaslt_passes.ir.types import check_memref
from mublaslt_passes.target import abi


@dataclass(frozen=True)
class Signature:
    """An entry works on a copy of each memref in `written`, unless that is in `in_place`.

    If the function returns nothing, those memrefs are its results.
    """

    arguments: tuple[ir.Type, ...]
    results: tuple[ir.Type, ...]
    written: tuple[int, ...]
    in_place: dict[int, int | None]
    """The arguments that are updated where they lie, and the result that each is, if any."""
    warnings: tuple[str, ...]


def entry_signature(function: ir.Operation, in_place: Iterable[int] = ()) -> Signature:
    """`in_place` adds to the arguments that the source itself marks."""
    function = function.operation
    declared = function_type(function)
    for kind, types in (("argument", declared.inputs), ("result", declared.results)):
        for index, of_type in enumerate(types):
            _check_passable(of_type, f"{kind} {index} of @{symbol_name(function)}")
    functions = {symbol_name(each): each for each in program_functions(function.parent)}
    written = tuple(
        index
        for index, argument in enumerate(entry_block(function).arguments)
        if isinstance(argument.type, ir.MemRefType) and may_be_written(argument, functions)
    )
    results = declared.results or [declared.inputs[index] for index in written]
    updated = _updated_arguments(function, in_place, written)
    warnings = tuple(
        f"@{symbol_name(function)} writes to argument {index}, but works on a copy, so the write "
        f"is lost; pass in_place=[{index}] to update the argument where it lies"
        for index in written
        if declared.results and index not in updated and _returning(function, index) is None
    )
    return Signature(tuple(declared.inputs), tuple(results), written, updated, warnings)


def _updated_arguments(
    function: ir.Operation, named: Iterable[int], written: tuple[int, ...]
) -> dict[int, int | None]:
    declared, name = function_type(function), f"@{symbol_name(function)}"
    inputs, wanted = declared.inputs, dict.fromkeys(named)
    for index, attributes in enumerate(argument_attributes(function)):
        if (mark := attributes.get(IN_PLACE)) is not None:
            wanted[index] = mark.value if isinstance(mark, ir.IntegerAttr) else None
    for index in wanted:
        if not 0 <= index < len(inputs):
            raise CompileError(
                f"in_place names argument {index}, but {name} has {len(inputs)}, numbered from 0"
            )
        if not isinstance(inputs[index], ir.ShapedType):
            raise CompileError(
                f"in_place names argument {index} of {name}, which is {inputs[index]}, "
                "but only a tensor or a memref can be updated"
            )
    tensors = {i: wanted[i] for i in sorted(wanted) if isinstance(inputs[i], ir.RankedTensorType)}
    tied: dict[int, int | None] = dict(tie_results(function, tensors))
    for index in wanted.keys() - tensors:
        is_result = not declared.results and index in written
        tied[index] = written.index(index) if is_result else _returning(function, index)
    return dict(sorted(tied.items()))


def _returning(function: ir.Operation, index: int) -> int | None:
    """The first result that is always the memref argument `index` itself."""
    argument, returns = entry_block(function).arguments[index], returns_of(function)
    results = range(len(function_type(function).results))
    return next((r for r in results if all(op.operands[r] == argument for op in returns)), None)


def _check_passable(of_type: ir.Type, what: str) -> None:
    element = of_type
    if isinstance(of_type, ir.MemRefType):
        check_memref(of_type, what)
    if isinstance(of_type, ir.RankedTensorType | ir.MemRefType):
        element = of_type.element_type
        if of_type.rank > abi.MAX_RANK:
            raise CompileError(f"{what} has {of_type.rank} axes; the limit is {abi.MAX_RANK}")
    if str(element) not in abi.TYPE_CODES:
        raise CompileError(
            f"{what} is {of_type}, but must be a scalar, ranked tensor or ranked memref of: "
            + ", ".join(abi.TYPE_CODES)
        )
