"""Finds the products in an op, and counts their multiplications and additions."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch._ops import HigherOrderOperator, OpOverload
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.flop_counter import flop_registry

from mublaslt_mlir.frontends.pytorch.emit.specs import traced
from mublaslt_mlir.frontends.pytorch.graph.nodes import traced_value


@dataclasses.dataclass(frozen=True)
class Flops:
    count: int = 0
    exact: bool = True
    """If not, there may be any number more."""


def combined(parts: Iterable[Flops]) -> Flops:
    parts = list(parts)
    return Flops(sum(part.count for part in parts), all(part.exact for part in parts))


# ATen's names for ops that multiply matrices. Any op of another library may do so.
_PRODUCT = re.compile(
    r"mm(_|$)|matmul|(^|_)(add)?mv$|(^|_)(v|vec|tensor)?dot$|einsum|^inner$|(^|_)(bi|tri)?linear"
    r"(_|$)|conv(olution|[123]d|_)|attention|transformer|rnn|lstm|gru|cdist|euclidean_dist"
    r"|matrix_(exp|power)|ormqr|householder"
)
_LOOKS_LIKE_ONE = re.compile(r"pack$|packed_weight|reorder|flatten_weight|_thnn_fused|upsample")
_WITHOUT_PRODUCTS = re.compile(r"prims?$|_?c10d|_dtensor$|fsdp$|profiler$|streams$")


def flops_of_node(node: Node) -> Flops:
    """At the traced sizes."""
    if not isinstance(node.target, OpOverload | HigherOrderOperator):
        return Flops()
    args, kwargs = map_arg((node.args, node.kwargs), _value)
    return flops_of(node.target, args, kwargs, traced_value(node))


def _value(node: Node) -> Any:
    if node.op == "get_attr" and node.graph.owning_module is not None:
        return getattr(node.graph.owning_module, str(node.target), None)
    return traced_value(node)


def flops_of(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any) -> Flops:
    if isinstance(op, HigherOrderOperator):
        return _of_higher_order(op.__name__, args, kwargs, result)
    name = op.__name__.partition(".")[0]
    if op.namespace == "aten" and (not _PRODUCT.search(name) or _LOOKS_LIKE_ONE.search(name)):
        return Flops()
    if _WITHOUT_PRODUCTS.match(op.namespace):
        return Flops()
    # Plain ints keep the formulas from adding guards.
    args, kwargs, shapes = _shapes((list(args), dict(kwargs), result))
    try:
        count = _by_formula(op, name, args, kwargs, shapes)
    except Exception:
        # A formula may be anyone's, and may need more than shapes.
        count = None
    return _at_least((args, kwargs, shapes)) if count is None else Flops(count)


@dataclasses.dataclass(frozen=True)
class _Tensor:
    shape: torch.Size


def _shapes(values: Any) -> Any:
    def shape(tensor: torch.Tensor) -> _Tensor:
        # A nested tensor has no one shape.
        return _Tensor(torch.Size(() if tensor.is_nested else map(traced, tensor.shape)))

    return tree_map_only(torch.Tensor, shape, tree_map_only(torch.SymInt, traced, values))


def _sizes(values: Any) -> list[torch.Size]:
    return [leaf.shape for leaf in tree_leaves(values) if isinstance(leaf, _Tensor)]


def _at_least(values: Any) -> Flops:
    """A product takes a multiplication and an addition for each element of its largest tensor."""
    return Flops(2 * max([1, *map(math.prod, _sizes(values))]), exact=False)


def _by_formula(op: OpOverload, name: str, args: Any, kwargs: Any, result: Any) -> int | None:
    if registered := flop_registry.get(op.overloadpacket):
        args, kwargs, result = tree_map_only(_Tensor, lambda x: x.shape, (args, kwargs, result))
        return int(registered(*args, **kwargs, out_val=result))
    if op.namespace not in ("aten", "quantized"):
        return None
    formula = next((each for pattern, each in _FORMULAS if re.fullmatch(pattern, name)), None)
    return formula(_sizes((args, kwargs)), _sizes(result)) if formula else None


_Shapes = Sequence[torch.Size]


def _plain(operands: _Shapes, results: _Shapes) -> int:
    """The last two operands are the factors."""
    a, b = operands[-2:]
    return 2 * math.prod(a) * (b[-1] if len(b) > 1 else 1)


def _by_depth(operands: _Shapes, results: _Shapes) -> int:
    """Only the first factor's last axis is read, since the second may be packed."""
    return 2 * math.prod(results[0]) * operands[0][-1]


def _grouped(operands: _Shapes, results: _Shapes) -> int:
    """Two matrices are cut along their depth, and each group has a result of its own."""
    cuts_depth = len(operands[0]) == len(operands[1]) == 2
    return _plain(operands[:2], results) if cuts_depth else _by_depth(operands, results)


def _attention(operands: _Shapes, results: _Shapes) -> int:
    query, key, value = operands[:3]
    return 2 * math.prod(query[:-1]) * key[-2] * (query[-1] + value[-1])


def _attention_backward(operands: _Shapes, results: _Shapes) -> int:
    """It computes the scores again, and four gradients."""
    query, key, value = operands[1:4]
    return 2 * math.prod(query[:-1]) * key[-2] * (3 * query[-1] + 2 * value[-1])


def _recurrent_layer(operands: _Shapes, results: _Shapes) -> int:
    sequence, input_weight, hidden_weight = operands[:3]
    return 2 * math.prod(sequence[:-1]) * (math.prod(input_weight) + math.prod(hidden_weight))


_FORMULAS: tuple[tuple[str, Callable[[_Shapes, _Shapes], int]], ...] = (
    (r"(add)?mv_?|v?dot|(add|badd)?b?mm_?|_int_mm|_addmm_activation", _plain),
    (r"_weight_int\dpack_mm.*|_dyn_quant_matmul_4bit|_scaled_mm.*|_mixed_dtypes_linear", _by_depth),
    (
        r"matmul|(mkldnn_|fbgemm_)?linear(_relu)?(_dynamic|_int8_weight.*|_fp16_weight.*)?",
        _by_depth,
    ),
    (r"(_scaled)?_grouped_mm.*", _grouped),
    (r"_?scaled_dot_product.*_backward", _attention_backward),
    (r"_?scaled_dot_product.*", _attention),
    (r"mkldnn_rnn_layer", _recurrent_layer),
    (r"mkldnn_rnn_layer_backward", lambda *shapes: 2 * _recurrent_layer(*shapes)),
)


def _of_higher_order(
    name: str, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any
) -> Flops:
    """Such an op runs graphs, or another op, or a kernel of the user's."""
    if name == "flex_attention":
        return Flops(_attention(_sizes(_shapes(args[:3])), ()))
    bodies = [each for each in args if isinstance(each, GraphModule)]
    if bodies and "attention" not in name:
        each = [combined(map(flops_of_node, body.graph.nodes)) for body in bodies]
        whole = combined(each)
        if name == "cond":
            return Flops(max(branch.count for branch in each), whole.exact)
        if name in ("map_impl", "scan"):
            steps = traced(tree_leaves(args[1 if name == "map_impl" else 2])[0].shape[0])
            return Flops(whole.count * steps, whole.exact)
        runs_once = name == "invoke_subgraph" or not whole.count
        return Flops(whole.count, whole.exact and runs_once)
    for place, wrapped in enumerate(args):
        if isinstance(wrapped, OpOverload | HigherOrderOperator):
            return flops_of(wrapped, args[place + 1 :], kwargs, result)
    return _at_least(_shapes((list(args), dict(kwargs), result)))
