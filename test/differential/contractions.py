"""Contractions in every form, the views that feed them, and ops that only look like them."""

import math
from dataclasses import replace

import numpy as np

from . import bounds, long_axis
from .bounds import Bounded
from .builder import Axis, affine_map, aligned, shape
from .expressions import Space, arithmetic_op, cast_op

# (A, B, accumulator), with weights.
TYPES = {
    ("f32", "f32", "f32"): 14,
    ("f64", "f64", "f64"): 3,
    ("f16", "f16", "f32"): 3,
    ("bf16", "bf16", "f32"): 3,
    ("f16", "f16", "f16"): 1,
    ("bf16", "bf16", "bf16"): 2,
    ("i8", "i8", "i32"): 3,
    ("f8E4M3FN", "f8E4M3FN", "f32"): 1,
    ("f8E4M3FN", "f8E5M2", "f32"): 1,
    ("complex<f32>",) * 3: 1,
    ("complex<f64>",) * 3: 1,
}
# No library multiplies these as they are, so they need not be lowered.
ODD_TYPES = (
    ("f16", "bf16", "f32"),
    ("f32", "f32", "f64"),
    ("i8", "f32", "f32"),
    ("i8", "i8", "i8"),
    ("i32", "i32", "i32"),
    ("f32", "f16", "f32"),
    ("i8", "i8", "f32"),
)
# The axes of A, B and the result.
NAMED_OPS = {
    "matmul": ("mk", "kn", "mn"),
    "batch_matmul": ("bmk", "bkn", "bmn"),
    "matvec": ("mk", "k", "m"),
    "vecmat": ("k", "kn", "n"),
    "dot": ("k", "k", ""),
    "batch_matvec": ("bmk", "bk", "bm"),
    "batch_vecmat": ("bk", "bkn", "bn"),
    "batch_reduce_matmul": ("bmk", "bkn", "mn"),
}
FORMS = {"matmul": 8, "batch_matmul": 4, "generic": 8, "contract": 2}
FORMS |= {name: 1 for name in NAMED_OPS if name not in FORMS}
NARROWER = {
    "f32": ("f16", "bf16", "f8E4M3FN", "f8E5M2", "i8"),
    "f64": ("f32",),
    "bf16": ("f8E4M3FN", "i8"),
}
# So many products of small integers still add up exactly in bf16.
SPARSE_TERMS = 48


def operand(builder, element, axes, depth=2):
    """An array with `axes`: an argument, perhaps behind views, casts and scales."""
    array = _operand(builder, element, axes, depth)
    if not builder.small_integers:
        return array
    # None of those steps rounds a small integer.
    return replace(array, value=Bounded.exact(array.value.centre))


def _operand(builder, element, axes, depth):
    choose = builder.choose
    steps = {"argument": 10, "transpose": 4, "cast": 2, "scale": 2}
    steps |= {"slice": 1, "broadcast": 1, "collapse": 1, "expand": 1, "conjugate": 1}
    step = choose.weighted(steps) if depth else "argument"

    def source(source_axes, source_element=element):
        return _operand(builder, source_element, tuple(source_axes), depth - 1)

    index = choose.below(len(axes)) if axes else 0
    if step == "transpose" and len(axes) > 1:
        return builder.arranged(source(choose.shuffled(axes[::-1])), axes)
    if step == "broadcast" and axes:
        return builder.arranged(source(axes[:index] + axes[index + 1 :]), axes)
    if step == "slice" and axes:
        starts, strides = [choose.below(3) for _ in axes], [choose.pick((1, 1, 2)) for _ in axes]
        wide = [Axis(3 + x.size * s, x.dynamic) for x, s in zip(axes, strides, strict=True)]
        if builder.affords(wide):
            return builder.sliced(source(wide), axes, starts, strides)
    if step == "collapse" and axes:
        return builder.collapsed(
            source((*axes[:index], *factors(builder, axes[index]), *axes[index + 1 :])),
            index,
            axes[index],
        )
    if step == "expand" and index + 1 < len(axes):
        pair = axes[index : index + 2]
        whole = Axis(pair[0].size * pair[1].size, pair[0].dynamic or pair[1].dynamic)
        return builder.expanded(source((*axes[:index], whole, *axes[index + 2 :])), index, pair)
    space = Space(builder, axes)
    if step == "conjugate" and bounds.is_complex(element):
        return space.store(space.conjugate(space.read(source(axes))))
    if step == "cast" and element in NARROWER:
        narrow = choose.pick(NARROWER[element])
        x = space.cast(space.read(source(axes, narrow)), element)
        return space.store(x * 0.015625 if narrow == "i8" else x)
    if step == "scale" and not element.startswith(("f8", "i")):
        x = space.read(source(axes))
        along = axes[index : index + 1] if choose.one_in(2) else ()
        if along:
            return space.store(x * space.argument(element, along, True))
        numbers = long_axis.EXACT_FACTORS if builder.is_long else None
        return space.store(x * space.factor(element, numbers))
    return builder.argument(element, axes)


def operands(builder, types, a_axes, b_axes, axes):
    """A and B. Where a long sum may be taken with few bits, A is sparse."""
    summed = [axis for axis in a_axes if axis not in axes]
    if builder.long_axis in summed and (types[2] in ("f16", "bf16") or types[0].startswith("f8")):
        others = math.prod(shape(summed)) // builder.long_axis.size
        a = builder.sparse_argument(types[0], a_axes, SPARSE_TERMS // others)
    else:
        a = operand(builder, types[0], a_axes)
    return a, operand(builder, types[1], b_axes)


def factors(builder, axis):
    """Two axes whose product is `axis`."""
    inner = builder.choose.pick([n for n in (2, 3, 4, 1) if axis.size % n == 0])
    return Axis(axis.size // inner, axis.dynamic), Axis(inner)


def layout(builder, form):
    """The loops, and the axes of A, B and the result."""
    choose = builder.choose
    if form in NAMED_OPS:
        letters = _letters(form)
        axes = builder.product_axes(letters, [5 if letter == "b" else 33 for letter in letters])
        named = dict(zip(letters, axes, strict=True))
        a, b, out = (tuple(named[letter] for letter in word) for word in NAMED_OPS[form])
        if form in ("matmul", "batch_matmul") and choose.one_in(3):
            a = a[:-2] + choose.shuffled(a[-2:])
            b = b[-2:] if choose.one_in(3) else b[:-2] + choose.shuffled(b[-2:])
        return axes, a, b, out
    counts = [choose.pick(options) for options in ((0, 1, 2), *[(1, 1, 1, 2, 2, 0)] * 2, (1, 1, 2))]
    largest = 17 if sum(counts) <= 3 else 5 if sum(counts) <= 6 else 3
    roles = "".join(role * count for role, count in zip("bmnk", counts, strict=True))
    drawn = iter(builder.product_axes(roles, [largest] * len(roles)))
    batch, m, n, k = (tuple(next(drawn) for _ in range(count)) for count in counts)
    groups = (batch + m + n + k, batch + m + k, batch + k + n, batch + m + n)
    return tuple(choose.shuffled(axes) if choose.one_in(2) else axes for axes in groups)


def layer_axes(builder):
    """The rows, K and N of a linear layer."""
    count = 1 + builder.choose.below(2)
    *rows, k, n = builder.product_axes("m" * count + "kn", [8] * count + [33, 33])
    return tuple(rows), k, n


def accumulator(builder, element, axes):
    start = builder.choose.weighted({"zero": 10, "c": 2, "bias": 2, "constant": 1})
    if start == "c":
        c = builder.argument(element, axes)
        return c if builder.kind == "tensor" else builder.arranged(c, axes)
    if start == "bias" and axes:
        along = builder.choose.pick((axes[-1], axes[-1], axes[0]))
        return builder.arranged(builder.argument(element, (along,)), axes)
    return builder.filled(0 if start == "zero" else 2, element, axes)


def contract(builder, form, loops, a, b, out, counts=True):
    """Accumulates the product of `a` and `b` into `out`."""
    builder.contractions += counts
    value = _product_into(builder, out, loops, a, b)
    if not bounds.is_integer(out.element):
        early = 2 * builder.library.early_rounding * (value.size + out.value.size)
        value = Bounded(value.centre, value.radius + early * np.isfinite(value.centre))
    maps = ", ".join(affine_map(loops, x.axes) for x in (a, b, out))
    ins = f"ins({builder.operands([a, b])}) OUTS"
    if form == "generic":
        return _generic(builder, loops, a, b, out, value)
    plain = form in NAMED_OPS and all(
        [loops.index(axis) for axis in x.axes] == [_letters(form).index(c) for c in word]
        for x, word in zip((a, b), NAMED_OPS[form], strict=False)
    )
    return builder.into(
        out, f"linalg.{form} {'' if plain else f'indexing_maps = [{maps}] '}{ins}", value
    )


def product(builder, a, b, axes):
    """The plain product over the axes that the result lacks."""
    loops = axes + tuple(axis for axis in a.axes if axis not in axes)
    element = "f32" if bounds.width(a.element) < 4 else a.element
    form = builder.choose.pick(("generic", "contract"))
    return contract(builder, form, loops, a, b, builder.filled(0, element, axes))


def contraction(builder):
    choose = builder.choose
    form, odd = choose.weighted(FORMS), choose.one_in(12)
    types = choose.pick(ODD_TYPES) if odd else choose.weighted(TYPES)
    loops, a_axes, b_axes, axes = layout(builder, form)
    # Integer sums are exact for any data.
    builder.small_integers &= not bounds.is_integer(types[2])
    if types[2] == "i32" and form == "matmul" and choose.one_in(2):
        return _quantized(builder, *loops)
    a, b = operands(builder, types, a_axes, b_axes, axes)
    out = accumulator(builder, types[2], axes)
    if choose.one_in(12) and not bounds.is_complex(types[2]):
        return _look_alike(builder, loops, a, b, out)
    result = contract(builder, form, loops, a, b, out, not odd)
    if builder.kind == "memref" and not a.name.startswith("%arg") and choose.one_in(4):
        # A product that is moved down to its epilogue would see this.
        scratch = builder.arranged(a, a.axes)
        result = contract(builder, form, loops, scratch, b, result, not odd)
        builder.lines.append(
            f"linalg.fill ins({builder.constant(1, a.element)} : {a.element})"
            f" outs({builder.operands([scratch])})"
        )
    return result


def _letters(form):
    return [letter for letter in "bmnk" if letter in "".join(NAMED_OPS[form])]


def _product_into(builder, out, loops, a, b):
    """The bound of `_sum_into` on the products, without an array that holds them all."""
    x, y, least_unit = a.value, b.value, builder.library.sum_rounding
    if not (x.is_finite and y.is_finite):
        terms = bounds.multiply(aligned(x, a.axes, loops), aligned(y, b.axes, loops))
        return _sum_into(out, loops, terms, least_unit)

    def product(left, right):
        a_loops, b_loops, kept = ([loops.index(axis) for axis in z.axes] for z in (a, b, out))
        return np.einsum(left, a_loops, right, b_loops, kept, optimize=builder.is_long)

    unit = 0 if bounds.is_integer(out.element) else max(bounds.roundoff(out.element), least_unit)
    count = math.prod(axis.size for axis in loops if axis not in out.axes)
    size = product(x.size, y.size)
    radius = bounds.growth(unit, count + 1) * size
    if x.radius.any() or y.radius.any():
        radius = radius + product(x.size, y.radius) + product(x.radius, y.size)
    total = Bounded(np.asarray(product(x.centre, y.centre)), np.asarray(radius))
    value = bounds.add(total, out.value, bounds.growth(unit, count))
    if builder.small_integers and count >= bounds.LONG_SUM:
        spacing = min(bounds.grid(x) * bounds.grid(y), bounds.grid(out.value))
        value = bounds.on_grid(value, spacing, size + out.value.size, unit)
    return bounds.rounded(value, out.element, False)


def _sum_into(out, loops, terms, least_unit=0):
    summed = tuple(index for index, axis in enumerate(loops) if axis not in out.axes)
    unit = 0 if bounds.is_integer(out.element) else max(bounds.roundoff(out.element), least_unit)
    kept = tuple(axis for axis in loops if axis in out.axes)
    total = aligned(bounds.total(terms, summed, unit), kept, out.axes)
    # The starting value takes part in every rounding of the running sum.
    count = int(np.prod([loops[index].size for index in summed]))
    value = bounds.add(total, out.value, bounds.growth(unit, count))
    return bounds.rounded(value, out.element, False)


def _generic(builder, loops, a, b, out, value, multiply="mul", add="add", casts=None):
    element, body, names = out.element, [], []
    for index, x in enumerate((a, b)):
        names.append(f"%in{index}" if x.element == element else f"%wide{index}")
        if x.element != element:
            cast = casts or cast_op(x.element, element)
            body.append(f"%wide{index} = {cast} %in{index} : {x.element} to {element}")
    pair = builder.choose.shuffled(("%out", "%term")) if add == "add" else ("%out", "%term")
    names = builder.choose.shuffled(names)
    body += [
        f"%term = {arithmetic_op(multiply, element)} {', '.join(names)} : {element}",
        f"%sum = {arithmetic_op(add, element)} {', '.join(pair)} : {element}",
        f"linalg.yield %sum : {element}",
    ]
    return builder.generic(loops, [(a, a.axes), (b, b.axes)], out, body, value)


def _look_alike(builder, loops, a, b, out):
    kind = builder.choose.pick(("subtracts", "adds", "one-sided sum", "unsigned"))
    if kind == "unsigned" and (a.element, b.element, out.element) == ("i8", "i8", "i32"):
        x, y = (replace(z, value=Bounded.exact(z.value.centre % 256)) for z in (a, b))
        value = _product_into(builder, out, loops, x, y)
        return _generic(builder, loops, a, b, out, value, casts="arith.extui")
    if kind == "one-sided sum":
        extra = builder.axis(3)
        a = builder.argument(a.element, (*a.axes, extra))
        return contract(builder, "generic", (*loops, extra), a, b, out, counts=False)
    if kind == "adds":
        x, y = (aligned(z.value, z.axes, loops) for z in (a, b))
        value = _sum_into(out, loops, bounds.add(x, y, 0))
        return _generic(builder, loops, a, b, out, value, multiply="add")
    value = _product_into(builder, out, loops, replace(a, value=bounds.negate(a.value)), b)
    return _generic(builder, loops, a, b, out, value, add="sub")


def _quantized(builder, m, n, k):
    choose = builder.choose
    a, b = builder.argument("i8", (m, k)), builder.argument("i8", (k, n))
    points = [choose.pick((0, 3, -128)) for _ in range(2)]
    names = [
        builder.scalar_argument("i32", x) if choose.one_in(3) else builder.constant(x, "i32")
        for x in points
    ]
    out = accumulator(builder, "i32", (m, n))
    total = (a.value.centre - points[0]) @ (b.value.centre - points[1]) + out.value.centre
    ins = f"{a.name}, {b.name}, {', '.join(names)} : {builder.type(a)}, {builder.type(b)}, i32, i32"
    builder.contractions += 1
    value = bounds.rounded(Bounded.exact(total), "i32", True)
    return builder.into(out, f"linalg.quantized_matmul ins({ins}) OUTS", value)
