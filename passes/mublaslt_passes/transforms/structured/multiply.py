"""Products with a diagonal or a symmetric matrix."""

from __future__ import annotations

from mublaslt_dialect.ops import DgmmOp, SymmOp
from mublaslt_passes.ir.builder.scalars import Scalar
from mublaslt_passes.ir.builder.snippet import Array, Loop, Snippet, matmul


def diagonal_multiply(op: DgmmOp, code: Snippet) -> Array:
    d, b = (code.operand(name, ("m", "n")) for name in "db")
    a = code.operand("a", ["n" if op.right else "m"])
    return code.compute(d, lambda loop: loop.read(b) * loop.read(a))


def symmetric_multiply(op: SymmOp, code: Snippet) -> Array:
    """One kernel mirrors A's own triangle, and one matmul does the rest."""
    d, b = (code.operand(name, ("m", "n")) for name in "db")
    a = code.operand("a", ("i", "j"))

    def mirror(loop: Loop) -> Scalar:
        i, j = loop.index("i"), loop.index("j")
        low, high = i.at_most(j), i.at_least(j)
        return loop.gather(a, {"i": low, "j": high} if op.upper else {"i": high, "j": low})

    full = code.map(a.element, a.axes, mirror)
    left, right = (b, full) if op.right else (full, b)
    return matmul(left, right, d, c=op.c, alpha=op.alpha, beta=op.beta)
