"""Takes `max(x)` and the sum of `exp(x - max(x))` in one sweep, where the program has two.

Each thread goes through its part in pieces, and sums `exp(x - reference)`. When its maximum so
far outgrows the reference, the reference moves up to it and the sum is scaled down.
"""

from __future__ import annotations

import dataclasses
import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.nodes import COLUMN, ZERO, Node, const, node
from mublaslt_passes.kernels.sweeps import Sweep

_LARGEST = {"f32": (2 - 2.0**-23) * 2.0**127, "f64": sys.float_info.max}
# Each move then shrinks the sum so much that the errors of earlier moves do not add up.
_LEAST_MOVE = 1.0


class State(NamedTuple):
    peak: Node
    reference: Node  # It stays finite, so that an infinity gives what it gives in two sweeps.
    total: Node
    error: Node  # What rounding took from the total.


@dataclasses.dataclass(frozen=True)
class RunningSum:
    """Computes the reductions `peak`, of `score`, and `total`, of `exp(score - shift)`."""

    peak: Node
    total: Node
    score: Node
    shift: Node

    def named(self, name: str) -> Node:
        """A value that the writer of the loop computes, and gives a name."""
        return node("named", self.score.type, (), (name, self.total))

    @property
    def start(self) -> State:
        type = self.score.type
        return State(*(const(type, n) for n in (-math.inf, -_LARGEST[type], 0.0, 0.0)))

    def reference_for(self, old: State, peak: Node) -> Node:
        is_far = scalars.compare("ogt", scalars.binary("subf", peak, old.reference), _LEAST_MOVE)
        finite = scalars.binary("minnumf", peak, _LARGEST[peak.type])
        return scalars.select(is_far, finite, old.reference)

    def after(self, old: State, peak: Node, reference: Node, piece: Node) -> State:
        """`piece` is the sum of one more piece's weights against the new `reference`."""
        factor = weight(old.reference, reference)
        total, error = (scalars.binary("mulf", n, factor) for n in (old.total, old.error))
        term = scalars.binary("addf", piece, error)
        grown = scalars.binary("addf", total, term)
        lost = scalars.binary("subf", term, scalars.binary("subf", grown, total))
        is_finite = scalars.compare("olt", scalars.call("absf", lost), math.inf)
        return State(peak, reference, grown, scalars.select(is_finite, lost, 0.0))

    def result(self, last: State, columns: Node) -> Node:
        """Its part of `total`. It needs the finished `peak`."""
        scaled = scalars.binary("mulf", last.total, weight(last.reference, self.shift))
        nothing = scalars.identity("addf", scaled.type)
        return scalars.select(indices.less(ZERO, columns), scaled, nothing)


def weight(score: Node, reference: Node) -> Node:
    return scalars.call("exp", scalars.binary("subf", score, reference))


def with_running_sums(sweeps: Sequence[Sweep]) -> list[Sweep | RunningSum]:
    steps: list[Sweep | RunningSum] = []
    for sweep in sweeps:
        if steps and isinstance(steps[-1], Sweep) and (both := _joined(steps[-1], sweep)):
            steps[-1] = both
        else:
            steps.append(sweep)
    return steps


def _joined(first: Sweep, second: Sweep) -> RunningSum | None:
    if any(len(each.terms) != 1 or each.stores or each.saves for each in (first, second)):
        return None
    ((peak, score),), ((total, term),) = first.terms.items(), second.terms.items()
    if (peak.attr, total.attr, term.op, term.attr) != ("maximumf", "addf", "call", "exp"):
        return None
    (difference,) = term.args
    if difference.op != "subf" or difference.args[0] is not score:
        return None
    shift = difference.args[1]
    return None if shift.depends & COLUMN else RunningSum(peak, total, score, shift)
