"""Which route attention takes on a target."""

from __future__ import annotations

import math
from typing import NamedTuple

from mlir import ir

from mublaslt_dialect.ops import AttentionOp
from mublaslt_passes.ir.builder import shape_of
from mublaslt_passes.ir.linalg_view import is_irregular
from mublaslt_passes.target.limits import Limits
from mublaslt_passes.target.targets import Capabilities

WIDEST_KERNEL, _WIDEST_ON_MATRIX_UNITS = 256, 128
FEW_QUERIES_ON_THE_HOST, _FEW_KEYS_ON_THE_HOST = 4, 15
_FEW_QUERIES_ON_A_DEVICE, _FEWEST_KEYS_TO_SHARE = 16, 32
_MOST_ENTRIES_ON_A_DEVICE, _WIDEST_ON_A_DEVICE = 128, 64
# Each score takes up to 8 bytes of scratch, with its weight.
_BLOCK_SCORES_ON_A_DEVICE, _BLOCK_SCORES_ON_THE_HOST = 1 << 25, 1 << 21


class _Sizes(NamedTuple):
    """A dynamic size counts as infinite."""

    entries: float
    queries: float
    keys: float
    width: float
    """The larger of a key's and a value's."""


def _widths(op: AttentionOp) -> list[int | None]:
    return [shape_of(op.key, op.permute_key)[-1], shape_of(op.out, op.permute_out)[-1]]


def _sizes(op: AttentionOp) -> _Sizes:
    found = (*shape_of(op.out, op.permute_out)[:-1], shape_of(op.key, op.permute_key)[-2])
    *batch, queries, keys = (math.inf if size is None else size for size in found)
    return _Sizes(math.prod(batch), queries, keys, max(size or 0 for size in _widths(op)))


def widths_fit_a_kernel(op: AttentionOp, widest: int = WIDEST_KERNEL) -> bool:
    return all(size is not None and 0 < size <= widest for size in _widths(op))


def has_matrix_units(capabilities: Capabilities) -> bool:
    return capabilities.target == "cuda" and "matrix_units" in capabilities.attention


def product_step(op: AttentionOp, capabilities: Capabilities, vector_bits: int) -> str | None:
    """That of the kernel which is to compute `op`. None if blocks of library calls are."""
    sizes, routes = _sizes(op), capabilities.attention
    if 0 in sizes or not widths_fit_a_kernel(op):
        return None
    if has_matrix_units(capabilities) and _fits_matrix_units(op):
        return "matrix"
    # musa-sim runs the host's kernels, but where a device would run its own.
    shares_keys = _shares_keys(sizes)
    is_faster = (
        _is_faster_on_the_host(op, sizes)
        if capabilities.target == "host"
        else shares_keys or _is_faster_on_a_device(sizes, capabilities.limits)
    )
    if "kernel" not in routes or ("blocks" in routes and not is_faster):
        return None
    if capabilities.device_memory:
        return "few_queries" if shares_keys else "scalar"
    return "wide" if vector_bits >= 512 else "narrow"


def _fits_matrix_units(op: AttentionOp) -> bool:
    is_narrow = "f32" not in (str(each.type.element_type) for each in (op.key, op.value))
    return is_narrow and widths_fit_a_kernel(op, _WIDEST_ON_MATRIX_UNITS)


def _is_faster_on_the_host(op: AttentionOp, sizes: _Sizes) -> bool:
    """With few queries the vectors run along the rows of K and V, which are slow to gather."""
    if sizes.queries > FEW_QUERIES_ON_THE_HOST or sizes.keys <= _FEW_KEYS_ON_THE_HOST:
        return True
    return _has_packed_rows(op.key, op.permute_key) and _has_packed_rows(op.value, op.permute_value)


def _has_packed_rows(operand: ir.Value, permutation: tuple[int, ...] | None) -> bool:
    shape = shape_of(operand)
    axis = permutation[-1] if permutation else len(shape) - 1
    if shape[axis] == 1:
        return True
    if isinstance(operand.type, ir.MemRefType):
        return not is_irregular(operand) and operand.type.get_strides_and_offset()[0][axis] == 1
    return all(size == 1 for size in shape[axis + 1 :])


def _shares_keys(sizes: _Sizes) -> bool:
    """Few queries are bound by memory and by launches, so a device's library gains them nothing."""
    return sizes.queries <= _FEW_QUERIES_ON_A_DEVICE and sizes.keys >= _FEWEST_KEYS_TO_SHARE


def _is_faster_on_a_device(sizes: _Sizes, limits: Limits) -> bool:
    """The library multiplies faster, so the portable kernel gains only where launches dominate."""
    tokens = limits.attention_queries, limits.attention_keys
    largest = _Sizes(_MOST_ENTRIES_ON_A_DEVICE, *tokens, _WIDEST_ON_A_DEVICE)
    return all(size <= most for size, most in zip(sizes, largest, strict=True))


def block_scores(capabilities: Capabilities) -> int:
    """The most scores in one block of library calls."""
    usual = _BLOCK_SCORES_ON_A_DEVICE if capabilities.device_memory else _BLOCK_SCORES_ON_THE_HOST
    return capabilities.block_scores or usual
