"""Convolutions. torch-mlir has no op for one whose images have their channels last."""

from __future__ import annotations

from mublaslt_mlir.frontends.pytorch.emit.builder import Value
from mublaslt_mlir.frontends.pytorch.emit.generic import from_builtin, to_builtin
from mublaslt_mlir.frontends.pytorch.emit.layout import full, padded, reshape, to_channels_last
from mublaslt_mlir.frontends.pytorch.emit.specs import Shape, Spec, wide


def windows_overlap(window: Shape, stride: list[int]) -> bool:
    """Of a 2-D convolution. One stride stands for both axes."""
    return any(window[axis] > stride[axis] for axis in (0, -1))


def convolve_channels_last(
    x: Value, weight: Value, shape: Shape, stride: list[int], padding: list[int], gaps: list[int]
) -> Value:
    """`weight` has PyTorch's order of axes. The result is in the accumulator's type."""
    if len(shape) == 3:
        # A sequence is an image of one row.
        x = reshape(x, (x.shape[0], 1, *x.shape[1:]))
        weight = reshape(weight, (*weight.shape[:2], 1, weight.shape[2]))
        row, steps_2d = (shape[0], 1, *shape[1:]), ([1, *stride], [0, *padding], [1, *gaps])
        return reshape(convolve_channels_last(x, weight, row, *steps_2d), shape)
    builder, spec = x.builder, Spec(shape, wide(x.dtype))
    for axis, amount in enumerate(padding, 1):
        x = padded(x, axis, amount, amount, 0)
    values = x, to_channels_last(weight), full(builder, spec, 0)
    images, filters, zeros = (to_builtin(builder.emit, value) for value in values)
    steps = f"strides = dense<{stride}> : tensor<2xi64>, dilations = dense<{gaps}> : tensor<2xi64>"
    sums = builder.emit(
        f"linalg.conv_2d_nhwc_fhwc {{{steps}}}"
        f" ins({images}, {filters} : {x.builtin_type}, {values[1].builtin_type})"
        f" outs({zeros} : {spec.builtin_type}) -> {spec.builtin_type}"
    )
    return Value(spec.shape, spec.dtype, from_builtin(builder.emit, sums, spec), builder)
