"""Attention in its many spellings, and programs that are one step away from it."""

from dataclasses import replace

import numpy as np

from . import bounds, contractions, epilogues, surroundings
from .bounds import Bounded
from .builder import aligned, shape
from .expressions import Space
from .reductions import reduce_to, sum_to

NEAR_MISSES = ("weights returned", "dropout", "another axis", "no maximum", "another sum")


def attend(builder):
    choose = builder.choose
    element = choose.pick(("f32", "f32", "f32", "bf16", "f16", "f64"))
    miss = choose.pick(NEAR_MISSES) if choose.one_in(4) else None
    changes = [choose.pick(CHANGES) for _ in range(choose.below(4))]
    # A NaN in a hidden key may or may not be seen.
    builder.special_data &= not {_index_mask, _tensor_mask} & set(changes)
    *batch, queries, keys = builder.product_axes("bbmn", (3, 3, 33, 33))
    batch = tuple(axis for axis in batch if axis is builder.long_axis or not choose.one_in(3))
    depth, width = builder.axis(17), builder.axis(17)
    shared = tuple(axis for axis in batch if not choose.one_in(4))
    q, k, v = (
        contractions.operand(builder, element, _order(builder, axes), 1)
        for axes in ((*batch, queries, depth), (*shared, keys, depth), (*shared, keys, width))
    )
    space = Space(builder, _order(builder, (*batch, queries, keys)))
    scores = space.read(contractions.product(builder, q, k, space.axes))
    for change in changes:
        scores = change(scores, queries, keys)
    over = queries if miss == "another axis" else keys
    weights, total = _softmax(scores, over, miss)
    if miss == "weights returned":
        builder.returns(space.store(weights))
    if miss == "dropout":
        weights = space.where("ogt", space.argument(weights.element, space.axes), 0, weights, 0)

    result = Space(builder, _order(builder, (*batch, queries, width)))
    weights = space.store(space.cast(weights, element))
    if bounds.width(element) == 2:
        # Fused, the weights are rounded before they are divided, and so round differently.
        weights = replace(weights, value=bounds.rounded(weights.value, element, False))
    mixed = result.read(contractions.product(builder, weights, v, result.axes))
    mixed = mixed if total is None else mixed / result.read(total)
    if choose.one_in(3):
        # An activation in several ops would otherwise divide once in each.
        mixed = result.read(result.store(mixed))
        mixed = choose.pick((epilogues.bias, epilogues.addend, *epilogues.GRADIENTS))(mixed)
    elif choose.one_in(2):
        mixed = result.cast(mixed, element)
    out = result.store(mixed)
    builder.returns(builder.arranged(out, choose.shuffled(out.axes)) if choose.one_in(4) else out)

    is_plain = builder.numerics == "default" and builder.kind == "tensor" and element != "f64"
    is_whole = min(keys.size, depth.size) > 1 and 0 not in shape((*result.axes, keys))
    return {"attention"} if is_plain and is_whole and not miss else None


def _order(builder, axes):
    return builder.choose.shuffled(axes) if builder.choose.one_in(3) else axes


def _scale(scores, _queries, _keys):
    factor = scores.space.factor(scores.element, (0.25, 0.3, 2))
    return scores / factor if scores.space.choose.one_in(3) else scores * factor


def _bias(scores, _queries, _keys):
    space = scores.space
    axes = tuple(axis for axis in space.axes if not space.choose.one_in(3))
    return scores + space.argument(scores.element, axes)


def _soft_cap(scores, _queries, _keys):
    return scores.space.function("tanh", scores / 4) * 4


def _index_mask(scores, queries, keys):
    """Causal, or a window. Some rows may be left with no key."""
    space, builder = scores.space, scores.space.builder
    first, count = space.choose.pick(((0, 2**30), (-1, 2**30), (0, 3), (-2, 70)))
    hidden = space.choose.pick((-np.inf, -1e9, -1e30))
    rows, columns = (
        aligned(Bounded.exact(np.arange(axis.size)), (axis,), space.axes).centre
        for axis in (queries, keys)
    )
    kept = (rows - columns >= -first) & (rows - columns < count - first)
    hidden = float(bounds.DTYPES[scores.element](hidden))
    array = space.store(scores)
    value = Bounded(
        np.where(kept, array.value.centre, hidden), np.where(kept, array.value.radius, 0)
    )
    start, length = (builder.emit(f"arith.constant {n} : index") for n in (first, count))
    number = builder.constant(hidden, array.element)
    body = [
        f"%row = linalg.index {space.axes.index(queries)} : index",
        f"%column = linalg.index {space.axes.index(keys)} : index",
        "%gap = arith.subi %row, %column : index",
        f"%moved = arith.addi %gap, {start} : index",
        f"%kept = arith.cmpi ult, %moved, {length} : index",
        f"%r = arith.select %kept, %in0, {number} : {array.element}",
        f"linalg.yield %r : {array.element}",
    ]
    out = builder.empty(array.element, space.axes)
    return space.read(builder.generic(space.axes, [(array, space.axes)], out, body, value))


def _tensor_mask(scores, _queries, keys):
    """Hides the keys from some place on, by an addend."""
    space, builder = scores.space, scores.space.builder
    axes = (*(a for a in space.axes if a is not keys and space.choose.one_in(2)), keys)
    lengths = builder.random.integers(keys.size + 1, size=(*shape(axes[:-1]), 1))
    hidden = space.choose.pick((-np.inf, -1e9, -1e4))
    data = np.where(np.arange(keys.size) <= lengths, 0, hidden)
    data = data.astype(bounds.DTYPES[scores.element])
    return scores + space.read(builder.argument(scores.element, axes, data))


CHANGES = (_scale, _scale, _bias, _soft_cap, _index_mask, _tensor_mask)


def _softmax(scores, over, miss):
    """The weights and, if the division is left until after the product, their total."""
    space, builder, element = scores.space, scores.space.builder, scores.element
    array, index = space.store(scores), space.axes.index(over)
    rest = tuple(axis for axis in space.axes if axis is not over)
    peak = Bounded(
        array.value.centre.max(index, initial=-np.inf), array.value.radius.max(index, initial=0)
    )
    if not miss and over.size and space.choose.one_in(4):
        return space.read(surroundings.softmax_op(builder, array, index)), None
    shifted = space.read(array)
    if miss != "no maximum":
        op = "arith.maximumf"
        shifted -= space.read(reduce_to(builder, array, rest, op, peak, -np.inf))
    powers = space.store(space.function("exp", shifted))
    # A weight that would be subnormal may be 0.
    powers = replace(powers, value=Bounded(powers.value.centre, powers.value.radius + 1e-37))
    terms = space.store(space.read(powers) + 1) if miss == "another sum" else powers
    total = sum_to(builder, terms, rest)
    form = space.choose.pick(("quotient", "quotient", "reciprocal", "late"))
    if form == "late" and miss != "another axis":
        return space.read(powers), total
    if form == "reciprocal":
        rows = Space(builder, rest)
        inverse = rows.store(rows.constant(1, element) / rows.read(total))
        return space.read(powers) * space.read(inverse), None
    return space.read(powers) / space.read(total), None
