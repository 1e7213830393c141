"""Losses and their gradients."""

from __future__ import annotations

import torch

from mublaslt_mlir.frontends.pytorch.emit.builder import Operand, Value
from mublaslt_mlir.frontends.pytorch.emit.gather import check_early, unchecked_gather
from mublaslt_mlir.frontends.pytorch.emit.layout import expand, positions, reshape, resized
from mublaslt_mlir.frontends.pytorch.emit.specs import UnsupportedError, product

from .activations import log_logistic
from .reductions import axes_of, mean, total
from .table import Call, is_integral, rule, widen

_NO_REDUCTION, _MEAN, _SUM = 0, 1, 2


def _reduced(losses: Value, reduction: int) -> Value:
    if reduction == _NO_REDUCTION:
        return losses
    reduce = mean if reduction == _MEAN else total
    return reshape(reduce(losses, axes_of(losses, None)), ())


def _gradient(slope: Value, grad: Value, reduction: int) -> Value:
    scaled = slope * grad
    return scaled / product(slope.shape) if reduction == _MEAN else scaled


@rule("mse_loss")
def _mse_loss(call: Call, x: Value, target: Value, reduction: int) -> Value:
    error = call.widened(x) - call.widened(target)
    return _reduced(error * error, reduction)


@rule("mse_loss_backward")
def _mse_loss_backward(call: Call, grad: Value, x: Value, target: Value, reduction: int) -> Value:
    return _gradient((call.widened(x) - call.widened(target)) * 2, call.widened(grad), reduction)


@rule("huber_loss")
def _huber_loss(call: Call, x: Value, target: Value, reduction: int, delta: Operand) -> Value:
    size = (call.widened(x) - call.widened(target)).apply("abs")
    linear = (size - call.widened(delta) * 0.5) * delta
    return _reduced((size * size * 0.5).where(size.compare("lt", delta), linear), reduction)


@rule("huber_loss_backward")
def _huber_loss_backward(
    call: Call, grad: Value, x: Value, target: Value, reduction: int, delta: Operand
) -> Value:
    error, limit = call.widened(x) - call.widened(target), call.widened(delta)
    below = (-limit).where(error.compare("lt", -limit), error)
    return _gradient(limit.where(error.compare("gt", limit), below), call.widened(grad), reduction)


def _positive(beta: Operand) -> Operand:
    if not isinstance(beta, int | float) or beta <= 0:
        raise UnsupportedError("its beta is dynamic or zero")
    return beta


@rule("smooth_l1_loss")
def _smooth_l1_loss(call: Call, x: Value, target: Value, reduction: int, beta: Operand) -> Value:
    return _huber_loss(call, x, target, reduction, _positive(beta)) / beta


@rule("smooth_l1_loss_backward")
def _smooth_l1_loss_backward(
    call: Call, grad: Value, x: Value, target: Value, reduction: int, beta: Operand
) -> Value:
    return _huber_loss_backward(call, grad, x, target, reduction, _positive(beta)) / beta


@rule("binary_cross_entropy_with_logits")
def _binary_cross_entropy(
    call: Call,
    x: Value,
    target: Value,
    weight: Value | None,
    positive_weight: Value | None,
    reduction: int,
) -> Value:
    x, target = call.widened(x), call.widened(target)
    likelihood = log_logistic(x)
    if positive_weight is not None:
        likelihood = likelihood * ((call.widened(positive_weight) - 1) * target + 1)
    losses = (1 - target) * x - likelihood
    return _reduced(losses if weight is None else losses * weight, reduction)


def _classes(x: Value, target: Value, ignored: int) -> tuple[Value, Value]:
    """The target with a unit axis for the classes, and whether each of its elements counts."""
    if len(x.shape) < 2 or not is_integral(target.dtype):
        raise UnsupportedError("it has no batch axis")
    column = reshape(target.to(torch.int64), resized(x.shape, 1, 1))
    return column, column.compare("ne", ignored)


def _picked(x: Value, column: Value, counted: Value) -> Value:
    labels = column.where(counted, 0)
    # A loss comes last, so a check in its own kernel would make the call wait for everything.
    check_early(labels, x.shape[1])
    return widen(unchecked_gather(x, 1, labels))


def _class_weights(weight: Value, x: Value, column: Value, counted: Value) -> Value:
    by_class = reshape(weight, resized((1,) * len(x.shape), 1, x.shape[1]))
    return _picked(expand(by_class, x.shape), column, counted)


@rule("nll_loss_forward", "nll_loss2d_forward")
def _nll_loss(
    call: Call, x: Value, target: Value, weight: Value | None, reduction: int, ignored: int
) -> tuple[Value, Value]:
    column, counted = _classes(x, target, ignored)
    losses = -_picked(x, column, counted)
    shares = counted.to(losses.dtype)
    if weight is not None:
        shares = _class_weights(weight, x, column, counted).where(counted, 0)
        losses = losses * shares
    losses = losses.where(counted, 0)
    if reduction == _NO_REDUCTION:
        return reshape(losses, call.shape), call.builder.tensor(0, x.dtype)
    loss, rows = (_reduced(each, _SUM) for each in (losses, shares))
    return loss / rows if reduction == _MEAN else loss, rows


@rule("nll_loss_backward", "nll_loss2d_backward")
def _nll_loss_backward(
    call: Call,
    grad: Value,
    x: Value,
    target: Value,
    weight: Value | None,
    reduction: int,
    ignored: int,
    rows: Value,
) -> Value:
    column, counted = _classes(x, target, ignored)
    slope = -widen(reshape(grad, column.shape) if reduction == _NO_REDUCTION else grad)
    if reduction == _MEAN:
        slope = slope / rows
    if weight is not None:
        slope = slope * _class_weights(weight, x, column, counted)
    chosen = positions(call.builder, x.shape, 1).compare("eq", column)
    return slope.where(counted, 0).where(chosen, 0)
