"""Sums and extremes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from mublaslt_mlir.frontends.pytorch.emit.builder import Value
from mublaslt_mlir.frontends.pytorch.emit.layout import positions, reshape, resized
from mublaslt_mlir.frontends.pytorch.emit.specs import (
    SIGNED,
    Shape,
    Size,
    Spec,
    UnsupportedError,
    product,
    wide,
)

from .table import Call, axis_of, rule, widen


def axes_of(x: Value, dims: Sequence[int] | int | None) -> list[int]:
    """The axes that a reduction's `dim` argument names; none stands for all."""
    named = [dims] if isinstance(dims, int) else dims
    if not named or not x.shape:
        return list(range(len(x.shape)))
    return sorted(axis_of(x, dim) for dim in named)


def kept_shape(x: Value, axes: Sequence[int]) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))


def count(x: Value, axes: Sequence[int]) -> Size:
    return product(x.shape[axis] for axis in axes)


def total(x: Value, axes: Sequence[int]) -> Value:
    """The sum over `axes`, which stay as unit axes."""
    if count(x, axes) == 1:
        return x
    operands = [x, list(axes), True, None]
    return x.builder.op("sum.dim_IntList", operands, kept_shape(x, axes), x.dtype)


def mean(x: Value, axes: Sequence[int]) -> Value:
    return total(x, axes) / x.builder.tensor(count(x, axes), x.dtype)


def moments(x: Value, axes: Sequence[int], guess: Value | None = None) -> tuple[Value, Value]:
    """The mean and the variance, by the corrected two-pass algorithm.

    The second pass also measures the rounding error of the first one's `guess` at the mean. That
    error would otherwise pass for a deviation, which is all there is in a row of equal numbers.
    """
    guess = guess or mean(x, axes)
    centred = x - guess
    error = mean(centred, axes)
    variance = mean(centred * centred, axes) - error * error
    return guess + error, x.builder.tensor(0, x.dtype).where(variance.compare("lt", 0), variance)


def extreme(op: str, x: Value, axes: Sequence[int]) -> Value:
    """The "max" or "min" over `axes`, which stay as unit axes."""
    if x.dtype in SIGNED and x.dtype != torch.uint64:
        return extreme(op, x.to(torch.int32 if x.dtype.itemsize < 4 else torch.int64), axes).to(
            x.dtype
        )
    for axis in reversed(axes):
        shape = resized(x.shape, axis, 1)
        specs = [Spec(shape, x.dtype), Spec(shape, torch.int64)]
        x = x.builder.results(f"{op}.dim", [x, axis, True], specs)
    return x


def _accumulated(call: Call, x: Value) -> Value:
    if call.result.dtype == torch.bool:
        raise UnsupportedError("it does arithmetic on booleans")
    return x.to(call.result.dtype).to(wide(call.result.dtype))


def _rules_for(reduce: Callable[[Value, list[int]], Value], *, whole: str, by_dims: str) -> None:
    @rule(by_dims)
    def over_dims(call: Call, x: Value, dims: list[int] | None, *_: Any) -> Value:
        return reshape(reduce(_accumulated(call, x), axes_of(x, dims)), call.shape)

    rule(whole)(lambda call, x, *_: over_dims(call, x, None))


_rules_for(total, whole="sum", by_dims="sum.dim_IntList")
_rules_for(mean, whole="mean", by_dims="mean.dim")
_rules_for(functools.partial(extreme, "max"), whole="max", by_dims="amax")
_rules_for(functools.partial(extreme, "min"), whole="min", by_dims="amin")


def _hits(call: Call, flags: Value, dim: int | None) -> Value:
    return reshape(total(flags.to(torch.int64), axes_of(flags, dim)), call.shape)


@rule("any", "any.dim")
def _any(call: Call, x: Value, dim: int | None = None, *_: Any) -> Value:
    return _hits(call, x.to(torch.bool), dim).compare("ne", 0)


@rule("all", "all.dim")
def _all(call: Call, x: Value, dim: int | None = None, *_: Any) -> Value:
    misses = x.to(torch.bool).apply("bitwise_xor.Tensor", True)
    return _hits(call, misses, dim).compare("eq", 0)


def _factor_towards_one(size: Value) -> Value:
    """A power of two that brings `size` near enough to 1 to be squared and summed."""
    exponent = math.frexp(torch.finfo(size.dtype).max)[1]
    factor = size.builder.tensor(1, size.dtype)
    for step in (2.0 ** (exponent // 2), 2.0 ** (exponent // 4)):
        so_far = size * factor
        raised = (factor * step).where(so_far.compare("lt", 1 / step), factor)
        factor = (factor * (1 / step)).where(so_far.compare("gt", step), raised)
    return factor


def _scaled_variance(x: Value, dims: list[int] | None, correction: Any) -> tuple[Value, Value]:
    """The variance of `x` times a factor, and that factor. Eager has the range of f64 instead."""
    if correction not in (None, 0, 1):
        raise UnsupportedError("its correction is neither 0 nor 1")
    axes, x = axes_of(x, dims), widen(x)
    low, high = extreme("min", x, axes), extreme("max", x, axes)
    factor = _factor_towards_one(high.where(high.compare("gt", -low), -low))
    x = x * factor
    # A row of equal numbers has a variance of exactly 0.
    guess = (high * factor).where(low.compare("eq", high), mean(x, axes))
    variance = moments(x, axes, guess)[1]
    if correction != 0:
        terms = count(x, axes)
        variance = variance * (x.builder.tensor(terms, x.dtype) / (terms - 1))
    return variance, factor


@rule("var.correction")
def _var(call: Call, x: Value, dims: list[int] | None, correction: Any, *_: Any) -> Value:
    variance, factor = _scaled_variance(x, dims, correction)
    return reshape(variance / factor / factor, call.shape)


@rule("std.correction")
def _std(call: Call, x: Value, dims: list[int] | None, correction: Any, *_: Any) -> Value:
    variance, factor = _scaled_variance(x, dims, correction)
    return reshape(variance.apply("sqrt") / factor, call.shape)


@rule("linalg_vector_norm")
def _norm(call: Call, x: Value, order: float, dims: list[int] | None, *_: Any) -> Value:
    if order != 2:
        raise UnsupportedError("it is not the Euclidean norm")
    axes, x = axes_of(x, dims), _accumulated(call, x)
    if count(x, axes) == 1:
        return reshape(x.apply("abs"), call.shape)
    return reshape(total(x * x, axes).apply("sqrt"), call.shape)


@rule("logsumexp")
def _logsumexp(call: Call, x: Value, dims: list[int], *_: Any) -> Value:
    axes, x = axes_of(x, dims), _accumulated(call, x)
    peak = extreme("max", x, axes)
    shift = peak.where(peak.apply("abs").compare("ne", math.inf), 0)
    return reshape(total((x - shift).apply("exp"), axes).apply("log") + shift, call.shape)


def _located_extreme(
    op: str, call: Call, x: Value, dim: int | None, *_: Any
) -> tuple[Value, Value]:
    """The extreme along an axis, and where it first occurs. A NaN beats every number."""
    if x.dtype == torch.bool:
        raise UnsupportedError("it does arithmetic on booleans")
    if dim is None or not x.shape:
        x, dim = reshape(x, (product(x.shape),)), 0
    axis, x = axis_of(x, dim), widen(x)
    best = extreme(op, x, [axis])
    is_best = x.compare("eq", best).apply("bitwise_or.Tensor", x.compare("ne", x))
    places = positions(call.builder, x.shape, axis).where(is_best, x.shape[axis])
    return reshape(best, call.shape), reshape(extreme("min", places, [axis]), call.shape)


def _place_of_extreme(op: str, call: Call, *arguments: Any) -> Value:
    return _located_extreme(op, call, *arguments)[1]


for _op in ("max", "min"):
    rule(f"{_op}.dim")(functools.partial(_located_extreme, _op))
    rule(f"arg{_op}")(functools.partial(_place_of_extreme, _op))
