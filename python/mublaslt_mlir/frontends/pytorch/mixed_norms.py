"""Norms of 16-bit data with f32 parameters, as autocast makes them on the CPU.

PyTorch's kernels keep their statistics in f32, but are traced as keeping them in 16 bits. A pass
that is compiled could then not follow one that is not. On f32 data the two agree.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

_NORMS = ("native_layer_norm", "native_group_norm")


def widened_norms() -> dict[Any, Callable[..., Any]]:
    """Decompositions, for AOTAutograd."""
    ops = [getattr(torch.ops.aten, n + end).default for n in _NORMS for end in ("", "_backward")]
    return {op: functools.partial(_in_f32, op) for op in ops}


def _in_f32(op: Callable[..., Any], data: torch.Tensor, *others: Any) -> Any:
    has_f32 = any(getattr(each, "dtype", None) == torch.float32 for each in others)
    if not (has_f32 and data.is_cpu and data.element_size() == 2):
        return NotImplemented
    wide = (each.float() if isinstance(each, torch.Tensor) else each for each in (data, *others))
    first, *rest = op(*wide)
    return None if first is None else first.to(data.dtype), *rest
