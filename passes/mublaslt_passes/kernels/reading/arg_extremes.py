"""Finds where a row's extreme lies by reductions that can run in any order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.nodes import STEP, Node, is_float, ordered

_BEATS = {"maximumf": "ogt", "minimumf": "olt", "maxsi": "sgt", "minsi": "slt"}


class Extreme(NamedTuple):
    """A running maximum or minimum."""

    state: Node
    init: Node
    combiner: str
    term: Node

    def label(self, state: Node, update: Node) -> Node | None:
        """What `update` records of each term that beats the extreme, if that is all it does."""
        if self.combiner not in _BEATS or update.op != "select":
            return None
        wins, label, kept = update.args
        if wins is not scalars.compare(_BEATS[self.combiner], self.term, self.state):
            return None
        is_position = not label.depends & STEP and all(n.op != "read" for n in ordered([label]))
        return label if kept is state and is_position else None

    def winner(
        self, label: Node, init: Node, loops: Sequence[Node], total: Callable[[str, Node], Node]
    ) -> Node:
        """The last label recorded. `total` reduces a term over the loops."""
        extents = [loop.args[0] for loop in loops]
        position, end = indices.linearize(loops, extents), indices.product(extents)
        term = self.term
        if is_float(term.type):
            # Nothing beats a NaN, so the search ends at the first.
            is_nan = scalars.compare("uno", term, term)
            stop = total("minsi", scalars.select(is_nan, position, end))
            ignored = scalars.identity(self.combiner, term.type)
            term = scalars.select(scalars.compare("slt", position, stop), term, ignored)
        best = total(self.combiner, term)
        is_best = scalars.compare("oeq" if is_float(term.type) else "eq", term, best)
        first = total("minsi", scalars.select(is_best, position, end))
        known = dict(zip(loops, indices.delinearize(first, extents), strict=True))
        (found,) = scalars.rewrite([label], known)
        return scalars.select(scalars.compare(_BEATS[self.combiner], best, self.init), found, init)
