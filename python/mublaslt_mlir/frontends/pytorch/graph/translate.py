"""Writes a set of FX nodes as a `torch` dialect function."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

import sympy  # type: ignore[import-untyped]
import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from mublaslt_mlir.frontends.pytorch.emit.builder import Builder, RuntimeFloat, Value
from mublaslt_mlir.frontends.pytorch.emit.layout import (
    CHANNELS_LAST,
    channels_last_order,
    conform,
    from_channels_last,
    permute,
    to_channels_last,
)
from mublaslt_mlir.frontends.pytorch.emit.specs import (
    Size,
    Spec,
    UnsupportedError,
    inverse,
    memory_order,
    size_of,
    spec_of,
)
from mublaslt_mlir.frontends.pytorch.graph.channels_last import (
    has_channels_last,
    is_image_operand,
    is_sequence,
)
from mublaslt_mlir.frontends.pytorch.graph.index_bounds import has_indices_in_range
from mublaslt_mlir.frontends.pytorch.graph.nodes import (
    aten_name,
    is_fused_attention,
    is_getitem,
    rule_of,
    schema_arguments,
    tensors_of,
    traced_value,
)
from mublaslt_mlir.frontends.pytorch.graph.state import updates_state
from mublaslt_mlir.frontends.pytorch.rules import Call, Rule

# The operand that is a Python index, which counts from the end if it is negative.
_WITH_A_START: dict[str | None, int] = {
    "slice.Tensor": 2,
    "select.int": 2,
    "slice_scatter.default": 3,
    "select_scatter.default": 3,
}


@dataclasses.dataclass(frozen=True)
class Program:
    """A function, and how to call it. A result that is not private has its axes in memory order.

    So has an argument that is permuted, or that `has_channels_last`.
    """

    text: str
    arguments: tuple[Node | Size, ...]
    sites: tuple[Node, ...]
    """The node behind each numbered location."""


def translate(
    members: Sequence[Node],
    results: Sequence[Node],
    free: Collection[Node],
    overwrites: Sequence[tuple[Node, Node]] = (),
    permuted: Collection[Node] = (),
    private: Collection[Node] = (),
) -> Program:
    """The function that computes `results` from `members` and the `free` nodes that they read.

    `overwrites` pairs results with the arguments whose memory they take. Those are not returned.
    `permuted` and `private` are as in a `Region`.
    """
    translation = Translation(free, Builder(), permuted)
    for node in members:
        translation.write(node)
    translation.builder.current = None
    builder, as_is = translation.builder, {*dict(overwrites), *private}
    values = [
        translation.values[n] if n in as_is else _in_memory_order(translation.values[n], n)
        for n in results
    ]
    for result, state in overwrites:
        builder.argument(state, spec_of(traced_value(state)))
        builder.tie(state, results.index(result))
    text = translation.builder.finish(values)
    return Program(text, tuple(translation.builder.arguments), tuple(translation.builder.sites))


def _in_memory_order(value: Value, node: Node) -> Value:
    if has_channels_last(node):
        return to_channels_last(value)
    return permute(value, memory_order(traced_value(node)))


def translate_alone(node: Node) -> Program:
    """The function of one op, or an `UnsupportedError` that says why there is none."""
    if is_fused_attention(node):
        raise UnsupportedError("PyTorch's own attention kernel runs it")
    if rule_of(node) is None:
        raise UnsupportedError("it is not among the ops that are imported")
    parts = [user for user in node.users if is_getitem(user) and tensors_of(user)]
    return translate([node, *parts], parts or [node], ())


class Translation:
    def __init__(
        self, free: Collection[Node], builder: Builder, permuted: Collection[Node] = ()
    ) -> None:
        self.builder = builder
        self.values: dict[Node, Any] = {}
        self._free, self._permuted = free, permuted

    def write(self, node: Node) -> None:
        self.values[node] = self._part(node) if is_getitem(node) else self._op(node)

    def _part(self, node: Node) -> Value:
        whole, index = node.args
        assert isinstance(whole, Node) and isinstance(index, int)
        parts = self.value(whole)
        if index >= len(parts):
            raise UnsupportedError(f"its result {index} is used")
        return conform(parts[index], _filled_spec(traced_value(node)))

    def _op(self, node: Node) -> Any:
        rule, traced = rule_of(node), traced_value(node)
        assert rule is not None
        # `cat` takes, and ignores, empty tensors of any rank.
        skips_empty = aten_name(node) == "cat.default"
        arguments = [self._operand(each, skips_empty) for each in schema_arguments(node)]
        if aten_name(node) in _WITH_A_START:
            place = _WITH_A_START[aten_name(node)]
            arguments[place] = _with_known_sign(arguments[place], schema_arguments(node)[place])
        self.builder.current = node
        if has_channels_last(node) or is_sequence(node):
            return self._on_channels_last(node, rule, arguments)
        if isinstance(traced, torch.Tensor):
            spec = _filled_spec(traced)
            call = Call(
                self.builder, (spec,), updates_state(node), in_range=has_indices_in_range(node)
            )
            return conform(rule.write(call, *arguments), spec)
        if not isinstance(traced, list | tuple):
            raise UnsupportedError("its result is not a tensor")
        specs = tuple(None if each is None else spec_of(each) for each in traced)
        return rule.write(Call(self.builder, specs), *arguments)

    def _on_channels_last(self, node: Node, rule: Rule, arguments: list[Any]) -> Any:
        rank = tensors_of(node)[0].ndim
        operands = [
            to_channels_last(x, rank)
            if isinstance(x, Value) and is_image_operand(node, place)
            else x
            for place, x in enumerate(arguments)
        ]
        spec = _permuted_spec(node, channels_last_order(rank))
        result = rule.write(Call(self.builder, (spec,), channels_last=True), *operands)
        if isinstance(result, Value):
            return from_channels_last(conform(result, spec))
        return (from_channels_last(conform(result[0], spec)),)

    def _operand(self, argument: Any, skips_empty: bool) -> Any:
        if isinstance(argument, list | tuple):
            return [self._operand(each, skips_empty) for each in argument]
        if isinstance(argument, complex):
            raise UnsupportedError("it has a complex operand")
        if not isinstance(argument, Node):
            return argument
        traced = traced_value(argument)
        if isinstance(traced, torch.Tensor):
            return None if skips_empty and 0 in spec_of(traced).shape else self.value(argument)
        if isinstance(traced, torch.SymInt):
            return size_of(traced)
        if isinstance(traced, torch.SymFloat):
            return RuntimeFloat(argument)
        if isinstance(traced, int | float):
            return traced
        raise UnsupportedError(f"it has an operand of type {type(traced).__name__}")

    def value(self, node: Node) -> Any:
        if node in self.values:
            return self.values[node]
        if node in self._free:
            self.write(node)
        elif has_channels_last(node):
            argument = self.builder.argument(node, _permuted_spec(node, CHANNELS_LAST))
            self.values[node] = from_channels_last(argument)
        elif node in self._permuted:
            order = memory_order(traced_value(node))
            argument = self.builder.argument(node, _permuted_spec(node, order))
            self.values[node] = permute(argument, inverse(order))
        else:
            self.values[node] = self.builder.argument(node, _filled_spec(traced_value(node)))
        return self.values[node]


def _with_known_sign(index: Size, operand: Any) -> Size:
    """The sign of an integer input, such as a position in a cache, is in the trace's guards."""
    traced = traced_value(operand) if isinstance(operand, Node) else None
    is_known = isinstance(traced, torch.SymInt) and statically_known_true(traced >= 0)
    return sympy.Max(index, 0) if is_known else index


def _permuted_spec(node: Node, order: Sequence[int]) -> Spec:
    spec = _filled_spec(tensors_of(node)[0])
    return Spec(tuple(spec.shape[axis] for axis in order), spec.dtype)


def _filled_spec(tensor: torch.Tensor) -> Spec:
    spec = spec_of(tensor)
    if 0 in spec.shape:
        raise UnsupportedError("a tensor is empty")
    return spec
