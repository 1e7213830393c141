"""What a block's dynamic sizes must satisfy, and which of them are then known to be equal."""

from __future__ import annotations

from typing import NamedTuple

from mlir import ir

from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.nodes import TRUE, ZERO, Node, ordered


class Requirement(NamedTuple):
    """An assertion to put before `op`."""

    position: int
    op: ir.Operation
    condition: Node
    message: str


class Sizes:
    """An equality holds only after the assertion of it, so each has a position."""

    def __init__(self) -> None:
        self._aliases: dict[Node, tuple[int, Node]] = {}

    def canonical(self, size: Node, position: int) -> Node:
        """One spelling for all the sizes that are known to be equal at `position`."""
        while self._aliases and size.op != "const":
            aliases = ((n, self._aliases.get(n)) for n in ordered([size]))
            known = {n: alias[1] for n, alias in aliases if alias and alias[0] <= position}
            if not known:
                break
            (size,) = scalars.rewrite([size], known)
        return size

    def equate(self, a: Node, b: Node, position: int) -> Node:
        """Takes `a == b` for granted from `position` on. Returns what has to be asserted."""
        a, b = self.canonical(a, position), self.canonical(b, position)
        difference = indices.minus(a, b)
        if difference is ZERO:
            return TRUE
        terms = indices.terms(difference)
        linear = [atoms[0] for atoms in terms if len(atoms) == 1 and atoms[0].op == "size"]
        for atom in sorted(linear, key=lambda n: -n.serial):
            scale = terms[atom,]
            others = {atoms: c for atoms, c in terms.items() if atoms != (atom,)}
            if any(c % scale for c in others.values()):
                continue
            solution = indices.from_terms({atoms: -c // scale for atoms, c in others.items()})
            if indices.is_nonnegative(solution) and atom not in ordered([solution]):
                self._aliases[atom] = (position, solution)
                break
        return scalars.compare("eq", a, b)
