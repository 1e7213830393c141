"""AOTAutograd's table of decompositions, through which a trace gets eager's strides and types.

A result is corrected as it is traced, so that the ops after it, `reshape` and `contiguous` among
them, are traced as eager would run them.
"""

from __future__ import annotations

import functools
import operator
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeGuard

import torch
from torch._decomp import decomposition_table, get_decompositions, meta_table
from torch._higher_order_ops.out_dtype import out_dtype, out_dtype_dense
from torch._ops import OpOverload
from torch.fx.experimental import proxy_tensor
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from mublaslt_mlir.frontends.pytorch.emit.specs import inverse, is_dense, packed_strides, traced
from mublaslt_mlir.frontends.pytorch.graph.eager_semantics import (
    StandIn,
    eager_refusal,
    eager_results,
)
from mublaslt_mlir.frontends.pytorch.rules import RULES, Kind

DECOMPOSED = (
    "_fused_rms_norm",
    "_fused_rms_norm_backward",
    "addcdiv",
    "addcmul",
    "addr",
    "hardsigmoid",
    "hardsigmoid_backward",
    "hardswish",
    "hardswish_backward",
    "hardtanh_backward",
    "glu",
    "glu_backward",
    "lerp",
)
"""Ops with no rule of their own, which PyTorch can write in terms of ops that have one."""

_UNREPEATABLE = {
    torch.Tag.nondeterministic_seeded,
    torch.Tag.data_dependent_output,
    torch.Tag.dynamic_output_shape,
}

_MAY_BE_ZERO = "index", "indices", "mask", "target"

_inside = threading.local()


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    aten = torch.ops.aten
    packets = [getattr(aten, name) for name in DECOMPOSED if hasattr(aten, name)]
    written_out: dict[Any, Callable[..., Any]] = get_decompositions(packets)
    claimed = [operator.attrgetter(name)(aten) for name in RULES]
    # PyTorch traces the ops of these two tables with imitations.
    guessed = filter(_may_be_rehearsed, {*decomposition_table, *meta_table, *claimed})
    return {
        **{op: functools.partial(_trace, op) for op in guessed},
        **{op: functools.partial(_decompose, op, write) for op, write in written_out.items()},
        out_dtype: _out_dtype,
    }


def _out_dtype(op: OpOverload, dtype: torch.dtype, *args: Any) -> Any:
    """torchao writes its int8 products so. On the CPU, `_int_mm` gives the same values."""
    types = [getattr(each, "dtype", None) for each in args]
    is_bytes = (op, dtype, types) == (torch.ops.aten.mm.default, torch.int32, [torch.int8] * 2)
    if is_bytes and eager_refusal(torch.ops.aten._int_mm.default, args, {}) is None:
        return torch._int_mm(*args)
    return out_dtype_dense(op, dtype, *args)


def _may_be_rehearsed(op: object) -> TypeGuard[OpOverload]:
    if not isinstance(op, OpOverload) or op.namespace != "aten" or "assert" in op.__name__:
        return False
    rule = RULES.get(op.__name__)
    aliases = op.is_view or op._schema.is_mutable or (rule and rule.kind is Kind.FREE)
    return not aliases and _UNREPEATABLE.isdisjoint(op.tags)


def _trace(op: OpOverload, *args: Any, **kwargs: Any) -> Any:
    claimed = op.__name__ in RULES
    if getattr(_inside, "op", None) is op or not (claimed or _is_in_doubt(op, args, kwargs)):
        return NotImplemented
    _inside.op = op
    try:
        result = op(*args, **kwargs)
    finally:
        _inside.op = None
    return _conformed(result, eager_results(op, args, kwargs, result, shrink=claimed), _relabel)


def _is_in_doubt(op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether an op that stays in PyTorch is worth a run at full size, and safe on zeros."""
    names = (each.name for each in op._schema.arguments)
    operands = {**dict(zip(names, args, strict=False)), **kwargs}
    tensors = _tensors(operands)
    if any(x.layout != torch.strided or x.is_nested for x in tensors):
        return False
    # Some kernels trust their integers to be pivots, offsets or a workspace.
    trusted = _tensors([value for name, value in operands.items() if name not in _MAY_BE_ZERO])
    if torch.Tag.core not in op.tags and not all(x.is_floating_point() for x in trusted):
        return False
    narrow = any(x.is_floating_point() and x.element_size() < 4 for x in tensors)
    return narrow or not all(map(_is_row_major, tensors))


def _tensors(values: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def _is_row_major(tensor: torch.Tensor) -> bool:
    shape, strides = (list(map(traced, sizes)) for sizes in (tensor.shape, tensor.stride()))
    return strides == packed_strides(shape, range(tensor.ndim))


def _decompose(op: OpOverload, write: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if eager_refusal(op, args, kwargs) is not None:
        return NotImplemented
    result = write(*args, **kwargs)
    if result is NotImplemented:
        return result
    return _conformed(result, eager_results(op, args, kwargs, result, shrink=True), _copy)


def _conformed(
    result: Any,
    real: tuple[StandIn | None, ...],
    correct: Callable[[torch.Tensor, StandIn], torch.Tensor],
) -> Any:
    leaves, structure = tree_flatten(result)
    if len(leaves) != len(real):
        return result
    pairs = zip(leaves, real, strict=True)
    return tree_unflatten(
        [correct(x, y) if y and _differs(x, y) else x for x, y in pairs], structure
    )


def _differs(guess: Any, real: StandIn) -> bool:
    if not isinstance(guess, torch.Tensor) or tuple(map(traced, guess.shape)) != real.shape:
        return False
    if 0 in real.shape or not is_dense(guess):
        return False
    packed = packed_strides(real.shape, real.order)
    if any(a != b for a, b, size in zip(packed, real.strides, real.shape, strict=True) if size > 1):
        return False
    return (guess.dtype, tuple(map(traced, guess.stride()))) != (real.dtype, real.strides)


def _relabel(guess: torch.Tensor, real: StandIn) -> torch.Tensor:
    """Gives the node behind `guess` another traced value. The graph's ops stay the same."""
    mode = proxy_tensor.get_proxy_mode()
    assert mode is not None
    proxy = proxy_tensor.get_proxy_slot(guess, mode.tracer).proxy
    static = all(isinstance(size, int) for size in guess.shape)
    with proxy_tensor.disable_proxy_modes_tracing():
        strides = real.strides if static else packed_strides(guess.shape, real.order)
        value = torch.empty_strided(guess.shape, strides, dtype=real.dtype, device=guess.device)
    proxy_tensor.track_tensor_tree(value, proxy, constant=None, tracer=mode.tracer)
    if proxy.node.target is operator.getitem:
        whole, index = proxy.node.args
        assert isinstance(whole, torch.fx.Node) and isinstance(index, int)
        parts = whole.meta["val"]
        whole.meta["val"] = type(parts)(
            [*parts[:index], proxy.node.meta["val"], *parts[index + 1 :]]
        )
    return value


def _copy(guess: torch.Tensor, real: StandIn) -> torch.Tensor:
    ordered = guess.to(real.dtype).permute(real.order)
    return ordered.clone(memory_format=torch.contiguous_format).permute(inverse(real.order))
