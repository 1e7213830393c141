"""Builds linalg over named axes, to stand in for an op on tensors or on memrefs."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mlir import ir

from mublaslt_dialect import ops
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import Size, shaped
from mublaslt_passes.ir.builder.scalars import Scalar, literal
from mublaslt_passes.ir.types import strided_type


@dataclass(frozen=True)
class Array:
    """A tensor or memref, with the name of each stored axis."""

    value: ir.Value
    axes: tuple[str, ...]
    broadcast: frozenset[str] = frozenset()
    """The axes of size 1 that stand for any size."""

    @property
    def element(self) -> str:
        return str(self.value.type.element_type)

    def after(self, op: ir.Operation | ir.OpView) -> Array:
        """What `op`, whose last result it is on tensors, leaves in this destination."""
        return replace(self, value=op.results[-1]) if shaped.is_tensor(self.value) else self

    def joined(self, outer: str, joined: str) -> Array:
        """Merges the axis `outer` and the next one into `joined`."""
        at = self.axes.index(outer)
        groups = [[axis] for axis in range(len(self.axes))]
        groups[at : at + 2] = [[at, at + 1]]
        axes = (*self.axes[:at], joined, *self.axes[at + 2 :])
        return replace(self, value=shaped.collapse_shape(self.value, groups), axes=axes)


class Loop:
    """The body of one `linalg.generic`, whose inputs are whatever it reads."""

    def __init__(self, block: ir.Block, loops: Sequence[str]) -> None:
        self._block, self._loops = block, loops
        self.inputs: list[Array] = []

    def read(self, array: Array) -> Scalar:
        self.inputs.append(array)
        return Scalar(self._block.add_argument(array.value.type.element_type, ir.Location.current))

    def index(self, axis: str) -> Scalar:
        return Scalar(builder.loop_index(self._loops.index(axis)))

    def gather(self, array: Array, at: Mapping[str, Scalar]) -> Scalar:
        """Reads at the loops' position, but for the axes in `at`."""
        indices = [
            at.get(axis) or (literal(0) if axis in array.broadcast else self.index(axis))
            for axis in array.axes
        ]
        return Scalar(builder.element_at(array.value, *(index.value for index in indices)))


class Snippet:
    def __init__(self, operands: Mapping[str, ir.Value]) -> None:
        self.on_tensors = shaped.is_tensor(operands["d"])
        self.sizes: dict[str, Size] = {}
        self._operands = operands
        self._temporaries: list[ir.Value] = []
        self._outside_loop: ir.InsertionPoint | None = None

    def operand(self, name: str, axes: Sequence[str], may_broadcast: Sequence[str] = ()) -> Array:
        """The axes that it does not broadcast take their sizes from it, unless they have some."""
        value = self._operands[name]
        units = {axis for axis, size in zip(axes, value.type.shape, strict=True) if size == 1}
        broadcast = frozenset(units.intersection(may_broadcast))
        for position, axis in enumerate(axes):
            if axis not in self.sizes and axis not in broadcast:
                with self._outside_loop or ir.InsertionPoint.current:
                    self.sizes[axis] = builder.size_of(value, position)
        return Array(value, tuple(axes), broadcast)

    def size(self, axis: str) -> Scalar:
        return Scalar(self.sizes[axis])

    def empty(
        self, element: str, axes: Sequence[str], broadcast: frozenset[str] = frozenset()
    ) -> Array:
        sizes = [1 if axis in broadcast else self.sizes[axis] for axis in axes]
        value = shaped.empty(sizes, ir.Type.parse(element), self.on_tensors)
        self._temporaries += [] if self.on_tensors else [value]
        return Array(value, tuple(axes), broadcast)

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Frees the buffers that are made within it."""
        outer = len(self._temporaries)
        yield
        self._free(outer)

    def _free(self, first: int = 0) -> None:
        for buffer in self._temporaries[first:]:
            builder.do("memref.dealloc", buffer)
        del self._temporaries[first:]

    def window(self, array: Array, axis: str, start: Scalar, length: Scalar, renamed: str) -> Array:
        """A view of `length` elements along `axis`."""
        known = {**self.sizes, **dict.fromkeys(array.broadcast, 1), axis: length.value}
        offsets = [start.value if each == axis else 0 for each in array.axes]
        sizes = [known[each] for each in array.axes]
        if self.on_tensors:
            view = shaped.extract_slice(array.value, offsets, sizes)
        else:
            # With every stride left open, the view's type does not depend on the sizes.
            whole = shaped.cast(array.value, strided_type(array.value.type))
            view = shaped.subview(whole, offsets, sizes, [None] * len(sizes))
        axes = tuple(renamed if each == axis else each for each in array.axes)
        return replace(array, value=view, axes=axes)

    def generic(
        self, out: Array, body: Callable[[Loop, Scalar], Scalar], reduced: Sequence[str] = ()
    ) -> Array:
        """`body` takes the element that `out` holds, and returns the new one."""
        # Only the body tells the inputs, so it is built first, with a stand-in for that element.
        loops, holder = [*out.axes, *reduced], builder.create("scf.execute_region", [], regions=1)
        block = holder.regions[0].blocks.append(out.value.type.element_type)
        loop, old = Loop(block, loops), block.arguments[0]
        self._outside_loop = ir.InsertionPoint.current
        with ir.InsertionPoint(block):
            builder.do("linalg.yield", body(loop, Scalar(old)).value)
        self._outside_loop = None
        old.replace_all_uses_with(block.add_argument(old.type, ir.Location.current))
        block.erase_argument(0)
        maps = [shaped.index_map(loops, x.axes, x.broadcast) for x in loop.inputs]
        maps.append(shaped.index_map(loops, out.axes))
        inputs, summed = [x.value for x in loop.inputs], range(len(out.axes), len(loops))
        op = shaped.generic(inputs, [out.value], maps, summed, block)
        holder.erase()
        return out.after(op)

    def compute(self, out: Array, body: Callable[[Loop], Scalar]) -> Array:
        return self.generic(out, lambda loop, _: body(loop).to(out.element))

    def map(self, element: str, axes: Sequence[str], body: Callable[[Loop], Scalar]) -> Array:
        return self.compute(self.empty(element, axes), body)

    def zeros(self, element: str, axes: Sequence[str]) -> Array:
        return self.map(element, axes, lambda _: literal(0, element))

    def maxima(self, start: Array, reduced: Sequence[str], term: Callable[[Loop], Scalar]) -> Array:
        """The largest of `start` and each term. It keeps NaN."""
        return self.generic(start, lambda loop, largest: largest.at_least(term(loop)), reduced)

    def replace(self, op: ir.OpView, results: Sequence[Array]) -> None:
        if not self.on_tensors:
            self._free()
        builder.replace(op, *(result.value for result in results if self.on_tensors))


def matmul(a: Array, b: Array, out: Array, **keywords: Any) -> Array:
    return out.after(ops.matmul(a.value, b.value, out.value, **keywords))
