"""Chooses A and B: how far back to take them, and in which types the library multiplies them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from mublaslt_passes.ir import elements

from ..axes import Axis, leaves, static_size
from ..read.chain import Chain
from ..read.contraction import Contraction, axes_in
from ..read.decisions import Decisions, Reach
from ..read.expression import Node
from ..read.reader import Reader
from ..recognise.formula import ONE, Term
from ..recognise.stages import Stage, stages
from .exactness import must_stay
from .geometry import Storage, find_geometry
from .plan import Policy

_LONGEST_K = 2**31


@dataclass(frozen=True)
class Operand:
    """The source's operand is `term` times `node`, or times its conjugate."""

    node: Node
    term: Term
    conjugated: bool
    skips_cast: bool


@dataclass(frozen=True)
class Operands:
    first: Operand
    second: Operand
    workaround: str | None = None


class OperandChoices:
    """Reads back from both operands. Do so before following the result, which splits axes too."""

    def __init__(
        self, reader: Reader, contraction: Contraction, policy: Policy, decisions: Decisions
    ) -> None:
        self.reader, self.contraction, self.policy = reader, contraction, policy
        self.decisions = decisions
        self.groups = (
            self._groups(contraction.a, contraction.b),
            self._groups(contraction.b, contraction.a),
        )

    def _groups(self, node: Node, other: Node) -> list[list[Stage]]:
        """The stages of `node`, furthest first, grouped where they differ only in layout."""
        summed, numerics = self.contraction.summed, self.policy.numerics

        def may_move(varies: frozenset[Axis]) -> bool:
            is_outer = varies.isdisjoint(leaves(summed)) and varies.isdisjoint(axes_in(other))
            return numerics.moves_factors and is_outer

        found = stages(self.reader, node, may_move)
        # Only a broadcast over the batch can be dropped: any other would change the product.
        kept = axes_in(node) - (axes_in(other) - set(leaves(summed)))
        usable = [
            stage
            for stage in reversed(found)
            if kept <= axes_in(stage.node)
            and (stage.term == ONE or numerics.moves_factors)
            and (numerics.drops_roundings or not stage.is_relaxed)
            and self._keeps_results(node, stage)
        ]
        grouped = itertools.groupby(usable, lambda s: (s.node.type, s.term, s.conjugated))
        return [list(group) for _, group in grouped]

    def _keeps_results(self, source: Node, stage: Stage) -> bool:
        """Whether to supply `source` as `stage` changes no integer, comparison or empty sum."""
        term, op = stage.term, self.contraction.op.op
        stored = self.reader.bare(source).value if stage.is_relaxed else None
        if stored is not None and self.decisions.depend_on(stored, Reach.NEAR):
            return False
        length = static_size(self.contraction.summed)
        # Scales are what makes a product of bytes possible, so they move wherever they can.
        if elements.bits(stage.node.type) == 8 and not term.divides:
            return length != 0 or not term.factors
        # An empty sum is 0 even if the factor of its terms is not finite.
        if term.factors and not length and not self.policy.numerics.assumes_finite:
            return False
        result = op.result if len(op.results) else self.contraction.init
        return not must_stay(term, result, self.decisions)

    def ranked(self, chain: Chain) -> Iterator[Operands]:
        """Narrow types first, then few casts, then much absorbed."""
        known = {(signature.a, signature.b) for signature in self.policy.capabilities.signatures}
        options = []
        for a, b in itertools.product(*self.groups):
            stored = (a[0].node.type, b[0].node.type)
            for types in dict.fromkeys(
                [stored, *((name, name) for name in elements.COMMON_FLOATS)]
            ):
                if types in known and self._is_exact(stored, types, chain):
                    casts = sum(old != new for old, new in zip(stored, types, strict=True))
                    options.append((elements.bits(types[0]), casts, types, a, b))
        options.sort(key=lambda option: option[:2])
        for _, _, types, first, second in options:
            one, other = self._least_copied(first, second)
            yield Operands(
                self._operand(one, types[0], self.contraction.a),
                self._operand(other, types[1], self.contraction.b),
                self._workaround(types),
            )

    def _operand(self, stage: Stage, of_type: str, source: Node) -> Operand:
        node = self.reader.graph.cast(stage.node, of_type)
        is_cast = elements.bits(of_type) < elements.bits(source.type) and source.kind == "load"
        return Operand(node, stage.term, stage.conjugated, is_cast and node is stage.node)

    def _is_exact(self, stored: tuple[str, str], types: tuple[str, str], chain: Chain) -> bool:
        """Whether multiplying in `types` is as accurate as the source asks."""
        total, compute = self.contraction.type, elements.compute_type(types[0])
        if not all(map(elements.holds, types, stored)):
            return self._rounds_to_result(stored, types, chain)
        length = static_size(self.contraction.summed)
        largest = 2 ** sum(elements.bits(name) - 1 for name in stored)
        largest *= _LONGEST_K if length is None else length
        if elements.is_integer(compute):
            return largest < 2**31 or (elements.is_integer(total) and elements.bits(total) <= 32)
        if elements.is_integer(total):
            return elements.is_float(compute) and largest <= 2 ** elements.precision(compute)
        return elements.holds(compute, total)

    def _rounds_to_result(
        self, stored: tuple[str, str], types: tuple[str, str], chain: Chain
    ) -> bool:
        """Attention's f32 weights times 16-bit values, when the result goes to 16 bits at once."""
        narrow = types[0]
        if not self.policy.numerics.narrows_operands or elements.bits(narrow) != 16:
            return False
        users = chain.users[chain.root]
        is_rounded = [(user.kind, user.type) for user in users] == [("cast", narrow)]
        return set(stored) == {narrow, "f32"} and is_rounded and not chain.exits[chain.root]

    def _least_copied(self, first: list[Stage], second: list[Stage]) -> tuple[Stage, Stage]:
        d = Storage.of_layout(self.contraction.layout or ())
        if d is None or len(first) == len(second) == 1:
            return first[0], second[0]
        d = replace(d, is_strided=False)

        def cost(pair: tuple[Stage, Stage]) -> tuple[int, int]:
            a, b = (Storage.of(stage.node) for stage in pair)
            geometry = find_geometry(a, b, d, self.contraction.summed, k_innermost=False)
            return geometry.copies, max(geometry.extra_batch, 1)

        pairs = list(itertools.product(first, second))
        return pairs[0] if cost(pairs[0]) == (0, 1) else min(pairs, key=cost)

    def _workaround(self, types: tuple[str, str]) -> str | None:
        a, b = (min((g[0].node.type for g in side), key=elements.bits) for side in self.groups)
        is_pair = a == b or (elements.bits(a) == elements.bits(b) == 8 and "i8" not in (a, b))
        if not is_pair or elements.bits(types[0]) <= elements.bits(a):
            return None
        if self.contraction.type == "f64":
            return None
        return f"operands widened to {types[0]}: the target cannot do this product in {a} x {b}"
