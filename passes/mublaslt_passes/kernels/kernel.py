"""A finished kernel, which is the same for every target and knows nothing of its operands."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.nodes import (
    BITS,
    COLUMN,
    ONE,
    ROW,
    TRUE,
    ZERO,
    Node,
    node,
    ordered,
)
from mublaslt_passes.kernels.groups import Group
from mublaslt_passes.kernels.reading.sizes import Sizes
from mublaslt_passes.kernels.reciprocals import without_division
from mublaslt_passes.kernels.riders import covers
from mublaslt_passes.kernels.tensors import OUTSIDE, Tensor


class Store(NamedTuple):
    buffer: Node
    offset: Node
    value: Node
    per_row: bool

    @property
    def guard(self) -> Node:
        """Nothing is stored where it is false."""
        return self.value.args[0] if self.value.op == "masked" else TRUE


@dataclasses.dataclass(frozen=True)
class Kernel:
    """Runs its stores for each row and column, or once for each row."""

    rows: Node
    columns: Node
    stores: tuple[Store, ...]
    in_place: bool  # It may read what it writes, or write only some elements.
    words: tuple[Node, ...] = ()

    @property
    def row(self) -> Node:
        return indices.variable(ROW, self.rows)

    @property
    def column(self) -> Node:
        return indices.variable(COLUMN, self.columns)

    @functools.cached_property
    def nodes(self) -> list[Node]:
        return ordered(n for store in self.stores for n in store[:3])

    @property
    def by_rows(self) -> bool:
        """Whether a row cannot be shared out."""
        return any(s.per_row for s in self.stores) or any(n.op == "reduce" for n in self.nodes)

    @property
    def folds(self) -> list[Node]:
        return [n for n in self.nodes if n.op == "fold"]

    @property
    def transposes(self) -> bool:
        """Whether it reads down the columns of some operand."""
        offsets = [indices.terms(n.args[1]) for n in self.nodes if n.op == "load"]
        return any(
            terms.get((self.row,)) == 1
            and terms.get((self.column,)) != 1
            and any(self.column in atoms for atoms in terms)
            for terms in offsets
        )

    @property
    def inputs_read_in_step(self) -> list[int]:
        """The words whose every element is read only for the same element of the only output."""
        store, *others = self.stores
        if others or store.per_row or self.in_place:
            return []
        in_step: dict[Node, bool] = {}
        for load in (n for n in self.nodes if n.op == "load"):
            buffer, offset, _ = load.args
            is_same = offset is store.offset and BITS[load.type] == BITS[store.value.type]
            in_step[buffer] = is_same and in_step.get(buffer, True)
        return sorted(buffer.attr[0] for buffer, holds in in_step.items() if holds)

    def rewritten(self, known: dict[Node, Node], rows: Node, columns: Node) -> Kernel:
        stores = []
        for store in self.stores:
            buffer, offset, value = scalars.rewrite(store[:3], known)
            stores.append(Store(buffer, offset, value, store.per_row))
        return dataclasses.replace(self, rows=rows, columns=columns, stores=tuple(stores))

    def with_words(self) -> tuple[Kernel, list[Node]]:
        """The kernel in terms of parameters, and what to pass for each."""
        outputs = list(dict.fromkeys(store.buffer for store in self.stores))
        known = words_for(
            [self.rows, self.columns, *(n for s in self.stores for n in s[:3])], outputs
        )
        operands, words = list(known), tuple(known.values())
        kernel = self.rewritten(known, *scalars.rewrite([self.rows, self.columns], known))
        return dataclasses.replace(kernel, words=words), operands


def finish(group: Group, sizes: Sizes, strict: bool) -> tuple[Kernel, list[Node]]:
    """The group's kernel, and what to pass for each word. The outputs come last."""
    shape = [sizes.canonical(size, group.position) for size in group.root.shape]
    members = [group, *group.riders]
    kernels = [_reading_in_step(_resolved(each, sizes, strict), each) for each in members]
    kernel = _overlaid(kernels) if group.riders else _with_long_rows(kernels[0], shape)
    return kernel.with_words()


def words_for(roots: Sequence[Node], outputs: Sequence[Node]) -> dict[Node, Node]:
    """A parameter for each thing that comes from outside. The outputs come last."""
    found = [n for n in ordered(roots) if n.op in (*OUTSIDE, "buffer") and n not in outputs]
    return {
        n: node("word", n.type, (), (i, n.op == "size")) for i, n in enumerate([*found, *outputs])
    }


def _resolved(group: Group, sizes: Sizes, strict: bool) -> Kernel:
    """Replaces each read by its definition, or by a load."""
    known: dict[Node, Node] = {}

    def address(tensor: Tensor, where: list[Node], part: int) -> tuple[Node, Node]:
        layout = [sizes.canonical(n, group.position) for n in tensor.strides or tensor.shape]
        if tensor.strides is None:
            offset = indices.linearize(where, layout)
        else:
            offset = functools.reduce(indices.plus, map(indices.times, where, layout), ZERO)
        offset = indices.plus(indices.times(offset, tensor.element.parts), part)
        return node("buffer", "ptr", (), tensor), offset

    def children(value: Node) -> tuple[Node, ...]:
        return (group.definitions[value],) if value in group.definitions else value.args

    roots = [n for output in group.outputs for n in (*output.where, *output.parts)]
    roots += [output.guard for output in group.outputs]
    for old in ordered(roots, children=children):
        args = tuple(known[arg] for arg in children(old))
        if old in group.definitions:
            known[old] = args[0]
        elif old.op == "read":
            tensor, part = old.attr
            bits = node(
                "load", tensor.element.stored, (*address(tensor, [*args[1:]], part), args[0])
            )
            known[old] = tensor.element.from_stored(bits)
        else:
            new = old if args == old.args else scalars.rebuild(old, args)
            known[old] = new if strict else without_division(new)
    stores = tuple(
        Store(
            *address(output.tensor, [known[n] for n in output.where], number),
            scalars.masked(known[output.guard], output.tensor.element.to_stored(known[part])),
            output.per_row,
        )
        for output in group.outputs
        for number, part in enumerate(output.parts)
    )
    in_place = any(o.tensor.update or o.tensor.strides is not None for o in group.outputs)
    return Kernel(group.rows, group.columns, stores, in_place)


def _reading_in_step(kernel: Kernel, group: Group) -> Kernel:
    """Reads old state through the output that replaces it, if only ever just before the write."""
    if kernel.by_rows and len(kernel.stores) > 1:
        return kernel  # One sweep might store what a later one reads.
    known: dict[Node, Node] = {}
    for output in (each for each in group.outputs if each.replaces):
        old, new = (node("buffer", "ptr", (), t) for t in (output.replaces, output.tensor))
        read = {n.args[1] for n in kernel.nodes if n.op == "load" and n.args[0] is old}
        if read and read <= {store.offset for store in kernel.stores if store.buffer is new}:
            known[old] = new
    if not known:
        return kernel
    return dataclasses.replace(kernel.rewritten(known, kernel.rows, kernel.columns), in_place=True)


def _overlaid(kernels: Sequence[Kernel]) -> Kernel:
    """One kernel with the loops of the largest, whose first steps also do the others' work."""
    size = {kernel: indices.times(kernel.rows, kernel.columns) for kernel in kernels}
    host = next(a for a in kernels if all(covers(size[a], size[b]) for b in kernels))
    offset = indices.linearize([host.row, host.column], [host.rows, host.columns])
    stores = []
    for kernel in kernels:
        if kernel.columns is host.columns:
            where, live = (host.row, host.column), indices.less(host.row, kernel.rows)
        else:
            row, column = indices.delinearize(offset, [kernel.rows, kernel.columns])
            where, live = (row, column), indices.less(offset, size[kernel])
        pairs = zip((kernel.row, kernel.column), where, strict=True)
        known = {old: new for old, new in pairs if old.depends}
        guarded = functools.partial(scalars.guarded, guard=live)
        for store in kernel.stores:
            buffer, place, value = scalars.rewrite(store[:3], known, guarded)
            stores.append(Store(buffer, place, scalars.masked(live, value), False))
    return Kernel(host.rows, host.columns, tuple(stores), any(k.in_place for k in kernels))


def _with_long_rows(kernel: Kernel, shape: Sequence[Node]) -> Kernel:
    """Joins as many axes into a row as it can without dividing the column."""
    per_row = [store.per_row for store in kernel.stores]
    if any(n.op == "reduce" for n in kernel.nodes) or any(per_row) != all(per_row):
        return kernel
    if all(per_row):
        known = {kernel.row: indices.variable(COLUMN, kernel.rows)} if kernel.row.depends else {}
        flat = kernel.rewritten(known, ONE, kernel.rows)
        return dataclasses.replace(
            flat, stores=tuple(s._replace(per_row=False) for s in flat.stores)
        )
    size = indices.times(kernel.rows, kernel.columns)
    for axis in range(len(shape)):
        rows, columns = indices.product(shape[:axis]), indices.product(shape[axis:])
        if rows is kernel.rows or indices.times(rows, columns) is not size:
            break
        first = indices.times(indices.variable(ROW, rows), columns)
        offset = indices.plus(first, indices.variable(COLUMN, columns))
        where = indices.delinearize(offset, [kernel.rows, kernel.columns])
        pairs = zip((kernel.row, kernel.column), where, strict=True)
        joined = kernel.rewritten({old: new for old, new in pairs if old.depends}, rows, columns)
        if not any(n.op == "quotient" and n.depends & COLUMN for n in joined.nodes):
            return joined
    return kernel
