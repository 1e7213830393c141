"""What else a program does around a product: loops, row-wise work, and reused storage."""

from dataclasses import replace

import numpy as np

from . import bounds, contractions, epilogues
from .bounds import Bounded
from .builder import Axis, aligned, shape
from .expressions import Space

WIDE = ("f32", "f64")


def causal_mask(builder, x):
    """Replaces the elements above the diagonal, by their indices."""
    array = x.space.store(x)
    if len(array.axes) < 2 or x.element not in WIDE:
        return array
    rank, number = len(array.axes), builder.choose.pick((0, -np.inf))
    kept = np.tri(*shape(array.axes[-2:]), dtype=bool)
    value = Bounded(
        np.where(kept, array.value.centre, number), np.where(kept, array.value.radius, 0)
    )
    body = [
        f"%row = linalg.index {rank - 2} : index",
        f"%column = linalg.index {rank - 1} : index",
        "%kept = arith.cmpi uge, %row, %column : index",
        f"%r = arith.select %kept, %in0, {builder.constant(number, x.element)} : {x.element}",
        f"linalg.yield %r : {x.element}",
    ]
    out = builder.empty(x.element, array.axes)
    return builder.generic(array.axes, [(array, array.axes)], out, body, value)


def add_into_destination(builder, x):
    """The addend comes through the destination, which the body reads."""
    array = x.space.store(x)
    if x.element not in WIDE:
        return array
    other = builder.argument(x.element, array.axes)
    source, out = builder.choose.shuffled((array, other))
    if builder.kind == "memref":
        out = builder.arranged(out, out.axes)
    value = bounds.add(source.value, out.value, 2 * bounds.roundoff(x.element))
    body = [f"%r = arith.addf %in0, %out : {x.element}", f"linalg.yield %r : {x.element}"]
    return builder.generic(array.axes, [(source, array.axes)], out, body, value)


def overwrite_an_older_array(builder, x):
    """Writes a step's result over an earlier array of its shape, perhaps an operand."""
    array = x.space.store(x)
    space = Space(builder, array.axes, grain=1000)
    fits = [
        replace(older, axes=array.axes)
        for older in builder.arrays
        if builder.type(older) == builder.type_of(x.element, array.axes)
        and shape(older.axes) == shape(array.axes)
        and (builder.kind == "tensor" or builder.is_scratch(older, array))
    ]
    if not fits or x.element.startswith("f8"):
        return array
    return space.store(epilogues.bias(space.read(array)), into=builder.choose.pick(fits))


def clobber(builder, x):
    """Fills a buffer that has been read, which a read that is moved down would notice."""
    array = x.space.store(x)
    dead = [older for older in builder.arrays if builder.is_scratch(older, array)]
    if dead:
        victim = builder.choose.pick(dead)
        seven = builder.constant(7, victim.element)
        builder.lines.append(
            f"linalg.fill ins({seven} : {victim.element}) outs({builder.operands([victim])})"
        )
    return array


def forget_sizes(builder, x):
    array = builder.packed(x.space.store(x))
    axes = tuple(Axis(axis.size, True) for axis in array.axes)
    types = f"{builder.type(array)} to {builder.type_of(x.element, axes)}"
    name = builder.emit(f"{builder.kind}.cast {array.name} : {types}")
    return builder.define(name, x.element, axes, array.value)


def insert_into_larger(builder, x):
    array = x.space.store(x)
    larger = tuple(Axis(axis.size + 2, axis.dynamic) for axis in array.axes)
    if builder.kind == "memref" or not array.axes or not builder.affords(larger):
        return array
    starts = [builder.choose.below(2) for _ in array.axes]
    whole = builder.argument(x.element, larger)
    window = tuple(slice(s, s + axis.size) for s, axis in zip(starts, array.axes, strict=True))
    centre, radius = whole.value.centre.copy(), whole.value.radius.copy()
    centre[window], radius[window] = array.value.centre, array.value.radius
    extents = ", ".join(builder.extent(axis) for axis in array.axes)
    name = builder.emit(
        f"tensor.insert_slice {array.name} into {whole.name}{starts} [{extents}]"
        f" {[1] * len(starts)} : {builder.type(array)} into {builder.type(whole)}"
    )
    return builder.define(name, x.element, whole.axes, Bounded(centre, radius))


def softmax(builder, x):
    array = builder.packed(x.space.store(x))
    if x.element not in WIDE or not array.axes or 0 in shape(array.axes):
        return array
    return softmax_op(builder, array, builder.choose.pick((len(array.axes) - 1, 0)))


def softmax_op(builder, array, index):
    rest, unit = array.axes[:index] + array.axes[index + 1 :], bounds.roundoff(array.element)
    largest = aligned(array.value.view(lambda v: v.max(index)), rest, array.axes)
    shifted = bounds.add(array.value, bounds.negate(largest), unit)
    powers = bounds.transcendental("exp", shifted, array.element)
    total = aligned(bounds.total(powers, (index,), unit), rest, array.axes)
    value = bounds.rounded(bounds.divide(powers, total, unit), array.element, False)
    # A share that underflows may be 0.
    value = Bounded(value.centre, value.radius + 1e-37)
    text = f"linalg.softmax dimension({index}) ins({builder.operands([array])}) OUTS"
    return builder.into(builder.empty(array.element, array.axes), text, value)


def loop_of_products(builder, x):
    """Twice over: multiplies by a square weight, and adds a bias and the value carried."""
    array = x.space.store(x)
    if x.element not in WIDE or not array.axes or builder.kind == "memref":
        return array
    last = array.axes[-1]
    inner = Axis(last.size, last.dynamic)
    if not builder.affords((inner, last)):
        return array
    weight, bias = builder.argument(x.element, (inner, last)), builder.argument(x.element, (last,))

    def step(name, value):
        carried = replace(array, name=name, value=value)
        operand = replace(carried, axes=(*array.axes[:-1], inner))
        space = Space(builder, array.axes)
        product = space.read(contractions.product(builder, operand, weight, array.axes))
        return space.store(product + space.read(bias) + space.read(carried))

    zero, one, two = (builder.emit(f"arith.constant {n} : index") for n in range(3))
    result, counter, carried = builder.name(), builder.name(), builder.name()
    visible, type_ = list(builder.arrays), builder.type(array)
    builder.lines.append(
        f"{result} = scf.for {counter} = {zero} to {two} step {one}"
        f" iter_args({carried} = {array.name}) -> ({type_}) {{"
    )
    first = step(carried, array.value)
    lines = [*builder.lines, f"scf.yield {first.name} : {type_}", "}"]
    # The second round is only evaluated.
    count, second = builder.contractions, step(carried, first.value)
    builder.lines, builder.arrays, builder.contractions = lines, visible, count
    return builder.define(result, x.element, array.axes, second.value)


def siblings(builder):
    """Products that share an operand, as Q, K and V do, each with steps of its own."""
    choose = builder.choose
    element = choose.pick(("f32", "f32", "bf16", "f16"))
    rows, k, n = contractions.layer_axes(builder)
    x = builder.argument(element, (*rows, k))
    for index in range(2 + choose.below(2)):
        n = builder.axis() if index and choose.one_in(3) else n
        weight = builder.argument(element, choose.shuffled((n, k)))
        space = Space(builder, (*rows, n))
        y = space.read(contractions.product(builder, x, weight, space.axes))
        y = y if choose.one_in(4) else epilogues.bias(y)
        y = choose.weighted(epilogues.steps_for(y.element))(y) if choose.one_in(3) else y
        builder.returns(space.store(y))


MOVES = {causal_mask: 1, add_into_destination: 1, overwrite_an_older_array: 2, clobber: 2}
MOVES |= {forget_sizes: 1, insert_into_larger: 1, softmax: 1, loop_of_products: 1}
