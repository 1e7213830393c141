"""Writes attention for a device: the part that describes one problem to the sources beside this."""

from __future__ import annotations

from importlib import resources
from typing import NamedTuple

from mublaslt_passes.kernels.algebra import indices
from mublaslt_passes.kernels.algebra.nodes import ONE, ROW, ZERO, Node, const
from mublaslt_passes.kernels.attention.generating.problem import Attention, Matrix, Plan
from mublaslt_passes.kernels.attention.scores import factor_of, raw_score
from mublaslt_passes.kernels.device.expressions import literal
from mublaslt_passes.kernels.device.values import ValueWriter
from mublaslt_passes.kernels.kernel import Kernel, Store
from mublaslt_passes.kernels.writer import Code


class _Step(NamedTuple):
    """A product step: the function that has it, and how it shares a tile among threads."""

    function: str
    files: tuple[str, ...]
    queries: int
    threads_of_a_query: int = 0
    threads_of_a_key: int = 0


_STEPS = {
    "scalar": _Step("attend_scalar", ("attention.cuh",), 32, 4),
    "matrix": _Step("attend_matrix", ("attention.cuh", "attention_matrix_units.cuh"), 128, 2),
    "few_queries": _Step(
        "attend_few_queries", ("attention.cuh", "attention_few_queries.cuh"), 4, threads_of_a_key=1
    ),
}
# Where threads share the keys, each has sums for all of its block's queries.
_SHARED_KEYS, _MOST_SHARED_SUMS = 128, 512
_MATRIX_KEYS, _WARP_GROUP_QUERIES = 64, 64
# The scalar step's tiles must fit the 28 KiB of the smallest device.
_SCALAR_TILE_ELEMENTS = 5120
_MOST_SCALAR_KEYS = 32
# About what keeps a large device busy. With fewer, the keys are split.
_ENOUGH_BLOCKS, _ENOUGH_MATRIX_SPLITS = 256, 512
_FEWEST_KEYS_OF_A_SPLIT = 128
_FEWEST_KEYS_TO_SPLIT = 512
_MOST_SPLITS = 32
_CACHE_BYTES, _MOST_TOGETHER = 16 << 20, 32


def plan_device(attention: Attention, step: str | None) -> Plan:
    step = step if step in _STEPS else "scalar"
    queries, keys = _STEPS[step].queries, _MATRIX_KEYS
    entries, rows = indices.estimate(attention.entries), indices.estimate(attention.queries)
    if step == "few_queries":
        most = queries if queries * attention.width <= _MOST_SHARED_SUMS else queries // 2
        tiles = max(-(-rows // most), 1)
        queries, keys = max(-(-rows // tiles), 1), _SHARED_KEYS
        # Each tile fills the device as an entry does.
        entries, rows = entries * tiles, queries
    elif step == "scalar":
        fitting = _SCALAR_TILE_ELEMENTS // (attention.depth + attention.width + 20)
        keys = min(_MOST_SCALAR_KEYS, 1 << fitting.bit_length() - 1)
    elif rows <= _WARP_GROUP_QUERIES or entries * -(-rows // queries) < _ENOUGH_BLOCKS // 2:
        queries = _WARP_GROUP_QUERIES
    length, splits = indices.estimate(attention.keys), 1
    if rows <= queries and length >= _FEWEST_KEYS_TO_SPLIT:
        wanted = (_ENOUGH_MATRIX_SPLITS if step == "matrix" else _ENOUGH_BLOCKS) // max(entries, 1)
        splits = max(1, min(wanted, length // _FEWEST_KEYS_OF_A_SPLIT, _MOST_SPLITS))
    return Plan(step, queries, keys, splits)


def _entries_together(attention: Attention) -> int:
    """Where tiles are skipped, the longest blocks of several entries start first, so that none is
    left to run alone at the end. Their keys and values must fit the cache together."""
    matrices = (attention.depth, attention.key), (attention.width, attention.value)
    row_bytes = sum(length * matrix.element.bytes for length, matrix in matrices)
    most = _CACHE_BYTES // max(indices.estimate(attention.keys) * row_bytes, 1)
    counts = range(min(most, _MOST_TOGETHER), 1, -1) if attention.summary else ()
    return next((n for n in counts if indices.remainder(attention.entries, n) is ZERO), 1)


def sources_for(plan: Plan) -> list[str]:
    folder = resources.files(__package__)
    return [folder.joinpath(name).read_text(encoding="utf-8") for name in _STEPS[plan.step].files]


def emit_device_attention(attention: Attention, plan: Plan, name: str) -> Code:
    return _Emitter(attention, plan).run(name)


class _Emitter(ValueWriter):
    def __init__(self, attention: Attention, plan: Plan) -> None:
        # Its own kernel decides nothing but how exact the library's functions must be.
        store = Store(attention.out.buffer, ONE, attention.score, False)
        super().__init__(Kernel(ONE, ONE, (store,), in_place=False), strict=False)
        self.attention, self.plan = attention, plan

    def run(self, name: str) -> Code:
        attention, plan, step = self.attention, self.plan, _STEPS[self.plan.step]
        tiles = indices.ceil_quotient(attention.queries, plan.queries)
        together = _entries_together(attention)
        runs = indices.quotient(attention.entries, together)
        shape = [runs, indices.index(plan.splits), tiles, indices.index(together)]
        blocks = indices.product(shape)
        threads = plan.queries * step.threads_of_a_query + plan.keys * step.threads_of_a_key
        self._shape(f"{name}_shape")
        # Narrow heads leave registers for several blocks, whose products and softmaxes overlap.
        is_narrow = plan.step == "matrix" and max(attention.depth, attention.width) <= 64
        resident = 512 if is_narrow else 0
        is_short = plan.step == "few_queries" or plan.splits > 1
        with self.function(name, attention.words, threads, resident, overlaps=is_short):
            block = indices.variable(ROW, blocks, 3)
            self.bind(block, "(u64)blockIdx.x")
            run, split, turn, member = indices.delinearize(block, shape)
            self.bind(
                attention.entry, self.name(indices.plus(indices.times(run, together), member))
            )
            # Under a causal mask the last queries have most to do, so they start first.
            tile = indices.minus(indices.minus(tiles, 1), turn)
            summary = attention.summary
            matrices = (attention.query, attention.key, attention.value, attention.out)
            fields = [
                *map(self._matrix, matrices),
                self._address(summary, summary.offset(tile, indices.index(0))) if summary else "0",
                *map(
                    self.name,
                    (attention.queries, attention.keys, indices.times(tile, plan.queries)),
                ),
                f"(u32){self.name(split)}",
            ]
            self._function("score", attention.score)
            self._function("unmasked", attention.unmasked)
            self.line(f"const Attention<{name}_shape> attention = {{{', '.join(fields)}}};")
            self.line(f"{step.function}(attention, score, unmasked);")
        return Code(self.text, self.checks, blocks, indices.index(threads))

    def _shape(self, name: str) -> None:
        attention, plan = self.attention, self.plan
        matrices = {"Factor": attention.query, "Value": attention.value, "Out": attention.out}
        numbers = {"depth": attention.depth, "width": attention.width}
        numbers |= {"queries": plan.queries, "keys": plan.keys, "splits": plan.splits}
        flags = {
            "hasMasks": attention.score is not attention.unmasked,
            "isSummarised": attention.summary is not None,
            "zeroMaskedRows": attention.zero_masked_rows,
        }
        reals = {"faint": attention.faint, "factor": factor_of(attention.unmasked) or 0.0}
        with self.scope(f"struct {name}", "};"):
            for role, matrix in matrices.items():
                self.line(f"typedef {matrix.element.name.upper()} {role};")
            for kind, values in (("int", numbers), ("bool", flags)):
                for key, number in values.items():
                    self.line(f"static constexpr {kind} {key} = {int(number)};")
            for key, real in reals.items():
                self.line(f"static constexpr f32 {key} = {literal(const('f32', real))};")

    def _address(self, matrix: Matrix, offset: Node) -> str:
        return f"&{self.element(matrix.buffer, self.ready(offset), matrix.element.stored)}"

    def _matrix(self, matrix: Matrix) -> str:
        strides = (f"(s64){self.name(n)}" for n in (matrix.row_stride, matrix.column_stride))
        return f"{{{self._address(matrix, matrix.start)}, {', '.join(strides)}}}"

    def _function(self, name: str, value: Node) -> None:
        with self.scope(f"auto {name} = [&](f32 raw, u64 row, u64 column) -> f32", "};"):
            self.names[self.lower(raw_score())] = "raw"
            self.bind(self.attention.row, "row")
            self.bind(self.attention.column, "column")
            self.line(f"return {self.name(value)};")
