"""Triangular solves, by blocked substitution.

Every combination of options is first copied into one form, L @ X = Y with L lower triangular.
Matmuls then subtract the solved rows from a panel of rows, and from each block within the panel,
and a kernel solves the block. Nothing is inverted, so the solve is backward stable.
"""

from __future__ import annotations

import copy
from dataclasses import replace

from mublaslt_dialect.ops import TrsmOp
from mublaslt_passes.ir.builder import build, shaped
from mublaslt_passes.ir.builder.control import repeat
from mublaslt_passes.ir.builder.scalars import Scalar, literal
from mublaslt_passes.ir.builder.snippet import Array, Loop, Snippet, matmul
from mublaslt_passes.ir.types import packed_type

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
    blocks = (code.size("n") + (_BLOCK - 1)) // _BLOCK
    code.sizes |= {"p": (blocks * _BLOCK).value, "r": code.size("r").value}
    code.sizes["q"] = code.sizes["p"]

    def stored(index: Scalar) -> Scalar:
        return code.size("n") + -1 - index if backwards else index

    def row(loop: Loop) -> Scalar:
        """The last row is repeated to fill its block. No real row depends on those after it."""
        return loop.index("p").at_most(code.size("n") + -1)

    def lower(loop: Loop) -> Scalar:
        i = row(loop)
        j = loop.index("q").at_most(i)
        return loop.gather(a, {"i": stored(i), "j": stored(j)})

    def right_hand_side(loop: Loop) -> Scalar:
        y = loop.gather(b, {"n": stored(row(loop))})
        return y if op.alpha is None else y * Scalar(op.alpha)

    def result(loop: Loop) -> Scalar:
        x = loop.gather(solution, {"p": stored(loop.index("n"))})
        return x if op.alpha is None else x.where(Scalar(op.alpha).compare("une", 0), 0)

    triangle = code.map(d.element, ("p", "q"), lower)
    y = code.map(d.element, ("p", "r"), right_hand_side)
    if code.on_tensors:
        # On memrefs each step writes its rows in place. Bufferization frees them.
        on_memrefs = copy.copy(code)
        on_memrefs.on_tensors = False
        x = _substitute(on_memrefs, op, _buffer(triangle), _buffer(y))
        tensor = build("bufferization.to_tensor", y.value.type, x.value, restrict=True)
        solution = replace(x, value=tensor)
    else:
        solution = _substitute(code, op, triangle, y)
    return code.compute(d, result)


def _substitute(code: Snippet, op: TrsmOp, lower: Array, y: Array) -> Array:
    rows, zero = code.size("p"), literal(0)
    columns = (zero, code.size("r"))
    code.sizes |= {"panel": rows.at_most(_PANEL).value, "block": _BLOCK}
    x, panel, block = (code.empty(y.element, (axis, "r")) for axis in ("p", "panel", "block"))

    def subtract(out: Array, source: Array, unsolved: _Range, solved: _Range) -> None:
        left, right = _view(lower, unsolved, solved), _view(x, solved, columns)
        matmul(left, right, out, c=source.value, alpha=-1.0)

    def solve_panel(top: Scalar, _: Array) -> Array:
        height = (rows - top).at_most(_PANEL)
        source = _view(y, (top, height), columns)
        subtract(_view(panel, (zero, height), columns), source, (top, height), (zero, top))

        def solve_block(offset: Scalar, _: Array) -> Array:
            here = (top + offset, _BLOCK)
            subtract(block, _view(panel, (offset, _BLOCK), columns), here, (top, offset))
            out = replace(_view(x, here, columns), axes=block.axes)
            diagonal = _view(lower, here, here)
            code.compute(out, lambda loop: _solved(loop, diagonal, block, op.unit_diagonal))
            return x

        return repeat(code, height, _BLOCK, x, solve_block)

    return repeat(code, rows, _PANEL, x, solve_panel)


def _solved(loop: Loop, lower: Array, y: Array, unit_diagonal: bool) -> Scalar:
    """Each element of a block repeats its column's substitution, so that all are independent."""
    at = [literal(index) for index in range(_BLOCK)]
    solved: list[Scalar] = []
    for i in at:
        x = loop.gather(y, {"block": i})
        for j, known in zip(at, solved, strict=False):
            x -= known * loop.gather(lower, {"p": i, "q": j})
        solved.append(x if unit_diagonal else x / loop.gather(lower, {"p": i, "q": i}))
    own, chosen = loop.index("block"), solved[0]
    for i, x in zip(at[1:], solved[1:], strict=True):
        chosen = x.where(own.compare("eq", i), chosen)
    return chosen


def _buffer(array: Array) -> Array:
    of_type = packed_type(array.value.type)
    buffer = build("bufferization.to_buffer", of_type, array.value, read_only=True)
    return replace(array, value=buffer)


def _view(array: Array, *ranges: _Range) -> Array:
    starts = [start.value for start, _ in ranges]
    sizes = [count if isinstance(count, int) else count.value for _, count in ranges]
    return replace(array, value=shaped.subview(array.value, starts, sizes, [None, 1]))
