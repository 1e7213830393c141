"""Checks of the dynamic sizes that ops take on trust.

MLIR leaves a mismatch undefined, and later rewrites assume that there is none, so these go in
before anything else.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from mlir import ir

from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import (
    Size,
    both,
    compare,
    either,
    require,
    require_equal,
    size_of,
    sizes_of,
)
from mublaslt_passes.ir.linalg_view import read_linalg
from mublaslt_passes.ir.products import may_contract
from mublaslt_passes.ir.traversal import defining_op, describe_location, run_passes, walk
from mublaslt_passes.module_pass import ModulePass


class GuardShapes(ModulePass):
    """Adds a `cf.assert` for each dynamic size that an op takes on trust."""

    name = "mublaslt-guard-shapes"

    def run(self, module: ir.Operation) -> None:
        guarded = False
        for op in walk(module):
            guard = _GUARDS.get(op.name) or (_structured if op.name.startswith("linalg.") else None)
            if guard is None or not _is_dynamic(op):
                continue
            with ir.InsertionPoint(op), op.location:
                guard(op, f"{describe_location(op.location)}: {op.name.partition('.')[2]}")
            guarded = True
        if guarded:
            pins = [
                _pin(result) for op in walk(module) if may_contract(op) for result in op.results
            ]
            run_passes(module, "cse", "resolve-ranked-shaped-type-result-dims", "cse")
            for pin in pins:
                pin.erase()
            builder.drop_needless_asserts(module)


def _pin(result: ir.Value) -> ir.Operation:
    """A user that no clean-up removes, so that a dead contraction still gets its record."""
    with ir.InsertionPoint.after(result.owner), result.location:
        return builder.do("bufferization.dealloc_tensor", result)


def _is_dynamic(op: ir.Operation) -> bool:
    types = [value.type for value in (*op.operands, *op.results)]
    return op.name == "tensor.reshape" or any(
        isinstance(t, ir.IndexType) or (isinstance(t, ir.ShapedType) and not t.has_static_shape)
        for t in types
    )


def _checked_product(sizes: Sequence[Size], where: str) -> Size:
    """The product of `sizes`. The call fails if it would wrap, or if one is negative."""
    total: Size = math.prod(size for size in sizes if isinstance(size, int))
    message = f"{where}: the sizes are negative, or too large for 64 bits"
    for size in sizes:
        if not isinstance(size, int):
            require(compare("sge", size, 0), message)
            if isinstance(total, int) and total == 1:
                total = size
                continue
            total, fits = _multiply(total, size)
            require(fits, message)
    return total


def _multiply(left: Size, right: Size) -> tuple[ir.Value, ir.Value]:
    """The signed product, and whether it fits in 64 bits."""
    # Upstream's patterns for this op assert on indices.
    word = ir.IntegerType.get_signless(64)
    operands = [builder.build("arith.index_cast", word, size) for size in (left, right)]
    low, high = builder.create("arith.mulsi_extended", [word, word], *operands).results
    sign = builder.arith("shrsi", low, builder.constant(63, word))
    return builder.as_value(builder.product([left, right])), compare("eq", high, sign)


def _new_tensor(op: ir.Operation, where: str) -> None:
    """A kernel may compute its elements without ever allocating them."""
    result = op.result.type
    dynamic = list(op.operands)[op.name == "tensor.splat" :]
    if isinstance(result, ir.RankedTensorType) and not all(map(_is_a_size, dynamic)):
        _checked_product(builder.mixed_sizes(result.shape, dynamic), where)


def _is_a_size(value: ir.Value) -> bool:
    op = defining_op(value)
    return op is not None and op.name in ("tensor.dim", "memref.dim")


def _collapse(op: ir.Operation, where: str) -> None:
    sizes = sizes_of(op.operands[0])
    for group in builder.reassociation(op):
        if len(group) > 1:
            _checked_product([sizes[axis] for axis in group], where)


def _pad(op: ir.Operation, where: str) -> None:
    lows, highs = builder.size_lists(op, "low", "high")
    for axis, (low, high) in enumerate(zip(lows, highs, strict=True)):
        for amount in (low, high):
            if not isinstance(amount, int):
                # Within these bounds, the sum with a size cannot wrap to a positive number.
                is_small = compare("ult", builder.add(amount, 1 << 61), 1 << 62)
                require(is_small, f"{where}: the padding of axis {axis} is too large")


def _cast(op: ir.Operation, where: str) -> None:
    source, result = op.operands[0], ir.ShapedType(op.result.type)
    if not result.has_rank:
        return
    prefix = f"{where} does not hold"
    if not ir.ShapedType(source.type).has_rank:
        rank = builder.build(op.name.replace("cast", "rank"), ir.IndexType.get(), source)
        require_equal(rank, result.rank, f"{prefix}: the rank must be {result.rank}")
    for axis, size in enumerate(result.shape):
        if not result.is_dynamic_dim(axis):
            message = f"{prefix}: axis {axis} must have size {size}"
            require_equal(size_of(source, axis), size, message)


def _expand(op: ir.Operation, where: str) -> None:
    source, sizes = op.operands[0], builder.expanded_sizes(op)
    for axis, group in enumerate(builder.reassociation(op)):
        message = f"{where}: the new sizes do not multiply to the size of axis {axis}"
        total = _checked_product([sizes[i] for i in group], where)
        require_equal(size_of(source, axis), total, message)


def _reshape(op: ir.Operation, where: str) -> None:
    source, result = op.operands[0], ir.ShapedType(op.result.type)
    if not (result.has_rank and ir.ShapedType(source.type).has_rank):
        return
    if result.has_static_shape and ir.ShapedType(source.type).has_static_shape:
        return
    sizes = builder.reshape_sizes(op)
    for axis, size in enumerate(sizes):
        if result.is_dynamic_dim(axis):
            require(compare("sge", size, 0), f"{where}: axis {axis} has a negative size")
        else:
            fixed = result.shape[axis]
            require_equal(size, fixed, f"{where}: axis {axis} must have size {fixed}")
    message = f"{where}: the new shape holds another number of elements"
    require_equal(builder.product(sizes_of(source)), _checked_product(sizes, where), message)


def _slice(op: ir.Operation, where: str) -> None:
    inserts = op.name == "tensor.insert_slice"
    whole = op.operands[1 if inserts else 0]
    offsets, sizes, strides = builder.size_lists(
        op, "offsets", "sizes", "strides", first=1 + inserts
    )
    for axis, (offset, size, stride) in enumerate(zip(offsets, sizes, strides, strict=True)):
        limit = size_of(whole, axis)
        steps = builder.add(size, -1)
        last = builder.add(offset, builder.product([steps, stride]))
        inside = both(compare("ult", offset, limit), compare("ult", last, limit))
        if not isinstance(stride, int) or (stride != 1 and not isinstance(steps, int)):
            inside = both(inside, _multiply(steps, stride)[1])
        fits = either(compare("eq", size, 0), both(compare("sgt", size, 0), inside))
        require(fits, f"{where}: the slice is out of range on axis {axis}")
    if inserts:
        wanted = [size for size in sizes if not isinstance(size, int)]
        given = builder.dynamic_part(op.operands[0].type, sizes_of(op.operands[0]))
        for found, size in zip(given, wanted, strict=False):
            require_equal(found, size, f"{where}: the source's sizes are not the slice's")


def _concat(op: ir.Operation, where: str) -> None:
    joined = ir.IntegerAttr(op.attributes["dim"]).value
    first, *others = [sizes_of(operand) for operand in op.operands]
    for sizes in others:
        for axis, size in enumerate(sizes):
            if axis != joined:
                require_equal(first[axis], size, f"{where}: sizes disagree on axis {axis}")


def _structured(op: ir.Operation, where: str) -> None:
    if (view := read_linalg(op)) is None:
        return
    extents: dict[int, tuple[Size, str]] = {}
    windows: list[tuple[ir.AffineMap, Size, str]] = []
    for number, axis, loop in view.dimensions:
        size, name = size_of(view.operands[number], axis), f"axis {axis} of operand {number}"
        if loop is None:
            windows.append((view.maps[number].get_submap([axis]), size, name))
            continue
        first, first_name = extents.setdefault(loop, (size, name))
        require_equal(first, size, f"{where}: the sizes of {first_name} and {name} disagree")
    loops = [extents[loop][0] for loop in sorted(extents)]
    for window, size, name in windows:
        if window.n_dims == len(loops):
            _require_window(window, loops, size, f"{where}: {name} is too short")


def _require_window(window: ir.AffineMap, loops: list[Size], size: Size, message: str) -> None:
    last = [builder.add(extent, -1) for extent in loops]
    attribute = ir.AffineMapAttr.get(window)
    index = builder.build("affine.apply", ir.IndexType.get(), *last, map=attribute)
    fits = compare("ult", index, size)
    for extent in loops:
        fits = either(fits, compare("eq", extent, 0))
    require(fits, message)


_GUARDS: dict[str, Callable[[ir.Operation, str], None]] = {
    "tensor.empty": _new_tensor,
    "tensor.splat": _new_tensor,
    "tensor.generate": _new_tensor,
    "tensor.collapse_shape": _collapse,
    "tensor.pad": _pad,
    "tensor.cast": _cast,
    "memref.cast": _cast,
    "tensor.expand_shape": _expand,
    "memref.expand_shape": _expand,
    "tensor.reshape": _reshape,
    "memref.reshape": _reshape,
    "tensor.extract_slice": _slice,
    "tensor.insert_slice": _slice,
    "memref.subview": _slice,
    "tensor.concat": _concat,
}
