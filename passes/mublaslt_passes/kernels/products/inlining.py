"""Spells an element of a tensor in terms of loads, through the tensors that are not stored."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence, Set

from mlir import ir

from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.nodes import BITS, COLUMN, TRUE, Node, node
from mublaslt_passes.kernels.attention.views import is_plain_read, tensor_of
from mublaslt_passes.kernels.costs import size_in_bytes
from mublaslt_passes.kernels.products.roundings import without_exact_rounding
from mublaslt_passes.kernels.reading.reader import Reader
from mublaslt_passes.kernels.reading.values import Unsupported
from mublaslt_passes.kernels.tensors import OUTSIDE, Tensor

_MOST_TENSORS, _MOST_READS, _MOST_STORED = 48, 512, 16
_MOST_PACKED = 32  # Weights in one stored element.


def is_static(tensor: Tensor) -> bool:
    return all(size.op == "const" for size in tensor.shape)


def only_moves(tensor: Tensor) -> bool:
    """Whether it takes no arithmetic: it is a constant, or a view or a widening of another."""
    (value,) = tensor.parts
    return tensor.reduces is None and (value.op == "const" or is_plain_read(value))


def stored_behind(steps: Set[Tensor]) -> set[Tensor]:
    """What they read, other than each other."""
    return {source for tensor in steps for source in tensor.sources} - set(steps)


class Definitions(Reader):
    """A block, and which of its tensors the kernel of a product may compute for itself."""

    keeps_rows_whole = True

    def __init__(self, ops: Sequence[ir.Operation], strict: bool, decisive: Set[ir.Value]) -> None:
        super().__init__(ops, strict, decisive)
        guarded = {requirement.op for requirement in self.requirements}
        self.stored = {tensor for tensor in self.defined if tensor.op in guarded}

    def may_inline(self, tensor: Tensor) -> bool:
        """Checks and dynamic sizes are left to the other kernels."""
        if len(tensor.parts) != 1 or tensor in self.stored or tensor.asserts:
            return False
        if tensor.op is not None and len(tensor.op.results) != 1:
            return False
        return (
            all(
                each.value is not None and is_static(each) and each.element.parts == 1
                for each in (tensor, *tensor.sources)
            )
            and not any(n.op in ("check", "fold", *OUTSIDE) for n in tensor.nodes)
        )  # fmt: skip

    def behind(self, roots: Iterable[Tensor], wanted: Callable[[Tensor], bool]) -> set[Tensor]:
        """The tensors that can be inlined on the way back from `roots`, as far as `wanted`."""
        found: set[Tensor] = set()
        pending = list(roots)
        for tensor in pending:
            is_new = tensor not in found and len(found) < _MOST_TENSORS
            if is_new and self.may_inline(tensor) and wanted(tensor):
                found.add(tensor)
                pending += tensor.sources
        return found

    def widening(self, weights: Tensor) -> set[Tensor]:
        """The tensors that make `weights` from a narrower form. None do if it has no such form."""
        steps = self.behind([weights], lambda tensor: tensor.reduces is None)
        stored = stored_behind(steps)
        has_codes = any(
            _MOST_PACKED * indices.estimate(each.size) >= indices.estimate(weights.size)
            and (each.element.computed != "f32" or BITS[each.element.stored] < 32)
            and each.element != weights.element
            for each in stored
        )
        is_smaller = sum(map(size_in_bytes, stored)) < size_in_bytes(weights)
        if not (has_codes and is_smaller and len(stored) <= _MOST_STORED):
            return set()
        try:
            Inliner(steps).element(weights, weights.axes)
        except Unsupported:
            return set()
        return steps


class Inliner:
    """`shared` tensors are rounded as other kernels see them, and `given` ones have one element.

    A reduction must run along `depth`. Where one does not, or the expression grows too large, it
    raises `Unsupported`.
    """

    def __init__(
        self,
        inlined: Set[Tensor],
        shared: Set[Tensor] = frozenset(),
        depth: Node | None = None,
        given: Mapping[Tensor, Node] | None = None,
    ) -> None:
        self._inlined, self._depth, self._given = inlined, depth, given or {}
        self._shared = shared
        self._reads: dict[Node, Node] = {}

    def element(self, tensor: Tensor, where: Sequence[Node]) -> Node:
        """It has the value that it would have if it were stored."""
        return _rounded(tensor, self._read(tensor.at(where)[0]))

    def _finish(self, value: Node, guard: Node) -> Node:
        if value.op == "read":
            return self._read(scalars.guarded(value, guard))
        return without_exact_rounding(value)

    def _read(self, read: Node) -> Node:
        if read not in self._reads:
            if len(self._reads) > _MOST_READS:
                raise Unsupported
            self._reads[read] = self._define(tensor_of(read), read.args[0], read.args[1:])
        return self._reads[read]

    def _define(self, tensor: Tensor, guard: Node, where: Sequence[Node]) -> Node:
        if tensor in self._given:
            return self._given[tensor]
        if tensor not in self._inlined:
            place = node("buffer", "ptr", (), tensor), indices.linearize(where, tensor.shape), guard
            return tensor.element.from_stored(node("load", tensor.element.stored, place))
        known = {axis: at for axis, at in zip(tensor.axes, where, strict=True) if axis.depends}
        if tensor.reduces is not None:
            is_per_row = guard is TRUE and not any(at.depends & COLUMN for at in where)
            is_along = self._depth is not None and tensor.reduces.args == self._depth.args
            if self._depth is None or not (is_per_row and is_along):
                raise Unsupported
            known[tensor.reduces] = self._depth
        finish = functools.partial(self._finish, guard=guard)
        (value,) = scalars.rewrite(tensor.parts, known, finish)
        return _rounded(tensor, value) if tensor in self._shared else value


def _rounded(tensor: Tensor, value: Node) -> Node:
    return without_exact_rounding(tensor.element.rounded(value))
