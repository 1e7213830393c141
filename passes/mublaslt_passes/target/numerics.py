"""How far a compiled program may depart from the arithmetic that its source spells out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from mublaslt_dialect.errors import CompileError
from mublaslt_passes.ir.discardable import ALLOW_TF32

if TYPE_CHECKING:
    from mlir import ir


@dataclass(frozen=True)
class Numerics:
    """A numerics level. Every level allows another order of summation and a wider accumulator."""

    name: str
    drops_roundings: bool = False
    """A value between two fused steps may keep more precision than its type has."""
    moves_factors: bool = False
    """A scale factor may move across a sum or a contraction."""
    swaps_gelu: bool = False
    """The erf and tanh forms of GELU may replace each other."""
    allows_tf32: bool = False
    """f32 operands may be rounded to TF32."""
    narrows_operands: bool = False
    """An f32 operand may be rounded to the 16-bit type of both the other operand and the result."""
    assumes_finite: bool = False
    """NaN and infinity may give any result."""

    def of(self, op: ir.Operation) -> Numerics:
        """A product may have a precision of its own. `strict` grants none but the full one."""
        if ALLOW_TF32 not in op.attributes:
            return self
        spelling = str(op.attributes[ALLOW_TF32])
        if spelling not in ("true", "false"):
            raise CompileError(f"{ALLOW_TF32} is {spelling}, but must be true or false")
        if spelling == "true":
            return replace(self, allows_tf32=self.drops_roundings)
        return replace(self, allows_tf32=False, narrows_operands=False)

    @staticmethod
    def named(name: str) -> Numerics:
        """The level called `name`, or a `CompileError`."""
        if name not in LEVELS:
            raise CompileError(f"numerics is {name!r}, but must be one of: {', '.join(LEVELS)}")
        return LEVELS[name]


_DEFAULT = Numerics("default", drops_roundings=True, moves_factors=True)
_FAST = replace(
    _DEFAULT,
    name="fast",
    swaps_gelu=True,
    allows_tf32=True,
    narrows_operands=True,
    assumes_finite=True,
)
_TF32 = replace(_DEFAULT, name="tf32", allows_tf32=True)
LEVELS = {level.name: level for level in (Numerics("strict"), _DEFAULT, _FAST, _TF32)}
