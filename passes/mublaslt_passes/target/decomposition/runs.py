"""An int8 product in floats, with K split into runs that are short enough to sum exactly."""

from __future__ import annotations

from collections.abc import Sequence

from mublaslt_passes.ir.builder.control import repeat
from mublaslt_passes.ir.builder.scalars import Scalar
from mublaslt_passes.ir.builder.snippet import Array, Loop, Snippet, matmul
from mublaslt_passes.target.decomposition.product import EXACT_INT8_TERMS, Route, layouts

# Beyond this many partial sums, their memory matters more than the launches that a batch saves.
_MOST_PARTIAL_SUMS = 1 << 25
# Rows of this many elements start on 16 bytes, which fast library kernels need.
_ALIGNMENT = 8


def fits_one_call(code: Snippet, route: Route, axes: Sequence[str]) -> bool:
    m, n, k = (code.sizes[axis] for axis in "mnk")
    if not (isinstance(m, int) and isinstance(n, int) and isinstance(k, int)):
        return False
    has_free_batch = len(axes) == 2 and "batch" in route.support.features
    return has_free_batch and _count(k) * m * n <= _MOST_PARTIAL_SUMS


def _count(k: int) -> int:
    return -(-k // EXACT_INT8_TERMS)


def in_one_call(code: Snippet, route: Route, a: Array, b: Array) -> Array:
    """The runs of the int8 matrices `a` and `b` are a batch. Zeros fill the last."""
    k = code.sizes["k"]
    assert isinstance(k, int)
    count, multiple = _count(k), max(_ALIGNMENT, route.support.multiple)
    length = -(-k // (count * multiple)) * multiple
    code.sizes.update(run=count, term=length)

    def cut(source: Array) -> Array:
        def element(loop: Loop) -> Scalar:
            at = loop.index("run") * length + loop.index("term")
            if count * length == k:
                return loop.gather(source, {"k": at})
            inside = at.compare("ult", k)
            return loop.gather(source, {"k": at.where(inside, 0)}).where(inside, 0)

        axes = sorted(source.axes, key=lambda axis: route.support.k_innermost and axis == "k")
        stored = ["run", *("term" if axis == "k" else axis for axis in axes)]
        return Array(code.map(route.signature.a, stored, element).value, ("run", *axes))

    a, b = cut(a), cut(b)
    sums = matmul(a, b, code.empty("f32", ("run", "m", "n")), **layouts(a, b, ["run"]))
    return _add(code, code.zeros("i32", ("m", "n")), sums, ["run"])


def in_a_loop(code: Snippet, a: Array, b: Array, axes: Sequence[str]) -> Array:
    """One call for each run of `a` and `b`, which are already widened."""
    k = code.size("k")

    def step(start: Scalar, total: Array) -> Array:
        length = (k - start).apply("arith.minui", EXACT_INT8_TERMS)
        left, right = (code.window(x, "k", start, length, "k") for x in (a, b))
        sums = matmul(left, right, code.empty("f32", axes), **layouts(left, right, axes[:-2]))
        return _add(code, total, sums)

    return repeat(code, k, EXACT_INT8_TERMS, code.zeros("i32", axes), step)


def _add(code: Snippet, total: Array, sums: Array, reduced: Sequence[str] = ()) -> Array:
    """In i32, which wraps as the product does."""
    return code.generic(total, lambda loop, old: old + loop.read(sums), reduced)
