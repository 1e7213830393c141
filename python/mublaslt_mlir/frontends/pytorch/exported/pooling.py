"""Pooling as slices and elementwise ops, one axis after the other."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch._meta_registrations import pooling_output_shape

from mublaslt_mlir.frontends.pytorch.emit.specs import wide

aten = torch.ops.aten
_count_steps: Callable[..., int] = pooling_output_shape
_larger: Callable[[int, int], int] = torch.sym_max


class _Window(NamedTuple):
    size: int
    stride: int
    padding: int
    dilation: int
    steps: int


def max_pool2d(
    x: Tensor,
    kernel_size: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    ceil_mode: bool = False,
) -> Tensor:
    lowest = -math.inf if x.is_floating_point() else torch.iinfo(x.dtype).min
    for axis, window in _windows(x, kernel_size, stride, padding, dilation, ceil_mode).items():
        x = _pool(x, axis, window, torch.maximum, lowest)
    return x


def avg_pool2d(
    x: Tensor,
    kernel_size: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    if not x.is_floating_point():
        return NotImplemented  # type: ignore[no-any-return]
    total, counts = x.to(wide(x.dtype)), []
    for axis, window in _windows(x, kernel_size, stride, padding, (1,), ceil_mode).items():
        total = _pool(total, axis, window, torch.add, 0)
        margin = window.padding if count_include_pad else 0
        starts = torch.arange(window.steps, device=x.device) * window.stride - window.padding
        ends = (starts + window.size).clamp(max=x.shape[axis] + margin)
        counts.append(ends - starts.clamp(min=-margin))
    return (total / (divisor_override or counts[0].unsqueeze(1) * counts[1])).to(x.dtype)


def _windows(
    x: Tensor,
    sizes: Sequence[int],
    strides: Sequence[int],
    paddings: Sequence[int],
    dilations: Sequence[int],
    ceil_mode: bool,
) -> dict[int, _Window]:
    windows = {}
    for axis, place in ((-2, 0), (-1, -1)):
        size, stride, padding, dilation = (
            values[place] for values in (sizes, strides or sizes, paddings, dilations)
        )
        steps = _count_steps(x.shape[axis], size, padding, stride, dilation, ceil_mode)
        windows[axis] = _Window(size, stride, padding, dilation, steps)
    return windows


def _pool(
    x: Tensor, axis: int, window: _Window, combine: Callable[[Tensor, Tensor], Tensor], fill: float
) -> Tensor:
    starts = range(0, window.size * window.dilation, window.dilation)
    span = (window.steps - 1) * window.stride + 1
    after = _larger(starts[-1] + span - x.shape[axis] - window.padding, 0)
    padded = aten.constant_pad_nd(x, [0, 0] * (-1 - axis) + [window.padding, after], fill)
    parts: list[Tensor] = [aten.slice(padded, axis, s, s + span, window.stride) for s in starts]
    return functools.reduce(combine, parts)
