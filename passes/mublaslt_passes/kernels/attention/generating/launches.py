"""Replaces each `mublaslt.attention` of a block by launches."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_dialect.ops import AttentionOp
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import shaped
from mublaslt_passes.ir.discardable import PRODUCT_STEP
from mublaslt_passes.ir.traversal import describe_location
from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.elements import ELEMENTS
from mublaslt_passes.kernels.algebra.nodes import TRUE, Node
from mublaslt_passes.kernels.attention.generating import companions
from mublaslt_passes.kernels.attention.generating.problem import Attention, Plan, Reading
from mublaslt_passes.kernels.kernel import Kernel, words_for
from mublaslt_passes.kernels.launches import SizeBuilder, launch
from mublaslt_passes.kernels.library import Library
from mublaslt_passes.kernels.reading.reader import Reader
from mublaslt_passes.kernels.reading.values import Unsupported
from mublaslt_passes.kernels.tensors import MOST_WORDS, Tensor
from mublaslt_passes.kernels.writer import Code
from mublaslt_passes.target.attention import widths_fit_a_kernel

# With fewer tiles of keys, a summary costs more than it can save.
_FEWEST_TILES_TO_SUMMARISE = 5
_FEWEST_ON_THE_HOST = 2


def ops_for_attention(ops: Sequence[ir.Operation]) -> list[ir.Operation]:
    """Reading takes time, so this leaves out the static tensors that tell attention nothing."""
    wanted: set[ir.Value] = set()
    kept = []
    for op in reversed(ops):
        name, results = op.name, list(op.results)
        is_static = all(shaped.is_tensor(x) and x.type.has_static_shape for x in results)
        is_source = not wanted.isdisjoint(results) and not name.startswith("mublaslt.")
        if is_source or name == AttentionOp.OPERATION_NAME:
            wanted.update(op.operands)
        elif results and is_static:
            continue
        kept.append(op)
    return kept[::-1]


def launch_attention(block: Reader, ops: Sequence[ir.Operation], library: Library) -> None:
    launcher = _Launcher(block, library)
    for op in ops:
        where = describe_location(op.location)
        with ir.InsertionPoint(op), op.location:
            try:
                launcher.replace(op.opview, where)
            except Unsupported:
                raise CompileError(
                    f"{where}: no kernel can compute this attention; "
                    "run --mublaslt-expand-attention first"
                ) from None
        op.erase()


class _Launcher:
    def __init__(self, block: Reader, library: Library) -> None:
        self._block, self._library, self._sizes = block, library, SizeBuilder()
        self._summaries: dict[object, Tensor] = {}
        self._on_memrefs = False

    def replace(self, op: AttentionOp, where: str) -> None:
        if not widths_fit_a_kernel(op):
            raise Unsupported
        self._on_memrefs = not len(op.results)
        reading = Reading(self._block, op, self._block.position_of(op.operation))
        for condition, problem in dict(reading.conditions).items():
            if condition is not TRUE:
                builder.require(self._sizes.value(condition), f"{where}: attention: {problem}")
        attention, out = reading.attention, reading.output
        step = op.attributes[PRODUCT_STEP].value if PRODUCT_STEP in op.attributes else None
        plan = self._library.plan_attention(attention, step)
        fewest = _FEWEST_TILES_TO_SUMMARISE if self._library.on_device else _FEWEST_ON_THE_HOST
        may_skip = reading.has_masks and not self._block.strict
        if may_skip and indices.estimate(attention.keys) > (fewest - 1) * plan.keys:
            summary = companions.Summary(reading, (plan.queries, plan.keys))
            attention = dataclasses.replace(attention, summary=summary.matrix(self._table(summary)))
        attention = reading.flattened(dataclasses.replace(attention, splits=plan.splits))
        if plan.splits == 1:
            self._attend(attention, plan, out)
        else:
            partials = self._scratch(companions.partial_shape(attention), "f32")
            matrix = companions.partial_matrix(attention, partials)
            self._attend(dataclasses.replace(attention, out=matrix), plan, partials)
            self._run(companions.join_kernel(attention, partials), out)
        for result in op.results:
            result.replace_all_uses_with(out.value)
            self._block.tensor(result).value = out.value

    def _table(self, summary: companions.Summary) -> Tensor:
        """Layers share it, unless they are on memrefs, whose masks may change in between."""
        key = summary.rows, summary.value
        if self._on_memrefs or key not in self._summaries:
            self._summaries[key] = table = self._scratch([summary.rows], "i8")
            self._run(summary.kernel(table), table)
        return self._summaries[key]

    def _scratch(self, shape: Sequence[Node], element: str) -> Tensor:
        sizes = self._sizes.sizes([indices.product(shape)])
        value = shaped.empty(sizes, ir.Type.parse(element), on_tensors=not self._on_memrefs)
        return Tensor(tuple(shape), ELEMENTS[element], value)

    def _attend(self, attention: Attention, plan: Plan, out: Tensor) -> None:
        known = words_for(attention.roots, [attention.out.buffer])
        operands, words = list(known), tuple(known.values())
        attention = attention.mapped(lambda value: scalars.rewrite([value], known)[0])
        function = self._library.attention_for(dataclasses.replace(attention, words=words), plan)
        self._launch(function, words, operands, out)

    def _run(self, kernel: Kernel, out: Tensor) -> None:
        kernel, operands = kernel.with_words()
        self._launch(self._library.function_for(kernel), kernel.words, operands, out)

    def _launch(
        self, function: tuple[str, Code], words: Sequence[Node], operands: list[Node], out: Tensor
    ) -> None:
        if len(words) > MOST_WORDS:
            raise Unsupported
        known = dict(zip(words, operands, strict=True))
        results = launch(function, known, [out.value], self._sizes, strided=self._on_memrefs)
        out.value = results[0] if results else out.value
