"""Spells index arithmetic as plain integer operations."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Container

from mublaslt_passes.kernels.algebra import indices
from mublaslt_passes.kernels.algebra.nodes import ONE, ZERO, Node, node, ordered

# A product of dynamic sizes that are sums has hundreds of terms, on which LLVM spends seconds.
MOST_PLAIN_TERMS = 32
_LEAVES = ("variable", "reduce")


def _integer(op: str, a: Node, b: Node) -> Node:
    return node(op, "i64", (a, b))


class Lowering:
    """Maps nodes to ones without `polynomial`, `quotient` or `negative`, for writing out."""

    def __init__(
        self, expand: Callable[[Node], Node] = lambda value: value, leaves: Container[str] = _LEAVES
    ) -> None:
        self._expand, self._leaves = expand, leaves
        self._lowered: dict[Node, Node] = {}

    def __call__(self, root: Node) -> Node:
        known = self._lowered
        if root not in known:
            for old in ordered([root], known, lambda n: () if n.op in self._leaves else n.args):
                known[old] = old if old.op in self._leaves else self._lower(old)
        return known[root]

    def _lower(self, old: Node) -> Node:
        args = tuple(self._lowered[arg] for arg in old.args)
        if old.op == "negative":
            return node("cmpi", "i1", (args[0], ZERO), "slt")
        if old.op == "quotient":
            return _quotient(args[0], args[1], indices.is_nonnegative(old.args[0]))
        if old.op == "fold":
            # Loops find their extent here, since a variable's own is not lowered.
            return node("fold", old.type, (self(args[0].args[0]), *args), old.attr)
        if old.op != "polynomial":
            return self._expand(node(old.op, old.type, args, old.attr))
        terms = [(c, [args[place] for place in places]) for c, places in old.attr]
        return _factored(terms) if len(terms) > MOST_PLAIN_TERMS else _sum(terms)


def _sum(terms: list[tuple[int, list[Node]]]) -> Node:
    products = []
    for coefficient, atoms in terms:
        factors = [indices.index(coefficient)] if coefficient != 1 or not atoms else []
        products.append(_chain("muli", factors + atoms))
    return _chain("addi", products)


def _factored(terms: list[tuple[int, list[Node]]]) -> Node:
    """By Horner's rule. What changes most is outermost, so that outer loops compute the rest."""
    counts = collections.Counter(atom for _, atoms in terms for atom in dict.fromkeys(atoms))
    shared = [atom for atom, count in counts.items() if count > 1]
    if not shared:
        return _sum(terms)
    factor = max(shared, key=lambda atom: (atom.depends, counts[atom]))
    inside = [(c, list(atoms)) for c, atoms in terms if factor in atoms]
    for _, atoms in inside:
        atoms.remove(factor)
    rest = [(c, atoms) for c, atoms in terms if factor not in atoms]
    product = _chain("muli", [factor, _factored(inside)])
    return _chain("addi", [product, _factored(rest)]) if rest else product


def _chain(op: str, operands: list[Node]) -> Node:
    """What changes least comes first, so that outer loops can compute it."""
    operands = sorted(operands, key=lambda n: n.depends)
    return functools.reduce(functools.partial(_integer, op), operands)


def _quotient(value: Node, divisor: Node, is_nonnegative: bool) -> Node:
    if divisor.op != "const":
        divisor = _integer("maxsi", divisor, ONE)
    if is_nonnegative:
        return _integer("divui", value, divisor)
    sign = _integer("shrsi", value, indices.index(63))
    return _integer("xori", _integer("divui", _integer("xori", value, sign), divisor), sign)
