"""Triangular solves, by blocked substitution.

Every combination of options is first copied into one form, L @ X = Y with L lower triangular.
Matmuls then subtract the solved rows from a panel of rows, and from each block within the panel,
and a kernel solves the block. Nothing is inverted, so the solve is backward stable.
"""

from __future__ import annotations

import copy
from dataclasses import replace

from mublaslt_dialect.ops import TrsmOp
from mublaslt_passes.ir.control import Control
from mublaslt_passes.ir.scalars import Scalar
from mublaslt_passes.ir.snippet import Array, Loop, Snippet

# The kernel is unrolled over a block, so its code grows as the square of this.
_BLOCK = 8
_PANEL = 16 * _BLOCK

# A first index, and a count.
_Range = tuple[Scalar, Scalar | int]


def triangular_solve(op: TrsmOp, code: Snippet) -> Array:
    # X @ A = B is solved as its transpose, and an upper triangle with its indices reversed.
    swapped = op.transpose != op.right
    backwards = op.upper != swapped
    d, b = (code.operand(name, ("r", "n") if op.right else ("n", "r")) for name in "db")
    a = code.operand("a", ("j", "i") if swapped else ("i", "j"))
    control = Control(code)
    blocks = (control.size("n") + (_BLOCK - 1)).apply("arith.divui", _BLOCK)
    code.sizes |= {"p": (blocks * _BLOCK).name, "r": control.size("r").name}
    code.sizes["q"] = code.sizes["p"]

    def last(loop: Loop) -> Scalar:
        return control.size("n", loop) + -1

    def stored(loop: Loop, index: Scalar) -> Scalar:
        return last(loop).apply("arith.subi", index) if backwards else index

    def row(loop: Loop) -> Scalar:
        """The last row is repeated to fill its block. No real row depends on those after it."""
        return loop.index("p").apply("arith.minsi", last(loop))

    def lower(loop: Loop) -> Scalar:
        i = row(loop)
        j = loop.index("q").apply("arith.minsi", i)
        return loop.gather(a, {"i": stored(loop, i), "j": stored(loop, j)})

    def right_hand_side(loop: Loop) -> Scalar:
        y = loop.gather(b, {"n": stored(loop, row(loop))})
        return y if op.alpha is None else y * Scalar(loop, "%alpha", y.type)

    def result(loop: Loop) -> Scalar:
        x = loop.gather(solution, {"p": stored(loop, loop.index("n"))})
        if op.alpha is None:
            return x
        return x.where(Scalar(loop, "%alpha", x.type).compare("une", 0), 0)

    solution = _Substitution(code, op.unit_diagonal).solve(
        code.compute(code.empty(d.element, ("p", "q")), lower),
        code.compute(code.empty(d.element, ("p", "r")), right_hand_side),
    )
    return code.compute(d, result)


class _Substitution:
    """Works on memrefs even for an op on tensors, so that each step writes its rows in place."""

    def __init__(self, code: Snippet, unit_diagonal: bool) -> None:
        self._on_tensors = code.kind == "tensor"
        self._unit_diagonal = unit_diagonal
        self._code = copy.copy(code)
        self._code.kind = "memref"
        self._control = Control(self._code)

    def solve(self, lower: Array, y: Array) -> Array:
        code, control, given = self._code, self._control, y
        lower, y = self._buffer(lower), self._buffer(y)
        rows, zero = control.size("p"), control.host.number(0, "index")
        columns = (zero, control.size("r"))
        code.sizes |= {"panel": rows.apply("arith.minsi", _PANEL).name, "block": _BLOCK}
        x, panel, block = (code.empty(y.element, (axis, "r")) for axis in ("p", "panel", "block"))

        def subtract(out: Array, source: Array, unsolved: _Range, solved: _Range) -> None:
            left, right = self._view(lower, unsolved, solved), self._view(x, solved, columns)
            inputs = f"ins({left.name}, {right.name} : {left.type}, {right.type}) c({source})"
            code.into(out, f"mublaslt.matmul {inputs} outs({out}) {{alpha = -1.0}}")

        def solve_panel(top: Scalar, _: Array) -> Array:
            height = rows.apply("arith.subi", top).apply("arith.minsi", _PANEL)
            source = self._view(y, (top, height), columns)
            subtract(self._view(panel, (zero, height), columns), source, (top, height), (zero, top))

            def solve_block(offset: Scalar, _: Array) -> Array:
                here = (top + offset, _BLOCK)
                subtract(block, self._view(panel, (offset, _BLOCK), columns), here, (top, offset))
                out = replace(self._view(x, here, columns), axes=block.axes)
                self._solve_block(self._view(lower, here, here), block, out)
                return x

            return control.repeat(height, _BLOCK, x, solve_block)

        control.repeat(rows, _PANEL, x, solve_panel)
        if not self._on_tensors:
            return x
        name = code.emit(f"bufferization.to_tensor {x.name} restrict : {x.type} to {given.type}")
        return replace(given, name=name)

    def _solve_block(self, lower: Array, y: Array, out: Array) -> None:
        """Each element repeats its column's substitution, so that all are independent."""

        def element(loop: Loop) -> Scalar:
            at = [loop.number(index, "index") for index in range(_BLOCK)]
            solved: list[Scalar] = []
            for i in at:
                x = loop.gather(y, {"block": i})
                for j, known in zip(at, solved, strict=False):
                    x = x.apply("arith.subf", known * loop.gather(lower, {"p": i, "q": j}))
                if not self._unit_diagonal:
                    x = x.apply("arith.divf", loop.gather(lower, {"p": i, "q": i}))
                solved.append(x)
            own, chosen = loop.index("block"), solved[0]
            for i, x in zip(at[1:], solved[1:], strict=True):
                chosen = x.where(own.compare("eq", i), chosen)
            return chosen

        self._code.compute(out, element)

    def _buffer(self, array: Array) -> Array:
        if not self._on_tensors:
            return array
        of_type = array.type.replace("tensor", "memref")
        text = f"bufferization.to_buffer {array.name} read_only : {array.type} to {of_type}"
        return replace(array, name=self._code.emit(text), type=of_type)

    def _view(self, array: Array, *ranges: _Range) -> Array:
        starts = ", ".join(start.name for start, _ in ranges)
        sizes = ", ".join(str(n) if isinstance(n, int) else n.name for _, n in ranges)
        shape = "".join(f"{n}x" if isinstance(n, int) else "?x" for _, n in ranges)
        of_type = f"memref<{shape}{array.element}, strided<[?, 1], offset: ?>>"
        text = f"memref.subview {array.name}[{starts}] [{sizes}] [1, 1] : {array.type} to {of_type}"
        return replace(array, name=self._code.emit(text), type=of_type)
