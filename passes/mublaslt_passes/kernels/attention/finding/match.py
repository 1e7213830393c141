"""Finds attention behind a product: its weights, their softmax, and the product before that."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Sequence

from mlir import ir

from mublaslt_passes.ir.traversal import users
from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.nodes import AXIS, COLUMN, ZERO, Node, ordered
from mublaslt_passes.kernels.attention import views
from mublaslt_passes.kernels.attention.finding.products import (
    Product,
    ProductReader,
    is_product,
    product_in,
)
from mublaslt_passes.kernels.attention.finding.softmax_form import bare, softmax_of
from mublaslt_passes.kernels.attention.scores import raw_score, simplified
from mublaslt_passes.kernels.attention.views import is_plain_read, tensor_of
from mublaslt_passes.kernels.tensors import NEVER, Tensor

_MOST_NODES = 400
_MOST_EXTRAS = 16
# The numbers of the axes that a match adds to those of its result.
_KEYS, _DEPTH, _FIRST_PART = -1, -2, -3


class Refusal(Exception):
    """It is attention, or nearly, but cannot be fused."""

    def __init__(self, reason: str, detail: str, scores: Tensor) -> None:
        self.reason, self.detail, self.scores = reason, detail, scores


@dataclasses.dataclass
class Match:
    scores: Tensor
    result: Tensor
    between: list[Tensor]
    """The scores and all that is made of them, in program order."""
    result_axes: list[Node]
    """Those of the result, as it lies in memory. Some are split, so that heads can be shared."""
    queries: Node
    keys: Node
    depth: Node
    width: Node
    query: Node
    key: Node
    value: Node
    score: Node
    zero_masked_rows: bool
    narrow_values: bool
    """Whether the weights may be rounded to the type that V has before it is widened."""

    @property
    def batch(self) -> list[Node]:
        return [axis for axis in self.result_axes if axis not in (self.queries, self.width)]


def axes_in(value: Node) -> set[Node]:
    found = ordered([value], children=lambda n: () if n.op == "variable" else n.args)
    return {n for n in found if n.op == "variable"}


class Matcher:
    def __init__(self, block: ProductReader) -> None:
        self.block = block
        self.products = [tensor for tensor in block.defined if is_product(tensor)]
        self._is_product = set(self.products)
        self._readers: dict[Tensor, list[Tensor]] = defaultdict(list)
        for tensor in block.defined:
            for source in tensor.sources:
                self._readers[source].append(tensor)

    def match(self, result: Tensor) -> Match | None:
        """None if the product is nothing like attention's second. It may raise a `Refusal`."""
        self._position = result.position
        assert result.reduces is not None
        column = indices.variable(COLUMN, self.size(result.reduces.args[0]))
        axes = [self.size(axis) for axis in result.axes]
        product = product_in(self.define(result.at(axes)[0], column))
        refusal = None
        for weight, value in (product[1:], product[:0:-1]) if product else ():
            for scores, between in self._candidates(tensor_of(weight)):
                try:
                    return _Attempt(self, scores, between, result, column).run(axes, weight, value)
                except Refusal as found:
                    refusal = refusal or found
        if refusal:
            raise refusal
        return None

    def size(self, size: Node) -> Node:
        return self.block.sizes.canonical(size, self._position)

    def define(self, read: Node, counter: Node | None = None) -> Node:
        return views.definition(self.block, read, self._position, counter)

    def _candidates(self, weights: Tensor) -> list[tuple[Tensor, list[Tensor]]]:
        """The products from which an exponential and a reduction lead to the weights."""
        behind, pending = {weights}, [weights]
        while pending:
            tensor = pending.pop()
            fresh = () if tensor in self._is_product else set(tensor.sources) - behind
            behind.update(fresh)
            pending += fresh
        found = []
        for scores in (each for each in reversed(self.products) if each in behind):
            if self.size(scores.size) is not self.size(weights.size):
                continue
            between = [scores]
            for tensor in sorted(behind - self._is_product, key=lambda each: each.position):
                if any(source in between for source in tensor.sources):
                    between.append(tensor)
            powers = [t for t in between if any(n.attr == "exp" for n in t.nodes if n.op == "call")]
            if any(self._is_summed(each, between) for each in powers):
                found.append((scores, between))
        return found

    def _is_summed(self, tensor: Tensor, between: Sequence[Tensor]) -> bool:
        """Whether a reduction reads it, or a copy of it. That of a SiLU is not."""
        return tensor.reduces is not None or any(
            reader.reduces is not None
            or (is_plain_read(reader.parts[0]) and self._is_summed(reader, between))
            for reader in self._readers[tensor]
            if reader in between
        )

    def is_rounded_to(self, tensor: Tensor, name: str) -> bool:
        """Whether all that sees its elements has them in that type."""
        if tensor.element.name == name:
            return True

        def only_moves(reader: Tensor) -> bool:
            value = reader.parts[0]
            if value.op == "decode" and value.args[0].op == "encode":
                value = value.args[0].args[0]
            return is_plain_read(value) and self.is_rounded_to(reader, name)

        return tensor.needed_at == NEVER and all(map(only_moves, self._readers[tensor]))

    def other_user(self, between: Sequence[Tensor], result: Tensor) -> ir.Operation | None:
        inside = {tensor.op for tensor in (*between, result)}
        for tensor in between:
            for user in users(tensor.value) if tensor.value is not None else ():
                if user not in inside and user.name != "tensor.dim" and not self._is_dead(user):
                    return user
        return None

    def _is_dead(self, op: ir.Operation) -> bool:
        if not self.block.understands(op) or op.name == "mublaslt.matmul":
            return False
        return all(self._is_dead(user) for result in op.results for user in users(result))


class _Attempt:
    """Reads `result` as attention on one candidate for its scores."""

    def __init__(
        self, matcher: Matcher, scores: Tensor, between: list[Tensor], result: Tensor, column: Node
    ) -> None:
        self._matcher, self._block, self._position = matcher, matcher.block, result.position
        self._scores, self._between, self._result, self._column = scores, between, result, column
        self._expanded: dict[Node, Node] = {}
        self._first: set[Product] = set()
        assert scores.reduces is not None
        self._depth = indices.variable(AXIS, matcher.size(scores.reduces.args[0]), _DEPTH)

    def _refusal(self, reason: str, detail: str) -> Refusal:
        return Refusal(reason, detail, self._scores)

    def run(self, axes: Sequence[Node], weight: Node, value: Node) -> Match:
        softmax = softmax_of(self._expand(weight))
        if softmax is None:
            raise self._refusal("attention_form", "the weights are not a softmax over the keys")
        if len(self._first) != 1 or any(n.op == "reduce" for n in ordered([softmax.score])):
            raise self._refusal("attention_form", "a score depends on other scores")
        if user := self._matcher.other_user(self._between, self._result):
            raise self._refusal("weights_needed", f"{user.name} reads the scores or the weights")
        (first,) = self._first
        keys = indices.variable(AXIS, self._column.args[0], _KEYS)
        known = {self._column: keys}
        left, right, value, score = scalars.rewrite([*first[1:], value, softmax.score], known)
        query, key = (right, left) if keys in axes_in(left) else (left, right)
        score = simplified(self._with_masks_inlined(score, keys, axes_in(key) | axes_in(value)))
        if not all(map(_fits_a_region, ordered([score]))) or _count_leaves(score) > _MOST_EXTRAS:
            raise self._refusal("attention_form", "the scores are changed in too many ways")

        moving = [axis for axis in axes if axis is not ZERO]
        moving, (query, key, value, score) = self._split(moving, [query, key, value, score])
        in_query, in_key, in_value = (axes_in(self._offset(n)) for n in (query, key, value))
        widths = [axis for axis in moving if axis not in in_query | in_key | axes_in(score)]
        if keys in in_query or not {keys, self._depth} <= in_key or self._depth not in in_query:
            raise self._refusal("attention_form", "the softmax is not over the rows of an operand")
        rows = [axis for axis in moving if axis in in_query - in_key - in_value]
        queries, width = (_longest(each) for each in (rows, [a for a in widths if a in in_value]))
        stored = tensor_of(views.sources_of(self._block, value, self._position)[-1]).element.name
        return Match(
            *(self._scores, self._result, self._between, moving, queries, keys, self._depth, width),
            *(query, key, value, score, softmax.zero_masked_rows),
            self._matcher.is_rounded_to(self._result, stored),
        )

    def _expand(self, value: Node) -> Node:
        """Replaces each read of what is made of the scores by its expression."""
        return scalars.rewrite([value], self._expanded, self._expand_read)[0]

    def _expand_read(self, value: Node) -> Node:
        if value.op != "read" or (tensor := tensor_of(value)) not in self._between:
            return value
        if not is_plain_read(value):
            raise self._refusal("attention_form", "the scores are padded, joined or gathered")
        if tensor is self._scores:
            # The sum becomes the raw score, so that its terms are free of the column.
            expression = self._matcher.define(value, self._depth)
            (total,) = (n for n in ordered([expression]) if n.op == "reduce")
            self._first.add(Product(total, *bare(total.args[0]).args))
            return scalars.rewrite([expression], {total: raw_score()})[0]
        if tensor.reduces is not None:
            is_over_keys = self._matcher.size(tensor.reduces.args[0]) is self._column.args[0]
            if not (tensor.reduces_rows and is_over_keys) or value.depends & COLUMN:
                raise self._refusal("attention_form", "a reduction is not over the keys")
        return self._expand(self._matcher.define(value, self._column))

    def _with_masks_inlined(self, score: Node, keys: Node, of_keys: set[Node]) -> Node:
        """Computes on the spot what would take memory for each pair of a query and a key."""
        room = _MOST_NODES - len(ordered([score]))
        known: dict[Node, Node] = {}

        def inline(value: Node) -> Node:
            nonlocal room
            if not is_plain_read(value):
                return value
            tensor, axes = tensor_of(value), axes_in(value)
            if not tensor.parts or tensor.reduces or tensor.asserts or len(tensor.nodes) > room:
                return value
            is_large = keys in axes and bool(axes - of_keys)
            if not (is_large or is_plain_read(tensor.parts[0]) or self._is_counted(tensor)):
                return value
            expression = self._matcher.define(value)
            if not all(map(_fits_a_region, ordered([expression]))):
                return value
            room -= len(tensor.nodes) if not tensor.stays else 0
            return scalars.rewrite([expression], known, inline)[0]

        return scalars.rewrite([score], known, inline)[0]

    def _is_counted(self, tensor: Tensor) -> bool:
        """Whether it is made of indices and constants alone, and has integers."""
        if not tensor.parts or tensor.reduces:
            return False
        is_cheap = not tensor.sources or tensor.element.computed[0] == "i" or tensor.stays
        return is_cheap and all(map(self._is_counted, tensor.sources))

    def _offset(self, read: Node) -> Node:
        earliest = views.sources_of(self._block, read, self._position)[-1]
        return views.offset_of(self._block, earliest, self._position)

    def _split(self, axes: list[Node], roots: list[Node]) -> tuple[list[Node], list[Node]]:
        """Parts joined axes, such as groups and heads, that the operands share differently."""
        number = _FIRST_PART
        while True:
            offsets = [self._offset(read) for read in roots[:3]]
            of_batch = axes_in(offsets[1])
            found = [n for n in ordered(offsets) if n.op == "quotient"]
            found += [n for n in ordered(roots[3:]) if n.op == "quotient" and n.args[0] in of_batch]
            splits = [
                n.args
                for n in found
                if n.args[0] in axes and indices.remainder(n.args[0].args[0], n.args[1]) is ZERO
            ]
            if not splits:
                return axes, roots
            axis, size = splits[0]
            outer = indices.variable(AXIS, indices.quotient(axis.args[0], size), number)
            inner, number = indices.variable(AXIS, size, number - 1), number - 2
            whole = indices.plus(indices.times(outer, size), inner)
            roots = list(scalars.rewrite(roots, {axis: whole}))
            place = axes.index(axis)
            axes = [
                *axes[:place],
                *(n for n in (outer, inner) if n is not ZERO),
                *axes[place + 1 :],
            ]


def _longest(axes: Sequence[Node]) -> Node:
    return max(reversed(axes), key=lambda axis: indices.estimate(axis.args[0]), default=ZERO)


def _count_leaves(score: Node) -> int:
    return sum(n.op in ("read", "scalar", "size") for n in ordered([score]))


def _fits_a_region(value: Node) -> bool:
    if value.op == "read":
        return is_plain_read(value) and tensor_of(value).value is not None
    if value.op == "scalar":
        return not isinstance(value.attr[0].type, ir.ComplexType)
    return value.op not in ("check", "after", "fold", "result", "reduce")
