"""Matrix products and convolutions. 16-bit products stay in f32 until their addend is in."""

from __future__ import annotations

from typing import Any

import torch

from mublaslt_mlir.frontends.pytorch.emit.builder import Operand, Value
from mublaslt_mlir.frontends.pytorch.emit.convolution import convolve_channels_last, windows_overlap
from mublaslt_mlir.frontends.pytorch.emit.layout import permute, reshape, resized
from mublaslt_mlir.frontends.pytorch.emit.specs import FP8, Shape, UnsupportedError, product, wide

from .reductions import total
from .table import Call, Kind, is_integral, is_number, rule, scaled


def _product(a: Value, b: Value) -> Value:
    """a @ b for matrices or for stacks of them, in the accumulator's type."""
    if is_integral(a.dtype) or a.dtype != b.dtype:
        raise UnsupportedError(f"it multiplies {a.dtype} by {b.dtype}")
    op = "mm" if len(a.shape) == 2 else "bmm"
    return a.builder.op(op, [a, b], (*a.shape[:-1], b.shape[-1]), wide(a.dtype))


def _plus_addend(product_: Value, addend: Value, beta: Operand, alpha: Operand) -> Value:
    if not isinstance(beta, int | float):
        raise UnsupportedError("its beta is dynamic")
    result = scaled(product_, alpha)
    # With beta = 0 PyTorch does not read the addend, so its NaNs must not spread.
    return result if is_number(beta, 0) else result + scaled(addend.to(result.dtype), beta)


@rule("mm", "bmm", kind=Kind.MATMUL)
def _mm(call: Call, a: Value, b: Value) -> Value:
    return _product(a, b)


@rule("addmm", "baddbmm", kind=Kind.MATMUL)
def _addmm(call: Call, c: Value, a: Value, b: Value, beta: Operand, alpha: Operand) -> Value:
    return _plus_addend(_product(a, b), c, beta, alpha)


@rule("mv", "dot", "vdot", kind=Kind.MATMUL)
def _mv(call: Call, a: Value, x: Value) -> Value:
    matrix = reshape(a, (product(a.shape[:-1]), a.shape[-1]))
    return reshape(_product(matrix, reshape(x, (x.shape[0], 1))), call.shape)


@rule("addmv", kind=Kind.MATMUL)
def _addmv(call: Call, c: Value, a: Value, x: Value, beta: Operand, alpha: Operand) -> Value:
    return _plus_addend(_mv(call, a, x), c, beta, alpha)


@rule("addbmm", kind=Kind.MATMUL)
def _addbmm(call: Call, c: Value, a: Value, b: Value, beta: Operand, alpha: Operand) -> Value:
    depth = product(b.shape[:2])
    left = reshape(permute(a, [1, 0, 2]), (a.shape[1], depth))
    return _plus_addend(_product(left, reshape(b, (depth, b.shape[2]))), c, beta, alpha)


@rule("_int_mm", kind=Kind.MATMUL)
def _int_mm(call: Call, a: Value, b: Value) -> Value:
    if a.dtype != torch.uint8:
        return call.builder.op("_int_mm", [a, b], call.shape, torch.int32)
    # The libraries multiply signed bytes: a @ b = (a - 128) @ b + 128 * (the column sums of b).
    centred = a.apply("bitwise_xor.Tensor", 128).bit_cast(torch.int8)
    return _int_mm(call, centred, b) + total(b.to(torch.int32), [0]) * 128


@rule("_weight_int8pack_mm", kind=Kind.MATMUL)
def _weight_int8pack_mm(call: Call, x: Value, weight: Value, scales: Value) -> Value:
    return _product(x, permute(weight.to(x.dtype), [1, 0])) * scales


def _dequantised(x: Value, scale: Value, vector: Shape) -> Value:
    """As a factor of the operand, a scale goes to the library as it is stored."""
    is_one_number = product(scale.shape) == 1
    if scale.dtype != torch.float32 or not (is_one_number or scale.shape == vector):
        raise UnsupportedError("its scales are by blocks")
    return x.to(torch.float32) * (reshape(scale, ()) if is_one_number else scale)


@rule("_scaled_mm", kind=Kind.MATMUL)
def _scaled_mm(
    call: Call,
    a: Value,
    b: Value,
    scale_a: Value,
    scale_b: Value,
    bias: Value | None,
    scale_result: Value | None = None,
    *_: Any,
) -> Value:
    rows, columns = call.shape
    result = _product(_dequantised(a, scale_a, (rows, 1)), _dequantised(b, scale_b, (1, columns)))
    if bias is not None:
        result += reshape(bias, (columns,))
    if scale_result is not None and call.result.dtype in FP8:
        result *= 1 / reshape(scale_result, ())
    return result


@rule(*["_scaled_mm_v2"] * hasattr(torch.ops.aten, "_scaled_mm_v2"), kind=Kind.MATMUL)
def _scaled_mm_v2(
    call: Call,
    a: Value,
    b: Value,
    scales_a: list[Value],
    recipes_a: list[int],
    swizzles_a: list[int],
    scales_b: list[Value],
    recipes_b: list[int],
    swizzles_b: list[int],
    bias: Value | None,
    dtype: torch.dtype | None,
    contracted: list[int],
    *_: Any,
) -> Value:
    if len(scales_a) + len(scales_b) != 2 or any([*swizzles_a, *swizzles_b]):
        raise UnsupportedError("its scales are by blocks")
    if [axis % 2 for axis in contracted] not in ([], [1, 0]):
        raise UnsupportedError("it sums over other axes than a matrix product does")
    return _scaled_mm(call, a, b, scales_a[0], scales_b[0], bias)


@rule("convolution", kind=Kind.MATMUL)
def _convolution(
    call: Call,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: Any,
    groups: int,
) -> Value:
    spatial = len(x.shape) - 2
    if transposed or groups != 1 or spatial not in (1, 2) or is_integral(x.dtype):
        raise UnsupportedError("it is not a plain 1-D or 2-D convolution")
    if not all(isinstance(size, int) for size in (*x.shape[1:], *weight.shape)):
        raise UnsupportedError("only its batch may be dynamic")
    # One number stands for every axis.
    steps = [values * (spatial // len(values)) for values in (stride, padding, dilation)]
    if (
        spatial == 2
        and windows_overlap(weight.shape[2:], stride)
        and not call.builder.is_whole_model
    ):
        # As a GEMM it copies each pixel once for every window that holds it.
        raise UnsupportedError("its windows overlap, and a direct convolution is faster")
    if call.channels_last:
        result = convolve_channels_last(x, weight, call.shape, *steps)
        return result if bias is None else result + bias
    operands = [x, weight, None, *steps, False, [0] * spatial, 1]
    result = call.builder.op("convolution", operands, call.shape, x.dtype).to(wide(x.dtype))
    if bias is None:
        return result
    return result + reshape(bias, resized((1,) * (spatial + 1), 0, bias.shape[0]))
