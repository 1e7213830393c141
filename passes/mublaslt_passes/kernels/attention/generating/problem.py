"""One `mublaslt.attention`, as the expressions that a kernel is written from."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

from mlir import ir

from mublaslt_dialect.ops import AttentionOp
from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.elements import Element
from mublaslt_passes.kernels.algebra.nodes import (
    AXIS,
    COLUMN,
    ONE,
    ROW,
    STEP,
    ZERO,
    Node,
    float_value,
    node,
    ordered,
)
from mublaslt_passes.kernels.attention import views
from mublaslt_passes.kernels.attention.scores import PLAIN, faint_for, masks_of, raw_score
from mublaslt_passes.kernels.attention.views import tensor_of
from mublaslt_passes.kernels.reading.block import Block
from mublaslt_passes.kernels.reading.body import Body, index_scalar
from mublaslt_passes.kernels.reading.values import Scalar, element_of
from mublaslt_passes.kernels.tensors import Tensor


class Matrix(NamedTuple):
    """An operand's matrix in one entry of the batch. Offsets and strides count elements."""

    buffer: Node
    start: Node
    row_stride: Node
    column_stride: Node
    element: Element

    def offset(self, row: Node, column: Node) -> Node:
        steps = indices.times(row, self.row_stride), indices.times(column, self.column_stride)
        return indices.plus(self.start, indices.plus(*steps))

    def mapped(self, change: Callable[[Node], Node]) -> Matrix:
        buffer, start, row_stride, column_stride = map(change, self[:4])
        return Matrix(buffer, start, row_stride, column_stride, self.element)


@dataclasses.dataclass(frozen=True)
class Attention:
    """`entry`, `row` and `column` are the variables of its expressions."""

    entries: Node
    queries: Node
    keys: Node
    depth: int
    width: int
    query: Matrix
    key: Matrix
    value: Matrix
    out: Matrix
    score: Node
    unmasked: Node
    """The score in a tile where the masks do nothing."""
    faint: float
    zero_masked_rows: bool
    summary: Matrix | None = None
    """What the masks do to each tile, where tiles are skipped."""
    splits: int = 1
    """Above 1, each entry's keys are shared among blocks, and `out` gets their partial sums."""
    words: tuple[Node, ...] = ()

    @property
    def entry(self) -> Node:
        return indices.variable(ROW, self.entries, 1)

    @property
    def row(self) -> Node:
        return indices.variable(ROW, self.queries, 2)

    @property
    def column(self) -> Node:
        return indices.variable(COLUMN, self.keys, 2)

    @property
    def roots(self) -> list[Node]:
        """The output comes last."""
        matrices = (self.query, self.key, self.value, self.summary, self.out)
        places = [n for matrix in matrices if matrix for n in matrix[:4]]
        return [self.entries, self.queries, self.keys, self.score, self.unmasked, *places]

    def gives_zeros(self, total: Node) -> Node:
        """Whether a row's result is 0, and not its sums divided by this total of its weights."""
        if self.zero_masked_rows:
            return scalars.compare("oeq", total, 0.0)
        return scalars.compare("eq", self.keys, 0)

    def mapped(self, change: Callable[[Node], Node]) -> Attention:
        changed: dict[str, object] = {}
        for name, value in vars(self).items():
            if isinstance(value, Matrix | Node):
                changed[name] = value.mapped(change) if isinstance(value, Matrix) else change(value)
        return dataclasses.replace(self, **changed)  # type: ignore[arg-type]


class Reading:
    """The op in terms of `axes`, one for each of the batch's, and then its rows and columns."""

    def __init__(self, block: Block, op: AttentionOp, position: int) -> None:
        self._block, self._position = block, position
        self.conditions: list[tuple[Node, str]] = []
        out, key = self._view(op.out, op.permute_out), self._view(op.key, op.permute_key)
        *batch, queries, width = out
        keys, depth = key[-2:]
        self.axes = [indices.variable(AXIS, n, i) for i, n in enumerate((*batch, queries, keys))]
        *self.batch, self.row, self.column = self.axes
        across = indices.variable(AXIS, depth, -1), indices.variable(AXIS, width, -2)
        given = block.tensor(op.out)
        # On tensors the destination's own expression says nothing about the result.
        self.output = given if given.strides else Tensor(given.shape, given.element, op.out)

        def matrix(name: str, row: Node, column: Node) -> Matrix:
            order = getattr(op, f"permute_{name}")
            value = self.output if name == "out" else block.tensor(getattr(op, name))
            read = self._read(name, value, order, [*self.batch, row, column], len(batch))
            return self._matrix(read, row, column)

        query = matrix("query", self.row, across[0])
        score, faint = self._score(op), faint_for(query.element.name)
        masks = masks_of(score, faint)
        self.effect = as_loads(block, masks.effect, position)
        self.attention = Attention(
            entries=indices.product(batch),
            queries=queries,
            keys=keys,
            depth=depth.attr,
            width=width.attr,
            query=query,
            key=matrix("key", self.column, across[0]),
            value=matrix("value", self.column, across[1]),
            out=matrix("out", self.row, across[1]),
            score=as_loads(block, score, position),
            unmasked=as_loads(block, masks.unmasked, position),
            faint=faint,
            zero_masked_rows=op.zero_masked_rows,
        )

    @property
    def has_masks(self) -> bool:
        return not (self.effect.op == "const" and self.effect.attr == PLAIN)

    def flattened(self, attention: Attention) -> Attention:
        """In terms of its own variables."""
        where = indices.delinearize(attention.entry, [_extent(axis) for axis in self.batch])
        pairs = zip(self.axes, (*where, attention.row, attention.column), strict=True)
        known = {axis: place for axis, place in pairs if axis.depends}
        return attention.mapped(lambda value: scalars.rewrite([value], known)[0])

    def _size(self, size: Node) -> Node:
        return self._block.sizes.canonical(size, self._position)

    def _view(self, operand: ir.Value, order: Sequence[int] | None) -> list[Node]:
        shape = self._block.tensor(operand).shape
        return [self._size(shape[axis]) for axis in order or range(len(shape))]

    def _read(
        self,
        name: str,
        tensor: Tensor,
        order: Sequence[int] | None,
        where: Sequence[Node],
        shared_axes: int,
    ) -> Node:
        assert tensor.value is not None
        places = [ZERO] * len(where)
        for number, axis in enumerate(order or range(len(where))):
            if number < shared_axes and tensor.value.type.shape[axis] == 1:
                continue
            places[axis] = where[number]
            fits = scalars.compare("eq", self._size(tensor.shape[axis]), _extent(where[number]))
            self.conditions.append((fits, f"axis {number} of {name} has the wrong size"))
        return tensor.at(places)[0]

    def _matrix(self, read: Node, row: Node, column: Node) -> Matrix:
        """It reads the earliest tensor in which the rows and columns are evenly spaced."""
        for source in reversed(views.sources_of(self._block, read, self._position)):
            offset = views.offset_of(self._block, source, self._position)
            strides = [views.stride_of(offset, axis) for axis in (row, column)]
            tensor = tensor_of(source)
            if tensor.element == tensor_of(read).element and not any(n.depends for n in strides):
                break
        (start,) = scalars.rewrite([offset], {n: ZERO for n in (row, column) if n.depends})
        return Matrix(
            node("buffer", "ptr", (), tensor), start, strides[0], strides[1], tensor.element
        )

    def _score(self, op: AttentionOp) -> Node:
        arguments = [Scalar(element_of(ir.F32Type.get()), (raw_score(),))]
        arguments += map(index_scalar, self.axes)
        for number, extra in enumerate(op.extras):
            if isinstance(extra.type, ir.ShapedType):
                tensor = self._block.tensor(extra)
                name = f"with operand {number}"
                read = self._read(name, tensor, None, self.axes, len(self.axes))
                earliest = views.sources_of(self._block, read, self._position)[-1]
                arguments.append(Scalar(tensor.element, (earliest,)))
            else:
                arguments.append(self._block.scalar(extra))
        (score,) = Body(self._block, [], is_exact=True).run(op.regions[0], arguments)

        def loosened(value: Node) -> Node:
            """The summary evaluates the masks again, so only they must be rounded in one way."""
            if value.op != "mulf" or not value.depends & STEP:
                return value
            is_unit = value.args[1].op == "const" and value.args[0].op == "call"
            if is_unit and float_value(value.args[1]) == 1:
                return value.args[0]
            return node("mulf", value.type, value.args)

        has_decisions = any(n.op == "cmpf" and n.depends & STEP for n in ordered([score.node]))
        return score.node if has_decisions else scalars.rewrite([score.node], {}, loosened)[0]


def _extent(axis: Node) -> Node:
    return axis.args[0] if axis.depends else ONE


def as_loads(block: Block, expression: Node, position: int) -> Node:
    def load(value: Node) -> Node:
        if value.op == "size":
            return block.sizes.canonical(value, position)
        if value.op != "read":
            return value
        tensor, offset = tensor_of(value), views.offset_of(block, value, position)
        place = node("buffer", "ptr", (), tensor), offset, value.args[0]
        return tensor.element.from_stored(node("load", tensor.element.stored, place))

    return scalars.rewrite([expression], {}, load)[0]


class Plan(NamedTuple):
    """How a target's kernel takes the work apart."""

    step: str
    """The name of its product step."""
    queries: int
    keys: int
    """The sides of a tile of scores."""
    splits: int = 1
