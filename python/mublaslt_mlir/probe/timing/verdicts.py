"""From the times of rival routes to the fields of `Limits`. A near tie changes nothing."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence

Times = Iterable[tuple[int, Sequence[float]]]
"""Rising sizes, each with the seconds of every rival. A size is timed only when it is asked for."""

NEVER_PADDED = 1 << 30
_MARGIN = 1.05
# Below this, launches hide what padding would gain.
_TELLING_PADDED_SIZE = 1000


def _beats(one: float, other: float) -> bool:
    return one * _MARGIN < other


def has_slow_epilogues(times: Times) -> bool:
    """The rivals are the library's epilogue, and a kernel after the call."""
    return _beats(statistics.geometric_mean(apart / fused for _, (fused, apart) in times), 1)


def joining(times: Times, calls_saved: int, copies: int, copied_bytes: int) -> dict[str, float]:
    """The rivals are separate calls, weights joined once, and weights joined in each call.

    A size is the terms of one joined product, and `copied_bytes` are those of one copy.
    """
    limits: dict[str, float] = {}
    largest = 0
    for terms, (apart, joined, copied) in times:
        if _beats(apart, joined):
            return limits | {"joined_terms": largest}
        if not largest:
            least = apart / 100
            call = 1e6 * max(apart - joined, least) / calls_saved
            copy = 1e6 * max(copied - joined, least) / copies
            speed = copied_bytes / max(copy - call / 2, copy / 4)
            limits["call_microseconds"] = float(f"{call:.2g}")
            limits["copied_bytes_per_microsecond"] = float(f"{speed:.2g}")
        largest = terms
    return limits


def padding(times: Times) -> dict[str, float]:
    """The rivals are a product of odd sizes as it is, and padded. The sizes double."""
    size = wins_from = 0
    for size, (plain, padded) in times:
        wins_from = (wins_from or size) if _beats(padded, plain) else 0
    if wins_from:
        return {"padded_size": round(wins_from / 2**0.5)}
    return {"padded_size": NEVER_PADDED} if size >= _TELLING_PADDED_SIZE else {}


def attention(times: Times) -> dict[str, float]:
    """The rivals are the kernel and blocks. A size is the keys, and the first is the usual one."""
    limits: dict[str, float] = {}
    for number, (keys, (kernel, blocks)) in enumerate(times):
        if number == 0 and _beats(blocks, kernel):
            return {"attention_queries": 0, "attention_keys": 0}
        if number > 0 and not _beats(kernel, blocks):
            break
        if number > 0:
            limits = {"attention_queries": keys, "attention_keys": keys}
    return limits


def few_rows(times: Times, usual: int) -> int:
    """The most rows of a generated product. The rivals are its kernel and the library."""
    most = 0
    for rows, (kernel, library) in times:
        if rows <= usual and _beats(library, kernel):
            return most
        if rows > usual and not _beats(kernel, library):
            break
        most = rows
    return max(most, usual)
