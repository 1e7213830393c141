"""Widens narrow weights a block of columns at a time, for a library call on each block."""

from __future__ import annotations

import dataclasses
import math

from mlir import ir

from mublaslt_dialect.ops import MatmulOp
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import Size, shaped
from mublaslt_passes.ir.builder.control import repeat, shared_empty
from mublaslt_passes.ir.builder.scalars import Scalar
from mublaslt_passes.ir.builder.snippet import Array, Snippet
from mublaslt_passes.ir.types import static_bytes
from mublaslt_passes.kernels.algebra import indices
from mublaslt_passes.kernels.algebra.nodes import COLUMN, ROW, node
from mublaslt_passes.kernels.kernel import Kernel, Store
from mublaslt_passes.kernels.launches import SizeBuilder, launch
from mublaslt_passes.kernels.library import Library
from mublaslt_passes.kernels.products.inlining import Definitions, Inliner
from mublaslt_passes.kernels.tensors import Tensor
from mublaslt_passes.target.decomposition.operands import Operands

_MULTIPLE = 64  # Of a block's columns, so that the library finds its operands aligned.


def block_length(op: MatmulOp, most_bytes: int) -> int | None:
    """The columns of a block, or None if the whole of B is to be widened at once."""
    if op.b.type.rank != 2 or op.permute_b or not 0 < most_bytes < static_bytes(op.b.type):
        return None
    columns = op.b.type.shape[0 if op.transpose_b else 1]
    fitting = max(1, most_bytes * columns // static_bytes(op.b.type) // _MULTIPLE)
    runs = -(-columns // _MULTIPLE)
    length: int = -(-runs // -(-runs // fitting)) * _MULTIPLE
    return length if length < columns else None


class Blocks:
    """The last block overlaps the one before it, so that all have the same static size."""

    def __init__(self, block: Definitions, op: MatmulOp, length: int, library: Library) -> None:
        self._op, self._length, self._library = op, length, library
        self._weights = block.tensor(op.b)
        self._steps = block.widening(self._weights)
        self._code = Snippet(op.named_operands)
        self._operands = Operands(op, self._code)
        self._axis = 0 if op.transpose_b else 1
        self._columns: int = op.b.type.shape[self._axis]

    def replace(self) -> None:
        code, d = self._code, self._operands.d
        out = shared_empty(code, d.element, d.axes)
        out = repeat(code, Scalar(self._columns), self._length, out, self._multiply)
        builder.replace(self._op, shaped.cast(out.value, d.value.type))

    def _multiply(self, wanted: Scalar, out: Array) -> Array:
        op, start = self._op, wanted.at_most(self._columns - self._length)
        parts = op.named_operands | {"b": self._widened(start)}
        for name, array in self._along_columns(out).items():
            parts[name] = shaped.extract_slice(array.value, *self._ranges(array, start))
        call = builder.rebuild(op.operation, op.name, [parts["d"].type], *parts.values())
        whole = shaped.insert_slice(call.result, out.value, *self._ranges(out, start))
        return dataclasses.replace(out, value=whole)

    def _along_columns(self, out: Array) -> dict[str, Array]:
        op, operands = self._op, self._operands
        vectors = {"alpha": op.alpha_vector, "beta": op.beta_vector, "bias": True}
        vectors["scale_b"] = op.scale_b_mode == "vector"
        arrays = {x: operands.input(x, "n") for x in vectors if vectors[x] and x in operands}
        if "c" in operands and "n" not in (c := operands.matrix("c")).broadcast:
            arrays["c"] = c
        return arrays | {"d": out}

    def _ranges(self, array: Array, start: Scalar) -> tuple[list[Size], list[Size]]:
        offsets: list[Size] = [start.value if axis == "n" else 0 for axis in array.axes]
        sizes = builder.sizes_of(array.value)
        sizes[array.axes.index("n")] = self._length
        return offsets, sizes

    def _widened(self, start: Scalar) -> ir.Value:
        weights, shape = self._weights, list(self._weights.shape)
        shape[self._axis] = indices.index(self._length)
        where = [indices.variable(ROW, shape[0]), indices.variable(COLUMN, shape[1])]
        offset = indices.linearize(where, shape)
        # As a multiple, so that the kernel knows where packed weights begin.
        unit = math.gcd(self._columns, _MULTIPLE)
        units = node("size", "i64", (), ((start // unit).value, None))
        where[self._axis] = indices.plus(where[self._axis], indices.times(units, unit))
        value = weights.element.to_stored(Inliner(self._steps).element(weights, where))
        buffer = node("buffer", "ptr", (), Tensor(tuple(shape), weights.element))
        kernel = Kernel(shape[0], shape[1], (Store(buffer, offset, value, False),), in_place=False)
        kernel, operands = kernel.with_words()
        out = shaped.empty([size.attr for size in shape], self._op.b.type.element_type)
        known = dict(zip(kernel.words, operands, strict=True))
        return launch(self._library.function_for(kernel), known, [out], SizeBuilder())[0]
