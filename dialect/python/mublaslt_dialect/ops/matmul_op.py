"""`mublaslt.matmul`. Its meaning is in the ODS description, and in docs/dialect.md."""

from __future__ import annotations

from typing import Any

from mlir import ir

from mublaslt_dialect.attributes import Emulation, Epilogue
from mublaslt_dialect.ops.view import ProductOp, builds, create, is_value


class MatmulOp(ProductOp):
    """A fused matrix product. Its properties are the arguments of `matmul`."""

    OPERATION_NAME = "mublaslt.matmul"

    epilogue: Epilogue
    emulation: Emulation | None

    @property
    def alpha(self) -> ir.Value | float | complex | None:
        return self._factor("alpha")

    @property
    def beta(self) -> ir.Value | float | complex | None:
        return self._factor("beta")

    def _factor(self, name: str) -> ir.Value | float | complex | None:
        real, imaginary = self._attribute(name), self._attribute(f"{name}_imag")
        if imaginary is not None:
            return complex(1.0 if real is None else real, imaginary)
        return self._operand(name) if real is None else real

    @property
    def named_results(self) -> dict[str, ir.Value]:
        """Each result under the name of its destination. Empty on memrefs."""
        outputs = (name for name in self.named_operands if name in OUTPUTS)
        return dict(zip(outputs, self.results, strict=False))


OPERANDS = tuple(MatmulOp.OPERANDS)
OUTPUTS = OPERANDS[OPERANDS.index("d") :]


@builds(MatmulOp, hidden=("alpha_imag", "beta_imag"))
def matmul(a: ir.Value, b: ir.Value, d: ir.Value, **keywords: Any) -> MatmulOp:
    """Builds a `mublaslt.matmul`. The keywords are its other operands and its attributes.

    `alpha` and `beta` are values or numbers. Without an `epilogue`, a `bias` implies the one that
    adds it.
    """
    if keywords.get("epilogue") is None:
        keywords["epilogue"] = Epilogue(bias=keywords.get("bias") is not None)
    for name in ("alpha", "beta"):
        if keywords.get(name) is None or is_value(keywords[name]):
            continue
        if (factor := complex(keywords.pop(name))) != 1:
            keywords |= {f"{name}_constant": factor.real, f"{name}_imag": factor.imag or None}
    return create(MatmulOp, a=a, b=b, d=d, **keywords)
