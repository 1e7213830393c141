"""Reads the `tensor` dialect, and elementwise operations on whole tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mlir import ir

from mublaslt_passes.ir import builder
from mublaslt_passes.ir.ties import RESHAPES, earlier_states
from mublaslt_passes.ir.traversal import defining_op, users
from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.nodes import ONE, TRUE, ZERO, Node, const
from mublaslt_passes.kernels.reading.block import Block
from mublaslt_passes.kernels.reading.body import Body, choose, index_scalar
from mublaslt_passes.kernels.reading.updates import define_update, read_scatter
from mublaslt_passes.kernels.reading.values import Scalar, Unsupported, element_of
from mublaslt_passes.kernels.tensors import Tensor, axes_of

# Each piece costs every element a test. With more, copying them one by one is faster.
_MOST_PIECES = 8


def _shape_from(block: Block, dynamic: Sequence[ir.Value]) -> list[Node]:
    return [block.size(size) for size in builder.mixed_sizes(block.op.result.type.shape, dynamic)]


def _size_lists(block: Block, *names: str, first: int = 1) -> list[list[Node]]:
    lists = builder.size_lists(block.op, *names, first=first)
    return [[block.size(size) for size in sizes] for sizes in lists]


def _staying(tensor: Tensor, view_of: Tensor | None = None) -> Tensor:
    tensor.stays, tensor.view_of = True, view_of
    return tensor


def _empty(block: Block) -> Tensor:
    element = element_of(block.op.result.type)
    shape = _shape_from(block, list(block.op.operands))
    return _staying(block.define(shape, [const(element.computed, 0)] * element.parts))


def _splat(block: Block) -> Tensor:
    value, *dynamic = block.op.operands
    return block.define(_shape_from(block, dynamic), block.scalar(value).parts)


def _from_elements(block: Block) -> Tensor:
    values = [block.scalar(operand).parts for operand in block.op.operands]
    if not 0 < len(values) <= _MOST_PIECES:
        raise Unsupported
    shape = _shape_from(block, [])
    offset, parts = indices.linearize(axes_of(shape), shape), values[0]
    for position, value in enumerate(values[1:], start=1):
        parts = choose(indices.less(offset, position), parts, value)
    return _staying(block.define(shape, parts))


def _generate(block: Block) -> Tensor:
    shape = _shape_from(block, list(block.op.operands))
    body = Body(block, [])
    (value,) = body.run(block.op.regions[0], [index_scalar(axis) for axis in axes_of(shape)])
    parts = [scalars.after(body.asserts, part) for part in value.parts]
    return block.define(shape, parts, asserts=bool(body.asserts))


def _reshaped(block: Block, source: Tensor, sizes: Sequence[Node]) -> Tensor:
    shape = block.typed_shape(block.op.result, sizes)
    block.require_equal(source.size, indices.product(shape), "the number of elements changes")
    shape = tuple(block.sizes.canonical(size, block.position) for size in shape)
    where = indices.delinearize(indices.linearize(axes_of(shape), shape), block.shape(source))
    return _staying(block.define(shape, source.at(where), [source]), source)


def _collapse(block: Block) -> Tensor:
    source = block.tensor(block.op.operands[0])
    groups = builder.reassociation(block.op)
    return _reshaped(block, source, [indices.product(source.shape[a] for a in g) for g in groups])


def _expand(block: Block) -> Tensor:
    source = block.tensor(block.op.operands[0])
    (sizes,) = _size_lists(block, "output_shape")
    for axis, group in enumerate(builder.reassociation(block.op)):
        whole = indices.product(sizes[inner] for inner in group)
        block.require_equal(source.shape[axis], whole, f"the parts of axis {axis} do not fit it")
    return _reshaped(block, source, sizes)


def _reshape(block: Block) -> Tensor:
    source, result = block.tensor(block.op.operands[0]), block.op.result.type
    if result.has_static_shape:
        return _reshaped(block, source, _shape_from(block, []))
    listing = defining_op(block.op.operands[1])
    if listing is None or listing.name != "tensor.from_elements":
        raise Unsupported
    return _reshaped(block, source, [block.size(size) for size in listing.operands])


def _cast(block: Block) -> Tensor:
    source = block.tensor(block.op.operands[0])
    shape = block.typed_shape(block.op.result, block.shape(source))
    return _staying(block.define(shape, source.at(axes_of(shape)), [source]), source)


def _slice(block: Block, whole: Tensor, first: int) -> list[list[Node]]:
    """The offsets, sizes and strides, which must stay inside `whole`."""
    lists = _size_lists(block, "offsets", "sizes", "strides", first=first)
    for axis, (offset, size, stride, limit) in enumerate(
        zip(*lists, block.shape(whole), strict=True)
    ):
        if offset is ZERO and stride is ONE:
            fits = scalars.compare("sle", size, limit)
        else:
            last = indices.plus(offset, indices.times(indices.minus(size, 1), stride))
            inside = scalars.both(scalars.within(offset, limit), scalars.within(last, limit))
            fits = scalars.either(scalars.compare("eq", size, 0), inside)
        block.require(fits, f"the slice is out of range on axis {axis}")
    return lists


def _kept_axes(block: Block, piece: ir.Value) -> list[int]:
    """Which axes of the slice the piece has. The others have size 1."""
    wanted = list(piece.type.shape)
    kept: list[int] = []
    for axis, size in enumerate(block.op.attributes["static_sizes"]):
        if len(kept) < len(wanted) and size == wanted[len(kept)]:
            kept.append(axis)
        elif size != 1:
            raise Unsupported
    if len(kept) < len(wanted):
        raise Unsupported
    return kept


def _extract_slice(block: Block) -> Tensor:
    source, kept = block.tensor(block.op.operands[0]), _kept_axes(block, block.op.result)
    offsets, sizes, strides = _slice(block, source, first=1)
    shape, where = [sizes[axis] for axis in kept], list(offsets)
    for axis, position in zip(kept, axes_of(shape), strict=True):
        where[axis] = indices.plus(offsets[axis], indices.times(position, strides[axis]))
    result = block.define(shape, source.at(where))
    # A matmul takes any strides, so a slice of what is in memory anyway needs no copy.
    if all(user.name != "func.return" for user in users(block.op.result)):
        result.slice_of = source
    return _staying(result, source) if result.slice_of and not source.base.parts else result


def _insert_slice(block: Block) -> Tensor:
    piece_value, whole_value, *_ = block.op.operands
    piece, whole = block.tensor(piece_value), block.tensor(whole_value)
    owner = whole_value.owner
    is_argument = isinstance(owner, ir.Block) and owner.owner.operation.name == "func.func"
    is_update = block.is_state(whole)
    # Bufferization writes just the slice, in place, where it may.
    if is_update and _is_updated_slice(piece_value):
        raise Unsupported
    is_stored = not whole.base.parts and not is_argument
    if not is_update and (is_stored or _insertions(whole_value) >= _MOST_PIECES):
        raise Unsupported
    kept = _kept_axes(block, piece_value)
    offsets, sizes, strides = _slice(block, whole, first=2)
    for size, axis in zip(piece.shape, kept, strict=True):
        block.require_equal(size, sizes[axis], f"the source does not fit the slice on axis {axis}")
    shape = block.typed_shape(block.op.result, block.shape(whole))
    if is_update:
        axes = axes_of([block.sizes.canonical(size, block.position) for size in sizes])
        place = list(map(indices.plus, offsets, map(indices.times, axes, strides)))
        values = piece.at([axes[axis] for axis in kept])
        return define_update(block, whole, axes, place, values, covers=[piece])
    inside, where = TRUE, []
    for position, offset, size, stride in zip(axes_of(shape), offsets, sizes, strides, strict=True):
        if not indices.is_nonnegative(stride) or stride is ZERO:
            raise Unsupported
        distance = indices.minus(position, offset)
        on_stride = scalars.compare("eq", indices.remainder(distance, stride), 0)
        spanned = scalars.within(distance, indices.times(size, stride))
        inside = scalars.both(inside, spanned, on_stride)
        where.append(indices.quotient(distance, stride))
    inserted = piece.at([where[axis] for axis in kept], inside)
    return block.define(shape, choose(inside, inserted, whole.at(axes_of(shape))), [piece, whole])


def _is_updated_slice(value: ir.Value) -> bool:
    """Whether it is a slice that has been changed where it lies, and need not be put back."""
    is_changed = False
    while (op := defining_op(value)) and not op.name.startswith("linalg."):
        if op.name == "tensor.extract_slice":
            return is_changed
        if not (earlier := earlier_states(value)):
            break
        value, is_changed = earlier[0], is_changed or op.name not in RESHAPES
    return False


def _insertions(value: ir.Value) -> int:
    count, op = 0, defining_op(value)
    while op and op.name == "tensor.insert_slice" and count < _MOST_PIECES:
        count, op = count + 1, defining_op(op.operands[1])
    return count


def _pad(block: Block) -> Tensor:
    source = block.tensor(block.op.operands[0])
    lows, highs = _size_lists(block, "low", "high")
    inner = block.shape(source)
    sizes = list(map(indices.plus, map(indices.plus, lows, inner), highs))
    shape = block.typed_shape(block.op.result, sizes)
    for size in shape:
        block.require(scalars.compare("sge", size, 0), "the padded size is negative")
    where = list(map(indices.minus, axes_of(shape), lows))
    inside = scalars.both(*map(scalars.within, where, inner))
    body = Body(block, [])
    positions = [index_scalar(axis) for axis in axes_of(shape)]
    (padding,) = body.run(block.op.regions[0], positions, scalars.invert(inside))
    chosen = choose(inside, source.at(where, inside), padding.parts)
    parts = [scalars.after(body.asserts, part) for part in chosen]
    return block.define(shape, parts, asserts=bool(body.asserts))


def _concat(block: Block) -> Tensor:
    pieces = [block.tensor(operand) for operand in block.op.operands]
    if len(pieces) > _MOST_PIECES:
        raise Unsupported
    joined = ir.IntegerAttr(block.op.attributes["dim"]).value
    sizes, starts = list(pieces[0].shape), [ZERO]
    for piece in pieces:
        starts.append(indices.plus(starts[-1], piece.shape[joined]))
        for axis, size in enumerate(piece.shape):
            if axis != joined:
                block.require_equal(sizes[axis], size, f"the sizes on axis {axis} disagree")
    sizes[joined] = starts[-1]
    shape = block.typed_shape(block.op.result, sizes)
    parts: tuple[Node, ...] = ()
    for piece, start in zip(pieces, starts, strict=False):
        where = list(axes_of(shape))
        where[joined] = indices.minus(where[joined], start)
        inside = scalars.within(where[joined], piece.shape[joined])
        element = piece.at(where, inside)
        parts = choose(inside, element, parts) if parts else element
    return block.define(shape, parts, pieces)


def read_elementwise(block: Block) -> Tensor:
    values = list(block.op.operands)
    tensors = [block.tensor(value) for value in values if isinstance(value.type, ir.ShapedType)]
    if not tensors:
        raise Unsupported
    for tensor in tensors[1:]:
        for axis, (a, b) in enumerate(zip(tensors[0].shape, tensor.shape, strict=True)):
            block.require_equal(a, b, f"the sizes on axis {axis} disagree")
    shape = block.typed_shape(block.op.result, block.shape(tensors[0]))

    def element(value: ir.Value) -> Scalar:
        if not isinstance(value.type, ir.ShapedType):
            return block.scalar(value)
        return Scalar(block.tensor(value).element, block.tensor(value).at(axes_of(shape)))

    result = block.compute(block.op, [element(value) for value in values])
    return block.define(shape, result.parts, tensors)


TENSOR_OPS: dict[str, Callable[[Block], Tensor]] = {
    "tensor.empty": _empty,
    "tensor.splat": _splat,
    "tensor.from_elements": _from_elements,
    "tensor.generate": _generate,
    "tensor.collapse_shape": _collapse,
    "tensor.expand_shape": _expand,
    "tensor.reshape": _reshape,
    "tensor.cast": _cast,
    "tensor.bitcast": read_elementwise,
    "tensor.extract_slice": _extract_slice,
    "tensor.insert_slice": _insert_slice,
    "tensor.scatter": read_scatter,
    "tensor.pad": _pad,
    "tensor.concat": _concat,
}
