"""Tensors as fusion sees them: a shape, and an expression for the element at any index."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

from mlir import ir

from mublaslt_passes.kernels.algebra import indices
from mublaslt_passes.kernels.algebra.elements import Element
from mublaslt_passes.kernels.algebra.nodes import AXIS, COLUMN, ONE, TRUE, ZERO, Node, node, ordered

NEVER = 1 << 62
MOST_WORDS = 64  # The operands of one launch.
OUTSIDE = ("size", "scalar", "stride")  # Nodes whose values come from outside a kernel.


@dataclasses.dataclass(eq=False)
class Tensor:
    """A tensor or memref of one block. Without `parts`, its elements exist only in memory."""

    shape: tuple[Node, ...]
    element: Element
    value: ir.Value | None = None
    strides: tuple[Node, ...] | None = None  # None: packed.

    # The element at `axes`, which are one variable for each axis, or zero for a unit axis.
    axes: tuple[Node, ...] = ()
    parts: tuple[Node, ...] = ()
    reduces: Node | None = None  # The variable that `parts` loop over.
    covers: frozenset[Tensor] = frozenset()  # The tensors of which it reads every element.
    asserts: bool = False

    op: ir.Operation | None = None
    position: int = 0
    # The operation costs nothing at run time, so it stays for users that are not kernels.
    stays: bool = False
    view_of: Tensor | None = None
    slice_of: Tensor | None = None  # It becomes a view if that tensor is in memory anyway.
    needed_at: int = NEVER  # The position of its first user that is not a kernel.
    # The tensor whose memory it takes. With `update`, it is that tensor with some elements changed.
    destination: Tensor | None = None
    update: Update | None = None

    @functools.cached_property
    def nodes(self) -> list[Node]:
        return ordered(self.parts)

    @functools.cached_property
    def sources(self) -> list[Tensor]:
        return list(dict.fromkeys(n.attr[0] for n in self.nodes if n.op == "read"))

    @functools.cached_property
    def operands(self) -> set[Tensor | Node]:
        """At least those that a kernel needs in order to compute it."""
        layouts = [n for t in (self, *self.sources) for n in (*t.shape, *(t.strides or ()))]
        values = self.nodes + ordered(n for n in layouts if n.op != "const")
        return {*self.sources, *(n for n in values if n.op in OUTSIDE)}

    @functools.cached_property
    def size(self) -> Node:
        return indices.product(self.shape)

    @property
    def reduces_rows(self) -> bool:
        return self.reduces is not None and bool(self.reduces.depends & COLUMN)

    @property
    def base(self) -> Tensor:
        tensor = self
        while tensor.view_of:
            tensor = tensor.view_of
        return tensor

    @property
    def storage(self) -> Tensor:
        """The tensor of which it is a reshape."""
        tensor = self
        while tensor.view_of and not tensor.slice_of:
            tensor = tensor.view_of
        return tensor

    def at(self, where: Sequence[Node], guard: Node = TRUE) -> tuple[Node, ...]:
        """Reads an element, which must exist wherever `guard` holds."""
        args = (guard, *where)
        parts = range(self.element.parts)
        return tuple(node("read", self.element.computed, args, (self, part)) for part in parts)


class Update(NamedTuple):
    """Each element of `writes` is one write. Its parts are a guard, an index, and the value."""

    writes: Tensor
    may_repeat: bool  # Two writes may have the same index.


def axes_of(shape: Sequence[Node]) -> tuple[Node, ...]:
    return tuple(indices.variable(AXIS, size, axis) for axis, size in enumerate(shape))


def extents_of(axes: Sequence[Node]) -> tuple[Node, ...]:
    return tuple(ONE if axis is ZERO else axis.args[0] for axis in axes)
