"""The ways to lay a call out: which operand is A, and in which order D is stored."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from mublaslt_passes.ir.traversal import defining_op

from ..axes import flatten
from ..read.buffers import BufferChain
from ..read.chain import Chain, Place
from ..read.contraction import Contraction
from ..read.expression import Node
from ..read.uses import readers
from ..recognise.formula import Formula
from .geometry import Geometry, Storage, find_geometry
from .operands import Operand, Operands
from .plan import Policy


class Site(NamedTuple):
    geometry: Geometry
    a: Operand
    b: Operand
    final_place: Place | None = None
    """A transpose of the result that D's layout takes in."""

    def copied(self) -> Site:
        """The same, with D in the library's own order and a copy after it."""
        return self._replace(geometry=replace(self.geometry, d=self.geometry.d.copied()))


@dataclass(frozen=True)
class Sites:
    contraction: Contraction
    chain: Chain
    operands: Operands
    policy: Policy

    def of(self, end: Node, formula: Formula) -> Iterator[Site]:
        """D as it is last wanted, as `end` has it, as the source has it, and else as a copy."""
        place = self.chain.place_of(end)
        is_fixed = isinstance(self.chain, BufferChain)
        root = place if is_fixed else self.chain.place_of(self.chain.root)
        own = self._oriented(root)
        moved = [place] if flatten(place.layout) != flatten(root.layout) else []
        for final in [] if is_fixed else [*self._transposes(end, formula), *moved]:
            for site in self._oriented(final):
                if site.geometry.is_direct and site.geometry.is_as_good_as(own[0].geometry):
                    yield site._replace(final_place=final if final is not place else None)
        direct = [site for site in own if site.geometry.is_direct]
        if len(direct) == 2 and self._is_better_as_a_row(direct[0].geometry, formula):
            direct.reverse()
        yield from direct
        if moved or not direct:
            yield from (site.copied() for site in own if not site.geometry.is_direct)

    def _oriented(self, place: Place) -> list[Site]:
        """The call that writes `place`, and the same with the operands swapped."""
        d = Storage.of_layout(place.layout, place.value)
        if d is None:
            return []
        first, second, summed = self.operands.first, self.operands.second, self.contraction.summed
        k_innermost = any(
            support.k_innermost
            for signature, support in self.policy.capabilities.signatures.items()
            if {signature.a, signature.b} == {first.node.type, second.node.type}
        )
        one, other = Storage.of(first.node), Storage.of(second.node)
        return [
            Site(find_geometry(one, other, d, summed, k_innermost), first, second),
            Site(find_geometry(other, one, d, summed, k_innermost), second, first),
        ]

    def _transposes(self, end: Node, formula: Formula) -> list[Place]:
        """The transposes of `end` on a path that nothing else reads from, the last first."""
        found = []
        for before, place in itertools.pairwise(self.chain.places[end]):
            if readers(before.value) != [defining_op(place.value)]:
                break
            if flatten(place.layout) not in (None, flatten(before.layout)):
                found.append(place)
        if not found or formula.saved or len(self.chain.first_step[end].results) != 1:
            return []
        return [] if self.chain.blockers(end) else found[::-1]

    def _is_better_as_a_row(self, geometry: Geometry, formula: Formula) -> bool:
        """Whether the result is one column, whose addend would be a bias if it were one row."""
        if geometry.n or geometry.batch or not geometry.m:
            return False
        loads = [factor for addend in formula.addends for factor in addend.factors]
        init = self.contraction.init
        added = [load for load in loads if load.value is None or load.value != init]
        return any(map(self.chain.reader.axes_of, added))
