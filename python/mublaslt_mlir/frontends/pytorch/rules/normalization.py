"""Softmax and the norms, with statistics in f32."""

from __future__ import annotations

import math
from typing import Any

import torch

from mublaslt_mlir.frontends.pytorch.emit.builder import Operand, Value
from mublaslt_mlir.frontends.pytorch.emit.layout import permute, reshape, resized
from mublaslt_mlir.frontends.pytorch.emit.specs import Size, UnsupportedError, traced

from .reductions import axes_of, extreme, mean, moments, total
from .table import Call, rule, widen


@rule("_softmax")
def _softmax(call: Call, x: Value, dim: int, *_: Any) -> Value:
    axes, x = axes_of(x, dim), widen(x)
    weights = (x - extreme("max", x, axes)).apply("exp")
    return weights * (1 / total(weights, axes))


@rule("_safe_softmax")
def _safe_softmax(call: Call, x: Value, dim: int, *_: Any) -> Value:
    """A row of -inf gives zeros. The guards work on the statistics, not on each element."""
    axes, x = axes_of(x, dim), call.widened(x)
    peak = extreme("max", x, axes)
    weights = (x - peak.where(peak.compare("ne", -math.inf), 0)).apply("exp")
    weight = total(weights, axes)
    return weights * (1 / weight.where(weight.compare("ne", 0), 1))


def _lies_along(call: Call, dim: int) -> bool:
    """Whether the first operand's elements along `dim` are neighbours in memory."""
    node = call.builder.current
    return node is not None and traced(node.all_input_nodes[0].meta["val"].stride(dim)) == 1


@rule("_log_softmax")
def _log_softmax(call: Call, x: Value, dim: int, *_: Any) -> Value:
    order = list(range(len(x.shape)))
    # Logits that are transposed, to have their classes second, still lie in rows.
    if order and _lies_along(call, dim):
        order[dim], order[-1], dim = order[-1], order[dim], -1
    axes, x = axes_of(x, dim), widen(permute(x, order))
    shifted = x - extreme("max", x, axes)
    return permute(shifted - total(shifted.apply("exp"), axes).apply("log"), order)


@rule("_softmax_backward_data")
def _softmax_backward(call: Call, grad: Value, y: Value, dim: int, *_: Any) -> Value:
    grad, y = widen(grad), widen(y)
    return y * (grad - total(grad * y, axes_of(y, dim)))


@rule("_log_softmax_backward_data")
def _log_softmax_backward(call: Call, grad: Value, y: Value, dim: int, *_: Any) -> Value:
    grad, y = widen(grad), widen(y)
    return grad - y.apply("exp") * total(grad, axes_of(y, dim))


def _trailing_axes(x: Value, normalized_shape: list[Size]) -> list[int]:
    return list(range(len(x.shape) - len(normalized_shape), len(x.shape)))


def _affine(x: Value, weight: Value | None, bias: Value | None) -> Value:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _normalized(x: Value, axes: list[int], eps: Operand) -> tuple[Value, Value, Value]:
    """With the mean and the reciprocal of the deviation."""
    centre, variance = moments(x, axes)
    scale = (variance + eps).apply("rsqrt")
    return (x - centre) * scale, centre, scale


def _through_normalization(grad: Value, normal: Value, scale: Value, axes: list[int]) -> Value:
    return (grad - mean(grad, axes) - normal * mean(grad * normal, axes)) * scale


@rule("native_layer_norm")
def _layer_norm(
    call: Call, x: Value, shape: list[Size], weight: Value | None, bias: Value | None, eps: Operand
) -> tuple[Value, Value, Value]:
    normal, centre, scale = _normalized(widen(x), _trailing_axes(x, shape), eps)
    return _affine(normal, weight, bias), centre, scale


@rule("native_layer_norm_backward")
def _layer_norm_backward(
    call: Call,
    grad: Value,
    x: Value,
    shape: list[Size],
    centre: Value,
    scale: Value,
    weight: Value | None,
    *_: Any,
) -> tuple[Value, Value, Value]:
    axes, grad = _trailing_axes(x, shape), widen(grad)
    normal = (widen(x) - centre) * scale
    grad_x = _through_normalization(_affine(grad, weight, None), normal, scale, axes)
    rows, row_shape = range(axes[0]), x.shape[axes[0] :]
    return (
        grad_x,
        reshape(total(grad * normal, rows), row_shape),
        reshape(total(grad, rows), row_shape),
    )


def _by_groups(x: Value, groups: int, channels: Size, places: Size = 1, batch: Size = 1) -> Value:
    if not (isinstance(groups, int) and isinstance(channels, int)):
        raise UnsupportedError("its channels or groups are dynamic")
    return reshape(widen(x), (batch, groups, channels // groups, places))


@rule("native_group_norm")
def _group_norm(
    call: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    batch: Size,
    channels: Size,
    places: Size,
    groups: int,
    eps: Operand,
) -> tuple[Value, Value, Value]:
    normal, centre, scale = _normalized(_by_groups(x, groups, channels, places, batch), [2, 3], eps)
    weight, bias = (each and _by_groups(each, groups, channels) for each in (weight, bias))
    y = reshape(_affine(normal, weight, bias), x.shape)
    return y, reshape(centre, (batch, groups)), reshape(scale, (batch, groups))


@rule("native_group_norm_backward")
def _group_norm_backward(
    call: Call,
    grad: Value,
    x: Value,
    centre: Value,
    scale: Value,
    weight: Value | None,
    batch: Size,
    channels: Size,
    places: Size,
    groups: int,
    *_: Any,
) -> tuple[Value, Value, Value]:
    grad, grouped = (_by_groups(each, groups, channels, places, batch) for each in (grad, x))
    centre, scale = (reshape(each, (batch, groups, 1, 1)) for each in (centre, scale))
    normal = (grouped - centre) * scale
    weighted = _affine(grad, weight and _by_groups(weight, groups, channels), None)
    return (
        reshape(_through_normalization(weighted, normal, scale, [2, 3]), x.shape),
        reshape(total(grad * normal, [0, 3]), (channels,)),
        reshape(total(grad, [0, 3]), (channels,)),
    )


def _follows_convolution(call: Call) -> bool:
    source = call.builder.current and call.builder.current.args[0]
    return getattr(source, "target", None) is torch.ops.aten.convolution.default


@rule("_native_batch_norm_legit_no_training")
def _batch_norm(
    call: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    centre: Value,
    variance: Value,
    momentum: Any,
    eps: Operand,
) -> tuple[Value]:
    axis = 3 if call.channels_last else 1
    shape = resized((1,) * len(x.shape), axis, x.shape[axis])
    scale = _affine((widen(variance) + eps).apply("rsqrt"), weight, None)
    if _follows_convolution(call):
        # One scale and one shift fit its epilogue. Eager computes this form on the CPU.
        shift = _affine(-widen(centre), scale, bias)
        return (widen(x) * reshape(scale, shape) + reshape(shift, shape),)
    centred = widen(x) - reshape(centre, shape)
    return (_affine(centred, reshape(scale, shape), bias and reshape(bias, shape)),)
