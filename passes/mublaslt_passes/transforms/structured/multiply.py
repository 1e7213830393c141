"""Products with a diagonal or a symmetric matrix."""

from __future__ import annotations

from mublaslt_dialect.ops import DgmmOp, SymmOp
from mublaslt_passes.ir.scalars import Scalar
from mublaslt_passes.ir.snippet import Array, Loop, Snippet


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
        low, high = i.apply("arith.minsi", j), i.apply("arith.maxsi", j)
        return loop.gather(a, {"i": low, "j": high} if op.upper else {"i": high, "j": low})

    full = code.compute(code.empty(a.element, a.axes), mirror)
    left, right = (b, full) if op.right else (full, b)
    optional = " ".join(
        f"{name}(%{name} : {value.type})"
        for name, value in op.named_operands.items()
        if name in ("c", "alpha", "beta")
    )
    inputs = f"ins({left.name}, {right.name} : {left.type}, {right.type})"
    return code.into(d, f"mublaslt.matmul {inputs} {optional} outs({d})")
