"""Finds the tensor that the source computed a value in, so that the rewrite can keep it.

Bufferization needs a loop to yield each tensor in the buffer that it came in.
"""

from __future__ import annotations

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import linalg

from mublaslt_dialect.interfaces import destinations
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.traversal import defining_op

from ..read.reader import RESHAPES
from .sizes import empty_like

_CHOSEN = ("tensor.extract_slice", "bufferization.to_tensor", "bufferization.alloc_tensor")


@dataclass(frozen=True)
class Destination:
    """A value lies in `tensor`, as `reshapes` show it."""

    tensor: ir.Value
    reshapes: tuple[ir.Operation, ...]

    @staticmethod
    def of(value: ir.Value) -> Destination:
        reshapes: list[ir.Operation] = []
        while op := defining_op(value):
            if op.name in RESHAPES:
                reshapes.insert(0, op)
                value = op.operands[0]
            elif op.name.startswith(("linalg.", "mublaslt.")) and (inits := destinations(op)):
                value = op.operands[inits[ir.OpResult(value).result_number]]
            else:
                break
        return Destination(value, tuple(reshapes))

    @property
    def whole(self) -> ir.Value:
        """What `tensor` is a slice of, or else `tensor`."""
        tensor = self.tensor
        while (op := defining_op(tensor)) and op.name.endswith(("extract_slice", "insert_slice")):
            tensor = Destination.of(op.operands[op.name.endswith("insert_slice")]).tensor
        return tensor

    @property
    def is_carried(self) -> bool:
        """Whether a loop may carry it: as an argument of its body, or through an inner loop."""
        whole = self.whole
        op = defining_op(whole)
        if op is not None and (not len(op.regions) or op.name.startswith("tensor.")):
            return False
        holder = (op.block if op else whole.owner).owner.operation
        return "function_type" not in holder.attributes

    @property
    def is_chosen(self) -> bool:
        """Whether it stands for particular memory, as a `tensor.empty` does not."""
        op = defining_op(self.tensor)
        return op is None or op.name in _CHOSEN or self.is_carried

    def overlaps(self, value: ir.Value) -> bool:
        return bool(Destination.of(value).whole == self.whole)

    def build(self) -> ir.Value:
        """It, with the value's type."""
        tensor = self.tensor
        for op in self.reshapes:
            operands = [tensor, *list(op.operands)[1:]]
            tensor = builder.rebuild(op, op.name, [op.result.type], *operands).result
        return tensor


def fresh_destination(value: ir.Value) -> ir.Value:
    """A tensor to overwrite instead of `value`."""
    destination = Destination.of(value)
    return destination.build() if destination.is_carried else empty_like(value)


def in_place_of(old: ir.Value, new: ir.Value) -> ir.Value:
    """`new`, copied to where `old` lay if a loop needs it there."""
    destination = Destination.of(old)
    if not destination.is_carried or Destination.of(new).tensor == destination.tensor:
        return new
    return linalg.copy(new, outs=[destination.build()])
