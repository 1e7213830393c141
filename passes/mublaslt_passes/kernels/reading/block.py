"""What is known about the values of one block, as its operations are read in order."""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Set

from mlir import ir

from mublaslt_passes.ir.traversal import defining_op, describe_location
from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.nodes import TRUE, Node, node
from mublaslt_passes.kernels.reading.scalar_ops import scalar_op
from mublaslt_passes.kernels.reading.sizes import Requirement, Sizes
from mublaslt_passes.kernels.reading.values import Scalar, Unsupported, constant, element_of
from mublaslt_passes.kernels.tensors import MOST_WORDS, Tensor, axes_of


class Block:
    """A `size` or `scalar` node's attr is its value, and then an axis or a complex part."""

    op: ir.Operation  # The one being read.
    keeps_rows_whole = False  # Whether every reduction is read as one along a whole row.

    def __init__(self, strict: bool, decisive: Set[ir.Value]) -> None:
        self.strict = strict
        self._decisive = decisive
        self.position = 0
        self.sizes = Sizes()
        self.requirements: list[Requirement] = []
        self.tensors: dict[ir.Value, Tensor] = {}
        self.defined: list[Tensor] = []
        # Each op on memrefs, as the tensors it computes and the memrefs they go to.
        self.updates: list[list[tuple[Tensor, Tensor]]] = []
        self.scalars: dict[ir.Value, Scalar] = {}
        # The arguments that are updated in place, and the new value of each if it is known.
        self.state: dict[ir.Value, ir.Value | None] = {}
        self._as_sizes: dict[Node, Node] = {}

    def is_decisive(self, op: ir.Operation) -> bool:
        return bool(self._decisive) and any(result in self._decisive for result in op.results)

    def is_exact(self, op: ir.Operation) -> bool:
        """Whether the op's results must be rounded to their types."""
        return self.strict or self.is_decisive(op)

    def compute(self, op: ir.Operation, operands: Sequence[Scalar], exact: bool = False) -> Scalar:
        """A scalar operation, or what an elementwise one does to each element."""
        if not (exact or self.is_decisive(op)):
            return scalar_op(op, operands, self.strict)
        element, parts = scalar_op(op, operands, exact=True)
        return Scalar(element, scalars.exactly(parts, (n for x in operands for n in x.parts)))

    def message(self, problem: str) -> str:
        return f"{describe_location(self.op.location)}: {self.op.name}: {problem}"

    def require(self, condition: Node, problem: str) -> None:
        if condition is not TRUE:
            message = self.message(problem)
            self.requirements.append(Requirement(self.position, self.op, condition, message))

    def require_equal(self, a: Node, b: Node, problem: str) -> None:
        if a is not b:
            self.require(self.sizes.equate(a, b, self.position), problem)

    def scalar(self, value: ir.Value) -> Scalar:
        found = self.scalars.get(value)
        if found is None:
            if isinstance(value.type, ir.ShapedType):
                raise Unsupported
            element = element_of(value.type)
            parts = constant(defining_op(value), element) or tuple(
                element.from_stored(node("scalar", element.stored, (), (value, part)))
                for part in range(element.parts)
            )
            found = self.scalars[value] = Scalar(element, parts)
        size = self._as_sizes.get(found.node)
        return Scalar(found.element, (size,)) if size else found

    def size(self, given: int | ir.Value) -> Node:
        """An integer that has to be a size or an offset, and so must not be negative."""
        if isinstance(given, int):
            return indices.index(given)
        size = scalars.cast("extsi", self.scalar(given).node, "i64")
        self.require(scalars.compare("sge", size, 0), "a size or an offset is negative")
        if indices.is_bounded(size):
            return size
        result = self._as_sizes[size] = node("size", "i64", (), (given, None))
        return result

    def shape(self, tensor: Tensor) -> tuple[Node, ...]:
        return tuple(self.sizes.canonical(size, self.position) for size in tensor.shape)

    def typed_shape(self, value: ir.Value, sizes: Sequence[Node]) -> tuple[Node, ...]:
        """`sizes`, which must agree with the static sizes of the value's type."""
        shape = list(sizes)
        for axis, fixed in enumerate(value.type.shape):
            if fixed >= 0:
                shape[axis] = indices.index(fixed)
                self.require_equal(sizes[axis], shape[axis], f"axis {axis} must have size {fixed}")
        return tuple(shape)

    def tensor(self, value: ir.Value) -> Tensor:
        found = self.tensors.get(value)
        if found is None:
            found = self.tensors[value] = self._given(value)
        return found

    def _given(self, value: ir.Value) -> Tensor:
        type = value.type
        if not isinstance(type, ir.RankedTensorType | ir.MemRefType):
            raise Unsupported
        shape = tuple(
            indices.index(size) if size >= 0 else node("size", "i64", (), (value, axis))
            for axis, size in enumerate(type.shape)
        )
        tensor = Tensor(shape, element_of(type), value)
        if isinstance(type, ir.MemRefType):
            tensor.strides = _strides(value, shape)
        elif splat := constant(defining_op(value), tensor.element):
            tensor.axes, tensor.parts, tensor.stays = axes_of(shape), splat, True
        return tensor

    def is_state(self, tensor: Tensor) -> bool:
        """Whether it lies in memory that may be written."""
        return bool(tensor.storage.update) or tensor.storage.value in self.state

    def add(self, tensor: Tensor) -> Tensor:
        """Records a tensor that the current operation computes."""
        if len(tensor.operands) >= MOST_WORDS - 2:
            raise Unsupported
        self.position += 1
        tensor.op, tensor.position = self.op, self.position
        self.defined.append(tensor)
        return tensor

    def define(
        self,
        shape: Sequence[Node],
        parts: Sequence[Node],
        covers: Iterable[Tensor] = (),
        asserts: bool = False,
    ) -> Tensor:
        """Records the current operation's one result, in terms of `axes_of(shape)`."""
        element = element_of(self.op.result.type)
        tensor = Tensor(tuple(shape), element, axes=axes_of(shape), parts=tuple(parts))
        tensor.covers, tensor.asserts = frozenset(covers), asserts
        return self.add(tensor)


def _strides(memref: ir.Value, shape: Sequence[Node]) -> tuple[Node, ...]:
    layout = memref.type.layout
    if isinstance(layout, ir.StridedLayoutAttr):
        unknown = ir.ShapedType.get_dynamic_stride_or_offset()
        return tuple(
            node("stride", "i64", (), (memref, axis)) if step == unknown else indices.index(step)
            for axis, step in enumerate(layout.strides)
        )
    if memref.type.affine_map != ir.AffineMap.get_identity(len(shape)):
        raise Unsupported
    return tuple(indices.product(shape[axis + 1 :]) for axis in range(len(shape)))
