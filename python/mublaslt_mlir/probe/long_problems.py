"""Problems with one long axis, for which a library may take other routes than for small ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from mublaslt_dialect.definitions import FORWARD
from mublaslt_mlir.probe.checks import is_quantized
from mublaslt_mlir.probe.problem import Problem
from mublaslt_passes.target.targets import E4M3

# More than a 16-bit count or one axis of a grid of blocks holds, and no multiple of a tile.
LENGTH = 2**16 + 37
# The other axes are this short, so that a problem costs little more than a small one.
_SHORT = 2
_VECTOR = 16


def _thin(problem: Problem) -> Problem:
    return problem.but(m=_SHORT, n=_SHORT, k=_SHORT, integers=True, nan=False)


def _deep(problem: Problem) -> Problem:
    return _thin(problem).but(k=LENGTH)


def _tall(problem: Problem) -> Problem:
    return _thin(problem).but(m=LENGTH)


def _many(problem: Problem) -> Problem:
    return _thin(problem).but(batch=(LENGTH,), m=1)


# Where K is split, a step may be applied to each part. Others sum over, or index by, an axis.
_STRETCHES: dict[str, tuple[Callable[[Problem], Problem], ...]] = {
    "c": (_deep,),
    "bias": (_deep, _tall),
    **dict.fromkeys(FORWARD, (_deep,)),
    "bias_grad": (_tall,),
    "bias_grad_ab": (_deep,),
    "batch": (_many,),
    "batched_epilogue": (_many,),
}


def _gets_all(problem: Problem) -> bool:
    """Most signatures are quantized. To save time, all but one of those get only a long K."""
    return not is_quantized(problem) or (problem.a, problem.b, problem.d) == (E4M3, E4M3, "bf16")


def plain(problem: Problem) -> Iterator[Problem]:
    yield _deep(problem)
    if _gets_all(problem):
        yield _tall(problem)


def other_layouts(problem: Problem) -> Iterator[Problem]:
    """That of a weight's gradient. B's rows fill a vector, as a kernel that reads them needs."""
    if _gets_all(problem):
        yield _deep(problem).but(n=_VECTOR, k=LENGTH // 2, transpose_a=True, transpose_b=False)


def of_feature(feature: str, problem: Problem) -> Iterator[Problem]:
    """Stretches one of the feature's small problems."""
    if _gets_all(problem):
        yield from (stretch(problem) for stretch in _STRETCHES.get(feature, ()))
