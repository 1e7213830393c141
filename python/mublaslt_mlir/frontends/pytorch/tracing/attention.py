"""Scaled dot-product attention as two matmuls and a softmax, on every device.

It is replaced before autograd sees it. PyTorch would pick a fused kernel of the device's, which
cannot be imported, or a fallback that scales both operands and multiplies in f32.
"""

from __future__ import annotations

import math
from typing import Any

import torch

from mublaslt_mlir.frontends.pytorch.emit.specs import inverse, wide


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
    dtype: torch.dtype,
    order: list[int],
) -> torch.Tensor:
    """`dtype` and `order` are the type and the layout that PyTorch's own result would have."""
    if attn_mask is not None and _is_autocast(attn_mask):
        attn_mask = attn_mask.to(dtype)
    with torch.autocast(query.device.type, enabled=False):
        query, key, value = (operand.to(dtype) for operand in (query, key, value))
        if enable_gqa:
            key, value = (_repeat_heads(operand, query.size(-3)) for operand in (key, value))
        scores = _masked(scaled_scores(query, key, scale), attn_mask, is_causal)
        weights = torch._safe_softmax(scores, -1)
        result = torch.dropout(weights, dropout_p, True).to(dtype) @ value
    return result.permute(order).contiguous().permute(inverse(order))


def _is_autocast(operand: torch.Tensor) -> bool:
    eligible = operand.is_floating_point() and operand.dtype != torch.float64
    return eligible and torch.is_autocast_enabled(operand.device.type)


def scaled_scores(query: torch.Tensor, key: torch.Tensor, scale: float | None) -> torch.Tensor:
    """In f32 for 16-bit operands, as the fused kernels have them."""
    # The width of a head is a constant of the model, even where Dynamo calls it dynamic.
    factor = 1 / math.sqrt(int(query.size(-1))) if scale is None else scale
    if wide(query.dtype) == query.dtype:
        return query @ key.mT * factor
    scores: torch.Tensor = _WideScores.apply(query, key)  # type: ignore[no-untyped-call]
    return scores * factor


def _repeat_heads(operand: torch.Tensor, heads: int) -> torch.Tensor:
    *batch, groups, length, width = operand.shape
    spread = operand.unsqueeze(-3).expand(*batch, groups, heads // groups, length, width)
    return spread.flatten(-4, -3)


def _masked(scores: torch.Tensor, mask: torch.Tensor | None, causal: bool) -> torch.Tensor:
    if causal:
        rows, columns = (torch.arange(size, device=scores.device) for size in scores.shape[-2:])
        scores = torch.where(columns <= rows[:, None], scores, -math.inf)
    if mask is None:
        return scores
    return torch.where(mask, scores, -math.inf) if mask.dtype == torch.bool else scores + mask


class _WideScores(torch.autograd.Function):
    """16-bit `query @ key.mT` with an f32 result, whose gradients are 16-bit products too."""

    generate_vmap_rule = True

    @staticmethod
    def forward(query: torch.Tensor, key: torch.Tensor) -> torch.Tensor:
        with torch.autocast(query.device.type, enabled=False):
            return query.float() @ key.float().mT

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(*inputs)

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor) -> torch.Tensor:
        query, key = ctx.saved_tensors
        return _WideScores.forward(tangents[0], key) + _WideScores.forward(query, tangents[1])

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        query, key = ctx.saved_tensors
        grad = grads[0].to(query.dtype)
        return (grad @ key).sum_to_size(query.shape), (grad.mT @ query).sum_to_size(key.shape)
