"""The pass that picks the route of each product with weights."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence, Set
from typing import Any

from mlir import ir

from mublaslt_dialect.ops import MatmulOp
from mublaslt_passes import module_pass
from mublaslt_passes.ir.builder import shape_of
from mublaslt_passes.ir.builder.snippet import Array
from mublaslt_passes.ir.decisions import decisive_values
from mublaslt_passes.ir.discardable import PRODUCT_STEP
from mublaslt_passes.ir.functions import program_functions
from mublaslt_passes.ir.traversal import defining_op
from mublaslt_passes.kernels.algebra import indices
from mublaslt_passes.kernels.algebra.nodes import expression_scope
from mublaslt_passes.kernels.attention.finding.products import FLOATS
from mublaslt_passes.kernels.costs import size_in_bytes
from mublaslt_passes.kernels.library import Library
from mublaslt_passes.kernels.products.inlining import Definitions, stored_behind
from mublaslt_passes.kernels.products.widening import Blocks, block_length
from mublaslt_passes.kernels.reading.reader import blocks_of
from mublaslt_passes.kernels.tensors import Tensor
from mublaslt_passes.module_pass import TargetPass
from mublaslt_passes.report.amendments import records_of, revise
from mublaslt_passes.report.records import Record
from mublaslt_passes.target import few_rows
from mublaslt_passes.target.decomposition.formula import Decomposition
from mublaslt_passes.target.numerics import Numerics
from mublaslt_passes.target.targets import Capabilities

_FORWARD_OPERANDS = {"a", "b", "c", "bias", "alpha", "beta", "scale_a", "scale_b", "d"}


@dataclasses.dataclass(frozen=True)
class ExpandProducts(TargetPass):
    """Picks a route for each converted `mublaslt.matmul` that has few rows or narrow weights.

    One of few rows is spelled out, for `--mublaslt-outline-kernels` to fuse with the ops around it.
    With more rows, large narrow weights are widened in blocks, each for one library call. An op
    that was written by hand has no record in the report, and stays as it is.
    """

    name = "mublaslt-expand-products"

    vector_bits: int = module_pass.vector_bits_option()
    numerics: str = module_pass.numerics_option()

    def run(self, module: ir.Operation) -> None:
        capabilities = self.capabilities()
        strict = not Numerics.named(self.numerics).drops_roundings
        with module.context, module.location, expression_scope():
            library = Library(module, capabilities.device_memory, strict)
            router = _Router(capabilities, self.vector_bits, library)
            for function in program_functions(module):
                for ops in list(blocks_of(function)):
                    if products := [op.opview for op in ops if router.may_change(op)]:
                        router.route(Definitions(ops, strict, decisive_values(function)), products)
        revise(module, router.changes)


class _Router:
    def __init__(self, capabilities: Capabilities, vector_bits: int, library: Library) -> None:
        self._capabilities, self._vector_bits, self._library = capabilities, vector_bits, library
        self._most_bytes = few_rows.limits(capabilities).widened_bytes
        self.changes: dict[int, Callable[[Record], Record]] = {}

    def may_change(self, operation: ir.Operation) -> bool:
        """A quick test, which spares most blocks from being read."""
        if operation.name != MatmulOp.OPERATION_NAME or not _has_weights(op := operation.opview):
            return False
        if _is_static(op) and self._is_generated(op, is_narrow=False):
            return True
        if defining_op(_weights(op) if _is_static(op) else op.b) is None:
            return False
        return self._is_generated(op, is_narrow=True) or bool(block_length(op, self._most_bytes))

    def _is_generated(self, op: MatmulOp, is_narrow: bool) -> bool:
        return _is_static(op) and few_rows.is_generated(self._capabilities, _sizes(op), is_narrow)

    def _step(self, op: MatmulOp, weights: Tensor, widening: Set[Tensor]) -> str:
        elements = {str(each.type.element_type) for each in (op.a, op.b)}
        largest = max(map(size_in_bytes, stored_behind(widening) or [weights]))
        bits = 8 * largest // indices.estimate(weights.size)
        return few_rows.product_step(
            self._capabilities, self._vector_bits, _sizes(op), elements, bits
        )

    def route(self, block: Definitions, products: Sequence[MatmulOp]) -> None:
        """From the last to the first, so that each still reads the tensors that the block knows."""
        for op in reversed(products):
            weights = _weights(op) if _is_static(op) else op.b
            widening = block.widening(tensor := block.tensor(weights))
            is_narrow, numbers = bool(widening), records_of(op)
            length = block_length(op, self._most_bytes) if is_narrow and weights == op.b else None
            with ir.InsertionPoint(op), op.location:
                if self._is_generated(op, is_narrow):
                    step = self._step(op, tensor, widening)
                    _Generated(op, self._capabilities, step).run()
                    element = few_rows.MATRIX_STEPS.get(step, "f32")
                    note = "a product of few rows runs as a generated kernel"
                    absorbed = {"dequantize_b"} if is_narrow else set()
                    self._note(numbers, note, absorbed, types=(element, element, "f32"))
                elif length:
                    Blocks(block, op, length, self._library).replace()
                    self._note(numbers, f"B is widened {length} columns at a time", set())

    def _note(self, numbers: Sequence[int], note: str, absorbed: set[str], **more: Any) -> None:
        def change(record: Record) -> Record:
            workarounds = (*record.workarounds, note)
            return dataclasses.replace(
                record, workarounds=workarounds, absorbed=record.absorbed | absorbed, **more
            )

        self.changes.update(dict.fromkeys(numbers, change))


def _has_weights(op: MatmulOp) -> bool:
    """Whether it is a converted layer of inference, whose batch only adds rows."""
    own, batch = shape_of(op.a, op.permute_a)[:-2], shape_of(op.d, op.permute_d)[:-2]
    return (
        bool(records_of(op))
        and len(op.results) == 1
        and set(op.named_operands) <= _FORWARD_OPERANDS
        and all(str(each.type.element_type) in FLOATS for each in (op.a, op.b, op.d))
        and {op.scale_a_mode, op.scale_b_mode} <= {"scalar", "vector"}
        and op.fill_mode == "full"
        and not op.emulation
        and op.b.type.has_static_shape
        and set(shape_of(op.b, op.permute_b)[:-2]) <= {1}
        and _count(own) == _count(batch)
    )


def _is_static(op: MatmulOp) -> bool:
    return not any(None in shape_of(each) for each in op.named_operands.values())


def _count(shape: list[int | None]) -> int:
    return math.prod(size or 0 for size in shape)


def _sides(op: MatmulOp) -> tuple[int, int]:
    shape = shape_of(op.d, op.permute_d)
    return _count(shape[:-1]), _count(shape[-1:])


def _sizes(op: MatmulOp) -> few_rows.Sizes:
    """The shorter side of the result counts as the rows."""
    depth = shape_of(op.a, op.permute_a)[-2 if op.transpose_a else -1]
    rows, columns = _sides(op)
    along_depth = op.transpose_b if rows <= columns else not op.transpose_a
    return few_rows.Sizes(min(rows, columns), max(rows, columns), depth or 0, along_depth)


def _weights(op: MatmulOp) -> ir.Value:
    rows, columns = _sides(op)
    return op.b if rows <= columns else op.a


class _Generated(Decomposition):
    """The op's formula around a sum that is marked for a kernel."""

    def __init__(self, op: MatmulOp, capabilities: Capabilities, step: str) -> None:
        super().__init__(op, dataclasses.replace(capabilities, signatures={}))
        self._step = step

    def native_product(self, out: Array | None = None) -> Array:
        product = super().native_product(out)
        product.value.owner.attributes[PRODUCT_STEP] = ir.StringAttr.get(self._step)
        return product
