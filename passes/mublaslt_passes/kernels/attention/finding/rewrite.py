"""Replaces a match by `mublaslt.attention`."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir

from mublaslt_dialect import ops
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import shaped
from mublaslt_passes.ir.traversal import users
from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.elements import ELEMENTS
from mublaslt_passes.kernels.algebra.nodes import ONE, ZERO, Node, ordered
from mublaslt_passes.kernels.attention import views
from mublaslt_passes.kernels.attention.finding.endings import attended
from mublaslt_passes.kernels.attention.finding.ir_writer import IrWriter, leaves_of
from mublaslt_passes.kernels.attention.finding.match import Match
from mublaslt_passes.kernels.attention.finding.products import FLOATS, is_product
from mublaslt_passes.kernels.attention.finding.softmax_form import bare
from mublaslt_passes.kernels.attention.views import axes_in, tensor_of
from mublaslt_passes.kernels.launches import SizeBuilder
from mublaslt_passes.kernels.reading.reader import Reader
from mublaslt_passes.kernels.tensors import Tensor, extents_of


def rewrite(block: Reader, match: Match) -> ir.Operation:
    """The ops between the two products are left unused."""
    assert match.result.op is not None
    with ir.InsertionPoint(match.result.op), match.result.op.location:
        return _Rewriter(block, match).run()


def erase_unused(block: Reader, matches: Sequence[Match]) -> None:
    """Erases the fused ops, and what only they used. Other products and checks stay."""
    fused = {tensor for match in matches for tensor in (*match.between, *match.ending.tensors)}
    sizes = SizeBuilder()
    for position, op, size in block.dims:
        if block.tensors.get(op.operands[0]) in fused:
            with ir.InsertionPoint(op), op.location:
                op.result.replace_all_uses_with(sizes.value(block.sizes.canonical(size, position)))
    kept = {
        tensor.op
        for tensor in block.defined
        if any(n.op == "check" for n in tensor.nodes)
        or (is_product(tensor) and tensor not in fused)
    }
    for op in reversed(block.understood.values()):
        if len(op.results) and not any(map(users, op.results)) and op not in kept:
            op.erase()


class _Rewriter:
    def __init__(self, block: Reader, match: Match) -> None:
        self._block, self._match, self._position = block, match, match.result.position
        self._sizes = SizeBuilder()

    def run(self) -> ir.Operation:
        match, batch = self._match, self._match.batch
        scores = [*batch, match.queries, match.keys]
        narrowest = {self._narrowest(read) for read in (match.query, match.key)}
        factors = narrowest.pop() if len(narrowest) == 1 else "f32"
        values = tensor_of(match.value).element.name
        if match.narrow_values or values not in FLOATS:
            values = self._narrowest(match.value)
        query, permute_query = self._operand(match.query, [*scores[:-1], match.depth], factors)
        key, permute_key = self._operand(match.key, [*batch, match.keys, match.depth], factors)
        value, permute_value = self._operand(match.value, [*batch, match.keys, match.width], values)
        leaves = [n for n in leaves_of(match.score) if n.op not in ("variable", "carried")]
        extras = [self._extra(leaf, scores) for leaf in leaves]

        result, finished = match.result, match.ending.element
        is_final = bare(finished) is attended() and result.element.name in FLOATS
        stored, permute_out = _arranged([*scores[:-1], match.width], match.result_axes)
        element = ir.Type.parse(result.element.name if is_final else "f32")
        out = shaped.empty(self._shape(extents_of(stored)), element)
        op = ops.attention(
            query,
            key,
            value,
            out,
            extras,
            permute_query=permute_query,
            permute_key=permute_key,
            permute_value=permute_value,
            permute_out=permute_out,
            zero_masked_rows=match.zero_masked_rows,
        )
        body = op.regions[0].blocks[0]
        score, *arguments = body.arguments
        known = dict(zip([*scores, *leaves], arguments, strict=True))
        with ir.InsertionPoint(body):
            changed = IrWriter(lambda leaf: known.get(leaf, score)).value(match.score)
            builder.do("mublaslt.yield", changed)
        axes = match.ending.axes
        shape, old = extents_of(axes), result.value
        assert old is not None
        new = self._reshaped(op.result, shape)
        if not is_final:
            sums = Tensor(shape, ELEMENTS["f32"], new).at(axes)[0]
            (finished,) = scalars.rewrite([finished], {attended(): sums})
            new = self._computed(finished, axes, result.element.name)
        result.value = shaped.cast(new, old.type)
        old.replace_all_uses_with(result.value)
        # A later match must not look through it, at the ops that it replaces.
        result.parts, result.reduces = (), None
        return op.operation

    def _size(self, size: Node) -> Node:
        return self._block.sizes.canonical(size, self._position)

    def _narrowest(self, read: Node) -> str:
        names = (tensor_of(n).element.name for n in self._sources(read))
        return ["f32", *(name for name in names if name in FLOATS)][-1]

    def _sources(self, read: Node) -> list[Node]:
        return views.sources_of(self._block, read, self._position)

    def _offset(self, read: Node) -> Node:
        return views.offset_of(self._block, read, self._position)

    def _operand(
        self, read: Node, axes: Sequence[Node], element: str, may_permute: bool = True
    ) -> tuple[ir.Value, list[int] | None]:
        """The earliest tensor that is the operand with its axes regrouped, or else a new one."""
        sources = self._sources(read)
        used = axes_in(self._offset(sources[-1]))
        whole = axes[-2:] if may_permute else ()
        axes = [axis if axis in used or axis in whole else ZERO for axis in axes]
        known = dict.fromkeys(axes_in(read) - set(axes), ZERO)
        for source in reversed(sources):
            tensor = tensor_of(source)
            order = _memory_order(self._offset(source), axes, self._size(tensor.size))
            if order is not None and tensor.element.name == element:
                stored, permutation = _arranged(axes, order)
                if may_permute or permutation is None:
                    assert tensor.value is not None
                    return self._reshaped(tensor.value, extents_of(stored)), permutation
        return self._computed(scalars.rewrite(sources[-1:], known)[0], axes, element), None

    def _extra(self, leaf: Node, axes: Sequence[Node]) -> ir.Value:
        if leaf.op == "read":
            return self._operand(leaf, axes, tensor_of(leaf).element.name, may_permute=False)[0]
        if leaf.op == "gather":
            used = [axis if axis in axes_in(leaf) else ZERO for axis in axes]
            return self._computed(leaf, used, tensor_of(leaf).element.name)
        return self._outside(leaf)

    def _outside(self, leaf: Node) -> ir.Value:
        return leaf.attr[0] if leaf.op == "scalar" else self._sizes.value(self._size(leaf))

    def _shape(self, shape: Sequence[Node]) -> list[builder.Size]:
        return self._sizes.sizes([self._size(size) for size in shape])

    def _reshaped(self, source: ir.Value, shape: Sequence[Node]) -> ir.Value:
        sizes = self._shape(shape)
        of_type = shaped.retyped(source, sizes)
        if of_type == source.type and sum(size < 0 for size in of_type.shape) < 2:
            return source
        return shaped.reshape(source, of_type, sizes)

    def _computed(self, expression: Node, axes: Sequence[Node], element: str) -> ir.Value:
        """A `tensor.generate`, which a kernel can compute on the spot."""
        sizes = self._shape(extents_of(axes))
        of_type = shaped.array_type(sizes, ir.Type.parse(element))
        leaves = ordered([expression], children=lambda n: () if n.op == "variable" else n.args)
        known = {n: self._outside(n) for n in leaves if n.op in ("size", "scalar")}
        op = builder.create(
            "tensor.generate", [of_type], *builder.dynamic_part(of_type, sizes), regions=1
        )
        body = op.regions[0].blocks.append(*[ir.IndexType.get()] * len(axes))
        known.update(zip(axes, body.arguments, strict=True))

        def leaf(value: Node) -> ir.Value:
            if value.op not in ("read", "gather"):
                return known[value]
            source = tensor_of(value).value
            assert source is not None
            places = value.args[1:] if value.op == "read" else value.args
            where = [writer.value(place, ir.IndexType.get()) for place in places]
            return builder.element_at(source, *where)

        writer = IrWriter(leaf)
        with ir.InsertionPoint(body):
            builder.do("tensor.yield", writer.value(expression, of_type.element_type))
        return op.result


def _memory_order(offset: Node, axes: Sequence[Node], size: Node) -> list[Node] | None:
    """The axes from outermost to innermost, if they visit each of `size` elements once."""
    left, stride = [axis for axis in axes if axis is not ZERO], ONE
    order: list[Node] = []
    while left:
        axis = next((each for each in left if views.stride_of(offset, each) is stride), None)
        if axis is None:
            return None
        left.remove(axis)
        order.insert(0, axis)
        stride = indices.times(stride, axis.args[0])
    is_whole = stride is size and indices.linearize(order, extents_of(order)) is offset
    return order if is_whole else None


def _arranged(axes: Sequence[Node], order: Sequence[Node]) -> tuple[list[Node], list[int] | None]:
    """`axes` with those that move put in `order`, and the permutation that undoes that."""
    moving = iter(order)
    stored = [axis if axis is ZERO else next(moving) for axis in axes]
    permutation = [n if axis is ZERO else stored.index(axis) for n, axis in enumerate(axes)]
    return stored, None if permutation == sorted(permutation) else permutation
