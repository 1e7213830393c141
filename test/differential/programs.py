"""Whole programs, and the hypothesis strategy that draws them."""

import re
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies

from . import attention, bounds, contractions, epilogues, quantised, state, surroundings
from .bounds import DTYPES
from .builder import Axis, Builder, Library, shape
from .choices import Choices
from .expressions import Space
from .reductions import reduce_to, sum_to

REAL = ("f32", "f64", "f16", "bf16")


@dataclass(frozen=True, repr=False)
class Program:
    source: str
    numerics: str
    arguments: list
    results: list
    # The least that the host target must lower and absorb.
    contractions: int
    absorbs: frozenset
    # The role (b, m, n or k) and the length of each long axis.
    long_axes: tuple
    # The result that each argument in place becomes.
    in_place: dict

    def __repr__(self):
        layouts = ", ".join(f"{x.shape} by {x.strides}" for x in self.arguments)
        return f"\n// numerics={self.numerics}; arguments: {layouts}\n{self.source}"


@strategies.composite
def programs(draw, target="host"):
    return generate(Choices(lambda n: draw(strategies.integers(0, n - 1))), target)


def generate(choose, target="host"):
    program = _generate(choose, Library())
    if target != "cuda":
        return program
    narrow = [x for x in ("bf16", "f16") if x in program.source and program.numerics != "strict"]
    short_sums = "f8E" in program.source and program.numerics != "strict"
    library = Library(6e-5, bounds.roundoff(narrow[0]) if narrow else 0, 2.0**-13 * short_sums)
    return _generate(Choices.replaying(choose.made), library)


def _generate(choose, library):
    builder = Builder(choose, library)
    with np.errstate(all="ignore"):
        absorbs = choose.weighted(
            {
                _chain: 20,
                _layer: 3,
                _training_step: 2,
                surroundings.siblings: 1,
                attention.attend: 4,
                quantised.layer: 4,
            }
        )(builder)
    return Program(
        builder.text(),
        builder.numerics,
        builder.arguments,
        [(np.dtype(DTYPES[x.element]), x.value) for x in builder.results],
        builder.contractions,
        frozenset(absorbs or ()),
        ((builder.long_role, builder.long_axis.size),) if builder.is_long else (),
        builder.in_place,
    )


def joined(parts):
    """One function that does the work of all. They have the same numerics."""
    parameters, lines, names, types = [], [], [], []
    in_place, arguments, results = {}, 0, 0
    for index, part in enumerate(parts):
        head, *body, tail, _ = re.sub(r"%(arg|v)(?=\d)", rf"%p{index}\1", part.source).splitlines()
        head = re.sub(r"(?<=in_place = )\d+", lambda n, by=results: str(int(n[0]) + by), head)
        in_place |= {arguments + a: results + r for a, r in part.in_place.items()}
        arguments, results = arguments + len(part.arguments), results + len(part.results)
        parameters.append(head.removeprefix("func.func @main(").partition(") -> (")[0])
        lines += body
        returned, _, returned_types = tail.removeprefix("  return ").partition(" : ")
        names.append(returned)
        types.append(returned_types)
    head = f"func.func @main({', '.join(parameters)}) -> ({', '.join(types)}) {{"
    return Program(
        "\n".join([head, *lines, f"  return {', '.join(names)} : {', '.join(types)}", "}"]),
        parts[0].numerics,
        [argument for part in parts for argument in part.arguments],
        [result for part in parts for result in part.results],
        sum(part.contractions for part in parts),
        frozenset().union(*(part.absorbs for part in parts)),
        tuple(axis for part in parts for axis in part.long_axes),
        in_place,
    )


def _term(builder, array):
    return Space(builder, array.axes).read(array)


def _chain(builder):
    """A contraction and any steps after it."""
    choose = builder.choose
    x = _term(builder, contractions.contraction(builder))
    moves = {None: 26, _reshape: 3, _transpose: 2, _second_user: 3, _reduction_aside: 2}
    moves |= {_slice: 1, _broadcast: 1, _next_product: 1, _sibling_product: 1, _in_place: 2}
    moves |= {state.update_state: 4}
    for _ in range(choose.pick((0, 1, 2, 2, 3, 3, 4, 6))):
        move = choose.weighted(moves | surroundings.MOVES)
        if move:
            x = _term(builder, move(builder, x))
        else:
            x = choose.weighted(epilogues.steps_for(x.element))(x)
    builder.returns(x.space.store(x))


def _reshape(builder, x):
    array, choose = x.space.store(x), builder.choose
    if len(array.axes) > 1 and choose.one_in(2):
        return builder.collapsed(array, choose.below(len(array.axes) - 1))
    if not array.axes:
        return array
    index = choose.below(len(array.axes))
    return builder.expanded(array, index, contractions.factors(builder, array.axes[index]))


def _transpose(builder, x):
    return builder.arranged(x.space.store(x), builder.choose.shuffled(x.space.axes[::-1]))


def _broadcast(builder, x):
    return builder.arranged(x.space.store(x), (builder.axis(3), *x.space.axes))


def _slice(builder, x):
    array = x.space.store(x)
    if not array.axes or 0 in shape(array.axes):
        return array
    starts = [builder.choose.below(min(axis.size, 2)) for axis in array.axes]
    axes = tuple(
        Axis(a.size - start, a.dynamic) for a, start in zip(array.axes, starts, strict=True)
    )
    return builder.sliced(array, axes, starts, [1] * len(axes))


def _second_user(builder, x):
    array = x.space.store(x)
    user = _term(builder, array)
    if builder.choose.one_in(2):
        user = builder.choose.weighted(epilogues.steps_for(x.element))(user)
    builder.returns(user.space.store(user))
    return array


def _in_place(builder, x):
    """Adds a bias into the array that it reads."""
    array = x.space.store(x)
    if x.element.startswith("f8") or (builder.kind == "memref" and builder.results):
        return array
    array = builder.packed(array)
    space = Space(builder, array.axes, grain=1000)
    return space.store(epilogues.bias(space.read(array)), into=array)


def _reduction_aside(builder, x):
    """Returns a sum over some axes, as a bias gradient is, or the largest magnitude."""
    array, choose = x.space.store(x), builder.choose
    if x.element not in REAL or not array.axes:
        return array
    if choose.one_in(2):
        builder.returns(_amax(builder, array))
    else:
        builder.returns(sum_to(builder, array, choose.pick((array.axes[-1:], array.axes[:1], ()))))
    return array


def _amax(builder, array):
    x = _term(builder, array)
    array = x.space.store(x.space.magnitude(x))
    value = array.value.view(lambda v: np.asarray(v.max(initial=0)))
    return reduce_to(builder, array, (), "arith.maximumf", value)


def _next_product(builder, x):
    array = x.space.store(x)
    if x.element not in REAL or not array.axes:
        return array
    if len(array.axes) == 2 and builder.affords(array.axes[:1] * 2) and builder.choose.one_in(4):
        # The Gram matrix reads one array twice.
        rows = Axis(array.axes[0].size, array.axes[0].dynamic)
        again = builder.define(
            array.name, x.element, (rows, array.axes[1]), array.value, array.layout
        )
        return contractions.product(builder, array, again, (array.axes[0], rows))
    n = builder.axis(8)
    weight = contractions.operand(builder, x.element, (array.axes[-1], n), 1)
    return contractions.product(builder, array, weight, (*array.axes[:-1], n))


def _sibling_product(builder, x):
    """Adds another product, or multiplies by one as a gated unit does."""
    space = x.space
    if x.element not in ("f32", "f64"):
        return space.store(x)
    k = builder.axis(8)
    a = builder.argument(x.element, (*space.axes[:-1], k))
    b = builder.argument(x.element, (k, *space.axes[-1:]))
    y = space.read(contractions.product(builder, a, b, space.axes))
    return space.store(x * y if builder.choose.one_in(2) else x + y)


def _linear(builder, element):
    rows, k, n = contractions.layer_axes(builder)
    x = builder.argument(element, (*rows, k))
    weight = builder.argument(element, builder.choose.shuffled((k, n)))
    return x, _term(builder, contractions.product(builder, x, weight, (*rows, n)))


def _layer(builder):
    """A layer that fits one call, so all of it has to be absorbed."""
    choose = builder.choose
    element = choose.pick(("f32", "f32", "bf16", "f16", "f64"))
    _, y = _linear(builder, element)
    absorbs = {"bias"}
    if choose.one_in(3):
        y, absorbs = y * 0.25, absorbs | {"alpha"}
    y = epilogues.bias(y)
    if choose.one_in(3):
        y, absorbs = y + y.space.argument(y.element, y.space.axes), absorbs | {"c"}
    activation = choose.pick(list(epilogues.GRADIENTS))
    y = y.space.cast(activation(y), element)
    builder.returns(y.space.store(y))
    # Along an axis of size 1 a bias and a C are the same thing.
    plain = builder.numerics == "default" and all(axis.size > 1 for axis in y.space.axes)
    return absorbs | {activation.__name__} if plain else None


def _training_step(builder):
    """A layer, and its gradients given those of the next layer's output."""
    choose = builder.choose
    element = choose.pick(("f32", "f32", "bf16", "f64"))
    x, y = _linear(builder, element)
    rows = x.axes[:-1]
    space, activation = y.space, choose.pick(list(epilogues.GRADIENTS))
    before = space.store(space.cast(epilogues.bias(y), element))
    after = space.store(activation(space.read(before)))
    builder.returns(after)
    n, outputs = space.axes[-1], builder.axis(8)
    dy = builder.argument(element, (*rows, outputs))
    back = contractions.product(builder, dy, builder.argument(element, (outputs, n)), space.axes)
    saved = after if activation is epilogues.relu and choose.one_in(2) else before
    gradient = epilogues.GRADIENTS[activation](
        space.cast(space.read(back), element), space.read(saved)
    )
    gradient = space.store(gradient)
    builder.returns(sum_to(builder, gradient, (n,)))
    builder.returns(contractions.product(builder, gradient, x, (n, x.axes[-1])))
    if choose.one_in(2):
        builder.returns(sum_to(builder, dy, (outputs,)))
        builder.returns(contractions.product(builder, dy, after, (outputs, n)))
