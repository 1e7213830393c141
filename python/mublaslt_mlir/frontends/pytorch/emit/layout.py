"""Reshapes, permutations, broadcasts and slices of values."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence

import torch

from mublaslt_mlir.frontends.pytorch.emit.builder import Builder, Operand, Value
from mublaslt_mlir.frontends.pytorch.emit.generic import from_builtin, to_builtin
from mublaslt_mlir.frontends.pytorch.emit.specs import (
    Shape,
    Size,
    Spec,
    UnsupportedError,
    broadcast_shape,
    inverse,
    product,
    simplified,
)

Groups = list[list[int]]
# This takes the axes N, C, H, W to N, H, W, C.
CHANNELS_LAST = [0, 2, 3, 1]


def reshape(value: Value, shape: Shape) -> Value:
    """A `tensor.collapse_shape` and a `tensor.expand_shape`, written out.

    torch-mlir's own lowering of `aten.view` guesses how dynamic axes pair up, and a wrong guess
    reads the wrong elements without an error. The symbolic sizes leave nothing to guess.
    """
    if value.shape == shape:
        return value
    builder = value.builder
    merged, split = _pair_axes(value.shape, shape)
    middle = tuple(product(value.shape[axis] for axis in group) for group in merged)
    source, between, result = (Spec(sizes, value.dtype) for sizes in (value.shape, middle, shape))
    name = to_builtin(builder.emit, value)
    if len(middle) < len(value.shape):
        types = f"{source.builtin_type} into {between.builtin_type}"
        name = builder.emit(f"tensor.collapse_shape {name} {merged} : {types}")
    if len(middle) < len(shape):
        sizes = ", ".join(as_index(builder, size) for size in shape)
        types = f"{between.builtin_type} into {result.builtin_type}"
        name = builder.emit(f"tensor.expand_shape {name} {split} output_shape [{sizes}] : {types}")
    return Value(shape, value.dtype, from_builtin(builder.emit, name, result), builder)


def as_index(builder: Builder, size: Size) -> str:
    if isinstance(size, int):
        return str(size)
    integer = builder.emit(f"torch_c.to_i64 {builder.integer(size)}")
    return builder.emit(f"arith.index_cast {integer} : i64 to index")


def _pair_axes(before: Shape, after: Shape) -> tuple[Groups, Groups]:
    """Cuts both shapes into the most runs of axes that have equal products."""
    if not before or not after:
        return [], []
    if isinstance(product(before), int) != isinstance(product(after), int):
        raise UnsupportedError("it reshapes between static and dynamic sizes")
    ends = [(0, 0)]
    for i in range(1, len(before)):
        for j in range(ends[-1][1] + 1, len(after)):
            heads, tails = (before[:i], after[:j]), (before[i:], after[j:])
            if all(product(left) == product(right) for left, right in (heads, tails)):
                ends.append((i, j))
                break
    ends.append((len(before), len(after)))
    runs = list(itertools.pairwise(ends))
    return (
        [list(range(start[0], end[0])) for start, end in runs],
        [list(range(start[1], end[1])) for start, end in runs],
    )


def permute(value: Value, order: Sequence[int]) -> Value:
    axes = [axis % len(value.shape) for axis in order]
    if axes == sorted(axes):
        return value
    shape = tuple(value.shape[axis] for axis in axes)
    return value.builder.op("permute", [value, axes], shape, value.dtype)


def channels_last_order(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def to_channels_last(value: Value, rank: int = 4) -> Value:
    """An operand that broadcasts to an image, for that image as N, H, W, C, or as N, W, C."""
    if not value.shape:
        return value
    known = value.builder.channels_last.get(value.name)
    if known is not None and len(known.shape) == rank:
        return dataclasses.replace(known, dtype=value.dtype)
    image = reshape(value, (1,) * (rank - len(value.shape)) + value.shape)
    order = channels_last_order(rank)
    if image.shape[1] == 1 or all(size == 1 for size in image.shape[2:]):
        return reshape(image, tuple(image.shape[axis] for axis in order))
    return permute(image, order)


def from_channels_last(value: Value) -> Value:
    """`to_channels_last` takes the result back to `value` itself."""
    image = permute(value, inverse(channels_last_order(len(value.shape))))
    value.builder.channels_last[image.name] = value
    return image


def expand(value: Value, shape: Shape) -> Value:
    if broadcast_shape(value.shape, shape) != shape:
        raise UnsupportedError("dynamic sizes are not known to be equal")
    if product(value.shape) == product(shape):
        return reshape(value, shape)
    # -1 keeps an axis, so that torch-mlir need not compare dynamic sizes.
    padded = [None] * (len(shape) - len(value.shape)) + list(value.shape)
    sizes = [-1 if old == new else new for old, new in zip(padded, shape, strict=True)]
    return value.builder.op("broadcast_to", [value, sizes], shape, value.dtype)


def full(builder: Builder, spec: Spec, fill: Operand) -> Value:
    return expand(builder.tensor(fill, spec.dtype), spec.shape)


def narrow(value: Value, axis: int, start: Size, length: Size, step: int = 1) -> Value:
    """`length` elements along an axis, from a `start` that is not negative."""
    shape = resized(value.shape, axis, length)
    if shape == value.shape:
        return value
    end = simplified(start + (length - 1) * step + 1)
    return value.builder.op("slice.Tensor", [value, axis, start, end, step], shape, value.dtype)


def padded(value: Value, axis: int, before: int, after: int, fill: Operand) -> Value:
    if not before and not after:
        return value
    first, last = (
        [full(value.builder, Spec(resized(value.shape, axis, n), value.dtype), fill)] if n else []
        for n in (before, after)
    )
    shape = resized(value.shape, axis, simplified(value.shape[axis] + before + after))
    return value.builder.op("cat", [[*first, value, *last], axis], shape, value.dtype)


def resized(shape: Shape, axis: int, size: Size) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def iota(builder: Builder, size: Size) -> Value:
    operands = [0, size, 1, torch.int64, None, None, None]
    return builder.op("arange.start_step", operands, (size,), torch.int64)


def positions(builder: Builder, shape: Shape, axis: int) -> Value:
    """Each element's index along `axis`, in a tensor that broadcasts to `shape`."""
    return reshape(iota(builder, shape[axis]), resized((1,) * len(shape), axis, shape[axis]))


def conform(value: Value, spec: Spec) -> Value:
    """A rule's result, with the type that PyTorch traced."""
    value = value.to(spec.dtype)
    if value.torch_type != spec.torch_type:
        raise UnsupportedError(f"its result would be {value.shape}, not {spec.shape}")
    return dataclasses.replace(value, shape=spec.shape)
