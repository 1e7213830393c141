"""The pass that makes one batched call of equal products on evenly spaced slices."""

from __future__ import annotations

import dataclasses
import math
from collections import defaultdict
from collections.abc import Hashable, Sequence

from mlir import ir

from mublaslt_dialect import ops
from mublaslt_dialect.ops import MatmulOp
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import shaped
from mublaslt_passes.ir.discardable import RECORDS
from mublaslt_passes.ir.traversal import defining_op, matmuls_in
from mublaslt_passes.module_pass import TargetPass
from mublaslt_passes.report.amendments import answer_for, records_of
from mublaslt_passes.target import needs

_INPUTS = ("a", "b", "c", "bias")
_KEPT = (
    "alpha",
    "beta",
    "transpose_a",
    "transpose_b",
    "conjugate_a",
    "conjugate_b",
    "epilogue",
    "compute",
    "emulation",
    "fast_accum",
    "sm_count_target",
)
_PERMUTATIONS = ("permute_a", "permute_b", "permute_c", "permute_d")
# A larger product fills the machine alone.
_MOST_TERMS = 1 << 27


@dataclasses.dataclass(frozen=True)
class _Slice:
    source: ir.Value
    offsets: tuple[int, ...]
    sizes: tuple[int, ...]


class BatchSiblings(TargetPass):
    """Joins small, equal `mublaslt.matmul`s on evenly spaced slices of the same tensors.

    They become one batched call, with no copy of an operand.
    """

    name = "mublaslt-batch-siblings"

    def run(self, module: ir.Operation) -> None:
        capabilities = self.capabilities()
        groups: dict[Hashable, list[MatmulOp]] = defaultdict(list)
        for op in matmuls_in(module):
            wanted = ("batch", "batched_epilogue", "batch_vectors") if op.epilogue else ("batch",)
            signature = needs.signature_of(op)
            if _is_candidate(op) and all(capabilities.has(name, signature) for name in wanted):
                groups[_likeness(op)].append(op)
        for group in groups.values():
            if len(group) > 1:
                with ir.InsertionPoint(group[0]), group[0].location:
                    _join(group)


def _is_candidate(op: MatmulOp) -> bool:
    operands = op.named_operands
    if not op.results or set(operands) - {*_INPUTS, "d"} or op.fill_mode != "full":
        return False
    if any(name in op.attributes for name in _PERMUTATIONS):
        return False
    if not all(
        v.type.has_static_shape and v.type.rank == 2 - (n == "bias") for n, v in operands.items()
    ):
        return False
    # A part of the batch would have to be copied to become a result.
    is_returned = any(use.owner.operation.name == "func.return" for use in op.result.uses)
    terms = math.prod(op.d.type.shape) * (needs.static_k(op) or 0)
    return not is_returned and 0 < terms <= _MOST_TERMS


def _slice_of(value: ir.Value) -> _Slice:
    """A value that is no static slice counts as all of itself."""
    op = defining_op(value)
    if op is not None and op.name == "tensor.extract_slice" and len(op.operands) == 1:
        offsets, sizes, strides = (
            tuple(op.attributes[f"static_{part}"]) for part in ("offsets", "sizes", "strides")
        )
        if set(strides) == {1} and op.operands[0].type.has_static_shape:
            return _Slice(op.operands[0], offsets, sizes)
    return _Slice(value, (0,) * value.type.rank, tuple(value.type.shape))


def _likeness(op: MatmulOp) -> Hashable:
    inputs = [(name, value) for name, value in op.named_operands.items() if name != "d"]
    ignored = {RECORDS, *op.annotations}
    return (
        op.operation.block,
        op.d.type,
        *((name, op.attributes[name]) for name in op.attributes if name not in ignored),
        *((name, v.type, _slice_of(v).source, _slice_of(v).sizes) for name, v in inputs),
    )


def _spacing(slices: Sequence[_Slice]) -> tuple[int, int] | None:
    """The axis and the step between the slices; a step of 0 if they are one and the same."""
    first = slices[0]
    steps = [b - a for a, b in zip(first.offsets, slices[1].offsets, strict=True)]
    for index, each in enumerate(slices):
        if each.offsets != tuple(o + index * s for o, s in zip(first.offsets, steps, strict=True)):
            return None
    moving = [(axis, step) for axis, step in enumerate(steps) if step]
    if len(moving) != 1:
        return None if moving else (0, 0)
    axis, step = moving[0]
    fits = first.offsets[axis] + len(slices) * step <= first.source.type.shape[axis]
    return (axis, step) if step >= first.sizes[axis] and fits else None


def _join(group: list[MatmulOp]) -> None:
    first = group[0]
    names = [name for name in _INPUTS if name in first.named_operands]
    slices = {name: [_slice_of(getattr(op, name)) for op in group] for name in names}
    spacings = {name: spacing for name in names if (spacing := _spacing(slices[name]))}
    if len(spacings) < len(names) or not (spacings["a"][1] or spacings["b"][1]):
        return
    if (
        "bias" in names
        and spacings["bias"][1]
        and any(s != 1 for s in slices["bias"][0].sizes[: spacings["bias"][0]])
    ):
        return  # A bias has no permutation that could bring its batch axis to the front.
    keywords = {name: getattr(first, name) for name in (*_KEPT, *names)}
    for name, (axis, step) in spacings.items():
        if step:
            keywords[name], order = _stack(
                slices[name][0], axis, step, len(group), keywords[name].type
            )
            keywords |= {f"permute_{name}": order} if name != "bias" else {}
    shape, element = first.d.type.shape, first.d.type.element_type
    out = shaped.empty([len(group), *shape], element)
    batched = ops.matmul(d=out, **keywords)
    answer_for(batched, [number for op in group for number in records_of(op)])
    parts = [
        shaped.extract_slice(batched.result, [i, 0, 0], [1, *shape], shape)
        for i in range(len(group))
    ]
    for op, part in zip(group, parts, strict=True):
        builder.replace(op, part)


def _stack(
    first: _Slice, axis: int, step: int, count: int, part: ir.RankedTensorType
) -> tuple[ir.Value, list[int]]:
    """A view of all the slices, and the permutation that brings their new axis to the front."""
    before, after = first.sizes[:axis], first.sizes[axis + 1 :]
    covering = [*before, count * step, *after]
    split = [*before, count, step, *after]
    groups = [[i + (i > axis)] if i != axis else [i, i + 1] for i in range(len(covering))]
    covered = shaped.extract_slice(first.source, first.offsets, covering)
    expanded = shaped.expand_shape(covered, groups, shaped.retyped(covered, split))
    kept = _kept_axes(first.sizes, part.shape)
    position = sum(each < axis for each in kept)
    shape = [*part.shape[:position], count, *part.shape[position:]]
    sizes = [*before, count, first.sizes[axis], *after]
    order = [position, *(each for each in range(len(shape)) if each != position)]
    return shaped.extract_slice(expanded, [0] * len(sizes), sizes, shape), order


def _kept_axes(sizes: Sequence[int], shape: Sequence[int]) -> list[int]:
    """The axes of a slice that its result keeps; the others have size 1."""
    kept: list[int] = []
    for axis, size in enumerate(sizes):
        if len(kept) < len(shape) and size == shape[len(kept)]:
            kept.append(axis)
    return kept
