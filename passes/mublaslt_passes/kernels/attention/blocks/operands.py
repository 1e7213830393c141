"""The operands of one `mublaslt.attention` over named axes, and a block's part of each."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

from mlir import ir

from mublaslt_dialect.ops import AttentionOp
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import Size, shaped
from mublaslt_passes.ir.builder.scalars import Scalar
from mublaslt_passes.ir.builder.snippet import Array, Loop, Snippet
from mublaslt_passes.ir.traversal import defining_op, describe_location
from mublaslt_passes.ir.types import strided_type

QUERIES, KEYS, DEPTH, WIDTH = "queries", "keys", "depth", "width"
_VIEWS = ("tensor.cast", "tensor.collapse_shape", "tensor.expand_shape")


class Operands:
    """Building it checks the dynamic sizes. `code.sizes` are those of the current block."""

    def __init__(self, op: AttentionOp) -> None:
        self.code = Snippet({"d": op.out})
        self.batch = tuple(f"batch{number}" for number in range(op.out.type.rank - 2))
        self.scores = (*self.batch, QUERIES, KEYS)
        self.starts: dict[str, Size] = {}
        self._uses: list[tuple[str, Array, Sequence[str]]] = []
        self.out = self._array("out", op.out, op.permute_out, (QUERIES, WIDTH), ())
        self.query = self._array("query", op.query, op.permute_query, (QUERIES, DEPTH), self.batch)
        self.key = self._array("key", op.key, op.permute_key, (KEYS, DEPTH), self.batch)
        self.value = self._array("value", op.value, op.permute_value, (KEYS, WIDTH), self.batch)
        self.extras: list[Array | ir.Value] = [
            self._array(f"with operand {number}", extra, None, (QUERIES, KEYS), self.scores)
            if isinstance(extra.type, ir.ShapedType)
            else extra
            for number, extra in enumerate(op.extras)
        ]
        self._settle_sizes(f"{describe_location(op.location)}: attention")

    def _array(
        self,
        name: str,
        value: ir.Value,
        order: Sequence[int] | None,
        matrix: tuple[str, str],
        may_share: Sequence[str],
    ) -> Array:
        seen = (*self.batch, *matrix)
        axes = tuple(seen[order.index(n)] for n in range(len(seen))) if order else seen
        units = {axis for axis, size in zip(axes, value.type.shape, strict=True) if size == 1}
        array = Array(value, axes, frozenset(units.intersection(may_share)))
        self._uses.append((name, array, seen))
        return array

    def _settle_sizes(self, where: str) -> None:
        found = [
            (axis, builder.size_of(array.value, array.axes.index(axis)), f"axis {number} of {name}")
            for name, array, seen in self._uses
            for number, axis in enumerate(seen)
            if axis not in array.broadcast
        ]
        for axis, size, what in sorted(found, key=lambda each: not isinstance(each[1], int)):
            wanted = self.code.sizes.setdefault(axis, size)
            builder.require_equal(size, wanted, f"{where}: {what} has the wrong size")

    def narrow(self, axis: str, start: Size, length: Size) -> None:
        self.starts[axis], self.code.sizes[axis] = start, length

    def ranges(self, array: Array) -> tuple[list[Size], list[Size]]:
        """The offsets and sizes of the block's part."""
        offsets: Mapping[str, Size] = {**self.starts, **dict.fromkeys(array.broadcast, 0)}
        sizes: Mapping[str, Size] = {**self.code.sizes, **dict.fromkeys(array.broadcast, 1)}
        return [offsets.get(axis, 0) for axis in array.axes], [sizes[axis] for axis in array.axes]

    def is_whole(self, array: Array) -> bool:
        return not self.starts.keys() & (set(array.axes) - array.broadcast)

    def part(self, array: Array) -> Array:
        if self.is_whole(array):
            return array
        offsets, sizes = self.ranges(array)
        if self.code.on_tensors:
            view = shaped.extract_slice(array.value, offsets, sizes)
        else:
            whole = shaped.cast(array.value, strided_type(array.value.type))
            view = shaped.subview(whole, offsets, sizes, [None] * len(sizes))
        return dataclasses.replace(array, value=view)

    def part_of_extra(self, extra: Array) -> Array:
        """One that is generated is generated here, so that the rest of it never exists."""
        if self.is_whole(extra):
            return extra
        return self.part(dataclasses.replace(extra, value=_regenerated(extra.value) or extra.value))

    def position(self, loop: Loop, axis: str) -> Scalar:
        """In the whole problem."""
        within = loop.index(axis)
        return within + Scalar(self.starts[axis]) if axis in self.starts else within


def _regenerated(value: ir.Value) -> ir.Value | None:
    op = defining_op(value)
    if op is not None and op.name == "tensor.generate":
        return op.clone().result
    if op is None or op.name not in _VIEWS or (source := _regenerated(op.operands[0])) is None:
        return None
    view = op.clone()
    view.operands[0] = source
    return view.result
