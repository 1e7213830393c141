"""Layers whose weights are stored as codes, with scales and zero points."""

import numpy as np

from . import contractions, epilogues
from .bounds import DTYPES, Bounded
from .builder import Axis, aligned, shape
from .expressions import Space


def layer(builder):
    """One or two products of the same rows."""
    choose = builder.choose
    element = choose.pick(("f32", "bf16", "f16"))
    rows, k, n = contractions.layer_axes(builder)
    x, space = builder.argument(element, (*rows, k)), Space(builder, (*rows, n))
    y, *others = (
        space.read(contractions.product(builder, x, weights(builder, element, n, k), space.axes))
        for _ in range(choose.pick((1, 1, 2)))
    )
    for _ in range(choose.below(3)):
        y = choose.weighted(epilogues.steps_for(y.element))(y)
    for other in others:
        if other.element == y.element and not builder.is_long:
            y = y * other
        else:
            builder.returns(space.store(other))
    builder.returns(y.space.store(y))


def weights(builder, element, n, k):
    """Each is a small whole number times a power of two, so that no step rounds."""
    choose = builder.choose
    group = Axis(choose.pick([size for size in (8, 2, 4, 1) if k.size % size == 0]))
    groups = Axis(k.size // group.size, k.dynamic)
    axes = (groups, group, n) if choose.one_in(2) else (n, groups, group)
    form = choose.pick(("packed", "int8", "uint8", "f8E4M3FN", "f8E5M2")[group.size % 2 :])
    values = _codes(builder, form, element, axes, group)
    for op, function, numbers in [
        ("subf", np.subtract, (0, 1, 8)),
        ("mulf", np.multiply, (0.25, 0.5, 2**-6)),
    ]:
        along = choose.pick((None, (), (n,), tuple(axis for axis in axes if axis is not group)))
        if along is None or (op == "subf" and form.startswith("f8")):
            continue
        data = np.asarray(builder.random.choice(numbers, shape(along))).astype(DTYPES[element])
        other = builder.argument(element, along, data)
        result = function(values.value.centre, aligned(other.value, along, axes).centre)
        body = [f"%r = arith.{op} %in0, %in1 : {element}"]
        values = _map(builder, element, axes, [values, other], body, result)
    return builder.collapsed(values, axes.index(groups), k)


def _codes(builder, form, element, axes, group):
    if form == "packed":
        at, pairs, pair = axes.index(group), Axis(group.size // 2), Axis(2)
        packed = builder.argument("i8", (*axes[:at], pairs, *axes[at + 1 :]))
        stored = packed.value.centre.astype(int)
        body = [
            f"%place = linalg.index {at + 1} : index",
            "%half = arith.index_cast %place : index to i8",
            "%four = arith.constant 4 : i8",
            "%mask = arith.constant 15 : i8",
            "%shift = arith.muli %half, %four : i8",
            "%moved = arith.shrui %in0, %shift : i8",
            "%code = arith.andi %moved, %mask : i8",
            f"%r = arith.uitofp %code : i8 to {element}",
        ]
        codes = np.stack([stored & 15, stored >> 4 & 15], at + 1)
        split = (*axes[:at], pairs, pair, *axes[at + 1 :])
        return builder.collapsed(_map(builder, element, split, [packed], body, codes), at, group)
    stored = builder.argument(form if form.startswith("f8") else "i8", axes)
    cast = {"int8": "sitofp", "uint8": "uitofp"}.get(form, "extf")
    codes = stored.value.centre % 256 if form == "uint8" else stored.value.centre
    body = [f"%r = arith.{cast} %in0 : {stored.element} to {element}"]
    return _map(builder, element, axes, [stored], body, codes)


def _map(builder, element, axes, ins, body, data):
    out, body = builder.empty(element, axes), [*body, f"linalg.yield %r : {element}"]
    value = Bounded.exact(np.asarray(data).astype(DTYPES[element]))
    return builder.generic(axes, [(x, x.axes) for x in ins], out, body, value)
