"""Max pooling, as the greatest of shifted slices, one axis after the other."""

from __future__ import annotations

import functools
import itertools
import math

from mublaslt_mlir.frontends.pytorch.emit.builder import Value
from mublaslt_mlir.frontends.pytorch.emit.layout import narrow, padded
from mublaslt_mlir.frontends.pytorch.emit.specs import UnsupportedError

from .table import Call, is_integral, rule, widen

_LONGEST_WINDOW = 16


@rule("max_pool2d_with_indices")
def _max_pool(
    call: Call,
    x: Value,
    window: list[int],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    _ceil_mode: bool,
) -> tuple[Value]:
    axes = (1, 2) if call.channels_last else (len(x.shape) - 2, len(x.shape) - 1)
    settings = window, stride or window, padding, dilation
    numbers = itertools.chain((x.shape[axis] for axis in axes), *settings)
    if not all(isinstance(number, int) for number in numbers):
        raise UnsupportedError("its height, its width or its window is dynamic")
    if is_integral(x.dtype) or max(window) > _LONGEST_WINDOW:
        raise UnsupportedError(f"it pools integers, or more than {_LONGEST_WINDOW} along an axis")
    for axis, place in zip(axes, (0, -1), strict=True):
        size, step, before, gap = (values[place] for values in settings)
        count = call.shape[axis]
        reach = (count - 1) * step + (size - 1) * gap + 1
        x = padded(x, axis, before, max(reach - before - x.shape[axis], 0), -math.inf)
        parts = [widen(narrow(x, axis, n * gap, count, step)) for n in range(size)]
        x = functools.reduce(lambda a, b: a.map("arith.maximumf", b), parts)
    return (x,)
