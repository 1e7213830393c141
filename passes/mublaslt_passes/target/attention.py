"""Which route attention takes on a target."""

from __future__ import annotations

from mublaslt_dialect.ops import AttentionOp
from mublaslt_passes.ir.builder import shape_of
from mublaslt_passes.target.targets import Capabilities

_WIDEST_KERNEL, _WIDEST_ON_MATRIX_UNITS = 256, 128


def _widths(op: AttentionOp) -> list[int | None]:
    return [shape_of(op.key, op.permute_key)[-1], shape_of(op.out, op.permute_out)[-1]]


def widths_fit_a_kernel(op: AttentionOp, widest: int = _WIDEST_KERNEL) -> bool:
    return all(size is not None and 0 < size <= widest for size in _widths(op))


def product_step(op: AttentionOp, capabilities: Capabilities, vector_bits: int) -> str | None:
    """That of the kernel which is to compute `op`. None if blocks of library calls are."""
    if not widths_fit_a_kernel(op):
        return None
    if capabilities.target in ("musa", "musa-sim"):
        return None
    if not capabilities.device_memory:
        return "wide" if vector_bits >= 512 else "narrow"
    is_narrow = "f32" not in (str(each.type.element_type) for each in (op.key, op.value))
    if (
        capabilities.target == "cuda"
        and is_narrow
        and widths_fit_a_kernel(op, _WIDEST_ON_MATRIX_UNITS)
    ):
        return "matrix"
    return "scalar"


def most_scores(capabilities: Capabilities) -> int:
    """In one block of library calls. Each takes up to 8 bytes of scratch, with its weight."""
    return 1 << 25 if capabilities.device_memory else 1 << 21
