"""What ops do to memory, and which memrefs are views of which.

Ops answer through MLIR's interfaces, so no analysis needs to know a new one. The names here are
those of upstream ops of which the interfaces tell too little.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping

from mlir import ir

from mublaslt_dialect.interfaces import Effect, declared_effects, destinations, view_source
from mublaslt_passes.ir.functions import entry_block
from mublaslt_passes.ir.traversal import defining_op, final_uses

ACCESSES = {"memref.load": 0, "memref.store": 1}  # The position of the memref.
ALLOCATIONS = frozenset({"memref.alloc", "memref.alloca"})
# The views that keep every element in its order, and those that mean the same for any strides.
WHOLE_VIEWS = frozenset({"memref.collapse_shape", "memref.expand_shape", "memref.cast"})
PLAIN_VIEWS = WHOLE_VIEWS | {"memref.subview"}
ANY_EFFECT = Effect.READ | Effect.WRITE | Effect.FREE

_HARMLESS = {"memref.dim", "memref.rank", "memref.prefetch", "func.return"}
_CARRIERS = {"scf.for", "scf.while", "affine.for"}
_YIELDS = {"scf.yield", "scf.condition", "affine.yield"}


def is_memref(value: ir.Value | None) -> bool:
    return value is not None and isinstance(value.type, ir.MemRefType | ir.UnrankedMemRefType)


def effects_on(op: ir.Operation, number: int) -> Effect:
    """What `op` may do to the memref that is operand `number`.

    That is anything, if the op declares nothing or may hand the memory on to others.
    """
    if op.name in _HARMLESS:
        return Effect.NONE
    is_writable_tensor = op.name == "bufferization.to_tensor" and "writable" in op.attributes
    if is_writable_tensor or any(map(is_memref, op.results)):
        return ANY_EFFECT
    return declared_effects(op, number) or ANY_EFFECT


def is_library_call(op: ir.Operation) -> bool:
    """Whether it is an op of ours that takes any strides, which is any but a kernel's launch."""
    is_ours = op.name.startswith("mublaslt.") and op.name != "mublaslt.launch"
    return bool(is_ours and destinations(op))


def _viewed(op: ir.Operation) -> ir.Value | None:
    source = op.operands[0] if op.name == "memref.transpose" else view_source(op)
    return source if is_memref(source) else None


def base_of(memref: ir.Value, views: Container[str] | None = None) -> ir.Value:
    """The buffer that `memref` is a view of. With `views`, it looks through only those ops."""
    while (op := defining_op(memref)) and (views is None or op.name in views):
        if (source := _viewed(op)) is None:
            break
        memref = source
    return memref


def views_of(op: ir.Operation, number: int) -> list[ir.Value] | None:
    """The results that are views of operand `number`, or None if `op` makes no view of it."""
    views = [result for result in op.results if is_memref(result)]
    # The bindings refuse to compare a value with None.
    source = _viewed(op) if views else None
    return views if source is not None and source == op.operands[number] else None


def accesses(
    memref: ir.Value, views: Container[str] | None = None
) -> Iterator[tuple[ir.Operation, Effect]]:
    """The ops that use `memref` or a view of it. With `views`, it looks through only those."""
    uses = final_uses(
        memref, lambda op, number: views_of(op, number) if not views or op.name in views else None
    )
    return ((op, effects_on(op, number)) for op, number in uses)


def may_be_written(memref: ir.Value, functions: Mapping[str, ir.Operation]) -> bool:
    """Follows it through views, control flow, and calls of `functions`."""

    def handed_on(op: ir.Operation, number: int) -> list[ir.Value] | None:
        if op.name == "func.call" and (callee := functions.get(op.attributes["callee"].value)):
            return [entry_block(callee).arguments[number], *filter(is_memref, op.results)]
        if op.name in _CARRIERS or op.name in _YIELDS:
            return list(filter(is_memref, _carried(op, number)))
        may_alias = op.name in ("arith.select", "bufferization.clone")
        return list(op.results) if may_alias else views_of(op, number)

    return any(Effect.WRITE in effects_on(*use) for use in final_uses(memref, handed_on))


def _carried(op: ir.Operation, number: int) -> list[ir.Value]:
    """Carried values come last among operands, block arguments and results alike."""
    owner = op if op.name in _CARRIERS else op.parent
    lists = [region.blocks[0].arguments for region in owner.regions if len(region.blocks)]
    from_end = len(op.operands) - number
    return [values[-from_end] for values in (*lists, owner.results) if len(values) >= from_end]
