"""Views, copies and constants."""

from __future__ import annotations

import functools
from typing import Any

import sympy  # type: ignore[import-untyped]
import torch

from mublaslt_mlir.frontends.pytorch.emit.builder import Operand, Value
from mublaslt_mlir.frontends.pytorch.emit.layout import (
    expand,
    full,
    iota,
    narrow,
    padded,
    positions,
    reshape,
    resized,
)
from mublaslt_mlir.frontends.pytorch.emit.patches import (
    expanded,
    permuted,
    write_selection,
    write_slice,
)
from mublaslt_mlir.frontends.pytorch.emit.specs import (
    Size,
    UnsupportedError,
    product,
    simplified,
)

from .table import Call, Kind, axis_of, is_number, rule, scaled


@rule("view", "_unsafe_view", "unsqueeze", "alias", "detach", kind=Kind.FREE)
@rule("squeeze", "squeeze.dim", "squeeze.dims", kind=Kind.FREE)
def _view(call: Call, x: Value, *_: Any) -> Value:
    return reshape(x, call.shape)


@rule("permute", kind=Kind.FREE)
def _permute(call: Call, x: Value, order: list[int]) -> Value:
    return permuted(x, order)


@rule("t", "transpose.int", kind=Kind.FREE)
def _transpose(call: Call, x: Value, first: int = 0, second: int = -1) -> Value:
    order = list(range(len(x.shape)))
    if order:
        order[first], order[second] = order[second], order[first]
    return permuted(x, order)


@rule("expand", kind=Kind.FREE)
def _expand(call: Call, x: Value, *_: Any) -> Value:
    return expanded(x, call.shape)


def _from_start(index: Size | None, size: Size) -> Size:
    """A Python index, which may count from the end, as an offset."""
    symbolic = sympy.sympify(0 if index is None else index)
    if symbolic.is_nonnegative:
        return simplified(symbolic)
    if symbolic.is_negative:
        return simplified(sympy.Max(size + symbolic, 0))
    raise UnsupportedError("the sign of a dynamic index is not known")


@rule("slice.Tensor", kind=Kind.FREE)
def _slice(call: Call, x: Value, dim: int, start: Size, end: Size, step: int) -> Value:
    axis = axis_of(x, dim)
    if not isinstance(step, int):
        raise UnsupportedError("its step is dynamic")
    return narrow(x, axis, _from_start(start, x.shape[axis]), call.shape[axis], step)


@rule("select.int", kind=Kind.FREE)
def _select(call: Call, x: Value, dim: int, index: Size) -> Value:
    axis = axis_of(x, dim)
    return reshape(narrow(x, axis, _from_start(index, x.shape[axis]), 1), call.shape)


@rule("split.Tensor", "split_with_sizes", kind=Kind.FREE)
@rule("unsafe_split.Tensor", "unsafe_split_with_sizes", kind=Kind.FREE)
def _split(call: Call, x: Value, sizes: Any, dim: int) -> list[Value]:
    axis, start, parts = axis_of(x, dim), 0, []
    for spec in call.results:
        parts.append(narrow(x, axis, start, spec.shape[axis]))
        start = simplified(start + spec.shape[axis])
    return parts


@rule("unbind.int", kind=Kind.FREE)
def _unbind(call: Call, x: Value, dim: int) -> list[Value]:
    return [_select(call, x, dim, index) for index in range(len(call.results))]


@rule("clone", "lift_fresh_copy", "_to_copy")
def _clone(call: Call, x: Value, *_: Any) -> Value:
    return x


@rule("copy")
def _copy(call: Call, destination: Value, source: Value, *_: Any) -> Value:
    return expand(source, call.shape)


@rule("cat")
def _cat(call: Call, parts: list[Value | None], dim: int) -> Value:
    present = [part.to(call.result.dtype) for part in parts if part is not None]
    if len(present) == 1:
        return present[0]
    operands = [present, axis_of(call.result, dim)]
    return call.builder.op("cat", operands, call.shape, call.result.dtype)


@rule("stack")
def _stack(call: Call, parts: list[Value], dim: int) -> Value:
    shape = resized(call.shape, axis_of(call.result, dim), 1)
    return _cat(call, [reshape(part, shape) for part in parts], dim)


@rule("slice_scatter")
def _slice_scatter(
    call: Call, base: Value, part: Value, dim: int, start: Size, end: Size, step: int
) -> Value:
    axis = axis_of(base, dim)
    if not isinstance(step, int):
        raise UnsupportedError("its step is dynamic")
    if part.shape == base.shape:
        return part
    first = _from_start(start, base.shape[axis])
    if call.updates_state:
        return write_slice(base, part, axis, first, step)
    if step != 1:
        part = _spread_over(base, part, axis, first, step)
    last = simplified(first + part.shape[axis])
    after = simplified(base.shape[axis] - last)
    pieces = [
        narrow(base, axis, 0, first) if first != 0 else None,
        part,
        narrow(base, axis, last, after) if after != 0 else None,
    ]
    return _cat(call, pieces, axis)


def _spread_over(base: Value, part: Value, axis: int, first: Size, step: int) -> Value:
    """The range of `base` from `first` on that ends once `part` has filled every `step`th place."""
    count, before, after = part.shape[axis], part.shape[:axis], part.shape[axis + 1 :]
    length = simplified((count - 1) * step + 1)

    def flattened(blocks: Value) -> Value:
        whole = expand(blocks, (*before, count, step, *after))
        return narrow(reshape(whole, (*before, simplified(count * step), *after)), axis, 0, length)

    repeated = reshape(part.to(base.dtype), (*before, count, 1, *after))
    places = positions(base.builder, (*before, count, step, *after), axis + 1)
    is_first = flattened(places).compare("eq", 0)
    return flattened(repeated).where(is_first, narrow(base, axis, first, length))


@rule("select_scatter")
def _select_scatter(call: Call, base: Value, part: Value, dim: int, index: Size) -> Value:
    axis = axis_of(base, dim)
    offset = _from_start(index, base.shape[axis])
    if call.updates_state:
        return write_selection(base, part, axis, offset)
    chosen = positions(call.builder, base.shape, axis).compare("eq", offset)
    return reshape(part.to(base.dtype), resized(base.shape, axis, 1)).where(chosen, base)


@rule("slice_backward")
def _slice_backward(call: Call, grad: Value, sizes: Any, *where: Any) -> Value:
    return _slice_scatter(call, full(call.builder, call.result, 0), grad, *where)


@rule("select_backward")
def _select_backward(call: Call, grad: Value, sizes: Any, dim: int, index: Size) -> Value:
    return _select_scatter(call, full(call.builder, call.result, 0), grad, dim, index)


@rule("constant_pad_nd")
def _pad(call: Call, x: Value, padding: list[Size], fill: Operand) -> Value:
    if not all(isinstance(amount, int) for amount in padding):
        raise UnsupportedError("its padding is dynamic")
    for pair in range(len(padding) // 2):
        axis, amounts = len(x.shape) - 1 - pair, padding[2 * pair : 2 * pair + 2]
        cuts = [max(-amount, 0) for amount in amounts]
        kept = simplified(x.shape[axis] - sum(cuts))
        if min(amounts) < 0 < max(amounts) and not sympy.sympify(kept).is_positive:
            raise UnsupportedError("it may cut off more than there is")
        x = padded(
            narrow(x, axis, cuts[0], kept), axis, max(amounts[0], 0), max(amounts[1], 0), fill
        )
    return x


@rule("flip")
def _flip(call: Call, x: Value, dims: list[int]) -> Value:
    axes = [axis_of(x, dim) for dim in dims if x.shape]
    return call.builder.op("flip", [x, axes], x.shape, x.dtype) if axes else x


@rule("roll")
def _roll(call: Call, x: Value, shifts: list[Size], dims: list[int]) -> Value:
    x = x if dims and x.shape else reshape(x, (product(x.shape),))
    for shift, dim in zip(shifts, dims or [0], strict=True):
        axis = axis_of(x, dim)
        size = x.shape[axis]
        if not (isinstance(shift, int) and isinstance(size, int)):
            raise UnsupportedError("its shift or its axis is dynamic")
        if moved := shift % size:
            parts = [narrow(x, axis, size - moved, moved), narrow(x, axis, 0, size - moved)]
            x = call.builder.op("cat", [parts, axis], x.shape, x.dtype)
    return reshape(x, call.shape)


@rule("repeat")
def _repeat(call: Call, x: Value, counts: list[Size]) -> Value:
    sizes = (1,) * (len(counts) - len(x.shape)) + x.shape
    spread = reshape(x, tuple(size for old in sizes for size in (1, old)))
    tiled = tuple(size for pair in zip(counts, sizes, strict=True) for size in pair)
    return reshape(expand(spread, tiled), call.shape)


def _triangle(keep: str, call: Call, x: Value, diagonal: Size) -> Value:
    rank = len(x.shape)
    row, column = (positions(call.builder, x.shape, axis) for axis in (rank - 2, rank - 1))
    return x.where((column - row).compare(keep, diagonal), 0)


rule("tril")(functools.partial(_triangle, "le"))
rule("triu")(functools.partial(_triangle, "ge"))


@rule("zeros", kind=Kind.FREE)
@rule("zeros_like", "new_zeros")
def _zeros(call: Call, *_: Any) -> Value:
    return full(call.builder, call.result, 0)


@rule("ones", kind=Kind.FREE)
@rule("ones_like", "new_ones")
def _ones(call: Call, *_: Any) -> Value:
    return full(call.builder, call.result, 1)


@rule("scalar_tensor", kind=Kind.FREE)
def _scalar(call: Call, fill: Operand, *_: Any) -> Value:
    return full(call.builder, call.result, fill)


@rule("full", kind=Kind.FREE)
@rule("full_like", "fill.Scalar", "fill.Tensor")
def _full(call: Call, like: Any, fill: Operand, *_: Any) -> Value:
    return full(call.builder, call.result, fill)


@rule("new_full")
def _new_full(call: Call, like: Value, sizes: Any, fill: Operand, *_: Any) -> Value:
    return full(call.builder, call.result, fill)


@rule("arange.start_step", kind=Kind.FREE)
def _arange(call: Call, start: Size, end: Size, step: Size, *_: Any) -> Value:
    if not all(isinstance(bound, int | sympy.Expr) for bound in (start, step)):
        raise UnsupportedError("it counts in floating point")
    steps = scaled(iota(call.builder, call.shape[0]), step)
    return steps if is_number(start, 0) else steps + call.builder.tensor(start, torch.int64)


@rule("arange.start", kind=Kind.FREE)
def _arange_from(call: Call, start: Size, end: Size, *_: Any) -> Value:
    return _arange(call, start, end, 1)


@rule("arange", kind=Kind.FREE)
def _arange_to(call: Call, end: Size, *_: Any) -> Value:
    return _arange(call, 0, end, 1)
