"""How large a block is along each axis, so that its scores stay within a bound."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import Size

# Enough for the library to run at full speed. More would leave less for a causal mask to skip.
_QUERIES = 256


def _folded(name: str, function: Callable[[int, int], int]) -> Callable[[Size, Size], Size]:
    def apply(left: Size, right: Size) -> Size:
        if isinstance(left, int) and isinstance(right, int):
            return function(left, right)
        return builder.arith(name, left, right)

    return apply


smaller, larger = _folded("minsi", min), _folded("maxsi", max)
quotient, difference = _folded("divui", operator.floordiv), _folded("subi", operator.sub)


def ceil_quotient(size: Size, divisor: Size) -> Size:
    return quotient(builder.add(size, builder.add(divisor, -1)), divisor)


def rounded_up(size: Size, multiple: Size) -> Size:
    return builder.product([ceil_quotient(size, multiple), multiple])


def is_one_block(scores: Sequence[Size], most_scores: int) -> bool:
    """Whether that is known from the static sizes."""
    known = [size for size in scores if isinstance(size, int)]
    return 0 in known or (len(known) == len(scores) and math.prod(known) <= most_scores)


def block_lengths(scores: Sequence[Size], most_scores: int) -> list[Size]:
    """For each axis of the scores but the keys'. A block has at least one row of scores."""
    *batch, queries, keys = (larger(size, 1) for size in scores)
    room = larger(quotient(most_scores, keys), 1)
    fewest = smaller(smaller(queries, _QUERIES), room)
    room = quotient(room, fewest)
    lengths: list[Size] = []
    for size in reversed(batch):
        length = _evened(size, room)
        lengths.insert(0, length)
        room = quotient(room, length)
    return [*lengths, _evened(queries, builder.product([fewest, room]))]


def _evened(size: Size, longest: Size) -> Size:
    """The shortest length that takes no more blocks than `longest` does."""
    if isinstance(size, int) and size == 1:
        return 1
    return ceil_quotient(size, ceil_quotient(size, longest))
