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
    ZERO,
    Node,
    node,
    ordered,
)
from mublaslt_passes.kernels.groups import Group
from mublaslt_passes.kernels.reading.sizes import Sizes
from mublaslt_passes.kernels.reciprocals import without_division
from mublaslt_passes.kernels.tensors import OUTSIDE, Tensor


class Store(NamedTuple):
    buffer: Node
    offset: Node
    value: Node
    per_row: bool


@dataclasses.dataclass(frozen=True)
class Kernel:
    """Runs its stores for each row and column, or once for each row."""

    rows: Node
    columns: Node
    stores: tuple[Store, ...]
    in_place: bool  # It may read what it writes.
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
    kernel = _with_long_rows(_resolved(group, sizes, strict), shape)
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
            output.tensor.element.to_stored(known[part]),
            output.per_row,
        )
        for output in group.outputs
        for number, part in enumerate(output.parts)
    )
    return Kernel(group.rows, group.columns, stores, group.outputs[0].tensor.strides is not None)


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
