"""What is traced in the place of `scaled_dot_product_attention`, before autograd sees it."""

from __future__ import annotations

import torch
from torch.nn import functional

from mublaslt_mlir.frontends.pytorch.attention.blocks import attention_in_blocks
from mublaslt_mlir.frontends.pytorch.attention.masks import Pattern, pattern_of
from mublaslt_mlir.frontends.pytorch.attention.routes import Route, problem_of, route_of
from mublaslt_mlir.frontends.pytorch.attention.written_out import (
    default_scale,
    repeat_heads,
    written_out,
)
from mublaslt_mlir.frontends.pytorch.emit.specs import inverse


def attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    strict: bool,
    dtype: torch.dtype | None = None,
    order: list[int] | None = None,
) -> torch.Tensor:
    """`dtype` and `order` are the type and the layout that PyTorch's own result would have."""
    dtype, mask = dtype or query.dtype, attn_mask
    # Without its mask, dropout might go to another kernel, with other draws.
    if mask is not None and not (strict or dropout_p or is_causal):
        pattern = pattern_of(mask)
        mask, is_causal = mask if pattern is Pattern.OTHER else None, pattern is Pattern.CAUSAL
    if mask is not None and _is_autocast(mask):
        mask = mask.to(dtype)
    with torch.autocast(query.device.type, enabled=False):
        query, key, value = (operand.to(dtype) for operand in (query, key, value))
        _make_heads_static(query, key, value, enable_gqa)
        operands = query, key, value, mask, dropout_p, is_causal
        is_transformed = torch._C._are_functorch_transforms_active()
        route = (
            Route.REGION if is_transformed else route_of(problem_of(*operands, enable_gqa, strict))
        )
        if route is Route.PYTORCH:
            result = functional.scaled_dot_product_attention(
                *operands, scale=scale, enable_gqa=enable_gqa
            )
        else:
            scale = default_scale(query) if scale is None else scale
            if enable_gqa:
                key, value = (repeat_heads(operand, query.size(-3)) for operand in (key, value))
            if route is Route.BLOCKS:
                result = attention_in_blocks(query, key, value, mask, is_causal, scale)
            else:
                result = written_out(query, key, value, mask, is_causal, scale, dropout_p)
    return result if order is None else result.permute(order).contiguous().permute(inverse(order))


def _is_autocast(operand: torch.Tensor) -> bool:
    eligible = operand.is_floating_point() and operand.dtype != torch.float64
    return eligible and torch.is_autocast_enabled(operand.device.type)


def _make_heads_static(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, grouped: bool
) -> None:
    """Their widths and groups are constants of a model, even where Dynamo calls them dynamic."""
    for operand in (query, key, value):
        for axis in (-1, -3) if grouped else (-1,):
            int(operand.size(axis))
