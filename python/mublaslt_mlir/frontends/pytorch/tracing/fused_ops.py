"""Replaces PyTorch's fused transformer ops, which hide their matmuls, in a graph of Dynamo's."""

from __future__ import annotations

import functools
import math
import types
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.nn import functional
from torch.utils._pytree import tree_leaves

from mublaslt_mlir.frontends.pytorch.attention.sdpa import attention
from mublaslt_mlir.frontends.pytorch.attention.written_out import default_scale, scaled_scores
from mublaslt_mlir.frontends.pytorch.emit.specs import memory_order

_PADDING_MASK = 1


def expand_fused_ops(module: GraphModule, strict: bool) -> None:
    for each in module.modules():
        if isinstance(each, GraphModule) and sum(_expand(n, strict) for n in each.graph.nodes):
            each.recompile()


def _expand(node: Node, strict: bool) -> bool:
    replacement = next((new for old, new in _REPLACEMENTS if node.target is old), None)
    if replacement is None:
        return False
    example = tree_leaves(node.meta.get("example_value"))[0]
    # A subclass, such as a sharded or a nested tensor, has its own rule for the op.
    if not isinstance(example, torch._subclasses.FakeTensor):
        return False
    # PyTorch has its own answers, or errors, for empty tensors and for integers.
    operands = [each.meta.get("example_value") for each in node.all_input_nodes]
    if any(map(_is_empty, operands)) or not all(map(_is_float, node.args[:3])):
        return False
    node.target, node.kwargs = replacement, {**node.kwargs, "strict": strict}
    if replacement is attention:
        node.kwargs = {**node.kwargs, "dtype": example.dtype, "order": memory_order(example)}
    return True


def _is_empty(value: object) -> bool:
    return isinstance(value, Tensor) and any(type(n) is int and n == 0 for n in value.shape)


def _is_float(operand: object) -> bool:
    value = operand.meta.get("example_value") if isinstance(operand, Node) else None
    return not isinstance(value, Tensor) or value.is_floating_point()


def multi_head_attention_forward(*args: Any, strict: bool, **kwargs: Any) -> Any:
    """PyTorch's function, with our attention in it. Dynamo does not look inside."""
    original = functional.multi_head_attention_forward
    names = {
        **original.__globals__,
        "scaled_dot_product_attention": functools.partial(attention, strict=strict),
        # Tracing's modes would hand the call back to the original.
        "has_torch_function": lambda _: False,
    }
    copy = types.FunctionType(original.__code__, names, argdefs=original.__defaults__)
    copy.__kwdefaults__ = original.__kwdefaults__
    return copy(*args, **kwargs)


def multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim: int,
    num_head: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    proj_weight: Tensor,
    proj_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
    *,
    strict: bool,
) -> tuple[Tensor, Tensor | None]:
    """What nn.MultiheadAttention calls for inference. The mask is nonzero where it hides."""
    projections = zip((query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True)
    query, key, value = (
        torch.unflatten(functional.linear(*each), -1, (num_head, -1)).transpose(1, 2)
        for each in projections
    )

    def projected(mixed: Tensor) -> Tensor:
        return functional.linear(mixed.transpose(1, 2).flatten(2), proj_weight, proj_bias)

    # With a mask, a row that sees nothing gives NaN here, and zeros there.
    if mask is None and not need_weights:
        return projected(attention(query, key, value, strict=strict)), None
    scores = scaled_scores(query, key, default_scale(query))
    if mask is not None:
        hidden = mask[:, None, None] if mask_type == _PADDING_MASK and mask.ndim == 2 else mask
        scores = scores.masked_fill(hidden.bool(), -math.inf)
    weights = scores.softmax(-1).to(value.dtype)
    result = projected(weights @ value)
    if not need_weights:
        return result, None
    return result, weights.mean(1) if average_attn_weights else weights


def encoder_layer(
    src: Tensor,
    embed_dim: int,
    num_heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    proj_weight: Tensor,
    proj_bias: Tensor,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    norm_weight_1: Tensor,
    norm_bias_1: Tensor,
    norm_weight_2: Tensor,
    norm_bias_2: Tensor,
    ffn_weight_1: Tensor,
    ffn_bias_1: Tensor,
    ffn_weight_2: Tensor,
    ffn_bias_2: Tensor,
    mask: Tensor | None = None,
    mask_type: int | None = None,
    *,
    strict: bool,
) -> Tensor:
    """What nn.TransformerEncoderLayer calls for inference."""

    def attend(x: Tensor) -> Tensor:
        weights = qkv_weight, qkv_bias, proj_weight, proj_bias
        return multi_head_attention(
            x, x, x, embed_dim, num_heads, *weights, mask, False, mask_type=mask_type, strict=strict
        )[0]

    def feed_forward(x: Tensor) -> Tensor:
        hidden = functional.linear(x, ffn_weight_1, ffn_bias_1)
        hidden = functional.gelu(hidden) if use_gelu else hidden.relu()
        return functional.linear(hidden, ffn_weight_2, ffn_bias_2)

    x = src
    for block, weight, bias in (
        (attend, norm_weight_1, norm_bias_1),
        (feed_forward, norm_weight_2, norm_bias_2),
    ):
        norm = (embed_dim,), weight, bias, eps
        if norm_first:
            x = _with_residual(block(functional.layer_norm(x, *norm)), x)
        else:
            x = functional.layer_norm(_with_residual(block(x), x), *norm)
    return x


def _with_residual(update: Tensor, residual: Tensor) -> Tensor:
    """PyTorch adds in place, so under autocast the sum has the update's narrow type."""
    return (residual + update).to(update.dtype)


_REPLACEMENTS: tuple[tuple[Any, Any], ...] = (
    (functional.scaled_dot_product_attention, attention),
    (torch.ops.aten.scaled_dot_product_attention, attention),
    (torch.ops.aten.scaled_dot_product_attention.default, attention),
    (functional.multi_head_attention_forward, multi_head_attention_forward),
    (torch._native_multi_head_attention, multi_head_attention),
    (torch._transformer_encoder_layer_fwd, encoder_layer),
)
