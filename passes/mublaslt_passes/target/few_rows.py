"""Which products with weights are generated kernels on a target, and which stay library calls."""

from __future__ import annotations

from typing import NamedTuple

from mublaslt_passes.target.attention import has_matrix_units
from mublaslt_passes.target.targets import Capabilities

# A smaller product gains too little to pay for compiling its kernel.
_FEWEST_PLAIN_WEIGHTS = 1 << 14
_SHORTEST_SIDE = 2
# Up to here memory is the limit, whatever multiplies.
_MOST_SCALAR_ROWS = 4
_MATRIX_DEPTH = 16
# On plain weights that are stored as [K, N]. A call costs little on these targets.
_LIBRARY_IS_FASTER_ACROSS = {"host", "cuda"}

FEW_BITS = 4
"""Such weights take longer to decode one by one than to read, even for one row."""

MATRIX_STEPS = {"matrix_f16": "f16", "matrix_bf16": "bf16"}
"""The product steps on matrix units, with the type that each multiplies."""


class Sizes(NamedTuple):
    rows: int
    columns: int
    depth: int
    along_depth: bool
    """Whether the weights of one column are neighbours in memory."""


class Limits(NamedTuple):
    few_rows: int
    """The most rows of a generated product."""
    few_rows_narrow: int
    """The same, where the library would need the weights widened first."""
    widened_bytes: int
    """The most that is widened for one library call, or 0 for no limit."""


_MUSA = Limits(4, 16, 64 << 20)
_USUAL = {
    "host": Limits(8, 16, 16 << 20),
    "musa-sim": _MUSA,
    "musa": _MUSA,
    "cuda": Limits(16, 16, 0),
}


def limits(capabilities: Capabilities) -> Limits:
    return _USUAL[capabilities.target]._replace(**capabilities.product_limits)


def is_generated(capabilities: Capabilities, sizes: Sizes, is_narrow: bool) -> bool:
    most = limits(capabilities)
    if min(sizes.columns, sizes.depth) < _SHORTEST_SIDE or not sizes.rows:
        return False
    if is_narrow:
        return sizes.rows <= most.few_rows_narrow
    if capabilities.target in _LIBRARY_IS_FASTER_ACROSS and not sizes.along_depth:
        return False
    return sizes.rows <= most.few_rows and sizes.columns * sizes.depth >= _FEWEST_PLAIN_WEIGHTS


def product_step(
    capabilities: Capabilities, vector_bits: int, sizes: Sizes, elements: set[str], weight_bits: int
) -> str:
    """`elements` has the types of the two operands. `weight_bits` are those of one in memory."""
    gains = sizes.rows > _MOST_SCALAR_ROWS or weight_bits <= FEW_BITS
    fits = gains and sizes.depth % _MATRIX_DEPTH == 0
    for step, element in MATRIX_STEPS.items():
        if fits and elements == {element} and has_matrix_units(capabilities):
            return step
    if capabilities.device_memory:
        return "scalar"
    return "wide" if vector_bits >= 512 else "narrow"
