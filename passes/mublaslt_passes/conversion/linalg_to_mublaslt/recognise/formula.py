"""The formula of `mublaslt.matmul` that each node of a chain equals, if one does."""

from __future__ import annotations

import cmath
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from mublaslt_passes.ir import elements

from ..read.chain import Chain
from ..read.expression import Graph, Node, uncast
from .activations import BOUNDS, ORDERINGS, find_activation


class Term(NamedTuple):
    """A constant times expressions that do not depend on the product."""

    coefficient: complex = 1.0
    factors: tuple[Node, ...] = ()
    divides: bool = False
    """Whether a rounded reciprocal in it stands for a division."""

    def times(self, other: Term) -> Term:
        return Term(
            self.coefficient * other.coefficient,
            self.factors + other.factors,
            self.divides or other.divides,
        )

    @property
    def is_exact(self) -> bool:
        """Whether a product with it needs no rounding, so that its place makes no difference."""
        is_power = not self.coefficient.imag and abs(math.frexp(self.coefficient.real)[0]) == 0.5
        return is_power and not (self.factors or self.divides)


ONE = Term()


@dataclass(frozen=True)
class Formula:
    """`scale_d * activation(alpha * product + sum(addends))`."""

    alpha: Term = ONE
    addends: tuple[Term, ...] = ()
    activation: str | None = None
    pre_activation: Node | None = None
    saved: Node | None = None
    """For a backward activation, the forward value at which it is taken."""
    scale_d: Term = ONE
    unscaled: Node | None = None
    """In a result that is quantised to FP8, the value before `scale_d`."""
    saturates: bool = True
    drops_nan: bool = False
    adds_integers: bool = False
    is_relaxed: bool = False
    """Whether it equals the source only if roundings are dropped or factors are moved."""

    def scaled(self, factor: Term) -> Formula:
        if factor == ONE:
            return self
        moves = bool(self.addends) or self.alpha != ONE
        return replace(
            self,
            alpha=self.alpha.times(factor),
            addends=tuple(addend.times(factor) for addend in self.addends),
            is_relaxed=self.is_relaxed or (moves and factor != Term(-1.0)),
        )


def term_of(node: Node) -> Term:
    return Term(node.constant) if node.kind == "constant" else Term(1.0, (node,))


def inverse_of(graph: Graph, node: Node) -> Term | None:
    if node.kind == "constant":
        return Term(1 / node.constant, (), not is_power_of_two(node)) if node.constant else None
    wide = graph.cast(node, elements.compute_type(node.type))
    return Term(1.0, (graph.combine("div", graph.constant(1.0, wide.type), wide),), divides=True)


def is_power_of_two(node: Node) -> bool:
    return node.kind == "constant" and abs(math.frexp(node.constant)[0]) == 0.5


def is_ordinary(number: complex, of_type: str) -> bool:
    """Whether a factor can move. Zero would hide NaN, and extremes would overflow elsewhere."""
    limit = 1e300 if "f64" in of_type else 1e37
    return cmath.isfinite(number) and 1 / limit < abs(number) < limit


def recognise(chain: Chain, start: Formula) -> dict[Node, Formula]:
    """The formula of each node that has one, in the chain's order."""
    return _Recogniser(chain, start).formulas


class _Recogniser:
    def __init__(self, chain: Chain, start: Formula) -> None:
        self.chain = chain
        self.compute = elements.compute_type(chain.root.type)
        self.formulas = {chain.root: start}
        # The last affine node through which every path from the product to a node goes.
        self.gates: dict[Node, Node] = {}
        self.affine = {chain.root}
        self.too_wide: set[Node] = set()
        for node in chain.nodes[1:]:
            args = [arg for arg in node.args if arg.chained]
            self.gates[node] = self._common_gate(args)
            is_wider = elements.bits(node.type) > elements.bits(self.compute)
            if is_wider or self.too_wide.intersection(args):
                self.too_wide.add(node)
            elif formula := self._formula(node, args):
                self.formulas[node] = formula
                if not formula.activation and not formula.unscaled:
                    self.affine.add(node)

    def _common_gate(self, args: list[Node]) -> Node:
        gates = {arg if arg in self.affine else self.gates[arg] for arg in args}
        while len(gates) > 1:
            latest = max(gates, key=lambda gate: gate.number)
            gates = gates - {latest} | {self.gates[latest]}
        return gates.pop()

    def _formula(self, node: Node, args: list[Node]) -> Formula | None:
        if node.kind == "cast" and node.type in elements.FP8_LARGEST:
            return self._quantised(node)
        before = self.formulas.get(args[0]) if len(args) == 1 else None
        if before and before.unscaled:
            return None
        if before and not elements.holds(args[0].type, self.compute):
            before = replace(before, is_relaxed=True)
        if node.kind == "cast":
            return before if elements.bits(node.type) > 8 else None
        is_affine = before is not None and args[0] in self.affine
        has_array = any(not arg.chained and arg.kind != "constant" for arg in node.args)
        if node.type != "i1" and (not is_affine or node.kind != "mul" or has_array):
            is_sum = is_affine and node.kind in ("add", "sub", "neg", "div")
            if not is_sum and (formula := self._activated(node)):
                return formula
        return self._affine(node, before) if before and is_affine else None

    def _affine(self, node: Node, before: Formula) -> Formula | None:
        side = [arg for arg in node.args if not arg.chained]
        if not all(arg.portable for arg in side):
            return None
        if elements.is_integer(node.type) and node.kind != "add":
            return None
        is_first = node.args[0].chained
        match node.kind, side:
            case "neg", []:
                return before.scaled(Term(-1.0))
            case "add", [other]:
                is_integer = before.adds_integers or elements.is_integer(node.type)
                return _plus(replace(before, adds_integers=is_integer), term_of(other))
            case "sub", [other] if is_first:
                return _plus(before, term_of(other).times(Term(-1.0)))
            case "sub", [other]:
                return _plus(before.scaled(Term(-1.0)), term_of(other))
            case "mul", [other]:
                return self._times(before, term_of(other))
            case "div", [other] if is_first:
                before = replace(before, is_relaxed=before.is_relaxed or not is_power_of_two(other))
                return self._times(before, inverse_of(self.chain.reader.graph, other))
            case "fma", [first, second] if node.args[2].chained:
                return _plus(before, term_of(first).times(term_of(second)))
            case "fma", [factor, other]:
                scaled = self._times(before, term_of(factor))
                return scaled and _plus(scaled, term_of(other))
        return None

    def _times(self, before: Formula, factor: Term | None) -> Formula | None:
        if factor is None:
            return None
        after = before.scaled(factor)
        terms = (after.alpha, *after.addends) if factor.coefficient != 1 else ()
        return after if all(is_ordinary(t.coefficient, self.compute) for t in terms) else None

    def _activated(self, node: Node) -> Formula | None:
        gate = self.gates[node]
        if not elements.is_float(node.type) or not elements.is_float(gate.type):
            return None
        found = find_activation(self.chain.reader, node, gate)
        formula = found and self._times(self.formulas[gate], Term(found.scale))
        if not found or not formula:
            return None
        # Rounding commutes with ReLU, so one op that is ReLU and no more is exact in any type.
        is_exact = found.scale == 1 and node.kind in ("select", *BOUNDS) and gate in node.args
        return replace(
            formula,
            activation=found.name,
            pre_activation=gate if found.scale == 1 and found.name else None,
            saved=found.saved,
            drops_nan=found.drops_nan,
            is_relaxed=formula.is_relaxed or not is_exact,
        )

    def _quantised(self, node: Node) -> Formula | None:
        """A cast to FP8, after an optional scale and a clamp to the type's range."""
        value, limits = uncast(node.args[0]), {}
        while bound := _bound(value):
            inner, sign, limit = bound
            if limit != -sign * elements.FP8_LARGEST[node.type]:
                break
            value, limits[sign] = uncast(inner), limit
        scale: Term | None = ONE
        side = [arg for arg in value.args if not arg.chained]
        if len(side) == 1 and self.chain.reader.axes_of(side[0]) == frozenset():
            if value.kind == "mul":
                scale = term_of(side[0])
            elif value.kind == "div" and value.args[0].chained:
                scale = inverse_of(self.chain.reader.graph, side[0])
            if value.kind == "mul" or scale != ONE:
                value = next(arg for arg in value.args if arg.chained)
        before = self.formulas.get(value)
        if before is None or before.unscaled or scale is None:
            return None
        return replace(
            before, scale_d=scale, unscaled=value, saturates=len(limits) == 2, is_relaxed=True
        )


def _plus(before: Formula, addend: Term) -> Formula | None:
    if not addend.factors:
        if not addend.coefficient:
            return before
        # (x + c) - c is how programs round to an integer, so constants are not merged.
        if any(not other.factors for other in before.addends):
            return None
    return replace(before, addends=(*before.addends, addend))


def _bound(node: Node) -> tuple[Node, int, float] | None:
    """`(x, 1, c)` if `node` is max(x, c), and `(x, -1, c)` for min. It must keep NaN."""
    values = node.args[-2:]
    if [value.kind == "constant" for value in values].count(True) != 1 or len(values) != 2:
        return None
    x, limit = values if values[1].kind == "constant" else values[::-1]
    if node.kind in BOUNDS:
        sign, keeps_nan = BOUNDS[node.kind]
        return (x, sign, limit.constant) if keeps_nan else None
    test = node.args[0]
    if node.kind != "select" or test.kind != "compare" or test.predicate not in ORDERINGS:
        return None
    is_greater, _, if_nan = ORDERINGS[test.predicate]
    if set(test.args) != {x, limit} or values[0 if if_nan else 1] is not x:
        return None
    return x, 1 if is_greater == (test.args[0] is values[0]) else -1, limit.constant
