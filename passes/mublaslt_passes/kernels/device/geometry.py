"""How a kernel's rows and columns are shared among a device's threads."""

from __future__ import annotations

from typing import NamedTuple

from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.nodes import BITS, COLUMN, ONE, Node
from mublaslt_passes.kernels.kernel import Kernel

BLOCK = 128
_LARGEST_BLOCK = 1024
_VECTOR_BITS = 128
_MOST_LANES = 8
# About what keeps a large device busy.
_ENOUGH_THREADS = 1 << 16
_MOST_PER_THREAD = 32
MOST_TRIPS = 8  # Of a loop that is unrolled, so that its values can stay in registers.
_TILE_ROWS = 32


def vector_width(kernel: Kernel) -> int:
    """The neighbouring columns that one thread takes. It divides a static row."""
    types = [n.type for n in kernel.nodes if n.op == "load" and n.depends & COLUMN]
    types += [store.value.type for store in kernel.stores if not store.per_row]
    width = min(_MOST_LANES, _VECTOR_BITS // min((BITS[type] for type in types), default=64))
    columns = indices.static(kernel.columns)
    while columns is not None and columns % width:
        width //= 2
    threads = indices.estimate(kernel.rows) * indices.estimate(kernel.columns)
    while kernel.folds and width > 1 and threads // width < _ENOUGH_THREADS:
        width //= 2
    return width


class Teams(NamedTuple):
    """Each row has a team of `size` threads, a power of two, within one block."""

    size: Node
    block: int
    blocks: Node


def teams(kernel: Kernel, width: int) -> Teams:
    columns, rows = indices.static(kernel.columns), indices.estimate(kernel.rows)
    if columns is None:
        block = 2 * BLOCK if rows > BLOCK else _LARGEST_BLOCK // 2
        size = indices.index(block)
        for smaller in (128, 32, 8):
            is_short = indices.less(kernel.columns, 2 * smaller * width + 1)
            size = scalars.select(is_short, indices.index(smaller), size)
    else:
        threads = min(1 << max(columns // width - 1, 0).bit_length(), _LARGEST_BLOCK // 2)
        while threads > 8 and rows * threads >= 2 * _ENOUGH_THREADS:
            if 2 * columns > threads * min(_MOST_PER_THREAD, MOST_TRIPS * width):
                break
            threads //= 2
        size, block = indices.index(threads), max(threads, BLOCK)
    return Teams(size, block, indices.ceil_quotient(indices.times(kernel.rows, size), block))


class Grid(NamedTuple):
    """Threads take one vector each. Neighbours take `across` of a row, in `down` rows."""

    chunks: Node
    across: Node
    down: int
    tiles_across: Node
    threads: Node


def grid(kernel: Kernel, width: int) -> Grid:
    chunks = indices.ceil_quotient(kernel.columns, width)
    if not kernel.transposes:
        return Grid(chunks, chunks, 1, ONE, indices.times(kernel.rows, chunks))
    # In a tall tile both the rows written and the columns read fill whole memory sectors.
    across = max(2, 16 // width)
    tiles_across = indices.ceil_quotient(chunks, across)
    tiles = indices.times(indices.ceil_quotient(kernel.rows, _TILE_ROWS), tiles_across)
    threads = indices.times(tiles, across * _TILE_ROWS)
    return Grid(chunks, indices.index(across), _TILE_ROWS, tiles_across, threads)
