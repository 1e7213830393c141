"""Gathers what one launch computes: products of the same rows, with the ops before and after."""

from __future__ import annotations

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from mlir import ir

from mublaslt_passes.ir.discardable import PRODUCT_STEP
from mublaslt_passes.ir.traversal import defining_op, users
from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.nodes import AXIS, COLUMN, TRUE, Node, node, ordered, variants
from mublaslt_passes.kernels.attention.finding.products import product_in
from mublaslt_passes.kernels.attention.views import axes_in, tensor_of
from mublaslt_passes.kernels.costs import work
from mublaslt_passes.kernels.kernel import Store
from mublaslt_passes.kernels.products import problem
from mublaslt_passes.kernels.products.inlining import Definitions, Inliner, only_moves
from mublaslt_passes.kernels.products.problem import Products, Segment, Statistic
from mublaslt_passes.kernels.reading.values import Unsupported
from mublaslt_passes.kernels.reciprocals import without_division
from mublaslt_passes.kernels.tensors import Tensor
from mublaslt_passes.target.few_rows import MATRIX_STEPS

_MOST_AFTER = 96  # Tensors.
_MOST_STATISTICS = 4
# A device computes an element of the rows again for every few columns.
_MOST_WORK_BEFORE = 32


class Operand(NamedTuple):
    tensor: Tensor
    where: tuple[Node, ...]


class Product:
    """A product's tensor, in terms of a row, a column and a position along the sum.

    The weights are the operand that has more elements.
    """

    def __init__(self, block: Definitions, tensor: Tensor) -> None:
        found = product_in(tensor.parts[0])
        assert found is not None and tensor.reduces is not None
        self.tensor, self.depth = tensor, int(tensor.reduces.args[0].attr)
        reads = sorted(found[1:], key=lambda read: _count(_kept_axes(tensor, read)))
        self.rows, self.columns = (_count(_kept_axes(tensor, read)) for read in reads)
        self.row, self.column = problem.row_of(self.rows), problem.column_of(self.columns)
        self.position = problem.position_of(self.depth)
        known = {tensor.reduces: self.position}
        for read, counter in zip(reads, (self.row, self.column), strict=True):
            axes = _kept_axes(tensor, read)
            places = indices.delinearize(counter, [axis.args[0] for axis in axes])
            known.update(zip(axes, places, strict=True))
        self.left, self.right = (
            Operand(tensor_of(read), scalars.rewrite(read.args[1:], known)) for read in reads
        )
        self.offset = indices.linearize(scalars.rewrite(tensor.axes, known), tensor.shape)
        self._block = block

    @property
    def step(self) -> str:
        assert self.tensor.op is not None
        return str(self.tensor.op.attributes[PRODUCT_STEP].value)

    @property
    def weight_steps(self) -> set[Tensor]:
        roots = [self.right.tensor]
        return self._block.widening(*roots) or self._block.behind(roots, only_moves)

    @property
    def weights(self) -> Node:
        steps = self.weight_steps
        # Before matrix units, a step that is rounded takes one instruction for two weights.
        return Inliner(steps, steps if self.step in MATRIX_STEPS else set()).element(*self.right)

    @property
    def layout(self) -> problem.Layout:
        return problem.layout_of(self.weights, self.column, self.position)

    @property
    def plain_left(self) -> Node:
        """With no arithmetic inlined. Siblings have the same."""
        return Inliner(self._block.behind([self.left.tensor], only_moves)).element(*self.left)


def _kept_axes(tensor: Tensor, read: Node) -> list[Node]:
    return [axis for axis in tensor.axes if axis.depends & AXIS and axis in axes_in(read)]


def _count(axes: Sequence[Node]) -> int:
    return indices.estimate(indices.product(axis.args[0] for axis in axes))


def exists_before(value: ir.Value | None, anchor: ir.Operation) -> bool:
    op = None if value is None else defining_op(value)
    return op is None or op.block != anchor.block or op.is_before_in_block(anchor)


class Family:
    """Its launch stands in the place of the first product, and so comes before every user.

    `readers` has the tensors that read each tensor. Without it, nothing after is fused.
    """

    def __init__(
        self,
        block: Definitions,
        products: Sequence[Product],
        readers: dict[Tensor, list[Tensor]],
        fuses_before: bool,
    ) -> None:
        self._block, self._products, self._readers = block, products, readers
        assert products[0].tensor.op is not None
        self.anchor: ir.Operation = products[0].tensor.op
        self.step = products[0].step
        self._is_ready = functools.cache(self._can_be_read)
        # The tensors from the products on, each with the offset that a row and a column give.
        self._members = {product.tensor: product.offset for product in products}
        self._grow()
        self.outputs = self._trim()
        self.replaced = sorted(self._members, key=lambda tensor: -tensor.position)
        self._before = self._sole_sources() if fuses_before else set()
        self.replaced += sorted(self._before, key=lambda tensor: -tensor.position)

    def _can_be_read(self, tensor: Tensor) -> bool:
        if tensor.value is not None and exists_before(tensor.value, self.anchor):
            return True
        is_elementwise = tensor.reduces is None and self._block.may_inline(tensor)
        is_light = len(self._block.behind([tensor], self._is_late)) < _MOST_AFTER // 4
        return is_elementwise and is_light and all(map(self._is_ready, tensor.sources))

    def _is_late(self, tensor: Tensor) -> bool:
        return not exists_before(tensor.value, self.anchor)

    def _grow(self) -> None:
        pending = list(self._members)
        for member in pending:
            for tensor in self._readers.get(member, ()):
                has_room = tensor not in self._members and len(self._members) < _MOST_AFTER
                if has_room and self._follows(tensor, member):
                    self._members[tensor] = self._members[member]
                    pending.append(tensor)

    def _follows(self, tensor: Tensor, member: Tensor) -> bool:
        """Whether each element needs only the same element of the members, and what is ready."""
        if tensor.size is not member.size or tensor.reduces or not self._block.may_inline(tensor):
            return False
        own = indices.linearize(tensor.axes, tensor.shape)
        for read in (n for n in tensor.nodes if n.op == "read"):
            source = tensor_of(read)
            if source not in self._members:
                if not self._is_ready(source):
                    return False
            elif (
                self._members[source] is not self._members[member]
                or source.size is not member.size
                or read.args[0] is not TRUE
                or indices.linearize(read.args[1:], source.shape) is not own
            ):
                return False
        return True

    def _trim(self) -> list[Tensor]:
        """The members to store. What follows from one is left to the kernel that reads it."""
        while True:
            members = sorted(self._members, key=lambda tensor: tensor.position)
            ops = {tensor.op for tensor in members}
            outputs = [tensor for tensor in members if not ops.issuperset(_users(tensor))]
            ends = set(outputs)
            for tensor in members:
                if tensor.reduces is None and not ends.isdisjoint(tensor.sources):
                    ends.add(tensor)
                    del self._members[tensor]
            if len(self._members) == len(members):
                return outputs

    def _sole_sources(self) -> set[Tensor]:
        """The tensors that only this launch needs, such as a norm's, or a widened bias."""
        first, ops = self._products[0], {tensor.op for tensor in self._members}

        def fits(tensor: Tensor) -> bool:
            if tensor.reduces is None:
                return tensor not in self._members
            sizes = tensor.size.attr, tensor.reduces.args[0].attr, tensor.element.computed
            return sizes == (first.rows, first.depth, "f32")

        found: set[Tensor] = set()
        candidates = self._block.behind(self._sources(self._members), fits)
        for tensor in sorted(candidates, key=lambda tensor: -tensor.position):
            if tensor.op is not None and ops.issuperset(_users(tensor)):
                ops.add(tensor.op)
                found.add(tensor)
        return found

    def _sources(self, tensors: Iterable[Tensor]) -> list[Tensor]:
        """What they read, but for the weights."""
        lefts = {product.tensor: [product.left.tensor] for product in self._products}
        return [source for tensor in tensors for source in lefts.get(tensor, tensor.sources)]

    def describe(self) -> Products:
        """Raises `Unsupported` if one kernel cannot do all this."""
        first, own = self._products[0], set(self.replaced)
        # Other kernels may compute these too.
        shared = self._block.behind(
            self._sources(self.replaced),
            lambda t: t not in own and t.reduces is None and (only_moves(t) or self._is_late(t)),
        )
        inliner = functools.partial(Inliner, own | shared, shared, first.position)
        segments: dict[tuple[int, Node], list[Product]] = defaultdict(list)
        for product in self._products:
            segments[product.columns, product.offset].append(product)
        described = Products(
            first.rows,
            first.depth,
            first.layout,
            problem.bits_of(first.weights, first.columns * first.depth),
            (),
            inliner({}).element(*first.left),
            tuple(self._segment(products, inliner) for products in segments.values()),
        )
        described = _with_statistics(described, self._block.strict)
        self._check(described)
        return described

    def _segment(
        self, products: Sequence[Product], inliner: Callable[[dict[Tensor, Node]], Inliner]
    ) -> Segment:
        first, stores = products[0], []
        totals = {
            product.tensor: problem.total_of(number, first.row, first.column)
            for number, product in enumerate(products)
        }
        for tensor in self.outputs:
            if self._members[tensor] is first.offset and tensor.size is first.tensor.size:
                where = indices.delinearize(first.offset, tensor.shape)
                value = tensor.element.to_stored(inliner(totals).element(tensor, where))
                stores.append(Store(node("buffer", "ptr", (), tensor), first.offset, value, False))
        weights = tuple(product.weights for product in products)
        streams = problem.streams_of(weights, first.columns * first.depth)
        return Segment(first.columns, weights, tuple(stores), streams)

    def _check(self, described: Products) -> None:
        terms = [statistic.term for statistic in described.statistics]
        counters = {n for n in ordered(terms) if n.op == "variable"}
        costs = (sum(map(work, variants([n], COLUMN))) for n in (described.left, *terms))
        loaded = [n.args[0].attr for n in ordered(described.roots) if n.op == "load"]
        if (
            len(terms) > _MOST_STATISTICS
            or counters - {described.row, described.position}
            or (self._before and max(costs) > _MOST_WORK_BEFORE)
            or any(tensor in self.replaced or self._is_late(tensor) for tensor in loaded)
        ):
            raise Unsupported


def _with_statistics(products: Products, strict: bool) -> Products:
    statistics: list[Statistic] = []
    known: dict[Node, Node] = {}

    def finish(value: Node) -> Node:
        if value.op != "reduce":
            return value if strict else without_division(value)
        statistics.append(Statistic(value.attr, value.args[0]))
        return problem.statistic_of(len(statistics) - 1, products.row)

    named = products.mapped(lambda value: scalars.rewrite([value], known, finish)[0])
    return dataclasses.replace(named, statistics=tuple(statistics))


def _users(tensor: Tensor) -> list[ir.Operation]:
    assert tensor.value is not None
    return users(tensor.value)
