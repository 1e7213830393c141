"""The fake kernel that torch_musa lacks for attention without flash.

Dynamo needs it to trace such an attention with symbolic sizes, before any backend sees the graph.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

_library: Any = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]


def register() -> None:
    packet = getattr(torch.ops.aten, "_scaled_dot_product_attention_math_musa", None)
    if packet and not packet.default.has_kernel_for_dispatch_key(torch._C.DispatchKey.Meta):
        _library.impl(packet.default, _math_attention, "Meta")


def _math_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _mask: Tensor | None = None,
    dropout: float = 0.0,
    *_options: Any,
    **_keywords: Any,
) -> tuple[Tensor, Tensor, Tensor]:
    """The result, the weights and dropout's mask."""
    rows = query.shape[:-1]
    weights = query.new_empty((*rows, key.size(-2)))
    kept = query.new_empty(weights.shape if dropout else (0,), dtype=torch.bool)
    return query.new_empty((*rows, value.size(-1))), weights, kept
