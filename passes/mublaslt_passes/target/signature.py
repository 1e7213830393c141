"""What a public function takes and gives when it is called as an entry."""

from __future__ import annotations

from dataclasses import dataclass

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_passes.ir.effects import may_be_written
from mublaslt_passes.ir.functions import entry_block, function_type, program_functions
from mublaslt_passes.ir.traversal import symbol_name
from mublaslt_passes.ir.types import check_memref
from mublaslt_passes.target import abi


@dataclass(frozen=True)
class Signature:
    """An entry never writes to an argument: it works on a copy of each memref in `written`.

    If the function returns nothing, those copies are its results.
    """

    arguments: tuple[ir.Type, ...]
    results: tuple[ir.Type, ...]
    written: tuple[int, ...]


def entry_signature(function: ir.Operation) -> Signature:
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
    return Signature(tuple(declared.inputs), tuple(results), written)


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
