"""Finds attention behind a product: its weights, their softmax, and the product before that."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

from mlir import ir

from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.nodes import (
    AXIS,
    COLUMN,
    STEP,
    ZERO,
    Node,
    const,
    node,
    ordered,
)
from mublaslt_passes.kernels.attention import views
from mublaslt_passes.kernels.attention.finding.dataflow import Dataflow
from mublaslt_passes.kernels.attention.finding.endings import (
    Ending,
    attended,
    endings_of,
    is_as_large,
)
from mublaslt_passes.kernels.attention.finding.ir_writer import is_writable, leaves_of
from mublaslt_passes.kernels.attention.finding.masks import with_masks_inlined
from mublaslt_passes.kernels.attention.finding.products import Product
from mublaslt_passes.kernels.attention.finding.softmax_form import (
    Softmax,
    bare,
    is_exponential,
    softmax_of,
)
from mublaslt_passes.kernels.attention.scores import raw_score, simplified
from mublaslt_passes.kernels.attention.views import axes_in, is_plain_read, tensor_of
from mublaslt_passes.kernels.tensors import Tensor

_MOST_STEPS = 150
_MOST_EXTRAS = 16
# The numbers of the axes that a match adds to those of its result.
_KEYS, _DEPTH, _FIRST_PART = -1, -2, -3


class Refusal(Exception):
    """It is attention, or nearly, but cannot be fused."""

    def __init__(
        self, reason: str, detail: str, scores: Tensor, user: ir.Operation | None = None
    ) -> None:
        self.reason, self.detail, self.scores, self.user = reason, detail, scores, user


@dataclasses.dataclass
class Match:
    between: list[Tensor]
    """The scores and all that is made of them, up to the second product, in program order."""
    ending: Ending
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
    def scores(self) -> Tensor:
        return self.between[0]

    @property
    def result(self) -> Tensor:
        return self.ending.tensors[-1]

    @property
    def batch(self) -> list[Node]:
        return [axis for axis in self.result_axes if axis not in (self.queries, self.width)]


def match_attention(flow: Dataflow, product: Tensor) -> Match | None:
    """None if the product is nothing like attention's second. It may raise a `Refusal`."""
    refusals = []
    for ending in endings_of(flow, product):
        factors = ending.product.left, ending.product.right
        for weight, value in (factors, factors[::-1]):
            if ending.late_step:
                weight = node(ending.late_step[0], weight.type, (weight, ending.late_step[1]))
            for between in flow.paths_to(_tensors_in(weight)):
                if not (flow.sums_an_exponential(between) and _scales_a_power(weight, between)):
                    continue
                try:
                    return _Attempt(flow, between, ending).run(weight, value)
                except Refusal as refusal:
                    # A router's softmax, say, only scales the operand, and is nobody's attention.
                    if is_as_large(flow.block, _tensors_in(weight)[0], refusal.scores):
                        refusals.append(refusal)
    if refusals:
        raise refusals[0]
    return None


def _tensors_in(*values: Node) -> list[Tensor]:
    return [tensor_of(n) for n in ordered(values) if n.op in ("read", "gather")]


def _scales_a_power(weight: Node, between: Sequence[Tensor]) -> bool:
    """Whether it is a multiple of an exponential, as a classifier's gradient is not."""

    def factors(value: Node) -> Sequence[Node]:
        if value.op == "read":
            tensor = tensor_of(value)
            return tensor.parts if tensor in between and tensor.reduces is None else ()
        if bare(value) is not value:
            return [bare(value)]
        if value.op in ("mulf", "extf", "truncf"):
            return value.args
        return value.args[:1] if value.op == "divf" else value.args[1:] * (value.op == "select")

    return any(map(is_exponential, ordered([weight], children=factors)))


class _Attempt:
    """Reads an ending as attention on one candidate for its scores."""

    def __init__(self, flow: Dataflow, between: list[Tensor], ending: Ending) -> None:
        self._flow, self._block, self._position = flow, flow.block, ending.tensors[-1].position
        self._scores, self._between, self._ending = between[0], between, ending
        self._column = ending.column
        self._expanded: dict[Node, Node] = {}
        self._first: set[Product] = set()
        assert self._scores.reduces is not None
        self._depth = indices.variable(AXIS, self._size(self._scores.reduces.args[0]), _DEPTH)

    def _refusal(self, reason: str, detail: str, user: ir.Operation | None = None) -> Refusal:
        return Refusal(reason, detail, self._scores, user)

    def _size(self, size: Node) -> Node:
        return self._block.sizes.canonical(size, self._position)

    def _define(self, read: Node, counter: Node | None = None) -> Node:
        return views.definition(self._block, read, self._position, counter)

    def run(self, weight: Node, value: Node) -> Match:
        self._check_users(value)
        self._check_types_and_sizes()
        softmax = self._softmax(weight)
        (first,) = self._first
        keys = indices.variable(AXIS, self._column.args[0], _KEYS)
        known = {self._column: keys}
        left, right, value, score = scalars.rewrite([*first[1:], value, softmax.score], known)
        query, key = (right, left) if keys in axes_in(self._offset(left)) else (left, right)
        score = self._region(score, keys, axes_in(key) | axes_in(value))

        moving = [axis for axis in self._ending.axes if axis is not ZERO]
        moving, (query, key, value, score) = self._split(moving, [query, key, value, score])
        in_query, in_key, in_value = (axes_in(self._offset(n)) for n in (query, key, value))
        if keys in in_query:
            raise self._refusal("attention_form", "both operands of the scores change with the key")
        of_scores = in_query | in_key | axes_in(score)
        stored = tensor_of(views.sources_of(self._block, value, self._position)[-1]).element.name
        return Match(
            between=self._between,
            ending=self._without_keys(softmax),
            result_axes=moving,
            queries=_longest([axis for axis in moving if axis in in_query - in_key - in_value]),
            keys=keys,
            depth=self._depth,
            width=_longest([axis for axis in moving if axis in in_value - of_scores]),
            query=query,
            key=key,
            value=value,
            score=score,
            zero_masked_rows=softmax.zero_masked_rows,
            narrow_values=self._flow.is_rounded_to(self._ending.tensors[-1], stored),
        )

    def _check_users(self, value: Node) -> None:
        *steps, result = self._ending.tensors
        user = self._flow.other_user([*self._between, *steps, result], result)
        kept = _tensors_in(value, self._ending.element)
        if user is None and any(tensor in self._between for tensor in kept):
            user = result.op
        if user is not None:
            raise self._refusal("weights_needed", "the scores or the weights are read again", user)

    def _check_types_and_sizes(self) -> None:
        tensors = [*self._between, *self._ending.tensors]
        if any(tensor.element.name == "f64" for tensor in tensors):
            raise self._refusal("attention_types", "it is computed in f64")
        if any(self._size(t.size) is ZERO for t in (*tensors, *self._scores.sources)):
            raise self._refusal("attention_form", "an axis is empty")
        if len(self._between) > _MOST_STEPS:
            raise self._refusal("attention_form", "the scores are changed in too many ways")

    def _softmax(self, weight: Node) -> Softmax:
        softmax = softmax_of(self._expand(weight))
        if isinstance(softmax, str):
            raise self._refusal("attention_form", softmax)
        if len(self._first) != 1 or any(n.op == "reduce" for n in ordered([softmax.score])):
            raise self._refusal("attention_form", "a score depends on other scores")
        if softmax.score.type != "f32":
            raise self._refusal("attention_types", "the softmax is computed in f64")
        return softmax

    def _region(self, score: Node, keys: Node, of_keys: set[Node]) -> Node:
        (score,) = scalars.rewrite([score], {}, _as_gather)
        score = simplified(with_masks_inlined(self._block, self._position, score, keys, of_keys))
        extras = [n for n in leaves_of(score) if n.op not in ("variable", "carried")]
        if not all(map(is_writable, ordered([score]))):
            raise self._refusal("attention_form", "a change of the scores can fail or has a branch")
        if len(extras) > _MOST_EXTRAS:
            raise self._refusal("attention_form", "the scores are changed in too many ways")
        return score

    def _without_keys(self, softmax: Softmax) -> Ending:
        """The op gives 0 if there are no keys, but a division after the product gives 0 / 0."""
        if not self._ending.late_step or softmax.guards_the_total:
            return self._ending
        has_none = scalars.compare("eq", self._column.args[0], 0)
        quotient = scalars.select(has_none, const("f32", math.nan), attended())
        (element,) = scalars.rewrite([self._ending.element], {attended(): quotient})
        return self._ending._replace(element=element)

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
            expression = self._define(value, self._depth)
            (total,) = (n for n in ordered([expression]) if n.op == "reduce")
            self._first.add(Product(total, *bare(total.args[0]).args))
            return scalars.rewrite([expression], {total: raw_score()})[0]
        if tensor.reduces is not None:
            is_over_keys = self._size(tensor.reduces.args[0]) is self._column.args[0]
            if not (tensor.reduces_rows and is_over_keys) or value.depends & COLUMN:
                detail = "a reduction is not a maximum or a sum over the keys"
                raise self._refusal("attention_form", detail)
        return self._expand(self._define(value, self._column))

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


def _as_gather(value: Node) -> Node:
    """A checked read of a table becomes an operand, whose own kernel makes the check."""
    if value.op != "after" or len(value.args) != 2 or value.depends & STEP:
        return value
    check, read = value.args
    if read.op != "read" or check.op != "check":
        return value
    tensor, (guard, *where) = tensor_of(read), read.args
    is_unconditional = scalars.invert(check.args[0]) is guard
    is_real = tensor.value is not None and tensor.element.parts == 1
    return (
        node("gather", read.type, tuple(where), read.attr)
        if is_unconditional and is_real
        else value
    )
