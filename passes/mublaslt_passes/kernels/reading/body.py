"""Reads the region in which an operation computes one element."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir

from mublaslt_passes.ir.discardable import SKIPS_OUTSIDE
from mublaslt_passes.ir.traversal import assertion_message
from mublaslt_passes.kernels.algebra import scalars
from mublaslt_passes.kernels.algebra.elements import ELEMENTS
from mublaslt_passes.kernels.algebra.nodes import FALSE, TRUE, Node
from mublaslt_passes.kernels.reading.block import Block
from mublaslt_passes.kernels.reading.values import Scalar, Unsupported
from mublaslt_passes.kernels.tensors import Tensor


def index_scalar(value: Node) -> Scalar:
    return Scalar(ELEMENTS["index"], (value,))


def checked_read(
    block: Block, tensor: Tensor, where: Sequence[Node], guard: Node = TRUE, fails: bool = True
) -> tuple[Node, ...]:
    """Reads an element. If there is none at `where`, it reads nothing, and `fails` the call."""
    inside = scalars.both(*map(scalars.within, where, block.shape(tensor)))
    outside = scalars.both(guard, scalars.invert(inside))
    parts = tensor.at(where, scalars.both(guard, inside))
    if outside is FALSE or not fails:
        return parts
    failure = scalars.check(outside, block.message("an index is out of range"))
    return tuple(scalars.after([failure], part) for part in parts)


class Body:
    def __init__(
        self, block: Block, loops: Sequence[Node], on_memrefs: bool = False, is_exact: bool = False
    ) -> None:
        self._is_exact = is_exact
        self._block = block
        self._loops = loops
        self._on_memrefs = on_memrefs
        self._values: dict[ir.Value, Scalar] = {}
        self.asserts: list[Node] = []

    def run(self, region: ir.Region, args: Sequence[Scalar], guard: Node = TRUE) -> list[Scalar]:
        """What the region yields, where `guard` holds."""
        if len(region.blocks) != 1:
            raise Unsupported
        # linalg.map may leave its destination out of the arguments.
        self._values.update(zip(region.blocks[0].arguments, args, strict=False))
        *ops, terminator = (op.operation for op in region.blocks[0].operations)
        for op in ops:
            self._values.update(zip(op.results, self._read(op, guard), strict=True))
        return [self._value(operand) for operand in terminator.operands]

    def _value(self, value: ir.Value) -> Scalar:
        return self._values.get(value) or self._block.scalar(value)

    def _read(self, op: ir.Operation, guard: Node) -> list[Scalar]:
        name, operands = op.name, list(op.operands)
        if name == "linalg.index":
            return [index_scalar(self._loops[ir.IntegerAttr(op.attributes["dim"]).value])]
        if name == "cf.assert":
            failed = scalars.both(guard, scalars.invert(self._value(operands[0]).node))
            if failed is not FALSE:
                message = assertion_message(op)
                self.asserts.append(scalars.check(failed, message))
            return []
        if name == "scf.if":
            return self._branch(op, guard)
        # A tensor's computation may move past a write to memory, so it cannot load.
        if name == "tensor.extract" or (name == "memref.load" and self._on_memrefs):
            tensor = self._captured(operands[0])
            where = [self._value(operand).node for operand in operands[1:]]
            fails = SKIPS_OUTSIDE not in op.attributes
            return [Scalar(tensor.element, checked_read(self._block, tensor, where, guard, fails))]
        if name in ("tensor.dim", "memref.dim"):
            shape, axis = self._captured(operands[0]).shape, self._value(operands[1]).node
            if axis.op != "const" or not 0 <= axis.attr < len(shape):
                raise Unsupported
            return [index_scalar(shape[axis.attr])]
        if any(isinstance(result.type, ir.ShapedType) for result in op.results):
            raise Unsupported
        return [
            self._block.compute(op, [self._value(operand) for operand in operands], self._is_exact)
        ]

    def _captured(self, value: ir.Value) -> Tensor:
        if self._on_memrefs != isinstance(value.type, ir.MemRefType):
            raise Unsupported
        return self._block.tensor(value)

    def _branch(self, op: ir.Operation, guard: Node) -> list[Scalar]:
        condition = self._value(op.operands[0]).node
        chosen = self.run(op.regions[0], [], scalars.both(guard, condition))
        if not len(op.regions[1].blocks):
            return []
        others = self.run(op.regions[1], [], scalars.both(guard, scalars.invert(condition)))
        return [
            Scalar(a.element, choose(condition, a.parts, b.parts))
            for a, b in zip(chosen, others, strict=True)
        ]


def choose(condition: Node, chosen: Sequence[Node], others: Sequence[Node]) -> tuple[Node, ...]:
    return tuple(scalars.select(condition, a, b) for a, b in zip(chosen, others, strict=True))
