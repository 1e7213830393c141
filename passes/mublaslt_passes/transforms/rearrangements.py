"""Spells ops that only move elements, and that nothing bufferizes, as ones that kernels take."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from mlir import ir

from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import Size, element_at
from mublaslt_passes.ir.traversal import walk
from mublaslt_passes.module_pass import ModulePass

_CAST = "builtin.unrealized_conversion_cast"


class ExpandRearrangements(ModulePass):
    """Spells packs, gathers and casts of sign as ops that kernels take."""

    name = "mublaslt-expand-rearrangements"

    def run(self, module: ir.Operation) -> None:
        for op in walk(module, _EXPANSIONS):
            if _is_expandable(op):
                with ir.InsertionPoint(op), op.location:
                    builder.replace(op, _EXPANSIONS[op.name](op))


def _is_expandable(op: ir.Operation) -> bool:
    if len(op.results) != 1 or not isinstance(op.result.type, ir.RankedTensorType):
        return False
    if op.name != _CAST:
        return True
    forms = {re.sub(r"[su](?=i\d+>$)", "", str(value.type)) for value in (*op.operands, op.result)}
    return len(op.operands) == 1 and len(forms) == 1


def _change_of_sign(op: ir.Operation) -> ir.Value:
    """StableHLO's lowering leaves such a cast wherever a tensor is unsigned."""
    return builder.build("tensor.bitcast", op.result.type, op.operands[0])


def _generate(
    op: ir.Operation, sizes: Sequence[Size], element: Callable[[list[ir.Value]], ir.Value]
) -> ir.Value:
    result = op.result.type
    dynamic = builder.dynamic_part(result, sizes)
    generate = builder.create("tensor.generate", [result], *dynamic, regions=1)
    block = generate.regions[0].blocks.append(*[ir.IndexType.get()] * result.rank)
    with ir.InsertionPoint(block):
        builder.do("tensor.yield", element(list(block.arguments)))
    return generate.result


def _tiling(op: ir.Operation, packed: ir.Value) -> tuple[list[int], dict[int, Size]]:
    """The plain axis behind each outer one, and the tile of each tiled axis, in their order."""
    tiled = list(op.attributes["inner_dims_pos"])
    rank = packed.type.rank - len(tiled)
    order = list(op.attributes["outer_dims_perm"]) if "outer_dims_perm" in op.attributes else []
    tiles = dict(zip(tiled, builder.sizes_of(packed)[rank:], strict=True))
    return order or list(range(rank)), tiles


def _pack(op: ir.Operation) -> ir.Value:
    source, packed, padding = op.operands[0], op.operands[1], op.opview.padding_value
    (order, tiles), limits = _tiling(op, packed), builder.sizes_of(source)

    def element(at: list[ir.Value]) -> ir.Value:
        indices: list[Size] = [at[order.index(axis)] for axis in range(len(order))]
        for (axis, tile), inner in zip(tiles.items(), at[len(order) :], strict=True):
            indices[axis] = builder.add(builder.product([indices[axis], tile]), inner)
        if padding is None:
            return element_at(source, *indices)
        clamped = [
            builder.arith("minsi", index, builder.add(limits[axis], -1)) if axis in tiles else index
            for axis, index in enumerate(indices)
        ]
        value = element_at(source, *clamped)
        for axis in tiles:
            inside = builder.compare("slt", indices[axis], limits[axis])
            value = builder.build("arith.select", value.type, inside, value, padding)
        return value

    return _generate(op, builder.sizes_of(packed), element)


def _unpack(op: ir.Operation) -> ir.Value:
    packed, plain = op.operands[0], op.operands[1]
    order, tiles = _tiling(op, packed)

    def element(at: list[ir.Value]) -> ir.Value:
        outer = [builder.arith("divui", at[a], tiles[a]) if a in tiles else at[a] for a in order]
        inner = [builder.arith("remui", at[axis], tile) for axis, tile in tiles.items()]
        return element_at(packed, *outer, *inner)

    return _generate(op, builder.sizes_of(plain), element)


def _gather(op: ir.Operation) -> ir.Value:
    source, table = op.operands
    gathered, leading = list(op.attributes["gather_dims"]), table.type.rank - 1
    keeps_ones = op.result.type.rank == leading + source.type.rank
    axes = [axis for axis in range(source.type.rank) if keeps_ones or axis not in gathered]

    def element(at: list[ir.Value]) -> ir.Value:
        indices = dict(zip(axes, at[leading:], strict=True))
        for position, axis in enumerate(gathered):
            indices[axis] = builder.as_index(element_at(table, *at[:leading], position))
        return element_at(source, *(indices[axis] for axis in range(source.type.rank)))

    kept = [1 if axis in gathered else builder.size_of(source, axis) for axis in axes]
    return _generate(op, [*builder.sizes_of(table)[:leading], *kept], element)


_EXPANSIONS = {
    "linalg.pack": _pack,
    "linalg.unpack": _unpack,
    "tensor.gather": _gather,
    _CAST: _change_of_sign,
}
