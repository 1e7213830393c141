"""An op's operands as arrays over the formula's axes: the batch, m, n and k."""

from __future__ import annotations

from mublaslt_dialect.ops import MatmulOp
from mublaslt_passes.ir.builder import shape_of
from mublaslt_passes.ir.builder.scalars import Scalar, literal
from mublaslt_passes.ir.builder.snippet import Array, Loop, Snippet

MATRICES = {"a": ("m", "k"), "b": ("k", "n"), "c": ("m", "n"), "d": ("m", "n")}
# The rows of each scaled matrix, and the axis that its blocks run along.
_SCALED = {"scale_a": ("m", "k"), "scale_b": ("n", "k")}
_BLOCKS = {"block16": (1, 16), "block32": (1, 32), "block128": (1, 128), "block128x128": (128, 128)}


class Operands:
    def __init__(self, op: MatmulOp, snippet: Snippet) -> None:
        self._op, self._snippet, self._values = op, snippet, op.named_operands
        self.batch = tuple(f"b{axis}" for axis in range(len(shape_of(op.d)) - 2))
        self.d = snippet.operand("d", self._stored("d"))

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def matrix(self, name: str) -> Array:
        may_broadcast = self.batch + (MATRICES["c"] if name == "c" else ())
        return self._snippet.operand(name, self._stored(name), may_broadcast)

    def _stored(self, name: str) -> list[str]:
        transposed = name in ("a", "b") and getattr(self._op, f"transpose_{name}")
        seen = self._with_batch(name, MATRICES[name][:: -1 if transposed else 1])
        order = getattr(self._op, f"permute_{name}") or range(len(seen))
        return [axis for _, axis in sorted(zip(order, seen, strict=True))]

    def _with_batch(self, name: str, own: tuple[str, ...]) -> tuple[str, ...]:
        return own if len(shape_of(self._values[name])) == len(own) else self.batch + own

    def input(self, name: str, *own: str) -> Array:
        return self._snippet.operand(name, self._with_batch(name, own), self.batch)

    def output(self, name: str, *own: str) -> Array:
        return self._snippet.operand(name, self._with_batch(name, own))

    def factor(self, loop: Loop, name: str, of_type: str) -> Scalar | None:
        """Alpha or beta, in any of its forms."""
        factor = getattr(self._op, name)
        if factor is None:
            return None
        if name not in self:
            return literal(factor, of_type)
        if not hasattr(factor.type, "shape"):
            return Scalar(factor).to(of_type)
        own = ("n",) if getattr(self._op, f"{name}_vector") else ()
        return loop.read(self.input(name, *own)).to(of_type)

    def has_block_scale(self, name: str) -> bool:
        return name in self and getattr(self._op, f"{name}_mode") in _BLOCKS

    def scaled(self, loop: Loop, x: Scalar, name: str) -> Scalar:
        """`x` times the scale called `name`, if the op has it."""
        if name not in self:
            return x
        mode, axes = getattr(self._op, f"{name}_mode"), _SCALED.get(name, ("m", "n"))
        if mode not in _BLOCKS:
            return x * loop.read(self.input(name, *axes[: mode == "vector"]))
        blocks = {
            f"{name}_{axis}": loop.index(axis) // size
            for axis, size in zip(axes, _BLOCKS[mode], strict=True)
        }
        return x * loop.gather(self.input(name, *blocks), blocks)
