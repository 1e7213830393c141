"""Recognises mask tensors that a flag can stand for.

`transformers` passes `is_causal`, or no mask, in eager. When it is compiled it builds the same
mask from ranges, which would keep attention off its fastest kernels.
"""

from __future__ import annotations

import enum

import torch
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.fx import Node
from torch.fx.experimental import proxy_tensor

from mublaslt_mlir.frontends.pytorch.graph.constants import constant_value
from mublaslt_mlir.frontends.pytorch.graph.eager_semantics import plain_eager

# Compiling holds a few tensors of the mask's size.
MOST_INSPECTED_ELEMENTS = 2**28
# No finite score of any use makes up for this addend.
_HIDDEN = -1e30
_META_KEY = "mublaslt_mask"


class Pattern(enum.Enum):
    FULL = enum.auto()
    CAUSAL = enum.auto()
    OTHER = enum.auto()


def pattern_of(mask: torch.Tensor) -> Pattern:
    """That of a mask being traced. It is OTHER unless it is the same on every call."""
    node = _node_of(mask)
    if node is None:
        return Pattern.OTHER
    if _META_KEY not in node.meta:
        value = constant_value(node, MOST_INSPECTED_ELEMENTS)
        with plain_eager():
            node.meta[_META_KEY] = Pattern.OTHER if value is None else _pattern(value)
    pattern: Pattern = node.meta[_META_KEY]
    return pattern


def _node_of(tensor: torch.Tensor) -> Node | None:
    mode = proxy_tensor.get_proxy_mode()
    if mode is None or not isinstance(tensor, FunctionalTensor) or tensor.requires_grad:
        return None
    slot = proxy_tensor.get_proxy_slot(tensor.from_functional(), mode.tracer, None)
    return None if slot is None else slot.proxy.node


def _pattern(mask: torch.Tensor) -> Pattern:
    is_bool = mask.dtype == torch.bool
    seen = mask if is_bool else mask == 0
    if seen.all():
        return Pattern.FULL
    # A triangle that is broadcast along an axis of the scores is no longer one.
    if mask.ndim < 2 or 1 in mask.shape[-2:]:
        return Pattern.OTHER
    is_additive = is_bool or bool((seen | (mask.float() <= _HIDDEN)).all())
    triangle = seen.new_ones(seen.shape[-2:]).tril_().expand_as(seen)
    return Pattern.CAUSAL if is_additive and torch.equal(seen, triangle) else Pattern.OTHER
