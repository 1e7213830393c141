"""Traces an exported program again, into the functional ops that have rules."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions
from torch.export import ExportedProgram

from mublaslt_mlir.frontends.pytorch.attention.masks import Pattern, pattern_of
from mublaslt_mlir.frontends.pytorch.attention.written_out import repeat_heads, written_out
from mublaslt_mlir.frontends.pytorch.emit.specs import inverse, memory_order
from mublaslt_mlir.frontends.pytorch.exported.pooling import avg_pool2d, max_pool2d
from mublaslt_mlir.frontends.pytorch.rules import RULES
from mublaslt_mlir.frontends.pytorch.tracing.decompositions import DECOMPOSED

aten = torch.ops.aten


def decomposed(program: ExportedProgram, strict: bool) -> ExportedProgram:
    """No op can stay in PyTorch, so any that has no rule is decomposed if it can be."""
    defaults: Any = torch.export.default_decompositions()
    table: dict[Any, Callable[..., Any]] = dict(defaults.items())
    table |= get_decompositions([getattr(aten, n) for n in DECOMPOSED if hasattr(aten, n)])
    table |= {aten.max_pool2d.default: max_pool2d, aten.avg_pool2d.default: avg_pool2d}
    table[aten.scaled_dot_product_attention.default] = functools.partial(_attention, strict=strict)
    table = {op: write for op, write in table.items() if op.__name__ not in RULES}
    table[aten.cumsum.default] = _cumsum
    with warnings.catch_warnings():
        # PyTorch warns of its own use of its pytrees.
        warnings.filterwarnings("ignore", category=FutureWarning)
        traced: ExportedProgram = program.run_decompositions(table)
    return traced


def _cumsum(x: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Any:
    """A masked sum over the whole axis for each element, where the rule for integers refuses."""
    if not (x.is_floating_point() or (dtype and dtype.is_floating_point)):
        return NotImplemented
    x = x.to(dtype or x.dtype)
    if not x.ndim:
        return x.clone()
    places = torch.arange(x.shape[dim], device=x.device)
    terms = torch.where(places <= places.unsqueeze(1), x.movedim(dim, -1).unsqueeze(-2), 0)
    return terms.sum(-1, dtype=x.dtype).movedim(-1, dim).contiguous()


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    strict: bool,
) -> Tensor:
    mask = attn_mask
    if mask is not None and not (strict or is_causal):
        pattern = pattern_of(mask)
        mask, is_causal = mask if pattern is Pattern.OTHER else None, pattern is Pattern.CAUSAL
    if enable_gqa:
        key, value = (repeat_heads(operand, query.size(-3)) for operand in (key, value))
    if scale is None:
        scale = 1 / torch.sym_sqrt(query.size(-1))
    exported = torch.fx.traceback.get_current_meta().get("val")
    result = written_out(query, key, value, mask, is_causal, scale, dropout_p)
    if not isinstance(exported, Tensor) or exported.ndim != result.ndim:
        return result
    # The views that follow were traced for the layout of PyTorch's own kernel.
    order = memory_order(exported)
    return (
        result.permute(order).clone(memory_format=torch.contiguous_format).permute(inverse(order))
    )
