"""What a public function takes and gives when it is called as an entry."""

from __future__ import annotations

from dataclasses import dataclass

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_dialect.ops.matmul_op import OUTPUTS
from mublaslt_passes.lowering import abi
from mublaslt_passes.lowering.functions import entry_block, function_type
from mublaslt_passes.structured import STRUCTURED_OPS
from mublaslt_passes.traversal import symbol_name

_READERS = {"memref.load", "memref.dim", "memref.rank", "affine.load", "vector.transfer_read"}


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
    written = tuple(
        index
        for index, argument in enumerate(entry_block(function).arguments)
        if isinstance(argument.type, ir.MemRefType) and _may_be_written(argument)
    )
    results = declared.results or [declared.inputs[index] for index in written]
    return Signature(tuple(declared.inputs), tuple(results), written)


def _check_passable(of_type: ir.Type, what: str) -> None:
    element = of_type
    if isinstance(of_type, ir.RankedTensorType | ir.MemRefType):
        element = of_type.element_type
        if of_type.rank > abi.MAX_RANK:
            raise CompileError(f"{what} has {of_type.rank} axes; the limit is {abi.MAX_RANK}")
    if str(element) not in abi.TYPE_CODES:
        raise CompileError(
            f"{what} is {of_type}, but must be a scalar, ranked tensor or ranked memref of: "
            + ", ".join(abi.TYPE_CODES)
        )


def _may_be_written(memref: ir.Value) -> bool:
    pending = [memref]
    while pending:
        for use in pending.pop().uses:
            op = use.owner.operation
            views = [result for result in op.results if isinstance(result.type, ir.MemRefType)]
            if views and op.name.startswith("memref."):
                pending += views
            elif not _only_reads(op, use.operand_number):
                return True
    return False


def _only_reads(op: ir.Operation, position: int) -> bool:
    if op.name in _READERS or op.name == "func.return":
        return True
    if op.name == "bufferization.to_tensor":
        return "writable" not in op.attributes
    if op.name == "mublaslt.matmul":
        return list(op.opview.named_operands)[position] not in OUTPUTS
    if op.name.startswith("linalg.") and "operandSegmentSizes" in op.attributes:
        return bool(position < ir.DenseI32ArrayAttr(op.attributes["operandSegmentSizes"])[0])
    if op.name == "linalg.reduce":
        return position < len(op.operands) // 2
    is_dps = op.name in ("memref.copy", "linalg.map", "linalg.transpose", "linalg.broadcast")
    return (is_dps or op.name in STRUCTURED_OPS) and position < len(op.operands) - 1
