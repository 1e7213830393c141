"""Attention as two matmuls and a softmax, which `--mublaslt-fuse-attention` joins again.

PyTorch's own way of writing it out scales both operands and multiplies in f32.
"""

from __future__ import annotations

import math
from typing import Any

import torch

from mublaslt_mlir.frontends.pytorch.emit.specs import wide


def written_out(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: torch.Tensor | None,
    causal: bool,
    scale: float,
    dropout: float = 0.0,
) -> torch.Tensor:
    weights = torch._safe_softmax(masked(scaled_scores(query, key, scale), mask, causal), -1)
    if dropout:
        weights = torch.dropout(weights, dropout, True)
    return weights.to(value.dtype) @ value


def default_scale(query: torch.Tensor) -> float:
    return 1 / math.sqrt(int(query.size(-1)))


def scaled_scores(query: torch.Tensor, key: torch.Tensor, scale: float) -> torch.Tensor:
    """In f32 for 16-bit operands, as the fused kernels have them."""
    if wide(query.dtype) == query.dtype:
        return query @ key.mT * scale
    scores: torch.Tensor = _WideScores.apply(query, key)  # type: ignore[no-untyped-call]
    return scores * scale


def repeat_heads(operand: torch.Tensor, heads: int) -> torch.Tensor:
    *batch, groups, length, width = operand.shape
    spread = operand.unsqueeze(-3).expand(*batch, groups, heads // groups, length, width)
    return spread.flatten(-4, -3)


def masked(
    scores: torch.Tensor, mask: torch.Tensor | None, causal: bool, first_row: int = 0
) -> torch.Tensor:
    if causal:
        height, width = scores.shape[-2:]
        rows = torch.arange(first_row, first_row + height, device=scores.device)
        columns = torch.arange(width, device=scores.device)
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
