"""Attention whose backward pass computes the scores again, for a block of queries at a time."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from mublaslt_mlir.frontends.pytorch.attention import routes
from mublaslt_mlir.frontends.pytorch.attention.written_out import masked, written_out
from mublaslt_mlir.frontends.pytorch.emit.specs import wide


def attention_in_blocks(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, causal: bool, scale: float
) -> Tensor:
    result: Tensor = _InBlocks.apply(query, key, value, mask, causal, scale)  # type: ignore[no-untyped-call]
    return result


class _InBlocks(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *operands: Any) -> Tensor:
        ctx.save_for_backward(*operands[:4])
        ctx.settings = operands[4:]
        # Autograd forbids writing to a view that a function returns.
        return written_out(*operands).clone()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        wanted = ctx.needs_input_grad[3]
        found = _backward(grads[0], *ctx.saved_tensors, *ctx.settings, wanted)
        return *found[:3], found[3] if wanted else None, None, None


@torch.library.custom_op("mublaslt::attention_backward_in_blocks", mutates_args=())
def _backward(
    grad: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    causal: bool,
    scale: float,
    mask_needs_grad: bool,
) -> list[Tensor]:
    """It is an op, and not traced, so that the graph's size does not grow with the sequence."""
    sources = _sources(query, key, value, mask, mask_needs_grad)
    dtype, queries = wide(query.dtype), query.size(-2)
    totals = [x.new_zeros(x.shape, dtype=dtype) for x in sources]
    key, value = key.to(dtype), value.to(dtype)
    scores_of_a_row = math.prod(grad.shape[:-2]) * key.size(-2)
    height = max(1, routes.MOST_SCORES_OF_A_BLOCK // max(1, scores_of_a_row))
    with torch.autocast(query.device.type, enabled=False):
        for first in range(0, queries, height):
            rows = slice(first, first + height)
            block, upstream = (_rows(x, rows).to(dtype) for x in (query, grad))
            hidden = None if mask is None else _rows(mask, rows)
            weights = torch._safe_softmax(masked(block @ key.mT * scale, hidden, causal, first), -1)
            slopes = (upstream @ value.mT).mul_(weights)
            slopes.addcmul_(weights, slopes.sum(-1, keepdim=True), value=-1)
            _accumulate(_rows(totals[0], rows), slopes @ key * scale)
            _accumulate(totals[1], slopes.mT @ block * scale)
            _accumulate(totals[2], weights.mT @ upstream)
            if mask_needs_grad:
                _accumulate(_rows(totals[3], rows), slopes)
    return [total.to(x.dtype) for total, x in zip(totals, sources, strict=True)]


def _sources(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, mask_needs_grad: bool
) -> list[Tensor]:
    return [query, key, value, *([mask] if mask is not None and mask_needs_grad else [])]


def _rows(x: Tensor, rows: slice) -> Tensor:
    """A mask may have one row for all."""
    return x if x.ndim < 2 or x.size(-2) == 1 else x[..., rows, :]


def _accumulate(total: Tensor, term: Tensor) -> None:
    total += term.sum_to_size(total.shape)


@_backward.register_fake
def _backward_shapes(
    grad: Tensor, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, *settings: Any
) -> list[Tensor]:
    return [x.new_empty(x.shape) for x in _sources(query, key, value, mask, settings[-1])]


@register_flop_formula(torch.ops.mublaslt.attention_backward_in_blocks)
def _backward_flops(
    grad: torch.Size, query: torch.Size, key: torch.Size, *_: Any, **__: Any
) -> int:
    return 2 * math.prod(grad[:-1]) * key[-2] * (3 * query[-1] + 2 * grad[-1])
