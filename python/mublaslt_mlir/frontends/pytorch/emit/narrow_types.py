"""FP8 and unsigned integers, on which torch-mlir is trusted only to move bits.

It is told that an unsigned integer is the signed one of the same bits.
"""

from __future__ import annotations

import functools

import torch
from torch.utils._python_dispatch import _disable_current_modes

from mublaslt_mlir.frontends.pytorch.emit.specs import FP8, SIGNED, UnsupportedError

_MOVES = {
    *("broadcast_to", "cat", "embedding", "flip", "gather", "permute", "slice.Tensor"),
    "where.self",
}
_BLIND_TO_THE_SIGN = _MOVES | {
    *("add.Tensor", "sub.Tensor", "mul.Tensor", "sum.dim_IntList", "eq.Tensor", "ne.Tensor"),
    *("bitwise_and.Tensor", "bitwise_or.Tensor", "bitwise_xor.Tensor"),
}


def require_trusted(op: str, dtype: torch.dtype) -> None:
    """A rule that needs another op has to widen its operands first."""
    if (dtype in FP8 and op not in _MOVES) or (dtype in SIGNED and op not in _BLIND_TO_THE_SIGN):
        raise UnsupportedError(f"it computes in {dtype}")


@functools.cache
def saturates(dtype: torch.dtype) -> bool:
    """Whether a cast to this FP8 type clamps. For E4M3 that depends on PyTorch's release."""
    with _disable_current_modes():
        return bool(torch.tensor(1e9, device="cpu").to(dtype).float().isfinite())
