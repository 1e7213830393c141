"""Scalar expressions. Equal ones are one object, and constants are folded."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from mlir import ir

from mublaslt_passes.ir import elements
from mublaslt_passes.ir.types import element_type

from ..axes import Layout, resolved

# What an op means, for the ops that the matcher reasons about. Any other op's kind is its name.
_KINDS = {
    "add": ("arith.addf", "arith.addi", "complex.add"),
    "sub": ("arith.subf", "arith.subi", "complex.sub"),
    "mul": ("arith.mulf", "arith.muli", "complex.mul"),
    "div": ("arith.divf",),
    "neg": ("arith.negf", "complex.neg"),
    "cast": ("arith.extf", "arith.truncf", "arith.extsi", "arith.sitofp"),
    "conj": ("complex.conj",),
    "pow": ("math.fpowi", "math.powf"),
    "abs": ("math.absf",),
    "compare": ("arith.cmpf",),
    "select": ("arith.select",),
    "max": ("arith.maximumf",),
    "min": ("arith.minimumf",),
    "maxnum": ("arith.maxnumf",),
    "minnum": ("arith.minnumf",),
    **{name: (f"math.{name}",) for name in ("tanh", "erf", "erfc", "exp", "sqrt", "rsqrt", "fma")},
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names}

_COMMUTATIVE = frozenset({"add", "mul", "max", "min", "maxnum", "minnum"})

# The limit that changes no value. TOSA's ReLU is a clamp up to infinity.
_NO_LIMIT = {"min": math.inf, "max": -math.inf}

_FOLDS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "cast": float,
    "pow": math.pow,
    "sqrt": math.sqrt,
    "rsqrt": lambda x: 1 / math.sqrt(x),
}


@dataclass(eq=False, slots=True)
class Node:
    """One scalar value, for each point of the axes."""

    kind: str
    """`root`, `constant`, `scalar`, `load`, or what an op means."""
    type: str
    number: int
    """Greater than that of each argument."""
    args: tuple[Node, ...] = ()
    name: str = ""
    attributes: Mapping[str, ir.Attribute] = field(default_factory=dict)
    constant: Any = None
    value: ir.Value | None = None
    """The array of a load, or the SSA value of a scalar."""
    layout: Layout = ()
    recipe: object = None
    """For a load of an array that does not exist yet, how to make it."""
    chained: bool = False
    """Whether it depends on a root."""
    portable: bool = True
    """Whether it means the same outside the op that it was read from."""

    @property
    def predicate(self) -> int:
        return int(ir.IntegerAttr(self.attributes["predicate"]).value)


class Graph:
    """Makes the nodes of one match."""

    def __init__(self) -> None:
        self._count = 0
        self._shared: dict[Hashable, Node] = {}
        self._loads: dict[ir.Value, list[Node]] = {}
        self._type_names: dict[ir.Type, str] = {}

    def _new(self, kind: str, of_type: str, **fields: Any) -> Node:
        self._count += 1
        return Node(kind, of_type, self._count, **fields)

    def _share(self, key: Hashable, kind: str, of_type: str, **fields: Any) -> Node:
        if key not in self._shared:
            self._shared[key] = self._new(kind, of_type, **fields)
        return self._shared[key]

    def element_type(self, value: ir.Value) -> str:
        of_type = value.type
        if of_type not in self._type_names:
            self._type_names[of_type] = str(element_type(value))
        return self._type_names[of_type]

    def root(self, of_type: str) -> Node:
        """A value whose users are to be followed."""
        return self._new("root", of_type, chained=True)

    def constant(self, number: complex, of_type: str) -> Node:
        return self._share((repr(number), of_type), "constant", of_type, constant=number)

    def scalar(self, value: ir.Value) -> Node:
        return self._share(value, "scalar", str(value.type), value=value)

    def load(self, value: ir.Value, layout: Layout) -> Node:
        known = self._loads.setdefault(value, [])
        for node in known:
            if resolved(node.layout) == resolved(layout):
                return node
        known.append(self._new("load", self.element_type(value), value=value, layout=layout))
        return known[-1]

    def deferred(self, recipe: object, of_type: str, layout: Layout) -> Node:
        return self._new("load", of_type, recipe=recipe, layout=layout)

    def apply(
        self,
        name: str,
        args: Iterable[Node],
        of_type: str,
        attributes: Mapping[str, ir.Attribute] | None = None,
        scope: ir.Operation | None = None,
    ) -> Node:
        """The op `name`. With `scope`, it has a meaning only inside that op."""
        args, attributes = tuple(args), attributes or {}
        kind = name if "roundingmode" in attributes else _KIND_OF.get(name, name)
        if kind in _COMMUTATIVE:
            args = tuple(sorted(args, key=operator.attrgetter("number")))
        if args and all(arg.kind == "constant" for arg in args):
            folded = _fold(kind, [arg.constant for arg in args], of_type)
            if folded is not None:
                return self.constant(folded, of_type)
        if kind in _NO_LIMIT:
            for limit, other in (args, args[::-1]):
                if limit.constant == _NO_LIMIT[kind]:
                    return other
        return self._share(
            (name, args, of_type, tuple(attributes.items()), scope),
            kind,
            of_type,
            args=args,
            name=name,
            attributes=attributes,
            chained=any(arg.chained for arg in args),
            portable=scope is None and all(arg.portable for arg in args),
        )

    def combine(self, kind: str, left: Node, right: Node) -> Node:
        """`add`, `sub`, `mul` or `div` of two nodes of one type."""
        family = 1 if elements.is_integer(left.type) else 2 if elements.is_complex(left.type) else 0
        return self.apply(_KINDS[kind][family], (left, right), left.type)

    def cast(self, node: Node, of_type: str) -> Node:
        """`node` in another type. Integers are signed, and wrap."""
        if node.type == of_type:
            return node
        widens = elements.bits(of_type) > elements.bits(node.type)
        if elements.is_integer(node.type):
            to_integer = "arith.extsi" if widens else "arith.trunci"
            name = to_integer if elements.is_integer(of_type) else "arith.sitofp"
            return self.apply(name, (node,), of_type)
        if elements.is_integer(of_type):
            return self.cast(self.apply("arith.fptosi", (node,), "i64"), of_type)
        if elements.bits(of_type) == elements.bits(node.type):
            return self.cast(self.cast(node, "f32"), of_type)
        return self.apply("arith.extf" if widens else "arith.truncf", (node,), of_type)

    def substitute(self, node: Node, replace: Callable[[Node], Node]) -> Node:
        """`node` with `replace` applied to each of its loads."""
        new: dict[Node, Node] = {}
        for old in ancestry([node]):
            if old.args:
                args = [new[arg] for arg in old.args]
                new[old] = self.apply(old.name, args, old.type, old.attributes)
            else:
                new[old] = replace(old) if old.kind == "load" else old
        return new[node]


def ancestry(nodes: Iterable[Node], stop: Container[Node] = ()) -> list[Node]:
    """`nodes` and all that they depend on, arguments first, but not what lies behind `stop`."""
    found = set(nodes)
    pending = list(found)
    while pending:
        node = pending.pop()
        for arg in () if node in stop else node.args:
            if arg not in found:
                found.add(arg)
                pending.append(arg)
    return sorted(found, key=operator.attrgetter("number"))


def loads_in(node: Node) -> list[Node]:
    return [item for item in ancestry([node]) if item.kind == "load"]


def widens(node: Node) -> bool:
    """Whether `node` is a cast that changes no value."""
    return node.kind == "cast" and elements.holds(node.type, node.args[0].type)


def only_rounds(node: Node) -> bool:
    """Whether `node` is a cast between floats, none so coarse that it would be quantisation."""
    types = (node.type, node.args[0].type) if node.kind == "cast" else ("",)
    return all(elements.is_float(name) and elements.bits(name) > 8 for name in types)


def uncast(node: Node) -> Node:
    """`node` without the casts around it that only round."""
    while only_rounds(node):
        node = node.args[0]
    return node


def rounded(number: float, of_type: str) -> float:
    return float(ir.FloatAttr.get(ir.Type.parse(of_type), number).value)


def _fold(kind: str, numbers: list[Any], of_type: str) -> complex | None:
    if kind == "complex.create":
        return complex(*numbers)
    if kind == "cast" and elements.is_integer(of_type):
        return int(numbers[0])
    if kind not in _FOLDS or not elements.is_float(of_type):
        return None
    if any(isinstance(number, bool) for number in numbers):
        return None
    try:
        return rounded(_FOLDS[kind](*numbers), of_type)
    except (ArithmeticError, ValueError):
        return None
