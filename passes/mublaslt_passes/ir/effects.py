"""Whether a function may write to a memref that it is given."""

from __future__ import annotations

from collections.abc import Mapping

from mlir import ir

from mublaslt_dialect.ops.matmul_op import OUTPUTS
from mublaslt_passes.ir.functions import entry_block

ACCESSES = {"memref.load": 0, "memref.store": 1}  # The position of the memref.
VIEWS = {"memref.collapse_shape", "memref.expand_shape", "memref.cast", "memref.subview"}
STRUCTURED_OPS = {"mublaslt.trsm", "mublaslt.symm", "mublaslt.dgmm"}
_READERS = {
    *(f"memref.{name}" for name in ("load", "dim", "rank", "dealloc", "prefetch")),
    *(f"vector.{name}" for name in ("load", "maskedload", "gather", "transfer_read")),
    "affine.load",
    "affine.vector_load",
}
_WRITE_THEIR_LAST = {
    "memref.copy",
    *(f"linalg.{name}" for name in ("map", "transpose", "broadcast", "softmax")),
    *STRUCTURED_OPS,
}
_CARRIERS = {"scf.for", "scf.while", "affine.for"}
_YIELDS = {"scf.yield", "scf.condition", "affine.yield"}


def may_be_written(memref: ir.Value, functions: Mapping[str, ir.Operation]) -> bool:
    """Follows it through views, control flow, and calls of `functions`."""
    pending, seen = [memref], {memref}
    while pending:
        for use in pending.pop().uses:
            op = use.owner.operation
            aliases = _handed_on(op, use.operand_number, functions)
            if aliases is None and not _only_reads(op, use.operand_number):
                return True
            fresh = {value for value in aliases or () if _is_memref(value)} - seen
            pending += fresh
            seen |= fresh
    return False


def _is_memref(value: ir.Value) -> bool:
    return isinstance(value.type, ir.MemRefType | ir.UnrankedMemRefType)


def _handed_on(
    op: ir.Operation, position: int, functions: Mapping[str, ir.Operation]
) -> list[ir.Value] | None:
    """The values that the operand may turn up as, or None if the op itself uses its data."""
    if op.name == "func.return":
        return []
    if op.name == "func.call" and (callee := functions.get(op.attributes["callee"].value)):
        return [entry_block(callee).arguments[position], *op.results]
    if op.name in _CARRIERS or op.name in _YIELDS:
        return _carried(op, position)
    if op.name == "arith.select" or op.name.startswith("memref."):
        return list(op.results) if any(map(_is_memref, op.results)) else None
    return None


def _carried(op: ir.Operation, position: int) -> list[ir.Value]:
    """Carried values come last among operands, block arguments and results alike."""
    owner = op if op.name in _CARRIERS else op.parent
    lists = [region.blocks[0].arguments for region in owner.regions if len(region.blocks)]
    from_end = len(op.operands) - position
    return [
        values[len(values) - from_end]
        for values in (*lists, owner.results)
        if len(values) >= from_end
    ]


def _only_reads(op: ir.Operation, position: int) -> bool:
    if op.name in _READERS:
        return True
    if op.name == "bufferization.to_tensor":
        return "writable" not in op.attributes
    if op.name == "mublaslt.matmul":
        return list(op.opview.named_operands)[position] not in OUTPUTS
    if op.name == "mublaslt.launch":
        return position < len(op.operands) - len(op.opview.outputs)
    if op.name.startswith("linalg.") and "operandSegmentSizes" in op.attributes:
        return bool(position < ir.DenseI32ArrayAttr(op.attributes["operandSegmentSizes"])[0])
    if op.name == "linalg.reduce":
        return position < len(op.operands) // 2
    return op.name in _WRITE_THEIR_LAST and position < len(op.operands) - 1
