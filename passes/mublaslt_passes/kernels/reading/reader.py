"""Reads a block from first operation to last. It changes no IR."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence, Set

from mlir import ir

from mublaslt_dialect.interfaces import destinations
from mublaslt_passes.ir.traversal import defining_op, users
from mublaslt_passes.kernels.algebra import indices
from mublaslt_passes.kernels.algebra.nodes import Node
from mublaslt_passes.kernels.reading.block import Block
from mublaslt_passes.kernels.reading.body import index_scalar
from mublaslt_passes.kernels.reading.scalar_ops import scalar_op
from mublaslt_passes.kernels.reading.softmax_op import read_softmax
from mublaslt_passes.kernels.reading.structured_ops import read_structured
from mublaslt_passes.kernels.reading.tensor_ops import TENSOR_OPS, read_elementwise
from mublaslt_passes.kernels.reading.updates import as_selected_update, state_of
from mublaslt_passes.kernels.reading.values import Unsupported
from mublaslt_passes.kernels.tensors import NEVER, Tensor

_MOST_DIVISIONS = 2
# Their regions are ordinary code of the function.
_CONTROL_FLOW = ("scf.", "affine.for", "affine.if", "affine.parallel", "memref.alloca_scope")


def _key(op: ir.Operation) -> object:
    """Operations hash by their structure, so the many that are alike would collide."""
    return op.results[0] if len(op.results) else op


def blocks_of(function: ir.Operation) -> Iterator[list[ir.Operation]]:
    """The operations of each block in which a launch may stand."""
    pending = [function]
    while pending:
        for block in [block for region in pending.pop().regions for block in region.blocks]:
            ops = [op.operation for op in block.operations]
            pending += [op for op in ops if op.name.startswith(_CONTROL_FLOW)]
            yield ops


class Reader(Block):
    def __init__(self, ops: Sequence[ir.Operation], strict: bool, decisive: Set[ir.Value]) -> None:
        super().__init__(strict, decisive)
        self.understood: dict[object, ir.Operation] = {}
        # The `tensor.dim`s of tensors that may never exist, with their positions and values.
        self.dims: list[tuple[int, ir.Operation, Node]] = []
        self._others: dict[object, int] = {}
        self.state = state_of(ops[-1]) if ops else {}
        for op in ops:
            self.position += 1
            self.op, count = op, len(self.defined)
            with contextlib.suppress(Unsupported):
                self._read(op)
            if _key(op) not in self.understood:
                self._others[_key(op)] = self.position
                del self.defined[count:]
        self._find_destinations()
        self._find_needs()
        slices = [t for t in self.defined if t.slice_of and not t.stays and t.needed_at < NEVER]
        for tensor in slices:
            if tensor.slice_of and tensor.slice_of.base.needed_at < NEVER:
                tensor.stays, tensor.view_of = True, tensor.slice_of
        if any(tensor.stays for tensor in slices):
            self._find_needs()

    def understands(self, op: ir.Operation) -> bool:
        return _key(op) in self.understood

    def position_of(self, op: ir.Operation) -> int:
        """For an operation that is not understood."""
        return self._others[_key(op)]

    def _read(self, op: ir.Operation) -> None:
        name = op.name
        dialect = name.partition(".")[0]
        types = [result.type for result in op.results]
        on_tensors = bool(types) and isinstance(types[0], ir.RankedTensorType)
        if dialect == "linalg":
            self._bind(read_softmax(self) if name == "linalg.softmax" else read_structured(self))
        elif on_tensors and name in TENSOR_OPS:
            self._bind([TENSOR_OPS[name](self)])
        elif on_tensors and dialect in ("arith", "math") and len(types) == 1:
            self._bind([read_elementwise(self)])
        elif on_tensors and dialect == "mublaslt":
            for result, out in zip(op.results, destinations(op), strict=True):
                self.tensor(result).shape = self.tensor(op.operands[out]).shape
        elif name in ("tensor.dim", "memref.dim"):
            self._dim(op)
        elif name == "cf.assert":
            self._learn(defining_op(op.operands[0]))
        elif name == "tensor.extract":
            self._listed_scalar(op)
        elif dialect in ("arith", "affine") and name != "arith.constant":
            self._size_arithmetic(op)

    def _bind(self, results: Sequence[Tensor]) -> None:
        if self.state and len(results) == 1:
            results = [as_selected_update(self, results[0])]
        for value, tensor in zip(self.op.results, results, strict=True):
            tensor.value = value
            self.tensors[value] = tensor
        self.understood[_key(self.op)] = self.op

    def _dim(self, op: ir.Operation) -> None:
        tensor, axis = self.tensor(op.operands[0]), indices.static(self.scalar(op.operands[1]).node)
        if axis is None or not 0 <= axis < len(tensor.shape):
            return
        self.scalars[op.result] = index_scalar(tensor.shape[axis])
        if tensor.op:
            self.dims.append((self.position, op, tensor.shape[axis]))
            self.understood[_key(op)] = op

    def _learn(self, test: ir.Operation | None) -> None:
        if test is None or test.name != "arith.cmpi":
            return
        a, b = (self.scalar(operand).node for operand in test.operands)
        is_equality = ir.IntegerAttr(test.attributes["predicate"]).value == 0
        if is_equality and indices.is_bounded(a) and indices.is_bounded(b):
            self.sizes.equate(a, b, self.position)

    def _listed_scalar(self, op: ir.Operation) -> None:
        listing = defining_op(op.operands[0])
        if listing is None or listing.name != "tensor.from_elements" or len(op.operands) != 2:
            return
        place = indices.static(self.scalar(op.operands[1]).node)
        if place is not None and 0 <= place < len(listing.operands):
            self.scalars[op.result] = self.scalar(listing.operands[place])

    def _size_arithmetic(self, op: ir.Operation) -> None:
        if len(op.results) != 1 or isinstance(op.result.type, ir.ShapedType):
            return
        result = scalar_op(op, [self.scalar(operand) for operand in op.operands], exact=True)
        if result.node.divisions > _MOST_DIVISIONS:
            return
        if all(n.op in ("const", "scalar") or indices.is_bounded(n) for n in result.parts):
            self.scalars[op.result] = result

    def _find_destinations(self) -> None:
        """The new value of an argument that is in place is computed into it."""
        for argument, result in self.state.items():
            tensor = self.tensors.get(result)
            if tensor and tensor.op and tensor.parts and not (tensor.stays or tensor.slice_of):
                whole = self.tensor(argument)
                shapes = (
                    [self.sizes.canonical(n, tensor.position) for n in t.shape]
                    for t in (tensor, whole)
                )
                if next(shapes) == next(shapes):
                    tensor.destination = whole

    def _find_needs(self) -> None:
        for tensor in reversed(self.defined):
            if tensor.value is not None:
                for user in users(tensor.value):
                    tensor.needed_at = min(tensor.needed_at, self._place(user, tensor))
            if tensor.update and tensor.destination:
                tensor.destination.needed_at = min(tensor.destination.needed_at, tensor.position)
            if tensor.view_of:
                tensor.view_of.needed_at = min(tensor.view_of.needed_at, tensor.needed_at)

    def _place(self, user: ir.Operation | None, tensor: Tensor) -> int:
        """When `user` needs the tensor in memory."""
        while user is not None:
            key = _key(user)
            if key in self.understood:
                # The list of sizes is no source of a reshape, but the op may have to stay.
                is_sizes = user.name == "tensor.reshape" and user.operands[1] == tensor.value
                return tensor.position if is_sizes else NEVER
            if key in self._others:
                return self._others[key]
            user = user.parent
        return self.position + 1
